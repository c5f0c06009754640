/*
 * The balancer puts a parcel on a stream's assigned shelf, which gives it the next number. It is sent once
 * the journal has that number, and dropped when the peer acknowledges it.
 *
 * A link that ends leaves its shelves as they are: what lies there is in doubt. Each stream of the next link
 * opens with the lowest number that we hold, and the peer answers with the highest that it has stored. What
 * lies beyond is sent again, and nothing else. If that answer cannot be true, one end has gone back in time,
 * and the parcels get new numbers and a mark.
 */
#include "transport/stream/outbound.h"

#include "transport/base/backoff.h"
#include "transport/base/checksum.h"

#include <inttypes.h>

#define RETRY_NS_MIN (10 * MILLISECOND_NS)
#define RETRY_NS_MAX (1280 * MILLISECOND_NS)
#define ASKING_NS SECOND_NS
#define PATIENCE_NS (2 * MILLISECOND_NS)

/* Enough to keep the socket busy, and little for another queue to wait behind. */
#define UNSENT_BYTES_MAX MIB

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
    if (!outbound->is_reachable || !link_is_open(outbound->link))
        return false;
    ARRAY_EACH (stream, &outbound->streams) {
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
    ARRAY_EACH (stream, &outbound->streams)
        ASSERT(stream->shelf == NULL || stream->shelf->parcel_count == 0,
               "an offload ends only when its streams are settled");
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
    link_break(outbound->link, "a stream must start again past a flowfile that is too large");
}

/* ---- Dialling ---- */

void outbound_set_address(struct outbound *outbound, const struct address *address) {
    if (!address_equal(&outbound->address, address))
        outbound_retry_now(outbound);
    outbound->address = *address;
}

static void let_go_of_shelf(struct outbound *outbound, struct stream_out *stream) {
    if (stream->shelf != NULL)
        shelf_detach(outbound->store, stream->shelf);
    stream->shelf = NULL;
}

void outbound_hang_up(struct outbound *outbound) {
    ARRAY_EACH (stream, &outbound->streams)
        let_go_of_shelf(outbound, stream);
    ARRAY_FINI(&outbound->streams);
    link_destroy(outbound->link);
    outbound->link = NULL;
    outbound->is_reachable = outbound->has_said_settled = outbound->is_amid_pieces = false;
}

static void report_end(struct outbound *outbound) {
    struct runtime *runtime = outbound->context->runtime;
    const struct link *link = outbound->link;
    bool refused = link->state == LINK_REFUSING;
    const char *why = link_trouble(link);
    uint64_t complaint = checksum(why, strlen(why), 0);

    runtime->counters.links_lost += link->state == LINK_OPEN;
    runtime->counters.links_refused += refused;
    if ((outbound->link_index == 0 || link->channel->was_violated) &&
        (outbound->is_reachable || complaint != outbound->complaint))
        runtime_post_as(runtime, FLOWRING_SEVERITY_WARNING,
                        refused ? FLOWRING_EVENT_BULLETIN : FLOWRING_EVENT_MEMBERS, "%s %s at %s: %s",
                        outbound->is_reachable ? "lost the link to" : "cannot link to", outbound->peer_id,
                        address_format(link_address(link)).text, why);
    outbound->complaint = complaint;
    error_write(&outbound->refusal, "%s", refused || outbound_may_lack_path(outbound) ? why : "");
}

static void keep_dialled(struct outbound *outbound) {
    struct runtime *runtime = outbound->context->runtime;
    if (outbound->link != NULL) {
        bool has_moved = !address_equal(link_address(outbound->link), &outbound->address);
        if (outbound->is_abandoned || has_moved)
            link_break(outbound->link, "it has moved");
        if (!link_is_broken(outbound->link))
            return;
        if (!outbound->is_abandoned)
            report_end(outbound);
        outbound_hang_up(outbound);
        outbound->backoff_ns = backoff_next(outbound->backoff_ns, RETRY_NS_MIN, RETRY_NS_MAX);
        outbound->retry_ns = has_moved ? 0 : runtime->now_ns + outbound->backoff_ns;
    }
    if (!outbound->is_abandoned && runtime_reached(runtime, outbound->retry_ns))
        outbound->link =
            link_dial(outbound->context, &outbound->address, outbound->peer_id, outbound->link_index);
}

