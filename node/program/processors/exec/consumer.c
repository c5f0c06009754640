/* An exec processor with `from`: feeds the command chunk after chunk, and acts on the verdict on each
 * failure. */
#include "node/program/base/clock.h"
#include "node/program/processors/exec/runner.h"
#include "node/program/processors/exec/verdict.h"
#include "node/program/processors/set_aside.h"
#include "node/program/processors/sink.h"

#include <sys/wait.h>
#include <sysexits.h>

#define FATAL_REASON "the node ended while the command was running on it"

enum {
    CHUNK_BYTES = 1024 * 1024,
    SKIPPED_BYTES_MAX = 32 * 1024 * 1024,
    KEPT_OVERHEAD_BYTES = 256,
    LOAD_TIMEOUT_MS = 200,
    HASTY_FAILURES_MAX = 1000,
};

struct consumer {
    struct sink sink;
    struct runner runner;
    const struct flowring_flowfile *last; /* Of the chunk. */

    struct verdict verdict;
    struct failure reason;     /* Why the suspect last failed. */
    struct failure misreading; /* Of the last run's output. */
    uint64_t failed_ns;
    uint64_t fatal_count; /* Of the suspect's attempts in a row that the node did not survive. */
    bool has_run;
    uint64_t hasty_count; /* Set aside in a row. */

    ARRAY(struct flowring_flowfile *) skipped; /* What comes before the witness. */
    uint64_t due_ns;                           /* When to give up waiting for that. */
};

static struct consumer *consumer_of(struct sink *sink) {
    return CONTAINER_OF(sink, struct consumer, sink);
}

static uint64_t count_waiting(const struct consumer *consumer) {
    struct flowring_queue_status status = {.size = sizeof status};

    flowring_queue_status_get(consumer->sink.queue, &status);
    return status.queued_count;
}

/* ---- The suspicion, as state -------------------------------------------------------------------- */

static void encode_suspicion(struct encoder *state, const struct suspicion *suspicion, uint64_t fatal_count) {
    if (suspicion->count == 0 && suspicion->unproven_count == 0)
        return;
    record_add_number(state, suspicion->first_id.high);
    record_add_number(state, suspicion->first_id.low);
    record_add_number(state, suspicion->count);
    record_add_number(state, suspicion->attempt_count);
    record_add_number(state, suspicion->unproven_count);
    record_add_number(state, fatal_count);
}

static bool store_suspicion(struct consumer *consumer, struct suspicion suspicion, uint64_t fatal_count) {
    encode_suspicion(sink_begin_intent(&consumer->sink), &suspicion, fatal_count);
    return sink_commit_intent(&consumer->sink);
}

static bool recover(struct sink *sink, struct record_reader *saved) {
    struct consumer *consumer = consumer_of(sink);
    struct suspicion stored = {.first_id.high = record_number(saved)};

    stored.first_id.low = record_number(saved);
    stored.count = record_number(saved);
    stored.attempt_count = record_number(saved);
    stored.unproven_count = record_number(saved);
    consumer->fatal_count = record_number(saved);
    if (sink->is_undoing || consumer->runner.config->failure.name == NULL)
        return true;
    consumer->failed_ns = monotonic_ns();
    verdict_resume(&consumer->verdict, stored, consumer->fatal_count > MAX(consumer->verdict.retries, 1),
                   consumer->failed_ns);
    fail(&consumer->reason, "%s",
         consumer->fatal_count > 0 ? FATAL_REASON : "the command failed on it before a restart");
    return true;
}

/* ---- Before a chunk ----------------------------------------------------------------------------- */

static bool await_pause(struct consumer *consumer) {
    struct processor *processor = consumer->sink.processor;

    for (uint64_t pause_ns; (pause_ns = verdict_pause_ns(&consumer->verdict, count_waiting(consumer),
                                                         consumer->failed_ns)) > 0;) {
        int wait_ms = timeout_until(consumer->failed_ns + pause_ns, monotonic_ns());
        if (wait_ms == 0)
            break;
        if (processor_wait(processor, -1, MIN(wait_ms, LOAD_TIMEOUT_MS)) == WAIT_STOP)
            return false;
    }
    return true;
}

static void release_skipped(struct consumer *consumer, size_t kept_count) {
    while (consumer->skipped.count > kept_count)
        flowring_release(consumer->skipped.items[--consumer->skipped.count]);
}

