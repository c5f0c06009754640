#include "node/program/cli/run/run.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/base/flags.h"
#include "node/program/base/format.h"
#include "node/program/cli/commands.h"
#include "node/program/cli/run/display.h"
#include "node/program/cli/run/inputs.h"
#include "node/program/cli/run/plan.h"
#include "node/program/cli/run/supervisor.h"
#include "node/program/cli/run/work_dir.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FIELD(name) offsetof(struct run_options, name)

static const struct flag flags[] = {
    {"out", FLAG_TEXT, FIELD(out), "DIR",
     .help = "Append lines to DIR/NODE/FILENAME, or write files to DIR/NODE/PATH/FILENAME, exactly once."},
    {"exec", FLAG_TEXT, FIELD(exec), "CMD",
     .help = "Instead of --out, have each node run this shell command with a chunk of lines, or one file, on "
             "standard input. Exit status 0 acknowledges it. The command finds FLOWRING_NODE, "
             "FLOWRING_FILENAME, FLOWRING_PATH and more in its environment."},
    {"keep-going", FLAG_SWITCH, FIELD(keeps_going),
     .help = "Set the lines or files on which --exec fails aside in " WORK_FAILURES_NAME
             ", list them, and go on. "
             "The exit status is then 1."},
    {"nodes", FLAG_COUNT, FIELD(nodes), "N", "3", 1, RUN_NODES_MAX,
     .help = "How many node processes to start."},
    {"split", FLAG_CHOICE, FIELD(split), "lines|files|csv", "lines",
     .help = "What makes one flowfile. Except with files, compressed files are decompressed."},
    {"record-start", FLAG_TEXT, FIELD(record_start), "REGEX",
     .help = "A line that does not match this PCRE2 pattern belongs to the record before it."},
    {"encoding", FLAG_TEXT, FIELD(encoding), "NAME",
     .help = "Turn text from this encoding into UTF-8. A byte order mark overrides it."},
    {"delimiter", FLAG_TEXT, FIELD(delimiter), "TEXT",
     .help = "What ends a line, in place of LF or CR LF. It may hold escapes such as \\r and \\0."},
    {"extract", FLAG_LIST, FIELD(extract), "NAME=REGEX",
     .help = "Set the attribute NAME from the first group of a PCRE2 pattern. May be repeated."},
    {"work-dir", FLAG_TEXT, FIELD(work_dir), "DIR",
     .help =
         "Where to keep the journals until the run succeeds. Default: .flowring under --out, or under the "
         "current directory."},
    {"json", FLAG_SWITCH, FIELD(json), .help = "Print the closing table as JSON, on standard output."},
    {NULL},
};

/* Not when-down or in-doubt-timeout, which trade order or exactly-once for not waiting on a node. */
static const struct borrowed_flag borrowed[] = {
    {FLOWRING_QUEUE_OPTIONS, "strategy", NULL},
    {FLOWRING_QUEUE_OPTIONS, "compress", NULL},
    {FLOWRING_NODE_OPTIONS, "durability", NULL},
    {FLOWRING_QUEUE_OPTIONS, "max-bytes", NULL},
    {FLOWRING_QUEUE_OPTIONS, "max-count", NULL},
    {FLOWRING_NODE_OPTIONS, "link", NULL},
    {FLOWRING_NODE_OPTIONS, "tls", NULL},
    {FLOWRING_NODE_OPTIONS, "tuning", NULL},
    {0},
};

const struct command_syntax RUN_SYNTAX = {
    .name = "run",
    .operands = "INPUT... (--out DIR | --exec CMD)",
    .description =
        "Starts a cluster on this machine and spreads the input over its nodes. An INPUT is a file, a\n"
        "directory, or - for standard input. The same command resumes a run that was interrupted.",
    .epilogue = "Examples:\n"
                "  flowring run app.log --nodes 3 --out out\n"
                "  flowring run app.log --extract 'host=^(\\S+)' --strategy hash:host --exec ./load.sh\n"
                "  flowring run photos/ --split files --out out",
    .flags = flags,
    .borrowed = borrowed,
};

