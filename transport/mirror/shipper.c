#include "transport/mirror/shipper.h"

#include <errno.h>

/* What may be on its way to the buddy's disk. The background so gets a fifth of a link that is the limit. */
#define HEAD_WINDOW_BYTES (16 * MIB)
#define BACKGROUND_WINDOW_BYTES (4 * MIB)

static struct link *link_of(const struct shipper *shipper) {
    return shipper->buddy_link.link;
}

static uint64_t head_bytes_under_way(const struct shipper *shipper) {
    return shipper->sent.head - shipper->acknowledged.head;
}

static void send_chunk(struct shipper *shipper, struct chunk chunk) {
    *(chunk.kind == CHUNK_BACKGROUND ? &shipper->sent.background : &shipper->sent.head) +=
        chunk_weight(&chunk);
    shipper->store->runtime->counters.mirror_bytes_sent += chunk.bytes != NULL ? chunk.bytes->size : 0;
    chunk_send(link_of(shipper), chunk);
}

static void forget_link(struct shipper *shipper) {
    reader_cancel(&shipper->reader);
    chunks_fini(&shipper->tapped);
    shipper->phase = AWAITING_STATE;
    shipper->sent = shipper->acknowledged = (struct receiver_bytes){0, 0};
    shipper->is_caught_up = shipper->is_tight = shipper->has_asked_for_range = false;
    shipper->background_end_number = 0;
    if (!shipper->is_binding)
        shipper->lsn = shipper->has_agreed = 0;
}

/* ---- Beginning ---- */

/* The mirror may have missed any number of segments' ends. */
static void free_gaps(struct shipper *shipper) {
    uint64_t first = 0;
    LIST_EACH (segment, &shipper->store->journal.segments, struct segment, entry) {
        if (segment->number > first)
            chunks_push(&shipper->tapped, (struct chunk){CHUNK_FREE, .free = {first, segment->number - 1}});
        first = segment->number + 1;
    }
}

static void begin(struct shipper *shipper) {
    const struct journal *journal = &shipper->store->journal;
    const struct mirror_state *state = &shipper->state;
    shipper->head_end = journal_tap_start(journal);
    if (shipper->is_binding &&
        (state->condition != MIRROR_SOUND || !id_equal(state->directory_id, journal->directory_id) ||
         location_is_before(shipper->head_end, state->end))) {
        buddy_link_fail(&shipper->buddy_link, "it no longer has the copy as it was");
        return;
    }
    shipper->phase = SHIPPING;
    chunks_push(&shipper->tapped, (struct chunk){CHUNK_MARK, .mark = {journal->stager.taken_mark.lsn}});
    if (shipper->is_binding) {
        shipper->head = state->end;
        free_gaps(shipper);
        return;
    }
    shipper->head = (struct journal_location){shipper->head_end.segment_number, 0};
    shipper->background = (struct journal_location){0, 0};
    shipper->background_end_number = shipper->head_end.segment_number;
    send_chunk(shipper, chunk_to_begin(journal->directory_id, journal->config.segment_bytes));
}

/* ---- From the disk ---- */

static void start_reading(struct shipper *shipper, enum chunk_kind kind, struct journal_location start,
                          uint64_t end) {
    reader_start(&shipper->reader, shipper->store->runtime, shipper->store->journal.directory, kind, start,
                 MIN(end, start.offset + CHUNK_BYTES_MAX));
}

/* Of a segment that replay did not reach, only the size of its file is known. */
static uint64_t end_of(const struct segment *segment) {
    return segment->end > 0 ? segment->end : UINT32_MAX;
}

static void catch_up(struct shipper *shipper) {
    const struct segment *segment =
        journal_segment_from(&shipper->store->journal, shipper->head.segment_number);
    bool is_last = shipper->head.segment_number == shipper->head_end.segment_number;
    if (!location_is_before(shipper->head, shipper->head_end)) {
        shipper->is_caught_up = true;
        shipper->catch_up_bytes = shipper->sent.head;
    } else if (segment == NULL || segment->number != shipper->head.segment_number) {
        buddy_link_fail(&shipper->buddy_link, "its copy has gone back in time");
    } else if (head_bytes_under_way(shipper) < HEAD_WINDOW_BYTES &&
               (!is_last || segment->written >= shipper->head_end.offset)) {
        start_reading(shipper, CHUNK_HEAD, shipper->head,
                      is_last ? shipper->head_end.offset : end_of(segment));
    }
}

