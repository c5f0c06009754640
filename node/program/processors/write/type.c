#include "node/program/processors/write/write.h"

#define FIELD(name) offsetof(struct write_config, name)

static const struct processor_key keys[] = {
    FROM_KEY(FIELD(from)),
    {"directory", KEY_OUTPUT_PATH, FIELD(directory), .is_required = true, .example = "/srv/out/${node}",
     .help = "The files go into this directory. Each sink on each node needs one of its own, so put "
             "`${node}` in a path on shared storage."},
    {"format", KEY_CHOICE, FIELD(format), "lines", .example = "lines",
     .choices = CHOICES("lines", "files", "jsonl", "flowfile-v3"),
     .help = "With `lines` the content and an LF are appended to FILENAME, and with `files` each flowfile "
             "becomes the file PATH/FILENAME. With `jsonl` and `flowfile-v3`, attributes and content are "
             "appended to `flowfiles.jsonl` or to the package `flowfiles.flowfile`."},
    {"roll-bytes", KEY_POSITIVE_SIZE, FIELD(roll_bytes), .example = "100 MB",
     .help = "A file that reaches this size is finished: it gets the time added to its name, and is then "
             "safe to remove. Without this key or `roll-interval`, nothing rolls."},
    {"roll-interval", KEY_PERIOD, FIELD(roll_interval_ns), .example = "5 min",
     .help = "A file is finished this long after its first flowfile. Like `roll-bytes`, it does not go with "
             "`format: files`."},
    {0},
};

static bool check(struct processor_spec *spec, struct objection *objection) {
    const struct write_config *config = spec->config;
    const char *why = "with format: files every file is finished at once, so none rolls; remove this key";

    spec->output_format = config->format;
    return config->format != WRITE_FILES || (spec_forbid(spec, objection, "roll-bytes", why) &&
                                             spec_forbid(spec, objection, "roll-interval", why));
}

static void write_main(struct processor *processor, const void *own_config) {
    const struct write_config *config = own_config;
    (config->format == WRITE_FILES ? write_whole_files : write_records)(processor, config);
}

static void tend_output(struct processor *processor, const void *config) {
    const struct output_job *job = config;

    write_main(processor, &(struct write_config){.from.name = job->queue_name,
                                                 .directory = job->path,
                                                 .format = (enum write_format)job->format,
                                                 .task = job->finishes ? WRITE_FINISH : WRITE_RECOVER});
}

const struct processor_type WRITE_TYPE = {
    .name = "write",
    .summary = "It writes flowfiles to files in a directory, exactly once.",
    .run_on = RUN_ON_ALL,
    .keys = keys,
    .config_size = sizeof(struct write_config),
    .check = check,
    .main = write_main,
    .tend_output = tend_output,
};
