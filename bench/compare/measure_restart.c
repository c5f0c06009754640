/* From starting a node on a backlog until a consumer has committed a flowfile. Each start follows a crash. */
#include "bench/compare/measure.h"
#include "bench/wait.h"
#include "transport/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <unistd.h>

struct node_start {
    const struct measurement *measurement;
    bool (*work)(const struct measurement *measurement, struct flowring_session *session,
                 struct flowring_queue *queue);
};

static bool fill(const struct measurement *measurement, struct flowring_session *session,
                 struct flowring_queue *queue) {
    struct flowring_queue_status status = {.size = sizeof status};
    struct feed feed;
    bool ok = feed_init(&feed, &measurement->plan, 0, NULL);

    feed_start(&feed, monotonic_ns(), UINT64_MAX);
    while (ok && !interrupted() &&
           (flowring_queue_status_get(queue, &status), status.queued_bytes < measurement->backlog_bytes)) {
        for (size_t count = feed_wait(&feed); ok && count > 0; count--)
            ok = flowring_put(session, queue, NULL, 0, feed_next(&feed), FLOWRING_FOREVER) == FLOWRING_OK;
        ok = ok && flowring_commit_async(session, NULL, STALL_TIMEOUT_NS / MILLISECOND_NS) == FLOWRING_OK;
    }
    feed_fini(&feed);
    return ok && flowring_commit(session, STALL_TIMEOUT_NS / MILLISECOND_NS) == FLOWRING_OK;
}

static bool take_one(const struct measurement *measurement, struct flowring_session *session,
                     struct flowring_queue *queue) {
    (void)measurement;
    return flowring_take(session, queue, 1, STALL_TIMEOUT_NS / MILLISECOND_NS) == FLOWRING_OK &&
           flowring_next(session) != NULL && flowring_commit(session, FLOWRING_FOREVER) == FLOWRING_OK;
}

/* It never closes the node. Its one message is empty if all went well. */
static int live(int channel, void *argument) {
    const struct node_start *life = argument;
    struct long_text data_dir = scratch_path(life->measurement, "backlog");
    const struct flowring_setting node_settings[] = {{"id", "node"}, {"data-dir", data_dir.text}, {0}};
    const struct flowring_setting queue_settings[] = {{"max-bytes", "1000 TB"}, {"compress", "none"}, {0}};
    struct flowring_error error = {""};
    struct flowring_node *node;
    struct flowring_queue *queue;
    struct flowring_session *session;

    if (flowring_open(node_settings, &node, &error) == FLOWRING_OK &&
        flowring_queue_open(node, "backlog", queue_settings, &queue, &error) == FLOWRING_OK &&
        flowring_session_create(node, &session, &error) == FLOWRING_OK &&
        !life->work(life->measurement, session, queue))
        error_write(&error, "the node cannot go on; is the disk full? %s", flowring_session_error(session));
    channel_send(channel, &error, sizeof error);
    _exit(EXIT_SUCCESS);
}

static bool time_life(struct node_start life, double *seconds, struct flowring_error *error) {
    uint64_t start_ns = monotonic_ns();
    struct child child;

    if (!child_start(&child, live, &life))
        return FAIL(error, false, "cannot start a node: %s", strerror(errno));
    bool has_answered = channel_receive(child.channel, error, sizeof *error, -1) == CHANNEL_MESSAGE;
    *seconds = (double)(monotonic_ns() - start_ns) / SECOND_NS;
    int status = child_stop(&child, STALL_TIMEOUT_NS / MILLISECOND_NS);
    return has_answered ? error->message[0] == '\0'
                        : FAIL(error, false, "the node %s", child_fate(status).text);
}

static int drop_from_cache(const char *path, const struct stat *status, int kind) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    (void)status, (void)kind;
    return fd < 0 || (errno = posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED)) != 0 || close(fd) != 0;
}

bool measure_restart(const struct measurement *measurement, double *figure, struct flowring_error *error) {
    struct long_text data_dir = scratch_path(measurement, "backlog");

    if (access(data_dir.text, F_OK) != 0 && !time_life((struct node_start){measurement, fill}, figure, error))
        return false;
    if (ftw(data_dir.text, drop_from_cache, 1) != 0)
        return FAIL(error, false, "cannot drop the backlog from the page cache: %s", strerror(errno));
    return time_life((struct node_start){measurement, take_one}, figure, error);
}
