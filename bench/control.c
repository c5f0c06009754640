#include "bench/control.h"

#include "bench/wait.h"
#include "node/program/base/files.h"
#include "node/program/base/format.h"
#include "transport/base/error.h"
#include "transport/base/threads.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

/* ---- Bytes ---- */

/* Makes the result of SSL_read() or SSL_write() look like that of recv() or send(). */
static ssize_t as_system_result(const SSL *tls, int result) {
    int cause = errno;

    switch (SSL_get_error(tls, result)) {
    case SSL_ERROR_NONE:
        return result;
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE:
        cause = EAGAIN;
        break;
    case SSL_ERROR_ZERO_RETURN:
        cause = ECONNRESET;
        break;
    case SSL_ERROR_SYSCALL:
        cause = cause != 0 ? cause : ECONNRESET;
        break;
    default:
        cause = EPROTO;
    }
    errno = cause;
    return -1;
}

static ssize_t send_some(struct control *control, struct flowring_slice bytes) {
    if (control->tls == NULL)
        return send(control->fd, bytes.data, bytes.size, 0);
    mutex_lock(&control->tls_lock);
    ERR_clear_error();
    errno = 0;
    ssize_t size = as_system_result(control->tls, SSL_write(control->tls, bytes.data, (int)bytes.size));
    mutex_unlock(&control->tls_lock);
    return size;
}

static ssize_t receive_some(struct control *control, void *room, size_t capacity) {
    if (control->tls == NULL)
        return recv(control->fd, room, capacity, MSG_DONTWAIT);
    mutex_lock(&control->tls_lock);
    ERR_clear_error();
    errno = 0;
    ssize_t size = as_system_result(control->tls, SSL_read(control->tls, room, (int)capacity));
    mutex_unlock(&control->tls_lock);
    return size;
}

bool control_send_bytes(struct control *control, struct flowring_slice bytes, struct flowring_error *error) {
    struct pollfd writable = {.fd = control->fd, .events = POLLOUT};

    while (bytes.size > 0) {
        ssize_t size = send_some(control, bytes);
        if (size > 0)
            slice_take(&bytes, (size_t)size);
        else if (errno != EAGAIN)
            return FAIL(error, false, "the connection broke: %s", strerror(errno));
        else if (!poll_until(&writable, 1, monotonic_ns() + STALL_TIMEOUT_NS, error))
            return false;
        else if (writable.revents == 0)
            return FAIL(error, false, "it took nothing for %s", format_duration(STALL_TIMEOUT_NS).text);
    }
    return true;
}

/* Adds what has come to the buffer. Gives how much that was, or -1 after a failure. */
static ssize_t fill_buffer(struct control *control, struct flowring_error *error) {
    ssize_t size =
        receive_some(control, control->buffer + control->size, sizeof control->buffer - control->size);

    if (size < 0 && errno == EAGAIN)
        return 0;
    control->ended = size == 0 || (size < 0 && errno == ECONNRESET);
    if (control->ended)
        return FAIL(error, -1, "it hung up");
    if (size < 0)
        return FAIL(error, -1, "the connection broke: %s", strerror(errno));
    control->size += (size_t)size;
    return size;
}

static void drop_from_buffer(struct control *control, size_t size) {
    control->size -= size;
    memmove(control->buffer, control->buffer + size, control->size);
}

bool control_receive_bytes(struct control *control, void *room, size_t size, struct flowring_error *error) {
    struct pollfd readable = {.fd = control->fd, .events = POLLIN};

    while (size > 0) {
        if (control->size == 0 && fill_buffer(control, error) < 0)
            return false;
        size_t taken = MIN(control->size, size);
        room = mempcpy(room, control->buffer, taken);
        size -= taken;
        drop_from_buffer(control, taken);
        if (taken == 0 && !poll_until(&readable, 1, monotonic_ns() + STALL_TIMEOUT_NS, error))
            return false;
        if (taken == 0 && readable.revents == 0)
            return FAIL(error, false, "it said nothing for %s", format_duration(STALL_TIMEOUT_NS).text);
    }
    return true;
}

/* ---- Messages ---- */

bool control_send(struct control *control, json_t *message, struct flowring_error *error) {
    char line[CONTROL_LINE_BYTES_MAX];
    size_t size = json_dumpb(message, line, sizeof line - 1, JSON_COMPACT);

    json_decref(message);
    if (size == 0 || size >= sizeof line)
        return FAIL(error, false, "cannot encode a message: a setting is too long, or is not UTF-8");
    line[size++] = '\n';
    return control_send_bytes(control, (struct flowring_slice){line, size}, error);
}

void control_send_error(struct control *control, const struct flowring_error *error) {
    json_t *message = json_pack("{ss}", "error", error->message);

    /* A message that is not UTF-8, or that nobody is left to hear, is printed here instead. */
    if (!control_send(control, message, NULL))
        complain("%s", error->message);
}

static bool take_line(struct control *control, size_t length, json_t **message,
                      struct flowring_error *error) {
    json_t *parsed = json_loadb(control->buffer, length, 0, NULL);
    const char *complaint = json_string_value(json_object_get(parsed, "error"));

    drop_from_buffer(control, length);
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
        ssize_t size = fill_buffer(control, error);
        if (size <= 0)
            return size == 0;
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

/* ---- Closing ---- */

void control_close(struct control *control) {
    SSL_free(control->tls);
    control->tls = NULL;
    close_fd(&control->fd);
}

void control_hang_up(struct control *control, uint64_t deadline_ns) {
    json_t *message;

    if (control->fd >= 0 && shutdown(control->fd, SHUT_WR) == 0)
        for (uint64_t now; (now = monotonic_ns()) < deadline_ns &&
                           control_receive(control, deadline_ns - now, &message, NULL);)
            json_decref(message);
    control_close(control);
}
