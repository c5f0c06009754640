#include "tests/program/run_support.h"

#include "tests/support/seccomp.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MESSAGE_LINES_MAX = 4, FREEZE_ATTEMPTS_MAX = 20, CHILDREN_MAX = 64, TREE_FOLDERS = 7 };

#define NUMBERED_FORMAT "key%02zu %09zu %016zx and padding that ends the line\n"

void enter_scratch_dir(void) {
    cr_assert_eq(chdir(scratch_dir()), 0);
}

/* The test's process ends soon enough to free it. */
static void *lasting_zeros(size_t size) {
    void *memory = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(memory, MAP_FAILED);
    return memory;
}

/* ---- Running ------------------------------------------------------------------------------------ */

static size_t count_words(const char *const *words) {
    size_t count = 0;
    while (words[count] != NULL)
        count++;
    return count;
}

const char *const *words_join(const char *const *first, const char *const *second) {
    size_t first_count = count_words(first);
    size_t second_count = count_words(second) + 1;
    const char **joined = lasting_zeros((first_count + second_count) * sizeof *joined);

    memcpy(joined, first, first_count * sizeof *joined);
    memcpy(joined + first_count, second, second_count * sizeof *joined);
    return joined;
}

const char *run_program = FLOWRING_PROGRAM;

void run_start(struct process *run, const char *const *words, const struct process_options *options) {
    const char *program = run_program;
    /* Some tests expect silence, which a fallback would break. */
    const char *const *command =
        io_uring_is_allowed() ? ARGV(program, "run") : ARGV(program, "run", "--io", "epoll");
    process_start(run, words_join(command, words), options);
}

/* A run survives a node that crashes just as one that a test kills, so its status would hide the bug. */
static void expect_no_crash(const char *said) {
    static const int crashes[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};

    for (size_t index = 0; index < sizeof crashes / sizeof *crashes; index++)
        cr_expect_null(strstr(said, scratch_text("killed by signal %d ", crashes[index])), "%s", said);
}

struct printed run_finish(struct process *run, int status) {
    process_wait(run);
    struct printed printed = {scratch_text("%s", run->out), scratch_text("%s", run->err)};
    process_free(run);
    expect_no_crash(printed.err);
    cr_assert_eq(run->status, status, "it ended with %d, not %d, and said:\n%s", run->status, status,
                 printed.err);
    return printed;
}

struct printed run_to_success(const char *const *words) {
    struct process run;

    run_start(&run, words, NULL);
    return run_finish(&run, 0);
}

static size_t count_lines(const char *text, size_t size) {
    size_t count = 0;
    for (size_t index = 0; index < size; index++)
        count += text[index] == '\n';
    return count;
}

/* Each node also says when its disk fills, and when it has room again. */
static size_t count_message_lines(const char *text) {
    size_t count = count_lines(text, strlen(text));
    for (; (text = strstr(text, ": the disk under ")) != NULL; text++)
        count--;
    return count;
}

void run_finish_failing(struct process *run, int status, const char *const *texts) {
    struct printed printed = run_finish(run, status);

    for (; *texts != NULL; texts++)
        expect_text(printed.err, *texts);
    cr_expect_leq(count_message_lines(printed.err), MESSAGE_LINES_MAX, "%s", printed.err);
    cr_expect_str_empty(printed.out);
}

void run_to_failure(const char *const *words, int status, const char *const *texts) {
    struct process run;

    run_start(&run, words, NULL);
    run_finish_failing(&run, status, texts);
}

void shell_start(struct process *shell, const char *line) {
    const char *program = FLOWRING_PROGRAM;
    process_start(shell, ARGV("bash", "-c", line, program), NULL);
}

void feed(const struct process *run, const char *text) {
    cr_assert_eq(write(run->input, text, strlen(text)), (ssize_t)strlen(text));
}

static bool has_frozen_midway(struct process *run, size_t bytes) {
    EVENTUALLY(size_of_matches("out/*/in.log") >= bytes || process_poll(run));
    cr_assert(!run->ended || run->status == 0, "%s", run->err);
    if (run->ended)
        return false;
    cr_assert_eq(kill(-run->pid, SIGSTOP), 0);
    cr_assert_eq(waitid(P_PID, (id_t)run->pid, &(siginfo_t){0}, WSTOPPED | WEXITED | WNOWAIT), 0);
    return size_of_matches("out/*/in.log") < size_of_matches(path_exists("plain") ? "plain" : "in.log");
}

