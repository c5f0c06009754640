#include "node/program/cli/manage/interrupt.h"

#include <poll.h>
#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t has_come;

static void note_interrupt(int number) {
    (void)number;
    has_come = true;
}

bool interrupt_catch(struct failure *failure) {
    /* A second one ends the command in the usual way, even while it is stuck in a write. */
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};

    return (sigaction(SIGINT, &action, NULL) == 0 && sigaction(SIGTERM, &action, NULL) == 0) ||
           fail_errno(failure, "cannot catch Ctrl-C");
}

bool interrupt_has_come(void) {
    return has_come;
}

bool interrupt_pause(int milliseconds) {
    if (!has_come)
        (void)poll(NULL, 0, milliseconds); /* With no descriptors, only a signal can fail it. */
    return !has_come;
}
