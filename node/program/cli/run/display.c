#include "node/program/cli/run/display.h"

#include "node/program/base/clock.h"
#include "node/program/base/format.h"
#include "node/program/cli/run/work_dir.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { REDRAW_MS = 100, BAR_CELLS_MIN = 10, BAR_CELLS_MAX = 40, COLUMNS_ASSUMED = 80 };

static uint64_t per_second(uint64_t amount, uint64_t elapsed_ns) {
    return (uint64_t)((double)amount * (double)SECOND_NS / (double)MAX(elapsed_ns, 1));
}

/* ---- Progress ----------------------------------------------------------------------------------- */

/* Returns 0 if there is no terminal to draw on. */
static int terminal_columns(void) {
    const char *terminal = getenv("TERM");
    struct winsize size;

    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || (terminal != NULL && strcmp(terminal, "dumb") == 0))
        return 0;
    return size.ws_col > 0 ? size.ws_col : COLUMNS_ASSUMED;
}

void display_erase_progress(void) {
    if (terminal_columns() > 0)
        fputs("\r\033[K", stderr);
}

/* An estimate: each line is taken to have had one byte of ending, and files may grow. */
static double fraction_done(const struct run *run, struct totals delivered) {
    uint64_t bytes = delivered.bytes + (run->options.split != RUN_FILES ? delivered.flowfiles : 0);
    return MIN((double)bytes / (double)MAX(run->inputs.file_bytes, 1), 1.0);
}

void display_progress(struct progress_bar *progress, const struct run *run, struct totals delivered,
                      struct totals resumed) {
    uint64_t now_ns = monotonic_ns();
    char figures[128];
    char line[256];

    if (now_ns - progress->drawn_ns < REDRAW_MS * MILLISECOND_NS)
        return;
    progress->drawn_ns = now_ns;
    int columns = terminal_columns() - 1; /* Using the last one would wrap on some terminals. */
    if (columns <= 0 || run->inputs.is_typed)
        return;

    uint64_t rate =
        per_second(delivered.bytes - MIN(resumed.bytes, delivered.bytes), now_ns - progress->started_ns);
    int figures_size =
        snprintf(figures, sizeof figures, "%11s %s  %8s  %8s/s", format_count(delivered.flowfiles).text,
                 run->options.split != RUN_FILES ? "lines" : "files", format_bytes(delivered.bytes).text,
                 format_bytes(rate).text);
    int cell_count = MIN(columns - figures_size - (int)strlen("[] 100% "), BAR_CELLS_MAX);
    if (run->inputs.any_stream || cell_count < BAR_CELLS_MIN) {
        snprintf(line, sizeof line, "%s", figures + strspn(figures, " "));
    } else {
        double fraction = fraction_done(run, delivered);
        char cells[BAR_CELLS_MAX + 1] = "";
        memset(cells, '-', (size_t)cell_count);
        memset(cells, '#', (size_t)(fraction * cell_count));
        snprintf(line, sizeof line, "[%s] %3d%% %s", cells, (int)(fraction * 100), figures);
    }
    fprintf(stderr, "\r%.*s\033[K", columns, line);
}

/* ---- The outcome -------------------------------------------------------------------------------- */

static void print_row(FILE *out, const char *name, struct totals share, struct totals all) {
    fprintf(out, "%-8s %14s %11s %6.1f%%\n", name, format_count(share.flowfiles).text,
            format_bytes(share.bytes).text, 100.0 * (double)share.flowfiles / (double)MAX(all.flowfiles, 1));
}

static void print_table(const struct run *run, const struct run_outcome *outcome, struct totals all) {
    FILE *out = run->options.exec != NULL ? stderr : stdout; /* The command has standard output. */
    uint64_t elapsed_ns = outcome->elapsed_ns;

    fprintf(out, "%-8s %14s %11s %7s\n", "node", "flowfiles", "bytes", "share");
    for (size_t index = 0; index < run->options.nodes; index++)
        print_row(out, node_id_of(index).text, outcome->shares[index], all);
    print_row(out, "total", all, all);
    fprintf(out, "\n%s, %s flowfiles/s, %s/s", format_duration(elapsed_ns).text,
            format_count(per_second(all.flowfiles - outcome->resumed.flowfiles, elapsed_ns)).text,
            format_bytes(per_second(all.bytes - outcome->resumed.bytes, elapsed_ns)).text);
    if (outcome->resumed.flowfiles > 0)
        fprintf(out, ", after resuming at %s flowfiles", format_count(outcome->resumed.flowfiles).text);
    fputc('\n', out);
}

static bool print_json(const struct run *run, const struct run_outcome *outcome, struct totals all) {
    json_t *nodes = json_array();
    bool is_whole = true;

    for (size_t index = 0; index < run->options.nodes; index++) {
        struct totals share = outcome->shares[index];
        json_t *node = json_pack("{s:s, s:I, s:I}", "id", node_id_of(index).text, "flowfiles",
                                 (json_int_t)share.flowfiles, "bytes", (json_int_t)share.bytes);
        is_whole &= json_array_append_new(nodes, node) == 0;
    }
    json_t *root = json_pack("{s:I, s:I, s:I, s:f, s:o}", "flowfiles", (json_int_t)all.flowfiles, "bytes",
                             (json_int_t)all.bytes, "failed", (json_int_t)outcome->failed.flowfiles,
                             "seconds", (double)outcome->elapsed_ns / (double)SECOND_NS, "nodes", nodes);
    is_whole = is_whole && json_dumpf(root, stdout, JSON_REAL_PRECISION(6)) == 0 && putchar('\n') != EOF;
    json_decref(root);
    return is_whole;
}

bool display_outcome(struct run *run, const struct run_outcome *outcome) {
    struct totals all = {0};

    for (size_t index = 0; index < run->options.nodes; index++)
        totals_add(&all, outcome->shares[index]);
    if (!run->options.json)
        print_table(run, outcome, all);
    if (outcome->failed.flowfiles > 0)
        complain("the command failed on %s %s%s, set aside in %s",
                 format_count(outcome->failed.flowfiles).text,
                 run->options.split == RUN_FILES ? "file" : "line", outcome->failed.flowfiles > 1 ? "s" : "",
                 run->work.failures[0] != '\0' ? run->work.failures : WORK_FAILURES_NAME);
    if ((!run->options.json || print_json(run, outcome, all)) && fflush(stdout) == 0 && !ferror(stdout))
        return true;
    fail_errno(&run->failure, "cannot write to standard output");
    clearerr(stdout); /* Reported once is enough. */
    return false;
}
