/*
 * The connection beside the data, between the sender and one receiver: a JSON object a line. Across
 * machines it runs in TLS, after the opening in handshake.h.
 *
 *     sender                                   receiver
 *     {"id", "echo", "work"}
 *                                              {"port"}
 *     {"ring"}, twice, with two copies: see ring.h
 *     {"costs": false}, at least once a tick
 *                                              {"flowfiles", "bytes", "cpu_ns"} so far, and "copy_stage"
 *     {"costs": true}, around the measured period
 *                                              the same, with "lock_held_ns", and "threads" since the last
 *     hangs up
 *                                              hangs up, once it has cleared away
 *
 * A receiver may also send {"samples"} or {"error"} at any time.
 */
#pragma once

#include <flowring/flowring.h>

#include <jansson.h>
#include <openssl/types.h>
#include <pthread.h>

enum { CONTROL_LINE_BYTES_MAX = 8192 };

/* Set `fd`, and zero the rest. */
struct control {
    int fd;
    SSL *tls;                 /* NULL between a parent and its child. With it, `fd` does not block. */
    pthread_mutex_t tls_lock; /* One thread may send while another receives, which OpenSSL does not allow. */
    bool ended;               /* The other side has hung up. */
    size_t size;
    char buffer[2 * CONTROL_LINE_BYTES_MAX];
};

/* Sets `fd` to -1. One that is closed already is left alone. */
void control_close(struct control *control);

/* Lets the other side finish and hang up first, if it does so by the deadline, and closes. */
void control_hang_up(struct control *control, uint64_t deadline_ns);

/* Takes the message over, even if it fails. One thread at a time. */
bool control_send(struct control *control, json_t *message, struct flowring_error *error);

/* Tells the other side what went wrong, if it still listens. */
void control_send_error(struct control *control, const struct flowring_error *error);

/* Gives the next message for the caller to release, or NULL if no whole one has come. {"error"} fails. */
bool control_try_receive(struct control *control, json_t **message, struct flowring_error *error);

/* Waits for the next message, and fails if it does not come in time. */
bool control_receive(struct control *control, uint64_t timeout_ns, json_t **message,
                     struct flowring_error *error);

/* Bytes that are no message, over TLS only. The message before them must have said how many they are. */
bool control_send_bytes(struct control *control, struct flowring_slice bytes, struct flowring_error *error);
bool control_receive_bytes(struct control *control, void *room, size_t size, struct flowring_error *error);
