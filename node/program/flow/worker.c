#include "node/program/flow/worker.h"

#include "node/program/base/clock.h"
#include "transport/base/backoff.h"

#define BACKOFF_NS_MIN (200 * MILLISECOND_NS)
#define BACKOFF_NS_MAX (15 * SECOND_NS)

static void hear(void *context, const struct processor *processor, enum processor_news news) {
    struct worker *worker = context;

    worker->news_count += news == PROCESSOR_DELIVERED;
    if (worker->engine_host->hear != NULL)
        worker->engine_host->hear(worker->engine_host->context, processor, news);
}

static void hear_set_aside(void *context, const struct flowring_flowfile *flowfile, const char *reason) {
    const struct processor_host *host = ((const struct worker *)context)->engine_host;

    host->hear_set_aside(host->context, flowfile, reason);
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
    worker->host.hear_set_aside = host->hear_set_aside != NULL ? hear_set_aside : NULL;
    worker->health.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return worker;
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
        worker->is_flow_at_fault = processor->has_misread;
        worker->failed_run_ns = now_ns - worker->started_ns;
        worker->last_failure = processor->failure;
        health_note_failure(&worker->health, processor->failure.message, true);
        worker->backoff_ns = backoff_next(worker->backoff_ns, BACKOFF_NS_MIN, BACKOFF_NS_MAX);
        worker->next_start_ns = now_ns + worker->backoff_ns;
    } else {
        worker->has_finished =
            !processor->deposed && !processor_is_stopping(processor) && !processor->is_winding_down;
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
        .config = worker->spec->config,
        .health = &worker->health,
        .is_source = spec_queue_name(worker->spec, KEY_FROM) == NULL};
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
