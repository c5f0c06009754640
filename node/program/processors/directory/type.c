#include "node/program/processors/directory/directory.h"

#define FIELD(name) offsetof(struct directory_config, name)

static const struct processor_key keys[] = {
    TO_KEY(FIELD(to)),
    {"path", KEY_INPUT_PATH, FIELD(path), .is_required = true, .example = "/mnt/shared/NAME",
     .help = "This directory is read at any depth. If it is missing, the processor posts one bulletin and "
             "waits."},
    RECORD_FORMAT_KEYS(FIELD(format)),
    {"split", KEY_CHOICE, FIELD(format.split), "files", .example = "lines", .choices = SPLIT_CHOICES,
     .help = "With `files` each file is one flowfile, byte for byte, and with `lines` each line is. With "
             "`flowfile-v3` each file is a package of flowfiles."},
    {"settle", KEY_DURATION, FIELD(settle_ns), "5 sec", .example = "5s",
     .help = "A file is taken once nothing has changed it for this long, or for 50 ms if that is longer."},
    {"after", KEY_SWITCH, FIELD(deletes), "keep", .example = "keep", .choices = CHOICES("keep", "delete"),
     .help = "With `delete`, a file is removed after its commit, if it is still the version that was read. "
             "Folders stay."},
    {"links", KEY_CHOICE, FIELD(links), "inside", .example = "inside", .choices = CHOICES("inside", "follow"),
     .help = "With `inside`, a link is followed only to a file within `path`. With `follow`, it may lead to "
             "any file."},
    {0},
};

const struct processor_type DIRECTORY_TYPE = {
    .name = "directory",
    .summary = "It picks up each file that appears anywhere under a directory.",
    .run_on = RUN_ON_PRIMARY,
    .keys = keys,
    .config_size = sizeof(struct directory_config),
    .main = directory_main,
};
