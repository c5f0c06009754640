#include "node/program/processors/exec/verdict.h"

#include "transport/base/basics.h"

#define PAUSE_NS_MIN (200 * MILLISECOND_NS)
#define PAUSE_NS_MAX (10 * SECOND_NS)

/* Where bad flowfiles are common, the usual pauses would hold the good ones up for hours. */
#define COMMON_PAUSE_NS_MIN (5 * MILLISECOND_NS)
#define COMMON_GAP_NS (30 * SECOND_NS)

/* How long the weaker evidence takes, and how recent a success must be to count towards it. */
#define UNPROVEN_NS (5 * SECOND_NS)
#define JUST_BEFORE_NS SECOND_NS

enum { COMMON_COUNT = 3, UNPROVEN_COUNT_MAX = 5, WITNESS_STRIDE = 4, DOUBLINGS_MAX = 20 };

static bool is_alone(const struct verdict *verdict) {
    return verdict->suspicion.count == 1 && verdict->suspicion.attempt_count > 0;
}

static bool is_exhausted(const struct verdict *verdict) {
    return is_alone(verdict) && verdict->suspicion.attempt_count > verdict->retries;
}

size_t verdict_count_max(const struct verdict *verdict) {
    return verdict->suspicion.count > 1 ? verdict->suspicion.count / 2 : verdict->suspicion.count;
}

bool verdict_holds_suspect(const struct verdict *verdict) {
    return is_alone(verdict) && !is_exhausted(verdict) && !verdict->is_down &&
           verdict->retries != RETRIES_FOREVER;
}

uint64_t verdict_pause_ns(const struct verdict *verdict, uint64_t waiting_count, uint64_t failed_ns) {
    if (verdict->step != STEP_RUN || verdict->is_vouched_for || !(is_alone(verdict) || verdict->is_down))
        return 0;
    bool is_common =
        verdict->recent_count >= COMMON_COUNT && failed_ns - verdict->set_aside_ns < COMMON_GAP_NS;
    uint64_t pause_ns = MIN((is_common ? COMMON_PAUSE_NS_MIN : PAUSE_NS_MIN)
                                << MIN(MAX(verdict->failure_count, 1) - 1, DOUBLINGS_MAX),
                            PAUSE_NS_MAX);
    /* The last attempt at one that has no witness is put off, so that a short outage is over by then. */
    if (waiting_count == 1 && verdict->suspicion.attempt_count == verdict->retries && !verdict->is_down)
        pause_ns = MAX(pause_ns, UNPROVEN_NS - MIN(UNPROVEN_NS, failed_ns - verdict->failing_ns));
    return pause_ns;
}

static void forget_suspect(struct verdict *verdict) {
    verdict->suspicion = (struct suspicion){.unproven_count = verdict->suspicion.unproven_count};
    verdict->step = STEP_RUN;
    verdict->is_vouched_for = false;
    verdict->failure_count = verdict->is_down ? verdict->failure_count : 0;
}

void verdict_meet(struct verdict *verdict, struct flowring_id first_id) {
    if (is_alone(verdict) && verdict->step != STEP_WITNESS &&
        !id_equal(first_id, verdict->suspicion.first_id))
        forget_suspect(verdict);
}

struct suspicion verdict_if_fatal(const struct verdict *verdict, struct flowring_id first_id,
                                  uint64_t count) {
    return (struct suspicion){first_id, count, count == 1 ? verdict->suspicion.attempt_count + 1 : 0,
                              verdict->suspicion.unproven_count};
}

static bool has_weaker_evidence(const struct verdict *verdict, const struct trial *trial) {
    uint64_t allowed_count = UNPROVEN_COUNT_MAX - MIN(verdict->suspicion.unproven_count, UNPROVEN_COUNT_MAX);

    return verdict->backlog_count <= MIN(allowed_count, verdict->was_working ? UNPROVEN_COUNT_MAX : 1) &&
           verdict->witness_count + 1 >= trial->waiting_count &&
           (verdict->retries == 0 || trial->ended_ns - verdict->failing_ns >= UNPROVEN_NS);
}

