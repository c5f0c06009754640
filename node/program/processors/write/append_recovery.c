/*
 * Makes the files agree with their committed lengths: at a sink's start, at its end, and for an output whose
 * sink is gone. The flowfiles of a chunk that was written but not committed are still queued, so its bytes
 * must go. But bytes past a committed length may also be another writer's, or have been delivered from a
 * later state of this journal. So they are cut off only if they are shown to be that chunk's.
 *
 *     The file is                    A node                               `flowring run`
 *     at its committed length        goes on                              likewise
 *     longer, by the chunk's bytes   cuts them off                        likewise
 *     longer, by other bytes         keeps them, and marks the queue      fails if a node would mark
 *                                    if they may hold its flowfiles
 *     renamed                        recovers it there, and starts anew   likewise, within its directory
 *     removed, shorter or replaced   reports it, marks the queue if a     fails
 *                                    write was under way, starts anew
 *     out of reach                   reports the committed length, and    fails
 *                                    marks the queue if a write was under way
 *
 * To mark a queue is to mark all its flowfiles on this node as possible duplicates. Bytes are the chunk's if
 * this thread saw them land, or if they match the digests of the committed intent.
 *
 * Recovery ends by committing the files as they are, so a crash on the way only repeats it. If a file is out
 * of reach nothing is committed, and a later recovery can still cut it.
 */
#include "node/program/base/clock.h"
#include "node/program/processors/write/append_intent.h"
#include "node/program/processors/write/output_file.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

/* As far up as the renaming of out/ takes out/NODE/FILE. */
enum { SEARCHED_ANCESTORS = 2 };

/* What is known of the writes to one file since its length was committed. */
struct evidence {
    bool has_intent;
    struct append_intent intent;
    bool is_witnessed; /* This very thread made them, and saw each land at the end of the one before. */
};

static bool may_have_written(const struct output_file *output, const struct evidence *evidence) {
    if (evidence->is_witnessed)
        return output->written_length > output->length;
    return evidence->has_intent || output->claim == CLAIM_WITHOUT_INTENT;
}

/* A run cannot mark, so it stops until someone has put the file right. */
static bool mark_oldest(struct appender *writer, const struct output_file *output, uint64_t reach,
                        const char *what) {
    struct processor *processor = writer->sink.processor;
    struct flowring_error error;
    uint64_t count;

    if (!sink_is_long_running(&writer->sink))
        return fail(writer->failure,
                    "%s/%s %s. To go on, save what you need of them, and cut it to %" PRIu64 " bytes",
                    writer->directory.path, output->name.text, what, output->length);
    if (flowring_mark_oldest(processor->host->node, writer->config->from.name, reach, &count, &error) !=
        FLOWRING_OK)
        return fail(writer->failure, "%s", error.message);
    processor_report(processor,
                     "%s/%s %s. The %" PRIu64
                     " flowfiles here of the queue \"%s\" are marked as possible duplicates",
                     writer->directory.path, output->name.text, what, count, writer->config->from.name);
    return true;
}

static bool report_doubt(struct appender *writer, const struct output_file *output, const char *what) {
    return mark_oldest(writer, output, UINT64_MAX, what);
}

/* ---- Bytes past the committed length ------------------------------------------------------------ */

static bool judge_tail(const struct appender *writer, const struct output_file *output,
                       const struct evidence *evidence, const struct file_status *seen, bool *is_own) {
    uint64_t label;
    bool is_labelled = output_read_label(output, &label);
    bool is_same_file = seen->identity == output->identity;

    *is_own = false;
    if (is_labelled && label > output->length)
        return true;
    if (evidence->is_witnessed && is_same_file && seen->length == output->written_length)
        *is_own = true;
    else if (evidence->has_intent)
        return append_intent_covers(evidence->intent, output->fd, seen->length, is_own);
    else if (output->claim ==
             CLAIM_WITHOUT_INTENT) /* Release 0.1.0 left no digests, so the file's identity must do. */
        *is_own = is_same_file && (is_labelled || !sink_is_long_running(&writer->sink));
    return true;
}

