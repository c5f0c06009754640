#include "node/program/processors/exec/runner.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* A run counts as hung once it has taken this long, and so many times as long as any good one lately. */
#define HANG_NS_MIN (10 * SECOND_NS)
#define POLL_NS_MAX (60 * SECOND_NS) /* A poll gets its period, up to this. */
enum { PACE_ALLOWANCE = 4, CUT_NAME_BYTES = 32 * 1024 };

void runner_init(struct runner *runner, struct processor *processor, const struct exec_config *config) {
    *runner = (struct runner){.processor = processor,
                              .config = config,
                              .janitor = {.channel = -1},
                              .output = {.directory = processor->host->data_dir, .fd = -1}};
}

void runner_fini(struct runner *runner) {
    (void)runner_rest(runner);
    janitor_stop(&runner->janitor);
    chunk_fini(&runner->chunk);
    free(runner->splitter);
}

static bool cannot_spool(const struct runner *runner) {
    return fail_errno(&runner->processor->failure, "cannot hold the input or output of %s in %s",
                      runner->config->label, runner->processor->host->data_dir);
}

static bool is_out_of_room(int cause) {
    return cause == ENOSPC || cause == EDQUOT;
}

/* ---- Input -------------------------------------------------------------------------------------- */

static bool feed(void *context, struct flowring_slice *piece) {
    struct runner *runner = context;
    return chunk_feed(&runner->chunk, runner->processor, piece);
}

static bool feed_side(void *context, struct flowring_slice *piece) {
    struct runner *runner = context;
    return chunk_describe(&runner->chunk, piece) || fail(&runner->processor->failure, "out of memory");
}

/* Leaves the spool closed if there is no room for the input. */
static bool spool_input(struct runner *runner, struct spool *input) {
    struct flowring_slice piece;

    if (!spool_open(input, chunk_content_bytes(&runner->chunk)))
        return is_out_of_room(errno) || cannot_spool(runner);
    do {
        if (!feed(runner, &piece))
            return false;
        if (!spool_write(input, piece))
            return cannot_spool(runner);
    } while (piece.size > 0);
    return lseek(input->fd, 0, SEEK_SET) == 0 || cannot_spool(runner);
}

/* ---- Output ------------------------------------------------------------------------------------- */

/* Output that is split as CSV has a header of its own. */
static size_t count_inherited(struct chunk *chunk, enum split split) {
    size_t count = 0;

    ARRAY_EACH (attribute, &chunk->shared)
        if (split != SPLIT_CSV || !slice_equal(attribute->name, flowring_text(CSV_HEADER_ATTRIBUTE)))
            chunk->shared.items[count++] = *attribute;
    return chunk->shared.count = count;
}

static bool begin_putting(struct runner *runner) {
    const struct exec_config *config = runner->config;
    struct processor *processor = runner->processor;
    struct flowring_attribute *shared = runner->chunk.shared.items;

    if (runner->splitter == NULL && (runner->splitter = calloc(1, sizeof *runner->splitter)) == NULL)
        return fail(&processor->failure, "out of memory");
    runner->splitter->processor = processor;
    runner->splitter->queue = config->to.handle;
    runner->splitter->format = &config->format;
    runner->is_putting = true;
    if (!splitter_begin(runner->splitter, "what the command printed", "", "", 0))
        return false;
    if (runner->chunk.count > 0 && config->input_split == SPLIT_LINES)
        splitter_ignore_mark(runner->splitter); /* Any line may come first in a chunk. */
    enum flowring_status status =
        splitter_lend_common(runner->splitter, shared, count_inherited(&runner->chunk, config->format.split));
    if (status == FLOWRING_TOO_LARGE) {
        processor_report(processor,
                         "a flowfile's attributes are too large to pass on, so only its filename and "
                         "path are, and those may be cut");
        for (size_t index = CHUNK_FILENAME; index <= CHUNK_PATH; index++)
            shared[index].value.size = MIN(shared[index].value.size, CUT_NAME_BYTES);
        status = splitter_lend_common(runner->splitter, shared, CHUNK_PATH + 1);
    }
    return processor_check(processor, processor->session, status);
}

bool runner_put(struct runner *runner, struct flowring_slice bytes) {
    if (!runner->is_putting && !begin_putting(runner))
        return false;
    for (size_t size; bytes.size > 0;) {
        char *room = splitter_room(runner->splitter, &size);
        size = MIN(size, bytes.size);
        bytes_copy((uint8_t *)room, slice_take(&bytes, size));
        if (!splitter_advance(runner->splitter, size))
            return false;
    }
    return true;
}

static bool put_output(struct runner *runner) {
    const struct spool *output = &runner->output;

    if (!runner->is_putting && !begin_putting(runner))
        return false;
    for (uint64_t offset = 0; offset < output->size;) {
        size_t room_bytes;
        char *room = splitter_room(runner->splitter, &room_bytes);
        ssize_t got = pread(output->fd, room, MIN(room_bytes, output->size - offset), (off_t)offset);
        if (got <= 0)
            return fail_errno(&runner->processor->failure, "cannot read what %s printed",
                              runner->config->label);
        if (processor_is_stopping(runner->processor) || !splitter_advance(runner->splitter, (size_t)got))
            return false;
        offset += (size_t)got;
    }
    return true;
}

