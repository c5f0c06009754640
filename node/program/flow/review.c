#include "node/program/flow/review.h"

#include "node/program/base/files.h"

#include <strings.h>

enum { WARNINGS_MAX = 1000 };

bool note(struct flow *flow, enum finding finding, size_t line, const char *format, ...) {
    char cause[FAILURE_BYTES_MAX];
    struct failure warning = {""};

    FORMAT_ARGUMENTS(cause, format);
    fail(&warning, "%s:%zu: %s", flow->document.file_name, line, cause);
    if (finding == MISTAKE)
        fail(&flow->mistake, "%s", warning.message);
    if (++flow->warning_count <= WARNINGS_MAX)
        record_add_text(&flow->warnings, warning.message);
    else if (flow->warning_count == WARNINGS_MAX + 1)
        record_add_text(&flow->warnings, "there are more warnings; mend these to see them");
    return true;
}

bool same_text(const char *first, const char *second) {
    return first != NULL && second != NULL && strcmp(first, second) == 0;
}

/* ---- Wiring ------------------------------------------------------------------------------------- */

const char *strategy_after(const struct flow_queue *queue, const char *word) {
    for (const struct flowring_setting *setting = queue->settings; setting->name != NULL; setting++) {
        const char *value = setting->value + strspn(setting->value, " \t");
        if (strcmp(setting->name, "strategy") == 0 && strncasecmp(value, word, strlen(word)) == 0)
            return value + strlen(word);
    }
    return NULL;
}

static bool review_wiring(struct flow *flow, const struct processor_spec *spec) {
    const char *from = spec_queue_name(spec, KEY_FROM);
    const char *to = spec_queue_name(spec, KEY_TO);
    bool on_primary = spec->run_on == RUN_ON_PRIMARY;

    if (on_primary && from == NULL && to != NULL &&
        strategy_after(flow_find_queue(flow, to), "local") != NULL)
        return note(flow, DOUBT, spec_line_of_kind(spec, KEY_TO),
                    "\"%s\" runs only on the primary and the queue \"%s\" is local, so one node does all the "
                    "work; give the queue a strategy such as round-robin",
                    spec->name, to);
    if (on_primary && from != NULL)
        return note(flow, DOUBT, spec_line(spec, "run-on"),
                    "\"%s\" runs only on the primary, so what other nodes hold of the queue \"%s\" waits "
                    "there; use run-on: all",
                    spec->name, from);
    if (on_primary && spec->input_path != NULL && strstr(spec->input_path, NODE_VARIABLE) != NULL)
        return note(
            flow, DOUBT, spec_line_of_kind(spec, KEY_INPUT_PATH),
            "\"%s\" keeps one position for the cluster, but its path differs by node; add run-on: all",
            spec->name);
    for (size_t index = 0; index < flow->spec_count; index++) {
        const struct processor_spec *other = flow->specs[index];
        if (other->line < spec->line && same_text(spec_queue_name(other, KEY_FROM), from))
            return note(
                flow, DOUBT, spec_line_of_kind(spec, KEY_FROM),
                "\"%s\" also takes from the queue \"%s\", and each flowfile goes to only one of them; "
                "for copies, give each a queue of its own, and list both in to",
                other->name, from);
        if (same_path(other->output_path, spec->input_path))
            return note(flow, DOUBT, spec_line_of_kind(spec, KEY_INPUT_PATH),
                        "\"%s\" writes to this directory, so its output is read again; write elsewhere",
                        other->name);
    }
    return false;
}

/* ---- Cycles ------------------------------------------------------------------------------------- */

struct search {
    struct flow *flow;
    enum { UNSEEN, ON_PATH, DONE } states[FLOW_PROCESSORS_MAX];
};

/* Each processor waits for room in the queue after it, so once all queues of a cycle are full, none moves. */
static bool find_cycle(struct search *search, size_t index) { /* NOLINT(misc-no-recursion) */
    struct flow *flow = search->flow;
    const struct processor_spec *spec = flow->specs[index];

    search->states[index] = ON_PATH;
    ARRAY_EACH (use, &spec->uses) {
        for (size_t next = 0; use->kind != KEY_FROM && next < flow->spec_count; next++) {
            if (search->states[next] == DONE ||
                !same_text(spec_queue_name(flow->specs[next], KEY_FROM), use->name))
                continue;
            if (search->states[next] == ON_PATH)
                return note(
                    flow, MISTAKE, use->line != 0 ? use->line : spec->line,
                    "\"%s\" puts into the queue \"%s\", which leads back to it, and a cycle stops for good "
                    "once its queues are full; end it at a queue that nothing takes from, and use flowring "
                    "queues move to send flowfiles round again",
                    spec->name, use->name);
            if (find_cycle(search, next))
                return true;
        }
    }
    search->states[index] = DONE;
    return false;
}

