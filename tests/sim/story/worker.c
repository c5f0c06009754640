#include "tests/sim/story/worker.h"

#include <inttypes.h>

static const char *const STATE_KEYS[PRODUCER + 1] = {"first consumer", "second consumer", "producer"};

bool worker_succeeds(struct worker *worker, enum flowring_status status) {
    if (status == FLOWRING_TOO_LARGE && suffers(this_machine(), DISK_FULL))
        worker->is_over = worker->host->must_close = true;
    else if (status == FLOWRING_CLOSED || status == FLOWRING_TAKEN_OVER || status == FLOWRING_SYSTEM ||
             (status == FLOWRING_INVALID &&
              strstr(flowring_session_error(worker->session), "move-from") != NULL))
        worker->is_over = true;
    else if (status < 0 && status != FLOWRING_NOT_PRIMARY)
        fail("a session has failed: %s", flowring_session_error(worker->session));
    return status == FLOWRING_OK;
}

/* ---- Puts ---- */

static size_t roll_size(void) {
    if (plan.content_bytes_max > FLOWRING_WHOLE_BYTES_MAX && roll_one_in(40 * plan.commit_size_max))
        return roll_between(FLOWRING_WHOLE_BYTES_MAX - 1, plan.content_bytes_max);
    size_t size_max = MIN(plan.content_bytes_max, roll_one_in(8) ? 64 * KIB : 2 * KIB);
    return roll_one_in(32) ? 0 : roll_magnitude(16, size_max);
}

static bool stream_in(struct worker *worker, const struct item *item) {
    for (size_t offset = 0; offset < item->size;) {
        struct flowring_slice part = item_content(item, offset);
        if (!worker_succeeds(worker, flowring_put_write(worker->session, part, 5 * TIMEOUT_MS)))
            return false;
        offset += part.size;
    }
    return worker_succeeds(worker, flowring_put_end(worker->session));
}

bool worker_put(struct worker *worker, size_t queue, uint64_t line) {
    struct item *item = allocate(sizeof *item);
    *item = (struct item){.serial = audit_next_serial(),
                          .queue = queue,
                          .line = line,
                          .commit = worker->commit,
                          .taken_serials = worker->taken_serials};
    item->key = (char)roll_between('a', 'a' + KEY_COUNT - 1);
    item->size = roll_size();
    audit_put(item);
    trace("puts %" PRIu64 " into %s: key %c, %zu bytes, line %" PRId64, item->serial, QUEUE_NAMES[queue],
          item->key, item->size, (int64_t)line);

    const struct flowring_attribute attributes[] = {
        {flowring_text("serial"), {&item->serial, sizeof item->serial}},
        {flowring_text("key"), {&item->key, 1}}};
    struct flowring_queue *target = worker->host->queues[queue];
    struct flowring_slice content = item_content(item, 0);
    bool streams = content.size < item->size || roll_one_in(16);
    enum flowring_status status =
        streams
            ? flowring_put_begin(worker->session, target, attributes, COUNT_OF(attributes), TIMEOUT_MS)
            : flowring_put(worker->session, target, attributes, COUNT_OF(attributes), content, TIMEOUT_MS);
    feats.puts_pushed_back += status == FLOWRING_FULL;
    return worker_succeeds(worker, status) && (!streams || stream_in(worker, item));
}

/* To the audit it is a new item, so the transfer changes its serial. */
bool worker_transfer(struct worker *worker, size_t queue, const struct item *taken) {
    struct item *item = allocate(sizeof *item);
    *item = (struct item){audit_next_serial(),
                          queue,
                          taken->key,
                          taken->size,
                          .origin = taken,
                          .line = NO_LINE,
                          .commit = worker->commit,
                          .taken_serials = worker->taken_serials,
                          .id = taken->id};
    audit_put(item);
    trace("transfers %" PRIu64 " into %s as %" PRIu64, taken->serial, QUEUE_NAMES[queue], item->serial);
    const struct flowring_attribute change = {flowring_text("serial"), {&item->serial, sizeof item->serial}};
    feats.transfers++;
    return worker_succeeds(
        worker, flowring_transfer(worker->session, worker->host->queues[queue], &change, 1, TIMEOUT_MS));
}

/* ---- Commits ---- */

static void open_commit(struct worker *worker) {
    worker->commit = allocate(sizeof *worker->commit);
    worker->commit->number = ++worker->log->last_number;
    list_init(&worker->commit->entry);
}

