/*
 * Takes the signals that stop a node, and ends the process if the stop cannot finish, as when a disk or a
 * mount hangs. That is no worse than a kill, which loses nothing.
 */
#pragma once

#include "node/program/base/failure.h"

#include <pthread.h>
#include <stdatomic.h>

/* Start it as WATCHDOG_INITIALIZER. */
struct watchdog {
    int signals;
    int stop_fd;              /* Readable from the first signal on. */
    atomic_int signal_number; /* The one that came, or 0. */
    int end_fd;
    pthread_t thread;
    bool is_started;

    pthread_mutex_t lock;
    struct flowring_node *node;
};

#define WATCHDOG_INITIALIZER \
    { .signals = -1, .stop_fd = -1, .end_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER }

/* Before any other thread starts, so that all inherit the mask. */
bool watchdog_start(struct watchdog *watchdog, struct failure *failure);

/* Lets it ask the node whether something hangs. Give NULL before closing that. */
void watchdog_watch(struct watchdog *watchdog, struct flowring_node *node);

void watchdog_fini(struct watchdog *watchdog);
