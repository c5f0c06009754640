#include "transport/stream/outbound.h"

#include "transport/base/checksum.h"

#include <inttypes.h>
#include <stdlib.h>

#define RETRY_NS_MIN (10 * MILLISECOND_NS)
#define RETRY_DOUBLINGS_MAX 7U
#define ASKING_NS SECOND_NS
#define UNSENT_BYTES_MAX \
    MIB /* Enough to keep the socket busy, and little for another queue to wait behind. */

/* Small parcels beyond this many wait, and so get merged. */
enum { UNACKNOWLEDGED_COUNT_MAX = 256 };

/* Whatever was assigned against a final intake would be taken back at once, and so on without end. */
bool stream_has_credit(const struct stream_out *stream) {
    return stream->ack.intake == INTAKE_OPEN && stream->ack.refused == 0 &&
           stream->shelf->parcel_count < UNACKNOWLEDGED_COUNT_MAX &&
           tally_is_below(stream->shelf->tally,
                          (struct tally){stream->ack.credit_count, stream->ack.credit_bytes});
}

bool outbound_is_final(const struct outbound *outbound, bool is_offloading) {
    bool is_final = is_offloading;
    if (!outbound->reachable || !link_is_open(outbound->link))
        return false;
    for (size_t i = 0; i < outbound->stream_count; i++) {
        const struct stream_out *stream = &outbound->streams[i];
        if (stream->shelf == NULL)
            continue;
        if (stream->state != STREAM_FLOWING || stream->ack.intake != INTAKE_FINAL)
            return false;
        is_final = true;
    }
    return is_final;
}

void outbound_say_settled(struct outbound *outbound) {
    if (outbound->has_said_settled)
        return;
    outbound->has_said_settled = true;
    link_fields(outbound->link);
    link_write(outbound->link, FRAME_SETTLED, NULL);
}

void outbound_ask_for_room(struct outbound *outbound) {
    struct runtime *runtime = outbound->context->runtime;
    if (!runtime_reached(runtime, outbound->room_asked_ns + ASKING_NS))
        return;
    outbound->room_asked_ns = runtime->now_ns;
    runtime_wake_at(runtime, runtime->now_ns + ASKING_NS);
    encode_number(link_fields(outbound->link), NOTICE_WANTS_ROOM);
    link_write(outbound->link, FRAME_PING, NULL);
}

void outbound_start_again(struct outbound *outbound) {
    connection_break(&outbound->link->connection,
                     "a stream must start again past a flowfile that is too large");
}

/* ---- Dialling ---- */

static void let_go_of_shelf(struct outbound *outbound, struct stream_out *stream) {
    if (stream->shelf == NULL)
        return;
    stream->shelf->connected = false;
    stream->shelf->disconnected_ns = outbound->context->runtime->now_ns;
    stream->shelf = NULL;
}

void outbound_hang_up(struct outbound *outbound) {
    for (size_t i = 0; i < outbound->stream_count; i++)
        let_go_of_shelf(outbound, &outbound->streams[i]);
    if (outbound->link != NULL)
        link_fini(outbound->link);
    free(outbound->link);
    free(outbound->streams);
    outbound->link = NULL;
    outbound->streams = NULL;
    outbound->stream_count = 0;
    outbound->reachable = outbound->has_said_settled = outbound->is_amid_pieces = false;
}

static void report_end(struct outbound *outbound) {
    struct runtime *runtime = outbound->context->runtime;
    const struct link *link = outbound->link;
    bool refused = link->state == LINK_REFUSING;
    const char *why = refused ? link->refusal.message : link->connection.trouble.message;
    uint64_t complaint = checksum(why, strlen(why), 0);

    runtime->counters.links_lost += link->state == LINK_OPEN;
    runtime->counters.links_refused += refused;
    if (outbound->link_index == 0 && (outbound->reachable || complaint != outbound->complaint))
        runtime_post_as(runtime, FLOWRING_SEVERITY_WARNING,
                        refused ? FLOWRING_EVENT_BULLETIN : FLOWRING_EVENT_MEMBERS, "%s %s at %s: %s",
                        outbound->reachable ? "lost the link to" : "cannot link to", outbound->peer_id,
                        address_format(&link->connection.peer).text, why);
    outbound->complaint = complaint;
}