static void decide(struct worker *worker, struct commit *commit, enum outcome outcome) {
    trace("worker %zu's commit %" PRIu64 " is %s", worker->kind, commit->number,
          outcome == DONE ? "done" : "undone");
    commit->outcome = outcome;
    list_remove(&commit->entry);
    if (outcome == DONE)
        worker->log->last_done_number = commit->number;
}

void worker_roll_back(struct worker *worker) {
    decide(worker, worker->commit, UNDONE);
    flowring_rollback(worker->session);
    open_commit(worker);
}

bool worker_await(struct worker *worker) {
    bool all_are_done = true;
    LIST_EACH_SAFE (commit, &worker->log->unknown, struct commit, entry) {
        enum flowring_status status = flowring_await(worker->session, commit->ticket, FLOWRING_FOREVER);
        all_are_done &= worker_succeeds(worker, status);
        if (worker->is_over)
            return false;
        if (status == FLOWRING_OK && commit->is_doomed)
            fail("a commit has happened on a node that had been taken over");
        decide(worker, commit, status == FLOWRING_OK ? DONE : UNDONE);
    }
    return all_are_done;
}

bool worker_commit(struct worker *worker) {
    struct commit *commit = worker->commit;
    struct flowring_slice number = {&commit->number, sizeof commit->number};
    if (worker->log->is_kept)
        worker_succeeds(worker, flowring_state_set(worker->session, FLOWRING_LOCAL_STATE,
                                                   STATE_KEYS[worker->kind], number));

    trace("worker %zu begins commit %" PRIu64, worker->kind, commit->number);
    commit->outcome = UNKNOWN;
    commit->is_doomed |= worker->host->is_zombie && (commit->has_work || worker->log->is_kept);
    list_append(&worker->log->unknown, &commit->entry);
    bool has_begun =
        worker_succeeds(worker, flowring_commit_async(worker->session, &commit->ticket, TIMEOUT_MS));
    if (!has_begun && !worker->is_over) {
        worker_roll_back(worker);
        return false;
    }
    open_commit(worker);
    return has_begun && (roll_one_in(2) || worker_await(worker));
}

/* ---- The thread ---- */

/* State is part of a commit, so it says which of the last run's commits happened. */
static void recall_commits(struct worker *worker) {
    struct commit_log *log = worker->log;
    struct flowring_slice value;
    uint64_t number = 0;
    if (!log->is_kept) {
        list_init(&log->unknown);
        return;
    }
    if (!worker_succeeds(worker, flowring_state_get(worker->session, FLOWRING_LOCAL_STATE,
                                                    STATE_KEYS[worker->kind], &value, FLOWRING_FOREVER)))
        return;
    if (value.data != NULL)
        memcpy(&number, value.data, sizeof number);
    bool is_new = value.data == NULL && worker->host->may_be_new &&
                  feats.machines_lost + feats.stand_ins_opened + feats.backups_made_good > 0;
    bool is_doubted = (worker->host->may_be_new || state_was_lost()) &&
                      flowring_state_is_stale(worker->session, STATE_KEYS[worker->kind]);
    if (is_new || is_doubted) {
        list_init(&log->unknown);
        log->last_done_number = 0;
    }
    if (number < log->last_done_number)
        fail("the %s's state has gone back from commit %" PRIu64 " to %" PRIu64, STATE_KEYS[worker->kind],
             log->last_done_number, number);
    LIST_EACH_SAFE (commit, &log->unknown, struct commit, entry) {
        decide(worker, commit, commit->number <= number ? DONE : UNDONE);
        feats.commits_resolved_by_state++;
    }
}

static void *run(void *argument) {
    struct worker *worker = argument;
    void (*turn)(struct worker *) = worker->kind == PRODUCER   ? produce
                                    : worker->kind == SOURCE   ? read_input
                                    : worker->kind == OPERATOR ? operate
                                                               : consume;
    ASSERT(flowring_session_create(worker->host->node, &worker->session, NULL) == FLOWRING_OK);
    recall_commits(worker);
    open_commit(worker);
    while (!worker->is_over && !worker->host->must_close)
        turn(worker);
    flowring_session_destroy(worker->session);
    return NULL;
}

struct fiber *worker_start(struct host *host, size_t kind) {
    struct worker *worker = allocate(sizeof *worker);
    *worker = (struct worker){.host = host, .kind = kind, .log = &host->logs[kind]};
    return fiber_start(host->machine, run, worker);
}
