/*
 * Whatever befalls the logs under a glob and the nodes that read them, each record arrives once, and whole.
 *
 * A seed chooses the steps, though not how they fall between the reader's. A failure prints both, with the
 * nodes' logs. FLOWRING_SEEDS=N runs N seeds in each test, and FLOWRING_SEED names the first.
 */
#include "tests/sources/logs.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LOG_COUNT = 4, NODE_COUNT_MAX = 2, STEP_COUNT = 200, RECORDS_MAX = 40000 };

#define STAMP "2026-01-05 10:00:00 #"

struct log {
    const char *name;   /* Or NULL, if there is no log in this place. */
    const char *target; /* The file that its writer has open: the log, or its newest part. */
    const char *unsent; /* The rest of a line that the writer has begun, or NULL. */
    bool has_dates;     /* Its parts are NAME-DATE. Otherwise they are NAME.N, and shift. */
    bool is_closed;     /* It is removed once all of it has arrived. */
    unsigned part_count;
    const char *extensions[STEP_COUNT]; /* Of its parts, from the oldest. */
};

struct record {
    const char *text;
    const char *log_name;
    unsigned arrival_count;
};

static struct world {
    uint64_t seed;
    struct generator generator;
    bool has_traces;
    struct log logs[LOG_COUNT];
    unsigned name_count;
    struct record records[RECORDS_MAX];
    size_t record_count;

    struct member nodes[NODE_COUNT_MAX];
    unsigned node_count;
    struct member *absent; /* The node that is down or frozen, or NULL. */
    bool is_frozen;
    bool is_flaky;

    uint64_t start_ms;
    FILE *story; /* While a seed is being run. */
} world;

static unsigned below(unsigned bound) {
    return (unsigned)generator_below(&world.generator, bound);
}

__attribute__((format(printf, 1, 2))) static void tell(const char *format, ...) {
    va_list values;

    fprintf(world.story, "%6" PRIu64 " ms  ", monotonic_ms() - world.start_ms);
    va_start(values, format);
    vfprintf(world.story, format, values);
    va_end(values);
    fputc('\n', world.story);
}

/* ---- Writers ---- */

/* Returns its text, with a line end. */
static const char *make_record(const struct log *log) {
    size_t number = world.record_count++;
    int width = (int)below(below(20) == 0 ? 6000 : 60);
    const char *text = scratch_text(STAMP "%zu %*s", number, width, "said");

    cr_assert_lt(number, RECORDS_MAX);
    for (unsigned depth = world.has_traces ? below(4) : 0; depth > 0; depth--)
        text = scratch_text("%s\n\tat frame %u of %zu", text, depth, number);
    world.records[number] = (struct record){text, basename(log->name), 0};
    return scratch_text("%s\n", text);
}

static void finish_line(struct log *log) {
    if (log->unsent != NULL)
        append(log->target, log->unsent);
    log->unsent = NULL;
}

static void write_records(struct log *log) {
    unsigned count = 1 + below(below(4) == 0 ? 60 : 4);

    tell("write #%zu to #%zu to %s", world.record_count, world.record_count + count - 1, log->target);
    finish_line(log);
    while (count-- > 0)
        append(log->target, make_record(log));
}

/* A line may stay unfinished for any time, but a trace only for less than `settle`. */
static void write_in_pieces(struct log *log) {
    const char *text = make_record(log);
    int cut = (int)below((unsigned)strlen(text));

    tell("write %d bytes of #%zu to %s", cut, world.record_count - 1, log->target);
    finish_line(log);
    append(log->target, scratch_text("%.*s", cut, text));
    log->unsent = text + cut;
    if (world.has_traces || log->target != log->name) {
        pause_ms(below(20));
        finish_line(log);
    }
}

static void reopen(struct log *log) {
    finish_line(log);
    log->target = log->name;
}

static void save_in_editor(struct log *log) {
    reopen(log);
    tell("save %s with #%zu added", log->name, world.record_count);
    copy(log->name, "logs/.draft");
    append("logs/.draft", make_record(log));
    move("logs/.draft", log->name);
}

/* ---- Rotation ---- */

static const char *part_name(const struct log *log, unsigned index) {
    return log->has_dates
               ? scratch_text("%s-%u%s", log->name, 20260101 + index, log->extensions[index])
               : scratch_text("%s.%u%s", log->name, log->part_count - index, log->extensions[index]);
}

/* Returns the name that the new part is to have. */
static const char *make_way(struct log *log) {
    struct log before = *log;

    reopen(log);
    log->extensions[log->part_count++] = "";
    for (unsigned index = 0; index < before.part_count && !log->has_dates; index++)
        move(part_name(&before, index), part_name(log, index));
    return part_name(log, before.part_count);
}

static const char *rename_and_create(struct log *log, const char *part) {
    tell("rename %s to %s", log->name, part);
    move(log->name, part);
    pause_ms(below(4) == 0 ? below(30) : 0);
    put(log->name, "");
    return part;
}

