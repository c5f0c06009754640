/* Follows attributes through a flow, from the processors that set them to the queues and routes that use
 * them. */
#include "node/program/base/spelling.h"
#include "node/program/flow/review.h"
#include "node/program/processors/route/route.h"
#include "transport/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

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

/* What is known of one attribute in the flowfiles that one processor puts. */
struct trace {
    struct flow *flow;
    const char *key;
    bool is_visited[2][FLOW_PROCESSORS_MAX]; /* By whether lines are joined on the way. */

    enum likeness likeness; /* Of the nearest name that they have. */
    const char *nearest;
    bool may_be_any;                    /* They have whatever a sender gave them. */
    const struct processor_spec *loser; /* It joins lines that differ in the attribute, which loses it. */
};

static void consider(struct trace *trace, const char *name) {
    enum likeness likeness = likeness_of(trace->key, name);

    trace->nearest = likeness > trace->likeness ? name : trace->nearest;
    trace->likeness = MAX(trace->likeness, likeness);
}

static bool puts_into(const struct processor_spec *spec, const char *queue) {
    ARRAY_EACH (use, &spec->uses)
        if (use->kind != KEY_FROM && strcmp(use->name, queue) == 0)
            return true;
    return false;
}

/* `joiner` is the first processor further on that joins lines, or NULL. */
static void consider_own(struct trace *trace, size_t index, const struct processor_spec *joiner) {
    static const char *const makers[] = {"generate", "tail", "directory", "exec", "route", NULL};
    struct document *document = &trace->flow->document;
    int maker = find_word(trace->flow->specs[index]->type->name, makers);
    const yaml_node_t *mapping = sequence_item(document, trace->flow->processors, index);
    const yaml_node_t *split_node = mapping_value(document, mapping, "split");
    const char *split = split_node != NULL ? scalar_text(split_node) : "";
    const yaml_node_t *rules = mapping_value(document, mapping, "extract");
    struct yaml_entry rule;

    consider(trace, "uuid");
    consider(trace, "filename");
    if (maker != 0)
        consider(trace, "path");
    if (strcasecmp(split, "csv") == 0)
        consider(trace, "csv.header");
    trace->may_be_any |= maker < 0 || strcasecmp(split, "flowfile-v3") == 0;
    for (size_t place = 0; place < entry_count_of(rules) && mapping_entry(document, rules, place, &rule);
         place++) {
        if (joiner == NULL || strcasecmp(split, "files") == 0 || strcmp(rule.key, trace->key) != 0)
            consider(trace, rule.key);
        else
            trace->loser = joiner;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void follow(struct trace *trace, size_t index, const struct processor_spec *joiner) {
    const struct flow *flow = trace->flow;
    const struct processor_spec *spec = flow->specs[index];
    const char *from = spec_queue_name(spec, KEY_FROM);
    bool has_producer = false;

    if (trace->is_visited[joiner != NULL][index])
        return;
    trace->is_visited[joiner != NULL][index] = true;
    consider_own(trace, index, joiner);
    for (size_t earlier = 0; from != NULL && earlier < flow->spec_count; earlier++) {
        if (puts_into(flow->specs[earlier], from)) {
            follow(trace, earlier, joiner == NULL && spec->joins_input ? spec : joiner);
            has_producer = true;
        }
    }
    trace->may_be_any |= from != NULL && !has_producer;
}

/* What a flowfile is set aside with is not joined, and has more attributes. */
static struct trace trace_key(struct flow *flow, size_t index, const char *queue, const char *key) {
    struct trace trace = {.flow = flow, .key = key};

    follow(&trace, index, NULL);
    if (same_text(spec_queue_name(flow->specs[index], KEY_FAILURE), queue)) {
        trace.loser = NULL;
        trace.may_be_any = true;
    }
    return trace;
}

/* Who needs an attribute, and what comes of its absence. */
struct need {
    const char *queue;
    const char *key;
    size_t line;
    struct long_text who;
    const char *outcome;
    const char *alternative;
};

/* A program that uses the library may put any attribute into any queue, so only a near miss is a mistake. */
static void review_need(struct flow *flow, const struct need *need) {
    const struct processor_spec *suspect = NULL;
    struct trace worst = {0};
    bool may_be_set = false;

    for (size_t index = 0; index < flow->spec_count; index++) {
        if (!puts_into(flow->specs[index], need->queue))
            continue;
        struct trace trace = trace_key(flow, index, need->queue, need->key);
        if (trace.likeness != SAME && trace.loser != NULL) {
            note(flow, DOUBT, need->line,
                 "%s \"%s\", which \"%s\" passes on only if all the lines of a run share it, and flowfiles "
                 "without it "
                 "%s; set it again there with extract, or use feed: files",
                 need->who.text, need->key, trace.loser->name, need->outcome);
            return;
        }
        may_be_set |= trace.likeness == SAME || trace.may_be_any;
        if (trace.likeness != SAME && (trace.likeness == MISSPELT || !trace.may_be_any) &&
            (suspect == NULL || trace.likeness > worst.likeness)) {
            suspect = flow->specs[index];
            worst = trace;
        }
    }
    if (suspect != NULL && worst.nearest != NULL)
        note(flow, worst.likeness == MISSPELT && !may_be_set ? MISTAKE : DOUBT, need->line,
             "%s \"%s\", which \"%s\" does not set, and flowfiles without it %s; did you mean \"%.255s\"?",
             need->who.text, need->key, suspect->name, need->outcome, worst.nearest);
    else if (suspect != NULL && !may_be_set)
        note(
            flow, DOUBT, need->line,
            "%s \"%s\", which \"%s\" does not set%s, and flowfiles without it %s; set it with extract, or %s",
            need->who.text, need->key, suspect->name,
            spec_queue_name(suspect, KEY_FROM) != NULL ? " or pass on from its input" : "", need->outcome,
            need->alternative);
}

static void review_queue(struct flow *flow, size_t index) {
    const char *rest = strategy_after(&flow->queues[index], "hash");
    const char *name = flow->queue_names[index];
    char key[NAME_SIZE];

    if (rest == NULL)
        return;
    struct flowring_slice typed = slice_trim(flowring_text(rest + strspn(rest, " \t") + strlen(":")));
    snprintf(key, sizeof key, "%.*s", (int)typed.size, (const char *)typed.data);
    review_need(flow, &(struct need){name, key, line_of(flow->queues[index].strategy),
                                     text_format("the queue \"%s\" hashes by", name), "all go to one node",
                                     "choose another strategy"});
}

static void review_routes(struct flow *flow, const struct processor_spec *spec,
                          const struct processor_key *key) {
    const struct routes *routes = (const void *)((const char *)spec->config + key->offset);

    ARRAY_EACH (rule, routes) {
        const struct route_rule *first = routes->items;
        while (first < rule && !same_text(first->attribute, rule->attribute))
            first++;
        if (rule->attribute != NULL && first == rule)
            review_need(flow, &(struct need){spec_queue_name(spec, KEY_FROM), rule->attribute, rule->line,
                                             text_format("\"%s\" routes by", spec->name),
                                             "never take that route", "match the content"});
    }
}

void review_keys(struct flow *flow) {
    for (size_t index = 0; index < flow->queue_count; index++)
        review_queue(flow, index);
    for (size_t index = 0; index < flow->spec_count; index++)
        for (const struct processor_key *key = flow->specs[index]->type->keys; key->name != NULL; key++)
            if (key->kind == KEY_ROUTES)
                review_routes(flow, flow->specs[index], key);
}
