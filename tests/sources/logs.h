/* What befalls the logs in the scratch directory's folder `logs`, and the records that come of them. */
#pragma once

#include "tests/sources/site.h"

/* Runs gzip, zstd or xz, and returns the name of the archive that has replaced the file. */
const char *compress_with(const char *tool, const char *name);

/* Lets make_reads_fail() reach the nodes that are started from now on. */
void make_disk_flaky(void);

/* Every so manyth read of a log fails with EIO from now on. With 0, none does. */
void make_reads_fail(unsigned period);

void pause_ms(uint64_t duration_ms);

/* Gives the reader the time in which it would take a file for a new one, so that a repeat would show. */
void outwait_doubts(void);

/* Like await_output(), and fails the test if more follows. */
void await_only(const char *id, const char *name, const char *expected);

/* What a `jsonl` sink has written on all nodes: an array, which the caller releases. */
json_t *output_records(void);
const char *record_content(const json_t *record);
const char *record_attribute(const json_t *record, const char *name);