static void rotate_by_rename(struct log *log) {
    rename_and_create(log, make_way(log));
}

static void rotate_behind_writer(struct log *log) {
    log->target = rename_and_create(log, make_way(log));
    write_records(log);
}

/* As a logger does that counts the size after each line. */
static void rotate_amid_record(struct log *log) {
    const char *part = make_way(log);
    const char *text = make_record(log);
    const char *rest = strchr(text, '\n') + 1;

    tell("write the first line of #%zu to %s, and the rest after", world.record_count - 1, log->name);
    append(log->name, scratch_text("%.*s", (int)(rest - text), text));
    rename_and_create(log, part);
    append(log->name, rest);
}

static void rotate_by_copy(struct log *log) {
    const char *part = make_way(log);

    tell("copy %s to %s, and truncate it", log->name, part);
    const char *text = file_read(scratch_path("%s", log->name), NULL);
    int cut = (int)below((unsigned)strlen(text) + 1);
    put(part, scratch_text("%.*s", cut, text));
    pause_ms(below(2) == 0 ? below(40) : 0);
    append(part, text + cut);
    pause_ms(below(2) == 0 ? below(60) : 0);
    cr_assert_eq(truncate(scratch_path("%s", log->name), 0), 0);
}

/* All parts, or as with delaycompress all but the newest. */
static void compress_parts(struct log *log) {
    const char *tool = (const char *[]){"gzip", "zstd", "xz"}[below(3)];
    unsigned spared_count = below(2);

    if (spared_count == 0)
        reopen(log);
    for (unsigned index = 0; index + spared_count < log->part_count; index++)
        if (*log->extensions[index] == '\0') {
            tell("%s %s", tool, part_name(log, index));
            log->extensions[index] = strrchr(compress_with(tool, part_name(log, index)), '.');
        }
}

/* ---- What has arrived ---- */

static void count_arrivals(void) {
    json_t *arrivals = output_records();

    for (size_t number = 0; number < world.record_count; number++)
        world.records[number].arrival_count = 0;
    for (size_t index = 0; index < json_array_size(arrivals); index++) {
        const char *text = record_content(json_array_get(arrivals, index));
        const char *filename = record_attribute(json_array_get(arrivals, index), "filename");
        size_t number =
            strncmp(text, STAMP, strlen(STAMP)) == 0 ? strtoul(text + strlen(STAMP), NULL, 10) : SIZE_MAX;
        if (number >= world.record_count || strcmp(text, world.records[number].text) != 0)
            cr_assert_fail("this is no whole record: \"%.300s\"", text);
        if (strcmp(filename, world.records[number].log_name) != 0)
            cr_assert_fail("#%zu of %s came as of %s", number, world.records[number].log_name, filename);
        if (++world.records[number].arrival_count > 1)
            cr_assert_fail("#%zu of %s arrived twice", number, filename);
    }
    json_decref(arrivals);
}

/* Of that log, or with NULL of any. Returns `record_count` if all are there. */
static size_t first_missing(const struct log *log) {
    size_t number = 0;

    count_arrivals();
    while (number < world.record_count &&
           (world.records[number].arrival_count > 0 ||
            (log != NULL && world.records[number].log_name != basename(log->name))))
        number++;
    return number;
}

static void await_all(void) {
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;

    for (size_t number; (number = first_missing(NULL)) < world.record_count; pause_ms(50))
        if (monotonic_ms() > deadline_ms)
            cr_assert_fail("#%zu of %s never arrived", number, world.records[number].log_name);
}

/* ---- Logs that come and go ---- */

/* Half of them take the name of the last in their place. */
static void open_log(struct log *log) {
    unsigned place = (unsigned)(log - world.logs);
    const char *name = scratch_text("logs/app%u.log", below(2) == 0 ? place : LOG_COUNT + world.name_count++);

    *log = (struct log){.name = name, .target = name, .has_dates = below(2) == 0};
    write_records(log);
}

static void close_log(struct log *log) {
    reopen(log);
    log->is_closed = true;
}

static void remove_if_delivered(struct log *log) {
    if (first_missing(log) < world.record_count)
        return;
    tell("remove %s and its parts", log->name);
    for (unsigned index = 0; index < log->part_count; index++)
        tree_remove(scratch_path("%s", part_name(log, index)));
    tree_remove(scratch_path("%s", log->name));
    log->name = NULL;
}

/* ---- Nodes ---- */

static void bring_back(void) {
    struct member *node = world.absent;

    if (node == NULL)
        return;
    tell("%s %s", world.is_frozen ? "thaw" : "restart", node->id);
    (world.is_frozen ? member_thaw : member_restart)(node);
    world.absent = NULL;
}

