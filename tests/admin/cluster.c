#include "tests/admin/cluster.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { WORDS_MAX = 16 };

struct member a, b, c;

static struct member *const MEMBERS[] = {&a, &b, &c, NULL};

void cluster_start(size_t count, const char *const *options) {
    for (size_t index = 0; index < count; index++) {
        struct member *member = MEMBERS[index];
        member_start(member, scratch_text("%c", (char)('a' + index)), options);
        EVENTUALLY(member_sees(member, member->id, "connected") && member_sees(&a, member->id, "connected") &&
                   *member_leader(member, "primary") != '\0');
    }
}

void cluster_free(void) {
    for (struct member *const *member = MEMBERS; *member != NULL; member++)
        if ((*member)->id != NULL)
            member_free(*member);
}

void data_dir_forge(const char *id) {
    const char *text = scratch_text("flowring store\nformat 1\nid %016d-%016d\nnode %s\n", 1, 1, id);

    file_write_text(scratch_path("data-%s/store", id),
                    scratch_text("%schecksum %016" PRIx64 "\n", text, XXH3_64bits(text, strlen(text))));
}

const char *tail_flow(const char *settings) {
    return scratch_text("queues:\n  events: {%s}\nprocessors:\n"
                        "  - {name: read, type: tail, path: \"%s\", to: events}\n",
                        settings, scratch_path("in.log"));
}

static bool is_reachable(struct member *from, const struct member *to) {
    return to->id == NULL || json_is_true(json_object_get(member_row(from, to->id), "reachable"));
}

void cluster_fill(const char *settings) {
    char lines[LINE_COUNT * 8 + 1];

    for (size_t index = 0; index < LINE_COUNT; index++)
        snprintf(lines + 8 * index, 9, "%07zu\n", index);
    file_write_text(scratch_path("in.log"), lines);
    EVENTUALLY(is_reachable(&a, &b) && is_reachable(&a, &c));
    command(&a, 0, ARGV("flow", "apply", flow_file(tail_flow(settings))));
    EVENTUALLY(total_queued() == LINE_COUNT && count_of("b", "queued") > 0);
}

json_int_t count_of(const char *id, const char *name) {
    json_t *count = json_object_get(member_row(&a, id), name);

    cr_assert(json_is_integer(count), "%s has no %s:\n%s", id, name, a.command.out);
    return json_integer_value(count);
}

const char *text_of(const char *id, const char *name) {
    const char *text = json_string_value(json_object_get(member_row(&a, id), name));
    return scratch_text("%s", text != NULL ? text : "");
}

const char *note_of(const char *id) {
    return text_of(id, "note");
}

void await_whole_copies(void) {
    EVENTUALLY(json_is_null(json_object_get(member_status(&a), "one_copy")));
}

json_int_t total_queued(void) {
    json_t *rows = json_object_get(member_status(&a), "nodes");
    json_int_t total = 0;

    for (size_t index = 0; index < json_array_size(rows); index++)
        total += json_integer_value(json_object_get(json_array_get(rows, index), "queued"));
    return total;
}

void launch(struct process *process, const struct member *member, const char *const *words) {
    const char *argv[WORDS_MAX] = {FLOWRING_PROGRAM};
    size_t count = 1;

    while (*words != NULL)
        argv[count++] = *words++;
    if (member != NULL)
        memcpy(&argv[count], ARGV("--url", member->url, "--secret-file", member_secret_path()),
               4 * sizeof *argv);
    process_start(process, argv, &(struct process_options){.directory = scratch_dir()});
}

struct printed finish(struct process *process, int status) {
    int actual = process_wait(process);
    struct printed printed = {scratch_text("%s", process->out), scratch_text("%s", process->err)};

    process_free(process);
    cr_assert_eq(actual, status, "it ended with %d, not %d:\n%s%s", actual, status, printed.out, printed.err);
    return printed;
}

struct printed command(const struct member *member, int status, const char *const *words) {
    struct process process;

    launch(&process, member, words);
    return finish(&process, status);
}

struct printed run(int status, const char *const *words) {
    return command(NULL, status, words);
}

const char *flow_file(const char *text) {
    file_write_text(scratch_path("flow.yaml"), text);
    return "flow.yaml";
}

const char *field(const char *json, const char *name) {
    json_t *object = json_loads(json, 0, NULL);
    json_t *value = json_object_get(object, name);

    cr_assert_not_null(value, "no JSON field \"%s\" in:\n%s", name, json);
    char *dumped = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    const char *text = scratch_text("%s", json_is_string(value) ? json_string_value(value) : dumped);
    free(dumped);
    json_decref(object);
    return text;
}