static bool keep_tail(struct appender *writer, const struct output_file *output,
                      const struct evidence *evidence, const struct file_status *seen) {
    uint64_t label;
    bool is_labelled = output_read_label(output, &label);
    bool is_later = is_labelled && label > output->length;
    const char *how = is_later ? "from a later state of this journal, or by another node"
                               : "in a way that this journal cannot account for";
    struct long_text what =
        text_format("was added to %s; the %" PRIu64 " bytes past its committed length are kept", how,
                    seen->length - output->length);

    if (is_later || may_have_written(output, evidence) || !(is_labelled || evidence->is_witnessed))
        return report_doubt(writer, output, what.text);
    processor_report(writer->sink.processor, "%s/%s %s", writer->directory.path, output->name.text,
                     what.text);
    return true;
}

static bool undo(struct appender *writer, const struct output_file *output, const struct evidence *evidence,
                 struct file_status *seen) {
    bool is_own;

    /* An empty file that was written and then copied and emptied differs only in its time. */
    if (seen->length == 0 && sink_is_long_running(&writer->sink) && may_have_written(output, evidence) &&
        evidence->has_intent && seen->modified_ns != evidence->intent.modified_ns)
        return report_doubt(writer, output, "may have been emptied after a write that was not committed");
    if (seen->length == output->length)
        return true;
    if (!judge_tail(writer, output, evidence, seen, &is_own))
        return cannot_write(writer, output);
    if (!is_own)
        return keep_tail(writer, output, evidence, seen);
    if (output->claim == CLAIM_WITHOUT_INTENT)
        processor_report(writer->sink.processor,
                         "%s/%s is cut by %" PRIu64 " bytes, to the length that an earlier release committed",
                         writer->directory.path, output->name.text, seen->length - output->length);
    ASSERT(seen->length > output->length, "a file that was shortened is reported, and never padded");
    seen->length = output->length;
    return (ftruncate(output->fd, (off_t)output->length) == 0 &&
            (!writer->sync || fdatasync(output->fd) == 0)) ||
           cannot_write(writer, output);
}

/* ---- One file ----------------------------------------------------------------------------------- */

/* No byte can end half a record, so the package makes way for a new one. */
static bool set_aside(struct appender *writer, struct output_file *output, const struct failure *damage) {
    struct long_text stem = text_format("torn-%.200s", output->name.text);

    output->finished_ns = realtime_ns();
    if (!output_rename(writer, output, stem.text))
        return false;
    processor_report(writer->sink.processor, "%s/%s; it is now %s", writer->directory.path, damage->message,
                     stamped_name(stem.text, output->finished_ns).text);
    output->length = output->finished_ns = 0;
    return true;
}

static bool go_on_with(struct appender *writer, struct output_file *output, const struct file_status *seen) {
    enum write_task task = writer->config->task;
    bool is_leaving =
        task == WRITE_FINISH || (writer->sink.is_undoing && atomic_load(&writer->sink.processor->is_leaving));
    struct failure damage = {""};

    output->identity = seen->identity;
    if (output_is_torn(writer, output, seen->length, &damage))
        return has_failed(&damage) && set_aside(writer, output, &damage);
    if (!output_adopt(writer, output))
        return false;
    if (task == WRITE_DELIVER && (output->begun_ns == 0 || !rolls(writer)))
        output->begun_ns = rolls(writer) ? realtime_ns() : 0;
    if (is_leaving && output->begun_ns > 0 && output->length > 0)
        output->finished_ns = realtime_ns();
    return true;
}

/* The file's state stays, so that it is still cut if this data directory is opened where the file is. */
static bool report_unreachable(struct appender *writer, const struct output_file *output,
                               const struct evidence *evidence, const char *cause) {
    const struct processor_host *host = writer->sink.processor->host;
    struct long_text what =
        host->is_stand_in ? text_format("is out of reach, and %s cuts it to its committed length, %" PRIu64
                                        " bytes, if it returns",
                                        host->node_id, output->length)
                          : text_format("is out of reach; cut it to its committed length, %" PRIu64 " bytes",
                                        output->length);

    if (!host->is_stand_in &&
        (output->claim != CLAIM_NONE || (output->begun_ns > 0 && writer->config->task != WRITE_RECOVER)))
        processor_report(writer->sink.processor, "cannot recover or finish %s/%s: %s", writer->directory.path,
                         output->name.text, cause);
    bool is_certain = output->claim == CLAIM_NONE ||
                      (sink_is_long_running(&writer->sink) && !may_have_written(output, evidence));
    return is_certain ||
           mark_oldest(writer, output, evidence->has_intent ? evidence->intent.reach : UINT64_MAX, what.text);
}

