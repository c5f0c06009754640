#include "bench/trial.h"

#include "bench/ring.h"
#include "bench/wait.h"
#include "transport/base/error.h"
#include "transport/base/threads.h"

#include <errno.h>
#include <sys/prctl.h>

/* While draining, the counts are asked for often enough to time the period within one part in this many. */
enum { TIMING_PRECISION = 500 };

#define PRODUCER_NAME "producer"

struct producer {
    struct feed feed;
    struct trial *trial;
    pthread_t thread;
    atomic_bool finished; /* Once it is set, the main thread may read the rest. */
    bool failed;
    uint64_t cpu_ns;
    struct flowring_error error; /* It also keeps one thread's feed off the next one's cache line. */
};

struct trial {
    struct trial_plan plan;
    struct trial_dir dir;
    struct receiver_set receivers;
    void *sender;
    struct producer producers[THREADS_MAX];
    struct thread_meter meter;
    struct interval mark; /* The totals since the ends opened, as of the last interval's end. */
};

/* The warm-up, or the measured period. */
struct period {
    uint64_t duration_ns;
    uint64_t interval_ns; /* 0 if nobody watches. */
    uint64_t start_ns;
    uint64_t elapsed_ns;
};

/* ---- Producers ---- */

static void *produce(void *argument) {
    struct producer *producer = argument;
    struct trial *trial = producer->trial;

    /* By default the kernel may wake a sleeper 50 microseconds late, which would count as latency. */
    if (prctl(PR_SET_TIMERSLACK, 1UL) != 0)
        complain("timers stay coarse, which adds to the latency: %s", strerror(errno));
    producer->failed = !trial->plan.peer->send(trial->sender, &producer->feed, &producer->error);
    producer->cpu_ns = thread_cpu_ns();
    producer->finished = true;
    return NULL;
}

/* Gives how many flowfiles were sent in all, or UINT64_MAX while a producer is still at work. */
static bool count_sent(const struct trial *trial, uint64_t *sent, struct flowring_error *error) {
    bool all_finished = true;

    *sent = 0;
    for (size_t index = 0; index < trial->plan.thread_count; index++) {
        const struct producer *producer = &trial->producers[index];
        if (!producer->finished)
            all_finished = false;
        else if (producer->failed)
            return FAIL(error, false, "sender: %s", producer->error.message);
        else
            *sent += producer->feed.sent;
    }
    if (!all_finished)
        *sent = UINT64_MAX;
    return true;
}

/* ---- Intervals ---- */

static struct end_counters read_sender_counters(const struct trial *trial) {
    const struct bench_peer *peer = trial->plan.peer;

    return peer->sender_counters != NULL ? peer->sender_counters(trial->sender) : (struct end_counters){0};
}

/* Gives what has happened since the mark, by the receivers' latest counts, and moves the mark there. */
static struct interval advance_mark(struct trial *trial, uint64_t end_ns, struct end_counters sender) {
    struct interval before = trial->mark;
    struct interval now = {
        .end_ns = end_ns, .wire_bytes_sent = sender.wire_bytes_sent, .retransmits = sender.retransmits};

    for (size_t index = 0; index < trial->receivers.count; index++) {
        now.flowfiles += trial->receivers.entries[index].totals.flowfiles;
        now.bytes += trial->receivers.entries[index].totals.bytes;
    }
    trial->mark = now;
    return (struct interval){.start_ns = before.end_ns,
                             .end_ns = end_ns,
                             .flowfiles = now.flowfiles - before.flowfiles,
                             .bytes = now.bytes - before.bytes,
                             .wire_bytes_sent = now.wire_bytes_sent - before.wire_bytes_sent,
                             .retransmits = now.retransmits - before.retransmits};
}

static bool end_interval(struct trial *trial, uint64_t end_ns, struct end_counters sender,
                         struct flowring_error *error) {
    const struct interval_watcher *watcher = &trial->plan.intervals;
    struct interval interval = advance_mark(trial, end_ns, sender);

    return watcher->watch(watcher->context, &interval, error);
}

/* The one that ends with the sending waits a little, so that a short drain gets no interval of its own. */
static uint64_t interval_due_ns(const struct trial *trial, const struct period *period) {
    if (period->interval_ns == 0)
        return NEVER;
    uint64_t due_ns = (trial->mark.end_ns / period->interval_ns + 1) * period->interval_ns;
    return period->start_ns + due_ns + (due_ns == period->duration_ns ? period->interval_ns / 2 : 0);
}

/* ---- Periods ---- */

static bool disagree(uint64_t sent, uint64_t received, struct flowring_error *error) {
    return FAIL(error, false, "%s flowfiles were sent, but %s received", format_count(sent).text,
                format_count(received).text);
}

