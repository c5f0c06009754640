/* Packages for tests: those that NiFi's packager wrote, larger ones, and what a reader finds in any. */
#pragma once

#include "node/program/base/record.h"
#include "tests/admin/cluster.h"
#include "tests/flow/flow_support.h"

/* Ends with NULL. */
extern const char *const RECORDINGS[];

struct flowring_slice read_slice(const char *path);
struct flowring_slice recording(const char *name);

/* What NiFi says that it holds: a list of {"attributes", "content_length", "content_sha256"}. */
json_t *recorded_flowfiles(const char *name);

/*
 * The same of the whole flowfiles in a package, read in pieces of that size. `damage` is NULL if it is whole.
 */
json_t *unpack(struct flowring_slice package, size_t piece_size, const char **damage);

/* Appends a record with the attributes that every flowfile has, and with content that its number decides. */
void append_record(struct encoder *package, unsigned number, size_t content_size);

/* Runs `flowring journal export` on a member that has ended. */
struct flowring_slice export_package(const struct member *member);

void expect_bytes(struct flowring_slice found, struct flowring_slice expected);

/* Frees both. */
void expect_flowfiles(json_t *found, json_t *expected);

/* Runs in the scratch directory, and must succeed. */
void run_script(const char *script);
