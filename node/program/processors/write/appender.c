/*
 * Appends records to files exactly once, although others may rename, shorten or add to those files.
 *
 * The usual path of a chunk:
 *
 *     gather     Each record goes into the buffer of its file, which is opened or made.
 *     intend     COMMIT each file's name, its length, and digests of the bytes to come (append_intent.h).
 *                A new file's directory is synced first.
 *     append     Write the buffers, and sync the files.
 *     settle     COMMIT the new lengths with the chunk's acks, and the final names of files that roll.
 *     publish    Label each file with its committed length, rename those that roll, and close idle ones.
 *
 * Under load the last commit of one chunk shares a sync with the first of the next: see appender_hurry(). A
 * record that is larger than a chunk repeats the two middle steps for each of its parts.
 *
 * What can fail. After a crash or a failure between the two commits, the files hold bytes whose flowfiles are
 * still queued, and append_recovery.c cuts those off. A file is known by its identity, so one that is renamed
 * meanwhile still counts as written. A file that changes before the first byte is written costs nothing: the
 * intent is committed again, for whatever has the name by then. One that changes in the middle of the write
 * fails the chunk.
 *
 * Closing is recovering, with the files still open, so that even a renamed one can be cut.
 */
#include "node/program/processors/write/appender.h"

#include "node/program/base/clock.h"
#include "node/program/processors/write/append_intent.h"
#include "node/program/processors/write/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    OPEN_FILES_MAX = 128,
    INTENT_ATTEMPTS_MAX = 3, /* For the same bytes, while someone else keeps changing the file. */
    WATCH_INTERVAL_MS = 1000,
    IDLE_BUFFER_BYTES_MAX = 64 * 1024,
};

static bool is_in_chunk(const struct appender *writer, const struct output_file *output) {
    return output->last_chunk == writer->chunk_number;
}

static size_t count_open(struct appender *writer) {
    size_t count = 0;

    for (const struct output_file *output = writer->outputs; output < outputs_end(writer); output++)
        count += output->fd >= 0;
    return count;
}

static bool sync_directory(const struct appender *writer) {
    return !writer->sync || fsync(writer->directory.fd) == 0 ||
           fail_errno(writer->failure, "cannot sync %s", writer->directory.path);
}

/* ---- State -------------------------------------------------------------------------------------- */

static void save_outputs(struct appender *writer, struct encoder *state) {
    for (struct output_file *output = writer->outputs; output < outputs_end(writer); output++) {
        if (output->length == 0 && output->claim == CLAIM_NONE)
            continue;
        record_add_text(state, output->name.text);
        record_add_number(state, output->identity);
        record_add_number(state, output->length);
        record_add_number(state, output->fingerprint);
        record_add_number(state, output->claim);
        record_add_number(state, output->begun_ns);
        record_add_number(state, output->finished_ns);
    }
}

bool appender_commit(struct appender *writer) {
    save_outputs(writer, sink_begin_intent(&writer->sink));
    return sink_commit_intent(&writer->sink);
}

bool appender_load(struct appender *writer, struct record_reader *saved) {
    writer->current = NULL;
    for (writer->output_count = 0; saved->rest.size > 0 && writer->output_count < KNOWN_FILES_MAX;) {
        struct output_file *output = &writer->outputs[writer->output_count++];
        *output = (struct output_file){.fd = -1};
        safe_file_name(flowring_text(record_text(saved)), &output->name);
        output->identity = record_number(saved);
        output->length = record_number(saved);
        output->fingerprint = record_number(saved);
        output->claim = (enum file_claim)record_number(saved);
        output->begun_ns = record_number(saved);
        output->finished_ns = record_number(saved);
    }
    return !saved->damaged ||
           fail(writer->failure, "the saved lengths of the files in %s are damaged", writer->directory.path);
}

/* ---- Choosing a file ---------------------------------------------------------------------------- */

/* Files that would have rolled are finished in a directory that was renamed, since the sink never returns. */
static bool follow_directory(struct appender *writer) {
    if (writer->has_flushed || output_dir_is_in_place(&writer->directory))
        return true;
    for (struct output_file *output = writer->outputs; output < outputs_end(writer); output++) {
        if (output->begun_ns == 0 || output->length == 0)
            continue;
        output->finished_ns = realtime_ns();
        bool is_renamed = output_rename(writer, output, output->name.text);
        output->finished_ns = 0;
        if (!is_renamed)
            return false;
        close_fd(&output->fd);
        output->written_length = output->length = output->begun_ns = 0;
    }
    return output_dir_reopen(&writer->directory, writer->failure);
}

static struct output_file *find_output(struct appender *writer, const struct entry_name *name) {
    for (struct output_file *output = writer->outputs; output < outputs_end(writer); output++)
        if (strcmp(output->name.text, name->text) == 0)
            return output;
    return NULL;
}