static bool watch_until_drained(struct trial *trial, const struct period *period,
                                struct flowring_error *error) {
    uint64_t start_ns = period->start_ns;
    uint64_t end_ns = start_ns + period->duration_ns;
    uint64_t progress_ns = end_ns;
    uint64_t received = 0;
    uint64_t sent = UINT64_MAX;

    for (uint64_t now = start_ns; now < end_ns || received < sent; now = monotonic_ns()) {
        if (now >= interval_due_ns(trial, period) &&
            !end_interval(trial, now - start_ns, read_sender_counters(trial), error))
            return false;

        uint64_t received_before = received;
        uint64_t wait_ns = now < end_ns ? end_ns - now : (now - start_ns) / TIMING_PRECISION;
        uint64_t ask_ns = MIN(now + MIN(wait_ns, TICK_NS), interval_due_ns(trial, period));
        if (!receivers_listen(&trial->receivers, ask_ns, error) || !count_sent(trial, &sent, error) ||
            !receivers_count(&trial->receivers, &received, error))
            return false;
        if (received > received_before && now > progress_ns)
            progress_ns = now;
        if (now > progress_ns + STALL_TIMEOUT_NS)
            return sent != UINT64_MAX
                       ? disagree(sent, received, error)
                       : FAIL(error, false, "the sender is stuck, and nothing has arrived for %s",
                              format_duration(STALL_TIMEOUT_NS).text);
    }
    return true;
}

/* Sends for so long, and then waits until it has all been received. */
static bool run_period(struct trial *trial, struct period *period, struct flowring_error *error) {
    size_t started = 0;
    bool ok = true;

    period->start_ns = monotonic_ns();
    while (ok && started < trial->plan.thread_count) {
        struct producer *producer = &trial->producers[started];
        producer->finished = false;
        feed_start(&producer->feed, period->start_ns, period->start_ns + period->duration_ns);
        int cause = thread_spawn(&producer->thread, produce, producer, PRODUCER_NAME);
        ok = cause == 0 || FAIL(error, false, "cannot start a producer: %s", strerror(cause));
        started += ok;
    }
    ok = ok && watch_until_drained(trial, period, error);
    period->elapsed_ns = monotonic_ns() - period->start_ns;
    if (!ok)
        trial->plan.peer->sender_abort(trial->sender);
    for (size_t index = 0; index < started; index++) {
        trial->producers[index].feed.stopped = !ok;
        pthread_join(trial->producers[index].thread, NULL);
    }
    if (ok && trial->plan.peer->sender_settle != NULL)
        trial->plan.peer->sender_settle(trial->sender);
    return ok;
}

/* ---- The trial ---- */

static void read_thread_times(struct trial *trial, struct trial_outcome *outcome) {
    struct thread_time producers = {.name = PRODUCER_NAME};

    for (size_t index = 0; index < trial->plan.thread_count; index++)
        producers.cpu_ns += trial->producers[index].cpu_ns;
    outcome->sender_threads = thread_meter_read(&trial->meter, producers);
    outcome->receiver_threads = trial->receivers.threads;
    thread_times_sort(&outcome->sender_threads);
    thread_times_sort(&outcome->receiver_threads);
}

/* Replaces each of the outcome's counters by its value now less what it held: called twice, the change. */
static bool take_difference(struct trial *trial, struct end_counters sender, struct trial_outcome *outcome,
                            struct flowring_error *error) {
    uint64_t sent = 0;
    uint64_t received;

    if (!receivers_count_costs(&trial->receivers, &received, error))
        return false;
    for (size_t index = 0; index < trial->plan.thread_count; index++)
        sent += trial->producers[index].feed.sent;
    read_thread_times(trial, outcome);
    outcome->sent = sent - outcome->sent;
    outcome->sender_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - outcome->sender_cpu_ns;
    outcome->sender = (struct end_counters){
        .wire_bytes_sent = sender.wire_bytes_sent - outcome->sender.wire_bytes_sent,
        .wire_bytes_received = sender.wire_bytes_received - outcome->sender.wire_bytes_received,
        .retransmits = sender.retransmits - outcome->sender.retransmits,
        .copied_bytes = sender.copied_bytes - outcome->sender.copied_bytes,
        .wakeups = sender.wakeups - outcome->sender.wakeups,
        .lock_held_ns = sender.lock_held_ns - outcome->sender.lock_held_ns,
    };
    outcome->received = (struct received_totals){0};
    for (size_t index = 0; index < trial->receivers.count; index++) {
        const struct received_totals *totals = &trial->receivers.entries[index].totals;
        struct received_totals *share = &outcome->shares[index];
        *share = (struct received_totals){totals->flowfiles - share->flowfiles, totals->bytes - share->bytes,
                                          totals->cpu_ns - share->cpu_ns,
                                          totals->lock_held_ns - share->lock_held_ns};
        outcome->received.flowfiles += share->flowfiles;
        outcome->received.bytes += share->bytes;
        outcome->received.cpu_ns += share->cpu_ns;
    }
    return sent == received || disagree(sent, received, error);
}