/* ---- Acks ---- */

/* Resending can only repeat flowfiles, where trusting the stated number could lose them. */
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
    store_renumber(outbound->store, stream->shelf, stated);
    stream->state = STREAM_RENUMBERED;
}

/* The stream that an ack is for, or NULL if the peer had no right to send it. */
static struct stream_out *stream_of(struct outbound *outbound, const struct ack *ack) {
    struct link *link = outbound->link;
    struct stream_out *stream =
        ack->stream_number < outbound->streams.count ? &outbound->streams.items[ack->stream_number] : NULL;
    if (stream == NULL || stream->state <= STREAM_NEW)
        link_reject(link, "it acknowledged stream %" PRIu64 ", which is not open", ack->stream_number);
    else if (ack->is_closed && stream->state != STREAM_CLOSING)
        link_reject(link, "it closed a stream unasked");
    else if (stream->state != STREAM_FLOWING)
        return stream;
    else if (ack->sequence > (stream->sent != NULL ? stream->sent->sequence : stream->shelf->settled))
        link_reject(link, "it acknowledged batch %" PRIu64 ", which was not sent", ack->sequence);
    else if (stream->ack.refused != 0 && ack->refused != stream->ack.refused)
        link_reject(link, "it took back a refusal");
    return link_is_open(link) ? stream : NULL;
}

static void on_ack(struct outbound *outbound, struct decoder *fields) {
    struct ack ack = ack_decode(fields);
    if (fields->failed)
        link_reject(outbound->link, "its ack cannot be read");
    struct stream_out *stream = fields->failed ? NULL : stream_of(outbound, &ack);
    if (stream == NULL)
        return;
    if (stream->state == STREAM_CLOSING) {
        stream->state = ack.is_closed ? STREAM_VACANT : STREAM_CLOSING;
        return;
    }
    struct shelf *shelf = stream->shelf;
    if (stream->state == STREAM_ANNOUNCED && (ack.sequence > shelf->last || ack.sequence < shelf->settled))
        resolve_conflict(outbound, stream, ack.sequence);
    if (stream->state == STREAM_RENUMBERED)
        return;

    if (stream->sent != NULL && stream->sent->sequence <= ack.sequence)
        stream->sent = NULL;
    if (ack.sequence > shelf->settled)
        store_settle(outbound->store, shelf, ack.sequence);
    if (ack.suspect_last > stream->ack.suspect_last && shelf->parcel_count > 0 &&
        shelf_first(shelf)->sequence <= ack.suspect_last)
        store_mark(outbound->store, shelf, FLOWRING_POSSIBLE_DUPLICATE);
    if (stream->state == STREAM_ANNOUNCED)
        outbound->context->runtime->counters.batches_resent += shelf->parcel_count;
    if (stream->ack.terms.rule != 0 && ack.terms.rule != stream->ack.terms.rule)
        stream->reruled_ns = outbound->context->runtime->now_ns;
    if (stream->state == STREAM_ANNOUNCED || !ack_has_same_terms(&ack, &stream->ack)) {
        stream->terms_ns = outbound->context->runtime->now_ns;
        shelf->queue->has_peer_news = true;
    }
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
            link_reject(outbound->link, "it sent a frame of type %d, which no receiver may", frame.type);
    }
    keep_dialled(outbound);
}

/* ---- Streams ---- */

static struct shelf_key key_of(const struct outbound *outbound) {
    return shelf_key_of(SHELF_ASSIGNED, outbound->peer_id, outbound->link->peer.store_id,
                        outbound->link_index);
}

