/*
 * How far the journal has reached, kept in a file of its own. Nothing within a log can show that its end is
 * gone.
 *
 * The file follows the journal and never leads it, so it is true however old it is. That is why it needs a
 * sync only at a start and a stop, and why a torn one can be passed over.
 */
#include "transport/base/checksum.h"
#include "transport/journal/internal.h"

#include <errno.h>

uint64_t watermark_checksum(struct flowring_id directory_id, const struct watermark_file *file) {
    return checksum(file, offsetof(struct watermark_file, checksum),
                    checksum(&directory_id, sizeof directory_id, 0));
}

/* A full disk must still drain, and an older watermark is as true. */
static bool is_tolerable(int result) {
    return result >= 0 || result == -ENOSPC || result == -EDQUOT;
}

static enum flowring_status explain(const struct journal *journal, int result, struct flowring_error *error) {
    return FAIL_SYSTEM(error, -result, "cannot write %s/" WATERMARK_NAME, journal->config.directory);
}

static void on_written(struct io_request *request) {
    struct journal *journal = CONTAINER_OF(request, struct journal, watermark.write);
    struct flowring_error error;
    if (!is_tolerable(request->result))
        runtime_fail(journal->runtime, explain(journal, request->result, &error), &error);
}

void watermark_init(struct watermark *watermark) {
    watermark->vector = (struct iovec){&watermark->written, sizeof watermark->written};
    watermark->write = (struct io_request){
        .kind = IO_WRITE, .fd = -1, .vectors = &watermark->vector, .vector_count = 1, .done = on_written};
}

int watermark_read(struct io *io, int directory, struct flowring_id directory_id,
                   struct watermark_file *level) {
    struct encoder bytes = {0};
    struct watermark_file file = {0};
    int result = file_read_part(io, directory, WATERMARK_NAME, 0, sizeof file, &bytes);
    if (result == 0)
        bytes_copy((uint8_t *)&file, encoder_slice(&bytes));
    encoder_fini(&bytes);
    *level = file.checksum == watermark_checksum(directory_id, &file) ? file : (struct watermark_file){0};
    return result;
}

enum flowring_status watermark_load(struct journal *journal, struct flowring_error *error) {
    int result = watermark_read(journal->runtime->io, journal->directory, journal->directory_id,
                                &journal->watermark.level);
    journal->watermark.is_missing = result == -ENOENT;
    return result < 0 && result != -ENOENT ? file_refused(journal, result, WATERMARK_NAME, error)
                                           : FLOWRING_OK;
}

void watermark_raise(struct journal *journal, const struct segment *segment, uint64_t offset) {
    journal->watermark.level.segment_number = segment->number;
    journal->watermark.level.offset = offset;
}

static void seal(struct journal *journal) {
    struct watermark *watermark = &journal->watermark;
    watermark->level.checksum = watermark_checksum(journal->directory_id, &watermark->level);
    watermark->written = watermark->level;
}

/* Opens the file anew, in case it was deleted meanwhile. */
enum flowring_status watermark_sync(struct journal *journal, struct flowring_error *error) {
    struct watermark *watermark = &journal->watermark;
    struct io *io = journal->runtime->io;
    watermark_fini(journal);
    seal(journal);

    int fd = io->system->open(io, journal->directory, WATERMARK_NAME, false);
    if (fd == -ENOENT)
        fd = io->system->open(io, journal->directory, WATERMARK_NAME, true);
    watermark->write.fd = fd;
    int result = fd < 0 ? fd : io_write_all(io, fd, &watermark->written, sizeof watermark->written, 0);
    if (result >= 0)
        result = io_sync(io, fd);
    return is_tolerable(result) ? FLOWRING_OK : explain(journal, result, error);
}

void watermark_step(struct journal *journal) {
    struct watermark *watermark = &journal->watermark;
    struct runtime *runtime = journal->runtime;
    if (watermark->write.fd < 0 || watermark->write.pending ||
        memcmp(&watermark->level, &watermark->written, sizeof watermark->level) == 0 ||
        !runtime_reached(runtime, watermark->due_ns))
        return;
    seal(journal);
    watermark->due_ns = runtime->now_ns + WATERMARK_INTERVAL_NS;
    io_submit(runtime->io, &watermark->write);
}

void watermark_fini(struct journal *journal) {
    (void)io_await(journal->runtime->io, &journal->watermark.write);
    io_close(journal->runtime->io, &journal->watermark.write.fd);
}
