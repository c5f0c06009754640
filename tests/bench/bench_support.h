/* Runs `flowring bench` briefly, with its journals in the test's directory, and reads its report. */
#pragma once

#include "tests/support/process.h"
#include "tests/support/scratch.h"

#include <jansson.h>

/* Later options override the brief defaults. */
void bench_start(struct process *bench, const char *const *options);

/* Requires success, and that all that was sent was received. The caller releases the report. */
json_t *bench_report(const char *const *options);

/* Requires that exit status, no result, and a complaint that holds the text. */
void bench_expect_failure(const char *const *options, int status, const char *text);

/* Requires that the field is a number. */
double number(const json_t *object, const char *key);

/* How many flowfiles the receiver at that position had. */
double share(const json_t *report, size_t index);

/* Whether a glob pattern matches anything in the directory where runs keep their journals. */
bool work_dir_holds(const char *pattern);

/* Returns its path. Each name gives another secret. */
const char *secret_create(const char *name);

/* Starts `bench --serve` on a free port, and returns its address. */
const char *server_start(struct process *server, const char *secret);

/* Requires that it ends well. */
void server_stop(struct process *server);
