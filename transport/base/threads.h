#pragma once

#include "transport/base/basics.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

/* Starts a thread that leaves every signal to the host. Returns 0 or an errno. */
static inline int thread_spawn(pthread_t *thread, void *(*run)(void *), void *argument, const char *name) {
    sigset_t all;
    sigset_t hosts;
    ASSERT(sigfillset(&all) == 0 && pthread_sigmask(SIG_SETMASK, &all, &hosts) == 0);
    int code = pthread_create(thread, NULL, run, argument);
    ASSERT(pthread_sigmask(SIG_SETMASK, &hosts, NULL) == 0);
    if (code == 0)
        (void)pthread_setname_np(*thread, name); /* Only for top and perf. */
    return code;
}

static inline void mutex_lock(pthread_mutex_t *mutex) {
    ASSERT(pthread_mutex_lock(mutex) == 0);
}

static inline void mutex_unlock(pthread_mutex_t *mutex) {
    ASSERT(pthread_mutex_unlock(mutex) == 0);
}

static inline void semaphore_await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) /* Only a signal interrupts it. */
        continue;
}
