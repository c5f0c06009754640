#include "tests/sources/logs.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The reader admits a file that replaces another after 2 s. */
enum { DOUBT_MS = 2500 };

const char *compress_with(const char *tool, const char *name) {
    const char *path = scratch_path("%s", name);
    bool is_zstd = strcmp(tool, "zstd") == 0;
    struct process process;

    cr_assert_eq(process_run(&process, ARGV(tool, "-1", is_zstd ? "--rm" : "-q", path), NULL), 0, "%s",
                 process.err);
    process_free(&process);
    return scratch_text("%s.%s", name, is_zstd ? "zst" : strcmp(tool, "xz") == 0 ? "xz" : "gz");
}

void make_disk_flaky(void) {
    const char *options = getenv("ASAN_OPTIONS");

    directory_create(scratch_path("logs"));
    char *disk = realpath(scratch_path("logs"), NULL);
    cr_assert(disk != NULL && setenv("FLAKY_DISK", disk, true) == 0);
    free(disk);
    cr_assert_eq(setenv("LD_PRELOAD", FLAKY_DISK_LIBRARY, true), 0);
    options = scratch_text("%s:verify_asan_link_order=0", options != NULL ? options : "");
    cr_assert_eq(setenv("ASAN_OPTIONS", options, true), 0);
}

void make_reads_fail(unsigned period) {
    put("logs/.flaky", scratch_text("%*s", (int)period, ""));
}

void pause_ms(uint64_t duration_ms) {
    cr_assert_eq(usleep((useconds_t)duration_ms * 1000), 0);
}

void outwait_doubts(void) {
    pause_ms(DOUBT_MS);
}

void await_only(const char *id, const char *name, const char *expected) {
    await_output(id, name, expected);
    outwait_doubts();
    await_output(id, name, expected);
}

static void add_records(json_t *records, const char *path) {
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;

    if (file == NULL)
        return;
    for (ssize_t size; (size = getline(&line, &capacity, file)) > 0 && line[size - 1] == '\n';)
        if (json_array_append_new(records, json_loadb(line, (size_t)size, JSON_ALLOW_NUL, NULL)) != 0)
            break; /* A sink that has restarted is cutting the file back. */
    free(line);
    fclose(file);
}

json_t *output_records(void) {
    json_t *records = json_array();
    glob_t found = {0};

    cr_assert_neq(glob(scratch_path("out/*/*"), 0, NULL, &found), GLOB_NOSPACE);
    for (size_t index = 0; index < found.gl_pathc; index++)
        add_records(records, found.gl_pathv[index]);
    globfree(&found);
    return records;
}

static const char *text_or_nothing(const json_t *value) {
    return json_is_string(value) ? json_string_value(value) : "";
}

const char *record_content(const json_t *record) {
    return text_or_nothing(json_object_get(record, "content"));
}

const char *record_attribute(const json_t *record, const char *name) {
    return text_or_nothing(json_object_get(json_object_get(record, "attributes"), name));
}
