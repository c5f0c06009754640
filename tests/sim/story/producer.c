/* The workers that put: a producer on every node, and a source that runs on the primary. */
#include "tests/sim/story/worker.h"

#include <inttypes.h>

#define POSITION_KEY "input"

static uint64_t lines_put;
static uint64_t final_line_count; /* 0 until the calm. */
static bool is_read;

static void rest(void) {
    fiber_sleep(roll_one_in(4) ? 0 : roll_between(0, 2 * plan.work_pause_ns));
}

/* In the calm it puts into every queue once more, to show that the cluster still carries new flowfiles. */
void produce(struct worker *worker) {
    bool is_last = is_calm();
    if (worker->host->has_put_in_calm) {
        fiber_sleep(MS(TIMEOUT_MS));
        return;
    }
    rest();
    uint64_t count = is_last ? QUEUE_COUNT : roll_between(1, plan.commit_size_max);
    size_t queue = roll_between(0, QUEUE_COUNT - 1);
    bool is_whole = true;
    for (uint64_t i = 0; is_whole && i < count; i++) {
        queue = (queue + (is_last || roll_one_in(8))) % QUEUE_COUNT;
        is_whole = worker_put(worker, queue, NO_LINE);
    }
    if (!is_whole || roll_one_in(16))
        worker_roll_back(worker);
    else if (worker_commit(worker) && is_last)
        worker->host->has_put_in_calm = worker_await(worker);
}

uint64_t input_line_count(void) {
    if (final_line_count == 0 && is_calm())
        final_line_count = lines_put + 3;
    return final_line_count != 0 ? final_line_count : UINT64_MAX;
}

bool input_is_read(void) {
    return is_read;
}

static bool commit_lines(struct worker *worker, uint64_t *position) {
    uint64_t end = *position + roll_between(1, plan.commit_size_max);
    for (; *position < MIN(end, input_line_count()); ++*position) {
        lines_put = MAX(lines_put, *position + 1);
        if (!worker_put(worker, 0, *position))
            return false;
    }
    struct flowring_slice value = {position, sizeof *position};
    if (!worker_succeeds(worker,
                         flowring_state_set(worker->session, FLOWRING_CLUSTER_STATE, POSITION_KEY, value)))
        return false;
    if (*position < lines_put)
        flowring_state_lags(worker->session, FLOWRING_CLUSTER_STATE, POSITION_KEY);
    return worker_commit(worker);
}

/* It never asks whether it is still the primary: keeping a deposed one harmless is the library's job. */
void read_input(struct worker *worker) {
    struct flowring_slice value;
    uint64_t position = 0;
    fiber_sleep(is_read ? MS(TIMEOUT_MS) : MS(30));
    if (!worker_succeeds(worker, flowring_state_get(worker->session, FLOWRING_CLUSTER_STATE, POSITION_KEY,
                                                    &value, TIMEOUT_MS)))
        return;
    if (value.data != NULL)
        memcpy(&position, value.data, sizeof position);
    trace("reads on from line %" PRIu64, position);
    is_read |= position == input_line_count();

    while (position < input_line_count() && commit_lines(worker, &position))
        if (!is_calm())
            rest();
    worker_await(worker);
    worker_roll_back(worker);
}
