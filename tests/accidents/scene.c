#include "tests/accidents/scene.h"

#include "tests/admin/http.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS_MAX = 64 };

struct zookeeper zookeeper;

static size_t line_count;

void scene_end(void) {
    struct member *members[] = {&a, &b, &c};
    for (size_t i = 0; i < 3; i++)
        if (members[i]->id != NULL)
            member_free(members[i]);
    zookeeper_stop(&zookeeper);
}

static void add_words(const char **words, const char *const *more) {
    size_t count = 0;
    while (words[count] != NULL)
        count++;
    for (; more != NULL && *more != NULL; more++) {
        cr_assert_lt(count + 1, WORDS_MAX);
        words[count++] = *more;
    }
}

void await_connection(struct member *member) {
    EVENTUALLY(member_sees(member, member->id, "connected"));
}

void await_primary(struct member *witness, const char *id) {
    EVENTUALLY(strcmp(member_leader(witness, "primary"), id) == 0);
}

void join(struct member *member, const char *id, const char *const *extra) {
    const char *words[WORDS_MAX] = {"--session-timeout", "2s", "--heartbeat-interval", "500ms"};
    if (zookeeper.count > 0)
        add_words(words, ARGV("--zookeeper", zookeeper.address));
    add_words(words, extra);
    member_start(member, id, words);
    await_connection(member);
}

void start_three(const char *flow) {
    log_lines(0);
    join(&a, "a", NULL);
    await_primary(&a, "a");
    join(&b, "b", NULL);
    join(&c, "c", NULL);
    apply_flow(&a, flow);
}

void relaunch(struct member *member, const char *const *extra) {
    const char *words[WORDS_MAX] = {NULL};
    add_words(words, member->argv);
    add_words(words, extra);
    process_free(&member->process);
    process_start(&member->process, words, &(struct process_options){.directory = scratch_dir()});
}

/* A usage error ends the first start before it has touched anything. */
void launch_released(struct member *member, const char *id, const char *const *extra) {
    const char *words[WORDS_MAX] = {
        "--zookeeper", zookeeper.address, "--session-timeout", "2s", "--heartbeat-interval",
        "500ms",       "--flow",          "seed.yaml"};
    add_words(words, extra);
    add_words(words, ARGV("--no-such-flag"));
    file_write_text(scratch_path("seed.yaml"), WHOLE_FLOW);
    member_launch(member, id, words);
    cr_assert_eq(process_wait(&member->process), 2);
    const char **last = member->argv;
    while (last[1] != NULL)
        last++;
    *last = NULL;
    member->argv[0] = RELEASED_PROGRAM;
    member_restart(member);
}

void start_released(struct member *member, const char *id, const char *const *extra) {
    launch_released(member, id, extra);
    member_await_log(member, "this node is connected");
}

void restart_as(struct member *member, const char *program) {
    member->argv[0] = program;
    member_restart(member);
    member_await_log(member, "this node is connected");
}

void log_lines(size_t count) {
    FILE *log = fopen(scratch_path("app.log"), "a");
    cr_assert_not_null(log);
    for (; count > 0; count--)
        fprintf(log, "%zu\n", line_count++);
    cr_assert_eq(fclose(log), 0);
}

static void count_file(const char *path, unsigned *unmarked, unsigned *marked) {
    FILE *file = fopen(path, "r");
    char line[1024];
    cr_assert_not_null(file);
    while (fgets(line, sizeof line, file) != NULL && strchr(line, '\n') != NULL) {
        json_t *flowfile = json_loads(line, 0, NULL);
        const char *content = json_string_value(json_object_get(flowfile, "content"));
        size_t number = content != NULL ? strtoul(content, NULL, 10) : line_count;
        if (number < line_count)
            (json_is_true(json_object_get(flowfile, "possible_duplicate")) ? marked : unmarked)[number]++;
        json_decref(flowfile);
    }
    cr_assert_eq(fclose(file), 0);
}

struct audit audit_output(void) {
    unsigned *unmarked = calloc(2 * line_count + 1, sizeof *unmarked);
    unsigned *marked = unmarked + line_count;
    struct audit audit = {0};
    glob_t files = {0};
    cr_assert_not_null(unmarked);
    if (glob(scratch_path("out*/*/flowfiles.jsonl"), 0, NULL, &files) == 0)
        for (size_t i = 0; i < files.gl_pathc; i++)
            count_file(files.gl_pathv[i], unmarked, marked);
    globfree(&files);
    for (size_t number = 0; number < line_count; number++) {
        unsigned times = unmarked[number] + marked[number];
        audit.missing += times == 0;
        audit.repeats += times > 1 ? times - 1 : 0;
        audit.unmarked_repeats += unmarked[number] > 1 ? unmarked[number] - 1 : 0;
        audit.marked += marked[number];
    }
    free(unmarked);
    return audit;
}

struct audit await_every_line(void) {
    EVENTUALLY(audit_output().missing == 0);
    log_lines(30);
    EVENTUALLY(audit_output().missing == 0);
    struct audit audit = audit_output();
    cr_assert_eq(audit.unmarked_repeats, 0, "%zu lines came again unmarked", audit.unmarked_repeats);
    return audit;
}

const char *trouble_of(struct member *member) {
    const char *trouble = json_string_value(json_object_get(member_status(member), "trouble"));
    return trouble != NULL ? trouble : "";
}

int health_of(struct member *member) {
    return http_ask(member, "GET /healthz", "", NULL).status;
}

static bool has_message(struct member *member, const char *list, const char *text) {
    const json_t *entries = json_object_get(member_status(member), list);
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (strstr(json_string_value(json_object_get(json_array_get(entries, i), "message")), text) != NULL)
            return true;
    return false;
}

bool has_trouble(struct member *member, const char *text) {
    return has_message(member, "troubles", text);
}

bool has_bulletin(struct member *member, const char *text) {
    return has_message(member, "bulletins", text);
}
