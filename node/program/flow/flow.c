#include "node/program/flow/contents.h"

#include "node/program/base/files.h"
#include "node/program/base/flags.h"
#include "node/program/base/spelling.h"
#include "node/program/flow/review.h"
#include "node/program/processors/route/route.h"

#include <stdio.h>
#include <strings.h>

const struct flow_queue *flow_find_queue(const struct flow *flow, const char *name) {
    for (size_t index = 0; index < flow->queue_count; index++)
        if (strcmp(flow->queue_names[index], name) == 0)
            return &flow->queues[index];
    return NULL;
}

/* ---- Queues ------------------------------------------------------------------------------------- */

static bool read_settings(struct document *document, const yaml_node_t *mapping,
                          struct flowring_setting *settings) {
    const char *keys[QUEUE_SETTINGS_MAX + 1] = {0};
    struct yaml_entry entries[QUEUE_SETTINGS_MAX];
    const struct flowring_option *option;
    struct flowring_error error;
    size_t count = 0;

    for (size_t index = 0;
         count < QUEUE_SETTINGS_MAX && (option = flowring_option_at(FLOWRING_QUEUE_OPTIONS, index)) != NULL;
         index++)
        if (strcmp(option->group, "queue") == 0)
            keys[count++] = option->name;
    if (!sort_entries(document, mapping, "a queue", "events: {strategy: round-robin}", keys, entries))
        return false;
    for (const struct yaml_entry *entry = entries; entry < entries + count; entry++) {
        if (entry->value == NULL)
            continue;
        settings->name = entry->key;
        if (!read_value(document, entry, &settings->value))
            return false;
        if (flowring_settings_check(FLOWRING_QUEUE_OPTIONS, settings++, &error) != FLOWRING_OK)
            return refuse(document, entry->line, "%s", error.message);
        if (strategy_names_nodes(&settings[-1]))
            return refuse(document, entry->line, NAMING_NODES_REFUSAL);
    }
    return true;
}

static bool read_queues(struct flow *flow, const yaml_node_t *mapping) {
    struct document *document = &flow->document;
    struct yaml_entry entry;
    size_t count;

    if (!open_mapping(document, mapping, "queues", "queues: {events: {}}", FLOW_QUEUES_MAX, &count))
        return false;
    for (size_t index = 0; index < count; index++) {
        if (!mapping_entry(document, mapping, index, &entry) || !check_name(document, entry.line, entry.key))
            return false;
        const struct flow_queue *twin = flow_find_queue(flow, entry.key);
        if (twin != NULL)
            return refuse(document, entry.line,
                          "the queue \"%s\" is already defined on line %zu; rename or remove one", entry.key,
                          twin->line);
        flow->queue_names[flow->queue_count++] = entry.key;
        flow->queues[index].line = entry.line;
        flow->queues[index].name = entry.key_node;
        if (!read_settings(document, entry.value, flow->queues[index].settings))
            return false;
        flow->queues[index].strategy = mapping_value(document, entry.value, "strategy");
    }
    return true;
}

/* ---- Processors --------------------------------------------------------------------------------- */

static bool check_queue_is_defined(const struct flow *flow, const char *name, size_t line, bool may_drop) {
    if (flow_find_queue(flow, name) != NULL)
        return true;

    if (strchr(name, ',') != NULL)
        return refuse(&flow->document, line, "the queue \"%s\" is not defined; for several, write [%s]", name,
                      name);
    if (may_drop && strcasecmp(name, "drop") == 0)
        return refuse(&flow->document, line, "drop is no queue, and stands alone; take it out of the list");

    struct suggestion suggestion = {.typed = name};
    if (may_drop)
        suggestion_consider(&suggestion, "drop");
    for (size_t index = 0; index < flow->queue_count; index++)
        suggestion_consider(&suggestion, flow->queue_names[index]);
    if (suggestion.best != NULL)
        return refuse(&flow->document, line, "the queue \"%s\" is not defined; did you mean \"%s\"?", name,
                      suggestion.best);
    return refuse(&flow->document, line, "the queue \"%s\" is not defined; add \"%s: {}\" under queues", name,
                  name);
}