/* The intent's session holds them, so that the chunk's own take gets the next. */
static bool skip_to_witness(struct consumer *consumer) {
    struct sink *sink = &consumer->sink;
    struct flowring_session *session = sink->intent_session;
    uint64_t wanted_count = MIN(MAX(consumer->verdict.witness_place, 1) + 1, count_waiting(consumer));
    enum flowring_status status = FLOWRING_OK;
    uint64_t bytes = 0;

    while (status == FLOWRING_OK && consumer->skipped.count < wanted_count &&
           (bytes < SKIPPED_BYTES_MAX || consumer->skipped.count < 2)) {
        status = flowring_take(session, sink->queue, wanted_count - consumer->skipped.count, LOAD_TIMEOUT_MS);
        for (const struct flowring_flowfile *next;
             status == FLOWRING_OK && (next = flowring_next(session)) != NULL;) {
            bytes += next->content.size + KEPT_OVERHEAD_BYTES;
            if (!ARRAY_RESERVE(&consumer->skipped, consumer->skipped.count + 1))
                return fail(&sink->processor->failure, "out of memory");
            status = flowring_keep(session, &consumer->skipped.items[consumer->skipped.count]);
            consumer->skipped.count += status == FLOWRING_OK;
        }
    }
    flowring_rollback(session);
    release_skipped(consumer, verdict_place_witness(&consumer->verdict, consumer->skipped.count));
    consumer->due_ns = monotonic_ns() + SECOND_NS;
    return status == FLOWRING_AGAIN || processor_check(sink->processor, session, status);
}

static bool plan(struct sink *sink) {
    struct consumer *consumer = consumer_of(sink);
    struct verdict *verdict = &consumer->verdict;

    release_skipped(consumer, 0);
    chunk_clear(&consumer->runner.chunk);
    if (!runner_rest(&consumer->runner) || (verdict->step == STEP_WITNESS && !skip_to_witness(consumer)))
        return false;
    sink->count_max = consumer->runner.config->input_split == SPLIT_FILES ? 1 : verdict_count_max(verdict);
    return verdict_holds_suspect(verdict) || await_pause(consumer);
}

/* Another consumer may have got the witness first. */
static int due_in_ms(struct sink *sink) {
    const struct consumer *consumer = consumer_of(sink);

    return consumer->verdict.step == STEP_WITNESS ? timeout_until(consumer->due_ns, monotonic_ns()) : -1;
}

static bool belongs(struct sink *sink, const struct flowring_flowfile *flowfile) {
    return chunk_admits(&consumer_of(sink)->runner.chunk, flowfile);
}

static bool add(struct sink *sink, const struct flowring_flowfile *flowfile) {
    struct consumer *consumer = consumer_of(sink);
    struct runner *runner = &consumer->runner;

    consumer->last = flowfile;
    sink->chunk_is_full = !chunk_add(&runner->chunk, flowfile, runner->config->input_split == SPLIT_LINES);
    return true;
}

/* ---- A chunk ------------------------------------------------------------------------------------ */

static enum outcome outcome_of(const struct ending *ending) {
    int status =
        !ending->has_timed_out && WIFEXITED(ending->wait_status) ? WEXITSTATUS(ending->wait_status) : -1;

    if (status == EX_TEMPFAIL || status == EXIT_CANNOT_RUN || status == EXIT_NOT_FOUND)
        return OUTCOME_OUTAGE;
    return status == 0 ? OUTCOME_SUCCESS : status == EX_DATAERR ? OUTCOME_BAD_DATA : OUTCOME_FAILURE;
}

static bool put_aside(struct consumer *consumer) {
    struct sink *sink = &consumer->sink;

    if (consumer->verdict.is_hasty && ++consumer->hasty_count > HASTY_FAILURES_MAX)
        return fail(&sink->processor->failure,
                    "%s; it has failed on %d flowfiles in a row, so check the command",
                    consumer->reason.message, HASTY_FAILURES_MAX);
    if (!set_aside(sink->processor, consumer->last, &consumer->runner.config->failure,
                   consumer->reason.message, consumer->verdict.suspicion.attempt_count))
        return false;
    sink->fate = CHUNK_SET_ASIDE;
    consumer->fatal_count = 0;
    verdict_note_set_aside(&consumer->verdict, monotonic_ns());
    return true;
}

/* Output that cannot be split fails the run, as an exit status does, since one flowfile may be the cause. */
static bool excuse_misreading(struct consumer *consumer) {
    struct processor *processor = consumer->sink.processor;

    if (!processor->has_misread || consumer->runner.config->failure.name == NULL)
        return false;
    consumer->misreading = processor->failure;
    processor->failure = (struct failure){""};
    processor->has_misread = false;
    return true;
}

/*
 * A run may end the node, as by using all of its memory. So where there is cause to think so, it is stored as
 * a failure before it begins. A node that stops cleanly takes that back.
 */
