/*
 * The program's standard input is a file that holds the whole chunk before the program starts, and its output
 * is held until it ends. What fits neither memory nor the disk is streamed, so a full disk stops no run.
 */
#include "node/program/processors/exec/exec.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/processors/committer.h"
#include "node/program/processors/exec/command.h"
#include "node/program/processors/exec/spool.h"
#include "node/program/processors/sink.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define MARK_VARIABLE "FLOWRING_POSSIBLE_DUPLICATE"

/* The kernel starts no program with a variable of 128 KiB, and may allow no more for all together. */
enum { CHUNK_BYTES = 1024 * 1024, VARIABLE_BYTES_MAX = 32 * 1024 };

struct feeder {
    struct sink sink;
    const struct exec_config *config;
    struct failure *failure;

    /* The chunk is these three in a row, and feeding uses them up. */
    struct encoder gathered;
    const struct flowring_flowfile *large; /* The last of the chunk, if it comes in pieces. */
    bool lacks_lf;

    struct encoder filename; /* What all of the chunk shares. */
    struct encoder path;
    struct encoder header;
    bool is_marked;

    struct spool output;
    bool is_putting;
    struct splitter *splitter; /* Made when there first is output for `to`. */
};

static bool cannot_spool(const struct feeder *feeder) {
    return fail_errno(feeder->failure, "cannot hold the input or output of %s in %s", feeder->config->label,
                      feeder->sink.processor->host->data_dir);
}

static bool is_out_of_room(int cause) {
    return cause == ENOSPC || cause == EDQUOT;
}

/* ---- Input -------------------------------------------------------------------------------------- */

static bool recover(struct sink *sink, struct record_reader *saved) {
    (void)sink, (void)saved;
    return true;
}

static void hold(struct encoder *buffer, struct flowring_slice value) {
    buffer->size = 0;
    encode_raw(buffer, value.data, value.size);
}

static bool belongs(struct sink *sink, const struct flowring_flowfile *flowfile) {
    const struct feeder *feeder = (struct feeder *)sink;
    return slice_equal(encoder_slice(&feeder->filename), attribute_of(flowfile, "filename")) &&
           slice_equal(encoder_slice(&feeder->path), attribute_of(flowfile, "path")) &&
           slice_equal(encoder_slice(&feeder->header), attribute_of(flowfile, CSV_HEADER_ATTRIBUTE)) &&
           feeder->is_marked == is_possible_duplicate(flowfile);
}

static bool add(struct sink *sink, const struct flowring_flowfile *flowfile) {
    struct feeder *feeder = (struct feeder *)sink;
    bool is_line = feeder->config->input_split == SPLIT_LINES;

    if (sink->chunk.flowfiles == 0) {
        hold(&feeder->filename, attribute_of(flowfile, "filename"));
        hold(&feeder->path, attribute_of(flowfile, "path"));
        hold(&feeder->header, attribute_of(flowfile, CSV_HEADER_ATTRIBUTE));
        feeder->is_marked = is_possible_duplicate(flowfile);
        feeder->gathered.size = 0;
        feeder->large = NULL;
        feeder->lacks_lf = false;
    }
    if (flowfile->size > flowfile->content.size) {
        feeder->large = flowfile;
        feeder->lacks_lf = is_line;
    } else {
        encode_raw(&feeder->gathered, flowfile->content.data, flowfile->content.size);
        encode_raw(&feeder->gathered, "\n", is_line);
    }
    sink->chunk_is_full = !is_line || feeder->large != NULL;
    return true;
}

static bool feed(void *context, struct flowring_slice *piece) {
    struct feeder *feeder = context;
    struct processor *processor = feeder->sink.processor;

    *piece = encoder_slice(&feeder->gathered);
    feeder->gathered.size = 0;
    while (piece->size == 0 && feeder->large != NULL) {
        enum flowring_status status =
            flowring_read(processor->session, feeder->large, piece, FLOWRING_FOREVER);
        if (status == FLOWRING_END)
            feeder->large = NULL;
        else if (!processor_check(processor, processor->session, status) || processor_is_stopping(processor))
            return false;
    }
    if (piece->size == 0 && feeder->lacks_lf) {
        *piece = flowring_text("\n");
        feeder->lacks_lf = false;
    }
    return true;
}

/* Leaves the spool closed if there is no room for the input. */
static bool spool_input(struct feeder *feeder, struct spool *input) {
    uint64_t size =
        feeder->gathered.size + (feeder->large != NULL ? feeder->large->size : 0) + feeder->lacks_lf;
    struct flowring_slice piece;

    if (!spool_open(input, size))
        return is_out_of_room(errno) || cannot_spool(feeder);
    do {
        if (!feed(feeder, &piece))
            return false;
        if (!spool_write(input, piece))
            return cannot_spool(feeder);
    } while (piece.size > 0);
    return lseek(input->fd, 0, SEEK_SET) == 0 || cannot_spool(feeder);
}

