/* A thread of a host's, with a session, that keeps the audit informed of its commits. */
#pragma once

#include "tests/sim/story/host.h"

enum { TIMEOUT_MS = 200 };

struct worker {
    struct host *host;
    size_t kind;
    struct flowring_session *session;
    struct commit_log *log;
    struct commit *commit; /* The open one. */
    bool is_over;          /* The node is closing, or has failed. */
    uint64_t taken_serials[QUEUE_COUNT * KEY_COUNT];
};

struct fiber *worker_start(struct host *host, size_t kind);

/* Notes whether the node is over, and fails the run on an error that nothing should have caused. */
bool worker_succeeds(struct worker *worker, enum flowring_status status);

/* After false, the worker must roll back. */
bool worker_put(struct worker *worker, size_t queue, uint64_t line);
bool worker_transfer(struct worker *worker, size_t queue, const struct item *taken);

/* Commits, and sometimes waits. Returns false if it rolled back instead, or an earlier commit was refused. */
bool worker_commit(struct worker *worker);
void worker_roll_back(struct worker *worker);

/* Waits for its commits. Returns false if one was refused. */
bool worker_await(struct worker *worker);

/* ---- A turn of each kind ---- */

void produce(struct worker *worker);
void read_input(struct worker *worker);
void consume(struct worker *worker);
void operate(struct worker *worker);

/* The lines of the input that primaries read. It stops growing in the calm. */
uint64_t input_line_count(void);
bool input_is_read(void);
