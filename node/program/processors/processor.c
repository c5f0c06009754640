#include "node/program/processors/processor.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { COMMIT_GRACE_MS = 1000 };

static void *run_thread(void *argument) {
    struct processor *processor = argument;

    processor->main(processor, processor->config);
    flowring_rollback(processor->session); /* What it held goes back now, not once it is reaped. */
    processor_tell_failure(processor);
    return NULL;
}

static void release(struct processor *processor) {
    close_fd(&processor->stop_fd);
    flowring_session_destroy(processor->session);
    processor->session = NULL;
}

bool processor_start(struct processor *processor, struct failure *failure) {
    struct flowring_error error;

    if (flowring_session_create(processor->host->node, &processor->session, &error) != FLOWRING_OK)
        return fail(failure, "%s", error.message);
    processor->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (processor->stop_fd >= 0) {
        errno = pthread_create(&processor->thread, NULL, run_thread, processor);
        if (errno == 0)
            return true;
    }
    fail_errno(failure, "cannot start the processor \"%s\"", processor->name);
    release(processor);
    return false;
}

void processor_ask_to_stop(struct processor *processor) {
    if (processor->session != NULL && !atomic_exchange(&processor->stopping, true))
        (void)eventfd_write(processor->stop_fd, 1); /* One write cannot overflow it. */
}

bool processor_reap(struct processor *processor, uint64_t deadline_ns) {
    struct timespec deadline = {(time_t)(deadline_ns / SECOND_NS), (long)(deadline_ns % SECOND_NS)};

    if (pthread_clockjoin_np(processor->thread, NULL, CLOCK_MONOTONIC, &deadline) != 0)
        return false;
    release(processor);
    return true;
}

uint64_t processor_time_ns(const struct processor *processor) {
    struct timespec used;
    clockid_t clock;

    if (pthread_getcpuclockid(processor->thread, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return timespec_ns(used);
}

void processor_join(struct processor *processor, int grace_ms) {
    processor_ask_to_stop(processor);
    if (!processor_is_started(processor) ||
        processor_reap(processor, monotonic_ns() + (uint64_t)grace_ms * MILLISECOND_NS))
        return;
    flowring_shutdown(processor->host->node);
    pthread_join(processor->thread, NULL);
    release(processor);
}

bool processor_check(struct processor *processor, const struct flowring_session *session,
                     enum flowring_status status) {
    if (status == FLOWRING_NOT_PRIMARY)
        processor->deposed = true;
    else if (status < FLOWRING_OK && status != FLOWRING_CLOSED && status != FLOWRING_TAKEN_OVER)
        fail(&processor->failure, "%s", flowring_session_error(session));
    return status == FLOWRING_OK;
}

enum wait_result processor_wait(struct processor *processor, int fd, int timeout_ms) {
    struct pollfd watched[] = {{.fd = processor->stop_fd, .events = POLLIN}, {.fd = fd, .events = POLLIN}};

    processor->is_waiting = true;
    long ready = TEMP_FAILURE_RETRY(poll(watched, 2, timeout_ms));
    processor->is_waiting = false;
    if (ready < 0)
        fail_errno(&processor->failure, "cannot wait");
    if (ready < 0 || watched[0].revents != 0)
        return WAIT_STOP;
    return ready > 0 ? WAIT_READABLE : WAIT_TIMEOUT;
}

enum flowring_status processor_take(struct processor *processor, struct flowring_queue *queue,
                                    size_t count_max, int timeout_ms) {
    int doorbell = flowring_session_fd(processor->session);
    enum flowring_status status = flowring_take(processor->session, queue, count_max, 0);
    eventfd_t rings;

    if (status != FLOWRING_AGAIN)
        return status;
    if (processor_wait(processor, doorbell, doorbell >= 0 ? timeout_ms : PROCESSOR_TICK_MS) != WAIT_READABLE)
        return FLOWRING_AGAIN;
    (void)eventfd_read(doorbell, &rings); /* It is readable, and nobody else reads it. */
    return flowring_take(processor->session, queue, count_max, 0);
}

enum flowring_status processor_commit(struct processor *processor, struct flowring_session *session) {
    enum flowring_status status;

    do
        status = flowring_commit(session, PROCESSOR_TICK_MS);
    while (processor_retries(processor, status));
    return status > FLOWRING_OK ? flowring_commit(session, COMMIT_GRACE_MS) : status;
}

void post_bulletin(struct flowring_node *node, const char *format, ...) {
    char message[FAILURE_BYTES_MAX];
    va_list values;

    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    flowring_bulletin_post(node, message);
}

void processor_report(struct processor *processor, const char *format, ...) {
    char message[FAILURE_BYTES_MAX];
    va_list values;

    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    post_bulletin(processor->host->node, "%s: %s", processor->name, message);
}

void processor_tell(struct processor *processor, enum processor_news news) {
    if (processor->host->hear != NULL)
        processor->host->hear(processor->host->context, processor, news);
}

void processor_tell_failure(struct processor *processor) {
    if (has_failed(&processor->failure) && !processor->failure_told) {
        processor->failure_told = true;
        processor_tell(processor, PROCESSOR_FAILED);
    }
}