static void keep_dialled(struct outbound *outbound) {
    struct runtime *runtime = outbound->context->runtime;
    if (outbound->link != NULL) {
        struct connection *connection = &outbound->link->connection;
        bool moved = !address_equal(&connection->peer, &outbound->address);
        if (outbound->abandoned || moved)
            connection_break(connection, "it has moved");
        if (!connection_is_over(connection))
            return;
        if (!outbound->abandoned)
            report_end(outbound);
        outbound_hang_up(outbound);
        outbound->retry_ns =
            moved ? 0 : runtime->now_ns + (RETRY_NS_MIN << MIN(outbound->failure_count, RETRY_DOUBLINGS_MAX));
        outbound->failure_count++;
    }
    if (!outbound->abandoned && runtime_reached(runtime, outbound->retry_ns) &&
        (outbound->link = runtime_allocate(runtime, sizeof *outbound->link)) != NULL)
        link_dial(outbound->link, outbound->context, &outbound->address, outbound->peer_id,
                  outbound->link_index);
}

/* ---- Acks ---- */

/* One end has gone back in time. Resending can only repeat flowfiles, and trusting the number could lose
 * them. */
static void resolve_conflict(struct outbound *outbound, struct stream_out *stream, uint64_t stated) {
    struct runtime *runtime = outbound->context->runtime;
    const struct shelf *shelf = stream->shelf;
    runtime->counters.position_conflicts++;
    RUNTIME_BULLETIN(runtime,
                     "queue \"%s\": %s is at position %" PRIu64 ", but this node has sent up to %" PRIu64
                     " and had %" PRIu64
                     " acknowledged, so %s has lost data or was restored from a backup. %" PRIu64
                     " flowfiles are sent again as possible duplicates",
                     shelf->queue->name, outbound->peer_id, stated, shelf->last, shelf->settled,
                     stated > shelf->last ? "this node" : outbound->peer_id, shelf->tally.count);
    store_renumber(outbound->context->store, stream->shelf, stated);
    stream->state = STREAM_RENUMBERED;
}

static void on_ack(struct outbound *outbound, struct decoder *fields) {
    struct ack ack = ack_decode(fields);
    struct stream_out *stream =
        ack.stream_number < outbound->stream_count ? &outbound->streams[ack.stream_number] : NULL;
    if (fields->failed || stream == NULL || stream->state <= STREAM_NEW ||
        (ack.is_closed && stream->state != STREAM_CLOSING)) {
        link_reject(outbound->link);
        return;
    }
    if (stream->state == STREAM_CLOSING) {
        stream->state = ack.is_closed ? STREAM_VACANT : STREAM_CLOSING;
        return;
    }
    struct shelf *shelf = stream->shelf;
    if (stream->state == STREAM_ANNOUNCED && (ack.sequence > shelf->last || ack.sequence < shelf->settled))
        resolve_conflict(outbound, stream, ack.sequence);
    if (stream->state == STREAM_RENUMBERED)
        return;
    if (stream->state == STREAM_FLOWING &&
        (ack.sequence > (stream->sent != NULL ? stream->sent->sequence : shelf->settled) ||
         (stream->ack.refused != 0 && ack.refused != stream->ack.refused))) {
        link_reject(outbound->link);
        return;
    }

    if (stream->sent != NULL && stream->sent->sequence <= ack.sequence)
        stream->sent = NULL;
    if (ack.sequence > shelf->settled)
        store_settle(outbound->context->store, shelf, ack.sequence);
    if (stream->state == STREAM_ANNOUNCED)
        outbound->context->runtime->counters.batches_resent += shelf->parcel_count;
    stream->state = STREAM_FLOWING;
    stream->ack = ack;
    stream->expected = MAX(stream->expected, ack.sequence + 1);
    if (ack.refused == 0)
        return;
    outbound->is_amid_pieces &= stream->piece_index == 0;
    stream->piece_index = 0;
    /* What is left on the shelf is about to be taken off it. */
    if (shelf->parcel_count == 0 || shelf_first(shelf)->sequence >= ack.refused)
        stream->sent = NULL;
}

void outbound_receive(struct outbound *outbound) {
    struct frame frame;
    while (outbound->link != NULL && link_read(outbound->link, &frame)) {
        if (frame.type == FRAME_ACK)
            on_ack(outbound, &frame.fields);
        else
            link_reject(outbound->link);
    }
    keep_dialled(outbound);
}

/* ---- Streams ---- */

static struct shelf_key key_of(const struct outbound *outbound) {
    return shelf_key_of(SHELF_ASSIGNED, outbound->peer_id, outbound->link->peer.store_id,
                        outbound->link_index);
}

