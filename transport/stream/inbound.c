#include "transport/stream/inbound.h"

#include <stdlib.h>

/* The most that one stream may have under way, and so the most that can be in doubt. */
#define WINDOW_BYTES (8 * MIB)
#define HOT_WINDOW_BYTES (3 * MIB) /* With no disk and no distance, what matters is staying in the cache. */
#define WINDOW_COUNT (UINT64_C(1) << 20)

/* How often a backlog is looked at for news that nothing else would bring. */
#define REVIEW_NS_MIN (10 * MILLISECOND_NS)
#define REVIEW_NS_MAX SECOND_NS

/* A refused stream is tried again when there is more room, or after so many link timeouts. */
enum { REFUSAL_TIMEOUT_COUNT = 10 };
#define REFUSAL_REVIEW_NS SECOND_NS

static void note_stored(struct stream_in *stream) {
    if (stream->pending_count == 0 ||
        stream->pending[stream->pending_count - 1].sequence != stream->shelf->last) {
        stream->pending_count = MIN(stream->pending_count + 1, PENDING_ACK_COUNT_MAX);
        stream->pending[stream->pending_count - 1] =
            (struct pending_ack){stream->shelf->last, stream->shelf->lsn};
    }
}

static struct stream_in *new_stream(struct inbound *inbound, size_t number) {
    if (number >= inbound->stream_count) {
        size_t count = MIN(2 * number + 1, QUEUE_COUNT_MAX);
        struct stream_in *streams = reallocarray(inbound->streams, count, sizeof *streams);
        if (streams == NULL) {
            connection_break(&inbound->link.connection, "out of memory");
            return NULL;
        }
        memset(streams + inbound->stream_count, 0, (count - inbound->stream_count) * sizeof *streams);
        inbound->streams = streams;
        inbound->stream_count = count;
    }
    return inbound->streams[number].shelf == NULL ? &inbound->streams[number] : NULL;
}

/*
 * A sender assigns nothing before our first ack, so if it holds numbers from `lowest` up to `next`, we have
 * forgotten a store that had left, and may have stored them. If it holds none, nothing is amiss.
 */
static void begin_stream(struct store *store, struct shelf *shelf, uint64_t lowest, uint64_t next) {
    if (next > lowest)
        shelf->suspect_last = next - 1;
    else if (next == lowest && next > 0 && store_stream_floor(store) > 0)
        store_skip(store, shelf, next - 1);
}

static bool on_open(struct inbound *inbound, struct decoder *fields) {
    struct store *store = inbound->link.context->store;
    const struct hello *peer = &inbound->link.peer;
    char name[NAME_SIZE];
    uint32_t number = decode_u32(fields, QUEUE_COUNT_MAX - 1);
    decode_name(fields, name);
    uint64_t lowest = decode_number(fields);
    uint64_t next = decode_optional(fields);
    struct stream_in *stream = fields->failed || name[0] == '\0' ? NULL : new_stream(inbound, number);
    if (stream == NULL)
        return false;

    struct store_queue *queue = store_queue(store, name);
    struct shelf_key key = shelf_key_of(SHELF_RECEIVED, peer->node_id, peer->store_id, peer->link_index);
    uint64_t older_number = store->last_number;
    struct shelf *shelf = queue != NULL ? store_shelf(store, queue, &key) : NULL;
    if (queue == NULL && store->runtime->failure == FLOWRING_OK)
        connection_break(&inbound->link.connection, "this node and its peers have more than %d queues",
                         KNOWN_QUEUE_COUNT_MAX);
    if (shelf == NULL || shelf->connected)
        return false;

    if (shelf->number > older_number)
        begin_stream(store, shelf, lowest, next);
    shelf->connected = true;
    shelf->end_ns = NEVER;
    queue->inflow_count++;
    *stream = (struct stream_in){
        .shelf = shelf, .expected = MAX(shelf->last + 1, lowest), .ack = {.stream_number = number}};
    note_stored(stream);
    return true;
}

