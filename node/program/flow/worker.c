#include "node/program/flow/worker.h"

#include "node/program/base/clock.h"
#include "transport/base/backoff.h"

#include <xxhash.h>

#define BACKOFF_NS_MIN (200 * MILLISECOND_NS)
#define BACKOFF_NS_MAX (15 * SECOND_NS)
#define REMINDER_NS (300 * SECOND_NS)

static void hear(void *context, const struct processor *processor, enum processor_news news) {
    struct worker *worker = context;

    worker->news_count += news == PROCESSOR_DELIVERED;
    if (worker->engine_host->hear != NULL)
        worker->engine_host->hear(worker->engine_host->context, processor, news);
}

struct worker *worker_create(struct processor_spec *spec, const struct processor_host *host) {
    struct worker *worker = calloc(1, sizeof *worker);

    if (worker == NULL)
        return NULL;
    list_init(&worker->entry);
    worker->spec = spec;
    worker->engine_host = host;
    worker->host = *host;
    worker->host.context = worker;
    worker->host.hear = hear;
    return worker;
}

/* A failure that keeps recurring would otherwise push every other bulletin out of the node's list. */
static void tell_failure(struct worker *worker, uint64_t now_ns) {
    const char *message = worker->processor.failure.message;
    uint64_t digest = XXH3_64bits(message, strlen(message));

    if (digest == worker->told_digest && now_ns - worker->told_ns < REMINDER_NS)
        return;
    worker->told_digest = digest;
    worker->told_ns = now_ns;
    post_bulletin(worker->host.node, "the processor \"%s\" failed%s: %s", worker->spec->name,
                  processor_is_stopping(&worker->processor) ? "" : ", and will try again", message);
}

static void plan_next_start(struct worker *worker) {
    const struct processor *processor = &worker->processor;
    uint64_t now_ns = monotonic_ns();

    /* A sink's first news is only that it has recovered. */
    if (worker->news_count > 1 || now_ns - worker->started_ns > BACKOFF_NS_MAX)
        worker->backoff_ns = 0;
    if (has_failed(&processor->failure) && !worker->host.is_long_running) {
        worker->has_finished = true; /* The host has heard of the failure, and ends the run. */
    } else if (has_failed(&processor->failure)) {
        worker->failure_count++;
        worker->is_flow_at_fault = processor->has_misread;
        tell_failure(worker, now_ns);
        worker->backoff_ns = backoff_next(worker->backoff_ns, BACKOFF_NS_MIN, BACKOFF_NS_MAX);
        worker->next_start_ns = now_ns + worker->backoff_ns;
    } else {
        worker->has_finished = !processor->deposed && !processor_is_stopping(processor);
    }
}

bool worker_is_due(const struct worker *worker) {
    return !worker_is_running(worker) && !worker->has_finished && monotonic_ns() >= worker->next_start_ns;
}

void worker_start(struct worker *worker, const char *state_key) {
    worker->news_count = 0;
    worker->flaw_count += worker->processor.flaw_count;
    worker->started_ns = monotonic_ns();
    worker->processor = (struct processor){
        .host = &worker->host,
        .name = worker->spec->name,
        .state_key = state_key,
        .scope = worker->spec->run_on == RUN_ON_PRIMARY ? FLOWRING_CLUSTER_STATE : FLOWRING_LOCAL_STATE,
        .main = worker->spec->type->main,
        .config = worker->spec->config};
    if (!processor_start(&worker->processor, &worker->processor.failure))
        plan_next_start(worker);
}

void worker_reap(struct worker *worker, uint64_t deadline_ns) {
    if (worker_is_running(worker) &&
        processor_reap(&worker->processor, processor_is_stopping(&worker->processor) ? deadline_ns : 0))
        plan_next_start(worker);
}

void worker_destroy(struct worker *worker) {
    list_remove(&worker->entry);
    processor_join(&worker->processor, 0);
    spec_destroy(worker->spec);
    free(worker);
}