static bool check_against(const struct document *document, const struct processor_spec *spec,
                          const struct processor_spec *earlier) {
    if (same_text(earlier->name, spec->name))
        return refuse(document, spec_line(spec, "name"),
                      "the name \"%s\" is already used on line %zu; give each processor its own", spec->name,
                      spec_line(earlier, "name"));
    if (spec->port != 0 && earlier->port == spec->port)
        return refuse(document, spec_line_of_kind(spec, KEY_PORT),
                      "\"%s\" already listens on this port, on line %zu; give each its own", earlier->name,
                      spec_line_of_kind(earlier, KEY_PORT));
    if (same_text(earlier->input_port_id, spec->input_port_id))
        return refuse(document, spec->line, "\"%s\" already has this port-id, on line %zu; give each its own",
                      earlier->name, earlier->line);
    if (same_path(earlier->output_path, spec->output_path))
        return refuse(document, spec_line_of_kind(spec, KEY_OUTPUT_PATH),
                      "\"%s\" already writes to this directory, on line %zu; give each its own",
                      earlier->name, spec_line_of_kind(earlier, KEY_OUTPUT_PATH));
    return true;
}

static bool check_spec(const struct flow *flow, const struct processor_spec *spec) {
    for (struct processor_spec *const *earlier = flow->specs; *earlier != spec; earlier++)
        if (!check_against(&flow->document, spec, *earlier))
            return false;
    return true;
}

/* A failure queue by its default name needs no entry under `queues`, and is then local. */
static void imply_failure_queue(struct flow *flow, size_t index) {
    const struct processor_spec *spec = flow->specs[index];
    const char *failure = spec_queue_name(spec, KEY_FAILURE);
    char *name = flow->implied_names[index];

    snprintf(name, sizeof *flow->implied_names, "%s" FAILURE_QUEUE_SUFFIX, spec->name);
    if (!same_text(failure, name) || flow_find_queue(flow, name) != NULL)
        return;
    flow->queues[flow->queue_count] =
        (struct flow_queue){.line = spec->line, .settings = {{"strategy", "local"}}};
    flow->queue_names[flow->queue_count++] = name;
}

static bool check_queues_of(const struct flow *flow, const struct processor_spec *spec) {
    ARRAY_EACH (use, &spec->uses)
        if (!check_queue_is_defined(flow, use->name, use->line,
                                    spec->type == &ROUTE_TYPE && use->kind == KEY_TO))
            return false;
    for (size_t index = 0; spec->drop_line != 0 && index < flow->queue_count; index++)
        if (strcasecmp(flow->queue_names[index], "drop") == 0)
            return refuse(&flow->document, spec->drop_line,
                          "this would drop flowfiles, but there is also a queue \"%s\"; rename that queue",
                          flow->queue_names[index]);
    return true;
}

static bool read_specs(struct flow *flow, const yaml_node_t *list, const char *node_id) {
    struct document *document = &flow->document;
    size_t count;

    if (!open_list(document, list, "processors", SPEC_EXAMPLE, FLOW_PROCESSORS_MAX, &count))
        return false;
    for (size_t index = 0; index < count; index++) {
        struct processor_spec *spec = spec_read(document, sequence_item(document, list, index), node_id);
        if (spec == NULL)
            return false;
        flow->specs[flow->spec_count++] = spec;
        if (!check_spec(flow, spec))
            return false;
        imply_failure_queue(flow, index);
    }
    for (size_t index = 0; index < count; index++)
        if (!check_queues_of(flow, flow->specs[index]))
            return false;
    return true;
}

/* ---- The whole file ----------------------------------------------------------------------------- */

