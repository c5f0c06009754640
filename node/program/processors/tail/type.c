#include "node/program/processors/tail/tail.h"

#define FIELD(name) offsetof(struct tail_config, name)

static const struct processor_key keys[] = {
    TO_KEY(FIELD(to)),
    {"path", KEY_INPUT_PATH, FIELD(path), .is_required = true, .example = "/mnt/shared/NAME",
     .help = "This is the live file, which is read from its beginning. If it is missing or unreadable, the "
             "processor posts one bulletin and waits."},
    {"rotated", KEY_GLOB, FIELD(rotated), .example = "/mnt/shared/app.log.*",
     .help = "This glob says where rotation puts older parts, and may match the live file too. Parts that "
             "exist when it is first set are not read."},
    RECORD_FORMAT_KEYS(FIELD(format)),
    {"links", KEY_CHOICE, FIELD(links), "inside", .example = "inside", .choices = CHOICES("inside", "follow"),
     .help = "With `inside`, a link is followed only within its directory, unless it is `path` itself and "
             "belongs to root, the node's user or the file's owner. With `follow`, it may lead to any file."},
    {0},
};

const struct processor_type TAIL_TYPE = {
    .name = "tail",
    .summary = "It follows a file through its rotations, and makes a flowfile of each line.",
    .run_on = RUN_ON_PRIMARY,
    .keys = keys,
    .config_size = sizeof(struct tail_config),
    .main = tail_main,
};
