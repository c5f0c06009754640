#include "node/program/flow/review.h"

#include "node/program/base/files.h"
#include "node/program/base/spelling.h"
#include "node/program/processors/records/extract.h"
#include "transport/base/text.h"

#include <ctype.h>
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

/* What follows `word` in the queue's strategy, or NULL if it has another. */
static const char *strategy_after(const struct flow_queue *queue, const char *word) {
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
                "for copies, give each a queue and a source of its own",
                other->name, from);
        if (same_path(other->output_path, spec->input_path))
            return note(flow, DOUBT, spec_line_of_kind(spec, KEY_INPUT_PATH),
                        "\"%s\" writes to this directory, so its output is read again; write elsewhere",
                        other->name);
    }
    return false;
}

/* ---- Keys of hash queues ------------------------------------------------------------------------ */

/* What the flowfiles of one processor have. */
struct attribute_names {
    const char *items[EXTRACT_RULES_MAX + 4];
    size_t count;
    bool may_be_any; /* Besides these, whatever a sender gave them. */
};

static struct attribute_names attributes_put_by(struct flow *flow, size_t index) {
    /* An exec processor passes on no attribute of its input but `filename` and `path`. */
    static const char *const makers[] = {"generate", "tail", "directory", "exec", NULL};
    struct document *document = &flow->document;
    int maker = find_word(flow->specs[index]->type->name, makers);
    struct attribute_names names = {{"uuid", "filename", "path"}, maker == 0 ? 2 : 3, maker < 0};
    const yaml_node_t *mapping = sequence_item(document, flow->processors, index);
    const yaml_node_t *split = mapping_value(document, mapping, "split");
    const yaml_node_t *rules = mapping_value(document, mapping, "extract");
    struct yaml_entry rule;

    names.may_be_any |= split != NULL && strcasecmp(scalar_text(split), "flowfile-v3") == 0;
    if (split != NULL && strcasecmp(scalar_text(split), "csv") == 0)
        names.items[names.count++] = "csv.header";
    for (size_t place = 0; place < entry_count_of(rules) && mapping_entry(document, rules, place, &rule);
         place++)
        names.items[names.count++] = rule.key;
    return names;
}

enum likeness { UNLIKE, SHORT_OR_LONG_FORM, MISSPELT, SAME };

static enum likeness likeness_of(const char *typed, const char *name) {
    struct suggestion suggestion = {.typed = typed};
    char lower[NAME_SIZE] = "";

    if (strcasecmp(typed, name) == 0)
        return strcmp(typed, name) == 0 ? SAME : MISSPELT;
    for (size_t index = 0; name[index] != '\0' && index + 1 < sizeof lower; index++)
        lower[index] = (char)tolower((unsigned char)name[index]);
    suggestion_consider(&suggestion, lower);
    if (suggestion.best == NULL)
        return UNLIKE;
    return suggestion.distance <= (strlen(name) > 6 ? 2U : 1U) ? MISSPELT : SHORT_OR_LONG_FORM;
}

static bool puts_into(const struct processor_spec *spec, const char *queue) {
    for (const struct processor_key *key = spec->type->keys; key->name != NULL; key++)
        if (key->kind == KEY_TO && spec_queue(spec, key) != NULL &&
            same_text(spec_queue(spec, key)->name, queue))
            return true;
    return false;
}

/* A program that uses the library may put any attribute into any queue, so only a near miss is a mistake. */
static void review_key(struct flow *flow, const char *queue, size_t line, const char *key) {
    const struct processor_spec *suspect = NULL;
    const char *meant = NULL;
    enum likeness suspicion = UNLIKE;
    bool may_be_set = false;

    for (size_t index = 0; index < flow->spec_count; index++) {
        if (!puts_into(flow->specs[index], queue))
            continue;
        struct attribute_names names = attributes_put_by(flow, index);
        enum likeness best = UNLIKE;
        const char *nearest = NULL;
        for (const char **name = names.items; name < names.items + names.count; name++) {
            enum likeness likeness = likeness_of(key, *name);
            nearest = likeness > best ? *name : nearest;
            best = MAX(best, likeness);
        }
        may_be_set |= best == SAME || names.may_be_any;
        if (best != SAME && (best == MISSPELT || !names.may_be_any) &&
            (suspect == NULL || best > suspicion)) {
            suspect = flow->specs[index];
            suspicion = best;
            meant = nearest;
        }
    }
    if (meant != NULL)
        note(flow, suspicion == MISSPELT && !may_be_set ? MISTAKE : DOUBT, line,
             "the queue \"%s\" hashes by \"%s\", which \"%s\" does not set, and flowfiles without it all go "
             "to "
             "one node; did you mean \"%.255s\"?",
             queue, key, suspect->name, meant);
    else if (suspect != NULL && !may_be_set)
        note(
            flow, DOUBT, line,
            "the queue \"%s\" hashes by \"%s\", which \"%s\" does not set%s, and flowfiles without it all go "
            "to one node; set it with extract, or choose another strategy",
            queue, key, suspect->name,
            spec_queue_name(suspect, KEY_FROM) != NULL ? " or pass on from its input" : "");
}

static void review_queue(struct flow *flow, size_t index) {
    const char *rest = strategy_after(&flow->queues[index], "hash");
    char key[NAME_SIZE];

    if (rest == NULL)
        return;
    struct flowring_slice typed = slice_trim(flowring_text(rest + strspn(rest, " \t") + strlen(":")));
    snprintf(key, sizeof key, "%.*s", (int)typed.size, (const char *)typed.data);
    review_key(flow, flow->queue_names[index], line_of(flow->queues[index].strategy), key);
}

bool flow_review(struct flow *flow) {
    find_typos(flow);
    for (size_t index = 0; index < flow->queue_count; index++)
        review_queue(flow, index);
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