static bool on_batch(struct inbound *inbound, struct decoder *fields, struct buffer *batch) {
    struct store *store = inbound->link.context->store;
    uint64_t number = decode_number(fields);
    uint64_t sequence = decode_number(fields);
    uint32_t marks = decode_u32(fields, UINT32_MAX);
    unsigned flags = batch_header(batch).flags;
    struct stream_in *stream = number < inbound->stream_count ? &inbound->streams[number] : NULL;

    if (stream != NULL && stream->refused != 0)
        return true;
    /* The sender goes on from the position that we stated, so it has no reason to repeat or to skip. */
    if (fields->failed || stream == NULL || !stream->has_acked || inbound->intake != INTAKE_OPEN ||
        sequence != stream->expected || (stream->parcel != NULL) != ((flags & BATCH_CONTINUED) != 0))
        return false;
    store->runtime->counters.batches_received++;
    if (sequence <= stream->shelf->suspect_last)
        marks |= FLOWRING_POSSIBLE_DUPLICATE;

    if (stream->parcel != NULL) {
        store_add_piece(store, stream->parcel, batch);
    } else {
        stream->transaction = store_next_number(store);
        stream->parcel =
            store_add_parcel(store, stream->transaction, stream->shelf->queue->queued, marks, batch);
    }
    if (!(flags & BATCH_CONTINUES)) {
        store_commit_received(store, stream->transaction, stream->shelf, stream->expected++);
        stream->parcel = NULL;
    }
    return true;
}

static void end_stream(struct inbound *inbound, struct stream_in *stream) {
    if (stream->parcel != NULL)
        store_abort(inbound->link.context->store, stream->transaction);
    if (stream->shelf != NULL) {
        stream->shelf->connected = false;
        stream->shelf->queue->inflow_count--;
    }
    *stream = (struct stream_in){0};
}

static void on_close(struct inbound *inbound, struct decoder *fields) {
    uint64_t number = decode_number(fields);
    if (fields->failed || number >= inbound->stream_count || inbound->streams[number].shelf == NULL) {
        link_reject(&inbound->link);
        return;
    }
    end_stream(inbound, &inbound->streams[number]);
    ack_encode(link_fields(&inbound->link), &(struct ack){.stream_number = number, .is_closed = true});
    link_write(&inbound->link, FRAME_ACK, NULL);
}

static void end_other_streams(struct inbound *inbound) {
    const struct hello *peer = &inbound->link.peer;
    struct shelf_key key = shelf_key_of(SHELF_RECEIVED, peer->node_id, peer->store_id, peer->link_index);
    LIST_EACH (queue, &inbound->link.context->store->queues, struct store_queue, entry)
        LIST_EACH (shelf, &queue->shelves, struct shelf, entry)
            if (!shelf->connected && shelf_key_equal(&shelf->key, &key))
                shelf_end_by(shelf, 0);
}

