/*
 * The plan is a record (see record.h) of:
 *
 *     format, obstacle, boot, terms, digest of the inputs, and once the run is complete each node's totals,
 *     and the count of what was set aside
 *
 * It is written last when a run is set up, and removed last when it is over, always as a whole.
 */
#include "node/program/cli/run/plan.h"

#include "node/program/base/files.h"
#include "node/program/base/format.h"
#include "node/program/cli/run/work_dir.h"
#include "node/program/processors/read_inputs/input_list.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#define PLAN_FORMAT "flowring run plan 1"
#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"

/* What must not change, each as it would be typed. The text of --exec may, so that it can be corrected. */
enum term { TERM_NODES, TERM_SPLIT, TERM_STRATEGY, TERM_DURABILITY, TERM_EXTRACT, TERM_OUTPUT, TERM_COUNT };

struct run_plan {
    struct encoder bytes; /* The texts point into it. */
    const char *obstacle;
    const char *boot; /* Of the machine, where a reboot would lose data. Otherwise empty. */
    const char *terms[TERM_COUNT];
    uint64_t inputs_digest;
    struct record_reader totals; /* Empty until it is complete. */
};

const char *plan_obstacle(const struct run *run) {
    if (run->inputs.any_stream)
        return "standard input and pipes cannot be read again";
    return run_has_durability(run, "memory") ? "--durability memory keeps no journal" : "";
}

/* ---- Encoding ----------------------------------------------------------------------------------- */

/* Leaves errno set if it returns false. */
static bool read_whole(const char *path, struct encoder *bytes) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char piece[4096];
    ssize_t size = -1;

    while (fd >= 0 && (size = read(fd, piece, sizeof piece)) > 0)
        encode_raw(bytes, piece, (size_t)size);
    close_fd(&fd);
    return size == 0 && !bytes->failed;
}

static void append_text(struct encoder *bytes, const char *text) {
    encode_raw(bytes, text, strlen(text));
}

static void add_term(struct encoder *bytes, const char *flag, const char *value) {
    append_text(bytes, flag);
    record_add_text(bytes, value);
}

/* Flags that are not given leave no trace, so a plan of 0.1.0 compares equal. */
static void add_split_term(const struct run_options *options, struct encoder *bytes) {
    static const char *const splits[] = {[RUN_LINES] = "lines", [RUN_FILES] = "files", [RUN_CSV] = "csv"};
    const char *const flags[][2] = {{"--split ", splits[options->split]},
                                    {" --encoding ", options->encoding},
                                    {" --delimiter ", options->delimiter},
                                    {" --record-start ", options->record_start}};

    for (size_t index = 0; index < COUNT_OF(flags); index++)
        if (flags[index][1] != NULL) {
            append_text(bytes, flags[index][0]);
            append_text(bytes, flags[index][1]);
        }
    record_add_text(bytes, "");
}

static bool add_terms(struct run *run, struct encoder *bytes) {
    const struct run_options *options = &run->options;
    char out[PATH_MAX] = "";

    add_term(bytes, "--nodes ", format_count(options->nodes).text);
    add_split_term(options, bytes);
    add_term(bytes, "--strategy ", settings_get(&run->arguments.queue, "strategy"));
    add_term(bytes, "--durability ", settings_get(&run->arguments.node, "durability"));
    for (size_t index = 0; index < options->extract.count; index++) {
        append_text(bytes, index > 0 ? " --extract " : "--extract ");
        append_text(bytes, options->extract.items[index]);
    }
    record_add_text(bytes, options->extract.count > 0 ? "" : "no --extract");
    if (options->out != NULL && realpath(options->out, out) == NULL)
        return fail_errno(&run->failure, "cannot find %s", options->out);
    add_term(bytes, options->out != NULL ? "--out " : "--exec", out);
    return true;
}

static bool add_inputs_digest(struct run *run, struct encoder *bytes) {
    struct input_cursor cursor = {.fd = run->inputs.list_fd};
    uint64_t digest = 0;

    for (uint64_t offset = 0; input_next(&cursor, &run->failure); offset = cursor.next_offset)
        digest = XXH3_64bits_withSeed(cursor.bytes, cursor.next_offset - offset, digest);
    record_add_number(bytes, digest);
    return !has_failed(&run->failure);
}

