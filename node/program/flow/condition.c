#include "node/program/flow/condition.h"

#include "node/program/base/clock.h"
#include "node/program/base/format.h"
#include "node/program/flow/worker.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

/* One bad flowfile is dealt with sooner, and so raises no alarm. */
#define FAILING_NS (2 * SECOND_NS)

/* How long a processor must go without failing to count as well: with work done, restarted, or just idle. */
#define PROVEN_NS SECOND_NS
#define RESTARTED_NS (5 * SECOND_NS)
#define IDLE_NS (30 * SECOND_NS)

/* What keeps recurring would otherwise push every other bulletin out of the node's list. */
#define BULLETIN_PAUSE_NS (10 * SECOND_NS)
#define REMINDER_NS (300 * SECOND_NS)

static void tell_failure(struct worker *worker, const struct health_notes *notes, uint64_t now_ns) {
    struct worker_condition *condition = &worker->condition;
    const char *message = notes->has_ended ? worker->last_failure.message : notes->last_error.message;
    uint64_t digest = XXH3_64bits(message, strlen(message));
    uint64_t pause_ns = digest == condition->told_digest ? REMINDER_NS
                        : notes->has_ended               ? 0
                                                         : BULLETIN_PAUSE_NS;

    if (condition->told_ns != 0 && now_ns - condition->told_ns < pause_ns)
        return;
    condition->told_digest = digest;
    condition->told_ns = now_ns;
    post_bulletin(worker->host.node, "the processor \"%s\" failed%s: %s", worker->spec->name,
                  notes->has_ended && processor_is_stopping(&worker->processor) ? "" : ", and will try again",
                  message);
}

static void tell_recovery(const struct worker *worker, const char *how) {
    flowring_bulletin_post_as(worker->host.node, FLOWRING_SEVERITY_INFO,
                              text_format("the processor \"%s\" %s", worker->spec->name, how).text);
}

static bool has_progressed(const struct worker *worker, const struct health_notes *notes) {
    return health_progress(&worker->health, notes) > worker->condition.progress_at_failure;
}

/* A source that takes a while to fail, as by a timeout, must outlast the run that failed. */
static uint64_t probation_ns(const struct worker *worker) {
    return RESTARTED_NS + (worker->failed_run_ns < REMINDER_NS ? worker->failed_run_ns : 0);
}

/* A processor whose thread goes on has shown that it works by any success, even one between two failures. */
static bool has_recovered(const struct worker *worker, const struct health_notes *notes, uint64_t now_ns) {
    uint64_t quiet_ns = now_ns - MIN(now_ns, MAX(notes->failed_ns, worker->started_ns));

    if (!worker_is_running(worker) && !worker->has_finished)
        return false;
    if (has_progressed(worker, notes))
        return !notes->has_ended || quiet_ns >= PROVEN_NS;
    return worker->health.busy_ns == 0 &&
           quiet_ns >= (notes->has_ended && worker->processor.is_source ? probation_ns(worker) : IDLE_NS);
}

static void end_failing(struct worker *worker, const struct health_notes *notes, uint64_t now_ns) {
    struct worker_condition *condition = &worker->condition;
    uint64_t failed_for_ns = now_ns - condition->failing_ns;
    bool has_worked = has_progressed(worker, notes);

    condition->failing_ns = 0;
    /* One that has only been busy with a bad flowfile tells of that instead. */
    if (failed_for_ns < FAILING_NS || notes->set_aside_count != condition->set_aside_count_before)
        return;
    tell_recovery(worker, text_format("%s, after %" PRIu64 " failures in %s",
                                      has_worked ? "works again" : "has stopped failing",
                                      condition->failure_count - condition->failure_count_before,
                                      format_duration(failed_for_ns).text)
                              .text);
    condition->told_ns = 0;
}

static void review_failures(struct worker *worker, const struct health_notes *notes, uint64_t now_ns) {
    struct worker_condition *condition = &worker->condition;

    if (condition->failing_ns != 0 && has_recovered(worker, notes, now_ns))
        end_failing(worker, notes, now_ns);
    if (notes->failure_count == condition->failure_count)
        return;
    if (condition->failing_ns == 0) {
        condition->failing_ns = notes->failed_ns;
        condition->failure_count_before = condition->failure_count;
        condition->set_aside_count_before = notes->set_aside_count;
    }
    condition->failure_count = notes->failure_count;
    condition->progress_at_failure = notes->progress_at_failure;
    tell_failure(worker, notes, now_ns);
}