/* ---- Output ------------------------------------------------------------------------------------- */

/* The output has the `filename` and `path` of the input, unless they are more than one put can have. */
static bool begin_putting(struct feeder *feeder) {
    const struct exec_config *config = feeder->config;
    struct processor *processor = feeder->sink.processor;
    struct flowring_attribute common[] = {{flowring_text("filename"), encoder_slice(&feeder->filename)},
                                          {flowring_text("path"), encoder_slice(&feeder->path)}};

    if (feeder->splitter == NULL && (feeder->splitter = calloc(1, sizeof *feeder->splitter)) == NULL)
        return fail(feeder->failure, "out of memory");
    feeder->splitter->processor = processor;
    feeder->splitter->queue = config->to.handle;
    feeder->splitter->format = &config->format;
    feeder->is_putting = true;
    if (!splitter_begin(feeder->splitter, "what the command printed", "", "", 0))
        return false;
    enum flowring_status status = splitter_set_common(feeder->splitter, common, 2);
    if (status == FLOWRING_TOO_LARGE) {
        processor_report(processor, "a flowfile's filename and path are too long to pass on, and are cut");
        for (size_t index = 0; index < 2; index++)
            common[index].value.size = MIN(common[index].value.size, VARIABLE_BYTES_MAX);
        status = splitter_set_common(feeder->splitter, common, 2);
    }
    return processor_check(processor, processor->session, status);
}

static bool put_output(struct feeder *feeder) {
    const struct spool *output = &feeder->output;

    if (!feeder->is_putting && !begin_putting(feeder))
        return false;
    for (uint64_t offset = 0; offset < output->size;) {
        size_t room_bytes;
        char *room = splitter_room(feeder->splitter, &room_bytes);
        ssize_t got = pread(output->fd, room, MIN(room_bytes, output->size - offset), (off_t)offset);
        if (got <= 0)
            return fail_errno(feeder->failure, "cannot read what %s printed", feeder->config->label);
        if (processor_is_stopping(feeder->sink.processor) || !splitter_advance(feeder->splitter, (size_t)got))
            return false;
        offset += (size_t)got;
    }
    return true;
}

/* What is put counts only once it is committed, so it may be put before the program has ended. */
static bool pass_on(struct feeder *feeder) {
    const struct exec_config *config = feeder->config;

    if (feeder->output.size == 0)
        return true;
    if (config->to.handle != NULL)
        return put_output(feeder);
    return (config->print != NULL ? config->print(config->print_context, feeder->output.fd)
                                  : copy_all(feeder->output.fd, STDOUT_FILENO)) ||
           fail_errno(feeder->failure, "cannot pass on what %s printed", config->label);
}

static bool collect(void *context, struct flowring_slice bytes) {
    struct feeder *feeder = context;

    if (feeder->output.fd < 0 && !spool_open(&feeder->output, 0))
        return cannot_spool(feeder);
    if (spool_write(&feeder->output, bytes))
        return true;
    if (!is_out_of_room(errno))
        return cannot_spool(feeder);
    return pass_on(feeder) &&
           ((spool_open(&feeder->output, 0) && spool_write(&feeder->output, bytes)) || cannot_spool(feeder));
}

/* ---- Running ------------------------------------------------------------------------------------ */

static char *make_variable(const char *name, struct flowring_slice value) {
    size_t size = value.data != NULL ? MIN(value.size, VARIABLE_BYTES_MAX) : 0;
    char *variable = malloc(strlen(name) + size + 2);

    if (variable == NULL)
        return NULL;
    char *end = stpcpy(stpcpy(variable, name), "=");
    for (const char *byte = value.data; size > 0; size--, byte++)
        *end++ = (char)(*byte != '\0' ? *byte : '_');
    *end = '\0';
    return variable;
}

static bool run_program(struct feeder *feeder, int input, int *wait_status) {
    struct processor *processor = feeder->sink.processor;
    char *made[] = {make_variable("FLOWRING_NODE", flowring_text(processor->host->node_id)),
                    make_variable("FLOWRING_FILENAME", encoder_slice(&feeder->filename)),
                    make_variable("FLOWRING_PATH", encoder_slice(&feeder->path)),
                    make_variable("FLOWRING_CSV_HEADER", encoder_slice(&feeder->header))};
    const char *variables[] = {
        made[0], made[1], made[2], made[3], feeder->is_marked ? MARK_VARIABLE "=true" : MARK_VARIABLE "=",
        NULL};
    const struct command command = {.argv = feeder->config->argv,
                                    .variables = variables,
                                    .timeout_ns = feeder->config->timeout_ns,
                                    .input = input,
                                    .feed = feed,
                                    .collect = collect,
                                    .context = feeder};
    bool ended = made[0] != NULL && made[1] != NULL && made[2] != NULL && made[3] != NULL
                     ? command_run(processor, &command, wait_status)
                     : fail(feeder->failure, "out of memory");

    for (size_t index = 0; index < COUNT_OF(made); index++)
        free(made[index]);
    return ended;
}

