/*
 * A batch, which the channel has checked, is journaled together with its number, and acknowledged once that
 * is safe. So a crash at any point leaves the sender either holding the batch or told that it is stored, and
 * the first ack on a new link says which.
 *
 * Each ack also gives credit: the queue's room, shared among the streams into it. A full queue therefore
 * stalls only its own stream. A full disk stalls the link, by leaving the batch unread, unless waiting cannot
 * help. Then the stream is refused until the link is dialled again.
 *
 * That first ack can be too low, if this store has forgotten the stream or is an older copy of itself. Then
 * all that the sender holds is suspect, and both ends mark it, since the sender may also take it elsewhere.
 *
 * A link that ends discards the large flowfiles that were still arriving. Everything whole stays.
 */
#include "transport/stream/inbound.h"

#include <inttypes.h>

static_assert(BATCH_BYTES_MAX == FRAME_PAYLOAD_BYTES_MAX, "a frame carries any batch");

/* The most credit that one stream gets. A parcel that is begun within it may be of any size. */
#define WINDOW_BYTES (8 * MIB)
#define HOT_WINDOW_BYTES (3 * MIB) /* With no disk and no distance, what matters is staying in the cache. */
#define WINDOW_COUNT (UINT64_C(1) << 20)

/* How often a backlog is looked at for news that nothing else would bring. */
#define REVIEW_NS_MIN (10 * MILLISECOND_NS)
#define REVIEW_NS_MAX SECOND_NS

/* A refused stream is tried again when there is more room, or after so many link timeouts. */
enum { REFUSAL_TIMEOUT_COUNT = 10 };
#define REFUSAL_REVIEW_NS SECOND_NS

/* NULL unless that stream is open. */
static struct stream_in *find_stream(const struct inbound *inbound, uint64_t number) {
    struct stream_in *stream = number < inbound->streams.count ? &inbound->streams.items[number] : NULL;
    return stream != NULL && stream->shelf != NULL ? stream : NULL;
}

/* When the list is full, its last ack stands for the later number too. */
static void note_stored(struct stream_in *stream) {
    const struct shelf *shelf = stream->shelf;
    if (stream->pending_count > 0 && stream->pending[stream->pending_count - 1].sequence == shelf->last)
        return;
    stream->pending_count = MIN(stream->pending_count + 1, PENDING_ACK_COUNT_MAX);
    stream->pending[stream->pending_count - 1] = (struct pending_ack){shelf->last, shelf->lsn};
}

/* ---- Opening and closing ---- */

static struct shelf_key key_of(const struct inbound *inbound) {
    const struct hello *peer = &inbound->link.peer;
    return shelf_key_of(SHELF_RECEIVED, peer->node_id, peer->store_id, peer->link_index);
}

/*
 * For a stream that this store does not know. A sender assigns nothing before our first ack. So if it holds
 * numbers from `lowest` up to `next`, we have forgotten its store, and may have stored those batches before.
 */
static void begin_stream(struct store *store, struct shelf *shelf, uint64_t lowest, uint64_t next) {
    if (next > lowest)
        store_suspect(store, shelf, next - 1);
    else if (next == lowest && next > 0 && store_stream_floor(store) > 0)
        store_skip(store, shelf, next - 1);
}

static void open_stream(struct inbound *inbound, uint32_t number, const char *name, uint64_t lowest,
                        uint64_t next) {
    struct store *store = inbound->store;
    struct store_queue *queue = store_queue(store, name);
    struct shelf_key key = key_of(inbound);
    uint64_t older_number = store->last_number;
    struct shelf *shelf = queue != NULL ? store_shelf(store, queue, &key) : NULL;

    while (inbound->streams.count <= number && ARRAY_APPEND(&inbound->streams, (struct stream_in){0}))
        continue;
    if (inbound->streams.count <= number || store->runtime->failure != FLOWRING_OK) {
        link_break(&inbound->link, "out of memory");
    } else if (shelf == NULL) {
        link_break(&inbound->link, "this node and its peers have more than %d queues", KNOWN_QUEUE_COUNT_MAX);
    } else if (shelf->user != NULL) {
        link_reject(&inbound->link, "it opened a second stream for the queue \"%s\"", name);
    } else {
        if (shelf->number > older_number)
            begin_stream(store, shelf, lowest, next);
        shelf_attach(shelf, inbound);
        inbound->streams.items[number] = (struct stream_in){.shelf = shelf,
                                                            .expected = MAX(shelf->last + 1, lowest),
                                                            .held_last = MAX(next, 1) - 1,
                                                            .ack = {.stream_number = number}};
        note_stored(&inbound->streams.items[number]);
    }
}

