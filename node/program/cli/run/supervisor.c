/*
 * The source commits how much it has put together with its position, and each sink commits how much it has
 * delivered together with its acks. The run is complete when the source is drained and the two agree. Empty
 * queues alone would prove nothing: they look the same after a loss.
 */
#include "node/program/cli/run/supervisor.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/base/format.h"
#include "node/program/cli/run/display.h"
#include "node/program/cli/run/member.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define JOURNAL_OBSTACLE "a journal was lost or damaged"

enum {
    TURN_MS = 100,
    FUTILE_RESTARTS_MAX = 10, /* Of one node, with nothing delivered anywhere in between. */
    DISK_FULL_PULSES_MAX = 5000 / MEMBER_PULSE_MS,
    EMPTY_PULSES_MAX = 10000 / MEMBER_PULSE_MS,
    STOP_GRACE_MS = 3000,
    FINISH_GRACE_MS = 60000, /* After success there is time for the sinks to check their output. */
};

struct supervised {
    struct child child;
    bool has_recovered; /* This process has reported its sink's totals. */
    bool ever_recovered;
    struct totals failed;

    /*
     * Each counts from the last delivery anywhere. Pulses are counted, since a clock runs on during Ctrl-Z.
     */
    int restarts;
    int disk_full_pulses;
    int empty_pulses;
};

struct supervisor {
    struct run *run;
    struct run_outcome *outcome;
    struct supervised nodes[RUN_NODES_MAX];
    size_t node_count;
    int signals;
    int output_lock;
    struct progress_bar progress;

    struct totals delivered;
    struct totals input; /* Known once it is drained. */
    bool drained;
    bool stopping;
};

static sigset_t stop_signals(void) {
    struct sigaction hangup;
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* As under nohup. */
        sigaddset(&set, SIGHUP);
    return set;
}

bool supervisor_hold_signals(struct run *run) {
    sigset_t set = stop_signals();
    return sigprocmask(SIG_BLOCK, &set, NULL) == 0 || fail_errno(&run->failure, "cannot block signals");
}

static void start_node(struct supervisor *supervisor, size_t index) {
    struct member_brief brief = {supervisor->run, index, supervisor->output_lock};

    if (!child_start(&supervisor->nodes[index].child, member_main, &brief))
        fail_errno(&supervisor->run->failure, "cannot start %s", node_id_of(index).text);
}

/* ---- What the nodes report ---------------------------------------------------------------------- */

static void forget_stalls(struct supervisor *supervisor) {
    for (size_t index = 0; index < supervisor->node_count; index++)
        supervisor->nodes[index].disk_full_pulses = supervisor->nodes[index].empty_pulses = 0;
}

/* What was set aside counts as delivered, once that is in its file. */
static void add_up(struct supervisor *supervisor) {
    struct run_outcome *outcome = supervisor->outcome;

    outcome->failed = (struct totals){0};
    for (size_t index = 0; index < supervisor->node_count; index++)
        totals_add(&outcome->failed, supervisor->nodes[index].failed);
    supervisor->delivered = outcome->failed;
    for (size_t index = 0; index < supervisor->node_count; index++)
        totals_add(&supervisor->delivered, outcome->shares[index]);
    forget_stalls(supervisor);
}

static void hear_delivered(struct supervisor *supervisor, size_t index, struct totals share) {
    struct supervised *node = &supervisor->nodes[index];
    struct run_outcome *outcome = supervisor->outcome;
    bool has_progressed = share.flowfiles > outcome->shares[index].flowfiles;

    if (!node->ever_recovered)
        totals_add(&outcome->resumed, share);
    node->has_recovered = node->ever_recovered = outcome->any_node_started = true;
    outcome->shares[index] = share;
    for (size_t other = 0; has_progressed && other < supervisor->node_count; other++)
        supervisor->nodes[other].restarts = 0;
    add_up(supervisor);
}

static void hear_pulse(struct supervisor *supervisor, size_t index, const struct report *pulse) {
    struct supervised *node = &supervisor->nodes[index];

    if (pulse->running_command)
        forget_stalls(supervisor);
    node->empty_pulses = supervisor->drained && !pulse->holds_flowfiles ? node->empty_pulses + 1 : 0;
    /* A node that retries may seem to have room for a moment, so only a delivery resets this. */
    node->disk_full_pulses += pulse->disk_full;
    if (node->disk_full_pulses > DISK_FULL_PULSES_MAX)
        fail(&supervisor->run->failure, "no space is left on the disk that holds %s; free some there",
             supervisor->run->work.name_for_user);
}

static void hear(struct supervisor *supervisor, size_t index, const struct report *report) {
    switch (report->kind) {
    case REPORT_DELIVERED:
        hear_delivered(supervisor, index, report->totals);
        break;
    case REPORT_SET_ASIDE:
        supervisor->nodes[index].failed = report->totals;
        add_up(supervisor);
        break;
    case REPORT_DRAINED:
        supervisor->drained = true;
        supervisor->input = report->totals;
        break;
    case REPORT_PULSE:
        hear_pulse(supervisor, index, report);
        break;
    case REPORT_BULLETIN:
        if (!supervisor->stopping) {
            display_erase_progress();
            complain("%s: %s", node_id_of(index).text, report->message);
        }
        break;
    case REPORT_FAILED:
        if (report->has_misread)
            supervisor->outcome->obstacle = "a run cannot change how it splits its input";
        if (report->met_duplicate)
            supervisor->outcome->obstacle = JOURNAL_OBSTACLE;
        fail(&supervisor->run->failure, "%s: %s", node_id_of(index).text, report->message);
        break;
    }
}

