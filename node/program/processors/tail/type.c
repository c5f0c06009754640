#include "node/program/processors/tail/tail.h"

#define FIELD(name) offsetof(struct tail_config, name)

static const struct processor_key keys[] = {
    TO_KEY(FIELD(to)),
    {"path", KEY_INPUT_PATH, FIELD(path), .is_required = true, .example = "/mnt/shared/NAME",
     .help = "This is the live file, or a glob for several. Rotated parts named `PATH.N...` or `PATH-N...`, "
             "where N is a digit, are found too. While there is no file, the processor posts one bulletin "
             "and waits."},
    EXCLUDE_KEY(FIELD(exclude)),
    {"rotated", KEY_GLOB, FIELD(rotated), .example = "/mnt/shared/old/app.log.*",
     .help =
         "This glob says where else rotation puts older parts, and may match the live file too. Parts that "
         "exist when it is first set are not read."},
    {"start", KEY_SWITCH, FIELD(starts_at_end), "beginning", .example = "end",
     .choices = CHOICES("beginning", "end"),
     .help =
         "With `end`, what the files hold when the processor first runs is skipped. Later files are always "
         "read whole."},
    {"split", KEY_CHOICE, FIELD(format.split), "lines", .example = "csv", .choices = SPLIT_CHOICES,
     .help = "With `lines` each line is a flowfile, and with `csv` each record. The other two are refused."},
    RECORD_FORMAT_KEYS(FIELD(format)),
    {"settle", KEY_DURATION, FIELD(settle_ns), "5 sec", .example = "5s",
     .help =
         "After a file has been quiet for this long, its last record under `record-start` goes on, and so "
         "does a rotated part's last line if that has no line end."},
    FORGET_KEY(FIELD(forget_ns)),
    {"links", KEY_CHOICE, FIELD(links), "inside", .example = "inside", .choices = CHOICES("inside", "follow"),
     .help =
         "With `inside`, a link that a wildcard matches is followed only if root or the node's user owns it. "
         "If `path` names it, it may also belong to the file's owner or stay within its directory. With "
         "`follow`, any link may lead to any file."},
    {0},
};

static bool check(struct processor_spec *spec, struct objection *objection) {
    const struct tail_config *config = spec->config;

    if (strstr(config->path, "**") != NULL)
        return spec_forbid(spec, objection, "path",
                           "** does not reach into subfolders; write one */ for each level, with a processor "
                           "for each depth");
    return (split_is_text(config->format.split) ||
            spec_forbid(spec, objection, "split",
                        "tail splits only into lines or csv; for whole files use type: directory")) &&
           record_format_check(spec, objection, &config->format);
}

const struct processor_type TAIL_TYPE = {
    .name = "tail",
    .summary = "It follows files through their rotations, and makes a flowfile of each line or record.",
    .run_on = RUN_ON_PRIMARY,
    .keys = keys,
    .config_size = sizeof(struct tail_config),
    .check = check,
    .main = tail_main,
};
