#include "node/program/processors/exec/command.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/processors/exec/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TERMINATE_GRACE_MS = 500, READ_BYTES = 64 * 1024 };

enum { OWN_END, ITS_END };

/* What joins the node to a command while that runs. */
struct plumbing {
    int input[2]; /* Unused if the input is a file. */
    int output[2];
    struct relay relay;
    struct flowring_slice unsent;
};

static size_t count_texts(const char *const *texts) {
    size_t count = 0;
    while (texts[count] != NULL)
        count++;
    return count;
}

static bool is_overridden(const char *variable, const char *const *overrides) {
    for (; *overrides != NULL; overrides++)
        if (strncmp(variable, *overrides, strcspn(*overrides, "=") + 1) == 0)
            return true;
    return false;
}

static const char **make_environment(const char *const *variables) {
    const char *const *inherited = (const char *const *)environ;
    size_t count = count_texts(variables);
    const char **environment = calloc(count + count_texts(inherited) + 1, sizeof *environment);

    if (environment == NULL)
        return NULL;
    memcpy(environment, variables, count * sizeof *environment);
    for (; *inherited != NULL; inherited++)
        if (!is_overridden(*inherited, variables))
            environment[count++] = *inherited;
    return environment;
}

/* Runs between fork() and exec in a process that had threads, so it may neither allocate nor lock. */
static _Noreturn void become(const struct command *command, const char **environment, pid_t parent,
                             bool isolates, const struct plumbing *plumbing) {
    int input = command->input >= 0 ? command->input : plumbing->input[ITS_END];
    int errors = plumbing->relay.writer;
    sigset_t none;
    static const int ignored_here[] = {SIGPIPE, SIGXFSZ, SIGINT, SIGHUP};

    /* A session of its own can be signalled as a whole, and can never hang reading from the terminal. */
    bool ready = setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
                 dup2(input, STDIN_FILENO) >= 0 && dup2(plumbing->output[ITS_END], STDOUT_FILENO) >= 0 &&
                 (errors < 0 || dup2(errors, STDERR_FILENO) >= 0);
    for (size_t index = 0; index < COUNT_OF(ignored_here); index++)
        ready = ready && signal(ignored_here[index], SIG_DFL) != SIG_ERR;
    ready = ready && sigemptyset(&none) == 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0;
    /* Not every library opens its sockets close-on-exec. */
    if (ready && (!isolates || close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0))
        execvpe(command->argv[0], (char *const *)command->argv, (char *const *)environment);
    _exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static void signal_session(pid_t leader, int number) {
    if (kill(-leader, number) != 0)
        kill(leader, number); /* It has not made its session yet. */
}

/* A command need not read its input. */
static bool feed_some(const struct command *command, struct plumbing *plumbing, bool *is_fed) {
    struct flowring_slice *unsent = &plumbing->unsent;

    if (unsent->size == 0 && !command->feed(command->context, unsent))
        return false;
    ssize_t size = send(plumbing->input[OWN_END], unsent->data, unsent->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size > 0)
        *unsent = (struct flowring_slice){(const char *)unsent->data + size, unsent->size - (size_t)size};
    else if (size == 0 || errno == EPIPE || errno == ECONNRESET)
        *is_fed = true;
    else if (errno != EAGAIN && errno != EINTR)
        return false;
    return !*is_fed || shutdown(plumbing->input[OWN_END], SHUT_WR) == 0;
}

/* Reads only what is there now: whatever the command left running may never stop printing. */
static bool collect_some(const struct command *command, const struct plumbing *plumbing) {
    char bytes[READ_BYTES];
    int left;

    if (ioctl(plumbing->output[OWN_END], FIONREAD, &left) != 0)
        return false;
    for (ssize_t size; left > 0; left -= (int)size) {
        size = TEMP_FAILURE_RETRY(read(plumbing->output[OWN_END], bytes, MIN(sizeof bytes, (size_t)left)));
        if (size <= 0 || !command->collect(command->context, (struct flowring_slice){bytes, (size_t)size}))
            return false;
    }
    return true;
}

static bool await_end(struct processor *processor, const struct command *command, int pid_fd,
                      struct plumbing *plumbing) {
    enum { STOP, END, ERRORS, OUTPUT, INPUT, WATCHED_COUNT };
    uint64_t due_ns = command->timeout_ns > 0 ? monotonic_ns() + command->timeout_ns : UINT64_MAX;
    bool is_fed = command->input >= 0;

    for (int wait_ms; (wait_ms = timeout_until(due_ns, monotonic_ns())) > 0;) {
        struct pollfd watched[] = {[STOP] = {processor->stop_fd, POLLIN, 0},
                                   [END] = {pid_fd, POLLIN, 0},
                                   [ERRORS] = {plumbing->relay.reader, POLLIN, 0},
                                   [OUTPUT] = {plumbing->output[OWN_END], POLLIN, 0},
                                   [INPUT] = {is_fed ? -1 : plumbing->input[OWN_END], POLLOUT, 0}};
        bool is_well = TEMP_FAILURE_RETRY(poll(watched, WATCHED_COUNT, wait_ms)) >= 0;
        uint64_t woken_ns = monotonic_ns();
        is_well = is_well && watched[STOP].revents == 0 && collect_some(command, plumbing) &&
                  (watched[INPUT].revents == 0 || feed_some(command, plumbing, &is_fed));
        if (!is_well)
            return !processor_is_stopping(processor) && !processor->deposed &&
                   fail_errno(&processor->failure, "cannot talk to %s", command->argv[0]);
        if (watched[END].revents != 0)
            return true;
        if (watched[ERRORS].revents != 0)
            relay_pass_on(&plumbing->relay);
        uint64_t spent_ns = monotonic_ns() - woken_ns;
        if (command->timeout_ns > 0 && spent_ns > PROCESSOR_TICK_MS * MILLISECOND_NS)
            due_ns += spent_ns;
    }
    return fail(&processor->failure,
                "%s ran past its timeout and was ended; raise timeout if it needs longer", command->argv[0]);
}

static bool run(struct processor *processor, const struct command *command, struct plumbing *plumbing,
                int *wait_status) {
    const char **environment = make_environment(command->variables);
    pid_t parent = getpid();
    pid_t pid = environment != NULL ? fork() : -1;

    if (pid == 0)
        become(command, environment, parent, processor->host->is_long_running, plumbing);
    free(environment);
    if (pid < 0)
        return fail_errno(&processor->failure, "cannot start %s", command->argv[0]);

    struct pollfd end = {.fd = pidfd_open(pid, 0), .events = POLLIN};
    if (end.fd < 0)
        fail_errno(&processor->failure, "cannot watch %s", command->argv[0]);
    atomic_store(&processor->running_command, true);
    bool ended = end.fd >= 0 && await_end(processor, command, end.fd, plumbing);
    atomic_store(&processor->running_command, false);
    if (!ended) {
        signal_session(pid, SIGTERM);
        (void)poll(&end, 1, TERMINATE_GRACE_MS); /* Its children are killed even if it has ended. */
        signal_session(pid, SIGKILL);
    }
    close_fd(&end.fd);
    if (TEMP_FAILURE_RETRY(waitpid(pid, wait_status, 0)) < 0)
        return fail_errno(&processor->failure, "cannot wait for %s", command->argv[0]);
    return ended;
}

/*
 * Through a pipe, a node's death would look like the end of the input. A socket that dies with a byte unread
 * gives its reader an error instead.
 */
static bool open_input(int ends[2]) {
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 && write(ends[ITS_END], "", 1) == 1;
}

/* On a node, standard error goes through the relay: the log keeps its form, and is not flooded. */
bool command_run(struct processor *processor, const struct command *command, int *wait_status) {
    struct plumbing plumbing = {.input = {-1, -1},
                                .output = {-1, -1},
                                .relay = {.name = processor->name, .reader = -1, .writer = -1}};
    bool is_plumbed = pipe2(plumbing.output, O_CLOEXEC) == 0 &&
                      (command->input >= 0 || open_input(plumbing.input)) &&
                      (!processor->host->is_long_running || relay_open(&plumbing.relay));
    bool ended = is_plumbed ? run(processor, command, &plumbing, wait_status)
                            : fail_errno(&processor->failure, "cannot start %s", command->argv[0]);

    relay_close(&plumbing.relay);
    for (int end = OWN_END; end <= ITS_END; end++) {
        close_fd(&plumbing.input[end]);
        close_fd(&plumbing.output[end]);
    }
    return ended;
}
