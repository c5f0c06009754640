#include "tests/flow/flow_support.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void start_node(struct member *member, const char *id, const char *flow) {
    const char *path = scratch_path("seed-%s.yaml", id);

    if (flow != NULL)
        file_write_text(path, flow);
    member_start(member, id,
                 ARGV("--heartbeat-interval", "100ms", "--heartbeat-misses", "600", "--segment-bytes", "1M",
                      flow != NULL ? "--flow" : NULL, path));
    EVENTUALLY(member_sees(member, id, "connected"));
}

static void submit(struct member *member, const char *flow, const char *option) {
    const char *path = scratch_path("applied.yaml");

    file_write_text(path, flow);
    cr_assert_eq(member_command(member, ARGV("flow", "apply", path, option)), 0, "%s", member->command.err);
}

void apply_flow(struct member *member, const char *flow) {
    submit(member, flow, NULL);
}

void force_flow(struct member *member, const char *flow) {
    submit(member, flow, "--force");
}

void act_on(struct member *member, const char *action, const char *id) {
    cr_assert_eq(member_command(member, ARGV("nodes", action, id)), 0, "%s", member->command.err);
}

long long queued_on(struct member *member, const char *id) {
    json_t *row = member_row(member, id);
    return row != NULL ? json_integer_value(json_object_get(row, "queued")) : -1;
}

static glob_t find(const char *pattern) {
    glob_t found = {0};
    int result = glob(scratch_path("%s", pattern), 0, NULL, &found);

    cr_assert(result == 0 || result == GLOB_NOMATCH);
    return found;
}

size_t count_files(const char *pattern) {
    glob_t found = find(pattern);
    size_t count = found.gl_pathc;

    globfree(&found);
    return count;
}

/* For the caller to free. A file may be renamed between the listing and the reading. */
static char *concatenate(const char *pattern) {
    glob_t found = find(pattern);
    char *text = NULL;
    size_t size;
    FILE *all = open_memstream(&text, &size);

    cr_assert_not_null(all);
    for (size_t index = 0; index < found.gl_pathc; index++) {
        FILE *file = fopen(found.gl_pathv[index], "re");
        char bytes[65536];
        if (file == NULL) {
            cr_assert_eq(errno, ENOENT);
            continue;
        }
        while ((size = fread(bytes, 1, sizeof bytes, file)) > 0)
            cr_assert_eq(fwrite(bytes, 1, size, all), size);
        cr_assert_eq(fclose(file), 0);
    }
    cr_assert_eq(fclose(all), 0);
    globfree(&found);
    return text;
}

const char *read_files(const char *pattern) {
    char *text = concatenate(pattern);
    const char *kept = scratch_text("%s", text);

    free(text);
    return kept;
}

size_t count_lines(const char *pattern) {
    char *text = concatenate(pattern);
    size_t count = 0;

    for (const char *end = text; (end = strchr(end, '\n')) != NULL; end++)
        count++;
    free(text);
    return count;
}

void await_numbers(const char *pattern, size_t count) {
    bool *seen = calloc(count + 1, sizeof *seen);

    cr_assert_not_null(seen);
    EVENTUALLY(count_lines(pattern) >= count);
    for (const char *line = read_files(pattern); *line != '\0'; line = strchr(line, '\n') + 1) {
        unsigned long long number = strtoull(line, NULL, 10);
        if (number < 1 || number > count || seen[number] || strchr(line, '\n') == NULL)
            cr_assert_fail("stray or repeated: %.40s", line);
        seen[number] = true;
    }
    for (size_t number = 1; number <= count; number++)
        if (!seen[number])
            cr_assert_fail("%zu is missing", number);
    free(seen);
}

void append_text(const char *name, const char *text) {
    FILE *file = fopen(scratch_path("%s", name), "ae");
    cr_assert(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void pack_number(FILE *package, uint64_t number, int size) {
    while (size-- > 0)
        cr_assert_neq(fputc((int)(number >> 8 * size & 0xff), package), EOF);
}

static void pack_text(FILE *package, struct text text) {
    if (text.size >= 0xffff)
        pack_number(package, 0xffff, 2);
    pack_number(package, text.size, text.size >= 0xffff ? 4 : 2);
    cr_assert_eq(fwrite(text.bytes, 1, text.size, package), text.size);
}

static struct text text_of(const char *bytes) {
    return (struct text){bytes, strlen(bytes)};
}

void pack(int number, struct text filename, struct text path, int more_count) {
    FILE *package = fopen(scratch_path("packed"), "ae");
    const char *content = scratch_text("<%d>", number);

    cr_assert(package != NULL && fputs("NiFiFF3", package) >= 0);
    pack_number(package, 2 + (uint64_t)more_count, 2);
    pack_text(package, text_of("filename"));
    pack_text(package, filename);
    pack_text(package, text_of("path"));
    pack_text(package, path);
    for (int index = 0; index < 2 * more_count; index++)
        pack_text(package, text_of(scratch_text("%d", index)));
    pack_number(package, strlen(content), 8);
    cr_assert(fputs(content, package) >= 0 && fclose(package) == 0);
}

pid_t await_pid(const char *name) {
    EVENTUALLY(count_lines(name) > 0);
    return (pid_t)strtol(read_files(name), NULL, 10);
}

/* A node's own row is not from a heartbeat, and counts what a sink has taken until the sink commits. */
void await_drained(struct member *member) {
    EVENTUALLY(queued_on(member, member->id) == 0);
}