static void note_links(const struct trial *trial, struct trial_outcome *outcome) {
    const struct bench_peer *peer = trial->plan.peer;
    struct flowring_link_status link = {.size = sizeof link};

    for (size_t at = 0; peer->sender_node != NULL &&
                        flowring_link_status_at(peer->sender_node(trial->sender), SENDER_ID, at, &link);
         at++)
        for (size_t index = 0; index < trial->receivers.count; index++)
            if (!link.carries_copy && strcmp(link.peer, trial->receivers.destinations[index].id) == 0)
                snprintf(outcome->links[index].text, sizeof outcome->links[index].text, "%s",
                         link.encrypted ? "tls" : link.link);
    outcome->link = outcome->links[0];
    for (size_t index = 1; index < trial->receivers.count; index++)
        if (strcmp(outcome->links[index].text, outcome->links[0].text) != 0)
            outcome->link = (struct link_name){"mixed"};
}

static bool measure(struct trial *trial, struct trial_outcome *outcome, struct flowring_error *error) {
    const struct trial_plan *plan = &trial->plan;
    struct period warmup = {.duration_ns = plan->warmup_ns};
    struct period measured = {.duration_ns = plan->duration_ns, .interval_ns = plan->intervals.every_ns};

    for (size_t index = 0; index < plan->thread_count; index++) {
        trial->producers[index].trial = trial;
        if (!feed_init(&trial->producers[index].feed, plan, index, error))
            return false;
    }
    if (warmup.duration_ns > 0 && !run_period(trial, &warmup, error))
        return false;
    memset(&outcome->latency_ns, 0, sizeof outcome->latency_ns);

    struct end_counters before = read_sender_counters(trial);
    if (!take_difference(trial, before, outcome, error))
        return false;
    advance_mark(trial, 0, before);
    if (!run_period(trial, &measured, error))
        return false;
    outcome->elapsed_ns = measured.elapsed_ns;
    note_links(trial, outcome);

    struct end_counters after = read_sender_counters(trial);
    return take_difference(trial, after, outcome, error) &&
           (measured.interval_ns == 0 || end_interval(trial, measured.elapsed_ns, after, error));
}

/* It comes before the links, which do not open while a node lacks its second copy. */
static bool await_copies(struct trial *trial, struct flowring_error *error) {
    return !plan_has_two_copies(&trial->plan) ||
           ring_form(&trial->receivers, trial->plan.peer->sender_node(trial->sender), error);
}

static bool await_links(struct trial *trial, struct flowring_error *error) {
    const struct bench_peer *peer = trial->plan.peer;
    uint64_t deadline_ns = monotonic_ns() + STALL_TIMEOUT_NS;

    while (peer->sender_is_linked != NULL && !peer->sender_is_linked(trial->sender, error))
        if (monotonic_ns() >= deadline_ns ||
            !receivers_listen(&trial->receivers, monotonic_ns() + MILLISECOND_NS, error))
            return false;
    return true;
}

static bool open_sender_and_measure(struct trial *trial, struct trial_outcome *outcome,
                                    struct flowring_error *error) {
    const struct bench_peer *peer = trial->plan.peer;

    trial->sender = calloc(1, peer->sender_size);
    if (trial->sender == NULL)
        return FAIL(error, false, "out of memory");
    trial_dir_set_data_dir(&trial->dir, SENDER_ID, &trial->plan.node);
    bool ok = peer->sender_open(trial->sender, &trial->plan, trial->receivers.destinations, error) &&
              await_copies(trial, error) && await_links(trial, error) && measure(trial, outcome, error);
    /* In this order, since a peer may hold slices of the feeds until it closes. */
    peer->sender_close(trial->sender);
    for (size_t index = 0; index < trial->plan.thread_count; index++)
        feed_fini(&trial->producers[index].feed);
    thread_meter_fini(&trial->meter);
    free(trial->sender);
    return ok;
}

bool trial_run(const struct trial_plan *plan, struct trial_outcome *outcome, struct flowring_error *error) {
    struct trial *trial = calloc(1, sizeof *trial);

    if (trial == NULL)
        return FAIL(error, false, "out of memory");
    memset(outcome, 0, sizeof *outcome);
    trial->plan = *plan;
    bool ok = trial_dir_create(&trial->dir, plan->work_dir, error) &&
              (settings_get(&plan->node, "secret-file") != NULL ||
               trial_dir_add_secret(&trial->dir, &trial->plan.node, error)) &&
              receivers_open(&trial->receivers, &trial->plan, &trial->dir, &outcome->latency_ns, error) &&
              open_sender_and_measure(trial, outcome, error);
    ok = receivers_close(&trial->receivers, ok, error) && ok;
    trial_dir_remove(&trial->dir);
    memcpy(outcome->destinations, trial->receivers.destinations, sizeof outcome->destinations);
    free(trial);
    return ok;
}
