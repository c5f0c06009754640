#include "node/library/core/monitor.h"

#include "transport/io/linux.h"
#include "transport/io/workers.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { GUEST_TURN_COUNT_MAX = 3 }; /* It has work of its own to go back to. */

struct waiter {
    struct list entry;
    struct condition condition;
    bool is_host;                    /* A host's thread is also woken by a shutdown or a failure. */
    const struct notifier *notifier; /* If not NULL, interrupting it wakes the waiter. */
    bool is_chosen;
    atomic_bool is_on_lookout; /* So it sleeps on that eventfd instead. */
    sem_t woken;
};

void monitor_init(struct monitor *monitor, struct runtime *runtime, struct journal *journal) {
    *monitor = (struct monitor){.lock = PTHREAD_MUTEX_INITIALIZER, .runtime = runtime, .journal = journal};
    list_init(&monitor->waiters);
    list_init(&monitor->notifiers);
}

void monitor_fini(struct monitor *monitor) {
    ASSERT(pthread_mutex_destroy(&monitor->lock) == 0);
}

static bool has_ended(const struct monitor *monitor) {
    return monitor->is_shut_down || monitor->runtime->failure != FLOWRING_OK;
}

enum flowring_status monitor_check(const struct monitor *monitor, struct flowring_error *error) {
    if (monitor->runtime->failure != FLOWRING_OK)
        return runtime_check(monitor->runtime, error);
    return monitor->is_shut_down ? FAIL(error, FLOWRING_CLOSED, "the node is shutting down") : FLOWRING_OK;
}

/* ---- Taking it ---- */

/* Polling ends after POLL_NS: a holder that slow is at the disk, or has lost its processor. */
static void acquire(struct monitor *monitor, bool may_yield) {
    for (uint64_t end_ns = 0; monitor->polls;) {
        if (pthread_mutex_trylock(&monitor->lock) == 0)
            return;
        uint64_t now_ns = linux_now_ns();
        end_ns = end_ns == 0 ? now_ns + POLL_NS : end_ns;
        if (now_ns >= end_ns)
            break;
        if (may_yield)
            (void)sched_yield(); /* It cannot fail on Linux. */
    }
    ASSERT(pthread_mutex_lock(&monitor->lock) == 0);
}

static void lock(struct monitor *monitor, bool may_yield) {
    acquire(monitor, may_yield);
    monitor->locked_ns = linux_now_ns();
}

void monitor_lock(struct monitor *monitor) {
    lock(monitor, true);
}

void monitor_lock_on_waking(struct monitor *monitor) {
    lock(monitor, false);
    monitor->io_is_asleep = false;
}

/* ---- Notifiers ---- */

void notifier_init(struct notifier *notifier) {
    *notifier = (struct notifier){.fd = -1};
    list_init(&notifier->entry);
}

void notifier_fini(struct notifier *notifier) {
    list_remove(&notifier->entry);
    if (notifier->fd >= 0)
        (void)close(notifier->fd);
    ARRAY_FINI(&notifier->conditions);
}

int notifier_fd(struct notifier *notifier) {
    if (notifier->fd < 0)
        notifier->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return notifier->fd;
}

/* Of two conditions that differ only in their number, the lower holds first. */
static void arm(struct monitor *monitor, struct notifier *notifier, struct condition condition) {
    ARRAY_EACH (armed, &notifier->conditions) {
        if (armed->holds == condition.holds && armed->subject == condition.subject) {
            armed->number = MIN(armed->number, condition.number);
            return;
        }
    }
    notifier->lacked_memory |= !ARRAY_APPEND(&notifier->conditions, condition);
    if (list_is_empty(&notifier->entry))
        list_append(&monitor->notifiers, &notifier->entry);
}

static bool should_notify(const struct notifier *notifier) {
    ARRAY_EACH (armed, &notifier->conditions)
        if (armed->holds(armed))
            return true;
    return notifier->lacked_memory;
}

/* ---- Letting go ---- */

static bool is_interrupted(const struct notifier *notifier) {
    return notifier != NULL && notifier->is_interrupted;
}

static void choose_waiters(struct monitor *monitor, struct list *chosen) {
    list_init(chosen);
    LIST_EACH_SAFE (waiter, &monitor->waiters, struct waiter, entry) {
        if ((waiter->is_host && has_ended(monitor)) || is_interrupted(waiter->notifier) ||
            waiter->condition.holds(&waiter->condition)) {
            waiter->is_chosen = true;
            list_remove(&waiter->entry);
            list_append(chosen, &waiter->entry);
        }
    }
    LIST_EACH_SAFE (notifier, &monitor->notifiers, struct notifier, entry) {
        if (has_ended(monitor) || should_notify(notifier)) {
            (void)eventfd_write(notifier->fd, 1); /* It fails only if it is readable already. */
            notifier->conditions.count = 0;
            notifier->lacked_memory = false;
            list_remove(&notifier->entry);
        }
    }
}