static bool run_warily(struct consumer *consumer) {
    struct verdict *verdict = &consumer->verdict;
    const struct chunk *chunk = &consumer->runner.chunk;
    bool is_wary =
        consumer->runner.config->failure.name != NULL && verdict->step == STEP_RUN && !verdict->is_down &&
        (verdict->suspicion.count > 0 || (chunk->marks & FLOWRING_POSSIBLY_SEEN && !consumer->has_run));

    if (is_wary && !store_suspicion(consumer, verdict_if_fatal(verdict, chunk->first_id, chunk->count),
                                    chunk->count == 1 ? consumer->fatal_count + 1 : 0))
        return false;
    consumer->has_run = true;
    consumer->misreading = (struct failure){""};
    if (runner_run(&consumer->runner) || excuse_misreading(consumer))
        return true;
    if (is_wary)
        (void)store_suspicion(consumer, verdict->suspicion, consumer->fatal_count); /* It fails anyway. */
    return false;
}

/* A run of `flowring run` that may set nothing aside ends with the first failure. */
static bool note_failure(struct consumer *consumer, enum outcome outcome, bool is_witness) {
    struct processor *processor = consumer->sink.processor;
    struct failure reason = consumer->misreading;

    if (!has_failed(&reason))
        runner_explain(&consumer->runner, &reason);
    if (consumer->runner.config->failure.name == NULL ||
        (consumer->verdict.is_hasty && outcome == OUTCOME_OUTAGE))
        return fail(&processor->failure, "%s; that input is kept until it exits with 0", reason.message);
    health_note_failure(processor->health, reason.message, false);
    if (!is_witness)
        consumer->reason = reason;
    consumer->failed_ns = monotonic_ns();
    consumer->sink.fate = CHUNK_GIVEN_BACK;
    return store_suspicion(consumer, consumer->verdict.suspicion, 0);
}

static bool try_chunk(struct consumer *consumer) {
    const struct chunk *chunk = &consumer->runner.chunk;
    bool is_witness = consumer->verdict.step == STEP_WITNESS;
    struct trial trial = {chunk->first_id, chunk->count, chunk->marks & FLOWRING_POSSIBLY_SEEN,
                          .started_ns = monotonic_ns()};

    if (!run_warily(consumer))
        return false;
    trial.outcome =
        has_failed(&consumer->misreading) ? OUTCOME_FAILURE : outcome_of(&consumer->runner.ending);
    trial.ended_ns = monotonic_ns();
    trial.waiting_count = trial.outcome != OUTCOME_SUCCESS ? count_waiting(consumer) : 0;
    verdict_hear(&consumer->verdict, &trial);
    consumer->fatal_count = 0;
    if (trial.outcome != OUTCOME_SUCCESS)
        return note_failure(consumer, trial.outcome, is_witness);
    consumer->hasty_count = 0;
    return true;
}

static bool prepare(struct sink *sink, struct encoder *state) {
    struct consumer *consumer = consumer_of(sink);
    struct verdict *verdict = &consumer->verdict;

    flowring_take_end(sink->processor->session);
    if (sink->chunk.flowfiles == 0) {
        verdict->step = STEP_RUN;
        sink->fate = CHUNK_GIVEN_BACK;
        return true;
    }
    verdict_meet(verdict, consumer->runner.chunk.first_id);
    if (verdict->suspicion.attempt_count == 0)
        consumer->fatal_count = 0;
    bool is_prepared =
        verdict->step == STEP_SET_ASIDE ? put_aside(consumer) : await_pause(consumer) && try_chunk(consumer);
    encode_suspicion(state, &verdict->suspicion, 0);
    return is_prepared;
}

void exec_consume(struct processor *processor, const struct exec_config *config) {
    static const struct sink_type type = {.chunk_bytes = CHUNK_BYTES,
                                          .linger_ms = 20,
                                          .recover = recover,
                                          .plan = plan,
                                          .belongs = belongs,
                                          .add = add,
                                          .prepare = prepare,
                                          .due_in_ms = due_in_ms};
    struct consumer consumer = {
        .sink = {.type = &type,
                 .processor = processor,
                 .queue = config->from.handle,
                 .mark_advice = "its command finds " DUPLICATE_VARIABLE " set for them"},
        .verdict = {config->retries, .is_hasty = !processor->host->is_long_running}};

    runner_init(&consumer.runner, processor, config);
    sink_run(&consumer.sink);
    release_skipped(&consumer, 0);
    ARRAY_FINI(&consumer.skipped);
    runner_fini(&consumer.runner);
}