static void hear_success(struct verdict *verdict, const struct trial *trial) {
    struct suspicion *suspicion = &verdict->suspicion;

    suspicion->unproven_count = 0;
    verdict->is_down = false;
    if (verdict->step == STEP_WITNESS) {
        /* An outage may have ended since the suspect was tried. Unless that was a moment ago, it is tried
         * again. */
        verdict->is_vouched_for = verdict->witness_count > 0 || verdict->was_slow;
        verdict->step = verdict->is_vouched_for ? STEP_RUN : STEP_SET_ASIDE;
    } else {
        uint64_t left_count = suspicion->count - MIN(suspicion->count, trial->count);
        forget_suspect(verdict);
        suspicion->count = left_count;
        verdict->witness_place = 0;
    }
    verdict->succeeded_ns = trial->ended_ns;
    verdict->failing_ns = verdict->witness_count = verdict->backlog_count = 0;
}

static void hear_witness_fail(struct verdict *verdict, const struct trial *trial) {
    verdict->witness_count++;
    /* Each time round begins one later, so that in the end every flowfile has been tried. */
    verdict->witness_place =
        verdict->witness_place + 1 < trial->waiting_count && !verdict->was_last_witness
            ? verdict->witness_place * (trial->waiting_count > UNPROVEN_COUNT_MAX ? WITNESS_STRIDE : 1) + 1
            : 1 + ++verdict->round_count % MAX(verdict->witness_place, 1);
    verdict->step = STEP_RUN;
}

void verdict_hear(struct verdict *verdict, const struct trial *trial) {
    if (trial->outcome == OUTCOME_SUCCESS) {
        hear_success(verdict, trial);
        return;
    }
    if (verdict->failing_ns == 0) {
        verdict->failing_ns = trial->ended_ns;
        verdict->was_working =
            trial->was_seen ||
            (verdict->succeeded_ns != 0 && trial->started_ns - verdict->succeeded_ns < JUST_BEFORE_NS);
    }
    verdict->backlog_count = MAX(verdict->backlog_count, trial->waiting_count);
    verdict->is_down = trial->outcome == OUTCOME_OUTAGE;
    if (verdict->step == STEP_WITNESS) {
        hear_witness_fail(verdict, trial);
        return;
    }
    verdict->failure_count += verdict->is_down || trial->count == 1;
    if (verdict->is_down) {
        verdict->is_vouched_for = false;
        return;
    }
    verdict->suspicion = verdict_if_fatal(verdict, trial->first_id, trial->count);
    verdict->was_slow = trial->ended_ns - trial->started_ns > JUST_BEFORE_NS;
    if (!is_exhausted(verdict))
        return;
    bool is_proven = verdict->is_hasty || verdict->is_vouched_for || trial->outcome == OUTCOME_BAD_DATA;
    bool is_likely = !is_proven && has_weaker_evidence(verdict, trial);
    verdict->suspicion.unproven_count += is_likely;
    verdict->step = is_proven || is_likely ? STEP_SET_ASIDE : STEP_WITNESS;
}

uint64_t verdict_place_witness(struct verdict *verdict, uint64_t available_count) {
    verdict->was_last_witness = available_count <= MAX(verdict->witness_place, 1);
    if (available_count < 2) {
        verdict->step = STEP_RUN;
        return 0;
    }
    return verdict->witness_place = MIN(MAX(verdict->witness_place, 1), available_count - 1);
}

void verdict_note_set_aside(struct verdict *verdict, uint64_t now_ns) {
    verdict->recent_count = now_ns - verdict->set_aside_ns < COMMON_GAP_NS ? verdict->recent_count + 1 : 1;
    verdict->set_aside_ns = now_ns;
    verdict->backlog_count -= verdict->backlog_count > 0;
    forget_suspect(verdict);
}

/* One that may be what ends the node must not be run again once its attempts are used up. */
void verdict_resume(struct verdict *verdict, struct suspicion stored, bool was_fatal, uint64_t now_ns) {
    verdict->suspicion = stored;
    verdict->failure_count = stored.attempt_count;
    verdict->failing_ns = stored.count > 0 ? now_ns : 0;
    verdict->was_working = true;
    if (is_exhausted(verdict) && was_fatal)
        verdict->step = STEP_SET_ASIDE;
}
