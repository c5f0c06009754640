/* The flows in examples/flows, as they are printed. */
#include "tests/flow/flow_support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { NODE_COUNT = 2 };

static void start_example(struct member nodes[NODE_COUNT], const char *name) {
    struct process copy;

    cr_assert_eq(
        process_run(&copy, ARGV("cp", "-rT", scratch_text(EXAMPLES "/%s", name), scratch_dir()), NULL), 0);
    process_free(&copy);
    start_node(&nodes[0], "a", NULL);
    start_node(&nodes[1], "b", NULL);
    apply_flow(&nodes[0], file_read(scratch_path("flow.yaml"), NULL));
}

static void stop_example(struct member nodes[NODE_COUNT]) {
    for (size_t index = 0; index < NODE_COUNT; index++) {
        member_stop(&nodes[index]);
        member_free(&nodes[index]);
    }
}

/* What it prints, or "" if it fails. */
static const char *query(const char *database, const char *sql) {
    struct process process;
    int status = process_run(
        &process, ARGV("sqlite3", "-cmd", ".timeout 30000", scratch_path("%s", database), sql), NULL);
    const char *out = scratch_text("%s", status == 0 ? process.out : "");

    process_free(&process);
    return out;
}

static void kill_primary(struct member nodes[NODE_COUNT]) {
    EVENTUALLY(*member_leader(&nodes[0], "primary") != '\0');
    struct member *primary = &nodes[strcmp(member_leader(&nodes[0], "primary"), "a") != 0];

    member_kill(primary);
    member_restart(primary);
}

Test(examples, a_table_is_polled_by_id_through_killed_primaries) {
    enum { ROUND_COUNT = 4, ROWS_PER_ROUND = 500 };
    struct member nodes[NODE_COUNT];

    query("shop.db", "CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT)");
    start_example(nodes, "poll-table");
    for (size_t round = 0; round < ROUND_COUNT; round++) {
        query("shop.db", scratch_text("INSERT INTO orders (item) SELECT 'it''s' FROM generate_series(1, %d)",
                                      ROWS_PER_ROUND));
        /* Every other kill comes before the rows are seen to arrive. */
        EVENTUALLY(count_lines("out/*/poll") >= (round + 1) / 2 * 2 * ROWS_PER_ROUND);
        kill_primary(nodes);
    }
    EVENTUALLY(count_lines("out/*/poll") >= (size_t)ROUND_COUNT * ROWS_PER_ROUND);
    query("shop.db", "INSERT INTO orders (item) VALUES ('last')");
    EVENTUALLY(strstr(read_files("out/*/poll"), "last") != NULL);
    await_drained(&nodes[0]);
    await_drained(&nodes[1]);
    const char *rows = read_files("out/*/poll");
    for (int id = 1; id <= ROUND_COUNT * ROWS_PER_ROUND; id++)
        cr_assert_not_null(strstr(rows, scratch_text("{\"id\":%d,\"item\":\"it's\"}\n", id)), "%d is missing",
                           id);
    cr_assert_eq(count_lines("out/*/poll"), ROUND_COUNT * ROWS_PER_ROUND + 1);
    stop_example(nodes);
}

Test(examples, the_primary_lists_and_every_node_fetches) {
    enum { FILE_COUNT = 20 };
    struct member nodes[NODE_COUNT];

    for (int number = 1; number <= FILE_COUNT; number++)
        file_write_text(scratch_path("in/it's %d", number), scratch_text("%d\n", number));
    start_example(nodes, "list-and-fetch");
    await_numbers("out/*/it*", FILE_COUNT);
    cr_assert(count_files("out/a/it*") > 0 && count_files("out/b/it*") > 0);
    stop_example(nodes);
}

Test(examples, a_table_is_loaded_exactly_once_though_the_node_dies_before_it_acknowledges) {
    enum { LINE_COUNT = 300 };
    struct member nodes[NODE_COUNT];

    start_example(nodes, "load-table");
    cr_assert_eq(rename(scratch_path("load.sh"), scratch_path("real.sh")), 0);
    file_write_text(scratch_path("load.sh"), "#!/bin/sh\n./real.sh \"$@\" || exit\n"
                                             "[ $FLOWRING_NODE = a ] || ! mkdir once || kill -9 $PPID\n");
    cr_assert_eq(chmod(scratch_path("load.sh"), 0700), 0);
    for (int number = 0; number < LINE_COUNT; number++)
        append_text("whole.log", scratch_text("%d\t'); DROP TABLE lines; --\n", number / 2));
    cr_assert_eq(rename(scratch_path("whole.log"), scratch_path("app.log")), 0);
    (void)process_wait(&nodes[1].process);
    member_restart(&nodes[1]);
    EVENTUALLY(strtol(query("logs.db", "SELECT count(*) FROM lines"), NULL, 10) >= LINE_COUNT);
    EVENTUALLY(member_sees(&nodes[1], "b", "connected"));
    await_drained(&nodes[0]);
    await_drained(&nodes[1]);
    cr_assert_str_eq(query("logs.db", "SELECT count(*), count(DISTINCT line), min(line) FROM lines"),
                     "300|150|0\t'); DROP TABLE lines; --\n");
    stop_example(nodes);
}
