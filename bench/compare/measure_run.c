/* Two programs that deal one file's lines out to three, timed from start to exit. */
#include "bench/compare/measure.h"
#include "node/program/base/clock.h"
#include "node/program/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Reading it back leaves it in the page cache, whichever program comes first. */
static bool prepare_input(const struct measurement *measurement, const char *path,
                          struct flowring_error *error) {
    const struct corpus *corpus = measurement->plan.corpus;
    char chunk[64 << 10];
    uint64_t size = 0;
    FILE *file = fopen(path, "a+e");
    bool ok = file != NULL;

    while (ok && !feof(file)) {
        size += fread(chunk, 1, sizeof chunk, file);
        ok = !ferror(file);
    }
    for (; ok && size < measurement->file_bytes; size += corpus->size)
        ok = fwrite(corpus->bytes, corpus->size, 1, file) == 1;
    ok = ok && fflush(file) == 0 && fdatasync(fileno(file)) == 0;
    if (!ok)
        error_write(error, "cannot make %.300s: %s", path, strerror(errno));
    if (file != NULL)
        fclose(file);
    return ok;
}

/*
 * A virtual machine gives free memory back to its host, and the first to need it again waits for each page.
 * That would be most of either program's time, and would depend on which ran before.
 */
static void warm_free_memory(uint64_t bytes) {
    void *pages =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    if (pages != MAP_FAILED) /* Without it the figures are only noisier. */
        munmap(pages, bytes);
}

bool start_quietly(struct child *child, const char *const *argv, const char *directory_path,
                   struct flowring_error *error) {
    int directory = open(directory_path, O_PATH | O_CLOEXEC);
    int output = open("/dev/null", O_WRONLY | O_CLOEXEC);
    bool is_started = directory >= 0 && output >= 0 && child_execute(child, argv, directory, output);

    close_fd(&directory);
    close_fd(&output);
    return is_started || FAIL(error, false, "cannot run %.300s: %s", argv[0], strerror(errno));
}

static bool time_in(const struct measurement *measurement, const char *directory_path,
                    const char *const *argv, double *figure, struct flowring_error *error) {
    warm_free_memory(2 * measurement->file_bytes);
    uint64_t start_ns = monotonic_ns();
    struct child child;
    int status = 0;

    bool ok = start_quietly(&child, argv, directory_path, error) &&
              (waitpid(child.pid, &status, 0) == child.pid ||
               FAIL(error, false, "cannot wait for %.300s: %s", argv[0], strerror(errno)));
    *figure = (double)(monotonic_ns() - start_ns) / SECOND_NS;
    return ok && (status == 0 || FAIL(error, false, "%.300s %s", argv[0], child_fate(status).text));
}

/* The program runs in an empty directory beside the input. */
static bool time_program(const struct measurement *measurement, const char *const *argv, double *figure,
                         struct flowring_error *error) {
    struct trial_dir dir = {0};
    bool ok = prepare_input(measurement, scratch_path(measurement, "lines").text, error) &&
              trial_dir_create(&dir, measurement->scratch, error) &&
              time_in(measurement, dir.path, argv, figure, error);

    trial_dir_remove(&dir);
    return ok;
}

bool measure_run(const struct measurement *measurement, double *figure, struct flowring_error *error) {
    char own_path[PATH_MAX];

    if (realpath("/proc/self/exe", own_path) == NULL)
        return FAIL(error, false, "cannot find the flowring program: %s", strerror(errno));
    struct long_text program = text_format("%s/flowring", dirname(own_path));
    return time_program(measurement,
                        (const char *[]){program.text, "run", "../lines", "--durability", "memory", "--out",
                                         ".", "--link", settings_get(&measurement->plan.node, "link"), NULL},
                        figure, error);
}

bool measure_split(const struct measurement *measurement, double *figure, struct flowring_error *error) {
    return time_program(measurement, (const char *[]){"/usr/bin/split", "-n", "r/3", "../lines", NULL},
                        figure, error);
}
