/* What every test needs: a directory of its own, files, seeded randomness and patience. */
#pragma once

#include <criterion/criterion.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Every function here fails the test if the system refuses. Strings and contents that they return last
 * until the test ends, and are not to be freed. Any thread may call them.
 */

/* The test's own directory under $TMPDIR: made on first use, and removed when the test ends. */
const char *scratch_dir(void);

/* A formatted string. */
char *scratch_text(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A formatted name, joined to scratch_dir(). */
char *scratch_path(const char *format, ...) __attribute__((format(printf, 1, 2)));

char *path_join(const char *directory, const char *name);
bool path_exists(const char *path);

/* How many names a directory holds, hidden ones apart. */
size_t entry_count(const char *directory);

/* Makes the parents too. */
void directory_create(const char *path);

/* Removes a file, or a directory and all that it holds. A missing one is fine. */
void tree_remove(const char *path);

/* Replaces the file, and makes its parents if need be. */
void file_write(const char *path, const void *data, size_t size);
void file_write_text(const char *path, const char *text);

/* The whole file, with a NUL after it. `size` may be NULL. */
char *file_read(const char *path, size_t *size);

/* The same seed gives the same numbers: struct generator generator = {.state = 7}; */
struct generator {
    uint64_t state;
};

uint64_t generator_next(struct generator *generator);
uint64_t generator_below(struct generator *generator, uint64_t bound);
void generator_fill(struct generator *generator, void *data, size_t size);

/* Long enough for a loaded machine under sanitizers. Only a failing test waits this long. */
#define PATIENCE_MS 60000

uint64_t monotonic_ms(void);

/* Pauses for a moment between two polls. Returns false once the deadline has passed. */
bool pause_before(uint64_t deadline_ms);

/* The opposite, for a wait whose end fails the test. A .fini can then say what it knows of the cause. */
bool gives_up_at(uint64_t deadline_ms);
bool has_given_up(void);

/* Polls until the condition holds, and fails the test if it does not within PATIENCE_MS. */
#define EVENTUALLY(condition)                                           \
    do {                                                                \
        uint64_t eventually_deadline_ms = monotonic_ms() + PATIENCE_MS; \
        while (!(condition))                                            \
            if (gives_up_at(eventually_deadline_ms))                    \
                cr_assert_fail("never came true: %s", #condition);      \
    } while (0)

/*
 * Mounts a tmpfs of that size at scratch_path(name) and returns the path. Only the calling thread, and
 * the threads and processes that it starts afterwards, see it. Skips the test without the privilege.
 */
const char *small_disk_create(const char *name, uint64_t size_bytes);
void small_disk_resize(const char *path, uint64_t size_bytes);
uint64_t small_disk_used_bytes(const char *path);

/* For a file of a package that only .ci/run installs. Without it the test is skipped, or in CI fails. */
void require_ci_package(const char *path);
