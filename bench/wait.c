#include "bench/wait.h"

#include "transport/base/error.h"

#include <errno.h>
#include <signal.h>

static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP, 0};

static void mask_interrupts(int how) {
    struct sigaction action;
    sigset_t set;

    /* An ignored signal would become pending once blocked, and so defeat nohup. */
    sigemptyset(&set);
    for (const int *number = interrupts; *number != 0; number++)
        if (sigaction(*number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, *number);
    ASSERT(pthread_sigmask(how, &set, NULL) == 0);
}

void interrupts_hold(void) {
    mask_interrupts(SIG_BLOCK);
}

void interrupts_release(void) {
    mask_interrupts(SIG_UNBLOCK);
}

bool interrupted(void) {
    sigset_t pending;

    if (sigpending(&pending) != 0)
        return false;
    for (const int *number = interrupts; *number != 0; number++)
        if (sigismember(&pending, *number) == 1)
            return true;
    return false;
}

bool poll_until(struct pollfd *fds, size_t count, uint64_t deadline_ns, struct flowring_error *error) {
    while (!interrupted()) {
        uint64_t now = monotonic_ns();
        uint64_t left_ns = deadline_ns > now ? deadline_ns - now : 0;
        struct timespec timeout = {.tv_nsec = (long)MIN(left_ns, TICK_NS)};
        long ready = TEMP_FAILURE_RETRY(ppoll(fds, count, &timeout, NULL));
        if (ready < 0)
            return FAIL(error, false, "cannot poll: %s", strerror(errno));
        if (ready > 0 || left_ns <= TICK_NS)
            return true;
    }
    return FAIL(error, false, "interrupted");
}
