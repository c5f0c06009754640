/* Small clusters with flowfiles in them, and commands whose outcome is checked. */
#pragma once

#include "tests/support/member.h"
#include "tests/support/scratch.h"

#include <string.h>

/* Heartbeats are frequent, but no slow machine makes a member miss so many. */
#define PATIENT ARGV("--heartbeat-interval", "100ms", "--heartbeat-misses", "1000")
#define IMPATIENT ARGV("--heartbeat-interval", "50ms", "--heartbeat-misses", "20")

/* With second copies, which only an operator has taken over. */
#define MIRRORED(misses)                                                                                     \
    ARGV("--heartbeat-interval", "100ms", "--heartbeat-misses", misses, "--copies", "2", "--takeover-after", \
         "never", "--segment-bytes", "256K", "--zone", "rack <1>")

#define IDLE_FLOW "queues:\n  events: {strategy: round-robin}\n"

enum { LINE_COUNT = 900 };

/* Started in this order by cluster_start(), so that `a` holds both roles. */
extern struct member a, b, c;

void cluster_start(size_t count, const char *const *options);
void cluster_free(void);

/* Gives a member a data directory as release 0.1.0 began it, which took any id. */
void data_dir_forge(const char *id);

/* A flow that tails in.log into the queue "events", which has those settings and no consumer. */
const char *tail_flow(const char *settings);

/* Applies tail_flow(), and waits until LINE_COUNT lines are queued and `b` has some of them. */
void cluster_fill(const char *settings);

/* From a fresh status of `a`. */
json_int_t count_of(const char *id, const char *name);
const char *note_of(const char *id);
const char *text_of(const char *id, const char *name); /* Empty for null. */
json_int_t total_queued(void);

/* Waits until `a` sees no data with one copy. */
void await_whole_copies(void);

struct printed {
    const char *out;
    const char *err;
};

/* Starts flowring with those words, in the scratch directory. `member` gives --url and the secret, if any. */
void launch(struct process *process, const struct member *member, const char *const *words);

/* Each fails the test unless the exit status is that. */
struct printed finish(struct process *process, int status);
struct printed run(int status, const char *const *words);
struct printed command(const struct member *member, int status, const char *const *words);

/* Writes flow.yaml, and returns its name. */
const char *flow_file(const char *text);

/* A field of a JSON object: a string as it is, anything else as JSON. */
const char *field(const char *json, const char *name);

#define expect_text(text, part)                                                               \
    do {                                                                                      \
        const char *expected_in = (text);                                                     \
        cr_expect(strstr(expected_in, part) != NULL, "no \"%s\" in:\n%s", part, expected_in); \
    } while (0)

#define expect_field(json, name, value)                                               \
    do {                                                                              \
        const char *found = field(json, name);                                        \
        cr_expect(strcmp(found, value) == 0, "%s is %s, not %s", name, found, value); \
    } while (0)