static void on_open(struct inbound *inbound, struct decoder *fields) {
    char name[NAME_SIZE];
    uint32_t number = decode_u32(fields, QUEUE_COUNT_MAX - 1);
    decode_name(fields, name);
    uint64_t lowest = decode_number(fields);
    uint64_t next = decode_optional(fields);
    if (fields->failed || name[0] == '\0')
        link_reject(&inbound->link, "its request to open a stream cannot be read");
    else if (find_stream(inbound, number) != NULL)
        link_reject(&inbound->link, "it opened stream %" PRIu32 ", which is open already", number);
    else
        open_stream(inbound, number, name, lowest, next);
}

static void end_stream(struct inbound *inbound, struct stream_in *stream) {
    if (stream->parcel != NULL)
        store_abort(inbound->store, stream->transaction);
    if (stream->shelf != NULL)
        shelf_detach(inbound->store, stream->shelf);
    *stream = (struct stream_in){0};
}

static void on_close(struct inbound *inbound, struct decoder *fields) {
    uint64_t number = decode_number(fields);
    struct stream_in *stream = fields->failed ? NULL : find_stream(inbound, number);
    if (stream == NULL) {
        link_reject(&inbound->link, "it closed a stream that is not open");
        return;
    }
    end_stream(inbound, stream);
    ack_encode(link_fields(&inbound->link), &(struct ack){.stream_number = number, .is_closed = true});
    link_write(&inbound->link, FRAME_ACK, NULL);
}

static void end_other_streams(struct inbound *inbound) {
    struct shelf_key key = key_of(inbound);
    EACH_SHELF (shelf, inbound->store)
        if (shelf->user == NULL && shelf_key_equal(&shelf->key, &key))
            shelf_end_by(shelf, 0);
}

static void on_notice(struct inbound *inbound, struct decoder *fields) {
    switch (decode_number(fields)) {
    case NOTICE_WANTS_ROOM:
        store_watch_room(inbound->store);
        break;
    case NOTICE_CLOSE:
        on_close(inbound, fields);
        break;
    case NOTICE_NO_OTHERS:
        end_other_streams(inbound);
        break;
    default:
        break;
    }
}

/* Batches may be on their way, and only a new link states sequences that they can no longer move. */
void inbound_set_intake(struct inbound *inbound, enum intake intake) {
    if (inbound->intake == INTAKE_PAUSED && intake == INTAKE_OPEN)
        inbound->intake = intake;
    if (inbound->intake == intake)
        return;
    link_break(&inbound->link, "this node has changed its state");
    inbound->is_settled = false;
}

void inbound_retire(struct inbound *inbound) {
    ARRAY_EACH (stream, &inbound->streams)
        end_stream(inbound, stream);
    ARRAY_FINI(&inbound->streams);
}

/* ---- A disk that is too small ---- */

static bool gives_way(struct inbound *inbound, struct stream_in *stream, size_t bytes) {
    struct store *store = inbound->store;
    struct demand demand = {.transaction = stream->parcel != NULL ? stream->transaction : 0, .bytes = bytes};
    enum flowring_status status = store_judge(store, &demand);
    if (status == FLOWRING_OK)
        return false;
    bytes += store_transaction_bytes(store, demand.transaction);
    if (status == FLOWRING_TOO_LARGE)
        store_note_too_large(store, bytes);
    RUNTIME_BULLETIN(store->runtime,
                     "queue \"%s\": a flowfile of at least %zu bytes from %s %s the disk under %s, so it "
                     "stays with its sender; give that disk more room",
                     stream->shelf->queue->name, bytes, inbound->link.peer.node_id,
                     status == FLOWRING_TOO_LARGE ? "is too large for" : "finds no room on",
                     store->journal.config.directory);
    store_abort(store, demand.transaction);
    stream->parcel = NULL;
    stream->refused = stream->expected;
    stream->refused_room = store_room_bytes(store);
    stream->refused_ns = store->runtime->now_ns;
    return true;
}

/* Only a new link makes the sender repeat what was dropped. */
static void review_refusal(struct inbound *inbound, const struct stream_in *stream) {
    struct store *store = inbound->store;
    struct runtime *runtime = store->runtime;
    store_watch_room(store);
    runtime_wake_at(runtime, runtime->now_ns + REFUSAL_REVIEW_NS);
    if (store_room_bytes(store) >= stream->refused_room + store->journal.config.segment_bytes / 2 ||
        runtime->now_ns - stream->refused_ns >=
            REFUSAL_TIMEOUT_COUNT * inbound->link.context->config.timeout_ns)
        link_break(&inbound->link, "the disk may have room now");
}

