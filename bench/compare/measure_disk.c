/* The disk's limits. Both rewrite blocks that were written before, which is a disk at its fastest. */
#include "bench/compare/measure.h"
#include "bench/histogram.h"
#include "node/program/base/clock.h"
#include "transport/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { SMALL_BYTES = 4 << 10, LARGE_BYTES = 4 << 20, FILE_BYTES = 8 * LARGE_BYTES };

/* One large write at a time leaves a disk idle between them. A trial has as many journals. */
enum { WRITER_COUNT = 4 };

struct disk_writer {
    pthread_t thread;
    int fd;
    const void *bytes;
    size_t write_bytes;
    uint64_t duration_ns;

    int cause; /* Of a failure. */
    uint64_t elapsed_ns;
    struct histogram write_ns;
};

static bool write_and_sync(int fd, const void *bytes, size_t size, uint64_t offset) {
    errno = ENOSPC; /* For a short write. */
    return pwrite(fd, bytes, size, (off_t)offset) == (ssize_t)size && fdatasync(fd) == 0;
}

static bool open_used_file(struct disk_writer *writer, const char *path, int flags) {
    if ((writer->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return false;
    for (uint64_t offset = 0; offset < FILE_BYTES; offset += LARGE_BYTES)
        if (!write_and_sync(writer->fd, writer->bytes, LARGE_BYTES, offset))
            return false;
    /* Large pages in the cache would make each small sync write more than it must. */
    (void)posix_fadvise(writer->fd, 0, 0, POSIX_FADV_DONTNEED);
    (void)fcntl(writer->fd, F_SETFL, flags); /* A filesystem that refuses does so for the journal too. */
    return unlink(path) == 0;
}

static void *time_writes(void *argument) {
    struct disk_writer *writer = argument;

    for (uint64_t start_ns = monotonic_ns();
         writer->cause == 0 && writer->elapsed_ns < writer->duration_ns;) {
        if (!write_and_sync(writer->fd, writer->bytes, writer->write_bytes,
                            writer->write_ns.count * writer->write_bytes % FILE_BYTES))
            writer->cause = errno;
        uint64_t elapsed_ns = monotonic_ns() - start_ns;
        histogram_add(&writer->write_ns, elapsed_ns - writer->elapsed_ns);
        writer->elapsed_ns = elapsed_ns;
    }
    return NULL;
}

static bool write_for_a_while(const struct measurement *measurement, struct disk_writer *writers,
                              size_t count, size_t write_bytes, int flags, struct flowring_error *error) {
    const struct corpus *corpus = measurement->plan.corpus;
    unsigned char *bytes = aligned_alloc(SMALL_BYTES, LARGE_BYTES);
    size_t opened = 0;
    size_t started = 0;
    int cause = 0;

    if (bytes == NULL)
        return FAIL(error, false, "out of memory");
    for (size_t filled = 0; filled < LARGE_BYTES; filled += corpus->size)
        memcpy(bytes + filled, corpus->bytes, MIN(corpus->size, LARGE_BYTES - filled));
    for (; cause == 0 && opened < count; opened++) {
        writers[opened] = (struct disk_writer){
            .bytes = bytes, .write_bytes = write_bytes, .duration_ns = measurement->plan.duration_ns};
        cause = open_used_file(&writers[opened], scratch_path(measurement, "disk").text, flags) ? 0 : errno;
    }
    while (cause == 0 && started < count &&
           (cause = pthread_create(&writers[started].thread, NULL, time_writes, &writers[started])) == 0)
        started++;
    for (size_t index = 0; index < opened; index++) {
        if (index < started)
            pthread_join(writers[index].thread, NULL);
        cause = cause != 0 ? cause : writers[index].cause;
        close(writers[index].fd);
    }
    free(bytes);
    return cause == 0 ||
           FAIL(error, false, "cannot write in %.300s: %s", measurement->scratch, strerror(cause));
}

bool measure_disk_rate(const struct measurement *measurement, double *figure, struct flowring_error *error) {
    enum { COPY_COUNT = 2 };
    struct disk_writer writers[WRITER_COUNT];
    double bytes_per_second = 0;

    if (!write_for_a_while(measurement, writers, WRITER_COUNT, LARGE_BYTES, O_DIRECT, error))
        return false;
    for (const struct disk_writer *writer = writers; writer < writers + WRITER_COUNT; writer++)
        bytes_per_second +=
            (double)writer->write_ns.count * LARGE_BYTES * SECOND_NS / (double)writer->elapsed_ns;
    *figure = bytes_per_second / COPY_COUNT / (double)measurement->plan.size_bytes;
    return true;
}

bool measure_small_sync(const struct measurement *measurement, double *figure, struct flowring_error *error) {
    struct disk_writer writer;

    if (!write_for_a_while(measurement, &writer, 1, SMALL_BYTES, 0, error))
        return false;
    *figure = (double)histogram_quantile(&writer.write_ns, 500) / SECOND_NS;
    return true;
}
