/* Positions that the last release has stored. scripts/build-released builds it. */
#include "tests/sources/site.h"

static struct member a;

static void require_release(void) {
    if (!path_exists(RELEASED_PROGRAM))
        cr_skip_test("the last release is not built; run scripts/build-released");
}

static void tear_down(void) {
    if (a.id != NULL)
        member_free(&a);
}

TestSuite(released, .init = require_release, .fini = tear_down);

/* A usage error ends the first start before it has touched anything. */
static void start_released(void) {
    member_launch(&a, "a", ARGV("--flow", scratch_path("flow.yaml"), "--no-such-flag"));
    cr_assert_eq(process_wait(&a.process), 2);
    const char **last = a.argv;
    while (last[1] != NULL)
        last++;
    *last = NULL;
    a.argv[0] = RELEASED_PROGRAM;
    member_restart(&a);
}

static void upgrade(void) {
    a.argv[0] = FLOWRING_PROGRAM;
    member_restart(&a);
}

static void expect_log_to_go_on(const char *source) {
    flow_write(source, "lines");
    put("app.log.9", "from before its time\n");
    set_age("app.log.9", 1000);
    put("app.log", numbered(0, 1000));
    start_released();
    await_each_line_once(1000);
    move("app.log", "app.log.3");
    put("app.log", numbered(1000, 2000));
    await_each_line_once(2000);
    member_stop(&a);

    gzip_file("app.log.3");
    append("app.log", numbered(2000, 2100));
    move("app.log", "app.log.2");
    gzip_file("app.log.2");
    put("app.log.1", numbered(2100, 2200));
    put("app.log", numbered(2200, 2300));
    upgrade();
    await_each_line_once(2300);
    member_kill(&a);
    append("app.log", numbered(2300, 2301));
    member_restart(&a);
    await_each_line_once(2301);
}

Test(released, tail_goes_on_through_rotations_made_during_the_upgrade) {
    expect_log_to_go_on("type: tail, path: app.log");
}

Test(released, tail_with_a_glob_for_its_parts_goes_on_likewise) {
    expect_log_to_go_on("type: tail, path: app.log, rotated: 'app.log.*'");
}

static json_int_t queued_in_release(void) {
    struct process status;
    json_int_t count = 0;

    process_run(
        &status,
        ARGV(RELEASED_PROGRAM, "status", "--json", "--url", a.url, "--secret-file", member_secret_path()),
        NULL);
    json_t *reply = json_loads(status.out, 0, NULL);
    json_unpack(reply, "{s:[{s:I}]}", "nodes", "queued", &count);
    json_decref(reply);
    process_free(&status);
    return count;
}

/* The queue is small and nothing takes from it, so the release is stopped amid a round and amid a file. */
static void expect_directory_to_go_on(const char *after) {
    enum { SMALL = 300, LARGE = 1500000, ALL = 2 * SMALL + LARGE };
    const char *source =
        scratch_text("type: directory, path: in, settle: 50ms, split: lines, after: %s", after);

    put("flow.yaml",
        scratch_text(
            "queues: {q: {strategy: local, max-count: 1000}}\nprocessors: [{name: source, to: q, %s}]\n",
            source));
    for (size_t number = 0; number < 2 * SMALL; number++)
        put(scratch_text("in/%c/%zu", number < SMALL ? 'a' : 'c', number), numbered(number, number + 1));
    put("in/b/large", numbered(2 * SMALL, ALL));
    start_released();
    EVENTUALLY(queued_in_release() > SMALL);
    member_stop(&a);

    put("in/a/new", numbered(ALL, ALL + 1));
    upgrade();
    flow_write(source, "lines");
    EVENTUALLY(member_sees(&a, "a", "connected"));
    cr_assert_eq(member_command(&a, ARGV("flow", "apply", scratch_path("flow.yaml"))), 0);
    await_each_line_once(ALL + 1);
    member_kill(&a);
    put("in/z", numbered(ALL + 1, ALL + 2));
    member_restart(&a);
    EVENTUALLY(exists("out/a/z"));
    await_each_line_once(ALL + 2);
}

Test(released, directory_that_keeps_goes_on_amid_a_round) {
    expect_directory_to_go_on("keep");
}

Test(released, directory_that_deletes_goes_on_amid_a_file) {
    expect_directory_to_go_on("delete");
    EVENTUALLY(!exists("in/b/large") && entry_count(scratch_path("in/a")) == 0);
}

Test(released, directory_keeps_its_watermarks_while_the_storage_is_away) {
    flow_write("type: directory, path: in, settle: 50ms, split: lines", "lines");
    put("in/sub/old", numbered(0, 10));
    start_released();
    await_each_line_once(10);
    member_stop(&a);
    move("in", "away");
    directory_create(scratch_path("in"));
    upgrade();
    member_await_log(&a, "a is the primary");
    member_stop(&a);
    put("away/sub/z", numbered(10, 20));
    move("away", "in");
    member_restart(&a);
    EVENTUALLY(exists("out/a/z"));
    await_each_line_once(20);
}
