#include "node/program/processors/route/route.h"

#include "node/program/processors/set_aside.h"

enum { TAKE_COUNT_MAX = 64 * 1024 };

struct route_config {
    struct named_queue from;
    struct routes routes;
    struct named_queue otherwise;
    struct named_queue failure;
};

/* NULL if a pattern gives up, since going on to the next route might drop a flowfile that it would match. */
static const struct named_queue *choose(const struct route_config *config,
                                        const struct flowring_flowfile *flowfile, struct failure *cause) {
    ARRAY_EACH (rule, &config->routes) {
        struct flowring_slice subject = flowfile->content;
        struct extracted found;
        if (rule->attribute != NULL && !flowring_attribute_find(flowfile, rule->attribute, &subject))
            continue;
        if (!extract(rule->pattern, subject, rule->attribute != NULL || subject.size == flowfile->size,
                     &found, &(struct failure){""})) {
            fail(cause, "the pattern of route %td gave up on it; make that simpler",
                 rule - config->routes.items + 1);
            return NULL;
        }
        if (found.count > 0)
            return &rule->to;
    }
    return &config->otherwise;
}

static bool route_taken(struct processor *processor, const struct route_config *config) {
    const struct flowring_flowfile *flowfile;
    enum flowring_status status = FLOWRING_OK;
    struct failure cause = {""};
    uint64_t count = 0;

    for (; status == FLOWRING_OK && (flowfile = flowring_next(processor->session)) != NULL; count++) {
        const struct named_queue *to = choose(config, flowfile, &cause);
        if (to == NULL && !set_aside(processor, flowfile, &config->failure, cause.message, 1))
            return false;
        cause.message[0] = '\0';
        if (to != NULL && to->handle != NULL)
            do
                status = flowring_transfer(processor->session, to->handle, NULL, 0, PROCESSOR_TICK_MS);
            while (processor_retries(processor, status));
    }
    if (status == FLOWRING_OK)
        do
            status = flowring_commit_async(processor->session, NULL, PROCESSOR_TICK_MS);
        while (processor_retries(processor, status));
    processor_count(processor, status == FLOWRING_OK ? count : 0);
    return processor_check(processor, processor->session, status);
}

static void route(struct processor *processor, const void *own_config) {
    const struct route_config *config = own_config;

    while (!processor_is_stopping(processor) && !has_failed(&processor->failure)) {
        enum flowring_status status = processor_take(processor, config->from.handle, TAKE_COUNT_MAX, -1);
        if (status != FLOWRING_AGAIN &&
            !(processor_check(processor, processor->session, status) && route_taken(processor, config)))
            return;
    }
}

#define FIELD(name) offsetof(struct route_config, name)

static const struct processor_key keys[] = {
    FROM_KEY(FIELD(from)),
    {"routes", KEY_ROUTES, FIELD(routes), .is_required = true,
     .example = "[{attribute: level, matches: '^ERROR$', to: errors}]",
     .help = "A flowfile takes the first route whose PCRE2 pattern `matches` its `attribute`, or without "
             "that key "
             "the first MiB of its content. `to` is a queue, a list of queues, or `drop`."},
    {"otherwise", KEY_TO_OR_DROP, FIELD(otherwise), .is_required = true, .example = "drop",
     .help = "What no route matches goes to this queue or list of queues, or with `drop` is dropped."},
    FAILURE_KEY(FIELD(failure)),
    {0},
};

const struct processor_type ROUTE_TYPE = {
    .name = "route",
    .summary = "It moves each flowfile to other queues, by an attribute or by its content.",
    .run_on = RUN_ON_ALL,
    .keys = keys,
    .config_size = sizeof(struct route_config),
    .main = route,
};
