#include "node/program/processors/exec/exec.h"

#include "node/program/processors/exec/verdict.h"

#include <stdlib.h>
#include <strings.h>

enum { RETRIES_MAX = 1000000 };

static bool parse_retries(const char *text, void *field, struct failure *cause) {
    uint64_t *retries = field;

    *retries = strcasecmp(text, "forever") == 0 ? RETRIES_FOREVER : strtoull(text, NULL, 10);
    return strcasecmp(text, "forever") == 0 ||
           (text[strspn(text, "0123456789")] == '\0' && *retries <= RETRIES_MAX) ||
           fail(cause, "\"%.100s\" is neither a whole number up to %d nor forever; write it like retries: 3",
                text, RETRIES_MAX);
}

#define FIELD(name) offsetof(struct exec_config, name)

static const struct processor_key keys[] = {
    {"from", KEY_FROM, FIELD(from), .example = "QUEUE",
     .help = "This queue feeds the program's standard input. Without it the processor is a source, which "
             "runs only on the primary."},
    {"to", KEY_TO, FIELD(to), .example = "QUEUE",
     .help = "What the program prints goes into this queue, or into every queue of a list. Without it, that "
             "goes to the node's standard "
             "output."},
    RECORD_FORMAT_KEYS(FIELD(format)),
    {"split", KEY_CHOICE, FIELD(format.split), "lines", .example = "lines", .choices = SPLIT_CHOICES,
     .help = "With `lines`, each line that the program prints is a flowfile, with `csv` each record is, "
             "and with `files` all of it is one. This type refuses `flowfile-v3`."},
    {"command", KEY_COMMAND, FIELD(argv), .is_required = true, .example = "[gzip, -d]",
     .help = "This list is the program and its arguments. There is no shell; for one, write "
             "`[sh, -c, 'SCRIPT']`."},
    {"feed", KEY_CHOICE, FIELD(input_split), .example = "files", .choices = CHOICES("lines", "files"),
     .help = "With `lines`, a run gets up to about 1 MiB of flowfiles with the same `filename` and `path`, "
             "each with an LF, and with `files` it gets one flowfile. The default is `files` if `split` is, "
             "and otherwise `lines`."},
    {"every", KEY_PERIOD, FIELD(every_ns), .example = "5 min",
     .help =
         "This is the time from one start of a source to the next, and a new primary keeps to the schedule. "
         "Without it, a source runs for as long as it likes, and its lines go on as they come."},
    {"timeout", KEY_PERIOD, FIELD(timeout_ns), .example = "5 min",
     .help = "A run that takes longer gets SIGTERM, and SIGKILL 0.5 s later. Without this key, a run may "
             "take any time."},
    {"retries", KEY_CUSTOM, FIELD(retries), "3", .example = "forever", .parse = parse_retries,
     .help = "A flowfile on which the program fails is tried again so many times, with growing pauses, "
             "before it is "
             "set aside. With `forever` it never is, and holds up those behind it."},
    FAILURE_KEY(FIELD(failure)),
    {0},
};

static bool check_source(struct processor_spec *spec, struct objection *objection) {
    const struct exec_config *config = spec->config;

    if (config->to.name == NULL)
        return spec_refuse(spec, objection,
                           "this exec processor has neither \"from\" nor \"to\"; name the queue that feeds "
                           "it, or the one for what it prints");
    if (spec->run_on == RUN_ON_ALL &&
        !spec_forbid(spec, objection, "run-on",
                     "an exec processor without \"from\" runs only on the primary; remove run-on"))
        return false;
    spec->run_on = RUN_ON_PRIMARY;
    for (const char *const *key = CHOICES("feed", "retries", "failure"); *key != NULL; key++)
        if (!spec_forbid(spec, objection, *key, "without \"from\" there is nothing to feed; remove this key"))
            return false;
    return true;
}

static bool check_without_output(const struct processor_spec *spec, struct objection *objection) {
    for (const char *const *key = CHOICES("extract", "record-start", "encoding", "delimiter"); *key != NULL;
         key++)
        if ((objection->line = spec_line(spec, *key)) != 0)
            return fail(&objection->why, "%s applies to what goes on; add \"to\", or remove this key", *key);
    return true;
}

static bool check(struct processor_spec *spec, struct objection *objection) {
    struct exec_config *config = spec->config;

    config->label = config->argv[0];
    if (config->format.split == SPLIT_PACKAGE)
        return spec_forbid(spec, objection, "split",
                           "only a directory processor reads packages; use lines, csv or files");
    if (!record_format_check(spec, objection, &config->format))
        return false;
    if (config->from.name == NULL)
        return check_source(spec, objection);
    if (spec_line(spec, "feed") == 0)
        config->input_split = config->format.split == SPLIT_FILES ? SPLIT_FILES : SPLIT_LINES;
    spec->joins_input = config->input_split == SPLIT_LINES;
    ARRAY_EACH (use, &spec->uses)
        if (use->kind == KEY_TO && strcmp(use->name, config->from.name) == 0)
            return spec_forbid(spec, objection, "to",
                               "this would feed the command its own output; name another queue");
    return spec_forbid(
               spec, objection, "every",
               "with \"from\" the command runs whenever there are flowfiles; remove every, or from") &&
           (config->to.name != NULL || check_without_output(spec, objection));
}

static void exec_main(struct processor *processor, const void *config) {
    (processor->is_source ? exec_produce : exec_consume)(processor, config);
}

const struct processor_type EXEC_TYPE = {
    .name = "exec",
    .summary = "It feeds flowfiles to a program or runs one as a source, and passes on what that prints.",
    .run_on = RUN_ON_ALL,
    .keys = keys,
    .config_size = sizeof(struct exec_config),
    .check = check,
    .main = exec_main,
};
