/* System calls, as the kernel's tracepoint counts them. A tracer would slow each, and so make them fewer. */
#include "bench/compare/measure.h"
#include "bench/trial.h"
#include "bench/wait.h"
#include "transport/base/error.h"

#include <errno.h>
#include <glob.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TRACEPOINT "/sys/kernel/tracing/events/raw_syscalls/sys_enter/id"

static bool read_line(const char *path, char *line, int capacity) {
    FILE *file = fopen(path, "re");
    bool ok = file != NULL && fgets(line, capacity, file) != NULL;

    if (file != NULL)
        fclose(file);
    return ok;
}

/* Of one thread, and of the threads and children that it starts. 0 is the caller. */
static int counter_open(pid_t thread, struct flowring_error *why_not) {
    struct perf_event_attr event = {
        .type = PERF_TYPE_TRACEPOINT, .size = sizeof event, .inherit = thread == 0};
    char id[32];
    int fd = -1;

    if (read_line(TRACEPOINT, id, sizeof id)) {
        event.config = strtoull(id, NULL, 10);
        fd = (int)syscall(SYS_perf_event_open, &event, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
    }
    if (fd < 0)
        error_write(
            why_not,
            "system calls cannot be counted (%s); that takes root, and tracefs at /sys/kernel/tracing",
            strerror(errno));
    return fd;
}

static double counter_close(int fd) {
    uint64_t count;
    bool ok = read(fd, &count, sizeof count) == sizeof count;

    close(fd);
    return ok ? (double)count : NAN;
}

/* All four processes, from their start to their end. */
bool measure_flowfiles_per_call(const struct measurement *measurement, double *figure,
                                struct flowring_error *error) {
    struct trial_plan plan = measurement->plan;
    struct trial_outcome outcome;
    int counter = counter_open(0, error);

    *figure = NAN;
    if (counter < 0)
        return true;
    plan.warmup_ns = 0;
    bool ok = trial_run(&plan, &outcome, error);
    *figure = (double)outcome.received.flowfiles / counter_close(counter);
    return ok;
}

static pid_t find_io_thread(pid_t process) {
    char text[64];
    glob_t names;
    pid_t thread = 0;

    if (glob(text_format("/proc/%d/task/*/comm", process).text, 0, NULL, &names) != 0)
        return 0;
    for (size_t index = 0; index < names.gl_pathc; index++)
        if (read_line(names.gl_pathv[index], text, sizeof text) && strcmp(text, "flowring-io\n") == 0)
            thread = (pid_t)strtol(strstr(names.gl_pathv[index], "task/") + strlen("task/"), NULL, 10);
    globfree(&names);
    return thread;
}

static int run_trial(int channel, void *plan) {
    struct trial_outcome outcome;
    struct flowring_error error;

    if (trial_run(plan, &outcome, &error))
        return EXIT_SUCCESS;
    channel_send(channel, &error, sizeof error);
    return EXIT_FAILURE;
}

/* The trial runs in a child, so that this process can watch the middle of it, when the thread is busy. */
bool measure_io_thread_calls(const struct measurement *measurement, double *figure,
                             struct flowring_error *error) {
    const uint64_t margin_ns = SECOND_NS / 2;
    struct trial_plan plan = measurement->plan;
    struct child sender;
    pid_t thread = 0;

    plan.warmup_ns = 0;
    plan.duration_ns += 2 * margin_ns;
    if (!child_start(&sender, run_trial, &plan))
        return FAIL(error, false, "cannot start a sender: %s", strerror(errno));
    enum channel_result news = CHANNEL_TIMEOUT;
    while (news == CHANNEL_TIMEOUT && (thread = find_io_thread(sender.pid)) == 0)
        news = channel_receive(sender.channel, error, sizeof *error, 1);

    *figure = NAN;
    int counter = thread != 0 && poll_until(NULL, 0, monotonic_ns() + margin_ns, error)
                      ? counter_open(thread, error)
                      : -1;
    if (counter >= 0) {
        poll_until(NULL, 0, monotonic_ns() + measurement->plan.duration_ns, error);
        *figure = counter_close(counter) * SECOND_NS / (double)measurement->plan.duration_ns;
    }
    if (news == CHANNEL_TIMEOUT)
        channel_receive(sender.channel, error, sizeof *error, -1);
    return child_stop(&sender, STALL_TIMEOUT_NS / MILLISECOND_NS) == 0;
}
