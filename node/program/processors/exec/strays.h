/*
 * Ends what a command has left running. That is whatever is in its session, or has its tag in its
 * environment, so neither a session of its own nor an empty environment lets a child get away.
 *
 * A node that is killed can end nothing, so each processor has a janitor: this program, started once more,
 * which is told of each command and waits for the node's end of a socket to close.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define JANITOR_NAME "flowring-janitor"

/* Start it as {.channel = -1}. */
struct janitor {
    pid_t pid;
    int channel;
    char tag[sizeof "FLOWRING_TAG=" + 16]; /* A whole variable, for the environment. */
};

/* Starts one, unless it still runs. Sets errno if it fails. */
bool janitor_ready(struct janitor *janitor);

/* Names the session of the command that runs now, or with 0 none. */
void janitor_tell(const struct janitor *janitor, pid_t leader);
void janitor_stop(struct janitor *janitor);

/* For a process whose argv[0] is JANITOR_NAME. */
_Noreturn void janitor_main(const char *tag);

/*
 * Sends a signal, which may be 0, to each but the leader, and returns whether there was any. The leader must
 * not have been reaped. For one that is young, only the processes that were started after it are looked at.
 */
bool strays_signal(const char *tag, pid_t leader, bool is_young, int number);
void strays_kill(const char *tag, pid_t leader, bool is_young);
