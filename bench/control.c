#include "bench/control.h"

#include "bench/wait.h"
#include "node/program/base/format.h"
#include "transport/base/error.h"
#include "transport/base/files.h"

#include <errno.h>
#include <sys/socket.h>

bool control_send(const struct control *control, json_t *message, struct flowring_error *error) {
    char line[CONTROL_LINE_BYTES_MAX];
    size_t size = json_dumpb(message, line, sizeof line - 1, JSON_COMPACT);

    json_decref(message);
    if (size == 0 || size >= sizeof line)
        return FAIL(error, false, "cannot encode a message: a setting is too long, or is not UTF-8");
    line[size++] = '\n';
    return write_all(control->fd, (struct flowring_slice){line, size}) ||
           FAIL(error, false, "the connection broke: %s", strerror(errno));
}

void control_send_error(const struct control *control, const struct flowring_error *error) {
    json_t *message = json_pack("{ss}", "error", error->message);

    /* A message that is not UTF-8, or that nobody is left to hear, is printed here instead. */
    if (!control_send(control, message, NULL))
        complain("%s", error->message);
}

static bool take_line(struct control *control, size_t length, json_t **message,
                      struct flowring_error *error) {
    json_t *parsed = json_loadb(control->buffer, length, 0, NULL);
    const char *complaint = json_string_value(json_object_get(parsed, "error"));

    control->size -= length;
    memmove(control->buffer, control->buffer + length, control->size);
    if (json_is_object(parsed) && complaint == NULL) {
        *message = parsed;
        return true;
    }
    error_write(error, "%s", complaint != NULL ? complaint : "it does not speak as flowring bench does");
    json_decref(parsed);
    return false;
}

bool control_try_receive(struct control *control, json_t **message, struct flowring_error *error) {
    const char *newline;

    *message = NULL;
    while ((newline = memchr(control->buffer, '\n', control->size)) == NULL) {
        if (control->size >= CONTROL_LINE_BYTES_MAX)
            return take_line(control, control->size, message, error);
        ssize_t size = recv(control->fd, control->buffer + control->size,
                            sizeof control->buffer - control->size, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN)
            return true;
        control->ended = size == 0 || (size < 0 && errno == ECONNRESET);
        if (control->ended)
            return FAIL(error, false, "it hung up");
        if (size < 0)
            return FAIL(error, false, "the connection broke: %s", strerror(errno));
        control->size += (size_t)size;
    }
    return take_line(control, (size_t)(newline + 1 - control->buffer), message, error);
}

bool control_receive(struct control *control, uint64_t timeout_ns, json_t **message,
                     struct flowring_error *error) {
    struct pollfd readable = {.fd = control->fd, .events = POLLIN};
    uint64_t deadline_ns = monotonic_ns() + timeout_ns;

    while (control_try_receive(control, message, error)) {
        if (*message != NULL)
            return true;
        if (monotonic_ns() >= deadline_ns)
            return FAIL(error, false, "it said nothing for %s", format_duration(timeout_ns).text);
        if (!poll_until(&readable, 1, deadline_ns, error))
            return false;
    }
    return false;
}
