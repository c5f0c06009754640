/*
 * Limits the connections of a port, so that a silent or slow client keeps its place only while nobody else
 * needs it.
 *
 * A client is unknown until it shows a token or a certificate, or begins to send. Unknown clients get half of
 * the places, and the oldest is hung up on to make room. When all places are taken, the slowest known client
 * is hung up on, but only while the node waits for it: one that is cut off during its commit would send the
 * same flowfiles again.
 */
#pragma once

#include "transport/base/list.h"

#include <pthread.h>
#include <sys/socket.h>

enum client_kind { CLIENT_UNKNOWN, CLIENT_SENDER, CLIENT_OPERATOR, CLIENT_LEAVING, CLIENT_KIND_COUNT };

struct port_client;

struct admission {
    pthread_mutex_t lock;
    struct list clients; /* By when each came, or was last admitted. */
    unsigned counts[CLIENT_KIND_COUNT];
    bool is_input; /* Otherwise senders get only half of the places, and the rest are kept for operators. */
};

/* All inputs share one allowance of descriptors, so each says when it opens (1) and closes (-1). */
void admission_count_input(int change);

void admission_init(struct admission *admission, bool is_input);

/* False only while many that were hung up on have yet to leave. */
bool admission_has_room(struct admission *admission);

/*
 * For the thread that accepts. It may hang up on any client, this one included, by shutdown(), so `fd` must
 * stay open until admission_leave(). Returns NULL without memory.
 */
struct port_client *admission_enter(struct admission *admission, int fd, const struct sockaddr *address);
void admission_leave(struct port_client *client);

/* The client has shown itself to be a CLIENT_SENDER or a CLIENT_OPERATOR. */
void admission_classify(struct port_client *client, enum client_kind kind);

/* The node starts to work for the client. Returns false if the client has been hung up on. */
bool admission_begin_work(struct port_client *client);

/* The node waits for the client again, after getting `size` bytes. It keeps its place for `grace_ns`. */
void admission_begin_wait(struct port_client *client, size_t size, uint64_t grace_ns);
