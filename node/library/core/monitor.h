/*
 * The node's one lock, and the ways to wait under it.
 *
 * Nobody signals. A waiter leaves a condition, and whoever lets go of the lock looks which conditions have
 * come true, so no change of state can forget a wake-up. The lock is taken per batch, never per flowfile.
 *
 * Whoever leaves work for the I/O thread wakes it. Where that work needs no system call, as in memory mode on
 * shared memory, waking would cost more than the work, so the caller takes the turn itself, as a guest.
 * For the same reason a consumer that waits is woken by the sender directly, as the lookout.
 */
#pragma once

#include "transport/journal/journal.h"

/* A predicate, evaluated under the lock. Its subject must outlast the waiter or the notifier. */
struct condition {
    bool (*holds)(const struct condition *condition);
    void *subject;
    uint64_t number;
};

bool flag_is_set(const struct condition *condition); /* The subject is a bool. */

/* A descriptor that becomes readable when any of its conditions holds, which disarms them all. */
struct notifier {
    struct list entry;
    int fd; /* Negative until the host asks for it. */
    ARRAY(struct condition) conditions;
    bool lacked_memory; /* A condition could not be kept, so it becomes readable at once. */
    bool is_taking;     /* Its owner waits for flowfiles, so it is the one to wake when a link brings some. */
    bool is_interrupted; /* Ends its owner's current or next wait, like a timeout. */
};

/* A caller's timeout, across all the waits of one call. The clock is read only if there is one. */
struct timeout {
    int timeout_ms;
    uint64_t deadline_ns;
};

struct monitor {
    pthread_mutex_t lock;
    uint64_t locked_ns;
    struct runtime *runtime;
    struct journal *journal; /* May be NULL. */
    struct list waiters;
    struct list notifiers; /* Those that are armed. */
    atomic_bool polls;     /* Waiters spin while the node is busy, so that nobody has to wake them. */
    bool io_is_asleep;
    uint64_t io_deadline_ns;           /* Until when. */
    void (*guest_turn)(void *context); /* NULL if only the I/O thread may take one. */
    void *guest_context;
    bool has_lookout;
    bool is_shut_down;
};

void monitor_init(struct monitor *monitor, struct runtime *runtime, struct journal *journal);
void monitor_fini(struct monitor *monitor);

void monitor_lock(struct monitor *monitor);

/* Also wakes the I/O thread, if there is now work for it. */
void monitor_unlock(struct monitor *monitor);

/* The same for a holder that has only looked, and so has made no condition come true. */
void monitor_unlock_unchanged(struct monitor *monitor);

/* For the I/O thread. The first returns until when it may sleep. */
uint64_t monitor_unlock_to_sleep(struct monitor *monitor);
void monitor_lock_on_waking(struct monitor *monitor);

/* Sleeps without the lock until the condition holds, or the deadline. For the node's own threads. */
void monitor_sleep(struct monitor *monitor, struct condition condition, uint64_t deadline_ns);
void monitor_sleep_until_set(struct monitor *monitor, bool *flag);

/* FLOWRING_OK while the node is neither shut down nor stopped by a failure. */
enum flowring_status monitor_check(const struct monitor *monitor, struct flowring_error *error);

/* For the host's threads. Answers FLOWRING_AGAIN when it times out, and arms the notifier, if any. */
enum flowring_status monitor_await(struct monitor *monitor, struct condition condition,
                                   struct timeout *timeout, struct notifier *notifier,
                                   struct flowring_error *error);

void notifier_init(struct notifier *notifier);
void notifier_fini(struct notifier *notifier); /* Under the lock. */
int notifier_fd(struct notifier *notifier);
