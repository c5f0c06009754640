/* The node's own threads, which leave every signal to the host. */
#pragma once

#include "node/library/core/monitor.h"

/* The flags are under the monitor that the thread works with. */
struct node_thread {
    pthread_t id;
    bool is_started;
    bool must_stop;
    bool has_launched; /* It is serving, or has failed to. */
    enum flowring_status launch_status;
    struct flowring_error launch_error;
};

enum flowring_status thread_start(struct node_thread *thread, void *(*run)(void *), void *argument,
                                  const char *name, struct flowring_error *error);
/* Also waits until it has launched. */
enum flowring_status thread_launch(struct node_thread *thread, struct monitor *monitor, void *(*run)(void *),
                                   void *argument, const char *name, struct flowring_error *error);
void thread_stop(struct node_thread *thread, struct monitor *monitor);

/*
 * For the thread that owns the monitor's ring, with the lock. Takes turns until the thread must stop or the
 * runtime fails, and holds the lock for each, but never while it is in the kernel.
 */
void thread_serve(struct node_thread *thread, struct monitor *monitor, void (*turn)(void *context),
                  void *context);