static bool add_streams(struct outbound *outbound) {
    struct store *store = outbound->context->store;
    if (outbound->stream_count >= store->stream_count)
        return true;
    struct stream_out *streams = reallocarray(outbound->streams, store->stream_count, sizeof *streams);
    if (streams == NULL) {
        runtime_fail_no_memory(store->runtime);
        return false;
    }
    memset(streams + outbound->stream_count, 0,
           (store->stream_count - outbound->stream_count) * sizeof *streams);
    outbound->streams = streams;
    outbound->stream_count = store->stream_count;
    return true;
}

/* The peer may still have the position of a stream that we have forgotten, so numbers go on from above it. */
static void attach(struct outbound *outbound, struct stream_out *stream, struct store_queue *queue) {
    struct store *store = outbound->context->store;
    struct shelf_key key = key_of(outbound);
    struct shelf *shelf = store_shelf(store, queue, &key);
    /* An abandoned link to the same peer may not have ended yet. */
    if (shelf == NULL || shelf->connected)
        return;
    store_skip(store, shelf, store_stream_floor(store));
    shelf->connected = true;
    shelf->end_ns = NEVER;
    *stream = (struct stream_out){.shelf = shelf, .state = STREAM_NEW};
}

/* Its queue has given up the stream number, so the shelf is empty. */
static void detach(struct outbound *outbound, struct stream_out *stream) {
    let_go_of_shelf(outbound, stream);
    stream->state = stream->state == STREAM_NEW ? STREAM_VACANT : STREAM_CLOSING;
    if (stream->state == STREAM_VACANT)
        return;
    struct encoder *fields = link_fields(outbound->link);
    encode_number(fields, NOTICE_CLOSE);
    encode_number(fields, (uint64_t)(stream - outbound->streams));
    link_write(outbound->link, FRAME_PING, NULL);
}

static bool is_open_here(const struct outbound *outbound, const struct shelf *shelf) {
    uint32_t number = shelf->queue->stream_number;
    if (number < outbound->stream_count && outbound->streams[number].shelf == shelf)
        return outbound->streams[number].state != STREAM_NEW;
    for (size_t i = 0; shelf->connected && i < outbound->stream_count; i++)
        if (outbound->streams[i].shelf == shelf)
            return outbound->streams[i].state != STREAM_NEW;
    return false;
}

/* Whether we still have a stream that is not open on this link, and whose position the peer must keep. */
static bool has_other_streams(const struct outbound *outbound) {
    struct shelf_key key = key_of(outbound);
    LIST_EACH (queue, &outbound->context->store->queues, struct store_queue, entry)
        LIST_EACH (shelf, &queue->shelves, struct shelf, entry)
            if ((shelf->settled > 0 || shelf->parcel_count > 0) && shelf_key_equal(&shelf->key, &key) &&
                !is_open_here(outbound, shelf))
                return true;
    return false;
}

/* After each sweep, once no crash can bring back what it dropped. Returns false while that is yet to be. */
static bool tell_of_sweep(struct outbound *outbound) {
    const struct store *store = outbound->context->store;
    if (outbound->told_lsn == store->swept_lsn)
        return true;
    if (!store_is_safe(store, store->swept_lsn))
        return false;
    outbound->told_lsn = store->swept_lsn;
    if (!has_other_streams(outbound)) {
        encode_number(link_fields(outbound->link), NOTICE_NO_OTHERS);
        link_write(outbound->link, FRAME_PING, NULL);
    }
    return true;
}

/* The receiver will skip every lower number, so first it must be safe that none can come back to us. */
static void announce(struct outbound *outbound, struct stream_out *stream) {
    const struct shelf *shelf = stream->shelf;
    if (!store_is_safe(outbound->context->store, shelf->lsn))
        return;
    struct encoder *fields = link_fields(outbound->link);
    encode_number(fields, (uint64_t)(stream - outbound->streams));
    encode_name(fields, shelf->queue->name);
    stream->expected = shelf->parcel_count > 0 ? shelf_first(shelf)->sequence : shelf->last + 1;
    encode_number(fields, stream->expected);
    encode_number(fields, shelf->last + 1);
    link_write(outbound->link, FRAME_OPEN, NULL);
    stream->state = STREAM_ANNOUNCED;
}

