/* Kills at random moments, and then at the exact system calls where a wrong order would show. */
#include "tests/program/run_support.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NODES = 3, LINES = 400000, KILLS_WANTED = 12, ROUNDS_MAX = 40 };

TestSuite(crash, .init = enter_scratch_dir);

/* ---- At any moment ------------------------------------------------------------------------------ */

struct ordeal {
    struct generator generator;
    const char *const *words;
    void (*check_output)(void);
    int kill_count;
};

/* Kills one node, or all of them, or the whole run, which the same command then resumes. */
static void strike(struct ordeal *ordeal, struct process *run) {
    pid_t nodes[NODES];
    size_t count = process_children(run->pid, nodes, NODES);
    uint64_t choice = generator_below(&ordeal->generator, NODES + 2);

    /* Once it has printed its table the run may be over, and the same command would be a new one. */
    if (count == 0)
        return;
    ordeal->kill_count++;
    if (choice > NODES) {
        cr_assert_eq(kill(-run->pid, SIGKILL), 0);
        if (process_wait(run) == 128 + SIGKILL && *run->out == '\0') {
            run_finish(run, run->status);
            run_start(run, ordeal->words, NULL);
        }
    }
    for (size_t index = 0; index < count; index++)
        if (choice == NODES || choice == index)
            kill(nodes[index], SIGKILL);
}

static void survive_one_run(struct ordeal *ordeal) {
    enum { STRIKES_MAX = 6, PAUSE_US_MAX = 120000 };
    struct process run;

    run_start(&run, ordeal->words, NULL);
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
    for (int end = ordeal->kill_count + STRIKES_MAX;
         ordeal->kill_count < end && !process_poll(&run) && monotonic_ms() < deadline_ms;) {
        usleep((useconds_t)generator_below(&ordeal->generator, PAUSE_US_MAX));
        strike(ordeal, &run);
    }
    process_wait(&run);
    run_finish(&run, run.status == 128 + SIGKILL && *run.out != '\0' ? run.status : 0);
    ordeal->check_output();
    tree_remove("out");
}

static void survive(const char *const *words, void (*check_output)(void)) {
    struct ordeal ordeal = {
        {.state = monotonic_ms()}, words_join(words, ARGV("--out", "out")), check_output, 0};

    for (int round = 0; round < ROUNDS_MAX && ordeal.kill_count < KILLS_WANTED; round++)
        survive_one_run(&ordeal);
    cr_assert_geq(ordeal.kill_count, KILLS_WANTED);
}

static void check_lines(void) {
    expect_numbered_once("out/*/in.log", LINES);
}

static void check_files(void) {
    expect_tree_once("in", "out");
}

Test(crash, lines_survive_kills_in_sync_mode) {
    write_numbered("in.log", LINES);
    survive(ARGV("in.log"), check_lines);
}

Test(crash, lines_survive_kills_in_buffered_mode) {
    write_numbered("in.log", LINES);
    survive(ARGV("in.log", "--durability", "buffered"), check_lines);
}

Test(crash, hashed_lines_survive_kills_under_back_pressure) {
    write_numbered("in.log", LINES);
    survive(ARGV("in.log", "--extract", "key=^(\\S+)", "--strategy", "hash:key", "--max-bytes", "1M"),
            check_lines);
}

/* Each is streamed in pieces, so most kills fall in the middle of one. */
static const char *long_lines(size_t *size) {
    enum { COUNT = 8, LINE_BYTES = 3 << 20 };
    static char lines[COUNT][LINE_BYTES];

    for (int index = 0; index < COUNT; index++) {
        memset(lines[index], 'a' + index, LINE_BYTES - 1);
        lines[index][LINE_BYTES - 1] = '\n';
    }
    *size = sizeof lines;
    return (const char *)lines;
}

static void check_long_lines(void) {
    size_t size;
    const char *lines = long_lines(&size);

    expect_lines("out/*/in.log", lines, size);
}

Test(crash, long_lines_survive_kills_whole) {
    size_t size;
    const char *lines = long_lines(&size);

    file_write("in.log", lines, size);
    survive(ARGV("in.log", "--compress", "none"), check_long_lines);
}

Test(crash, files_survive_kills_in_sync_mode) {
    write_tree("in", 50, 4 * MIB);
    survive(ARGV("in", "--split", "files"), check_files);
}

Test(crash, files_survive_kills_in_buffered_mode) {
    write_tree("in", 50, 4 * MIB);
    survive(ARGV("in", "--split", "files", "--durability", "buffered"), check_files);
}

/* ---- The primary, and the others ---------------------------------------------------------------- */

/* Its commands wait for the file "go", and its queues are small, so the input stays open until then. */
static void start_held_run(struct process *run, const char *const *words) {
    const char *command = "touch $FLOWRING_NODE.waits; until [ -e go ]; do sleep 0.02; done;"
                          "cat >>$FLOWRING_NODE.txt";

    write_numbered("in.log", LINES);
    run_start(run, words_join(ARGV("in.log", "--max-bytes", "1M", "--exec", command), words), NULL);
    EVENTUALLY(count_matches("*.waits") == NODES);
}

static bool reads_the_input(pid_t pid) {
    struct stat input;
    struct stat opened;

    cr_assert_eq(stat("in.log", &input), 0);
    for (const char *const *fd = list_matches(scratch_text("/proc/%d/fd/*", pid)); *fd != NULL; fd++)
        if (stat(*fd, &opened) == 0 && opened.st_dev == input.st_dev && opened.st_ino == input.st_ino)
            return true;
    return false;
}

