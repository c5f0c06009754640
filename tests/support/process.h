/* Runs real programs. Whatever goes wrong, a missed deadline included, fails the test. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define FLOWRING_PROGRAM BIN_DIR "/flowring"

/* ARGV(FLOWRING_PROGRAM, "--version") */
#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

struct process_options {
    const char *directory; /* Where it starts. NULL for the test's own. */
    bool piped_input;      /* Feed it through `input`. Otherwise it reads /dev/null. */
    bool unprivileged;     /* Run it as nobody if the test runs as root. */
    const char *terminal;  /* A terminal to be its standard error, or NULL. */
};

struct process {
    pid_t pid; /* Also its process group. It dies with the test. */
    int input; /* The pipe to its standard input, or -1. */
    bool ended;
    int status;             /* Once ended: the exit status, or 128 plus the signal, as a shell gives it. */
    long resident_kib_peak; /* Once ended: of the largest among it and the children that it reaped. */
    char *out;              /* What it had printed at the last call below, terminated. */
    char *err;
    int out_fd;
    int err_fd;
};

/* Searches PATH for argv[0]. `options` may be NULL. */
void process_start(struct process *process, const char *const *argv, const struct process_options *options);

/* Returns whether it has ended, without waiting. */
bool process_poll(struct process *process);

/* Closes its input, waits for its end and returns its status. */
int process_wait(struct process *process);

/* Starts it and waits. */
int process_run(struct process *process, const char *const *argv, const struct process_options *options);

/* Waits until it has printed `text` on either stream, and returns where, in `out` or `err`. */
const char *process_await_output(struct process *process, const char *text);

/* Lists the living children of any process, and returns how many. */
size_t process_children(pid_t parent, pid_t *children, size_t capacity);

/* Whether any process still has a thread that runs. */
bool process_is_alive(pid_t pid);

/* Kills its group if it still runs, and frees it. */
void process_free(struct process *process);

/* Whatever is at `to` is removed first. */
void tree_copy(const char *from, const char *to);
