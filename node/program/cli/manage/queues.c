#include "node/program/admin/api_queues.h"
#include "node/program/cli/manage/client.h"
#include "node/program/cli/manage/status_text.h"
#include "node/program/cli/manage/table.h"

#include <inttypes.h>
#include <unistd.h>

enum { VALUE_COLUMNS_MAX = 300 };

static struct long_text path_of(const struct command_job *job, const char *rest) {
    return text_format("/api/queues/%s/%s", url_word(job->operand).text, rest);
}

static bool show_depths(struct command_job *job) {
    json_t *status = client_get_status(job);

    if (status == NULL)
        return false;
    if (job->json)
        job_print_json(job, json_pack("{sO}", "queues", json_object_get(status, "queues")));
    else
        status_print_queues(stdout, status, table_width());
    json_decref(status);
    return !has_failed(&job->failure);
}

/* ---- Listing ---- */

static struct long_text spell_details(json_t *flowfile) {
    const char *destination = text_field(flowfile, "destination");
    struct long_text line = text_format(
        "%s%s%s%s%s", *destination != '\0' ? " (to " : "", destination, *destination != '\0' ? ")" : "",
        flag_field(flowfile, "possibly_seen") ? " (possibly seen)" : "",
        flag_field(flowfile, "possible_duplicate") ? " (possible duplicate)" : "");
    const char *name;
    json_t *value;

    json_object_foreach(json_object_get(flowfile, "attributes"), name, value) {
        const char *text = json_is_string(value) ? json_string_value(value) : "";
        if (strcmp(name, "uuid") != 0)
            line = text_format("%s %s=%.*s%s", line.text, name, VALUE_COLUMNS_MAX, text,
                               strlen(text) > VALUE_COLUMNS_MAX ? CUT_MARK : "");
    }
    return line;
}

/* clang-format off */
static const struct column COLUMNS[] = {
    {"UUID", "uuid", NULL, -1, 0, NULL},
    {"NODE", "node", NULL, -1, 0, NULL},
    {"AGE", "age_s", seconds_of, 1, 0, NULL},
    {"BYTES", "bytes", bytes_of, 1, 0, NULL},
    {"STAGE", "stage", NULL, -1, 0, NULL},
    {"ATTRIBUTES", "details", NULL, FREE_WIDTH, 0, NULL},
    {NULL},
};
/* clang-format on */

static bool print_flowfiles(struct command_job *job, const json_t *reply) {
    const json_t *flowfiles = json_object_get(reply, "flowfiles");

    for (size_t index = 0; index < json_array_size(flowfiles); index++) {
        json_t *flowfile = json_array_get(flowfiles, index);
        struct long_text details = spell_details(flowfile);
        if (json_object_set_new(flowfile, "details", text_to_json(details.text + (*details.text == ' '))) !=
            0)
            return fail(&job->failure, "out of memory");
    }
    table_print(stdout, COLUMNS, flowfiles, SIZE_MAX);
    if (flag_field(reply, "more"))
        complain("these are only the oldest %zu; --limit and --node choose others",
                 json_array_size(flowfiles));
    return true;
}

static bool list(struct command_job *job) {
    struct long_text query =
        text_format("limit=%" PRIu64 "%s%s", job->limit != 0 ? job->limit : LISTED_COUNT_USUAL,
                    job->node != NULL ? "&node=" : "", url_word(job->node != NULL ? job->node : "").text);
    json_t *reply = client_ask(
        job, (struct api_call){"GET", path_of(job, "flowfiles").text, query.text, .takes_long = true},
        "flowfiles");

    if (reply == NULL)
        return false;
    bool is_printed = job->json ? job_print_json(job, json_incref(reply)) : print_flowfiles(job, reply);
    client_warn_of_unreached(reply);
    json_decref(reply);
    return is_printed;
}

static bool show(struct command_job *job) {
    return client_download(
        job, path_of(job, text_format("flowfiles/%s", url_word(job->more.items[0]).text).text).text,
        STDOUT_FILENO);
}

/* ---- Changing ---- */

static bool change(struct command_job *job, const char *query, const char *body) {
    json_t *reply = client_ask(job,
                               (struct api_call){"POST", path_of(job, job->verb).text, query,
                                                 flowring_text(body), "application/json", .takes_long = true},
                               "done");

    job->found_fault = !flag_field(reply, "complete");
    return reply != NULL && job_print_outcome(job, reply);
}

static bool drop(struct command_job *job) {
    json_t *uuids = json_array();

    ARRAY_EACH (uuid, &job->more)
        uuids = list_with(uuids, text_to_json(*uuid));
    json_t *order = json_pack("{so}", "uuids", uuids);
    char *body = json_dumps(order, JSON_FOR_OUTPUT);
    bool is_done = body != NULL ? change(job, NULL, body) : fail(&job->failure, "out of memory");
    free(body);
    json_decref(order);
    return is_done;
}

static bool purge(struct command_job *job) {
    return change(job, NULL, "");
}

static bool move(struct command_job *job) {
    return change(job, text_format("to=%s", url_word(job->more.items[0]).text).text, "");
}

static const struct flag flags[] = {
    {"node", FLAG_TEXT, offsetof(struct command_job, node), "ID", .help = "List only what this node holds."},
    {"limit", FLAG_COUNT, offsetof(struct command_job, limit), "N", .min = 1, .max = LISTED_COUNT_MAX,
     .help = "List so many flowfiles, up to 10,000. Default: 100."},
    {NULL},
};

static const struct verb verbs[] = {
    {"", .run = show_depths},
    {"list", list, "QUEUE", .lists = true},
    {"show", show, "QUEUE", .second_operand = "UUID"},
    {"drop", drop, "QUEUE", .second_operand = "UUID..."},
    {"purge", purge, .operand = "QUEUE"},
    {"move", move, "FROM", .second_operand = "TO"},
    {NULL},
};

const struct command_syntax QUEUES_SYNTAX = {
    .name = "queues",
    .operands = "[list|show|drop|purge|move QUEUE ...]",
    .description =
        "Looks into a queue, or changes it, on every node. Without an action it lists the queues.\n"
        "\n"
        "  list QUEUE           List its oldest flowfiles, without disturbing them.\n"
        "  show QUEUE UUID      Print the content of one, byte for byte, even with --json.\n"
        "  drop QUEUE UUID...   Destroy those flowfiles.\n"
        "  purge QUEUE          Destroy all that it holds.\n"
        "  move FROM TO         Move all that it holds to another queue, as to try failures again.\n"
        "\n"
        "A change that leaves flowfiles behind, or cannot reach a node, says so and exits with 1.",
    .flags = flags,
    .shared_flags = JOB_FLAGS,
};

int queues_main(int argc, char **argv) {
    return job_main(&QUEUES_SYNTAX, verbs, argc, argv);
}