/* A segment that is free by now need not go: the gate has seen to it that the mirror knows why. */
static void fill(struct shipper *shipper) {
    const struct journal *journal = &shipper->store->journal;
    const struct segment *segment = journal_segment_from(journal, shipper->background.segment_number);
    while (segment != NULL && journal_is_done_with(journal, segment))
        segment = LIST_NEXT(&journal->segments, segment, struct segment, entry);
    if (segment == NULL || segment->number >= shipper->background_end_number) {
        shipper->background_end_number = 0;
        chunks_push(&shipper->tapped, (struct chunk){.kind = CHUNK_WHOLE});
    } else if (shipper->sent.background - shipper->acknowledged.background < BACKGROUND_WINDOW_BYTES) {
        if (segment->number != shipper->background.segment_number)
            shipper->background = (struct journal_location){segment->number, 0};
        start_reading(shipper, CHUNK_BACKGROUND, shipper->background, end_of(segment));
    }
}

static void send_what_was_read(struct shipper *shipper) {
    bool is_head = shipper->reader.kind == CHUNK_HEAD;
    struct journal_location *at = is_head ? &shipper->head : &shipper->background;
    const struct segment *segment = journal_segment_from(&shipper->store->journal, at->segment_number);
    struct flowring_error cause;
    struct chunk chunk;
    int result = reader_take(&shipper->reader, &chunk);

    if (result < 0 && (is_head || result != -ENOENT)) {
        error_write_system(&cause, -result, "this node cannot read its own journal");
        buddy_link_fail(&shipper->buddy_link, "%s", cause.message);
    } else if (chunk.bytes == NULL && is_head && at->segment_number == shipper->head_end.segment_number) {
        buddy_link_fail(&shipper->buddy_link, "this node's own journal has been cut short");
    } else if (chunk.bytes == NULL || segment == NULL || segment->number != at->segment_number) {
        *at = (struct journal_location){at->segment_number + 1, 0};
        buffer_release(chunk.bytes);
    } else {
        at->offset += chunk.bytes->size;
        send_chunk(shipper, chunk);
    }
}

static void ship(struct shipper *shipper) {
    if (reader_has_result(&shipper->reader))
        send_what_was_read(shipper);
    if (!shipper->is_caught_up && reader_is_idle(&shipper->reader))
        catch_up(shipper);
    if (shipper->is_caught_up && shipper->background_end_number != 0 && reader_is_idle(&shipper->reader))
        fill(shipper);
    if (shipper->tapped.failed)
        link_break(link_of(shipper), "out of memory");
    for (struct chunk chunk; shipper->is_caught_up && head_bytes_under_way(shipper) < HEAD_WINDOW_BYTES &&
                             chunks_pop(&shipper->tapped, &chunk);)
        send_chunk(shipper, chunk);
}

/* ---- Damaged batches ---- */

static void ask_for_range(struct shipper *shipper) {
    const struct damage *damage = store_damage_to_mend(shipper->store);
    if (damage == NULL || shipper->has_asked_for_range || !shipper->is_binding || !shipper->is_caught_up)
        return;
    shipper->has_asked_for_range = true;
    MIRROR_SEND(link_of(shipper), MIRROR_RANGE,
                .range = {damage->segment_number, damage->offset, damage->size});
}

/* ---- Hearing ---- */

static void hear_ack(struct shipper *shipper, const struct mirror_message *message) {
    struct receiver_bytes stored = {message->ack.head_bytes, message->ack.background_bytes};
    if (stored.head > shipper->sent.head || stored.background > shipper->sent.background ||
        message->ack.lsn > shipper->store->journal.appended) {
        link_reject(link_of(shipper), "it acknowledged more of the mirror than was sent");
        return;
    }
    shipper->acknowledged = stored;
    shipper->lsn = MAX(shipper->lsn, message->ack.lsn);
    shipper->has_agreed |= shipper->is_caught_up && stored.head > shipper->catch_up_bytes;
    shipper->is_binding |= message->ack.is_whole != 0;
    shipper->is_tight = message->ack.is_tight != 0;
    buddy_link_note_progress(&shipper->buddy_link, shipper->store->runtime->now_ns);
}