static bool encode(struct run *run, struct encoder *bytes) {
    record_add_text(bytes, PLAN_FORMAT);
    record_add_text(bytes, plan_obstacle(run));
    if (run_has_durability(run, "buffered") && !read_whole(BOOT_ID_PATH, bytes))
        return fail_errno(&run->failure, "cannot read " BOOT_ID_PATH);
    record_add_text(bytes, "");
    return add_terms(run, bytes) && add_inputs_digest(run, bytes) &&
           (!bytes->failed || fail(&run->failure, "out of memory"));
}

static bool decode(struct run *run, struct run_plan *plan) {
    struct record_reader record = {.rest = encoder_slice(&plan->bytes)};
    bool is_known = strcmp(record_text(&record), PLAN_FORMAT) == 0;

    plan->obstacle = record_text(&record);
    plan->boot = record_text(&record);
    for (size_t term = 0; term < TERM_COUNT; term++)
        plan->terms[term] = record_text(&record);
    plan->inputs_digest = record_number(&record);
    plan->totals = record;
    return (is_known && !record.damaged) ||
           fail(&run->failure, "%s is damaged or from another version; remove %s to start over",
                work_path(run, WORK_PLAN).text, run->work.name_for_user);
}

/* ---- Storing ------------------------------------------------------------------------------------ */