static void review_cycles(struct flow *flow) {
    struct search search = {.flow = flow};

    for (size_t index = 0; index < flow->spec_count; index++)
        if (search.states[index] == UNSEEN && find_cycle(&search, index))
            return;
}

bool flow_review(struct flow *flow) {
    find_typos(flow);
    review_keys(flow);
    review_cycles(flow);
    for (size_t index = 0; index < flow->spec_count; index++)
        review_wiring(flow, flow->specs[index]);
    return !flow->warnings.failed || fail(flow->document.failure, "out of memory");
}

/* ---- Positions that a change leaves behind ------------------------------------------------------ */

static bool keeps_position(const struct processor_spec *spec) {
    return spec_queue_name(spec, KEY_FROM) == NULL && spec->port == 0 && spec->input_port_id == NULL;
}

static const struct processor_spec *find_source(const struct flow *flow, const char *name) {
    for (size_t index = 0; index < flow->spec_count; index++)
        if (same_text(flow->specs[index]->name, name) && keeps_position(flow->specs[index]))
            return flow->specs[index];
    return NULL;
}

static bool still_reads(const struct flow *flow, const struct processor_spec *source) {
    const struct processor_spec *namesake = find_source(flow, source->name);

    return namesake != NULL && same_path(namesake->input_path, source->input_path);
}

/* The source of the running flow whose work `source` takes over under another name, or NULL. */
static const struct processor_spec *find_predecessor(const struct flow *flow, const struct flow *running,
                                                     const struct processor_spec *source) {
    const struct processor_spec *likely = NULL;
    bool is_new = find_source(running, source->name) == NULL;

    if (still_reads(running, source))
        return NULL;
    for (size_t index = 0; index < running->spec_count; index++) {
        const struct processor_spec *old = running->specs[index];
        if (same_path(old->input_path, source->input_path) && !still_reads(flow, old))
            return old;
        if (is_new && keeps_position(old) && old->type == source->type &&
            find_source(flow, old->name) == NULL &&
            same_text(spec_queue_name(old, KEY_TO), spec_queue_name(source, KEY_TO)))
            likely = old;
    }
    return likely;
}

static bool review_position(struct flow *flow, const struct flow *running,
                            const struct processor_spec *source) {
    const struct processor_spec *old = find_predecessor(flow, running, source);
    const char *outcome =
        source->input_path != NULL ? "starts anew and will read everything again" : "starts anew";

    if (old != NULL)
        return note(
            flow, DOUBT, spec_line(source, "name"),
            "\"%s\" takes the place of the running source \"%s\", but a position belongs to a name, so "
            "it %s; to keep the position, keep the name \"%s\"",
            source->name, old->name, outcome, old->name);
    if ((old = find_source(running, source->name)) == NULL)
        return false;
    if (old->type != source->type)
        return note(flow, DOUBT, spec_line(source, "type"),
                    "\"%s\" changes its type, so it %s; to keep the position, keep type: %s", source->name,
                    outcome, old->type->name);
    return old->run_on != source->run_on &&
           note(flow, DOUBT, spec_line(source, "run-on") > 0 ? spec_line(source, "run-on") : source->line,
                "\"%s\" changes where it runs, and its position does not go along, so it %s; to keep the "
                "position, keep run-on: %s",
                source->name, outcome, old->run_on == RUN_ON_ALL ? "all" : "primary");
}

bool flow_compare(struct flow *flow, struct flowring_slice running_text) {
    struct flow *running;
    bool loses_position = false;

    /* A flow that cannot be read runs nothing. */
    if (!flow_parse(running_text, "flow", &running, &(struct failure){""}))
        return false;
    for (size_t index = 0; index < flow->spec_count; index++)
        loses_position |=
            keeps_position(flow->specs[index]) && review_position(flow, running, flow->specs[index]);
    flow_destroy(running);
    return loses_position;
}
