#include "node/library/core/membership.h"

#include <inttypes.h>

#define KEY state_key_of(STATE_PROGRESS, "").text

void progress_init(struct progress *progress, struct sources *sources, bool has_past) {
    struct decoder stored = decoder_of(store_state(sources->store, KEY));
    *progress = (struct progress){.sources = sources, .lineage = decode_number(&stored)};
    progress->number = decode_number(&stored);
    if (stored.failed)
        progress->number = has_past && !journal_is_in_memory(&sources->store->journal);
    progress->safe_number = progress->number;
}

/* Grows with any work: every commit takes a number, and a batch that leaves without one is sent. */
static uint64_t work_of(const struct store *store) {
    return store->last_number + store->runtime->counters.batches_sent;
}

static void advance(struct progress *progress, uint64_t number) {
    struct store *store = progress->sources->store;
    uint8_t bytes[2 * NUMBER_BYTES_MAX];
    const uint8_t *end = number_encode(number_encode(bytes, progress->lineage), number);
    store_set_state(store, KEY, (struct flowring_slice){bytes, (size_t)(end - bytes)});
    progress->number = number;
    progress->lsn = store->runtime->failure == FLOWRING_OK ? store->journal.appended : NEVER;
    progress->work = work_of(store);
}

void progress_step(struct progress *progress) {
    if (progress->first_number != 0 && progress->safe_number == progress->number &&
        progress->work != work_of(progress->sources->store))
        advance(progress, progress->number + 1);
}

bool progress_notice_safety(struct progress *progress) {
    if (progress->safe_number == progress->number || !store_is_safe(progress->sources->store, progress->lsn))
        return false;
    progress->safe_number = progress->number;
    return true;
}

void progress_doubt(struct sources *sources, bool is_older) {
    struct store *store = sources->store;
    sources_release_all(sources);
    store_doubt_flowfiles(store);
    if (is_older)
        store_doubt_state(store);
    if (store_held(store).count > 0)
        RUNTIME_BULLETIN(store->runtime,
                         "%s %s, so the %" PRIu64 " flowfiles that it holds go on as possible duplicates",
                         store->journal.config.directory,
                         is_older ? "is older than the cluster knows it" : "was retired from the cluster",
                         store_held(store).count);
}

void progress_hear(struct progress *progress, uint64_t lineage, struct known_store known) {
    struct store *store = progress->sources->store;
    if (progress->lineage != 0 && progress->lineage != lineage)
        sources_leave_cluster(progress->sources);
    bool must_step = progress->first_number == 0 || progress->lineage != lineage;
    bool was_here_before = progress->lineage == lineage && store->opened_number > 0;
    progress->lineage = lineage;

    /* A coordinator of 0.1.0 knows no store, and a store in memory has no past. */
    if (!id_equal(known.id, store->journal.store_id) || journal_is_in_memory(&store->journal)) {
        progress->is_admitted = true;
        return;
    }
    /* The leap puts this copy ahead of the newer one, so that that is doubted if it ever comes back. */
    if (known.progress > progress->number) {
        progress_doubt(progress->sources, is_older_copy(progress->number, &known));
        store_doubt_sequences(store);
        advance(progress, known.progress + PROGRESS_LEAP);
    } else if (must_step) {
        advance(progress, progress->number + 1);
    }
    if (progress->first_number == 0 && was_here_before)
        RUNTIME_NOTICE(store->runtime, "this node has started again, after %s",
                       store->had_crashed ? "it ended without a clean stop" : "a clean stop");
    if (progress->first_number == 0)
        progress->first_number = progress->number;
    progress->is_admitted |= known.progress >= progress->first_number;
}

bool progress_is_behind(struct sources *sources, struct known_store known) {
    struct progress progress;
    progress_init(&progress, sources, false);
    return known.progress > progress.number;
}

void progress_take_over(struct sources *sources, struct known_store known) {
    struct progress progress;
    progress_init(&progress, sources, false);
    if (known.progress > progress.number)
        progress_doubt(sources, true);
    advance(&progress, MAX(progress.number, known.progress) + 2 * PROGRESS_LEAP);
}
