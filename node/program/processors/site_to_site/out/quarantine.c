#include "node/program/processors/site_to_site/out/quarantine.h"

#include "node/program/base/clock.h"
#include "node/program/processors/sink.h"
#include "transport/base/backoff.h"

#define RETRY_PAUSE_NS_MIN SECOND_NS
#define RETRY_PAUSE_NS_MAX (60 * SECOND_NS)
#define REPORT_INTERVAL_NS (10 * SECOND_NS)

/* A flowfile is held only after several failures, so that one broken connection disturbs no order. */
enum { LONE_FAILURES_MAX = 3, UUID_BYTES = 36 };

static bool succeeded(const struct quarantine *quarantine, enum flowring_status status) {
    struct processor *processor = quarantine->transfer->processor;
    return processor_check(processor, processor->session, status);
}

static bool stage(struct quarantine *quarantine, bool has_failed_before) {
    struct processor *processor = quarantine->transfer->processor;

    quarantine->has_failed_before = has_failed_before;
    return succeeded(
        quarantine,
        flowring_state_set(processor->session, FLOWRING_LOCAL_STATE, processor->state_key,
                           has_failed_before ? flowring_text("failed") : (struct flowring_slice){0}));
}

bool quarantine_load(struct quarantine *quarantine) {
    struct processor *processor = quarantine->transfer->processor;
    struct flowring_slice saved = {0};
    bool is_loaded =
        succeeded(quarantine, flowring_state_get(processor->session, FLOWRING_LOCAL_STATE,
                                                 processor->state_key, &saved, FLOWRING_FOREVER));

    quarantine->has_failed_before = saved.size > 0;
    quarantine->transfer->count_max = TRANSFER_COUNT_MAX;
    return is_loaded;
}

uint64_t quarantine_prepare(struct quarantine *quarantine, uint64_t now_ns) {
    if (quarantine->held_count == 0 || quarantine->is_retrying)
        return UINT64_MAX;
    if (now_ns < quarantine->retry_ns)
        return quarantine->retry_ns;
    flowring_nack(quarantine->held[0]);
    for (size_t index = 1; index < quarantine->held_count; index++)
        quarantine->held[index - 1] = quarantine->held[index];
    quarantine->held_count--;
    quarantine->is_retrying = true;
    quarantine->transfer->count_max = 1;
    return UINT64_MAX;
}

bool quarantine_note_success(struct quarantine *quarantine) {
    struct transfer *transfer = quarantine->transfer;

    if (quarantine->is_retrying)
        quarantine->retry_pause_ns = 0;
    quarantine->is_retrying = false;
    quarantine->lone_failure_count = 0;
    transfer->count_max = MIN(4 * transfer->count_max, TRANSFER_COUNT_MAX);
    return !quarantine->has_failed_before || transfer->count_max < TRANSFER_COUNT_MAX ||
           quarantine->held_count > 0 || stage(quarantine, false);
}

static void hold(struct quarantine *quarantine, const char *cause) {
    struct processor *processor = quarantine->transfer->processor;
    uint64_t now_ns = monotonic_ns();

    if (quarantine->held_count == HELD_MAX) {
        fail(&processor->failure, "the site has refused %d flowfiles, each by itself; see its log: %s",
             HELD_MAX, cause);
        return;
    }
    if (!succeeded(quarantine, flowring_keep(processor->session, &quarantine->held[quarantine->held_count])))
        return;
    struct flowring_slice uuid = attribute_of(quarantine->held[quarantine->held_count++], "uuid");
    if (!quarantine->is_retrying && now_ns >= quarantine->next_report_ns) {
        processor_report(processor,
                         "the site refuses the flowfile %.*s%s; it stays queued, with %zu others, and is "
                         "offered again while the rest go on: %s",
                         (int)MIN(uuid.size, UUID_BYTES), (const char *)uuid.data,
                         quarantine->transfer->is_oversized ? ", which has very many or long attributes" : "",
                         quarantine->held_count - 1, cause);
        quarantine->next_report_ns = now_ns + REPORT_INTERVAL_NS;
    }
    if (quarantine->is_retrying || quarantine->held_count == 1) {
        quarantine->retry_pause_ns =
            backoff_next(quarantine->retry_pause_ns, RETRY_PAUSE_NS_MIN, RETRY_PAUSE_NS_MAX);
        quarantine->retry_ns = now_ns + quarantine->retry_pause_ns;
    }
    quarantine->is_retrying = false;
    quarantine->lone_failure_count = 0;
}

bool quarantine_note_failure(struct quarantine *quarantine, const char *cause) {
    struct transfer *transfer = quarantine->transfer;
    struct processor *processor = transfer->processor;
    bool is_searching = quarantine->has_failed_before;

    if (is_searching && transfer->count_max > 1)
        transfer->count_max = MAX(transfer->totals.flowfiles / 2, 1);
    else if (is_searching &&
             (transfer->is_oversized || ++quarantine->lone_failure_count == LONE_FAILURES_MAX))
        hold(quarantine, cause);
    flowring_rollback(processor->session);
    if (!is_searching && stage(quarantine, true))
        succeeded(quarantine, processor_commit(processor, processor->session));
    return is_searching;
}

void quarantine_fini(struct quarantine *quarantine) {
    flowring_nack_many(quarantine->held, quarantine->held_count);
}
