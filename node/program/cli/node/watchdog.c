#include "node/program/cli/node/watchdog.h"

#include "node/program/base/files.h"
#include "node/program/base/log.h"
#include "transport/base/threads.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* An unfit node gets just over the grace of its processors. A fit one may be waiting for ZooKeeper. */
enum { UNFIT_STOP_TIMEOUT_S = 7, STOP_TIMEOUT_S = 45 };

static bool await_signal(struct watchdog *watchdog) {
    struct pollfd ready[] = {{.fd = watchdog->signals, .events = POLLIN},
                             {.fd = watchdog->end_fd, .events = POLLIN}};
    struct signalfd_siginfo caught;

    /* If the signals cannot be read, nothing could ever stop the node, so it stops now. */
    if (TEMP_FAILURE_RETRY(poll(ready, 2, -1)) > 0 && ready[1].revents != 0)
        return false;
    if (ready[0].revents == 0 || read(watchdog->signals, &caught, sizeof caught) != sizeof caught)
        caught.ssi_signo = SIGTERM;
    watchdog->signal_number = (int)caught.ssi_signo;
    (void)eventfd_write(watchdog->stop_fd, 1); /* One write cannot overflow it. */
    return true;
}

static void *run(void *argument) {
    struct watchdog *watchdog = argument;
    struct pollfd end = {.fd = watchdog->end_fd, .events = POLLIN};
    struct flowring_error cause = {""};

    if (!await_signal(watchdog))
        return NULL;
    for (int waited_s = 0; waited_s < (cause.message[0] != '\0' ? UNFIT_STOP_TIMEOUT_S : STOP_TIMEOUT_S);
         waited_s++) {
        mutex_lock(&watchdog->lock);
        if (watchdog->node != NULL && flowring_health_check(watchdog->node, &cause) == FLOWRING_OK)
            cause.message[0] = '\0';
        mutex_unlock(&watchdog->lock);
        if (TEMP_FAILURE_RETRY(poll(&end, 1, 1000)) > 0)
            return NULL;
    }
    log_error("the node cannot stop cleanly, and ends as if it were killed: %s",
              cause.message[0] != '\0' ? cause.message : "something that it waits for hangs");
    _exit(EXIT_FAILURE);
}

/* A blocked signal arrives even if it is ignored. */
bool watchdog_start(struct watchdog *watchdog, struct failure *failure) {
    struct sigaction hangup;
    sigset_t stops;

    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&stops, SIGHUP);
    watchdog->is_started = sigprocmask(SIG_BLOCK, &stops, NULL) == 0 &&
                           (watchdog->signals = signalfd(-1, &stops, SFD_CLOEXEC)) >= 0 &&
                           (watchdog->stop_fd = eventfd(0, EFD_CLOEXEC)) >= 0 &&
                           (watchdog->end_fd = eventfd(0, EFD_CLOEXEC)) >= 0 &&
                           (errno = pthread_create(&watchdog->thread, NULL, run, watchdog)) == 0;
    return watchdog->is_started || fail_errno(failure, "cannot catch signals");
}

void watchdog_watch(struct watchdog *watchdog, struct flowring_node *node) {
    mutex_lock(&watchdog->lock);
    watchdog->node = node;
    mutex_unlock(&watchdog->lock);
}

void watchdog_fini(struct watchdog *watchdog) {
    if (watchdog->is_started && eventfd_write(watchdog->end_fd, 1) == 0)
        pthread_join(watchdog->thread, NULL);
    close_fd(&watchdog->signals);
    close_fd(&watchdog->stop_fd);
    close_fd(&watchdog->end_fd);
}