/* Waking comes after the unlock, or each would wake only to block on it. */
static void release(struct monitor *monitor, struct list *chosen, bool wakes_io) {
    monitor->runtime->counters.lock_held_nanoseconds += linux_now_ns() - monitor->locked_ns;
    ASSERT(pthread_mutex_unlock(&monitor->lock) == 0);
    if (wakes_io)
        monitor->runtime->io->wake(monitor->runtime->io);
    LIST_EACH_SAFE (waiter, chosen, struct waiter, entry) {
        if (waiter->is_on_lookout) /* It fails only if it is readable already. */
            (void)eventfd_write(workers_lookout_fd(monitor->runtime->io), 1);
        ASSERT(sem_post(&waiter->woken) == 0);
    }
}

/* Returns when the next turn is due, or NEVER if the I/O thread will be up by then. */
static uint64_t take_turn_as_guest(struct monitor *monitor) {
    struct runtime *runtime = monitor->runtime;
    struct list chosen;
    monitor_lock(monitor);
    runtime->now_ns = monitor->locked_ns;
    runtime->deadline_ns = NEVER;
    if (monitor->guest_turn != NULL && runtime->failure == FLOWRING_OK)
        monitor->guest_turn(monitor->guest_context);
    else
        runtime_wake(runtime);
    choose_waiters(monitor, &chosen);
    monitor->io_is_asleep = runtime->deadline_ns >= monitor->io_deadline_ns;
    uint64_t due_ns = monitor->io_is_asleep ? NEVER : runtime->deadline_ns;
    release(monitor, &chosen, false);
    return due_ns;
}

/* Returns whether the I/O thread can sleep on. */
static bool stand_in(struct monitor *monitor) {
    struct io *io = monitor->runtime->io;
    if (!workers_admit_guest(io))
        return false;
    (void)workers_run_as_guest(io);
    uint64_t due_ns = 0;
    for (int count = 0; due_ns == 0 && count < GUEST_TURN_COUNT_MAX; count++) {
        due_ns = take_turn_as_guest(monitor);
        if (workers_run_as_guest(io))
            due_ns = 0;
    }
    return !workers_dismiss_guest(io) && due_ns == NEVER;
}

static void let_go(struct monitor *monitor, struct list *chosen, bool has_work_for_io) {
    bool may_stand_in = has_work_for_io && monitor->guest_turn != NULL;
    release(monitor, chosen, has_work_for_io && !may_stand_in);
    if (may_stand_in && !stand_in(monitor))
        monitor->runtime->io->wake(monitor->runtime->io);
}

static bool must_wake_io(struct monitor *monitor) {
    bool wakes_io =
        monitor->io_is_asleep && (monitor->runtime->deadline_ns == 0 ||
                                  (monitor->journal != NULL && journal_wants_step(monitor->journal)));
    monitor->io_is_asleep &= !wakes_io;
    return wakes_io;
}

void monitor_unlock(struct monitor *monitor) {
    struct list chosen;
    choose_waiters(monitor, &chosen);
    let_go(monitor, &chosen, must_wake_io(monitor));
}

void monitor_unlock_unchanged(struct monitor *monitor) {
    struct list nobody;
    list_init(&nobody);
    let_go(monitor, &nobody, must_wake_io(monitor));
}

uint64_t monitor_unlock_to_sleep(struct monitor *monitor) {
    struct list chosen;
    choose_waiters(monitor, &chosen);
    uint64_t deadline_ns = monitor->io_deadline_ns = monitor->runtime->deadline_ns;
    monitor->io_is_asleep = deadline_ns != 0;
    let_go(monitor, &chosen, false);
    return deadline_ns;
}

/* ---- Waiting ---- */

static bool await_post(sem_t *semaphore, uint64_t deadline_ns) {
    struct timespec deadline = {(time_t)(deadline_ns / SECOND_NS), (long)(deadline_ns % SECOND_NS)};
    int result;
    do
        result =
            deadline_ns == NEVER ? sem_wait(semaphore) : sem_clockwait(semaphore, CLOCK_MONOTONIC, &deadline);
    while (result < 0 && errno == EINTR);
    return result == 0;
}