/* Returns 0 if there is none. */
static pid_t only_reader(const struct process *run) {
    pid_t nodes[NODES];
    pid_t reader = 0;

    cr_assert(!reads_the_input(run->pid));
    for (size_t count = process_children(run->pid, nodes, NODES); count-- > 0;) {
        if (!reads_the_input(nodes[count]))
            continue;
        cr_assert_eq(reader, 0, "two nodes read the input");
        reader = nodes[count];
    }
    return reader;
}

Test(crash, one_node_reads_the_input_and_a_successor_reads_on_after_its_death) {
    struct process run;

    start_held_run(&run, ARGV("--durability", "sync"));
    pid_t primary = only_reader(&run);
    cr_assert(primary != 0 && kill(primary, SIGKILL) == 0);
    process_await_output(&run, "restarting it");
    EVENTUALLY(only_reader(&run) != 0);
    file_write_text("go", "");
    run_finish(&run, 0);
    expect_numbered_once("node-*.txt", LINES);
}

Test(crash, keys_stay_together_and_in_order_when_the_other_nodes_are_killed) {
    struct process run;
    pid_t nodes[NODES];

    start_held_run(&run, ARGV("--extract", "key=^(\\S+)", "--strategy", "hash:key"));
    pid_t primary = only_reader(&run);
    cr_assert(primary != 0 && process_children(run.pid, nodes, NODES) == NODES);
    for (size_t index = 0; index < NODES; index++) {
        if (nodes[index] == primary)
            continue;
        cr_assert_eq(kill(nodes[index], SIGKILL), 0);
        EVENTUALLY(!process_is_alive(nodes[index]));
    }
    file_write_text("go", "");
    run_finish(&run, 0);
    expect_numbered_once("node-*.txt", LINES);
    expect_keys_together_and_in_order("node-*.txt");
}

/* ---- At chosen system calls --------------------------------------------------------------------- */

/* Runs under strace, which writes to the file "trace". */
static struct printed trace(const char *const *options, const char *const *words, int status) {
    const char *program = FLOWRING_PROGRAM;
    const char *const *strace =
        ARGV("strace", "-fy", "--quiet=all", "-o", "trace", "-E", "ASAN_OPTIONS=detect_leaks=0");
    struct process run;

    process_start(&run, words_join(words_join(strace, options), words_join(ARGV(program, "run"), words)),
                  NULL);
    return run_finish(&run, status);
}

Test(crash, lines_that_were_written_but_not_committed_are_cut_off) {
    file_write_text("out/node-1/in.log", "");
    write_numbered("in.log", LINES);
    const char *said =
        trace(ARGV("-P", scratch_path("out/node-1/in.log"), "-e", "inject=fdatasync:signal=KILL:when=3"),
              ARGV("in.log", "--nodes", "1", "--out", "out"), 0)
            .err;
    expect_text(said, "restarting it");
    check_lines();
}

Test(crash, a_files_starting_length_is_committed_before_the_first_write) {
    const char *const *words = ARGV("in.log", "--nodes", "1", "--out", "out");

    file_write_text("out/node-1/in.log", "mine\n");
    file_write_text("in.log", "one\ntwo\n");
    trace(ARGV("-P", scratch_path("out/node-1/in.log"), "-e", "inject=sync_file_range:signal=KILL"), words,
          1);
    cr_assert_str_eq(file_read("out/node-1/in.log", NULL), "mine\none\ntwo\n");
    run_to_success(words);
    cr_expect_str_eq(file_read("out/node-1/in.log", NULL), "mine\none\ntwo\n");
}

Test(crash, nothing_is_acknowledged_unless_its_file_and_directory_were_synced) {
    const struct {
        const char *split;
        const char *synced;
    } cases[] = {{"lines", "out/node-1/in.log"},
                 {"lines", "out/node-1"},
                 {"files", "out/node-1/.flowring-partial/0"},
                 {"files", "out/node-1/.flowring-partial"},
                 {"files", "out/node-1"}};

    file_write_text("in.log", "one\ntwo\n");
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        const char *const *words =
            ARGV("in.log", "--nodes", "1", "--split", cases[index].split, "--out", "out");
        expect_text(trace(ARGV("-P", scratch_path("%s", cases[index].synced), "-e",
                               "inject=fsync,fdatasync:error=EIO"),
                          words, 1)
                        .err,
                    "Input/output error");
        tree_remove("out/node-1"); /* As a power cut might have. */
        run_to_success(words);
        cr_expect_str_eq(read_matches("out/node-1/*", NULL), "one\ntwo\n");
        tree_remove("out");
    }
}

Test(crash, a_files_name_is_committed_before_it_is_renamed) {
    const char *const *words = ARGV("in", "--nodes", "1", "--split", "files", "--out", "out");

    write_tree("in", 10, 1000);
    const char *said = trace(ARGV("-P", scratch_path("out/node-1/.flowring-partial"), "-e",
                                  "inject=renameat,renameat2:signal=KILL:when=3"),
                             words, 0)
                           .err;
    expect_text(said, "restarting it");
    check_files();
}

Test(crash, completion_is_recorded_before_the_journals_go) {
    const char *const *words = ARGV("in.log", "--out", "out");

    write_numbered("in.log", 1000);
    trace(ARGV("-P", "out/.flowring/flowring-run/node-2", "-e", "inject=rmdir:signal=KILL"), words,
          128 + SIGKILL);
    cr_assert(!path_exists("out/.flowring/flowring-run/node-1"));
    struct printed printed = run_to_success(words);
    expect_text(printed.err, "already delivered everything");
    expect_text(printed.out, "1,000");
    expect_numbered_once("out/*/in.log", 1000);
    cr_expect_eq(count_matches("out/.f*"), 0);
}
