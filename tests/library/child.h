/* Forked children, for nodes that are to be killed. */
#pragma once

#include "tests/library/fixture.h"

#include <sys/types.h>

/*
 * Starts the node in a child and runs `life` there, which ends by being killed. No node may be running
 * in the test itself, because the child would inherit its locks without its threads.
 */
pid_t child_start(struct node *node, void (*life)(struct node *node));

/* Like child_start(), but the child first waits for SIGCONT, so that other nodes can start before it. */
pid_t child_start_later(struct node *node, void (*life)(struct node *node));

/* Fails unless the child dies of SIGKILL. */
void child_await_death(pid_t child);
void child_kill(pid_t child);

/* Returns once all its threads have stopped. */
void child_freeze(pid_t child);

/* Runs `life` in a child that is killed the moment it returns, and waits for that. */
void live_and_be_killed(struct node *node, void (*life)(struct node *node));

_Noreturn void die_now(void);
bool running_as_child(void);

/* Zeroed memory that the test shares with its later children. It lasts until the test ends. */
void *shared_memory(size_t size);
