/* Runs `flowring run` as a user would, in the test's scratch directory, and checks what it delivered. */
#pragma once

#include "tests/support/process.h"
#include "tests/support/scratch.h"

#include <jansson.h>
#include <string.h>

#define MIB ((size_t)1 << 20)

/* Each suite's .init. Afterwards relative paths are in the scratch directory. */
void enter_scratch_dir(void);

/* ---- Running ------------------------------------------------------------------------------------ */

/* Both lists in one, which lasts until the test ends. */
const char *const *words_join(const char *const *first, const char *const *second);

/* What run_start() starts. It is the program under test, unless a test sets another. */
extern const char *run_program;

/* `words` are what follows "flowring run". */
void run_start(struct process *run, const char *const *words, const struct process_options *options);

struct printed {
    const char *out;
    const char *err;
};

/* Waits for that exit status, and frees the process. The texts last until the test ends. */
struct printed run_finish(struct process *run, int status);

struct printed run_to_success(const char *const *words);

/* Expects that status and a short message that holds each of `texts`. */
void run_finish_failing(struct process *run, int status, const char *const *texts);
void run_to_failure(const char *const *words, int status, const char *const *texts);

/* Runs a line of bash, in which $0 is the program. */
void shell_start(struct process *shell, const char *line);

void feed(const struct process *run, const char *text);

/*
 * Starts a run into "out", and stops all of its processes once `bytes` of "in.log" are there and some are
 * not. A run that gets past that point is thrown away for another. If "in.log" is compressed, keep its lines
 * in "plain".
 */
void run_freeze_midway(struct process *run, const char *const *words, size_t bytes);

/* Likewise, and then kills them all. */
void run_kill_midway(const char *const *words, size_t bytes);

/* ---- Checking ----------------------------------------------------------------------------------- */

void expect_text(const char *text, const char *part);

/* Patterns are those of glob(3). The list ends with NULL, and lasts until the test ends. */
const char *const *list_matches(const char *pattern);
size_t count_matches(const char *pattern);
size_t size_of_matches(const char *pattern);

/* Joins the files in the order of their names. */
char *read_matches(const char *pattern, size_t *size);

/* The files hold exactly these lines, each with its LF, in any order. */
void expect_lines(const char *pattern, const char *lines, size_t size);
void expect_text_lines(const char *pattern, const char *lines);

/* Numbered lines are all NUMBERED_LINE_BYTES long, and start with one of NUMBERED_KEYS words. */
enum { NUMBERED_LINE_BYTES = 64, NUMBERED_KEYS = 50 };

void write_numbered(const char *path, size_t count);
void expect_numbered_once(const char *pattern, size_t count);
void expect_numbered_at_least_once(const char *pattern, size_t count);

/* Each key's lines are in one of the files, in their first order. */
void expect_keys_together_and_in_order(const char *pattern);

/* Makes DIRECTORY/dN/fN.bin with random bytes, of many sizes up to `bytes_max`. */
void write_tree(const char *directory, size_t count, size_t bytes_max);

/* The nodes' folders in `out` hold each file of `directory` once, and nothing else. */
void expect_tree_once(const char *directory, const char *out);

/* The report of a run with --json. Free it with json_decref(). */
json_t *parse_report(const char *text);
size_t number_in(const json_t *object, const char *key);
