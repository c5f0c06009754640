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
 * With further workers, jobs on sockets go to those, and large computations to the pool.
 *
 * While the owner's thread sleeps, another may stand in for it as a *guest*, which saves waking it. A guest
 * runs only the jobs that work in memory, and whatever needs the kernel is left for the owner's thread.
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

/* Like wait(), and meanwhile guests may come. This and the next three are called without the owner's lock. */
int workers_wait_for_guests(struct io *io, uint64_t deadline_ns);

/* Fails unless the owner's thread sleeps in that call, and watches a job. */
bool workers_admit_guest(struct io *io);

/* In place of wait(). Returns whether a turn is due. */
bool workers_run_as_guest(struct io *io);

/* Returns whether the owner's thread must now be woken. */
bool workers_dismiss_guest(struct io *io);

/*
 * A thread that waits for what the watched jobs bring can be woken in place of the owner's, by an eventfd,
 * and then comes as a guest. There is one such *lookout* at a time. The jobs heed a change once they have
 * looked.
 */
void workers_set_lookout(struct io *io, bool has_lookout);
int workers_lookout_fd(struct io *io); /* Negative until a job has asked for it. */

struct job {
    struct list entry; /* Among those that are to run. */
    struct worker *worker;
    struct io *io; /* The worker's back end. */
    void (*run)(struct job *job);

    bool admits_guest; /* Under the worker's lock. It can run without a request to its back end. */
    struct list watch_entry;
    bool (*look)(struct job *job, bool will_sleep);
};

/*
 * For the owner. The job runs soon, on the owner's thread if it is light, or else on the least busy worker.
 */
void job_start(struct job *job, struct io *io, void (*run)(struct job *job), bool is_light);

/* The worker's lock guards whatever the job shares with its owner. Hold it only to trade. */
void job_lock(struct job *job);
void job_unlock(struct job *job);

/* With that lock, on the owner's thread or the job's: has the job run again. */
void job_wake(struct job *job);

/*
 * For a job whose work arrives in memory, where the kernel does not see it. Its worker asks `look` whether
 * there is any, before and after each sleep. Told that it will sleep, the job first arranges to be woken, so
 * a worker that is busy costs nobody a system call. NULL ends that.
 */
void job_watch(struct job *job, bool (*look)(struct job *job, bool will_sleep));

/* For a job on the owner's thread. The first returns the lookout's eventfd, or a negated errno. */
int job_lookout_fd(struct job *job);
bool job_has_lookout(const struct job *job);

/*
 * For a job that would rather wait than end. It may, unless the workers are drained, and then it runs again.
 */
bool job_may_linger(struct job *job);

/* For the job, without that lock. The first has its owner take a turn. After the second it never runs. */
void job_report(struct job *job);
void job_end(struct job *job);