static void hear(struct shipper *shipper, const struct mirror_message *message) {
    if (shipper->phase == AWAITING_STATE && message->kind == MIRROR_STATE) {
        shipper->state = mirror_state_of(message);
        shipper->phase = AWAITING_STAGER;
    } else if (shipper->phase == SHIPPING && message->kind == MIRROR_ACK) {
        hear_ack(shipper, message);
    } else if (shipper->has_asked_for_range && message->kind == MIRROR_BYTES) {
        shipper->has_asked_for_range = false;
        store_mend(shipper->store,
                   (struct journal_location){message->range.segment_number, message->range.offset},
                   message->bytes);
    } else {
        mirror_message_refuse(link_of(shipper), message);
    }
}

/* A buddy that has acknowledged on this link hangs up as soon as it hears of a takeover. */
static void note_signs_of_life(struct shipper *shipper) {
    const struct link *link = link_of(shipper);
    if (!link_is_open(link) || shipper->acknowledged.head == 0)
        return;
    shipper->lease_end_ns = link->channel->heard_ns + link_mirror_timeout_ns(&link->context->config);
    /* What does not end a group is not stored yet. */
    if ((head_bytes_under_way(shipper) == 0 || !shipper->is_caught_up) &&
        shipper->sent.background == shipper->acknowledged.background &&
        head_bytes_under_way(shipper) < HEAD_WINDOW_BYTES / 2)
        buddy_link_note_progress(&shipper->buddy_link, link->channel->heard_ns);
}

/* ---- The whole ---- */

struct shipper *shipper_create(struct store *store, struct link_context *context,
                               const struct flowring_buddy *buddy, const struct address *address) {
    struct shipper *shipper = runtime_allocate(store->runtime, sizeof *shipper);
    if (shipper == NULL)
        return NULL;
    shipper->store = store;
    list_init(&shipper->entry);
    buddy_link_init(&shipper->buddy_link, context, buddy, address);
    return shipper;
}

void shipper_step(struct shipper *shipper) {
    const struct journal *journal = &shipper->store->journal;
    if (buddy_link_keep(&shipper->buddy_link))
        forget_link(shipper);
    if (link_of(shipper) == NULL)
        return;
    if (shipper->phase == SHIPPING)
        chunks_share(&shipper->tapped, &journal->tapped);
    for (struct mirror_message message; buddy_link_read(&shipper->buddy_link, &message);)
        hear(shipper, &message);
    note_signs_of_life(shipper);
    if (shipper->phase == AWAITING_STAGER && !journal->stager.request.pending)
        begin(shipper);
    if (shipper->phase == SHIPPING) {
        ship(shipper);
        ask_for_range(shipper);
    }
    link_step(link_of(shipper));
    if (link_is_broken(link_of(shipper)))
        runtime_wake(journal->runtime);
}

void shipper_narrow(const struct shipper *shipper, struct gate *gate) {
    if (shipper->is_binding) {
        gate->is_open &= shipper->has_agreed;
        gate->lease_end_ns = MIN(gate->lease_end_ns, shipper->lease_end_ns);
        gate->can_mend = true;
    }
    if (shipper->is_binding || shipper->phase == SHIPPING)
        gate->limit = MIN(gate->limit, shipper->lsn);
    gate->taps |= shipper->phase == SHIPPING;
    gate->is_backed_up |= shipper->tapped.bytes >= HEAD_WINDOW_BYTES / 4;
    gate->is_tight |= shipper->is_tight;
}

void shipper_bind(struct shipper *shipper) {
    buddy_link_hang_up(&shipper->buddy_link);
    forget_link(shipper);
    shipper->is_binding = true;
}

void shipper_abandon(struct shipper *shipper) {
    shipper->is_abandoned = true;
    shipper->is_binding = false;
    buddy_link_hang_up(&shipper->buddy_link);
    forget_link(shipper);
}

void shipper_destroy(struct shipper *shipper) {
    shipper_abandon(shipper);
    (void)io_await(shipper->store->runtime->io, &shipper->reader.request);
    list_remove(&shipper->entry);
    free(shipper);
}
