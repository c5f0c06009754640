/*
 * An exec processor without `from`. With `every`, a run's output and its cursor are one commit.
 *
 * Without, the output is committed as it comes, along with the cursor as it was just before that was
 * collected. So a cursor is never ahead of the output. It may be behind, by at most what came since an older
 * one was last seen. That much is stored as the overlap, and is marked when a later run prints it again.
 */
#include "node/program/base/clock.h"
#include "node/program/processors/committer.h"
#include "node/program/processors/exec/cursor.h"
#include "node/program/processors/exec/runner.h"

/* A commit waits for a quiet moment, in which a command that prints and then writes its cursor has done both.
 */
#define QUIET_NS (30 * MILLISECOND_NS)
#define COMMIT_DELAY_NS_MAX (250 * MILLISECOND_NS)
#define RECORD_PAUSE_NS SECOND_NS
#define RESTART_PAUSE_NS SECOND_NS

enum { BUSY_TICK_MS = 10, IDLE_TICK_MS = 200 };

/* A cursor, and where it lies in the output of this run. */
struct placed_cursor {
    struct encoder bytes;
    uint64_t after;  /* It was written after so much was printed, */
    uint64_t before; /* and before so much. */
};

struct source {
    struct runner runner;
    struct committer committer;
    struct cursor_file file;

    /* The stored state. Release 0.1.0 has only the first. */
    uint64_t last_run_ns;
    uint64_t overlap;
    struct placed_cursor cursor;

    struct encoder seen;
    struct placed_cursor next; /* Empty, or waits for the records before it to be whole. */
    uint64_t printed;
    uint64_t printed_at_tick;
    uint64_t printed_at_look; /* Before the last look that showed no new cursor. */
    uint64_t printed_ns;
    uint64_t committed;      /* Of the output. */
    uint64_t marked_through; /* Likewise. */
    uint64_t due_ns;         /* Of the next commit, or 0. */
};

static struct source *source_of(void *context) {
    return CONTAINER_OF(context, struct source, runner);
}

static void swap(struct encoder *a, struct encoder *b) {
    struct encoder spare = *a;

    *a = *b;
    *b = spare;
}

/* ---- State -------------------------------------------------------------------------------------- */

static bool load(struct source *source) {
    struct record_reader saved;

    if (!committer_load(&source->committer, &saved))
        return false;
    if (strcmp(record_text(&saved), "exec") != 0)
        saved.rest.size = 0;
    source->last_run_ns = record_number(&saved);
    source->overlap = record_number(&saved);
    encode_raw(encoder_reset(&source->cursor.bytes), saved.rest.data, saved.rest.size);
    return !source->cursor.bytes.failed || fail(&source->runner.processor->failure, "out of memory");
}

static bool commit(struct source *source) {
    struct encoder state = {0};

    record_add_text(&state, "exec");
    record_add_number(&state, source->last_run_ns);
    record_add_number(&state, source->overlap);
    encode_raw(&state, source->cursor.bytes.data, source->cursor.bytes.size);
    bool is_started = committer_start(&source->committer, &state);
    encoder_fini(&state);
    return is_started;
}

static bool begin_run(struct source *source) {
    struct runner *runner = &source->runner;

    chunk_clear(&runner->chunk);
    chunk_name(&runner->chunk, runner->processor->name, ".");
    runner->state_path = source->file.path;
    source->last_run_ns = realtime_ns();
    source->marked_through = source->overlap;
    return cursor_file_create(&source->file, runner->processor, encoder_slice(&source->cursor.bytes));
}

/* For a run that has succeeded, whose cursor is exactly where its output ends. */
static bool end_run(struct source *source) {
    struct processor *processor = source->runner.processor;

    if (source->committed < source->marked_through)
        flowring_mark_commit(processor->session);
    source->overlap = 0;
    if (!cursor_file_read(&source->file, processor, true, &source->cursor.bytes) || !commit(source) ||
        !committer_await(&source->committer))
        return false;
    processor_tell(processor, PROCESSOR_DELIVERED);
    return true;
}

static bool fail_run(const struct source *source, const char *consequence) {
    struct failure reason;

    runner_explain(&source->runner, &reason);
    return fail(&source->runner.processor->failure, "%s%s", reason.message, consequence);
}

/* A last run that lies in the future was by a primary whose clock is ahead: it delays this by one period. */
static bool await_turn(struct source *source, uint64_t period_ns) {
    struct processor *processor = source->runner.processor;

    for (uint64_t awaited_ns = UINT64_MAX; runner_rest(&source->runner) && load(source);) {
        if (source->last_run_ns == awaited_ns) /* Or else another primary has run it meanwhile. */
            return !processor_is_stopping(processor);
        awaited_ns = source->last_run_ns;
        uint64_t now_ns = realtime_ns();
        uint64_t due_ns = monotonic_ns() + period_ns - MIN(period_ns, now_ns - MIN(now_ns, awaited_ns));
        for (int wait_ms; (wait_ms = timeout_until(due_ns, monotonic_ns())) > 0;)
            if (processor_wait(processor, -1, wait_ms) == WAIT_STOP)
                return false;
    }
    return false;
}