static void handle_death(struct supervisor *supervisor, size_t index) {
    struct supervised *node = &supervisor->nodes[index];
    struct failure *failure = &supervisor->run->failure;
    int wait_status = child_stop(&node->child, STOP_GRACE_MS);
    struct long_text fate = child_fate(wait_status);
    struct node_id id = node_id_of(index);

    /* Being killed is survived. A node that exits with an error by itself would only do so again. */
    if (WIFEXITED(wait_status) && (!supervisor->stopping || WEXITSTATUS(wait_status) != 0))
        fail(failure, "%s %s", id.text, fate.text);
    if (supervisor->stopping || has_failed(failure))
        return;
    node->has_recovered = false;
    forget_stalls(supervisor);
    if (run_has_durability(supervisor->run, "memory")) {
        fail(failure,
             "%s %s, and what it held in memory is lost; --durability sync or buffered survives that",
             id.text, fate.text);
    } else if (++node->restarts > FUTILE_RESTARTS_MAX) {
        fail(failure, "%s keeps dying, and last %s; look for the cause in the system log", id.text,
             fate.text);
    } else {
        display_erase_progress();
        complain("%s %s; restarting it", id.text, fate.text);
        start_node(supervisor, index);
    }
}

/* ---- The loop ----------------------------------------------------------------------------------- */

/* Handles what comes within one turn. Returns false if there is nothing left to wait for. */
static bool take_turn(struct supervisor *supervisor) {
    struct pollfd watched[RUN_NODES_MAX + 1];
    size_t count = supervisor->node_count;
    bool any_alive = false;
    struct report report;

    for (size_t index = 0; index < count; index++) {
        const struct child *child = &supervisor->nodes[index].child;
        watched[index] = (struct pollfd){.fd = child->pid != 0 ? child->channel : -1, .events = POLLIN};
        any_alive |= child->pid != 0;
    }
    watched[count] = (struct pollfd){.fd = supervisor->stopping ? -1 : supervisor->signals, .events = POLLIN};
    if (!any_alive)
        return false;
    if (TEMP_FAILURE_RETRY(poll(watched, count + 1, TURN_MS)) < 0)
        return fail_errno(&supervisor->run->failure, "cannot wait for the nodes");
    if (watched[count].revents != 0)
        fail(&supervisor->run->failure, "interrupted");

    for (size_t index = 0; index < count; index++) {
        if (watched[index].revents == 0)
            continue;
        if (channel_receive(watched[index].fd, &report, sizeof report, -1) == CHANNEL_MESSAGE)
            hear(supervisor, index, &report);
        else
            handle_death(supervisor, index);
    }
    return true;
}

static bool has_delivered_all(const struct supervisor *supervisor) {
    return supervisor->drained && supervisor->delivered.flowfiles == supervisor->input.flowfiles &&
           supervisor->delivered.bytes == supervisor->input.bytes;
}

/* Returns whether the run is over, for better or worse. */
static bool take_stock(struct supervisor *supervisor) {
    struct totals delivered = supervisor->delivered;
    struct totals input = supervisor->input;
    int empty_pulses = EMPTY_PULSES_MAX;

    for (size_t index = 0; index < supervisor->node_count; index++) {
        if (!supervisor->drained || !supervisor->nodes[index].has_recovered)
            return false;
        empty_pulses = MIN(empty_pulses, supervisor->nodes[index].empty_pulses);
    }
    if (has_delivered_all(supervisor))
        return true;
    if (empty_pulses < EMPTY_PULSES_MAX && delivered.flowfiles < input.flowfiles)
        return false;
    supervisor->outcome->obstacle = JOURNAL_OBSTACLE;
    fail(&supervisor->run->failure, "%s flowfiles were read but %s were delivered, and no more are queued",
         format_count(input.flowfiles).text, format_count(delivered.flowfiles).text);
    return true;
}

static void stop_nodes(struct supervisor *supervisor) {
    uint64_t grace_ms = has_failed(&supervisor->run->failure) ? STOP_GRACE_MS : FINISH_GRACE_MS;
    uint64_t deadline_ns = monotonic_ns() + grace_ms * MILLISECOND_NS;

    supervisor->stopping = true;
    for (size_t index = 0; index < supervisor->node_count; index++)
        if (supervisor->nodes[index].child.pid != 0)
            (void)channel_send(supervisor->nodes[index].child.channel, "", 1); /* It may be gone already. */
    while (monotonic_ns() < deadline_ns && take_turn(supervisor))
        continue;
    for (size_t index = 0; index < supervisor->node_count; index++)
        child_stop(&supervisor->nodes[index].child, 0);
}

bool supervise(struct run *run, struct run_outcome *outcome) {
    sigset_t signals = stop_signals();
    struct supervisor supervisor = {.run = run,
                                    .outcome = outcome,
                                    .node_count = run->options.nodes,
                                    .signals = signalfd(-1, &signals, SFD_CLOEXEC),
                                    .output_lock = memfd_create("output lock", MFD_CLOEXEC),
                                    .progress = {.started_ns = monotonic_ns()}};

    if (supervisor.signals < 0 || supervisor.output_lock < 0)
        fail_errno(&run->failure, "cannot start the nodes");
    for (size_t index = 0; index < supervisor.node_count && !has_failed(&run->failure); index++)
        start_node(&supervisor, index);
    while (!has_failed(&run->failure) && take_turn(&supervisor) && !take_stock(&supervisor))
        display_progress(&supervisor.progress, run, supervisor.delivered, outcome->resumed);
    ASSERT(has_failed(&run->failure) || has_delivered_all(&supervisor), "a run never succeeds short of data");
    stop_nodes(&supervisor);
    display_erase_progress();

    close_fd(&supervisor.signals);
    close_fd(&supervisor.output_lock);
    return !has_failed(&run->failure);
}
