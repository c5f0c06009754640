/* The ways to get one figure of one contender. */
#pragma once

#include "bench/peer.h"
#include "bench/trial_dir.h"
#include "node/program/base/child.h"

#include <math.h>

struct measurement {
    struct trial_plan plan; /* As the case and the contender have changed it. */
    const char *scratch;    /* A directory that lasts for the whole comparison, for what is slow to make. */
    uint64_t file_bytes;    /* Of the input of `flowring run` and `split`. */
    uint64_t backlog_bytes; /* For a restart. */
};

/* One that this machine cannot take succeeds with NAN, and leaves the reason in `error`. */
typedef bool measure_fn(const struct measurement *measurement, double *figure, struct flowring_error *error);

/* measure_trial.c: flowfiles a second, seconds of latency, or the share of time that the sender's lock is
 * held. */
measure_fn measure_rate, measure_p50, measure_p99, measure_lock_share;

/* The rate, or skipped where the back end that the plan names is forbidden. */
measure_fn measure_back_end_rate;

/* peer_*.c: what flowring is compared with. JetStream needs servers around each trial. */
extern const struct bench_peer peer_zeromq, peer_zeromq_copy, peer_tcp, peer_jetstream,
    peer_jetstream_replicated;
measure_fn measure_jetstream_rate;

/* measure_disk.c: the flowfiles a second that two journals could take, and the seconds of one small sync. */
measure_fn measure_disk_rate, measure_small_sync;

/* measure_calls.c: flowfiles for each system call, and the calls a second of the sender's I/O thread. */
measure_fn measure_flowfiles_per_call, measure_io_thread_calls;

/* measure_run.c and measure_restart.c: seconds. */
measure_fn measure_run, measure_split, measure_restart;

static inline struct long_text scratch_path(const struct measurement *measurement, const char *name) {
    return text_format("%s/%s", measurement->scratch, name);
}

/* Starts the program at argv[0] in a directory, and discards what it prints. */
bool start_quietly(struct child *child, const char *const *argv, const char *directory_path,
                   struct flowring_error *error);
