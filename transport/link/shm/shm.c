/*
 * A channel in shared memory. Frames pass through a ring in each direction, and large payloads are lent
 * (loans.h). The Unix socket on which the two met does the rest:
 *
 *   - A byte on it wakes the other end, and is sent only if that says that it sleeps, and has no lookout.
 *   - Its end says "I read no more of yours". The kernel says so for a process that dies. So an end that has
 *     lent something waits for that, even after its link is gone, as with a peer that is frozen.
 */
#include "transport/link/shm/shm.h"

#include "transport/link/shm/loans.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

struct shm {
    struct pump pump;
    struct borrower *borrower;
    struct commons *commons; /* The borrower's. */
    struct lender lender;
    uint64_t written_bytes, read_bytes; /* The peer could change those in the rings. */

    struct io_request receive;
    struct iovec receive_vector;
    char bells[16];
    bool has_hung_up;
    bool is_deaf; /* The socket cannot be read, so its end would go unheard. */
    bool is_winding_up;
    bool has_let_go;
};

static struct shm *shm_of(struct pump *pump) {
    return CONTAINER_OF(pump, struct shm, pump);
}

/* ---- Sleeping and waking ---- */

static void on_received(struct io_request *request) {
    struct shm *shm = CONTAINER_OF(request, struct shm, receive);
    shm->has_hung_up = request->result == 0 || request->result == -ECONNRESET;
    shm->is_deaf = request->result < 0 && !shm->has_hung_up;
    if (shm->is_deaf)
        pump_fail_system(&shm->pump, -request->result);
    pump_run_again(&shm->pump);
}

static void listen_for_bell(struct shm *shm) {
    if (shm->receive.pending || shm->has_hung_up || shm->is_deaf)
        return;
    shm->receive.fd = shm->commons->socket;
    io_submit(shm->pump.job.io, &shm->receive);
}