/* False if the disk has room for the batch, or if its stream is refused and will drop it. */
static bool must_wait(struct inbound *inbound, struct stream_in *stream, size_t bytes) {
    if (stream->refused != 0 || store_has_room(inbound->store, ROOM_FOR_DELIVERY, bytes))
        return false;
    /*
     * The rest of another stream's flowfile lies behind this batch, so that one cannot finish to make room.
     */
    ARRAY_EACH (other, &inbound->streams)
        if (other != stream && other->parcel != NULL && gives_way(inbound, other, 0))
            return true;
    return !gives_way(inbound, stream, bytes);
}

/* ---- Batches ---- */

/* The sender goes on from the sequence that we stated, so it has no reason to repeat or to skip. */
static bool is_in_turn(struct inbound *inbound, const struct stream_in *stream, uint64_t sequence,
                       unsigned flags) {
    struct link *link = &inbound->link;
    if (!stream->has_acked)
        link_reject(link, "it sent a batch before the stream's first ack");
    else if (inbound->intake != INTAKE_OPEN)
        link_reject(link, "it sent a batch although this node takes none");
    else if (sequence != stream->expected)
        link_reject(link, "it sent batch %" PRIu64 " where %" PRIu64 " was due", sequence, stream->expected);
    else if (stream->parcel != NULL && !(flags & BATCH_CONTINUED))
        link_reject(link, "it began another batch amid a large flowfile");
    else if (stream->parcel == NULL && (flags & BATCH_CONTINUED))
        link_reject(link, "it continued a large flowfile that it had not begun");
    return link_is_open(link);
}

static void store_batch(struct store *store, struct stream_in *stream, uint32_t marks, struct buffer *batch) {
    store->runtime->counters.batches_received++;
    if (stream->expected <= stream->shelf->suspect_last)
        marks |= FLOWRING_POSSIBLE_DUPLICATE;
    if (stream->parcel != NULL) {
        store_add_piece(store, stream->parcel, batch);
    } else {
        stream->transaction = store_next_number(store);
        stream->parcel =
            store_add_parcel(store, stream->transaction, stream->shelf->queue->queued, marks, batch);
    }
    if (!(batch_header(batch).flags & BATCH_CONTINUES)) {
        store_commit_received(store, stream->transaction, stream->shelf, stream->expected++);
        stream->parcel = NULL;
    }
}

static bool on_batch(struct inbound *inbound, struct decoder *fields, struct buffer *batch) {
    struct stream_in *stream = find_stream(inbound, decode_number(fields));
    uint64_t sequence = decode_number(fields);
    uint32_t marks = decode_u32(fields, UINT32_MAX);
    if (fields->failed || stream == NULL || sequence == UINT64_MAX)
        link_reject(&inbound->link, "it sent a batch without an open stream and a number");
    else if (must_wait(inbound, stream, batch->size))
        return false;
    else if (stream->refused == 0 && is_in_turn(inbound, stream, sequence, batch_header(batch).flags))
        store_batch(inbound->store, stream, marks, batch);
    return true;
}

bool inbound_take_frame(struct inbound *inbound, struct frame frame) {
    if (frame.type == FRAME_BATCH)
        return on_batch(inbound, &frame.fields, frame.payload);
    if (frame.type == FRAME_OPEN)
        on_open(inbound, &frame.fields);
    else if (frame.type == FRAME_PING)
        on_notice(inbound, &frame.fields);
    else if (frame.type != FRAME_SETTLED)
        link_reject(&inbound->link, "it sent a frame of type %d, which no sender may", frame.type);
    else if (inbound->intake != INTAKE_FINAL)
        link_reject(&inbound->link, "it settled although this node is not offloading");
    else
        inbound->is_settled = true;
    return true;
}

/* ---- Acks ---- */

/* We acknowledge only what a crash cannot take back. Returns whether there is more of that. */
static bool take_safe_acks(const struct store *store, struct stream_in *stream, uint64_t *sequence) {
    size_t count = 0;
    for (; count < stream->pending_count && store_is_safe(store, stream->pending[count].lsn); count++)
        *sequence = stream->pending[count].sequence;
    stream->pending_count -= count;
    memmove(stream->pending, stream->pending + count, stream->pending_count * sizeof *stream->pending);
    return count > 0;
}