static struct output_file *add_output(struct appender *writer, const struct entry_name *name) {
    struct output_file *stalest = outputs_end(writer);

    if (writer->output_count < KNOWN_FILES_MAX) {
        writer->output_count++;
    } else {
        for (struct output_file *output = writer->outputs; output < outputs_end(writer); output++)
            if (output->fd < 0 &&
                (stalest == outputs_end(writer) || output->last_chunk < stalest->last_chunk))
                stalest = output;
        output_release(stalest);
    }
    *stalest = (struct output_file){.name = *name, .fd = -1};
    return stalest;
}

/* Where letter case does not count, two names may be one file. */
static struct output_file *find_alias(struct appender *writer, const struct file_status *seen) {
    for (struct output_file *output = writer->outputs; output < outputs_end(writer); output++) {
        struct file_status named;
        if (output->identity == seen->identity && look_at(writer->directory.fd, output->name.text, &named) &&
            named.identity == seen->identity)
            return output;
    }
    return NULL;
}

enum availability { NAME_USABLE, NAME_TAKEN, NAME_REFUSED };

/* Any other trouble is left for the opening to tell. */
static enum availability try_name(struct appender *writer, const struct entry_name *name,
                                  struct output_file **known) {
    int directory = writer->directory.fd;
    struct file_status seen;

    if ((*known = find_output(writer, name)) != NULL && is_in_chunk(writer, *known))
        return NAME_USABLE;
    if (!look_at(directory, name->text, &seen)) {
        int fd = *known == NULL ? openat(directory, name->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)
                                : -1;
        bool is_refused = *known == NULL && fd < 0 && (is_name_refused(errno) || errno == ENOENT);
        close_fd(&fd);
        return is_refused ? NAME_REFUSED : NAME_USABLE;
    }
    if (!S_ISREG(seen.mode))
        return NAME_TAKEN;
    if (*known == NULL)
        *known = find_alias(writer, &seen);
    /* A hard link may lead out of the directory as well as a symbolic one. */
    if (seen.link_count > 1 && (*known == NULL || (*known)->identity != seen.identity))
        return NAME_TAKEN;
    if (*known != NULL && (*known)->fd >= 0 && (*known)->identity == seen.identity)
        return NAME_USABLE;
    int fd = openat(directory, name->text, O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool is_taken = fd < 0 && is_forbidden(errno);
    close_fd(&fd);
    return is_taken ? NAME_TAKEN : NAME_USABLE;
}

/* A name that is not a plain file to append to is passed over, for the next numbered one. */
static struct output_file *choose_output(struct appender *writer, struct flowring_slice filename) {
    struct entry_name wanted;
    bool is_portable = false;

    safe_file_name(filename, &wanted);
    for (int number = 1;; number++) {
        struct entry_name name = numbered_name(&wanted, NULL, number);
        struct output_file *known;
        enum availability availability = try_name(writer, &name, &known);
        if (availability == NAME_REFUSED && !is_portable) {
            wanted = portable_name(&wanted);
            is_portable = true;
            number = 0;
        } else if (availability != NAME_TAKEN) {
            return known != NULL ? known : add_output(writer, &name);
        }
    }
}

bool appender_switch(struct appender *writer, struct flowring_slice filename) {
    if (writer->current == NULL && !follow_directory(writer))
        return false;
    writer->filename.size = 0;
    encode_raw(&writer->filename, filename.data, filename.size);
    if (writer->filename.failed)
        return fail(writer->failure, "out of memory");

    struct output_file *output = writer->current = choose_output(writer, filename);
    if (is_in_chunk(writer, output))
        return true;
    if (!output_is_as_written(writer, output) && !output_open(writer, output))
        return false;
    output->last_chunk = writer->chunk_number;
    writer->sink.chunk_is_full |= count_open(writer) >= OPEN_FILES_MAX;
    return true;
}

/* ---- Writing ------------------------------------------------------------------------------------ */

static bool fail_as_disturbed(const struct appender *writer, const struct output_file *output,
                              const char *what) {
    return fail(writer->failure, "%s/%s was %s while it was being written", writer->directory.path,
                output->name.text, what);
}

/* Until some of the chunk is written, it can go to whatever has the name, and a change costs no repeat. */
static bool place_write(struct appender *writer, struct output_file *output, struct append_intent *place) {
    struct file_status seen;

    if (output->appended_size == 0 && !output_is_as_written(writer, output) && !output_open(writer, output))
        return false;
    if (!look_at(output->fd, "", &seen))
        return cannot_write(writer, output);
    *place = (struct append_intent){.start = output->written_length, .modified_ns = seen.modified_ns};
    if (output->appended_size == 0) {
        place->fingerprint = output->fingerprint;
        return true;
    }
    if (output->is_disturbed || seen.length != output->written_length)
        return fail_as_disturbed(writer, output, "changed");
    /* The digests of the earlier part are about to be replaced, so that part must not be torn. */
    return ((!writer->sync || fdatasync(output->fd) == 0) &&
            fingerprint_file(output->fd, place->start, &place->fingerprint)) ||
           cannot_write(writer, output);
}

static bool commit_intents(struct appender *writer) {
    bool any_new = false;

    if (!follow_directory(writer))
        return false;
    writer->sink.notice.size = 0;
    uint64_t reach = flowring_take_reach(writer->sink.processor->session, writer->sink.queue);
    for (struct output_file *output = writer->outputs; output < outputs_end(writer); output++) {
        struct append_intent place = {0};
        if (!is_in_chunk(writer, output))
            continue;
        if (output->unwritten.failed)
            return fail(writer->failure, "out of memory");
        if (!place_write(writer, output, &place))
            return false;
        place.reach = reach;
        append_intent_add(&writer->sink.notice, output->name.text, place, encoder_slice(&output->unwritten));
        any_new |= output->claim == CLAIM_NONE;
        output->claim = CLAIM_WITH_INTENT;
    }
    bool lacks_labels = writer->sink.is_hurrying;
    if ((any_new && !sync_directory(writer)) || !appender_commit(writer))
        return false;
    for (const struct output_file *output = writer->outputs; lacks_labels && output < outputs_end(writer);
         output++)
        if (output->fd >= 0)
            output_label(output);
    return true;
}

static bool is_as_intended(struct appender *writer) {
    for (struct output_file *output = writer->outputs; output < outputs_end(writer); output++)
        if (is_in_chunk(writer, output) && !output_is_as_written(writer, output))
            return false;
    return output_dir_is_in_place(&writer->directory);
}

/* Once this has returned true, the bytes are in the file, so they go with it if it is renamed. */
static bool append(struct appender *writer, struct output_file *output) {
    struct encoder *unwritten = &output->unwritten;
    struct file_status seen;

    ASSERT(output->claim == CLAIM_WITH_INTENT, "a file's name and length are committed before it is written");
    for (size_t done = 0; done < unwritten->size;) {
        ssize_t size = TEMP_FAILURE_RETRY(write(output->fd, unwritten->data + done, unwritten->size - done));
        off_t end = size >= 0 ? lseek(output->fd, 0, SEEK_CUR) : -1;
        if (end < 0)
            return cannot_write(writer, output);
        uint64_t start = (uint64_t)(end - size);
        bool is_split = output->appended_size > 0;
        output->is_disturbed |= start != output->written_length;
        output->written_length = (uint64_t)end;
        if (output->is_disturbed &&
            (is_split || (start < output->length && !sink_is_long_running(&writer->sink))))
            return fail_as_disturbed(writer, output, start < output->length ? "shortened" : "changed");
        if (start < output->length)
            processor_report(writer->sink.processor,
                             "%s/%s was shortened after %" PRIu64 " bytes were delivered to it",
                             writer->directory.path, output->name.text, output->length);
        output->appended_size += (size_t)size;
        done += (size_t)size;
    }
    output->was_unnamed |=
        !look_at(writer->directory.fd, output->name.text, &seen) || seen.identity != output->identity;
    if (output->was_unnamed && !look_at(output->fd, "", &seen))
        return cannot_write(writer, output);
    if (seen.length < output->written_length)
        return fail_as_disturbed(writer, output, "shortened");
    unwritten->size = 0;
    if (output != writer->current && unwritten->capacity > IDLE_BUFFER_BYTES_MAX)
        encoder_fini(unwritten);
    /* With every file on its way to the disk, the first sync does most of the waiting for all. */
    return !writer->sync || sync_file_range(output->fd, 0, 0, SYNC_FILE_RANGE_WRITE) == 0 ||
           cannot_write(writer, output);
}

bool appender_flush(struct appender *writer) {
    int count = 0;

    if (writer->current == NULL)
        return true;
    do {
        if (!commit_intents(writer))
            return false;
    } while (!writer->has_flushed && ++count < INTENT_ATTEMPTS_MAX && !is_as_intended(writer));
    writer->has_flushed = true;
    for (struct output_file *output = writer->outputs; output < outputs_end(writer); output++)
        if (is_in_chunk(writer, output) && !append(writer, output))
            return false;
    return true;
}

/* ---- Rolling ------------------------------------------------------------------------------------ */

static int roll_due_in_ms(const struct appender *writer, const struct output_file *output, uint64_t now_ns) {
    const struct write_config *config = writer->config;

    if (output->length == 0 || output->begun_ns == 0)
        return -1;
    if (config->roll_bytes > 0 && output->length >= config->roll_bytes)
        return 0;
    /* The table is nearly full, and a file that it forgot to make room would never be finished. */
    if (writer->output_count > KNOWN_FILES_MAX - OPEN_FILES_MAX)
        return 0;
    return config->roll_interval_ns > 0 ? timeout_until(output->begun_ns + config->roll_interval_ns, now_ns)
                                        : -1;
}

int appender_due_in_ms(struct sink *sink) {
    struct appender *writer = (struct appender *)sink;
    uint64_t now_ns = realtime_ns();
    int soonest_ms = -1;

    for (struct output_file *output = writer->outputs; output < outputs_end(writer); output++) {
        int due_ms = roll_due_in_ms(writer, output, now_ns);
        /* The last lines before a pause can be truncated away too, and that must be told. */
        if (output->fd >= 0 && sink_is_long_running(&writer->sink) &&
            (due_ms < 0 || due_ms > WATCH_INTERVAL_MS))
            due_ms = output_is_as_written(writer, output) ? WATCH_INTERVAL_MS : 0;
        if (due_ms >= 0 && (soonest_ms < 0 || due_ms < soonest_ms))
            soonest_ms = due_ms;
    }
    return soonest_ms;
}

/* ---- Ending a chunk ----------------------------------------------------------------------------- */

/* A file that was renamed during the write and then removed may have been compressed without its end. */
static bool sync_output(struct appender *writer, struct output_file *output) {
    struct file_status seen;

    ASSERT(output->unwritten.size == 0, "a flowfile is acknowledged only once its file holds it");
    if ((writer->sync && fdatasync(output->fd) != 0) || !look_at(output->fd, "", &seen))
        return cannot_write(writer, output);
    if (output->was_unnamed && seen.link_count == 0)
        return fail_as_disturbed(writer, output, "removed");
    output->length = output->written_length;
    return fingerprint_file(output->fd, output->length, &output->fingerprint) || cannot_write(writer, output);
}

/* Checks each open file, so that a loss is reported even if no record ever comes for that file again. */
static bool notice_loss(struct appender *writer, struct output_file *output) {
    struct file_status seen;

    if (output->fd < 0 || output_is_as_written(writer, output))
        return true;
    enum fate fate = output_locate(writer, output, 0, &seen);
    return fate == FATE_KEPT || output_lose(writer, output, fate);
}

bool appender_settle(struct appender *writer, struct encoder *state) {
    bool is_crowded = count_open(writer) > OPEN_FILES_MAX / 2;
    uint64_t now_ns = realtime_ns();

    for (struct output_file *output = writer->outputs; output < outputs_end(writer); output++)
        if ((is_in_chunk(writer, output) && !sync_output(writer, output)) || !notice_loss(writer, output))
            return false;
    for (struct output_file *output = writer->outputs; output < outputs_end(writer); output++) {
        if (roll_due_in_ms(writer, output, now_ns) == 0)
            output->finished_ns = now_ns;
        bool is_passed_by =
            writer->current != NULL ? !is_in_chunk(writer, output) : !output_is_as_written(writer, output);
        if (output->finished_ns > 0 || is_passed_by || is_crowded)
            output->claim = CLAIM_NONE;
    }
    save_outputs(writer, state);
    return true;
}

static void end_chunk(struct appender *writer) {
    writer->chunk_number++;
    writer->current = NULL;
    writer->has_flushed = false;
    writer->chunk_bytes = 0;
    for (struct output_file *output = writer->outputs; output < outputs_end(writer); output++) {
        output->appended_size = 0;
        output->is_disturbed = output->was_unnamed = false;
    }
}

/* The files are labelled only after the next intent, so none of them may be due to be closed. */
bool appender_hurry(struct sink *sink) {
    struct appender *writer = (struct appender *)sink;

    for (const struct output_file *output = writer->outputs; output < outputs_end(writer); output++)
        if (output->finished_ns > 0 || (output->fd >= 0 && output->claim == CLAIM_NONE))
            return false;
    end_chunk(writer);
    return true;
}

/* Files stay open until the commit, so that a failure before it can undo the chunk wherever they are. */
bool appender_publish(struct sink *sink) {
    struct appender *writer = (struct appender *)sink;
    bool any_renamed = false;

    ASSERT(!sink->is_hurrying, "a file's final name is committed before the rename");
    end_chunk(writer);
    for (size_t index = writer->output_count; index-- > 0;) {
        struct output_file *output = &writer->outputs[index];
        if (output->fd >= 0)
            output_label(output);
        if (output->claim == CLAIM_NONE)
            output_release(output);
        if (output->finished_ns > 0 && !output_rename(writer, output, output->name.text))
            return false;
        any_renamed |= output->finished_ns > 0;
        if (output->finished_ns > 0 || (output->length == 0 && output->fd < 0))
            *output = writer->outputs[--writer->output_count];
    }
    return !any_renamed || sync_directory(writer);
}