static bool judge(const struct feeder *feeder, int wait_status) {
    bool killed = WIFSIGNALED(wait_status);
    int number = killed ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    const char *ending = killed ? "was killed by signal" : "exited with status";
    const char *hint = !killed && (number == EXIT_NOT_FOUND || number == EXIT_CANNOT_RUN)
                           ? ", so check that the program exists and may be run"
                           : "";
    struct entry_name filename;

    if (wait_status == 0)
        return true;
    if (feeder->config->from.handle == NULL)
        return fail(feeder->failure, "%s %s %d; what it prints counts only if it exits with 0%s",
                    feeder->config->label, ending, number, hint);
    safe_file_name(encoder_slice(&feeder->filename), &filename);
    return fail(feeder->failure, "%s %s %d on %s%s; that input is kept until it exits with 0%s",
                feeder->config->label, ending, number,
                feeder->config->input_split == SPLIT_LINES ? "lines of " : "", filename.text, hint);
}

/* What a run that failed has printed is shown, but never put. */
static bool run_once(struct feeder *feeder) {
    struct spool input = {.directory = feeder->sink.processor->host->data_dir, .fd = -1};
    int wait_status = 0;

    if (feeder->gathered.failed || feeder->filename.failed || feeder->path.failed || feeder->header.failed)
        return fail(feeder->failure, "out of memory");
    feeder->is_putting = false;
    bool ended = spool_input(feeder, &input) && run_program(feeder, input.fd, &wait_status);
    spool_close(&input);
    bool succeeded = ended && ((wait_status != 0 && feeder->config->to.handle != NULL) || pass_on(feeder)) &&
                     judge(feeder, wait_status) && (!feeder->is_putting || splitter_end(feeder->splitter));
    spool_close(&feeder->output);
    feeder->sink.processor->has_misread = feeder->is_putting && feeder->splitter->is_misread;
    return succeeded;
}

static bool prepare(struct sink *sink, struct encoder *state) {
    (void)state;
    return run_once((struct feeder *)sink);
}

/* ---- As a source -------------------------------------------------------------------------------- */

/* A last run that lies in the future was by a primary whose clock is ahead: it delays this by one period. */
static bool await_turn(struct processor *processor, uint64_t last_run_ns, uint64_t every_ns) {
    uint64_t now_ns = realtime_ns();
    uint64_t since_ns = now_ns - MIN(now_ns, last_run_ns);
    uint64_t due_ns = monotonic_ns() + every_ns - MIN(every_ns, since_ns);

    for (int wait_ms; (wait_ms = timeout_until(due_ns, monotonic_ns())) > 0;)
        if (processor_wait(processor, -1, wait_ms) == WAIT_STOP)
            return false;
    return !processor_is_stopping(processor);
}

static bool run_when_due(struct feeder *feeder, struct committer *committer) {
    struct processor *processor = committer->processor;
    uint64_t awaited_ns;
    uint64_t last_run_ns;

    if (!committer_load_number(committer, "exec", &awaited_ns) ||
        !await_turn(processor, awaited_ns, feeder->config->every_ns) ||
        !committer_load_number(committer, "exec", &last_run_ns))
        return false;
    if (last_run_ns != awaited_ns)
        return true; /* Another primary ran it meanwhile. */

    uint64_t started_ns = realtime_ns();
    hold(&feeder->filename, flowring_text(processor->name));
    hold(&feeder->path, flowring_text("."));
    return run_once(feeder) && committer_start_number(committer, "exec", started_ns) &&
           committer_await(committer);
}

void exec_main(struct processor *processor, const void *own_config) {
    static const struct sink_type type = {.chunk_bytes = CHUNK_BYTES,
                                          .linger_ms = 20,
                                          .recover = recover,
                                          .belongs = belongs,
                                          .add = add,
                                          .prepare = prepare};
    const struct exec_config *config = own_config;
    struct committer committer = {.processor = processor};
    struct feeder feeder = {.sink = {.type = &type,
                                     .processor = processor,
                                     .queue = config->from.handle,
                                     .mark_advice = "its command finds " MARK_VARIABLE " set for them"},
                            .config = config,
                            .failure = &processor->failure,
                            .output = {.directory = processor->host->data_dir, .fd = -1}};

    if (config->from.handle != NULL)
        sink_run(&feeder.sink);
    else
        while (run_when_due(&feeder, &committer))
            processor_tell(processor, PROCESSOR_DELIVERED);
    encoder_fini(&feeder.gathered);
    encoder_fini(&feeder.filename);
    encoder_fini(&feeder.path);
    encoder_fini(&feeder.header);
    free(feeder.splitter);
}