/* For a file that cannot be opened or read. Unless that is forbidden, a sink that delivers tries again. */
static bool pass_over(struct appender *writer, struct output_file *output, const struct evidence *evidence) {
    bool delivers = writer->config->task == WRITE_DELIVER;
    struct failure cause = {""};

    if (delivers && !(is_forbidden(errno) && sink_is_long_running(&writer->sink)))
        return cannot_write(writer, output);
    fail_errno(&cause, "cannot open it");
    if (!report_unreachable(writer, output, evidence, cause.message))
        return false;
    if (delivers) {
        output->length = 0;
        output_release(output);
    }
    return true;
}

static bool recover_output(struct appender *writer, struct output_file *output,
                           const struct evidence *evidence) {
    const struct output_dir *directory = &writer->directory;
    bool is_in_doubt = may_have_written(output, evidence);
    struct file_status seen;

    if (directory->fd < 0 && !(directory->is_missing && is_in_doubt))
        return report_unreachable(writer, output, evidence, directory->unreachable.message);
    enum fate fate = output_locate(
        writer, output, is_in_doubt && sink_is_long_running(&writer->sink) ? SEARCHED_ANCESTORS : 0, &seen);
    if (fate == FATE_UNKNOWN)
        return pass_over(writer, output, evidence);
    if (fate == FATE_KEPT || fate == FATE_MOVED) {
        if (!undo(writer, output, evidence, &seen))
            return false;
    } else if (directory->fd < 0) {
        return report_unreachable(writer, output, evidence, directory->unreachable.message);
    } else if (is_in_doubt && sink_is_long_running(&writer->sink) &&
               !report_doubt(writer, output, "was taken away with a write that was not committed")) {
        return false;
    }
    if (!(fate == FATE_KEPT ? go_on_with(writer, output, &seen) : output_lose(writer, output, fate)))
        return false;
    output_release(output);
    return true;
}

/* ---- All of them -------------------------------------------------------------------------------- */

/* Takes over the descriptor that wrote the chunk, which reaches the file wherever it is now. */
static struct evidence gather_evidence(const struct appender *writer, struct output_file *output,
                                       struct output_file *written, size_t written_count) {
    struct evidence evidence = {0};

    evidence.has_intent =
        output->claim == CLAIM_WITH_INTENT &&
        append_intent_find(encoder_slice(&writer->sink.notice), output->name.text, &evidence.intent);
    for (struct output_file *own = written; own < written + written_count; own++) {
        if (own->fd < 0 || own->identity != output->identity)
            continue;
        evidence.is_witnessed =
            !own->is_disturbed && own->written_length - own->appended_size == output->length;
        output->written_length = own->written_length;
        output->fd = own->fd;
        own->fd = -1;
        break;
    }
    return evidence;
}

bool appender_recover(struct sink *sink, struct record_reader *saved) {
    struct appender *writer = (struct appender *)sink;
    size_t written_count = writer->output_count;
    struct output_file written[KNOWN_FILES_MAX];
    bool any_unreachable = false;

    /* Damage may have taken the chunk's flowfiles, or later lengths, so the files are taken as they are. */
    if (sink->is_stale)
        saved->rest.size = 0;
    memcpy(written, writer->outputs, written_count * sizeof *written);
    bool is_recovered = appender_load(writer, saved);
    for (struct output_file *output = writer->outputs; is_recovered && output < outputs_end(writer);
         output++) {
        struct evidence evidence = gather_evidence(writer, output, written, written_count);
        is_recovered = output->finished_ns > 0 || recover_output(writer, output, &evidence);
        any_unreachable |= output->claim != CLAIM_NONE;
    }
    while (written_count > 0)
        output_release(&written[--written_count]);
    if (!is_recovered || any_unreachable || writer->output_count == 0)
        return is_recovered;
    sink->notice.size = 0;
    return appender_commit(writer) && (writer->directory.fd < 0 || appender_publish(sink));
}