static void on_notice(struct inbound *inbound, struct decoder *fields) {
    switch (decode_number(fields)) {
    case NOTICE_WANTS_ROOM:
        journal_watch_room(&inbound->link.context->store->journal);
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

void inbound_on_frame(struct inbound *inbound, struct frame *frame) {
    if (frame->type == FRAME_PING)
        on_notice(inbound, &frame->fields);
    else if (frame->type == FRAME_SETTLED && inbound->intake == INTAKE_FINAL)
        inbound->is_settled = true;
    else if (!(frame->type == FRAME_OPEN && on_open(inbound, &frame->fields)) &&
             !(frame->type == FRAME_BATCH && on_batch(inbound, &frame->fields, frame->batch)))
        link_reject(&inbound->link);
}

/* Batches may be on their way, and only a new link states positions that they can no longer move. */
void inbound_set_intake(struct inbound *inbound, enum intake intake) {
    if (inbound->intake == INTAKE_PAUSED && intake == INTAKE_OPEN)
        inbound->intake = intake;
    if (inbound->intake == intake)
        return;
    connection_break(&inbound->link.connection, "this node has changed its state");
    inbound->is_settled = false;
}

void inbound_retire(struct inbound *inbound) {
    for (size_t i = 0; i < inbound->stream_count; i++)
        end_stream(inbound, &inbound->streams[i]);
    free(inbound->streams);
    inbound->streams = NULL;
    inbound->stream_count = 0;
}

/* ---- A disk that is too small ---- */

static bool gives_way(struct inbound *inbound, struct stream_in *stream, size_t bytes) {
    struct store *store = inbound->link.context->store;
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
    stream->refused_room = journal_room(&store->journal);
    stream->refused_ns = store->runtime->now_ns;
    return true;
}

bool inbound_takes_batch(struct connection *connection) {
    struct inbound *inbound = CONTAINER_OF(connection, struct inbound, link.connection);
    struct journal *journal = &inbound->link.context->store->journal;
    struct decoder fields =
        decoder_of((struct flowring_slice){connection->fields, connection->header.field_bytes});
    uint64_t number = decode_number(&fields);
    struct stream_in *stream = number < inbound->stream_count ? &inbound->streams[number] : NULL;
    if (stream == NULL || stream->shelf == NULL || stream->refused != 0 ||
        journal_makes_room(journal, connection->batch->size))
        return true;
    /* The rest of another stream's flowfile lies behind this batch. */
    for (struct stream_in *other = inbound->streams; other < inbound->streams + inbound->stream_count;
         other++)
        if (other != stream && other->parcel != NULL && gives_way(inbound, other, 0))
            return false;
    return gives_way(inbound, stream, connection->batch->size);
}

/* Only a new link makes the sender repeat what was dropped. */
static void review_refusal(struct inbound *inbound, const struct stream_in *stream) {
    const struct link_context *context = inbound->link.context;
    struct journal *journal = &context->store->journal;
    journal_watch_room(journal);
    runtime_wake_at(context->runtime, context->runtime->now_ns + REFUSAL_REVIEW_NS);
    if (journal_room(journal) >= stream->refused_room + journal->config.segment_bytes / 2 ||
        context->runtime->now_ns - stream->refused_ns >= REFUSAL_TIMEOUT_COUNT * context->config.timeout_ns)
        connection_break(&inbound->link.connection, "the disk may have room now");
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
    const struct store *store = inbound->link.context->store;
    bool is_hot =
        journal_is_in_memory(&store->journal) && address_is_loopback(&inbound->link.connection.peer);
    struct tally room = tally_minus(queue->limit, queue->queued->tally);
    if (inbound->intake != INTAKE_OPEN || store_is_full(store) || ack->refused != 0 || room.count == 0 ||
        room.bytes == 0)
        room = (struct tally){0, 0};
    ack->credit_count = share_of(room.count, WINDOW_COUNT, queue->inflow_count);
    ack->credit_bytes = share_of(room.bytes, is_hot ? HOT_WINDOW_BYTES : WINDOW_BYTES, queue->inflow_count);
    ack->intake =
        inbound->intake == INTAKE_OPEN && !store_queue_is_open(queue) ? INTAKE_UNOPENED : inbound->intake;
    ack->queued_bytes = queue->queued->tally.bytes;
    ack->parcel_bytes_max = store_parcel_bytes_max(store);
}

static bool differs_much(uint64_t a, uint64_t b) {
    return a > 2 * b || b > 2 * a;
}

static bool is_worth_sending(struct runtime *runtime, struct stream_in *stream, const struct ack *ack) {
    const struct ack *last = &stream->ack;
    if (ack->intake != last->intake || ack->refused != last->refused ||
        differs_much(ack->credit_bytes, last->credit_bytes) ||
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
    struct store *store = inbound->link.context->store;
    struct ack ack = stream->ack;
    if (stream->shelf->last != ack.sequence)
        note_stored(stream);
    bool advanced = take_safe_acks(store, stream, &ack.sequence);
    ack.refused = stream->refused;
    if (stream->refused != 0)
        review_refusal(inbound, stream);
    describe_room(inbound, stream->shelf->queue, &ack);
    if (!advanced && !(stream->has_acked && is_worth_sending(store->runtime, stream, &ack)))
        return;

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
    if (link_is_open(link) && connection_unsent_bytes(&link->connection) == 0)
        for (size_t i = 0; i < inbound->stream_count; i++)
            if (inbound->streams[i].shelf != NULL)
                acknowledge(inbound, &inbound->streams[i]);
    link_step(link);
}
