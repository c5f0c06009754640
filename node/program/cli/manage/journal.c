/* flowring journal: the data directory of a node that is stopped, or a mirror in one. */
#include "node/program/base/format.h"
#include "node/program/cli/manage/job.h"
#include "node/program/cli/manage/mirrors.h"
#include "node/program/processors/jsonl.h"
#include "node/program/processors/package/writer.h"

#include <flowring/flowring.h>

enum { FLUSH_BYTES = 256 * 1024 };

/* ---- Mirrors ---- */

/* A buddy locks a mirror only while it uses it, so the lock that counts is that of its own directory. */
static bool may_open_mirror(struct command_job *job, const struct mirror_dir *mirror, bool repairs) {
    struct long_text what = text_format("%s is %s", job->operand, mirror_dir_describe(mirror).text);
    bool has_buddy = mirror->buddy_dir[0] != '\0';

    if (has_buddy && data_dir_is_in_use(mirror->buddy_dir))
        return fail(
            &job->failure,
            "%s, and the buddy that keeps it is running from %s; stop that node first, or if %s is lost, "
            "have the mirror taken over with flowring nodes offload %s",
            what.text, mirror->buddy_dir, mirror->owner, shell_word(mirror->owner).text);
    if (mirror->is_partial)
        return fail(&job->failure,
                    "%s, which was still being filled and is no journal; use that node's own data directory",
                    what.text);
    if (has_buddy && repairs)
        return fail(
            &job->failure,
            "%s, and must keep the bytes of that node's journal; if that journal is intact, delete the "
            "mirror to have it filled again, and otherwise leave the repair to the takeover",
            what.text);
    return true;
}

/* ---- Checking and repairing ---- */

struct findings {
    const struct command_job *job;
    json_t *damage; /* Each is NULL after a lack of memory. */
    json_t *queues;
    json_t *mirrors;
    struct mirror_dir mirror; /* If the directory is itself one. */
    uint64_t damage_count;
    uint64_t intact_count;
    uint64_t lost_count;
    bool lost_records;
};

static void note_damage(void *context, const struct flowring_journal_damage *damage) {
    struct findings *findings = context;

    findings->damage_count++;
    findings->lost_records |= damage->lost_records;
    if (!findings->job->json) {
        print_line(stdout, "%s", damage->message);
        return;
    }
    findings->damage = list_with(
        findings->damage,
        json_pack("{ss so so so sb ss? so}", "file", damage->file, "offset", count_to_json(damage->offset),
                  "bytes", count_to_json(damage->size), "lost_flowfiles", count_to_json(damage->lost_count),
                  "lost_records", damage->lost_records, "kept_as", damage->kept_as, "message",
                  text_to_json(damage->message)));
}

static bool note_queue(void *context, const struct flowring_journal_queue *queue) {
    struct findings *findings = context;

    findings->intact_count += queue->count;
    findings->lost_count += queue->lost_count;
    if (findings->job->json)
        findings->queues = list_with(
            findings->queues, json_pack("{so so so so}", "name", text_to_json(queue->name), "flowfiles",
                                        count_to_json(queue->count), "bytes", count_to_json(queue->bytes),
                                        "lost_flowfiles", count_to_json(queue->lost_count)));
    else
        print_line(stdout, "queue \"%s\": %s flowfiles intact (%s), %s %slost", queue->name,
                   format_count(queue->count).text, format_bytes(queue->bytes).text,
                   format_count(queue->lost_count).text, findings->lost_records ? "known to be " : "");
    return false;
}

static void note_mirror(void *context, const char *path, const struct mirror_dir *mirror) {
    struct findings *findings = context;

    if (findings->job->json)
        findings->mirrors =
            list_with(findings->mirrors, json_pack("{so so sb}", "owner", text_to_json(mirror->owner), "path",
                                                   text_to_json(path), "partial", mirror->is_partial));
    else if (mirror->is_partial)
        print_line(stdout, "it also keeps %s, which cannot be checked", mirror_dir_describe(mirror).text);
    else
        print_line(stdout, "it also keeps %s; check that with: flowring journal check %s",
                   mirror_dir_describe(mirror).text, shell_word(path).text);
}

