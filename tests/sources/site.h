/* A cluster whose flow is one source and a sink, and ways to feed it and to see what came out. */
#pragma once

#include "tests/support/member.h"
#include "tests/support/scratch.h"

/* `source` is the source's keys in YAML's flow style, and `format` the sink's. Paths are from the scratch
 * directory. */
void flow_write(const char *source, const char *format);

/* Starts a member on that flow. Its queue is local, so one node's output is in the order of reading. */
void site_start(struct member *member, const char *id);

/* Makes permissions bind the nodes that are started from now on, even if they run as root. */
void make_permissions_bind(void);

/* These take names in the scratch directory. */
void put(const char *name, const char *text);
void append(const char *name, const char *text);
void move(const char *from, const char *to);
void copy(const char *from, const char *to);
void gzip_file(const char *name);
void set_mode(const char *name, unsigned mode);
void set_age(const char *name, unsigned seconds);
bool exists(const char *name);

/* "line FIRST\n" and so on, up to but without `end`. */
char *numbered(size_t first, size_t end);

/* What the file of that name in the node's output holds, or "". */
const char *output(const char *id, const char *name);

/* Waits until that file is as long as `expected`, and fails the test unless it is the same. */
void await_output(const char *id, const char *name, const char *expected);

/* Of all nodes together. */
size_t output_file_count(void);
size_t output_line_count(void);

/* Waits for so many lines on all nodes together, and fails the test unless they are numbered(0, count). */
void await_each_line_once(size_t count);

size_t occurrences(const char *text, const char *part);