/* Brings a flow into line with the queue that has its number. Returns whether it is. */
static bool tend_stream(struct outbound *outbound, size_t number, bool may_close) {
    struct store_queue *queue = outbound->context->store->streamed[number];
    struct stream_out *stream = &outbound->streams[number];
    if (stream->shelf != NULL && stream->shelf->queue != queue &&
        (stream->state == STREAM_NEW || (stream->state == STREAM_FLOWING && may_close)))
        detach(outbound, stream);
    if (queue == NULL)
        return true;
    /* A peer that does not say what its disk holds knows no notices either. */
    if (stream->state == STREAM_CLOSING && stream->ack.parcel_bytes_max == 0)
        connection_break(&outbound->link->connection, "it can end a queue's stream only with the link");
    if (stream->state == STREAM_VACANT)
        attach(outbound, stream, queue);
    if (stream->shelf == NULL || stream->shelf->queue != queue)
        return false;
    if (stream->state == STREAM_NEW)
        announce(outbound, stream);
    return true;
}

static void open_streams(struct outbound *outbound) {
    struct store *store = outbound->context->store;
    size_t counts[STREAM_CLOSING + 1] = {0};
    bool is_complete = true;
    if (!add_streams(outbound))
        return;
    /* A stream that was closed ahead of the notice, and is not yet swept, would keep that from being sent. */
    bool may_close = !outbound->reachable || tell_of_sweep(outbound);
    for (size_t i = 0; i < outbound->stream_count; i++) {
        is_complete &= tend_stream(outbound, i, may_close);
        counts[outbound->streams[i].state]++;
    }
    while (outbound->stream_count > 0 && outbound->streams[outbound->stream_count - 1].state == STREAM_VACANT)
        outbound->stream_count--;
    if (counts[STREAM_NEW] + counts[STREAM_ANNOUNCED] > 0 || !is_complete)
        return;
    if (counts[STREAM_RENUMBERED] > 0) {
        connection_break(&outbound->link->connection, "its streams must start again with new numbers");
    } else if (!outbound->reachable) {
        outbound->reachable = true;
        outbound->failure_count = 0;
        outbound->told_lsn = NEVER;
        store_note_peer(store, outbound->peer_id, outbound->link->peer.store_id);
        runtime_wake(store->runtime);
        if (outbound->link_index == 0)
            runtime_post(outbound->context->runtime, FLOWRING_EVENT_MEMBERS,
                         "linked to %s at %s, with protocol version %" PRIu64, outbound->peer_id,
                         address_format(&outbound->address).text, outbound->link->version);
    }
}

/* A batch leaves only once its number is safe, or after a crash another could be given the same one. */
static bool send_piece(struct outbound *outbound, struct stream_out *stream) {
    struct store *store = outbound->context->store;
    if (stream->state != STREAM_FLOWING || stream->ack.intake >= INTAKE_PAUSED || stream->ack.refused != 0)
        return false;
    struct parcel *parcel = stream->sent != NULL ? parcel_next(stream->sent) : shelf_first(stream->shelf);
    if (parcel == NULL || (outbound->is_amid_pieces && stream->piece_index == 0 && parcel->piece_count > 1))
        return false;
    /* The peer skips numbers only as a stream opens, and only those below all that we still hold. */
    if (parcel->is_damaged || parcel->sequence != stream->expected) {
        if (stream->sent == NULL)
            connection_break(&outbound->link->connection, "a stream must start again past a damaged batch");
        return false;
    }
    struct piece *piece = parcel->pieces[stream->piece_index];
    struct buffer *batch = store_fetch(store, piece);
    store_read_ahead(store, piece);
    if (batch == NULL || !parcel_is_safe(store, parcel))
        return false;

    struct encoder *fields = link_fields(outbound->link);
    encode_number(fields, (uint64_t)(stream - outbound->streams));
    encode_number(fields, parcel->sequence);
    encode_number(fields, parcel->marks);
    link_write(outbound->link, FRAME_BATCH, batch);
    store->runtime->counters.batches_sent++;
    if (++stream->piece_index == parcel->piece_count) {
        stream->sent = parcel;
        stream->expected++;
        stream->piece_index = 0;
    }
    if (parcel->piece_count > 1)
        outbound->is_amid_pieces = stream->piece_index > 0;
    return true;
}

void outbound_send(struct outbound *outbound) {
    struct link *link = outbound->link;
    if (link == NULL)
        return;
    if (link_is_open(link))
        open_streams(outbound);

    /* A piece from each stream in turn, until all have had nothing to send. */
    size_t idle_count = 0;
    while (idle_count < outbound->stream_count && link_is_open(link) &&
           connection_unsent_bytes(&link->connection) < UNSENT_BYTES_MAX) {
        outbound->turn = (outbound->turn + 1) % outbound->stream_count;
        idle_count = send_piece(outbound, &outbound->streams[outbound->turn]) ? 0 : idle_count + 1;
    }
    link_step(link);
}