static struct long_text remedy_for(const struct mirror_dir *mirror) {
    if (mirror->buddy_dir[0] == '\0')
        return text_format("; flowring journal repair sets the damage aside");
    return text_format("; if the journal of %s is intact, delete the mirror to have it filled again",
                       mirror->owner);
}

static void print_verdict(const struct findings *findings, bool repairs) {
    const char *directory = findings->job->operand;

    if (findings->damage_count == 0) {
        print_line(stdout, "%s is intact%s", directory, repairs ? ", so nothing was changed" : "");
        return;
    }
    print_line(stdout, "%s %s in %s place%s: %s flowfiles are intact and %s lost%s", directory,
               repairs ? "was repaired" : "is damaged", format_count(findings->damage_count).text,
               findings->damage_count == 1 ? "" : "s", format_count(findings->intact_count).text,
               findings->lost_records ? "an unknown number" : format_count(findings->lost_count).text,
               repairs ? "" : remedy_for(&findings->mirror).text);
}

static bool print_findings(struct command_job *job, const struct findings *findings, bool repairs) {
    /* clang-format off */
    return job_print_json(job, json_pack("{sb sb so so sO sO so sO}",
        "damaged", findings->damage_count > 0,
        "repaired", repairs && findings->damage_count > 0,
        "flowfiles", count_to_json(findings->intact_count),
        "lost_flowfiles", count_to_json(findings->lost_count),
        "damage", findings->damage,
        "queues", findings->queues,
        "mirror_of", optional_text_to_json(findings->mirror.owner),
        "mirrors", findings->mirrors));
    /* clang-format on */
}

static bool read_journal(struct command_job *job, struct findings *findings, bool repairs) {
    const struct flowring_journal_visitor visitor = {sizeof visitor, findings, note_damage, note_queue, NULL};
    struct flowring_error error;

    if (mirror_dir_identify(job->operand, &findings->mirror)) {
        if (!may_open_mirror(job, &findings->mirror, repairs))
            return false;
        if (!job->json)
            print_line(stdout, "%s is %s", job->operand, mirror_dir_describe(&findings->mirror).text);
    }
    return (repairs ? flowring_journal_repair : flowring_journal_read)(job->operand, &visitor, &error) ==
               FLOWRING_OK ||
           fail(&job->failure, "%s", error.message);
}

static bool examine(struct command_job *job, bool repairs) {
    struct findings findings = {
        .job = job, .damage = json_array(), .queues = json_array(), .mirrors = json_array()};
    bool succeeded = read_journal(job, &findings, repairs);

    if (succeeded && !job->json)
        print_verdict(&findings, repairs);
    succeeded = succeeded && mirrors_visit(job->operand, note_mirror, &findings, &job->failure) &&
                (!job->json || print_findings(job, &findings, repairs));
    job->found_fault = !repairs && findings.damage_count > 0;
    json_decref(findings.damage);
    json_decref(findings.queues);
    json_decref(findings.mirrors);
    return succeeded;
}

static bool check(struct command_job *job) {
    return examine(job, false);
}

static bool repair(struct command_job *job) {
    return examine(job, true);
}

/* ---- Exporting ---- */

enum export_format { EXPORT_JSONL, EXPORT_PACKAGE };

struct export {
    struct command_job *job;
    bool found_queue;
    struct jsonl_stream stream;
    struct encoder unwritten;
};

static void warn_of_damage(void *context, const struct flowring_journal_damage *damage) {
    struct export *export = context;

    complain("%s", damage->message);
    export->job->found_fault = true;
}

static bool is_wanted(void *context, const struct flowring_journal_queue *queue) {
    struct export *export = context;
    bool wanted = export->job->queue == NULL || strcmp(export->job->queue, queue->name) == 0;

    export->found_queue |= wanted;
    return wanted;
}