void run_freeze_midway(struct process *run, const char *const *words, size_t bytes) {
    for (int attempt = 0; attempt < FREEZE_ATTEMPTS_MAX; attempt++) {
        run_start(run, words, NULL);
        if (has_frozen_midway(run, bytes))
            return;
        if (!run->ended)
            cr_assert_eq(kill(-run->pid, SIGCONT), 0);
        run_finish(run, 0);
        tree_remove("out");
    }
    cr_assert_fail("every run ended before it could be stopped");
}

void run_kill_midway(const char *const *words, size_t bytes) {
    struct process run;
    pid_t nodes[CHILDREN_MAX];

    run_freeze_midway(&run, words, bytes);
    size_t count = process_children(run.pid, nodes, CHILDREN_MAX);
    process_free(&run);
    for (size_t index = 0; index < count; index++)
        EVENTUALLY(!process_is_alive(nodes[index]));
}

/* ---- Files by pattern --------------------------------------------------------------------------- */

const char *const *list_matches(const char *pattern) {
    glob_t found = {0};
    int result = glob(pattern, 0, NULL, &found);
    const char **paths = lasting_zeros((found.gl_pathc + 1) * sizeof *paths);

    cr_assert(result == 0 || result == GLOB_NOMATCH);
    for (size_t index = 0; index < found.gl_pathc; index++)
        paths[index] = scratch_text("%s", found.gl_pathv[index]);
    globfree(&found);
    return paths;
}

size_t count_matches(const char *pattern) {
    return count_words(list_matches(pattern));
}

size_t size_of_matches(const char *pattern) {
    struct stat status;
    size_t size = 0;

    for (const char *const *path = list_matches(pattern); *path != NULL; path++)
        size += stat(*path, &status) == 0 ? (size_t)status.st_size : 0;
    return size;
}

char *read_matches(const char *pattern, size_t *size) {
    size_t capacity = size_of_matches(pattern);
    char *joined = lasting_zeros(capacity + 1);
    size_t filled = 0;

    for (const char *const *path = list_matches(pattern); *path != NULL; path++) {
        FILE *file = fopen(*path, "re");
        cr_assert_not_null(file, "cannot open %s", *path);
        filled += fread(joined + filled, 1, capacity - filled, file);
        cr_assert(!ferror(file) && fclose(file) == 0, "cannot read %s", *path);
    }
    if (size != NULL)
        *size = filled;
    return joined;
}

/* ---- Lines -------------------------------------------------------------------------------------- */

void expect_text(const char *text, const char *part) {
    cr_expect_not_null(strstr(text, part), "\"%s\" is not in:\n%s", part, text);
}

static int compare_lines(const void *left, const void *right) {
    const char *a = *(const char *const *)left;
    const char *b = *(const char *const *)right;

    while (*a == *b && *a != '\n')
        a++, b++;
    return *a - *b;
}

static const char **sort_lines(const char *text, size_t count) {
    const char **lines = lasting_zeros((count + 1) * sizeof *lines);

    for (size_t index = 0; index < count; index++, text = (const char *)rawmemchr(text, '\n') + 1)
        lines[index] = text;
    qsort(lines, count, sizeof *lines, compare_lines);
    return lines;
}

void expect_lines(const char *pattern, const char *lines, size_t size) {
    size_t found_size;
    const char *found = read_matches(pattern, &found_size);
    size_t count = count_lines(lines, size);

    cr_assert(found_size == size && count_lines(found, size) == count, "%s holds %zu bytes, not %zu:\n%.300s",
              pattern, found_size, size, found);
    const char **wanted = sort_lines(lines, count);
    const char **got = sort_lines(found, count);
    for (size_t index = 0; index < count; index++)
        if (compare_lines(&wanted[index], &got[index]) != 0)
            cr_assert_fail("%s has \"%.40s\" in place of \"%.40s\"", pattern, got[index], wanted[index]);
}

void expect_text_lines(const char *pattern, const char *lines) {
    expect_lines(pattern, lines, strlen(lines));
}

struct numbered_line {
    char text[2 * NUMBERED_LINE_BYTES];
};

static struct numbered_line numbered_line(size_t number) {
    struct generator generator = {.state = number};
    size_t noise = generator_next(&generator);
    struct numbered_line line;

    snprintf(line.text, sizeof line.text, NUMBERED_FORMAT, noise % NUMBERED_KEYS, number, noise);
    return line;
}

