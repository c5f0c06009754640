/* The worker that takes from one queue, in every way that the API offers. */
#include "tests/sim/story/worker.h"

#include <inttypes.h>

static bool read_content(struct worker *worker, const struct flowring_flowfile *flowfile,
                         const struct item *item) {
    size_t offset = 0;
    struct flowring_slice piece;
    enum flowring_status status;
    while ((status = flowring_read(worker->session, flowfile, &piece, FLOWRING_FOREVER)) == FLOWRING_OK) {
        audit_content(item, offset, piece);
        offset += piece.size;
    }
    if (status == FLOWRING_END && offset != item->size)
        fail("flowfile %" PRIu64 " is cut short", item->serial);
    return status == FLOWRING_END || worker_succeeds(worker, status);
}

/* Nobody learns whether such an ack was stored. */
static void settle_alone(struct worker *worker, const struct flowring_flowfile *flowfile) {
    struct commit *alone = allocate(sizeof *alone);
    struct flowring_flowfile *kept;
    audit_take(flowfile, worker->kind, alone);
    if (!worker_succeeds(worker, flowring_keep(worker->session, &kept)))
        return;
    alone->outcome = roll_one_in(3) ? UNDONE : UNKNOWN;
    if (alone->outcome == UNDONE)
        flowring_nack_later(&kept, 1, (uint32_t)roll_between(0, 3) * 5);
    else
        flowring_ack(kept);
}

/* To the commit that makes no difference. */
static bool keep_and_adopt(struct worker *worker) {
    struct flowring_flowfile *kept;
    if (!worker_succeeds(worker, flowring_keep(worker->session, &kept)))
        return false;
    enum flowring_status status = flowring_adopt(worker->session, kept);
    if (status != FLOWRING_OK)
        flowring_nack(kept);
    return worker_succeeds(worker, status);
}

/* A zombie's take is not audited, so its item may lack an id. It could not commit anyway. */
static bool relay(struct worker *worker, const struct item *item) {
    return plan.transfers && !worker->commit->is_doomed && !roll_one_in(8) ? worker_transfer(worker, 1, item)
                                                                           : worker_put(worker, 1, NO_LINE);
}

static bool walk(struct worker *worker) {
    const struct flowring_flowfile *flowfile;
    while (!worker->is_over && (flowfile = flowring_next(worker->session)) != NULL) {
        if (roll_one_in(24)) {
            settle_alone(worker, flowfile);
            continue;
        }
        const struct item *item = audit_take(flowfile, worker->kind, worker->commit);
        bool relays = plan.relays && worker->kind == 0;
        if (!read_content(worker, flowfile, item) ||
            !(relays ? relay(worker, item) : !roll_one_in(8) || keep_and_adopt(worker)))
            return false;
        if (roll_one_in(32))
            break;
    }
    return !worker->is_over;
}

void consume(struct worker *worker) {
    struct host *host = worker->host;
    if (now_ns < host->stalled_until_ns)
        fiber_sleep(host->stalled_until_ns - now_ns);
    uint64_t count_max = roll_between(1, plan.commit_size_max);
    if (!worker_succeeds(worker,
                         flowring_take(worker->session, host->queues[worker->kind], count_max, TIMEOUT_MS))) {
        worker_await(worker);
        return;
    }
    bool is_whole = walk(worker);
    if (!is_calm() && roll_one_in(2))
        fiber_sleep(roll_magnitude(MS(1) / 4, plan.work_pause_ns / plan.machine_count));
    if (!is_whole || roll_one_in(16))
        worker_roll_back(worker);
    else
        worker_commit(worker);
}