static bool poll_for_post(sem_t *semaphore, uint64_t deadline_ns) {
    while (linux_now_ns() < deadline_ns) {
        if (sem_trywait(semaphore) == 0)
            return true;
        (void)sched_yield();
    }
    return false;
}

/* The links may have told their peers to wake the lookout, so somebody must look again when it leaves. */
static void keep_lookout(struct monitor *monitor, struct waiter *waiter, uint64_t deadline_ns) {
    struct io *io = monitor->runtime->io;
    struct pollfd bell = {.fd = workers_lookout_fd(io), .events = POLLIN};
    workers_set_lookout(io, true);
    if (workers_admit_guest(io) && workers_dismiss_guest(io) && !stand_in(monitor))
        io->wake(io);
    struct timespec left = linux_time_until(deadline_ns);
    /* However it ends, the caller looks. */
    if (ppoll(&bell, 1, deadline_ns == NEVER ? NULL : &left, NULL) > 0)
        (void)eventfd_read(bell.fd, &(eventfd_t){0});
    waiter->is_on_lookout = false;
    workers_set_lookout(io, false);
    if (!stand_in(monitor))
        io->wake(io);
}

static bool may_keep_lookout(const struct monitor *monitor, const struct waiter *waiter) {
    return monitor->guest_turn != NULL && !monitor->has_lookout && waiter->notifier != NULL &&
           waiter->notifier->is_taking && workers_lookout_fd(monitor->runtime->io) >= 0;
}

static void sleep_as(struct monitor *monitor, struct waiter *waiter, uint64_t deadline_ns) {
    ASSERT(sem_init(&waiter->woken, 0, 0) == 0);
    list_append(&monitor->waiters, &waiter->entry);
    uint64_t busy_until_ns = MIN(monitor->runtime->now_ns + POLL_NS, deadline_ns);
    bool is_lookout = may_keep_lookout(monitor, waiter);
    waiter->is_on_lookout = is_lookout;
    monitor->has_lookout |= is_lookout;
    monitor_unlock(monitor);
    bool was_posted = false;
    if (is_lookout)
        keep_lookout(monitor, waiter, deadline_ns);
    else
        was_posted = (monitor->polls && poll_for_post(&waiter->woken, busy_until_ns)) ||
                     await_post(&waiter->woken, deadline_ns);
    monitor_lock(monitor);
    monitor->has_lookout &= !is_lookout;

    if (!waiter->is_chosen)
        list_remove(&waiter->entry);
    else if (!was_posted) /* The post is on its way, and must not land on a dead stack. */
        await_post(&waiter->woken, NEVER);
    ASSERT(sem_destroy(&waiter->woken) == 0);
}

void monitor_sleep(struct monitor *monitor, struct condition condition, uint64_t deadline_ns) {
    sleep_as(monitor, &(struct waiter){.condition = condition}, deadline_ns);
}

bool flag_is_set(const struct condition *condition) {
    return *(const bool *)condition->subject;
}

void monitor_sleep_until_set(struct monitor *monitor, bool *flag) {
    while (!*flag)
        monitor_sleep(monitor, (struct condition){flag_is_set, flag, 0}, NEVER);
}

static bool has_time_left(struct timeout *timeout) {
    if (timeout->timeout_ms <= 0) {
        timeout->deadline_ns = NEVER;
        return timeout->timeout_ms < 0;
    }
    uint64_t now_ns = linux_now_ns();
    if (timeout->deadline_ns == 0)
        timeout->deadline_ns = now_ns + (uint64_t)timeout->timeout_ms * MILLISECOND_NS;
    return now_ns < timeout->deadline_ns;
}

enum flowring_status monitor_await(struct monitor *monitor, struct condition condition,
                                   struct timeout *timeout, struct notifier *notifier,
                                   struct flowring_error *error) {
    while (!condition.holds(&condition)) {
        if (has_ended(monitor))
            return monitor_check(monitor, error);
        if (timeout->timeout_ms != 0 && is_interrupted(notifier)) {
            notifier->is_interrupted = false;
            timeout->timeout_ms = 0;
        }
        if (!has_time_left(timeout)) {
            if (notifier != NULL && notifier->fd >= 0)
                arm(monitor, notifier, condition);
            return FLOWRING_AGAIN;
        }
        sleep_as(monitor, &(struct waiter){.condition = condition, .is_host = true, .notifier = notifier},
                 timeout->deadline_ns);
    }
    return FLOWRING_OK;
}
