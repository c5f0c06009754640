#include "node/program/processors/directory/directory.h"

#include "node/program/base/files.h"

#define FIELD(name) offsetof(struct directory_config, name)

static const struct processor_key keys[] = {
    TO_KEY(FIELD(to)),
    {"path", KEY_INPUT_PATH, FIELD(path), .is_required = true, .example = "/mnt/shared/NAME",
     .help = "This directory is read at any depth. If it is missing, the processor posts one bulletin and "
             "waits."},
    {"include", KEY_GLOBS, FIELD(selection.include), .example = "['*.csv']",
     .help = "Only files that match one of these globs are read. A glob with a slash is for the path below "
             "`path`, and any other is for the name."},
    EXCLUDE_KEY(FIELD(selection.exclude)),
    {"split", KEY_CHOICE, FIELD(format.split), "files", .example = "lines",
     .choices = CHOICES(SPLIT_WORDS, "names"),
     .help =
         "With `files` each file is one flowfile, byte for byte, with `lines` each line is, and with `csv` "
         "each record. With `flowfile-v3` each file is a package of flowfiles. With `names` a flowfile "
         "holds only the file's path."},
    RECORD_FORMAT_KEYS(FIELD(format)),
    {"settle", KEY_DURATION, FIELD(settle_ns), "5 sec", .example = "5s",
     .help =
         "A file is taken once it has been seen unchanged for this long, or for 50 ms if that is longer."},
    {"after", KEY_CHOICE, FIELD(after), "keep", .example = "keep",
     .choices = CHOICES("keep", "delete", "move"),
     .help =
         "With `delete` or `move`, a file goes after its commit, if it is still the version that was read. "
         "Folders stay."},
    {"move-to", KEY_PATH, FIELD(move_to), .example = "/mnt/shared/done",
     .help = "With `after: move`, files go to the same folders under this directory, which is never read. A "
             "name that is taken gets a number after it."},
    FORGET_KEY(FIELD(forget_ns)),
    {"links", KEY_CHOICE, FIELD(links), "inside", .example = "inside", .choices = CHOICES("inside", "follow"),
     .help = "With `inside`, a link is followed only to a file within `path`. With `follow`, it may lead to "
             "any file."},
    {0},
};

static bool check(struct processor_spec *spec, struct objection *objection) {
    const struct directory_config *config = spec->config;
    const char *const *include = config->selection.include;

    if (config->after == AFTER_MOVE && config->move_to == NULL)
        return spec_forbid(spec, objection, "after",
                           "after: move needs a place; add move-to with the directory to move files to");
    if (same_path(config->path, config->move_to))
        return spec_forbid(spec, objection, "move-to",
                           "move-to is the same as path; name another directory, which may be within it");
    return (config->after == AFTER_MOVE ||
            spec_forbid(spec, objection, "move-to",
                        "move-to needs after: move; add that, or remove move-to")) &&
           (config->after == AFTER_KEEP || config->format.split != SPLIT_NAMES ||
            spec_forbid(spec, objection, "after",
                        "with split: names, files would go before any node has fetched them; use after: "
                        "keep, and have the command that reads them remove them")) &&
           (include == NULL || include[0] != NULL ||
            spec_forbid(spec, objection, "include",
                        "include is empty, so no file would be read; leave it out")) &&
           record_format_check(spec, objection, &config->format);
}

const struct processor_type DIRECTORY_TYPE = {
    .name = "directory",
    .summary = "It picks up each file that appears anywhere under a directory.",
    .run_on = RUN_ON_PRIMARY,
    .keys = keys,
    .config_size = sizeof(struct directory_config),
    .check = check,
    .main = directory_main,
};