/* Of two nodes the primary is struck, and the other takes over. */
static void strike(void) {
    struct member *node = &world.nodes[0];
    unsigned choice = below(4);

    if (world.node_count > 1 && strcmp(member_leader(node, "primary"), node->id) != 0)
        node = &world.nodes[1];
    world.absent = node;
    world.is_frozen = choice == 0;
    tell("%s %s", world.is_frozen ? "freeze" : choice == 1 ? "stop" : "kill", node->id);
    (world.is_frozen ? member_freeze : choice == 1 ? member_stop : member_kill)(node);
    if (!world.is_frozen)
        tell("%s had logged:\n%s", node->id, member_log(node));
}

static void set_flaky(bool is_flaky) {
    unsigned period = is_flaky ? 1 + below(30) : 0;

    if (is_flaky || world.is_flaky)
        tell(is_flaky ? "fail one read in %u" : "fail %u reads", period);
    make_reads_fail(period);
    world.is_flaky = is_flaky;
}

/* ---- The whole ---- */

static void disturb(struct log *log) {
    static const struct {
        unsigned weight;
        void (*act)(struct log *log);
    } steps[] = {{40, write_records},   {10, write_in_pieces},     {10, reopen},
                 {8, rotate_by_rename}, {5, rotate_behind_writer}, {4, rotate_amid_record},
                 {8, rotate_by_copy},   {8, compress_parts},       {5, save_in_editor},
                 {2, close_log}};
    size_t index = 0;

    for (unsigned choice = below(100); choice >= steps[index].weight; index++)
        choice -= steps[index].weight;
    steps[index].act(log);
}

static void take_step(void) {
    struct log *log = &world.logs[below(LOG_COUNT)];

    if (below(world.absent != NULL ? 10 : 30) == 0)
        (world.absent != NULL ? bring_back : strike)();
    if (below(world.is_flaky ? 10 : 60) == 0)
        set_flaky(!world.is_flaky);
    (log->name == NULL ? open_log : log->is_closed ? remove_if_delivered : disturb)(log);
    pause_ms(below(25) == 0 ? below(300) : below(15));
}

static void write_to_all(void) {
    for (struct log *log = world.logs; log < world.logs + LOG_COUNT; log++)
        (log->name == NULL ? open_log : write_records)(log);
    await_all();
}

static void run_seed(uint64_t seed, unsigned node_count, bool has_traces) {
    world = (struct world){
        .seed = seed, .generator = {seed}, .has_traces = has_traces, .start_ms = monotonic_ms()};
    world.story = fopen(scratch_path("story"), "we");
    cr_assert_not_null(world.story);
    make_disk_flaky();
    flow_write(has_traces ? "type: tail, path: 'logs/*.log', settle: 1s, record-start: '^\\d{4}-'"
                          : "type: tail, path: 'logs/*.log', settle: 1s",
               "jsonl");
    for (; world.node_count < node_count; world.node_count++)
        site_start(&world.nodes[world.node_count], world.node_count == 0 ? "a" : "b");
    write_to_all();

    for (unsigned step = 0; step < STEP_COUNT; step++)
        take_step();
    set_flaky(false);
    bring_back();
    write_to_all();
    outwait_doubts();
    await_all();

    fclose(world.story);
    world.story = NULL;
    while (world.node_count > 0)
        member_free(&world.nodes[--world.node_count]);
    for (const char *const *name = ARGV("logs", "out", "cluster", "data-a", "data-b"); *name != NULL; name++)
        tree_remove(scratch_path("%s", *name));
}

static uint64_t number_from(const char *variable, uint64_t preset) {
    const char *text = getenv(variable);
    return text != NULL ? strtoull(text, NULL, 10) : preset;
}

static void run_seeds(uint64_t first, unsigned node_count, bool has_traces) {
    first = number_from("FLOWRING_SEED", first);
    for (uint64_t index = 0; index < number_from("FLOWRING_SEEDS", 1); index++)
        run_seed(first + index, node_count, has_traces);
}

static void tear_down(void) {
    if (world.story == NULL)
        return;
    for (unsigned index = 0; index < world.node_count; index++) {
        tell("%s has logged:\n%s", world.nodes[index].id, member_log(&world.nodes[index]));
        member_free(&world.nodes[index]);
    }
    fclose(world.story);
    fprintf(stderr, "%sThose were the steps of FLOWRING_SEED=%" PRIu64 ".\n",
            file_read(scratch_path("story"), NULL), world.seed);
}

TestSuite(property, .fini = tear_down);

Test(property, each_line_arrives_once) {
    run_seeds(1000, 1, false);
}

Test(property, each_trace_arrives_once_and_whole) {
    run_seeds(2000, 1, true);
}

Test(property, each_line_arrives_once_across_changes_of_primary) {
    run_seeds(3000, 2, false);
}

Test(property, each_trace_arrives_once_and_whole_across_changes_of_primary) {
    run_seeds(4000, 2, true);
}
