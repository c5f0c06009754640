/* A forked child that dies with its parent, and a channel of whole messages between the two. */
#pragma once

#include "node/program/base/format.h"

#include <sys/types.h>

struct child {
    pid_t pid;   /* 0 once it has been reaped. */
    int channel; /* The parent's end, which can be polled. It reads as closed when the child has gone. */
};

/* Runs in the child. Its result is the exit status. */
typedef int child_main(int channel, void *context);

/*
 * Forks, so call it from the main thread while that is the only one. The child ignores the terminal's
 * Ctrl-C and hangup, which are for the parent to act on. Returns false with errno set.
 */
bool child_start(struct child *child, child_main *run, void *context);

/*
 * Like child_start(), but runs the program at the path argv[0] in `directory`, printing to `output`. The main
 * thread may call it at any time. There is no channel: SIGTERM asks this child to stop.
 */
bool child_execute(struct child *child, const char *const *argv, int directory, int output);

/* Reaps the child if it has ended, without waiting. */
bool child_reap(struct child *child, int *wait_status);

/*
 * Closes the channel, which asks the child to stop, and kills it if it has not after `grace_ms`. Returns
 * its wait status. A child that was never started, or is already reaped, gives 0.
 */
int child_stop(struct child *child, int grace_ms);

/* Only closes the channel, so that several children can wind down at once before child_stop(). */
void child_ask_to_stop(const struct child *child);

/* For a message: "exited with status 3", "was killed by signal 9 (Killed)". */
struct long_text child_fate(int wait_status);

enum channel_result { CHANNEL_MESSAGE, CHANNEL_TIMEOUT, CHANNEL_CLOSED };

/* Sends one message of up to 64 KiB, from any thread. Returns false if the other end has gone. */
bool channel_send(int channel, const void *message, size_t size);

/* Receives one message into `size` bytes, and zeroes what it leaves of them. A timeout of -1 is none. */
enum channel_result channel_receive(int channel, void *message, size_t size, int timeout_ms);