static bool read_flow(struct flow *flow, const char *node_id) {
    static const char *const keys[] = {"queues", "processors", NULL};
    struct document *document = &flow->document;
    struct yaml_entry sections[2];

    if (!sort_entries(document, yaml_document_get_root_node(&document->yaml), "a flow",
                      "\"queues:\" and \"processors:\", each with its entries below it", keys, sections))
        return false;
    /* An empty file is far more often an accident than an order to stop everything. */
    if (sections[0].value == NULL && sections[1].value == NULL)
        return refuse(document, 1,
                      "the flow is empty; give queues and processors, or \"processors: []\" to run nothing");
    flow->processors = sections[1].value;
    return read_queues(flow, sections[0].value) && read_specs(flow, flow->processors, node_id) &&
           flow_review(flow);
}

bool flow_parse_for_node(struct flowring_slice text, const char *file_name, const char *node_id,
                         struct flow **flow, struct failure *failure) {
    struct flow *parsed = calloc(1, sizeof *parsed);

    if (parsed == NULL)
        return fail(failure, "out of memory");
    parsed->document = (struct document){.file_name = file_name, .failure = failure};
    if (!document_load(&parsed->document, text)) {
        free(parsed);
        return false;
    }
    if (!read_flow(parsed, node_id)) {
        flow_destroy(parsed);
        return false;
    }
    parsed->document.text = flowring_text("");
    *flow = parsed;
    return true;
}

bool flow_parse(struct flowring_slice text, const char *file_name, struct flow **flow,
                struct failure *failure) {
    return flow_parse_for_node(text, file_name, NODE_VARIABLE, flow, failure);
}

bool flow_parse_strictly(struct flowring_slice text, const char *file_name, struct flow **flow,
                         struct failure *failure) {
    if (!flow_parse(text, file_name, flow, failure))
        return false;
    if (!has_failed(&(*flow)->mistake))
        return true;
    fail(failure, "%s", (*flow)->mistake.message);
    flow_destroy(*flow);
    return false;
}

const char *flow_warning(const struct flow *flow, size_t index) {
    for (struct record_reader warnings = {.rest = encoder_slice(&flow->warnings)}; warnings.rest.size > 0;
         index--) {
        const char *warning = record_text(&warnings);
        if (index == 0)
            return warning;
    }
    return NULL;
}

const char *const *flow_queue_names(const struct flow *flow) {
    return flow->queue_names;
}

const char *flow_listener(const struct flow *flow, size_t index, uint16_t *port) {
    for (struct processor_spec *const *spec = flow->specs; spec < flow->specs + flow->spec_count; spec++) {
        if ((*spec)->port != 0 && index-- == 0) {
            *port = (*spec)->port;
            return (*spec)->name;
        }
    }
    return NULL;
}

bool flow_outline(const struct flow *flow, size_t index, struct processor_outline *outline) {
    if (index >= flow->spec_count)
        return false;
    const struct processor_spec *spec = flow->specs[index];
    *outline = (struct processor_outline){spec->name, spec->type->name, spec->run_on == RUN_ON_PRIMARY,
                                          spec_queue_name(spec, KEY_FROM),
                                          .failure = spec_queue_name(spec, KEY_FAILURE)};
    ARRAY_EACH (use, &spec->uses) {
        const char **place = outline->to;
        while (*place != NULL && strcmp(*place, use->name) != 0)
            place++;
        if (use->kind == KEY_TO)
            *place = use->name;
    }
    return true;
}

bool flow_has_input_port(const struct flow *flow) {
    for (size_t index = 0; index < flow->spec_count; index++)
        if (flow->specs[index]->input_port_id != NULL)
            return true;
    return false;
}

void flow_destroy(struct flow *flow) {
    if (flow == NULL)
        return;
    for (size_t index = 0; index < flow->spec_count; index++)
        spec_destroy(flow->specs[index]);
    encoder_fini(&flow->warnings);
    document_free(&flow->document);
    free(flow);
}