/* The peer may still have the position of a stream that we have forgotten, so numbers go on from above it. */
static void attach(struct outbound *outbound, struct stream_out *stream, struct store_queue *queue) {
    struct store *store = outbound->store;
    struct shelf_key key = key_of(outbound);
    struct shelf *shelf = store_shelf(store, queue, &key);
    /* An abandoned link to the same peer may not have ended yet. */
    if (shelf == NULL || shelf->user != NULL)
        return;
    store_skip(store, shelf, store_stream_floor(store));
    shelf_attach(shelf, outbound);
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
    encode_number(fields, (uint64_t)(stream - outbound->streams.items));
    link_write(outbound->link, FRAME_PING, NULL);
}

static bool is_open_here(const struct outbound *outbound, const struct shelf *shelf) {
    uint32_t number = shelf->queue->stream_number;
    if (number < outbound->streams.count && outbound->streams.items[number].shelf == shelf)
        return outbound->streams.items[number].state != STREAM_NEW;
    for (size_t i = 0; shelf->user == outbound && i < outbound->streams.count; i++)
        if (outbound->streams.items[i].shelf == shelf)
            return outbound->streams.items[i].state != STREAM_NEW;
    return false;
}

/* Whether we still have a stream that is not open on this link, and whose position the peer must keep. */
static bool has_other_streams(const struct outbound *outbound) {
    struct shelf_key key = key_of(outbound);
    EACH_SHELF (shelf, outbound->store)
        if ((shelf->settled > 0 || shelf->parcel_count > 0) && shelf_key_equal(&shelf->key, &key) &&
            !is_open_here(outbound, shelf))
            return true;
    return false;
}

/* After each sweep, once no crash can bring back what it dropped. Returns false while that is yet to be. */
static bool tell_of_sweep(struct outbound *outbound) {
    const struct store *store = outbound->store;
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
    if (!store_is_safe(outbound->store, shelf->lsn))
        return;
    struct encoder *fields = link_fields(outbound->link);
    encode_number(fields, (uint64_t)(stream - outbound->streams.items));
    encode_name(fields, shelf->queue->name);
    stream->expected = shelf->parcel_count > 0 ? shelf_first(shelf)->sequence : shelf->last + 1;
    encode_number(fields, stream->expected);
    encode_number(fields, shelf->last + 1);
    link_write(outbound->link, FRAME_OPEN, NULL);
    stream->state = STREAM_ANNOUNCED;
}

/* Brings a stream into line with the queue that has its number. Returns whether it is. */
static bool tend_stream(struct outbound *outbound, size_t number, bool may_close) {
    struct store_queue *queue = outbound->store->streamed[number];
    struct stream_out *stream = &outbound->streams.items[number];
    if (stream->shelf != NULL && stream->shelf->queue != queue &&
        (stream->state == STREAM_NEW || (stream->state == STREAM_FLOWING && may_close)))
        detach(outbound, stream);
    if (queue == NULL)
        return true;
    /* A peer that does not say what its disk holds knows no notices either. */
    if (stream->state == STREAM_CLOSING && stream->ack.parcel_bytes_max == 0)
        link_break(outbound->link, "it can end a queue's stream only with the link");
    if (stream->state == STREAM_VACANT)
        attach(outbound, stream, queue);
    if (stream->shelf == NULL || stream->shelf->queue != queue)
        return false;
    if (stream->state == STREAM_NEW)
        announce(outbound, stream);
    return true;
}

static void open_streams(struct outbound *outbound) {
    struct store *store = outbound->store;
    size_t counts[STREAM_CLOSING + 1] = {0};
    bool is_complete = true;
    while (outbound->streams.count < store->stream_count) {
        if (!ARRAY_APPEND(&outbound->streams, (struct stream_out){0})) {
            runtime_fail_no_memory(store->runtime);
            return;
        }
    }
    /* A stream that was closed ahead of the notice, and is not yet swept, would keep that from being sent. */
    bool may_close = !outbound->is_reachable || tell_of_sweep(outbound);
    for (size_t i = 0; i < outbound->streams.count; i++) {
        is_complete &= tend_stream(outbound, i, may_close);
        counts[outbound->streams.items[i].state]++;
    }
    while (outbound->streams.count > 0 && ARRAY_LAST(&outbound->streams)->state == STREAM_VACANT)
        outbound->streams.count--;
    if (counts[STREAM_NEW] + counts[STREAM_ANNOUNCED] > 0 || !is_complete)
        return;
    if (counts[STREAM_RENUMBERED] > 0) {
        link_break(outbound->link, "its streams must start again with new numbers");
    } else if (!outbound->is_reachable) {
        outbound->is_reachable = true;
        outbound->backoff_ns = 0;
        outbound->told_lsn = NEVER;
        store_note_peer(store, outbound->peer_id, outbound->link->peer.store_id);
        runtime_wake(store->runtime);
        if (outbound->link_index == 0)
            runtime_post(outbound->context->runtime, FLOWRING_EVENT_MEMBERS,
                         "linked to %s at %s, with protocol version %" PRIu64 ", on %s", outbound->peer_id,
                         address_format(&outbound->address).text, outbound->link->version,
                         channel_kind_name(outbound->link->channel->kind));
    }
}