/* main() reports whatever could not be written to standard output. */
static bool flush(struct export *export) {
    struct encoder *unwritten = &export->unwritten;
    size_t size = unwritten->size;

    unwritten->size = 0;
    if (unwritten->failed)
        return fail(&export->job->failure, "out of memory");
    return size == 0 || fwrite(unwritten->data, 1, size, stdout) == size;
}

static enum flowring_status flush_if_due(struct export *export) {
    return export->unwritten.size < FLUSH_BYTES || flush(export) ? FLOWRING_OK : FLOWRING_END;
}

static enum flowring_status write_jsonl(void *context, const struct flowring_flowfile *flowfile,
                                        struct flowring_slice piece, uint64_t offset) {
    struct export *export = context;
    struct encoder *line = &export->unwritten;
    bool is_last = offset + piece.size == flowfile->size;

    if (offset == 0 && is_last) {
        jsonl_append_whole(line, flowfile);
    } else {
        if (offset == 0)
            jsonl_begin(&export->stream, line, flowfile);
        jsonl_append_piece(&export->stream, line, piece);
        if (is_last)
            jsonl_end(&export->stream, line);
    }
    encode_raw(line, "\n", is_last);
    return flush_if_due(export);
}

static enum flowring_status write_package(void *context, const struct flowring_flowfile *flowfile,
                                          struct flowring_slice piece, uint64_t offset) {
    struct export *export = context;

    if (offset == 0)
        package_append_head(&export->unwritten, flowfile);
    encode_raw(&export->unwritten, piece.data, piece.size);
    return flush_if_due(export);
}

static bool export_flowfiles(struct command_job *job) {
    struct export export = {.job = job};
    const struct flowring_journal_visitor visitor = {sizeof visitor, &export, warn_of_damage, is_wanted,
                                                     job->format == EXPORT_PACKAGE ? write_package
                                                                                   : write_jsonl};
    struct flowring_error error;
    struct mirror_dir mirror;

    if (mirror_dir_identify(job->operand, &mirror)) {
        if (!may_open_mirror(job, &mirror, false))
            return false;
        print_line(stderr, "%s is %s", job->operand, mirror_dir_describe(&mirror).text);
    }
    enum flowring_status status = flowring_journal_read(job->operand, &visitor, &error);
    if (status < FLOWRING_OK)
        fail(&job->failure, "%s", error.message);
    else if (job->queue != NULL && !export.found_queue)
        fail(&job->failure, "%s has no queue \"%s\"; flowring journal check lists those that it has",
             job->operand, job->queue);
    else if (status == FLOWRING_OK)
        flush(&export);
    encoder_fini(&export.unwritten);
    return !has_failed(&job->failure);
}

static const struct flag flags[] = {
    {"queue", FLAG_TEXT, offsetof(struct command_job, queue), "NAME", .help = "Export only this queue."},
    {"format", FLAG_CHOICE, offsetof(struct command_job, format), "jsonl|flowfile-v3", "jsonl",
     .help = "What export writes: a line of JSON for each flowfile, or a package that NiFi reads."},
    JOB_JSON_FLAG,
    {NULL},
};

static const struct verb verbs[] = {
    {"check", check, .operand = "DATA_DIR"},
    {"repair", repair, .operand = "DATA_DIR"},
    {"export", export_flowfiles, .operand = "DATA_DIR", .exports = true},
    {NULL},
};

const struct command_syntax JOURNAL_SYNTAX = {
    .name = "journal",
    .operands = "check|repair|export DATA_DIR",
    .description = "Works on the data directory of a node that is stopped.\n"
                   "\n"
                   "  check    Read all that it holds, and say what is damaged and what is lost. It "
                   "changes nothing.\n"
                   "  repair   Set the damaged bytes aside in files named damaged-*, as a node would "
                   "when it met them.\n"
                   "  export   Write every intact flowfile to standard output. It changes nothing.",
    .epilogue = "check and export exit with 1 if they find damage. They also work on a mirror, which is\n"
                "DATA_DIR/mirrors/ID of a buddy that is stopped.",
    .flags = flags,
};

int journal_main(int argc, char **argv) {
    return job_main(&JOURNAL_SYNTAX, verbs, argc, argv);
}