void write_numbered(const char *path, size_t count) {
    FILE *file = fopen(path, "we");

    cr_assert_not_null(file);
    for (size_t number = 0; number < count; number++)
        fputs(numbered_line(number).text, file);
    cr_assert(!ferror(file) && fclose(file) == 0);
    cr_assert_eq(size_of_matches(path), count * NUMBERED_LINE_BYTES);
}

static size_t number_of(const char *line) {
    return strtoul(line + strlen("key00 "), NULL, 10);
}

static void expect_numbered(const char *pattern, size_t count, bool may_repeat) {
    size_t size;
    const char *text = read_matches(pattern, &size);
    bool *seen = lasting_zeros(count);
    size_t distinct = 0;

    cr_assert_eq(size % NUMBERED_LINE_BYTES, 0, "%s holds part of a line", pattern);
    for (const char *line = text; line < text + size; line += NUMBERED_LINE_BYTES) {
        size_t number = number_of(line);
        if (number >= count || memcmp(line, numbered_line(number).text, NUMBERED_LINE_BYTES) != 0)
            cr_assert_fail("%s holds a line that was never sent: %.64s", pattern, line);
        if (seen[number] && !may_repeat)
            cr_assert_fail("line %zu was repeated", number);
        distinct += !seen[number];
        seen[number] = true;
    }
    cr_assert_eq(distinct, count, "%zu of %zu lines were lost", count - distinct, count);
}

void expect_numbered_once(const char *pattern, size_t count) {
    expect_numbered(pattern, count, false);
}

void expect_numbered_at_least_once(const char *pattern, size_t count) {
    expect_numbered(pattern, count, true);
}

void expect_keys_together_and_in_order(const char *pattern) {
    struct {
        const char *path;
        size_t last;
    } keys[NUMBERED_KEYS] = {{0}};

    for (const char *const *path = list_matches(pattern); *path != NULL; path++) {
        size_t size;
        const char *text = read_matches(*path, &size);
        for (const char *line = text; line < text + size; line += NUMBERED_LINE_BYTES) {
            size_t key = strtoul(line + strlen("key"), NULL, 10) % NUMBERED_KEYS;
            if (keys[key].path != NULL && (keys[key].path != *path || number_of(line) <= keys[key].last))
                cr_assert_fail("line %zu in %s follows line %zu in %s", number_of(line), *path,
                               keys[key].last, keys[key].path);
            keys[key].path = *path;
            keys[key].last = number_of(line);
        }
    }
}

/* ---- Trees -------------------------------------------------------------------------------------- */

void write_tree(const char *directory, size_t count, size_t bytes_max) {
    struct generator generator = {.state = count};
    char *bytes = lasting_zeros(bytes_max);

    for (size_t index = 0; index < count; index++) {
        size_t size = generator_below(&generator, bytes_max) >> generator_below(&generator, 8);
        generator_fill(&generator, bytes, size);
        file_write(scratch_text("%s/d%zu/f%zu.bin", directory, index % TREE_FOLDERS, index), bytes, size);
    }
}

void expect_tree_once(const char *directory, const char *out) {
    const char *const *originals = list_matches(path_join(directory, "*/*"));

    for (const char *const *original = originals; *original != NULL; original++) {
        const char *const *copies = list_matches(scratch_text("%s/*%s", out, *original + strlen(directory)));
        size_t size;
        size_t copy_size;
        cr_assert_eq(count_words(copies), 1, "%zu copies of %s", count_words(copies), *original);
        const char *bytes = file_read(*original, &size);
        const char *copy = file_read(copies[0], &copy_size);
        cr_assert(size == copy_size && memcmp(bytes, copy, size) == 0, "%s differs", copies[0]);
    }
    cr_assert_eq(count_matches(path_join(out, "*/*/*")), count_words(originals));
    cr_assert_eq(count_matches(path_join(out, "*/.f*")), 0);
}

/* ---- Reports ------------------------------------------------------------------------------------ */

json_t *parse_report(const char *text) {
    json_t *report = json_loads(text, 0, NULL);
    cr_assert_not_null(report, "not JSON: %s", text);
    return report;
}

size_t number_in(const json_t *object, const char *key) {
    cr_assert(json_is_integer(json_object_get(object, key)), "\"%s\" is not a whole number", key);
    return (size_t)json_integer_value(json_object_get(object, key));
}