/* Writes `bytes`, and then the file `more_fd` unless that is -1. */
static bool store_file(struct run *run, const char *name, struct flowring_slice bytes, int more_fd) {
    int fd = openat(run->work.fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    bool stored = fd >= 0 && write_all(fd, bytes) && (more_fd < 0 || copy_all(more_fd, fd)) &&
                  (run_has_durability(run, "memory") || fsync(fd) == 0);

    close_fd(&fd);
    return stored || fail_errno(&run->failure, "cannot write %s", work_path(run, name).text);
}

static bool sync_folder(struct run *run) {
    return run_has_durability(run, "memory") || fsync(run->work.fd) == 0 ||
           fail_errno(&run->failure, "cannot sync %s", run->work.own);
}

static bool store_plan(struct run *run, const struct encoder *bytes) {
    if (!store_file(run, WORK_PLAN_DRAFT, encoder_slice(bytes), -1))
        return false;
    if (renameat(run->work.fd, WORK_PLAN_DRAFT, run->work.fd, WORK_PLAN) != 0)
        return fail_errno(&run->failure, "cannot write %s", work_path(run, WORK_PLAN).text);
    return sync_folder(run);
}

static bool set_up(struct run *run, const struct run_plan *plan) {
    if (work_dir_remove_journals(run) && work_dir_create_folders(run) &&
        store_file(run, WORK_INPUTS, flowring_text(""), run->inputs.list_fd) && sync_folder(run) &&
        store_plan(run, &plan->bytes))
        return true;
    work_dir_remove(run);
    return false;
}

bool plan_record_completion(struct run *run, const struct run_outcome *outcome) {
    ASSERT(!has_failed(&run->failure), "only a run that delivered everything is recorded as complete");

    struct encoder bytes = {0};
    bool recorded = encode(run, &bytes);

    for (size_t index = 0; index < run->options.nodes; index++) {
        record_add_number(&bytes, outcome->shares[index].flowfiles);
        record_add_number(&bytes, outcome->shares[index].bytes);
    }
    record_add_number(&bytes, outcome->failed.flowfiles);
    recorded = recorded && (!bytes.failed || fail(&run->failure, "out of memory")) && store_plan(run, &bytes);
    encoder_fini(&bytes);
    return run->is_recorded_as_complete = recorded;
}

/* ---- Comparing ---------------------------------------------------------------------------------- */

/* Each of these returns true if nothing differs, and otherwise says what does in `difference`. */

static bool has_same_terms(const struct run_plan *earlier, const struct run_plan *now,
                           struct failure *difference) {
    for (size_t term = 0; term < TERM_COUNT; term++)
        if (strcmp(earlier->terms[term], now->terms[term]) != 0)
            return fail(difference, "it had %.500s, and this one has %.500s", earlier->terms[term],
                        now->terms[term]);
    return true;
}

/* A file may have grown, as logs do. */
static bool is_same_file(const struct input *earlier, const struct input *now, struct failure *difference) {
    uint64_t fingerprint = now->fingerprint;

    if (now->size > earlier->size) {
        int fd = open(now->location, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        bool is_readable = fd >= 0 && fingerprint_file(fd, earlier->size, &fingerprint);
        close_fd(&fd);
        if (!is_readable)
            return fail_errno(difference, "cannot read %s", now->location);
    }
    if (now->size < earlier->size || fingerprint != earlier->fingerprint)
        return fail(difference, "%s has changed since it began", now->location);
    if (now->size > earlier->size)
        complain("%s has grown; if it was already read to its end, what came later is left out",
                 now->location);
    return true;
}

static bool has_same_inputs(const struct run *run, struct failure *difference) {
    struct input_cursor earlier = {.fd = openat(run->work.fd, WORK_INPUTS, O_RDONLY | O_CLOEXEC)};
    struct input_cursor now = {.fd = run->inputs.list_fd};
    const struct input *was = &earlier.input;
    const struct input *is = &now.input;

    if (earlier.fd < 0)
        return fail_errno(difference, "cannot read %s", work_path(run, WORK_INPUTS).text);
    while (!has_failed(difference)) {
        bool had_more = input_next(&earlier, difference);
        bool has_more = input_next(&now, difference);
        if (!had_more && !has_more)
            break;
        if (!has_more)
            fail(difference, "its inputs included %s", was->location);
        else if (!had_more)
            fail(difference, "its inputs did not include %s", is->location);
        else if (was->kind != is->kind || strcmp(was->location, is->location) != 0)
            fail(difference, "its inputs had %s where this one has %s", was->location, is->location);
        else if (strcmp(was->path, is->path) != 0 || strcmp(was->filename, is->filename) != 0)
            fail(difference, "its inputs had %s under another name", is->location);
        else
            is_same_file(was, is, difference);
    }
    close_fd(&earlier.fd);
    return !has_failed(difference);
}

static bool refuse_for_good(struct run *run, const char *obstacle) {
    return fail(&run->failure,
                "the interrupted run in %s cannot be resumed, because %s; to start over, remove that "
                "directory and what was delivered",
                run->work.name_for_user, obstacle);
}

static bool judge(struct run *run, struct run_plan *earlier, const struct run_plan *now,
                  enum plan_verdict *verdict) {
    struct failure difference = {{0}};
    bool is_complete = earlier->totals.rest.size > 0;

    if (!is_complete && *earlier->obstacle != '\0')
        return refuse_for_good(run, earlier->obstacle);
    bool has_terms = has_same_terms(earlier, now, &difference);
    if (is_complete && (!has_terms || earlier->inputs_digest != now->inputs_digest || run->inputs.any_stream))
        return true;
    if (has_terms && strcmp(earlier->boot, now->boot) != 0)
        return refuse_for_good(run, "--durability buffered does not survive a reboot");

    run->is_recorded_as_complete = is_complete;
    *verdict = is_complete ? PLAN_COMPLETE : PLAN_RESUME;
    if (!is_complete && !(has_terms && has_same_inputs(run, &difference)))
        return fail(&run->failure,
                    "%s holds a different, interrupted run: %s; finish that one as it was started, or remove "
                    "that directory to abandon it",
                    run->work.name_for_user, difference.message);
    return is_complete || work_dir_check_folders(run);
}

bool plan_settle(struct run *run, enum plan_verdict *verdict, struct run_outcome *outcome) {
    struct run_plan earlier = {0};
    struct run_plan now = {0};
    bool settled = encode(run, &now.bytes) && decode(run, &now);

    *verdict = PLAN_NEW;
    if (settled && read_whole(work_path(run, WORK_PLAN).text, &earlier.bytes))
        settled = decode(run, &earlier) && judge(run, &earlier, &now, verdict);
    else if (settled && errno != ENOENT)
        settled = fail_errno(&run->failure, "cannot read %s", work_path(run, WORK_PLAN).text);

    for (size_t index = 0; *verdict == PLAN_COMPLETE && index < run->options.nodes; index++) {
        outcome->shares[index].flowfiles = record_number(&earlier.totals);
        outcome->shares[index].bytes = record_number(&earlier.totals);
        totals_add(&outcome->resumed, outcome->shares[index]);
    }
    outcome->failed.flowfiles = *verdict == PLAN_COMPLETE ? record_number(&earlier.totals) : 0;
    settled = settled && (*verdict != PLAN_NEW || set_up(run, &now));
    encoder_fini(&earlier.bytes);
    encoder_fini(&now.bytes);
    return settled;
}
