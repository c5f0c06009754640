#include "node/program/flow/fitness.h"

#include "node/program/base/clock.h"

#include <inttypes.h>

/* Once a source's pause after failures is this long, the node gives up the primary role for a while, since
 * another node may reach the files. */
#define FAILING_BACKOFF_NS (3 * SECOND_NS)
#define GIVING_WAY_NS (60 * SECOND_NS)
#define RECOVERED_NS (2 * SECOND_NS)

/* A thread that is not waiting for work, and yet gets no processor time, is stuck in a call. Each review
 * counts for a second at most, so that a process that was frozen is not taken for one that hangs. */
static uint64_t time_stuck_ns(struct worker *worker, uint64_t now_ns) {
    uint64_t used_ns = worker_is_running(worker) ? processor_time_ns(&worker->processor) : 0;
    bool is_stuck = used_ns != 0 && used_ns == worker->used_ns && !worker->processor.is_waiting;

    worker->stuck_ns = is_stuck ? worker->stuck_ns + MIN(now_ns - worker->reviewed_ns, SECOND_NS) : 0;
    worker->used_ns = used_ns;
    worker->reviewed_ns = now_ns;
    return worker->stuck_ns;
}

static bool keeps_failing(const struct worker *worker, uint64_t now_ns) {
    return worker->backoff_ns >= FAILING_BACKOFF_NS && !worker->is_flow_at_fault &&
           now_ns < worker->next_start_ns + GIVING_WAY_NS &&
           !(worker_is_running(worker) && now_ns - worker->started_ns > RECOVERED_NS);
}

void engine_report_fitness(struct flowring_node *node, const struct list *workers, const char *refusal,
                           uint64_t hang_ns) {
    struct failure hang = {""};
    struct failure failing = {""};
    uint64_t now_ns = monotonic_ns();
    bool needs_primary = false;

    LIST_EACH (worker, workers, struct worker, entry) {
        const struct processor_spec *spec = worker->spec;
        bool is_for_primary = !worker->is_obsolete && spec->run_on == RUN_ON_PRIMARY;
        needs_primary |= is_for_primary;
        if (spec->place != NULL && time_stuck_ns(worker, now_ns) >= hang_ns)
            fail(&hang, "the processor \"%s\" has hung for over %" PRIu64 " s at %s; check that mount",
                 spec->name, hang_ns / SECOND_NS, spec->place);
        if (spec->place != NULL && is_for_primary && keeps_failing(worker, now_ns))
            fail(&failing, "the processor \"%s\" keeps failing at %s; see the bulletins", spec->name,
                 spec->place);
    }
    if (*refusal != '\0' || has_failed(&hang))
        flowring_set_fitness(node, FLOWRING_UNFIT, *refusal != '\0' ? refusal : hang.message);
    else
        flowring_set_fitness(node, needs_primary && !has_failed(&failing) ? FLOWRING_NEEDED : FLOWRING_FIT,
                             failing.message);
}