static void review_set_aside(struct worker *worker, const struct health_notes *notes, uint64_t now_ns) {
    struct worker_condition *condition = &worker->condition;
    uint64_t count = notes->set_aside_count - condition->told_set_aside_count;

    if (count == 0 ||
        (condition->told_set_aside_ns != 0 && now_ns - condition->told_set_aside_ns < BULLETIN_PAUSE_NS))
        return;
    condition->told_set_aside_count = notes->set_aside_count;
    condition->told_set_aside_ns = now_ns;
    post_bulletin(worker->host.node,
                  "the processor \"%s\" has set %" PRIu64 " flowfile%s aside in \"%s\"%s %s",
                  worker->spec->name, count, count == 1 ? "" : "s", notes->failure_queue,
                  count == 1 ? ":" : "; for the last,", notes->last_reason.message);
}

/* Returns for how long it has hung, or 0. The node's own trouble already tells of a hang at its files. */
static uint64_t review_hang(struct worker *worker, uint64_t hang_ns, uint64_t now_ns) {
    struct worker_condition *condition = &worker->condition;
    uint64_t overdue_ns = worker->health.overdue_ns;
    uint64_t busy_ns = worker->health.busy_ns;
    bool is_hung = overdue_ns != 0 && busy_ns != 0 && now_ns >= MAX(overdue_ns, busy_ns);

    if (is_hung && !condition->is_hung)
        post_bulletin(worker->host.node,
                      "the command of the processor \"%s\" has run for %s, and may hang; to end such runs "
                      "sooner, set or lower its timeout",
                      worker->spec->name, format_duration(now_ns - busy_ns).text);
    else if (!is_hung && condition->is_hung)
        tell_recovery(worker, "no longer hangs");
    condition->is_hung = is_hung;
    return is_hung ? now_ns - busy_ns : worker->stuck_ns >= hang_ns ? worker->stuck_ns : 0;
}

static double review_rate(struct worker_condition *condition, uint64_t count, uint64_t now_ns) {
    struct rate_sample *samples = condition->samples;
    const struct rate_sample *oldest = &samples[RATE_SAMPLE_COUNT - 1];

    if (now_ns - samples[0].time_ns >= SECOND_NS) {
        memmove(samples + 1, samples, (RATE_SAMPLE_COUNT - 1) * sizeof *samples);
        samples[0] = (struct rate_sample){now_ns, count};
    }
    while (oldest > samples && oldest->time_ns == 0)
        oldest--;
    return (double)(samples[0].count - oldest->count) * (double)SECOND_NS /
           (double)MAX(samples[0].time_ns - oldest->time_ns, 1);
}

struct flowring_processor_status condition_review(struct worker *worker, uint64_t hang_ns) {
    struct worker_condition *condition = &worker->condition;
    struct health_notes notes = health_read(&worker->health);
    uint64_t now_ns = monotonic_ns();
    struct flowring_processor_status status = {.size = sizeof status,
                                               .count = worker->health.done_count,
                                               .failure_count = notes.failure_count,
                                               .set_aside_count = notes.set_aside_count,
                                               .last_error_time_ms = notes.failed_time_ms};

    review_failures(worker, &notes, now_ns);
    review_set_aside(worker, &notes, now_ns);
    if (!worker->is_wanted)
        condition->failing_ns = 0;
    uint64_t hung_ns = review_hang(worker, hang_ns, now_ns);
    uint64_t failing_ns = condition->failing_ns != 0 ? now_ns - condition->failing_ns : 0;

    name_copy(status.name, worker->spec->name);
    snprintf(status.last_error, sizeof status.last_error, "%.255s", notes.last_error.message);
    status.rate = review_rate(condition, status.count, now_ns);
    if (hung_ns > 0 || failing_ns >= FAILING_NS) {
        status.state = hung_ns > 0 ? FLOWRING_PROCESSOR_HUNG : FLOWRING_PROCESSOR_FAILING;
        status.trouble_s = (hung_ns > 0 ? hung_ns : failing_ns) / SECOND_NS;
    } else if (worker_is_running(worker) || failing_ns > 0) {
        status.state = FLOWRING_PROCESSOR_RUNNING;
    } else if (worker->paused_ns != 0) {
        status.state = FLOWRING_PROCESSOR_PAUSED;
    } else {
        status.state = worker->has_finished ? FLOWRING_PROCESSOR_FINISHED : FLOWRING_PROCESSOR_STANDBY;
    }
    return status;
}