/* A full socket has woken it already, and one that has ended is heard of by the receive. */
static void wake_peer(struct shm *shm, unsigned news) {
    struct side *peer = commons_peer(shm->commons);
    unsigned waits = peer->waits & news ? atomic_exchange(&peer->waits, 0) : 0;
    if (waits == 0)
        return;
    shm->pump.gauges.counts[COUNT_WAKEUPS]++;
    ssize_t result = waits & HAS_LOOKOUT ? eventfd_write(shm->commons->peer_lookout, 1)
                                         : send(shm->commons->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (result < 0 && errno != EAGAIN && errno != EPIPE && errno != ECONNRESET)
        pump_fail_system(&shm->pump, errno);
}

static size_t unread_bytes(const struct shm *shm) {
    return commons_peer(shm->commons)->ring.written_bytes - shm->read_bytes;
}

static size_t unsent_bytes(const struct shm *shm) {
    return shm->written_bytes - commons_own(shm->commons)->ring.read_bytes;
}

/* It says that it sleeps before it looks, and the peer looks after it has written, so one sees the other. */
static bool look(struct job *job, bool will_sleep) {
    struct shm *shm = CONTAINER_OF(job, struct shm, pump.job);
    struct side *own = commons_own(shm->commons);
    unsigned waits = (pump_is_hungry(&shm->pump) ? WAITS_FOR_BYTES : 0) |
                     (shm->pump.wire.bytes > 0 && !shm->pump.has_ended ? WAITS_FOR_ROOM : 0);
    unsigned told = !will_sleep ? 0 : shm->pump.gauges.owner_is_patient ? waits & WAITS_FOR_ROOM : waits;
    if (told != 0 && job_has_lookout(job))
        told |= HAS_LOOKOUT;
    if (own->waits != told)
        own->waits = told;
    return ((waits & WAITS_FOR_BYTES) && unread_bytes(shm) > 0) ||
           ((waits & WAITS_FOR_ROOM) && unsent_bytes(shm) != RING_BYTES);
}

/* ---- Sending ---- */

static void set_up(struct shm *shm) {
    struct flowring_error error;
    int lookout = job_lookout_fd(&shm->pump.job);
    if (lookout < 0)
        error_write_system(&error, -lookout, "cannot create an eventfd");
    if (lookout < 0 || !commons_step(shm->commons, shm->pump.wire.pool, lookout, &error))
        pump_fail(&shm->pump, "%s", error.message);
    else /* The listener ends it by saying nothing. */
        pump_answer(&shm->pump,
                    flowring_text(commons_are_whole(shm->commons) && !shm->commons->is_dialler ? "" : "+"));
}

static void write_frame(struct pump *pump, const struct frame *frame) {
    struct shm *shm = shm_of(pump);
    struct aside loan;
    if (!pump->is_open) {
        set_up(shm);
    } else if (!commons_are_whole(shm->commons)) {
        pump_reject(pump, "it ended the switch too soon");
    } else if (frame->type == FRAME_TERMS) {
        job_watch(&pump->job, look);
    } else if (frame->payload != NULL &&
               lender_lend(&shm->lender, commons_own(shm->commons), frame->payload, &loan)) {
        pump_write_aside(pump, frame, &loan);
        pump->gauges.counts[COUNT_SENT_BYTES] += loan.size;
    } else {
        frame_write(&pump->wire, frame);
        pump->gauges.counts[COUNT_COPIED_BYTES] += frame->payload != NULL ? frame->payload->size : 0;
    }
}

static bool send_more(struct shm *shm) {
    struct gather *wire = &shm->pump.wire;
    struct ring *ring = &commons_own(shm->commons)->ring;
    if (wire->bytes == 0)
        return false;
    size_t size = MIN(wire->bytes, RING_BYTES - MIN(unsent_bytes(shm), RING_BYTES));
    for (size_t left = size, part; left > 0; left -= part, shm->written_bytes += part) {
        size_t offset = shm->written_bytes % RING_BYTES;
        part = MIN(left, RING_BYTES - offset);
        gather_read(wire, ring->bytes + offset, part);
        gather_consume(wire, part);
    }
    if (unsent_bytes(shm) > RING_BYTES)
        pump_reject(&shm->pump, "it has read what was not written");
    ring->written_bytes = shm->written_bytes;
    shm->pump.gauges.counts[COUNT_SENT_BYTES] += size;
    return size > 0;
}

/* ---- Receiving ---- */

static void accept_frame(struct shm *shm, struct frame *frame) {
    struct aside loan = {0};
    if (frame->type == FRAME_ASIDE &&
        (!pump_read_aside(&shm->pump, frame, &loan) ||
         (frame->payload = borrower_take(shm->borrower, &shm->pump, &loan)) == NULL))
        return;
    shm->pump.gauges.counts[COUNT_RECEIVED_BYTES] += loan.size;
    pump_deliver(&shm->pump, frame);
}

/* Returns false if the ring is empty. */
static bool feed_parser(struct shm *shm) {
    struct ring *ring = &commons_peer(shm->commons)->ring;
    size_t offset = shm->read_bytes % RING_BYTES;
    size_t size = MIN(unread_bytes(shm), RING_BYTES - offset);
    if (size > 0)
        ring->read_bytes = shm->read_bytes +=
            pump_feed(&shm->pump, (struct flowring_slice){ring->bytes + offset, size});
    return size > 0;
}

static bool receive(struct shm *shm) {
    uint64_t read_bytes = shm->read_bytes;
    for (struct frame frame; pump_is_hungry(&shm->pump);) {
        if (pump_parse(&shm->pump, &frame)) {
            accept_frame(shm, &frame);
        } else if (!feed_parser(shm)) {
            if (shm->has_hung_up)
                pump_fail(&shm->pump, "it hung up");
            break;
        }
    }
    return shm->read_bytes != read_bytes;
}

/* ---- The life of a channel ---- */

static size_t move(struct pump *pump) {
    struct shm *shm = shm_of(pump);
    if (!pump->is_open)
        return 0;
    bool has_words = pump->wire.bytes > 0;
    if (send_more(shm))
        wake_peer(shm, WAITS_FOR_BYTES);
    if (receive(shm))
        wake_peer(shm, WAITS_FOR_ROOM);
    if (has_words && shm->has_hung_up) /* An owner that reads no more finds out by its next ping. */
        pump_fail(pump, "it hung up");
    lender_collect(&shm->lender, commons_own(shm->commons));
    listen_for_bell(shm);
    return pump->wire.bytes;
}

/*
 * If it cannot let go, the socket stays open until the last loan is back, and the peer's link falls silent.
 */
static void take_leave(struct shm *shm) {
    shm->is_winding_up = true;
    shm->has_let_go = borrower_let_go(shm->borrower);
    if (shm->has_let_go && shm->commons->socket >= 0) /* It fails only if the peer has gone first. */
        (void)shutdown(shm->commons->socket, SHUT_WR);
}

static bool wind_up(struct pump *pump) {
    struct shm *shm = shm_of(pump);
    if (!shm->is_winding_up)
        take_leave(shm);
    if (shm->lender.count > 0)
        lender_collect(&shm->lender, shm->has_hung_up ? NULL : commons_own(shm->commons));
    if (shm->lender.count > 0 && !shm->is_deaf && job_may_linger(&pump->job)) {
        listen_for_bell(shm);
        return false;
    }
    io_cancel(pump->job.io, &shm->receive);
    if (shm->receive.pending)
        return false;

    if (shm->lender.count > 0)
        pump->wire.pool->arena->is_sealed = true;
    lender_collect(&shm->lender, NULL);
    if (shm->has_let_go)
        commons_close_sockets(shm->commons);
    borrower_release(shm->borrower);
    return true;
}

struct channel *shm_begin(struct runtime *runtime, const struct address *peer, const struct key *key,
                          bool is_dialler) {
    static const struct pump_ops ops = {CHANNEL_SHM, write_frame, move, wind_up};
    struct borrower *borrower = borrower_create(key, is_dialler);
    struct shm *shm = borrower != NULL ? malloc(sizeof *shm) : NULL;
    if (shm != NULL)
        *shm = (struct shm){
            .pump.ops = &ops,
            .borrower = borrower,
            .commons = &borrower->commons,
            .receive = {.kind = IO_RECEIVE,
                        .vectors = &shm->receive_vector,
                        .vector_count = 1,
                        .done = on_received},
            .receive_vector = {shm->bells, sizeof shm->bells},
        };
    struct channel *channel = shm != NULL ? channel_create(runtime, &shm->pump, peer) : NULL;
    if (channel == NULL && borrower != NULL)
        borrower_release(borrower);
    return channel;
}
