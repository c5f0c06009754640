#include "transport/mirror/fetcher.h"

#include <errno.h>

static void fetch_from(struct fetcher *fetcher, uint64_t first_number) {
    fetcher->wants_all = first_number == 0;
    fetcher->phase = FETCHER_RECEIVING;
    MIRROR_SEND(fetcher->buddy_link.link, MIRROR_FETCH, .fetch = {first_number});
}

/* ---- Comparing ---- */

/* Both answer 0 if the bytes are the same. */
static int compare_with_state(struct io_request *request) {
    const struct fetcher *fetcher = CONTAINER_OF(request, struct fetcher, comparison);
    const struct journal *journal = fetcher->journal;
    uint64_t digest;
    int result = segment_digest(journal->runtime->io, journal->directory, fetcher->state.end, &digest);
    return result < 0 ? result : digest != fetcher->state.digest;
}

/* A journal that was opened without its cluster has gone its own way. A segment that the mirror lacks is
 * past. */
static int compare_with_fetched(struct io_request *request) {
    struct fetcher *fetcher = CONTAINER_OF(request, struct fetcher, comparison);
    const struct journal *journal = fetcher->journal;
    struct mirror *incoming = &fetcher->receiver.mirror;
    uint64_t own_digest, digest;
    int result = segment_digest(incoming->io, incoming->directory, fetcher->own_end, &digest);
    if (fetcher->wants_all || result == -ENOENT)
        result = 0;
    else if (result == 0 &&
             (result = segment_digest(incoming->io, journal->directory, fetcher->own_end, &own_digest)) == 0)
        result = digest != own_digest;
    mirror_close(incoming);
    return result;
}

static void compare(struct fetcher *fetcher) {
    const struct mirror_state *state = &fetcher->state;
    struct journal_location own_end = fetcher->own_end = journal_tap_start(fetcher->journal);
    bool is_kin =
        state->condition == MIRROR_SOUND && id_equal(state->directory_id, fetcher->journal->directory_id);
    bool is_ahead = location_is_before(own_end, state->end);
    bool wants_any = fetcher->standing == JOURNAL_DOUBTED || fetcher->standing == JOURNAL_SUPERSEDED;

    if (wants_any && state->condition != MIRROR_ABSENT) {
        fetch_from(fetcher, 0);
    } else if (!is_kin || (is_ahead && fetcher->standing == JOURNAL_FETCHED)) {
        fetcher->outcome = FETCH_IMPOSSIBLE;
    } else if (is_ahead) {
        fetch_from(fetcher,
                   state->end.segment_number <= own_end.segment_number + 1 ? own_end.segment_number : 0);
    } else {
        fetcher->phase = FETCHER_COMPARING;
        io_submit_call(fetcher->journal->runtime->io, &fetcher->comparison, compare_with_state, NULL);
    }
}

/* ---- Receiving ---- */

static void store_more(struct fetcher *fetcher) {
    struct receiver *receiver = &fetcher->receiver;
    struct flowring_error cause;
    if (receiver->has_news)
        fetcher->is_own_fault = receiver->request.result < 0;
    if (receiver->has_news && fetcher->is_own_fault) {
        error_write_system(&cause, -receiver->request.result, "cannot write %s", receiver->mirror.path);
        buddy_link_fail(&fetcher->buddy_link, "%s", cause.message);
    } else if (receiver->mirror.is_whole) {
        fetcher->phase = FETCHER_CLOSING;
        buddy_link_hang_up(&fetcher->buddy_link);
        io_submit_call(receiver->runtime->io, &fetcher->comparison, compare_with_fetched, NULL);
    } else {
        receiver_step(receiver);
    }
}

static void hear(struct fetcher *fetcher, const struct mirror_message *message) {
    if (fetcher->phase == FETCHER_AWAITING_STATE && message->kind == MIRROR_STATE) {
        fetcher->state = mirror_state_of(message);
        compare(fetcher);
    } else if (fetcher->phase != FETCHER_RECEIVING || !receiver_add(&fetcher->receiver, message)) {
        mirror_message_refuse(fetcher->buddy_link.link, message);
    }
}

/* ---- The whole ---- */

struct fetcher *fetcher_create(const struct journal *journal, enum journal_standing standing,
                               struct link_context *context, const struct flowring_buddy *buddy,
                               const struct address *address) {
    struct fetcher *fetcher = runtime_allocate(journal->runtime, sizeof *fetcher);
    if (fetcher == NULL)
        return NULL;
    fetcher->journal = journal;
    fetcher->standing = standing;
    fetcher->receiver.runtime = journal->runtime;
    buddy_link_init(&fetcher->buddy_link, context, buddy, address);
    if (!mirror_init(&fetcher->receiver.mirror, journal, INCOMING_NAME, journal->node_id))
        fetcher->outcome = FETCH_IMPOSSIBLE;
    return fetcher;
}

/* Returns false while a call of the last attempt has yet to end. */
static bool start_over(struct fetcher *fetcher) {
    struct receiver *receiver = &fetcher->receiver;
    if (receiver_is_busy(receiver))
        return false;
    if (receiver->is_open || !chunks_are_empty(&receiver->queued)) {
        receiver_close(receiver);
        return false;
    }
    receiver->has_news = fetcher->must_start_over = false;
    fetcher->phase = FETCHER_AWAITING_STATE;
    return true;
}

void fetcher_step(struct fetcher *fetcher) {
    struct buddy_link *buddy_link = &fetcher->buddy_link;
    struct receiver *receiver = &fetcher->receiver;
    if (fetcher->phase == FETCHER_COMPARING || fetcher->phase == FETCHER_CLOSING) {
        if (!fetcher->comparison.pending)
            fetcher->outcome = fetcher->comparison.result != 0       ? FETCH_IMPOSSIBLE
                               : fetcher->phase == FETCHER_COMPARING ? FETCH_NEEDLESS
                               : fetcher->wants_all                  ? FETCHED_ALL
                                                                     : FETCHED_END;
        return;
    }
    if (fetcher->outcome != FETCH_UNDECIDED)
        return;
    fetcher->must_start_over |= buddy_link_keep(buddy_link);
    if (fetcher->must_start_over && !start_over(fetcher))
        return;

    for (struct mirror_message message;
         receiver_has_room(receiver) && buddy_link_read(buddy_link, &message);) {
        buddy_link_note_progress(buddy_link, receiver->runtime->now_ns);
        hear(fetcher, &message);
    }
    if (fetcher->phase == FETCHER_RECEIVING && !receiver_is_busy(receiver))
        store_more(fetcher);
    if (buddy_link->link != NULL)
        link_step(buddy_link->link);
    if (buddy_link->link != NULL && link_is_broken(buddy_link->link))
        runtime_wake(receiver->runtime);
}

void fetcher_destroy(struct fetcher *fetcher) {
    if (fetcher == NULL)
        return;
    buddy_link_hang_up(&fetcher->buddy_link);
    (void)io_await(fetcher->journal->runtime->io, &fetcher->comparison);
    receiver_fini(&fetcher->receiver);
    free(fetcher);
}

/* If this fails, the next start tries again. */
void fetcher_clean_up(const struct journal *journal) {
    struct mirror *mirror = malloc(sizeof *mirror);
    if (mirror != NULL && mirror_init(mirror, journal, INCOMING_NAME, journal->node_id) &&
        mirror_exists(mirror))
        (void)mirror_erase(mirror);
    free(mirror);
}