/* What is put counts only once it is committed, so it may be put before the program has ended. */
static bool pass_on(struct runner *runner) {
    const struct exec_config *config = runner->config;

    if (runner->output.size == 0)
        return true;
    if (config->to.handle != NULL)
        return put_output(runner);
    return (config->print != NULL ? config->print(config->print_context, runner->output.fd)
                                  : copy_all(runner->output.fd, STDOUT_FILENO)) ||
           fail_errno(&runner->processor->failure, "cannot pass on what %s printed", config->label);
}

static bool collect(void *context, struct flowring_slice bytes) {
    struct runner *runner = context;

    if (runner->output.fd < 0 && !spool_open(&runner->output, 0))
        return cannot_spool(runner);
    if (spool_write(&runner->output, bytes))
        return true;
    if (!is_out_of_room(errno))
        return cannot_spool(runner);
    return pass_on(runner) &&
           ((spool_open(&runner->output, 0) && spool_write(&runner->output, bytes)) || cannot_spool(runner));
}

/* ---- Running ------------------------------------------------------------------------------------ */

static bool start_with(struct runner *runner, struct command *command, const struct encoder *texts) {
    ARRAY(const char *) variables = {0};
    bool is_listed = !texts->failed;

    for (size_t offset = 0; is_listed && offset < texts->size;
         offset += strlen(encoder_text(texts) + offset) + 1)
        is_listed = ARRAY_APPEND(&variables, encoder_text(texts) + offset);
    is_listed = is_listed && ARRAY_APPEND(&variables, NULL);
    command->variables = variables.items;
    bool ended = is_listed ? command_run(runner->processor, command, &runner->ending)
                           : fail(&runner->processor->failure, "out of memory");
    ARRAY_FINI(&variables);
    return ended;
}

bool runner_run_with(struct runner *runner, struct command command) {
    struct processor *processor = runner->processor;
    struct spool input = {.directory = processor->host->data_dir, .fd = -1};
    struct encoder variables = {0};

    if (runner->chunk.has_failed)
        return fail(&processor->failure, "out of memory");
    add_variable(&variables, "FLOWRING_NODE", flowring_text(processor->host->node_id));
    if (runner->state_path != NULL)
        add_variable(&variables, "FLOWRING_STATE", flowring_text(runner->state_path));
    chunk_add_variables(&runner->chunk, &variables);
    runner->is_putting = false;

    bool is_spooled = spool_input(runner, &input);
    command.argv = runner->config->argv;
    command.timeout_ns = runner->config->timeout_ns;
    command.janitor = &runner->janitor;
    command.input = input.fd;
    command.feed = feed;
    command.context = runner;
    bool ended = is_spooled && start_with(runner, &command, &variables);
    spool_close(&input);
    encoder_fini(&variables);
    return ended;
}

/* What a run that failed has printed is shown, but never put. */
bool runner_run(struct runner *runner) {
    struct health *health = runner->processor->health;
    uint64_t started_ns = monotonic_ns();

    health->overdue_ns = started_ns + MAX(MAX(HANG_NS_MIN, MIN(runner->config->every_ns, POLL_NS_MAX)),
                                          PACE_ALLOWANCE * runner->slow_pace_ns);
    health->busy_ns = started_ns;
    bool ended =
        runner_run_with(runner, (struct command){.feed_side = runner->chunk.count > 0 ? feed_side : NULL,
                                                 .collect = collect});
    health->overdue_ns = 0;
    runner->took_ns = monotonic_ns() - started_ns;

    bool is_success = ended && ending_is_success(&runner->ending);
    if (is_success)
        runner->slow_pace_ns = MAX(runner->slow_pace_ns / 2, runner->took_ns);
    ended = ended && ((!is_success && runner->config->to.handle != NULL) || pass_on(runner)) &&
            (!is_success || !runner->is_putting || splitter_end(runner->splitter));
    spool_close(&runner->output);
    runner->processor->has_misread = runner->is_putting && runner->splitter->is_misread;
    return ended;
}

bool runner_rest(struct runner *runner) {
    runner->processor->health->busy_ns = 0;
    return !runner->processor->is_winding_down;
}

void runner_explain(const struct runner *runner, struct failure *reason) {
    const struct ending *ending = &runner->ending;
    bool was_killed = WIFSIGNALED(ending->wait_status);
    int number = was_killed ? WTERMSIG(ending->wait_status) : WEXITSTATUS(ending->wait_status);
    const char *hint = ending->has_timed_out ? "; raise timeout if it needs longer"
                       : !was_killed && (number == EXIT_NOT_FOUND || number == EXIT_CANNOT_RUN)
                           ? ", so check that the program exists and may be run"
                           : "";
    struct long_text how =
        ending->has_timed_out
            ? text_format("ran past its timeout and was ended")
            : text_format("%s %d", was_killed ? "was killed by signal" : "exited with status", number);
    struct entry_name filename = {""};

    if (runner->chunk.count > 0)
        safe_file_name(runner->chunk.shared.items[CHUNK_FILENAME].value, &filename);
    *reason = (struct failure){""};
    fail(reason, "%s %s%s%s%s%s%.200s%s", runner->config->label, how.text,
         runner->chunk.count == 0                     ? ""
         : runner->config->input_split == SPLIT_FILES ? " on "
                                                      : " on lines of ",
         filename.text, hint, ending->last_words[0] != '\0' ? " (it said: " : "", ending->last_words,
         ending->last_words[0] != '\0' ? ")" : "");
}
