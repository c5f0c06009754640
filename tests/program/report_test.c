#include "tests/program/run_support.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

static void set_up(void) {
    enter_scratch_dir();
    write_numbered("in.log", 3000);
}

TestSuite(report, .init = set_up);

Test(report, the_table_gives_each_nodes_share_and_the_rate) {
    const char *printed = run_to_success(ARGV("in.log", "--out", "out")).out;

    expect_text(printed, "node          flowfiles       bytes   share\n"
                         "node-1            1,000    61.5 KiB   33.3%\n"
                         "node-2            1,000    61.5 KiB   33.3%\n"
                         "node-3            1,000    61.5 KiB   33.3%\n"
                         "total             3,000     185 KiB  100.0%\n");
    expect_text(printed, " flowfiles/s, ");
}

Test(report, json_agrees_with_what_each_node_wrote) {
    json_t *report = parse_report(run_to_success(ARGV("in.log", "--extract", "key=^\\S+", "--strategy",
                                                      "hash:key", "--out", "out", "--json"))
                                      .out);
    const json_t *nodes = json_object_get(report, "nodes");

    cr_expect_eq(number_in(report, "flowfiles"), 3000);
    cr_expect_eq(number_in(report, "bytes"), 3000 * (NUMBERED_LINE_BYTES - 1));
    cr_expect_gt(json_real_value(json_object_get(report, "seconds")), 0);
    cr_assert_eq(json_array_size(nodes), 3);
    for (size_t index = 0; index < 3; index++) {
        const json_t *node = json_array_get(nodes, index);
        const char *id = scratch_text("node-%zu", index + 1);
        size_t lines = size_of_matches(scratch_text("out/%s/in.log", id)) / NUMBERED_LINE_BYTES;
        cr_expect_str_eq(json_string_value(json_object_get(node, "id")), id);
        cr_expect_eq(number_in(node, "flowfiles"), lines);
        cr_expect_eq(number_in(node, "bytes"), lines * (NUMBERED_LINE_BYTES - 1));
    }
    json_decref(report);
}

Test(report, a_table_that_cannot_be_printed_does_not_cause_a_second_delivery) {
    struct process shell;

    shell_start(&shell, "\"$0\" run in.log --out out >/dev/full");
    run_finish_failing(&shell, 1, ARGV("cannot write to standard output", "everything was delivered"));
    expect_text(run_to_success(ARGV("in.log", "--out", "out")).out, "3,000");
    expect_numbered_once("out/*/in.log", 3000);
}

struct terminal {
    int fd;
    size_t size;
    char shown[256 * 1024];
};

static bool has_shown(struct terminal *terminal, const char *text) {
    ssize_t size;

    while ((size = read(terminal->fd, terminal->shown + terminal->size,
                        sizeof terminal->shown - terminal->size - 1)) > 0)
        terminal->size += (size_t)size;
    return strstr(terminal->shown, text) != NULL;
}

Test(report, a_terminal_shows_a_bar_that_fits_and_is_erased) {
    enum { COLUMNS = 70 };
    static struct terminal terminal;
    struct process run;

    terminal.fd = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    cr_assert(terminal.fd >= 0 && unlockpt(terminal.fd) == 0 && setenv("TERM", "xterm", 1) == 0 &&
              ioctl(terminal.fd, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = COLUMNS}) == 0);
    run_start(
        &run,
        ARGV("in.log", "--exec", "while [ $FLOWRING_NODE = node-3 ] && [ ! -e go ]; do sleep 0.02; done"),
        &(struct process_options){.terminal = ptsname(terminal.fd)});
    EVENTUALLY(has_shown(&terminal, "-]  66%       2,000 lines"));
    file_write_text("go", "");
    cr_expect_null(strchr(run_finish(&run, 0).out, '\r'));

    /* The closing table follows, since the command has standard output. */
    EVENTUALLY(has_shown(&terminal, "\r\033[Knode "));
    strstr(terminal.shown, "\r\033[Knode ")[strlen("\r\033[K")] = '\0';
    for (const char *line = terminal.shown; line != NULL; line = strchr(line + 1, '\r'))
        cr_expect_lt(strcspn(line + 1, "\033"), COLUMNS);
}
