/*
 * Where a node's bytes are moved, so that its lock is held only for decisions. This is the `struct io` that
 * the state machines see. It lies over one back end for each I/O thread, and adds two ways to work without
 * the lock:
 *
 *   - A request of the kind IO_CALL or IO_COMPUTE runs a function, and completes like any other.
 *   - A job lives on one worker for as long as it has work, as a link's socket does. It submits requests to
 *     that worker's own back end, and trades results with its owner under the worker's lock.
 *
 *     the owner's thread:   turn --> unlock --> wait() --> lock --> complete() --> turn
 *                                                 |
 *                                                 +- computes, and runs the jobs of the first worker
 *                                                 +- gives calls to flowring-call, a thread pool
 *                                                 '- wakes flowring-link, the further workers
 *
 * With further workers, all jobs go to those, and large computations to the pool.
 */
#pragma once

#include "transport/io/back_end.h"

enum { IO_THREAD_COUNT_MAX = 64 };

/*
 * Like io_create(). `thread_count` includes the caller's, and the others inherit its processors. With 0 there
 * are as many as suit those, or as can be had.
 */
enum flowring_status workers_create(struct io_config *config, size_t thread_count, struct io **io,
                                    struct flowring_error *error);

/* Takes over a back end, and does everything in wait(), on no other thread. Returns NULL without memory. */
struct io *workers_create_inline(struct io *back_end);

/* Blocks until every job has ended. */
void workers_drain(struct io *io);

struct job {
    struct list entry; /* Among those that are to run. */
    struct worker *worker;
    struct io *io; /* The worker's back end. */
    void (*run)(struct job *job);
};

/* For the owner's thread. The job goes to the worker that has the fewest, and runs soon. */
void job_start(struct job *job, struct io *io, void (*run)(struct job *job));

/* The worker's lock guards whatever the job shares with its owner. Hold it only to trade. */
void job_lock(struct job *job);
void job_unlock(struct job *job);

/* With that lock, on the owner's thread or the job's: has the job run again. */
void job_wake(struct job *job);

/* For the job, without that lock. The first has its owner take a turn. After the second it never runs. */
void job_report(struct job *job);
void job_end(struct job *job);