static uint64_t share_of(uint64_t room, uint64_t window, uint32_t stream_count) {
    return MIN(room / stream_count + (room % stream_count > 0), window);
}

/* Credit counts only what awaits consumers here, so a node that also sends cannot block its own intake. */
static void describe_room(const struct inbound *inbound, const struct store_queue *queue, struct ack *ack) {
    struct store *store = inbound->store;
    uint32_t stream_count = queue->user_counts[SHELF_RECEIVED];
    bool is_hot = journal_is_in_memory(&store->journal) && address_is_loopback(link_address(&inbound->link));
    struct tally room = store_queue_room(queue);
    if (inbound->intake != INTAKE_OPEN || !store_has_room(store, ROOM_FOR_CREDIT, 0) || ack->refused != 0 ||
        room.count == 0 || room.bytes == 0)
        room = (struct tally){0, 0};
    ack->credit_count = share_of(room.count, WINDOW_COUNT, stream_count);
    ack->credit_bytes = share_of(room.bytes, is_hot ? HOT_WINDOW_BYTES : WINDOW_BYTES, stream_count);
    bool consumes = store_queue_is_open(queue) && !queue->terms.abstains;
    ack->intake = inbound->intake == INTAKE_OPEN && !consumes ? INTAKE_UNOPENED : inbound->intake;
    ack->terms = queue->terms;
    ack->queued_bytes = queue->queued->tally.bytes;
    ack->parcel_bytes_max = store_parcel_bytes_max(store);
    ack->consumers = queue->consumers;
}

static bool differs_much(uint64_t a, uint64_t b) {
    return a > 2 * b || b > 2 * a;
}

/* Large news goes at once. Small news waits for a review, and reviews grow rarer while nothing is stored. */
static bool is_worth_sending(struct runtime *runtime, struct stream_in *stream, const struct ack *ack) {
    const struct ack *last = &stream->ack;
    if (!ack_has_same_terms(ack, last) || ack->refused != last->refused ||
        ack->consumers != last->consumers || differs_much(ack->credit_bytes, last->credit_bytes) ||
        differs_much(ack->credit_count, last->credit_count))
        return true;
    bool changed = memcmp(ack, last, sizeof *ack) != 0;
    if ((!changed && last->queued_bytes == 0) || !runtime_reached(runtime, stream->review_ns))
        return false;
    stream->review_pause_ns = MIN(2 * stream->review_pause_ns, REVIEW_NS_MAX);
    stream->review_ns = runtime->now_ns + stream->review_pause_ns;
    runtime_wake_at(runtime, stream->review_ns);
    return changed;
}

static void acknowledge(struct inbound *inbound, struct stream_in *stream) {
    struct store *store = inbound->store;
    struct ack ack = stream->ack;
    if (stream->shelf->last != ack.sequence)
        note_stored(stream);
    bool advanced = take_safe_acks(store, stream, &ack.sequence);
    if (stream->shelf->suspect_last == SUSPECT_ALL)
        store_suspect(store, stream->shelf, stream->held_last);
    ack.suspect_last = stream->shelf->suspect_last;
    ack.refused = stream->refused;
    if (stream->refused != 0)
        review_refusal(inbound, stream);
    describe_room(inbound, stream->shelf->queue, &ack);
    if (!advanced && !(stream->has_acked && is_worth_sending(store->runtime, stream, &ack)))
        return;

    ASSERT(ack.sequence <= stream->shelf->last, "a receiver acknowledges only what it has journaled");
    ack.drain_rate = store_drain_rate(store, stream->shelf->queue);
    ack_encode(link_fields(&inbound->link), &ack);
    link_write(&inbound->link, FRAME_ACK, NULL);
    stream->ack = ack;
    stream->has_acked = true;
    stream->review_pause_ns = REVIEW_NS_MIN;
    stream->review_ns = store->runtime->now_ns + REVIEW_NS_MIN;
    if (ack.queued_bytes > 0)
        runtime_wake_at(store->runtime, stream->review_ns);
}

void inbound_send(struct inbound *inbound) {
    struct link *link = &inbound->link;
    /* Acks are cumulative, so while some wait to be sent, later ones can only get better. */
    if (link_is_open(link) && link_is_flushed(link))
        ARRAY_EACH (stream, &inbound->streams)
            if (stream->shelf != NULL)
                acknowledge(inbound, stream);
    link_step(link);
}
