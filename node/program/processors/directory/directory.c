/*
 * Decides when to scan. A scan looks at every file, so between scans only the folders are watched, and each
 * kind of look is spaced by what it cost. Polling is the one way that also works on shared storage.
 */
#include "node/program/processors/directory/directory.h"

#include "node/program/base/clock.h"
#include "node/program/processors/directory/scan.h"

#include <stdlib.h>

enum {
    GLANCE_PAUSE_MS = 250,
    IDLE_SCAN_PAUSE_MS = 2000, /* Only a scan finds a file that was rewritten in place. */
    BUSY_SCAN_PAUSE_MS = 100,
    IDLE_RATIO = 400, /* Of pause to cost, while nothing is known to have changed. */
    BUSY_RATIO = 5,
};

static uint64_t pause_ns(uint64_t least_ms, uint64_t ratio, uint64_t cost_ns) {
    return MAX(least_ms * MILLISECOND_NS, ratio * cost_ns);
}

static bool wait_until(struct processor *processor, uint64_t due_ns) {
    do
        if (processor_wait(processor, -1, timeout_until(due_ns, monotonic_ns())) == WAIT_STOP)
            return false;
    while (monotonic_ns() < due_ns);
    return true;
}

static bool await_reason_to_scan(const struct ingest *ingest, const struct scan_summary *summary) {
    uint64_t now_ns = monotonic_ns();
    uint64_t ripe_in_ns = summary->ripe_ns - MIN(summary->ripe_ns, realtime_ns());
    uint64_t earliest_ns = now_ns + pause_ns(BUSY_SCAN_PAUSE_MS, BUSY_RATIO, summary->cost_ns);
    uint64_t latest_ns = now_ns + MIN(pause_ns(IDLE_SCAN_PAUSE_MS, IDLE_RATIO, summary->cost_ns), ripe_in_ns);
    uint64_t glance_ns = earliest_ns;

    while (glance_ns < latest_ns) {
        if (!wait_until(ingest->processor, glance_ns))
            return false;
        uint64_t start_ns = thread_cpu_ns();
        if (folders_have_changed(summary, ingest->config->path))
            return true;
        glance_ns = monotonic_ns() + pause_ns(GLANCE_PAUSE_MS, IDLE_RATIO, thread_cpu_ns() - start_ns);
    }
    return wait_until(ingest->processor, MAX(earliest_ns, latest_ns));
}

void directory_main(struct processor *processor, const void *config) {
    struct ingest *ingest = calloc(1, sizeof *ingest);
    struct scan_summary summary = {0};

    if (ingest == NULL) {
        fail(&processor->failure, "out of memory");
        return;
    }
    for (bool goes_on = ingest_open(ingest, processor, config); goes_on;)
        goes_on = scan(ingest, &summary) && await_reason_to_scan(ingest, &summary);
    ingest_close(ingest);
    encoder_fini(&summary.folders);
    free(ingest);
}
