#include "node/program/processors/exec/command.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"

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

enum { GRACE_MS = 500, GRACE_STEP_MS = 5, READ_BYTES = 64 * 1024, SIDE_PIPE_BYTES = 4096 };

#define YOUNG_NS SECOND_NS

enum { OWN_END, ITS_END };

struct inlet {
    int ends[2];
    bool is_fed;
    struct flowring_slice unsent;
};

/* What joins the node to a command while that runs. */
struct plumbing {
    struct inlet input; /* Unused if the input is a file. */
    struct inlet side;
    int output[2];
    struct relay relay;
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

static const char **make_environment(const char *tag, const char *const *variables) {
    const char *const *inherited = (const char *const *)environ;
    size_t count = count_texts(variables);
    const char **environment = calloc(count + count_texts(inherited) + 2, sizeof *environment);

    if (environment == NULL)
        return NULL;
    environment[0] = tag;
    memcpy(environment + 1, variables, count++ * sizeof *environment);
    for (; *inherited != NULL; inherited++)
        if (!is_overridden(*inherited, variables) && !is_overridden(*inherited, (const char *[]){tag, NULL}))
            environment[count++] = *inherited;
    return environment;
}

/* Runs between fork() and exec in a process that had threads, so it may neither allocate nor lock. */
static _Noreturn void become(const struct command *command, const char **environment, pid_t parent,
                             bool isolates, const struct plumbing *plumbing) {
    int input = command->input >= 0 ? command->input : plumbing->input.ends[ITS_END];
    int side = plumbing->side.ends[ITS_END];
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
    ready = ready && (!isolates || close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0);
    if (ready && (side < 0 || (dup2(side, SIDE_INPUT_FD) >= 0 && fcntl(SIDE_INPUT_FD, F_SETFD, 0) == 0)))
        execvpe(command->argv[0], (char *const *)command->argv, (char *const *)environment);
    _exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static void signal_session(pid_t leader, int number) {
    if (kill(-leader, number) != 0)
        kill(leader, number); /* It has not made its session yet. */
}

/* A command need not read its input. */
static bool feed_some(const struct command *command, command_feed *feed, struct inlet *inlet) {
    struct flowring_slice *unsent = &inlet->unsent;

    ASSERT(feed != NULL, "an inlet is opened only for a feed");
    if (unsent->size == 0 && !feed(command->context, unsent))
        return false;
    if (unsent->size == 0) {
        /* The socket stays open, so that only the node's death closes it: see open_input(). */
        inlet->is_fed = true;
        if (feed == command->feed)
            return shutdown(inlet->ends[OWN_END], SHUT_WR) == 0;
        close_fd(&inlet->ends[OWN_END]);
        return true;
    }
    ssize_t size = write(inlet->ends[OWN_END], unsent->data, unsent->size);
    if (size > 0)
        *unsent = (struct flowring_slice){(const char *)unsent->data + size, unsent->size - (size_t)size};
    inlet->is_fed = size < 0 && (errno == EPIPE || errno == ECONNRESET);
    return size >= 0 || inlet->is_fed || errno == EAGAIN || errno == EINTR;
}

static struct pollfd watch_inlet(const struct inlet *inlet) {
    return (struct pollfd){inlet->is_fed ? -1 : inlet->ends[OWN_END], POLLOUT, 0};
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

static bool collect_and_tick(const struct command *command, const struct plumbing *plumbing, int *tick_ms) {
    if (command->before_collecting == NULL)
        return collect_some(command, plumbing);
    return command->before_collecting(command->context) && collect_some(command, plumbing) &&
           command->after_collecting(command->context, tick_ms);
}

static bool await_end(struct processor *processor, const struct command *command, int pid_fd,
                      struct plumbing *plumbing, struct ending *ending) {
    enum { STOP, END, ERRORS, OUTPUT, INPUT, SIDE, WATCHED_COUNT };
    uint64_t due_ns = command->timeout_ns > 0 ? monotonic_ns() + command->timeout_ns : UINT64_MAX;
    int tick_ms = command->before_collecting != NULL ? 0 : INT_MAX;

    for (int wait_ms; (wait_ms = timeout_until(due_ns, monotonic_ns())) > 0;) {
        struct pollfd watched[] = {
            [STOP] = {processor->stop_fd, POLLIN, 0},       [END] = {pid_fd, POLLIN, 0},
            [ERRORS] = {plumbing->relay.reader, POLLIN, 0}, [OUTPUT] = {plumbing->output[OWN_END], POLLIN, 0},
            [INPUT] = watch_inlet(&plumbing->input),        [SIDE] = watch_inlet(&plumbing->side)};
        bool is_well = TEMP_FAILURE_RETRY(poll(watched, WATCHED_COUNT, MIN(wait_ms, tick_ms))) >= 0;
        uint64_t woken_ns = monotonic_ns();
        is_well = is_well && watched[STOP].revents == 0 && collect_and_tick(command, plumbing, &tick_ms) &&
                  (watched[INPUT].revents == 0 || feed_some(command, command->feed, &plumbing->input)) &&
                  (watched[SIDE].revents == 0 || feed_some(command, command->feed_side, &plumbing->side));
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
    return ending->has_timed_out = true;
}

/* What a command leaves behind may be finishing its work, as in `tee >(gzip)`, so that gets a moment too. */
static void end_all(const struct command *command, pid_t leader, int pid_fd, bool has_ended,
                    uint64_t started_ns) {
    const char *tag = command->janitor->tag;
    uint64_t due_ns = monotonic_ns() + GRACE_MS * MILLISECOND_NS;
    bool is_young = monotonic_ns() - started_ns < YOUNG_NS;

    if (!has_ended) {
        signal_session(leader, SIGTERM);
        (void)poll(&(struct pollfd){pid_fd, POLLIN, 0}, 1, GRACE_MS);
    }
    bool has_strays = strays_signal(tag, leader, is_young, 0);
    while (has_strays && monotonic_ns() < due_ns && poll(NULL, 0, GRACE_STEP_MS) == 0)
        has_strays = strays_signal(tag, leader, is_young, 0);
    signal_session(leader, SIGKILL);
    if (has_strays || !has_ended)
        strays_kill(tag, leader, is_young);
}

static bool run(struct processor *processor, const struct command *command, struct plumbing *plumbing,
                struct ending *ending) {
    const char **environment = make_environment(command->janitor->tag, command->variables);
    uint64_t started_ns = monotonic_ns();
    pid_t parent = getpid();
    pid_t pid = environment != NULL ? fork() : -1;

    if (pid == 0)
        become(command, environment, parent, processor->host->is_long_running, plumbing);
    free(environment);
    if (pid < 0)
        return fail_errno(&processor->failure, "cannot start %s", command->argv[0]);

    janitor_tell(command->janitor, pid);
    int pid_fd = pidfd_open(pid, 0);
    if (pid_fd < 0)
        fail_errno(&processor->failure, "cannot watch %s", command->argv[0]);
    atomic_store(&processor->running_command, true);
    bool ended = pid_fd >= 0 && await_end(processor, command, pid_fd, plumbing, ending);
    end_all(command, pid, pid_fd, ended && !ending->has_timed_out, started_ns);
    atomic_store(&processor->running_command, false);
    janitor_tell(command->janitor, 0);
    close_fd(&pid_fd);
    if (TEMP_FAILURE_RETRY(waitpid(pid, &ending->wait_status, 0)) < 0)
        return fail_errno(&processor->failure, "cannot wait for %s", command->argv[0]);
    return ended;
}

static bool stop_blocking(int fd) {
    return fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
}

/*
 * Through a pipe, a node's death would look like the end of the input. A socket that dies with a byte unread
 * gives its reader an error instead.
 */
static bool open_input(int ends[2]) {
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 &&
           write(ends[ITS_END], "", 1) == 1 && stop_blocking(ends[OWN_END]);
}

/* A socket cannot be opened by a path. The pipe is small, since most commands never read it. */
static bool open_side(int ends[2]) {
    int made[2];

    if (pipe2(made, O_CLOEXEC) != 0)
        return false;
    ends[ITS_END] = made[0];
    ends[OWN_END] = made[1];
    return fcntl(made[1], F_SETPIPE_SZ, SIDE_PIPE_BYTES) >= 0 && stop_blocking(made[1]);
}

/* On a node, standard error goes through the relay: the log keeps its form, and is not flooded. */
bool command_run(struct processor *processor, const struct command *command, struct ending *ending) {
    struct plumbing plumbing = {
        .input.ends = {-1, -1},
        .side.ends = {-1, -1},
        .output = {-1, -1},
        .relay = {.name = processor->name, .reader = -1, .writer = -1, .last_line = ending->last_words}};

    *ending = (struct ending){.has_timed_out = false};
    bool is_plumbed = janitor_ready(command->janitor) && pipe2(plumbing.output, O_CLOEXEC) == 0 &&
                      (command->input >= 0 || open_input(plumbing.input.ends)) &&
                      (command->feed_side == NULL || open_side(plumbing.side.ends)) &&
                      (!processor->host->is_long_running || relay_open(&plumbing.relay));
    bool ended = is_plumbed ? run(processor, command, &plumbing, ending)
                            : fail_errno(&processor->failure, "cannot start %s", command->argv[0]);

    relay_close(&plumbing.relay);
    for (int end = OWN_END; end <= ITS_END; end++) {
        close_fd(&plumbing.input.ends[end]);
        close_fd(&plumbing.side.ends[end]);
        close_fd(&plumbing.output[end]);
    }
    return ended;
}
