/* One file that a sink appends to: finding out what has become of it, and taking it as it is. */
#pragma once

#include "node/program/processors/write/appender.h"

#include <errno.h>

static inline struct output_file *outputs_end(struct appender *writer) {
    return writer->outputs + writer->output_count;
}

static inline bool rolls(const struct appender *writer) {
    return writer->config->roll_bytes > 0 || writer->config->roll_interval_ns > 0;
}

static inline bool cannot_write(const struct appender *writer, const struct output_file *output) {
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
enum fate output_locate(const struct appender *writer, struct output_file *output, int ancestor_count,
                        struct file_status *seen);

/* Reports a fate other than FATE_KEPT, and starts the output afresh. A run fails if bytes may be lost. */
bool output_lose(struct appender *writer, struct output_file *output, enum fate fate);

/* Makes all that the open file holds its length to commit, after ending a torn line. */
bool output_adopt(struct appender *writer, struct output_file *output);

/* Whether the open file is a package whose uncommitted end is not whole records. Then `damage` says so. */
bool output_is_torn(const struct appender *writer, const struct output_file *output, uint64_t length,
                    struct failure *damage);

/* Whether the open file has its name, and ends where the sink's last write did. */
bool output_is_as_written(const struct appender *writer, const struct output_file *output);

/* Opens whatever has the output's name now, or makes it. */
bool output_open(struct appender *writer, struct output_file *output);

void output_release(struct output_file *output);

/* An extended attribute holds the committed length, where it can. A restored journal has a shorter one. */
void output_label(const struct output_file *output);
bool output_read_label(const struct output_file *output, uint64_t *length);

/* Gives it the name that `finished_ns` makes of `stem`, unless its name is free or is another file's. */
bool output_rename(const struct appender *writer, struct output_file *output, const char *stem);
