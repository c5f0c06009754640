#include "node/program/cli/manage/client.h"
#include "node/program/cli/manage/table.h"

static struct formatted rate_of(const json_t *row, const char *field) {
    const json_t *rate = json_object_get(row, field);
    return rate != NULL ? format_count((uint64_t)(MIN(MAX(json_number_value(rate), 0), 1e15) + 0.5))
                        : (struct formatted){"-"};
}

static struct formatted state_of(const json_t *row, const char *field) {
    uint64_t seconds = count_field(row, "trouble_s");
    struct formatted state;

    snprintf(state.text, sizeof state.text, "%.10s%s%.20s", text_field(row, field),
             seconds > 0 ? " for " : "", seconds > 0 ? format_seconds(seconds).text : "");
    return state;
}

/* clang-format off */
static const struct column COLUMNS[] = {
    {"PROCESSOR", "name", NULL, -1, 0, NULL},
    {"TYPE", "type", NULL, -1, 3, NULL},
    {"NODE", "id", NULL, -1, 0, NULL},
    {"STATE", "state", state_of, -1, 0, NULL},
    {"RATE/S", "rate", rate_of, 1, 0, NULL},
    {"COUNT", "count", count_of, 1, 2, NULL},
    {"SET ASIDE", "set_aside", count_of, 1, 1, NULL},
    {"LAST ERROR", "last_error", NULL, FREE_WIDTH, 0, NULL},
    {NULL},
};
/* clang-format on */

/* A row for each node, or one for a processor that no node has told of. */
static json_t *with_rows_of(json_t *rows, const json_t *processor) {
    const json_t *nodes = json_object_get(processor, "nodes");

    for (size_t index = 0; index < MAX(json_array_size(nodes), 1); index++) {
        json_t *row =
            json_array_size(nodes) > 0
                ? json_deep_copy(json_array_get(nodes, index))
                : json_pack("{ss ss}", "id", "-", "state", flag_field(processor, "paused") ? "paused" : "-");
        row = object_with(row, "name", text_to_json(text_field(processor, "name")));
        rows = list_with(rows, object_with(row, "type", text_to_json(text_field(processor, "type"))));
    }
    return rows;
}

static bool list(struct command_job *job) {
    json_t *reply = client_ask(job, (struct api_call){"GET", .path = "/api/processors"}, "processors");

    if (reply == NULL || job->json)
        return reply != NULL && job_print_json(job, reply);
    json_t *rows = json_array();
    JSON_EACH (processor, json_object_get(reply, "processors"))
        rows = with_rows_of(rows, processor);
    client_warn_of_unreached(reply);
    json_decref(reply);
    if (rows == NULL)
        return fail(&job->failure, "out of memory");
    table_print(stdout, COLUMNS, rows, table_width());
    json_decref(rows);
    return true;
}

static bool act(struct command_job *job) {
    struct long_text path = text_format("/api/processors/%s/%s", url_word(job->operand).text, job->verb);
    json_t *reply = client_ask(job, (struct api_call){"POST", .path = path.text}, "paused");

    return reply != NULL && job_print_outcome(job, reply);
}

static const struct flag flags[] = {{NULL}};

static const struct verb verbs[] = {
    {"", .run = list},
    {"list", .run = list},
    {"pause", act, .operand = "NAME"},
    {"resume", act, .operand = "NAME"},
    {NULL},
};

const struct command_syntax PROCESSORS_SYNTAX = {
    .name = "processors",
    .operands = "[list|pause NAME|resume NAME]",
    .description =
        "Shows or pauses the processors of the flow, on every node.\n"
        "\n"
        "  list          Show each one's state on each node, its rate and its last error. The default.\n"
        "  pause NAME    Stop it until it is resumed, also across restarts. Its queue fills meanwhile.\n"
        "  resume NAME   Let it run again.",
    .flags = flags,
    .shared_flags = JOB_FLAGS,
};

int processors_main(int argc, char **argv) {
    return job_main(&PROCESSORS_SYNTAX, verbs, argc, argv);
}
