#include "node/library/core/monitor.h"

#include "transport/io/back_end.h"
#include "transport/io/linux.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct waiter {
    struct list link;
    struct wish wish;
    bool is_host;                    /* So a shutdown or a failure wakes it too. */
    const struct doorbell *doorbell; /* And so does an interruption of this, if there is one. */
    bool is_chosen;
    sem_t woken;
};

void monitor_init(struct monitor *monitor, struct runtime *runtime, struct journal *journal) {
    *monitor = (struct monitor){.lock = PTHREAD_MUTEX_INITIALIZER, .runtime = runtime, .journal = journal};
    list_init(&monitor->waiters);
    list_init(&monitor->doorbells);
}

void monitor_fini(struct monitor *monitor) {
    INVARIANT(pthread_mutex_destroy(&monitor->lock) == 0);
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

/* A holder that keeps it for long is at the disk, or has lost its processor. */
static void lock(struct monitor *monitor, bool may_yield) {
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
    INVARIANT(pthread_mutex_lock(&monitor->lock) == 0);
}

void monitor_lock(struct monitor *monitor) {
    lock(monitor, true);
}

void monitor_lock_on_waking(struct monitor *monitor) {
    lock(monitor, false);
    monitor->io_is_asleep = false;
}

/* ---- Doorbells ---- */

void doorbell_init(struct doorbell *doorbell) {
    *doorbell = (struct doorbell){.fd = -1};
    list_init(&doorbell->link);
}

void doorbell_fini(struct doorbell *doorbell) {
    list_remove(&doorbell->link);
    if (doorbell->fd >= 0)
        (void)close(doorbell->fd);
    encoder_fini(&doorbell->wishes);
}

int doorbell_fd(struct doorbell *doorbell) {
    if (doorbell->fd < 0)
        doorbell->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return doorbell->fd;
}

static struct wish *wishes_of(const struct doorbell *doorbell, size_t *count) {
    *count = doorbell->wishes.size / sizeof(struct wish);
    return (void *)doorbell->wishes.data;
}

/* Of two wishes that differ only in their number, the lower comes true first. */
static void arm(struct monitor *monitor, struct doorbell *doorbell, struct wish wish) {
    size_t count;
    struct wish *armed = wishes_of(doorbell, &count);
    for (size_t i = 0; i < count; i++) {
        if (armed[i].has_come_true == wish.has_come_true && armed[i].subject == wish.subject) {
            armed[i].number = MIN(armed[i].number, wish.number);
            return;
        }
    }
    encode_raw(&doorbell->wishes, &wish, sizeof wish);
    if (list_is_empty(&doorbell->link))
        list_append(&monitor->doorbells, &doorbell->link);
}

static bool should_ring(const struct doorbell *doorbell) {
    size_t count;
    const struct wish *armed = wishes_of(doorbell, &count);
    for (size_t i = 0; i < count; i++)
        if (armed[i].has_come_true(&armed[i]))
            return true;
    return doorbell->wishes.failed;
}

/* ---- Letting go ---- */

static bool is_interrupted(const struct doorbell *doorbell) {
    return doorbell != NULL && doorbell->is_interrupted;
}

static void choose_waiters(struct monitor *monitor, struct list *chosen) {
    list_init(chosen);
    LIST_EACH_SAFE (waiter, &monitor->waiters, struct waiter, link) {
        if ((waiter->is_host && has_ended(monitor)) || is_interrupted(waiter->doorbell) ||
            waiter->wish.has_come_true(&waiter->wish)) {
            waiter->is_chosen = true;
            list_remove(&waiter->link);
            list_append(chosen, &waiter->link);
        }
    }
    LIST_EACH_SAFE (doorbell, &monitor->doorbells, struct doorbell, link) {
        if (has_ended(monitor) || should_ring(doorbell)) {
            (void)eventfd_write(doorbell->fd, 1); /* It fails only if it is readable already. */
            encoder_reset(&doorbell->wishes);
            list_remove(&doorbell->link);
        }
    }
}

/* Waking comes after the unlock, or each would wake only to block on it. */
static void let_go(struct monitor *monitor, struct list *chosen, bool wakes_io) {
    INVARIANT(pthread_mutex_unlock(&monitor->lock) == 0);
    if (wakes_io)
        monitor->runtime->io->wake(monitor->runtime->io);
    LIST_EACH_SAFE (waiter, chosen, struct waiter, link)
        INVARIANT(sem_post(&waiter->woken) == 0);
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
    uint64_t deadline_ns = monitor->runtime->deadline_ns;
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

static void sleep_as(struct monitor *monitor, struct waiter *waiter, uint64_t deadline_ns) {
    INVARIANT(sem_init(&waiter->woken, 0, 0) == 0);
    list_append(&monitor->waiters, &waiter->link);
    uint64_t busy_until_ns = MIN(monitor->runtime->now_ns + POLL_NS, deadline_ns);
    monitor_unlock(monitor);
    bool was_posted = (monitor->polls && poll_for_post(&waiter->woken, busy_until_ns)) ||
                      await_post(&waiter->woken, deadline_ns);
    monitor_lock(monitor);

    if (!waiter->is_chosen)
        list_remove(&waiter->link);
    else if (!was_posted) /* The post is on its way, and must not land on a dead stack. */
        await_post(&waiter->woken, NEVER);
    INVARIANT(sem_destroy(&waiter->woken) == 0);
}

void monitor_sleep(struct monitor *monitor, struct wish wish, uint64_t deadline_ns) {
    sleep_as(monitor, &(struct waiter){.wish = wish}, deadline_ns);
}

static bool has_patience(struct patience *patience) {
    if (patience->timeout_ms <= 0) {
        patience->deadline_ns = NEVER;
        return patience->timeout_ms < 0;
    }
    uint64_t now_ns = linux_now_ns();
    if (patience->deadline_ns == 0)
        patience->deadline_ns = now_ns + (uint64_t)patience->timeout_ms * MILLISECOND_NS;
    return now_ns < patience->deadline_ns;
}

enum flowring_status monitor_await(struct monitor *monitor, struct wish wish, struct patience *patience,
                                   struct doorbell *doorbell, struct flowring_error *error) {
    while (!wish.has_come_true(&wish)) {
        if (has_ended(monitor))
            return monitor_check(monitor, error);
        if (patience->timeout_ms != 0 && is_interrupted(doorbell)) {
            doorbell->is_interrupted = false;
            patience->timeout_ms = 0;
        }
        if (!has_patience(patience)) {
            if (doorbell != NULL && doorbell->fd >= 0)
                arm(monitor, doorbell, wish);
            return FLOWRING_AGAIN;
        }
        sleep_as(monitor, &(struct waiter){.wish = wish, .is_host = true, .doorbell = doorbell},
                 patience->deadline_ns);
    }
    return FLOWRING_OK;
}
