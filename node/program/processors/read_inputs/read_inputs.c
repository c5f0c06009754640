/*
 * Every commit carries the position that follows its flowfiles, as cluster state. So whichever node is the
 * primary next reads on from exactly there, and knows how much has been put before it.
 */
#include "node/program/processors/read_inputs/read_inputs.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/processors/committer.h"
#include "node/program/processors/read_inputs/input_list.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    COMMIT_DELAY_MS = 50, /* The longest that a slow input keeps a flowfile uncommitted. */
    RETRY_PAUSE_MS = 50,
};

struct list_position {
    uint64_t list_offset; /* Of the input being read. The end of the list once all have been. */
    uint64_t offset;      /* In that input. A stream has 1 from before its first read. */
    uint64_t fingerprint; /* Of a file's bytes before `offset`. */
};

struct list_reader {
    struct processor *processor;
    struct list_position position;
    struct input_cursor cursor;
    int fd;
    struct content content; /* Of a file. */
    uint64_t read_offset;
    struct encoder state;

    uint64_t committed_flowfiles;
    uint64_t uncommitted_bytes;
    uint64_t commit_bytes;  /* At which a commit is due. */
    uint64_t commit_due_ns; /* 0 while there is nothing to commit. */
    struct committer committer;

    struct splitter splitter;
};

static bool cannot_read(const struct list_reader *reader) {
    return content_fail(&reader->content, reader->cursor.input.location, &reader->processor->failure);
}

/* ---- The position ------------------------------------------------------------------------------- */

static bool load_position(struct list_reader *reader) {
    struct processor *processor = reader->processor;
    struct record_reader saved;

    if (!committer_load(&reader->committer, &saved))
        return false;

    bool is_new = saved.rest.data == NULL;
    reader->position.list_offset = record_number(&saved);
    reader->position.offset = record_number(&saved);
    reader->position.fingerprint = record_number(&saved);
    reader->splitter.put.flowfiles = reader->committed_flowfiles = record_number(&saved);
    reader->splitter.put.bytes = record_number(&saved);
    reader->uncommitted_bytes = reader->commit_due_ns = 0;
    return is_new || !saved.damaged ||
           fail(&processor->failure, "the saved position in the input is damaged");
}

static bool start_commit(struct list_reader *reader) {
    struct list_position *position = &reader->position;

    if (reader->fd >= 0 && reader->cursor.input.kind == INPUT_FILE) {
        position->offset = reader->splitter.split_offset;
        if (!content_fingerprint(&reader->content, position->offset, &position->fingerprint))
            return cannot_read(reader);
    }
    reader->state.size = 0;
    record_add_number(&reader->state, position->list_offset);
    record_add_number(&reader->state, position->offset);
    record_add_number(&reader->state, position->fingerprint);
    record_add_number(&reader->state, reader->splitter.put.flowfiles);
    record_add_number(&reader->state, reader->splitter.put.bytes);
    reader->committed_flowfiles = reader->splitter.put.flowfiles;
    reader->uncommitted_bytes = reader->commit_due_ns = 0;
    return committer_start(&reader->committer, &reader->state);
}

static bool commit_and_wait(struct list_reader *reader) {
    return start_commit(reader) && committer_await(&reader->committer);
}

/* Returns the milliseconds until a commit is due, or -1 if none is needed or possible. */
static int commit_due_in_ms(struct list_reader *reader) {
    if (reader->splitter.streaming || reader->splitter.put.flowfiles == reader->committed_flowfiles)
        return -1;
    uint64_t now_ns = monotonic_ns();
    if (reader->commit_due_ns == 0) {
        reader->commit_due_ns = now_ns + COMMIT_DELAY_MS * MILLISECOND_NS;
        reader->commit_bytes = splitter_commit_bytes(&reader->splitter);
    }
    if (reader->uncommitted_bytes >= reader->commit_bytes || now_ns >= reader->commit_due_ns)
        return 0;
    return (int)((reader->commit_due_ns - now_ns) / MILLISECOND_NS);
}

/* ---- One input ---------------------------------------------------------------------------------- */

/* Splits the open input to its end, and commits on the way. */
static bool pump(struct list_reader *reader) {
    bool may_pause = reader->cursor.input.kind != INPUT_FILE;

    while (!processor_is_stopping(reader->processor)) {
        int due_ms = commit_due_in_ms(reader);
        if (due_ms == 0) {
            if (!start_commit(reader))
                return false;
            continue;
        }
        enum wait_result waited =
            may_pause ? processor_wait(reader->processor, reader->fd, due_ms) : WAIT_READABLE;
        if (waited == WAIT_STOP)
            return false;
        if (waited == WAIT_TIMEOUT)
            continue;

        size_t room_bytes;
        char *room = splitter_room(&reader->splitter, &room_bytes);
        ssize_t size = may_pause ? read(reader->fd, room, room_bytes)
                                 : content_read(&reader->content, room, room_bytes, reader->read_offset);
        if (size == 0)
            return splitter_end(&reader->splitter);
        if (size < 0 && errno != EINTR && errno != EAGAIN)
            return cannot_read(reader);
        if (size > 0 && !splitter_advance(&reader->splitter, (size_t)size))
            return false;
        reader->uncommitted_bytes += size > 0 ? (size_t)size : 0;
        reader->read_offset += size > 0 ? (size_t)size : 0;
    }
    return false;
}

