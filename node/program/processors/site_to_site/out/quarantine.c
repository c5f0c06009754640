#include "node/program/processors/site_to_site/out/quarantine.h"

#include "node/program/base/clock.h"
#include "node/program/processors/sink.h"
#include "transport/base/backoff.h"

#define RETRY_PAUSE_NS_MIN SECOND_NS
#define RETRY_PAUSE_NS_MAX (60 * SECOND_NS)
#define TELLING_INTERVAL_NS (10 * SECOND_NS)

/* So that a connection that happened to break disturbs no order. */
enum { LONE_FAILURES_MAX = 3, UUID_BYTES = 36 };

static bool succeeded(const struct sieve *sieve, enum flowring_status status) {
    struct processor *processor = sieve->shipment->processor;
    return processor_check(processor, processor->session, status);
}

static bool stage(struct sieve *sieve, bool has_failed_before) {
    struct processor *processor = sieve->shipment->processor;

    sieve->has_failed_before = has_failed_before;
    return succeeded(
        sieve, flowring_state_set(processor->session, FLOWRING_LOCAL_STATE, processor->state_key,
                                  has_failed_before ? flowring_text("failed") : (struct flowring_slice){0}));
}

bool sieve_load(struct sieve *sieve) {
    struct processor *processor = sieve->shipment->processor;
    struct flowring_slice saved = {0};
    bool is_loaded = succeeded(sieve, flowring_state_get(processor->session, FLOWRING_LOCAL_STATE,
                                                         processor->state_key, &saved, FLOWRING_FOREVER));

    sieve->has_failed_before = saved.size > 0;
    sieve->shipment->count_max = SHIPMENT_COUNT_MAX;
    return is_loaded;
}

uint64_t sieve_prepare(struct sieve *sieve, uint64_t now_ns) {
    if (sieve->held_count == 0 || sieve->is_retrying)
        return UINT64_MAX;
    if (now_ns < sieve->retry_ns)
        return sieve->retry_ns;
    flowring_nack(sieve->held[0]);
    for (size_t index = 1; index < sieve->held_count; index++)
        sieve->held[index - 1] = sieve->held[index];
    sieve->held_count--;
    sieve->is_retrying = true;
    sieve->shipment->count_max = 1;
    return UINT64_MAX;
}

bool sieve_note_success(struct sieve *sieve) {
    struct shipment *shipment = sieve->shipment;

    if (sieve->is_retrying)
        sieve->retry_pause_ns = 0;
    sieve->is_retrying = false;
    sieve->lone_failure_count = 0;
    shipment->count_max = MIN(4 * shipment->count_max, SHIPMENT_COUNT_MAX);
    return !sieve->has_failed_before || shipment->count_max < SHIPMENT_COUNT_MAX || sieve->held_count > 0 ||
           stage(sieve, false);
}

static void hold(struct sieve *sieve, const char *cause) {
    struct processor *processor = sieve->shipment->processor;
    uint64_t now_ns = monotonic_ns();

    if (sieve->held_count == HELD_MAX) {
        fail(&processor->failure, "the site has refused %d flowfiles, each by itself; see its log: %s",
             HELD_MAX, cause);
        return;
    }
    if (!succeeded(sieve, flowring_keep(processor->session, &sieve->held[sieve->held_count])))
        return;
    struct flowring_slice uuid = attribute_of(sieve->held[sieve->held_count++], "uuid");
    if (!sieve->is_retrying && now_ns >= sieve->next_telling_ns) {
        processor_report(processor,
                         "the site refuses the flowfile %.*s%s; it stays queued, with %zu others, and is "
                         "offered again while the rest go on: %s",
                         (int)MIN(uuid.size, UUID_BYTES), (const char *)uuid.data,
                         sieve->shipment->is_oversized ? ", which has very many or long attributes" : "",
                         sieve->held_count - 1, cause);
        sieve->next_telling_ns = now_ns + TELLING_INTERVAL_NS;
    }
    if (sieve->is_retrying || sieve->held_count == 1) {
        sieve->retry_pause_ns = backoff_next(sieve->retry_pause_ns, RETRY_PAUSE_NS_MIN, RETRY_PAUSE_NS_MAX);
        sieve->retry_ns = now_ns + sieve->retry_pause_ns;
    }
    sieve->is_retrying = false;
    sieve->lone_failure_count = 0;
}

bool sieve_note_failure(struct sieve *sieve, const char *cause) {
    struct shipment *shipment = sieve->shipment;
    struct processor *processor = shipment->processor;
    bool is_sifting = sieve->has_failed_before;

    if (is_sifting && shipment->count_max > 1)
        shipment->count_max = MAX(shipment->totals.flowfiles / 2, 1);
    else if (is_sifting && (shipment->is_oversized || ++sieve->lone_failure_count == LONE_FAILURES_MAX))
        hold(sieve, cause);
    flowring_rollback(processor->session);
    if (!is_sifting && stage(sieve, true))
        succeeded(sieve, processor_commit(processor, processor->session));
    return is_sifting;
}

void sieve_fini(struct sieve *sieve) {
    flowring_nack_many(sieve->held, sieve->held_count);
}