/* A batch leaves only once its number is safe, or after a crash another could be given the same one. */
static bool send_piece(struct outbound *outbound, struct stream_out *stream) {
    struct store *store = outbound->store;
    if (stream->state != STREAM_FLOWING || stream->ack.intake >= INTAKE_PAUSED || stream->ack.refused != 0)
        return false;
    struct parcel *parcel = stream->sent != NULL ? parcel_next(stream->sent) : shelf_first(stream->shelf);
    if (parcel == NULL || (outbound->is_amid_pieces && stream->piece_index == 0 && parcel->piece_count > 1))
        return false;
    /* The peer skips numbers only as a stream opens, and only those below all that we still hold. */
    if (parcel->is_damaged || parcel->sequence != stream->expected) {
        if (stream->sent == NULL)
            link_break(outbound->link, "a stream must start again past a damaged batch");
        return false;
    }
    struct piece *piece = parcel->pieces[stream->piece_index];
    struct buffer *batch = store_fetch(store, piece);
    store_read_ahead(store, piece);
    if (batch == NULL || !parcel_is_safe(store, parcel))
        return false;

    struct encoder *fields = link_fields(outbound->link);
    encode_number(fields, (uint64_t)(stream - outbound->streams.items));
    encode_number(fields, parcel->sequence);
    encode_number(fields, parcel->marks);
    ASSERT(parcel->sequence > stream->shelf->settled && parcel->sequence <= stream->shelf->last,
           "a stream's numbers are never reused");
    link_write(outbound->link, FRAME_BATCH, batch);
    store->runtime->counters.batches_sent++;
    outbound->patience_end_ns = store->runtime->now_ns + PATIENCE_NS;
    if (++stream->piece_index == parcel->piece_count) {
        stream->sent = parcel;
        stream->expected++;
        stream->piece_index = 0;
    }
    if (parcel->piece_count > 1)
        outbound->is_amid_pieces = stream->piece_index > 0;
    return true;
}

/* While batches keep leaving and nothing waits for their acks, the next turn will find those soon enough. */
static bool is_patient(const struct outbound *outbound) {
    struct runtime *runtime = outbound->context->runtime;
    if (outbound->link->channel->kind != CHANNEL_SHM || runtime->now_ns >= outbound->patience_end_ns)
        return false;
    ARRAY_EACH (stream, &outbound->streams) {
        if (stream->shelf == NULL)
            continue;
        const struct store_queue *queue = stream->shelf->queue;
        struct tally held = store_queue_outbound(queue);
        if (stream->state != STREAM_FLOWING || !stream_has_credit(stream) ||
            !tally_is_below(tally_plus(held, held), queue->capacity))
            return false;
    }
    runtime_wake_at(runtime, outbound->patience_end_ns);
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
    while (idle_count < outbound->streams.count && link_is_open(link) &&
           link_has_room(link, UNSENT_BYTES_MAX)) {
        outbound->turn = (outbound->turn + 1) % outbound->streams.count;
        idle_count = send_piece(outbound, &outbound->streams.items[outbound->turn]) ? 0 : idle_count + 1;
    }
    channel_set_patience(link->channel, is_patient(outbound));
    link_step(link);
}