static bool check_position(struct list_reader *reader) {
    const struct list_position *position = &reader->position;
    const char *location = reader->cursor.input.location;
    struct failure *failure = &reader->processor->failure;
    uint64_t fingerprint;

    if (!content_fingerprint(&reader->content, position->offset, &fingerprint))
        return cannot_read(reader);
    if (fingerprint == position->fingerprint)
        return true;
    reader->processor->has_misread =
        fingerprint_file(reader->fd, position->offset, &fingerprint) && fingerprint == position->fingerprint;
    if (reader->processor->has_misread)
        return fail(failure, "%s is compressed, and an earlier version split it in part as it is", location);
    return fail(failure, "%s is not the file that was read in part; put that one back", location);
}

static bool read_file(struct list_reader *reader) {
    const char *location = reader->cursor.input.location;
    struct failure *failure = &reader->processor->failure;
    struct stat before;
    struct stat after;

    if (fstat(reader->fd, &before) != 0 ||
        !content_open(&reader->content, reader->fd, split_is_text(reader->splitter.format->split)))
        return cannot_read(reader);
    reader->read_offset = reader->position.offset;
    if (reader->read_offset > 0 &&
        !(check_position(reader) && splitter_resume(&reader->splitter, &reader->content)))
        return false;
    if (!pump(reader))
        return false;
    if (fstat(reader->fd, &after) != 0)
        return cannot_read(reader);
    return after.st_size >= before.st_size ||
           fail(failure, "%s was cut short while it was being read; put back what it held", location);
}

static bool read_stream(struct list_reader *reader) {
    if (reader->position.offset > 0)
        return fail(&reader->processor->failure,
                    "the node that was reading %s stopped, and what it had read cannot be read again; save "
                    "such input to a file first",
                    reader->cursor.input.location);
    /* A successor must know that bytes may be gone, even if none were committed. */
    reader->position.offset = 1;
    return commit_and_wait(reader) && pump(reader);
}

static bool read_input(struct list_reader *reader) {
    const struct input *input = &reader->cursor.input;

    /* Opening a FIFO would otherwise wait for its writer, deaf to a stop. */
    reader->fd = input->kind == INPUT_STANDARD
                     ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                     : open(input->location, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (reader->fd < 0)
        return cannot_read(reader);
    bool complete = splitter_begin(&reader->splitter, input->location, input->path, input->filename,
                                   reader->position.offset) &&
                    (input->kind == INPUT_FILE ? read_file(reader) : read_stream(reader));
    content_close(&reader->content);
    close_fd(&reader->fd);
    reader->processor->has_misread |= reader->splitter.is_misread;
    return complete;
}

/* ---- The whole list ----------------------------------------------------------------------------- */

static bool read_list(struct list_reader *reader) {
    struct failure *failure = &reader->processor->failure;

    if (!load_position(reader))
        return false;
    reader->cursor.next_offset = reader->position.list_offset;
    while (input_next(&reader->cursor, failure)) {
        if (!read_input(reader))
            return false;
        reader->position = (struct list_position){.list_offset = reader->cursor.next_offset};
    }
    return !has_failed(failure) && commit_and_wait(reader);
}

/* A file that gave way to a backlog is read again, from the last commit. */
static bool may_fit_later(struct list_reader *reader) {
    if (reader->splitter.refusal != FLOWRING_SYSTEM || reader->cursor.input.kind != INPUT_FILE)
        return false;
    reader->splitter.refusal = FLOWRING_OK;
    reader->processor->failure.message[0] = '\0';
    return true;
}

static void read_inputs(struct processor *processor, const void *config) {
    const struct read_inputs_config *settings = config;
    struct list_reader *reader = calloc(1, sizeof *reader);

    if (reader == NULL) {
        fail(&processor->failure, "out of memory");
        return;
    }
    reader->processor = reader->splitter.processor = processor;
    reader->committer = (struct committer){.processor = processor};
    reader->fd = -1;
    reader->cursor.fd = settings->list_fd;
    reader->splitter.queue = settings->to.handle;
    reader->splitter.format = &settings->format;

    do {
        if (read_list(reader)) {
            splitter_report_flaws(&reader->splitter);
            processor->totals = reader->splitter.put;
            processor_tell(processor, PROCESSOR_DRAINED);
        }
        flowring_rollback(processor->session);
    } while (may_fit_later(reader) && processor_wait(processor, -1, RETRY_PAUSE_MS) == WAIT_TIMEOUT);

    encoder_fini(&reader->state);
    free(reader);
}

static const struct processor_key keys[] = {TO_KEY(offsetof(struct read_inputs_config, to)), {0}};

const struct processor_type READ_INPUTS_TYPE = {
    .name = "read-inputs",
    .summary = "It reads a fixed list of files and streams once.",
    .run_on = RUN_ON_PRIMARY,
    .keys = keys,
    .config_size = sizeof(struct read_inputs_config),
    .main = read_inputs,
};
