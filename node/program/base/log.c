#include "node/program/base/log.h"

#include "node/program/base/format.h"
#include "node/program/base/throttle.h"
#include "transport/base/error.h"
#include "transport/base/threads.h"

#include <syslog.h>

enum { MESSAGE_BYTES_MAX = 4096 };

static const struct {
    const char *name;
    int priority;
} LEVELS[] = {
    [LEVEL_ERROR] = {"error", LOG_ERR},
    [LEVEL_WARNING] = {"warning", LOG_WARNING},
    [LEVEL_INFO] = {"info", LOG_INFO},
    [LEVEL_DEBUG] = {"debug", LOG_DEBUG},
};

static enum log_level least_level = LEVEL_INFO;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct throttle throttle;

void log_set_level(enum log_level level) {
    least_level = level;
}

/* The journal keeps its own time, and takes the level from a prefix. */
static void write_line(enum log_level level, const char *message) {
    static char escaped[MESSAGE_BYTES_MAX * ESCAPE_BYTES]; /* Under the lock. */

    escape_unprintable(message, escaped);
    if (stderr_is_journal())
        fprintf(stderr, "<%d>%s\n", LEVELS[level].priority, escaped);
    else
        fprintf(stderr, "%s %s: %s\n", format_time(realtime_ns()).text, LEVELS[level].name, escaped);
}

static void write_summaries(uint64_t now_ns) {
    for (struct held_back held; throttle_collect(&throttle, now_ns, &held);)
        write_line(held.level, text_format("held back %s line%s like this: %s", format_count(held.count).text,
                                           held.count == 1 ? "" : "s", held.latest)
                                   .text);
}

void log_at(enum log_level level, const char *format, ...) {
    char message[MESSAGE_BYTES_MAX];

    if (level > least_level)
        return;
    FORMAT_ARGUMENTS(message, format);
    for (size_t size = strlen(message); size > 0 && strchr("\r\n", message[size - 1]) != NULL;)
        message[--size] = '\0'; /* Other libraries end their own lines. */

    mutex_lock(&lock);
    if (throttle_admits(&throttle, level, message, monotonic_ns()))
        write_line(level, message);
    mutex_unlock(&lock);
}

void log_review(void) {
    mutex_lock(&lock);
    write_summaries(monotonic_ns());
    mutex_unlock(&lock);
}

void log_flush(void) {
    mutex_lock(&lock);
    write_summaries(UINT64_MAX);
    memset(&throttle, 0, sizeof throttle);
    mutex_unlock(&lock);
}
