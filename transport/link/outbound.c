#include "transport/link/outbound.h"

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
bool outflow_has_credit(const struct outflow *flow) {
    return flow->ack.intake == INTAKE_OPEN && flow->ack.refused == 0 && flow->shelf->parcel_count < UNACKNOWLEDGED_COUNT_MAX &&
           tally_is_below(flow->shelf->tally, (struct tally){flow->ack.credit_count, flow->ack.credit_bytes});
}

bool outbound_is_final(const struct outbound *outbound) {
    if (!outbound->reachable || !link_is_open(outbound->link))
        return false;
    for (size_t i = 0; i < outbound->flow_count; i++)
        if (outbound->flows[i].state != OUTFLOW_FLOWING || outbound->flows[i].ack.intake != INTAKE_FINAL)
            return false;
    return outbound->flow_count > 0;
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
    runtime_reached(runtime, runtime->now_ns + ASKING_NS);
    encode_number(link_fields(outbound->link), NOTICE_WANTS_ROOM);
    link_write(outbound->link, FRAME_PING, NULL);
}

void outbound_start_again(struct outbound *outbound) {
    connection_break(&outbound->link->connection, "a stream must start again past a flowfile that is too large");
}

/* ---- Dialling ---- */

void outbound_hang_up(struct outbound *outbound) {
    for (size_t i = 0; i < outbound->flow_count; i++) {
        outbound->flows[i].shelf->connected = false;
        outbound->flows[i].shelf->disconnected_ns = outbound->context->runtime->now_ns;
    }
    if (outbound->link != NULL)
        link_fini(outbound->link);
    free(outbound->link);
    free(outbound->flows);
    outbound->link = NULL;
    outbound->flows = NULL;
    outbound->flow_count = 0;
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
static void resolve_conflict(struct outbound *outbound, struct outflow *flow, uint64_t stated) {
    struct runtime *runtime = outbound->context->runtime;
    const struct shelf *shelf = flow->shelf;
    runtime->counters.position_conflicts++;
    RUNTIME_BULLETIN(runtime,
                     "queue \"%s\": %s is at position %" PRIu64 ", but this node has sent up to %" PRIu64
                     " and had %" PRIu64
                     " acknowledged, so %s has lost data or was restored from a backup. %" PRIu64
                     " flowfiles are sent again as possible duplicates",
                     shelf->queue->name, outbound->peer_id, stated, shelf->last, shelf->settled,
                     stated > shelf->last ? "this node" : outbound->peer_id, shelf->tally.count);
    store_renumber(outbound->context->store, flow->shelf, stated);
    flow->state = OUTFLOW_RENUMBERED;
}

static void on_ack(struct outbound *outbound, struct decoder *fields) {
    struct ack ack = ack_decode(fields);
    struct outflow *flow = ack.stream < outbound->flow_count ? &outbound->flows[ack.stream] : NULL;
    if (fields->failed || flow == NULL || flow->state == OUTFLOW_NEW) {
        link_reject(outbound->link);
        return;
    }
    struct shelf *shelf = flow->shelf;
    if (flow->state == OUTFLOW_ANNOUNCED && (ack.position > shelf->last || ack.position < shelf->settled))
        resolve_conflict(outbound, flow, ack.position);
    if (flow->state == OUTFLOW_RENUMBERED)
        return;
    if (flow->state == OUTFLOW_FLOWING &&
        (ack.position > (flow->sent != NULL ? flow->sent->sequence : shelf->settled) ||
         (flow->ack.refused != 0 && ack.refused != flow->ack.refused))) {
        link_reject(outbound->link);
        return;
    }

    if (flow->sent != NULL && flow->sent->sequence <= ack.position)
        flow->sent = NULL;
    if (ack.position > shelf->settled)
        store_settle(outbound->context->store, shelf, ack.position);
    if (flow->state == OUTFLOW_ANNOUNCED)
        outbound->context->runtime->counters.batches_resent += shelf->parcel_count;
    flow->state = OUTFLOW_FLOWING;
    flow->ack = ack;
    flow->expected = MAX(flow->expected, ack.position + 1);
    if (ack.refused == 0)
        return;
    outbound->is_amid_pieces &= flow->piece_index == 0;
    flow->piece_index = 0;
    /* What is left on the shelf is about to be taken off it. */
    if (shelf->parcel_count == 0 || shelf_first(shelf)->sequence >= ack.refused)
        flow->sent = NULL;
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

static void add_flows(struct outbound *outbound) {
    struct store *store = outbound->context->store;
    struct flowring_id store_id = outbound->link->peer.store_id;
    if (outbound->flow_count == store->queue_index.count)
        return;
    struct outflow *flows = reallocarray(outbound->flows, store->queue_index.count, sizeof *flows);
    if (flows == NULL) {
        runtime_fail_no_memory(store->runtime);
        return;
    }
    outbound->flows = flows;
    store_forget_streams(store, outbound->peer_id, store_id);

    struct shelf_key key = shelf_key_of(SHELF_ASSIGNED, outbound->peer_id, store_id, outbound->link_index);
    LIST_EACH (queue, &store->queues, struct store_queue, link) {
        if (queue->index < outbound->flow_count)
            continue;
        struct shelf *shelf = store_shelf(store, queue, &key);
        /* An abandoned link to the same peer may not have ended yet. */
        if (shelf == NULL || shelf->connected)
            return;
        shelf->connected = true;
        flows[outbound->flow_count++] = (struct outflow){.shelf = shelf};
    }
}

/* The receiver will skip every lower number, so first it must be safe that none can come back to us. */
static void announce(struct outbound *outbound, struct outflow *flow) {
    const struct shelf *shelf = flow->shelf;
    if (!store_is_safe(outbound->context->store, shelf->position))
        return;
    struct encoder *fields = link_fields(outbound->link);
    encode_number(fields, shelf->queue->index);
    encode_name(fields, shelf->queue->name);
    flow->expected = shelf->parcel_count > 0 ? shelf_first(shelf)->sequence : shelf->last + 1;
    encode_number(fields, flow->expected);
    link_write(outbound->link, FRAME_OPEN, NULL);
    flow->state = OUTFLOW_ANNOUNCED;
}

static void open_streams(struct outbound *outbound) {
    size_t counts[OUTFLOW_RENUMBERED + 1] = {0};
    add_flows(outbound);
    for (size_t i = 0; i < outbound->flow_count; i++) {
        if (outbound->flows[i].state == OUTFLOW_NEW)
            announce(outbound, &outbound->flows[i]);
        counts[outbound->flows[i].state]++;
    }
    if (counts[OUTFLOW_NEW] + counts[OUTFLOW_ANNOUNCED] > 0 ||
        outbound->flow_count < outbound->context->store->queue_index.count)
        return;
    if (counts[OUTFLOW_RENUMBERED] > 0) {
        connection_break(&outbound->link->connection, "its streams must start again with new numbers");
    } else if (!outbound->reachable) {
        outbound->reachable = true;
        outbound->failure_count = 0;
        if (outbound->link_index == 0)
            runtime_post(outbound->context->runtime, FLOWRING_EVENT_MEMBERS,
                         "linked to %s at %s, with protocol version %" PRIu64, outbound->peer_id,
                         address_format(&outbound->address).text, outbound->link->version);
    }
}

/* A batch leaves only once its number is safe, or after a crash another could be given the same one. */
static bool send_piece(struct outbound *outbound, struct outflow *flow) {
    struct store *store = outbound->context->store;
    if (flow->state != OUTFLOW_FLOWING || flow->ack.intake >= INTAKE_PAUSED || flow->ack.refused != 0)
        return false;
    struct parcel *parcel = flow->sent != NULL ? parcel_next(flow->sent) : shelf_first(flow->shelf);
    if (parcel == NULL || (outbound->is_amid_pieces && flow->piece_index == 0 && parcel->piece_count > 1))
        return false;
    /* The peer skips numbers only as a stream opens, and only those below all that we still hold. */
    if (parcel->is_damaged || parcel->sequence != flow->expected) {
        if (flow->sent == NULL)
            connection_break(&outbound->link->connection, "a stream must start again past a damaged batch");
        return false;
    }
    struct piece *piece = parcel->pieces[flow->piece_index];
    struct buffer *batch = store_fetch(store, piece);
    store_read_ahead(store, piece);
    if (batch == NULL || !parcel_is_safe(store, parcel))
        return false;

    struct encoder *fields = link_fields(outbound->link);
    encode_number(fields, flow->shelf->queue->index);
    encode_number(fields, parcel->sequence);
    encode_number(fields, parcel->marks);
    link_write(outbound->link, FRAME_BATCH, batch);
    store->runtime->counters.batches_sent++;
    if (++flow->piece_index == parcel->piece_count) {
        flow->sent = parcel;
        flow->expected++;
        flow->piece_index = 0;
    }
    if (parcel->piece_count > 1)
        outbound->is_amid_pieces = flow->piece_index > 0;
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
    while (idle_count < outbound->flow_count && link_is_open(link) &&
           connection_unsent_bytes(&link->connection) < UNSENT_BYTES_MAX) {
        outbound->turn = (outbound->turn + 1) % outbound->flow_count;
        idle_count = send_piece(outbound, &outbound->flows[outbound->turn]) ? 0 : idle_count + 1;
    }
    link_step(link);
}
