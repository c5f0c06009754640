/*
 * The C library's threads, clock and randomness, as the library sees them. The linker sends its calls here.
 */
#include "tests/sim/world/machine.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */

int __wrap_pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
    (void)attributes;
    *id = (pthread_t)fiber_start(this_machine(), run, argument);
    return 0;
}

int __wrap_pthread_join(pthread_t id, void **result) {
    (void)result;
    fiber_join((struct fiber *)id);
    return 0;
}

int __wrap_pthread_setname_np(pthread_t id, const char *name) {
    (void)id;
    (void)name;
    return 0;
}

/* ---- Locks, in the memory of the real ones, which starts as zeroes ---- */

struct lock {
    bool is_held;
    bool is_wanted;
};

/* A thread can lose its processor anywhere, but only between two locked stretches does that matter. */
int __wrap_pthread_mutex_lock(struct lock *lock) {
    if (roll_one_in(64))
        fiber_sleep(roll_magnitude(MICROSECOND_NS, MS(2)));
    while (lock->is_held) {
        lock->is_wanted = true;
        fiber_await(lock, NEVER);
    }
    lock->is_held = true;
    return 0;
}

int __wrap_pthread_mutex_unlock(struct lock *lock) {
    ASSERT(lock->is_held);
    if (lock->is_wanted)
        fiber_notify(lock, now_ns);
    *lock = (struct lock){false, false};
    return 0;
}

int __wrap_pthread_mutex_destroy(const struct lock *lock) {
    return lock->is_held ? EBUSY : 0;
}

int __wrap_sem_init(unsigned *count, int is_shared, unsigned value) {
    (void)is_shared;
    *count = value;
    return 0;
}

int __wrap_sem_destroy(const unsigned *count) {
    (void)count;
    return 0;
}

int __wrap_sem_post(unsigned *count) {
    ++*count;
    fiber_notify(count, now_ns);
    return 0;
}

static int count_down(unsigned *count, uint64_t deadline_ns) {
    if (*count == 0)
        fiber_await(count, deadline_ns);
    if (*count == 0) {
        errno = ETIMEDOUT;
        return -1;
    }
    --*count;
    return 0;
}

int __wrap_sem_wait(unsigned *count) {
    return count_down(count, NEVER);
}

int __wrap_sem_clockwait(unsigned *count, clockid_t clock, const struct timespec *deadline) {
    (void)clock;
    return count_down(count, (uint64_t)deadline->tv_sec * SECOND_NS + (uint64_t)deadline->tv_nsec);
}

/* ---- Time and chance ---- */

int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
    (void)clock;
    *time = (struct timespec){(time_t)(now_ns / SECOND_NS), (long)(now_ns % SECOND_NS)};
    return 0;
}

int __wrap_getentropy(void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)roll();
    return 0;
}

/* NOLINTEND(bugprone-reserved-identifier) */
