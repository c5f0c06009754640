#include "tests/sources/site.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

void flow_write(const char *source, const char *format) {
    put("flow.yaml",
        scratch_text("queues:\n"
                     "  q: {strategy: local}\n"
                     "processors:\n"
                     "  - {name: source, to: q, %s}\n"
                     "  - {name: sink, type: write, from: q, directory: 'out/${node}', format: %s}\n",
                     source, format));
}

void site_start(struct member *member, const char *id) {
    member_start(member, id, ARGV("--flow", scratch_path("flow.yaml"), "--durability", "buffered"));
}

void make_permissions_bind(void) {
    if (geteuid() == 0)
        cr_assert(prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE) == 0 &&
                  prctl(PR_CAPBSET_DROP, CAP_DAC_READ_SEARCH) == 0);
}

void put(const char *name, const char *text) {
    file_write_text(scratch_path("%s", name), text);
}

void append(const char *name, const char *text) {
    int fd = open(scratch_path("%s", name), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);

    cr_assert(fd >= 0);
    cr_assert_eq(write(fd, text, strlen(text)), (ssize_t)strlen(text));
    cr_assert_eq(close(fd), 0);
}

void move(const char *from, const char *to) {
    cr_assert_eq(rename(scratch_path("%s", from), scratch_path("%s", to)), 0, "cannot move %s", from);
}

void copy(const char *from, const char *to) {
    put(to, file_read(scratch_path("%s", from), NULL));
}

void gzip_file(const char *name) {
    struct process gzip;

    cr_assert_eq(process_run(&gzip, ARGV("gzip", scratch_path("%s", name)), NULL), 0);
    process_free(&gzip);
}

void set_mode(const char *name, unsigned mode) {
    cr_assert_eq(chmod(scratch_path("%s", name), mode), 0);
}

void set_age(const char *name, unsigned seconds) {
    struct timespec then = {.tv_sec = time(NULL) - seconds};
    cr_assert_eq(utimensat(AT_FDCWD, scratch_path("%s", name), (struct timespec[]){then, then}, 0), 0);
}

bool exists(const char *name) {
    return path_exists(scratch_path("%s", name));
}

char *numbered(size_t first, size_t end) {
    char *text = scratch_text("%*s", (int)(end - first) * 16, "");
    size_t length = 0;

    for (size_t number = first; number < end; number++)
        length += (size_t)sprintf(text + length, "line %zu\n", number);
    return text;
}

const char *output(const char *id, const char *name) {
    const char *path = scratch_path("out/%s/%s", id, name);
    return path_exists(path) ? file_read(path, NULL) : "";
}

static size_t size_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? (size_t)status.st_size : 0;
}

void await_output(const char *id, const char *name, const char *expected) {
    const char *path = scratch_path("out/%s/%s", id, name);

    EVENTUALLY(size_of(path) >= strlen(expected));
    const char *found = output(id, name);
    cr_assert(strcmp(found, expected) == 0, "%s holds \"%.300s\", not \"%.300s\"", name, found, expected);
}

struct census {
    size_t files;
    size_t lines;
    unsigned *times_seen; /* By a line's number, or NULL. */
    size_t number_end;
};

static void count_lines(const char *path, struct census *census) {
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;

    if (file == NULL)
        return;
    for (ssize_t size; (size = getline(&line, &capacity, file)) > 0 && line[size - 1] == '\n';
         census->lines++) {
        if (census->times_seen == NULL)
            continue;
        char *end = line;
        size_t number = strncmp(line, "line ", 5) == 0 ? strtoul(line + 5, &end, 10) : SIZE_MAX;
        if (number >= census->number_end || *end != '\n')
            cr_assert_fail("%s has the stray line \"%.100s\"", path, line);
        census->times_seen[number]++;
    }
    free(line);
    fclose(file);
}

static struct census take_census(struct census census) {
    FTS *walk = fts_open((char *[]){scratch_path("out"), NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);

    cr_assert_not_null(walk);
    for (const FTSENT *entry; (entry = fts_read(walk)) != NULL;)
        if (entry->fts_info == FTS_F && entry->fts_name[0] != '.') {
            census.files++;
            count_lines(entry->fts_path, &census);
        }
    fts_close(walk);
    return census;
}

size_t output_file_count(void) {
    return take_census((struct census){0}).files;
}

size_t output_line_count(void) {
    return take_census((struct census){0}).lines;
}

void await_each_line_once(size_t count) {
    unsigned *times_seen = calloc(count, sizeof *times_seen);

    cr_assert_not_null(times_seen);
    EVENTUALLY(output_line_count() >= count);
    take_census((struct census){.times_seen = times_seen, .number_end = count});
    for (size_t number = 0; number < count; number++)
        if (times_seen[number] != 1)
            cr_assert_fail("line %zu arrived %u times", number, times_seen[number]);
    free(times_seen);
}

size_t occurrences(const char *text, const char *part) {
    size_t count = 0;

    for (; (text = strstr(text, part)) != NULL; text++)
        count++;
    return count;
}
