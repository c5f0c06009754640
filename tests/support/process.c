#include "tests/support/process.h"

#include "tests/support/scratch.h"

#include <criterion/criterion.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { DEADLINE_SECONDS = 240, POLL_US = 2000, NOBODY = 65534, CANNOT_START = 127 };

/* A file, unlike a pipe, never makes the program wait for the test to read. */
static int create_capture(void) {
    int fd = memfd_create("output", MFD_CLOEXEC);
    cr_assert(fd >= 0 && fcntl(fd, F_SETFL, O_APPEND) == 0, "memfd_create: %s", strerror(errno));
    return fd;
}

static void read_capture(int fd, char **text) {
    struct stat status;

    if (fstat(fd, &status) != 0 || (*text = realloc(*text, (size_t)status.st_size + 1)) == NULL ||
        pread(fd, *text, (size_t)status.st_size, 0) != status.st_size)
        cr_assert_fail("cannot read a program's output: %s", strerror(errno));
    else
        (*text)[status.st_size] = '\0';
}

static void become(const struct process *process, int input, const char *const *argv,
                   const struct process_options *options) {
    int err_fd = options->terminal != NULL ? open(options->terminal, O_WRONLY | O_NOCTTY) : process->err_fd;
    sigset_t none;

    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    if (sigprocmask(SIG_SETMASK, &none, NULL) != 0 || setpgid(0, 0) != 0 || dup2(input, STDIN_FILENO) < 0 ||
        dup2(process->out_fd, STDOUT_FILENO) < 0 || dup2(err_fd, STDERR_FILENO) < 0 ||
        (options->directory != NULL && chdir(options->directory) != 0))
        return;
    if (options->unprivileged && geteuid() == 0) {
        /* Opened first, since the build may lie where nobody cannot look. */
        int program = open(argv[0], O_RDONLY | O_CLOEXEC);
        if (program >= 0 && setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0 &&
            prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
            fexecve(program, (char *const *)argv, environ);
    } else if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0) {
        execvp(argv[0], (char *const *)argv);
    }
}

void process_start(struct process *process, const char *const *argv, const struct process_options *options) {
    static const struct process_options defaults;
    int input[2] = {-1, -1};

    if (options == NULL)
        options = &defaults;
    if (options->piped_input)
        cr_assert(pipe2(input, O_CLOEXEC) == 0 && signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    else
        cr_assert((input[0] = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0);
    *process = (struct process){.input = input[1], .out_fd = create_capture(), .err_fd = create_capture()};

    process->pid = fork();
    if (process->pid == 0) {
        become(process, input[0], argv, options);
        dprintf(process->err_fd, "cannot start %s: %s\n", argv[0], strerror(errno));
        _exit(CANNOT_START);
    }
    cr_assert(process->pid > 0, "fork: %s", strerror(errno));
    setpgid(process->pid, process->pid); /* Either side may get there first. */
    close(input[0]);
    process_poll(process);
}

bool process_poll(struct process *process) {
    struct rusage usage;
    int status;

    if (!process->ended && wait4(process->pid, &status, WNOHANG, &usage) == process->pid) {
        process->ended = true;
        process->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        process->resident_kib_peak = usage.ru_maxrss;
    }
    read_capture(process->out_fd, &process->out);
    read_capture(process->err_fd, &process->err);
    return process->ended;
}

static void pause_or_give_up(struct process *process, time_t started, const char *awaited) {
    if (time(NULL) - started > DEADLINE_SECONDS) {
        kill(-process->pid, SIGKILL);
        cr_assert_fail("gave up waiting for %s; the program printed:\n%s%s", awaited, process->out,
                       process->err);
    }
    usleep(POLL_US);
}

static void close_input(struct process *process) {
    if (process->input >= 0)
        close(process->input);
    process->input = -1;
}

int process_wait(struct process *process) {
    close_input(process);
    for (time_t started = time(NULL); !process_poll(process);)
        pause_or_give_up(process, started, "an exit");
    return process->status;
}

int process_run(struct process *process, const char *const *argv, const struct process_options *options) {
    process_start(process, argv, options);
    return process_wait(process);
}

const char *process_await_output(struct process *process, const char *text) {
    for (time_t started = time(NULL);; pause_or_give_up(process, started, text)) {
        bool ended = process_poll(process);
        const char *found = strstr(process->out, text);
        if (found != NULL || (found = strstr(process->err, text)) != NULL)
            return found;
        if (ended)
            cr_assert_fail("it ended without printing \"%s\":\n%s%s", text, process->out, process->err);
    }
}

/* Returns the parent of a living process, or -1. */
static pid_t parent_of(pid_t pid) {
    char text[512];

    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[size > 0 ? size : 0] = '\0';

    const char *name_end = strrchr(text, ')'); /* "PID (NAME) STATE PARENT ..." */
    if (name_end == NULL || name_end[2] == 'Z' || name_end[2] == 'X')
        return -1;
    return (pid_t)strtol(name_end + 3, NULL, 10);
}

size_t process_children(pid_t parent, pid_t *children, size_t capacity) {
    DIR *all = opendir("/proc");
    size_t count = 0;

    if (all == NULL)
        abort();
    for (const struct dirent *entry; count < capacity && (entry = readdir(all)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && parent_of(pid) == parent)
            children[count++] = pid;
    }
    closedir(all);
    return count;
}

bool process_is_alive(pid_t pid) {
    struct pollfd end = {.fd = pidfd_open(pid, 0), .events = POLLIN};

    if (end.fd < 0)
        return false;
    bool is_alive = poll(&end, 1, 0) == 0;
    close(end.fd);
    return is_alive;
}

void process_free(struct process *process) {
    if (!process->ended)
        kill(-process->pid, SIGKILL);
    process_wait(process);
    close(process->out_fd);
    close(process->err_fd);
    free(process->out);
    free(process->err);
}

void tree_copy(const char *from, const char *to) {
    struct process copy;
    tree_remove(to);
    cr_assert_eq(process_run(&copy, ARGV("cp", "-a", "--sparse=always", from, to), NULL), 0, "%s", copy.err);
    process_free(&copy);
}
