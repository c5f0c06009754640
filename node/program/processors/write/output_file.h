/* One file that a sink appends to: finding out what has become of it, and taking it as it is. */
#pragma once

#include "node/program/processors/write/appender.h"

#include <errno.h>

static inline struct output *outputs_end(struct line_writer *writer) {
    return writer->outputs + writer->output_count;
}

static inline bool is_long_running(const struct line_writer *writer) {
    return writer->sink.processor->host->is_long_running;
}

static inline bool rolls(const struct line_writer *writer) {
    return writer->config->roll_bytes > 0 || writer->config->roll_interval_ns > 0;
}

static inline bool cannot_write(const struct line_writer *writer, const struct output *output) {
    return fail_errno(writer->failure, "cannot write %s/%s", writer->directory.path, output->name.text);
}

/* Whether that errno says that a file is not for the sink to write. */
static inline bool is_forbidden(int cause) {
    return cause == EACCES || cause == EPERM || cause == ETXTBSY;
}

/* What has become of the committed bytes. */
enum fate { FATE_KEPT, FATE_MOVED, FATE_REMOVED, FATE_SHORTENED, FATE_REPLACED, FATE_UNKNOWN };

/*
 * Leaves the file open if it is kept or moved, and closed otherwise. A moved one is sought as by
 * output_dir_search(). FATE_UNKNOWN comes with errno.
 */
enum fate output_locate(const struct line_writer *writer, struct output *output, int ancestor_count,
                        struct sighting *seen);

/* Reports a fate other than FATE_KEPT, and starts the output afresh. A run fails if bytes may be lost. */
bool output_lose(struct line_writer *writer, struct output *output, enum fate fate);

/* Makes all that the open file holds its length to commit, after ending a torn line. */
bool output_adopt(struct line_writer *writer, struct output *output);

/* Whether the open file is a package whose uncommitted end is not whole records. Then `damage` says so. */
bool output_is_torn(const struct line_writer *writer, const struct output *output, uint64_t length,
                    struct failure *damage);

/* Whether the open file has its name, and ends where the sink's last write did. */
bool output_is_as_written(const struct line_writer *writer, const struct output *output);

/* Opens whatever has the output's name now, or makes it. */
bool output_open(struct line_writer *writer, struct output *output);

void output_release(struct output *output);

/* Where the filesystem allows, a file carries its committed length, by which an older journal is told. */
void output_label(const struct output *output);
bool output_read_label(const struct output *output, uint64_t *length);

/* Gives it the name that `finished_ns` makes of `stem`, unless its name is free or is another file's. */
bool output_rename(const struct line_writer *writer, struct output *output, const char *stem);
