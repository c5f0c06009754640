#include "node/program/processors/write/write.h"

void write_main(struct processor *processor, const void *config) {
    const struct write_plan *plan = config;
    (plan->format == WRITE_FILES ? write_separately : write_appending)(processor, plan);
}

static void deliver(struct processor *processor, const struct write_config *config,
                    enum write_format format) {
    write_main(processor,
               &(struct write_plan){.from = config->from, .directory = config->directory, .format = format});
}

void write_lines(struct processor *processor, const void *config) {
    deliver(processor, config, WRITE_LINES);
}

void write_files(struct processor *processor, const void *config) {
    deliver(processor, config, WRITE_FILES);
}