static bool run_once(struct source *source) {
    return runner_run(&source->runner) &&
           (ending_is_success(&source->runner.ending)
                ? end_run(source)
                : fail_run(source, "; what it prints counts only if it exits with 0"));
}

/* ---- A command that runs for as long as it likes ------------------------------------------------ */

static bool collect(void *context, struct flowring_slice bytes) {
    struct source *source = source_of(context);

    source->printed += bytes.size;
    source->printed_ns = monotonic_ns();
    return runner_put(&source->runner, bytes);
}

static bool look_at_cursor(void *context) {
    struct source *source = source_of(context);

    return cursor_file_read(&source->file, source->runner.processor, false, &source->seen);
}

static uint64_t split_so_far(const struct source *source) {
    return source->runner.is_putting ? source->runner.splitter->split_offset : 0;
}

/* Returns whether the cursor has moved. */
static bool follow_cursor(struct source *source) {
    struct placed_cursor *next = &source->next;

    if (next->bytes.size == 0 && source->seen.size > 0 &&
        !slice_equal(encoder_slice(&source->seen), encoder_slice(&source->cursor.bytes))) {
        swap(&next->bytes, &source->seen);
        next->after = source->printed_at_look;
        next->before = source->printed;
    } else if (next->bytes.size == 0 && source->seen.size == source->cursor.bytes.size) {
        source->printed_at_look = source->printed_at_tick;
    }
    if (next->bytes.size == 0 || split_so_far(source) < next->before)
        return false;
    swap(&source->cursor.bytes, &next->bytes);
    source->cursor.after = next->after;
    next->bytes.size = 0;
    return true;
}

static bool commit_so_far(struct source *source) {
    uint64_t end = MAX(split_so_far(source), source->marked_through);

    if (source->committed < source->marked_through)
        flowring_mark_commit(source->runner.processor->session);
    source->overlap = source->cursor.bytes.size > 0 ? end - MIN(end, source->cursor.after) : 0;
    source->committed = split_so_far(source);
    source->due_ns = 0;
    return commit(source);
}

static bool is_between_flowfiles(const struct source *source) {
    return !source->runner.is_putting || !source->runner.splitter->streaming;
}

static bool tick(void *context, int *tick_ms) {
    struct source *source = source_of(context);
    struct runner *runner = &source->runner;
    uint64_t now_ns = monotonic_ns();

    if (runner->is_putting && now_ns - source->printed_ns >= RECORD_PAUSE_NS &&
        !splitter_flush(runner->splitter))
        return false;
    bool has_news = follow_cursor(source) || split_so_far(source) > source->committed;
    source->printed_at_tick = source->printed;
    if (has_news && source->due_ns == 0)
        source->due_ns = now_ns + COMMIT_DELAY_NS_MAX;
    bool is_due = source->due_ns != 0 &&
                  (now_ns >= source->due_ns || now_ns - source->printed_ns >= QUIET_NS ||
                   (runner->is_putting &&
                    split_so_far(source) - source->committed >= splitter_commit_bytes(runner->splitter)));
    *tick_ms = source->due_ns != 0 ? BUSY_TICK_MS : IDLE_TICK_MS;
    return !is_due || !is_between_flowfiles(source) || commit_so_far(source);
}

/* However it ends, the whole records that it has printed go on. Returns whether to run it again. */
static bool run_on(struct source *source) {
    struct runner *runner = &source->runner;
    struct processor *processor = runner->processor;

    source->printed = source->printed_at_look = source->printed_at_tick = source->committed = source->due_ns =
        0;
    source->cursor.after = source->next.bytes.size = 0;
    bool ended = runner_run_with(
        runner,
        (struct command){.collect = collect, .before_collecting = look_at_cursor, .after_collecting = tick});
    processor->has_misread = runner->is_putting && runner->splitter->is_misread;
    if (ended && ending_is_success(&runner->ending)) {
        if ((runner->is_putting && !splitter_end(runner->splitter)) || !end_run(source))
            return false;
        if (source->cursor.bytes.size == 0)
            processor_report(processor,
                             "its command has ended and left no cursor, so it is not started again; to "
                             "repeat it, set every");
        return source->cursor.bytes.size > 0;
    }
    if (!processor->deposed && !has_failed(&processor->failure) &&
        (!ended || !runner->is_putting || splitter_flush(runner->splitter)) && is_between_flowfiles(source)) {
        (void)follow_cursor(source);
        (void)(commit_so_far(source) &&
               committer_await(&source->committer)); /* It goes no further either way. */
    }
    return ended && fail_run(source, "");
}

void exec_produce(struct processor *processor, const struct exec_config *config) {
    struct source source = {.committer = {.processor = processor}};

    runner_init(&source.runner, processor, config);
    while (await_turn(&source, config->every_ns > 0 ? config->every_ns : RESTART_PAUSE_NS) &&
           begin_run(&source) && (config->every_ns > 0 ? run_once(&source) : run_on(&source)))
        source.committed = 0;
    cursor_file_remove(&source.file);
    encoder_fini(&source.cursor.bytes);
    encoder_fini(&source.next.bytes);
    encoder_fini(&source.seen);
    runner_fini(&source.runner);
}