struct node_id node_id_of(size_t index) {
    struct node_id id;
    snprintf(id.text, sizeof id.text, "node-%zu", index + 1);
    return id;
}

bool run_has_durability(const struct run *run, const char *durability) {
    return strcmp(settings_get(&run->arguments.node, "durability"), durability) == 0;
}

/* ---- The command line --------------------------------------------------------------------------- */

static bool compile_patterns(struct run *run) {
    for (size_t index = 0; index < run->options.extract.count; index++) {
        const char *rule = run->options.extract.items[index];
        struct flowring_slice name = {rule, strcspn(rule, "=")};
        struct failure cause = {{0}};

        if (rule[name.size] == '\0')
            return fail(&run->failure, "--extract takes NAME=REGEX, as in 'host=^(\\S+)', not '%s'", rule);
        if (!extractor_add(&run->format.extractor, name, rule + name.size + 1, &cause))
            return fail(&run->failure, "--extract '%.200s': %s", rule, cause.message);
    }
    return true;
}

static bool read_format(struct run *run) {
    static const enum split splits[] = {
        [RUN_LINES] = SPLIT_LINES, [RUN_FILES] = SPLIT_FILES, [RUN_CSV] = SPLIT_CSV};
    const struct run_options *options = &run->options;
    struct record_format *format = &run->format;
    struct failure cause = {""};

    format->split = splits[options->split];
    if (options->record_start != NULL &&
        !extractor_add_test(&format->record_start, "record-start", options->record_start, &cause))
        return fail(&run->failure, "--record-start: %s", cause.message);
    if (options->encoding != NULL && !encoding_parse(options->encoding, &format->encoding, &cause))
        return fail(&run->failure, "--encoding: %s", cause.message);
    if (options->delimiter != NULL && !delimiter_parse(options->delimiter, &format->delimiter, &cause))
        return fail(&run->failure, "--delimiter: %s", cause.message);
    return record_format_find_conflict(format, &run->failure) == NULL;
}

/* A missing attribute hashes as empty, which would quietly send everything to one node. */
static bool check_hash_key(struct run *run) {
    const char *strategy = settings_get(&run->arguments.queue, "strategy");

    if (strategy_names_nodes(&(struct flowring_setting){"strategy", strategy}))
        return fail(&run->failure, NAMING_NODES_REFUSAL);
    if (strncmp(strategy, "hash:", strlen("hash:")) != 0)
        return true;
    const char *key = strategy + strlen("hash:");
    return strcmp(key, "filename") == 0 || strcmp(key, "path") == 0 || strcmp(key, "uuid") == 0 ||
           (run->format.split == SPLIT_CSV && strcmp(key, CSV_HEADER_ATTRIBUTE) == 0) ||
           extractor_sets(run->format.extractor, flowring_text(key)) ||
           fail(&run->failure, "--strategy %s needs an attribute that nothing sets; add --extract '%s=REGEX'",
                strategy, key);
}

static bool check_usage(struct run *run) {
    if (run->arguments.operands.count == 0)
        return fail(&run->failure, "name an input: a file, a directory, or - for standard input");
    if (run->options.out == NULL && run->options.exec == NULL)
        return fail(&run->failure, "say where the flowfiles go, with --out DIR or --exec CMD");
    if (run->options.out != NULL && run->options.exec != NULL)
        return fail(&run->failure, "give --out or --exec, not both");
    if (run->options.keeps_going && run->options.exec == NULL)
        return fail(&run->failure, "--keep-going is for the failures of --exec; leave it out");
    return read_format(run) && compile_patterns(run) && check_hash_key(run);
}

/* ---- The run ------------------------------------------------------------------------------------ */

/* Checks that --out can be written before any input is read, since some cannot be read again. */
static bool prepare_output(struct run *run, bool *holds_earlier_output) {
    char path[PATH_MAX + sizeof(struct node_id)];

    *holds_earlier_output = false;
    if (run->options.out == NULL)
        return true;
    int fd = open_directory_creating(run->options.out, run_has_durability(run, "sync"));
    if (fd < 0)
        return fail_errno(&run->failure, "cannot create %s", run->options.out);
    close_fd(&fd);

    for (size_t index = 0; index < run->options.nodes; index++) {
        snprintf(path, sizeof path, "%s/%s/", run->options.out, node_id_of(index).text);
        if (access(path, W_OK | X_OK) == 0)
            *holds_earlier_output |= directory_has_entries(path);
        else if (errno != ENOENT)
            return fail_errno(&run->failure, "cannot write to %s", path);
        else if (access(run->options.out, W_OK | X_OK) != 0)
            return fail_errno(&run->failure, "cannot write to %s", run->options.out);
    }
    return true;
}

static void say_what_next(const struct run *run, const struct run_outcome *outcome) {
    const char *obstacle = outcome->obstacle != NULL ? outcome->obstacle : plan_obstacle(run);

    if (*obstacle == '\0')
        complain("nothing is lost: run the same command again to resume");
    else
        complain("this run cannot be resumed, because %s; to start over, remove %s and what was delivered",
                 obstacle, run->work.name_for_user);
}

/* The plan goes last, so that a run killed on the way is still known to be complete. */
static bool conclude(struct run *run, const struct run_outcome *outcome) {
    ASSERT(run->is_recorded_as_complete, "completion is recorded before the journals are deleted");
    return work_dir_remove_journals(run) && display_outcome(run, outcome) && work_dir_remove(run);
}

static int execute(struct run *run) {
    uint64_t started_ns = monotonic_ns();
    struct run_outcome outcome = {0};
    enum plan_verdict verdict;
    bool holds_earlier_output;

    if (!io_choice_settle(&run->arguments.node))
        return EXIT_FAILURE;
    if (!work_dir_locate(run) || !inputs_list(run) || !prepare_output(run, &holds_earlier_output) ||
        !supervisor_hold_signals(run) || !work_dir_lock(run) || !plan_settle(run, &verdict, &outcome)) {
        complain("%s", run->failure.message);
        return EXIT_FAILURE;
    }
    if (!work_dir_claim_output(run)) {
        complain("%s", run->failure.message);
        if (verdict == PLAN_NEW)
            work_dir_remove(run);
        return EXIT_FAILURE;
    }
    if (verdict == PLAN_RESUME)
        complain("resuming the interrupted run in %s", run->work.name_for_user);
    else if (verdict == PLAN_COMPLETE)
        complain("this run had already delivered everything");
    else if (holds_earlier_output)
        complain("%s holds earlier output, which is kept; this run adds to it", run->options.out);

    bool complete =
        verdict == PLAN_COMPLETE || (supervise(run, &outcome) && plan_record_completion(run, &outcome));
    outcome.elapsed_ns = monotonic_ns() - started_ns;
    if (complete && conclude(run, &outcome))
        return outcome.failed.flowfiles > 0 ? EXIT_FAILURE : EXIT_SUCCESS;

    complain("%s", run->failure.message);
    if (complete)
        complain("everything was delivered; run the same command again to tidy up");
    else if (verdict != PLAN_NEW || outcome.any_node_started || !work_dir_remove(run))
        say_what_next(run, &outcome);
    return EXIT_FAILURE;
}

int run_main(int argc, char **argv) {
    struct run run = {.inputs.list_fd = -1, .work.fd = -1};
    int exit_status;

    if (flags_parse(&RUN_SYNTAX, argc, argv, &run.options, &run.arguments, &exit_status))
        exit_status = check_usage(&run) ? execute(&run) : usage_error(&RUN_SYNTAX, "%s", run.failure.message);
    close_fd(&run.work.fd);
    close_fd(&run.inputs.list_fd);
    extractor_destroy(run.format.extractor);
    extractor_destroy(run.format.record_start);
    flags_free(&RUN_SYNTAX, &run.options, &run.arguments);
    return exit_status;
}
