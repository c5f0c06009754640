/*
 * Shares out the places of a port, so that one who is silent or slow holds a place only while nobody needs
 * it.
 *
 * An unknown client has yet to show a token or a certificate, or to begin sending. Unknown clients get half
 * of the places, and the oldest gives way. When all places are taken, the slowest of the others gives way,
 * but only while the node waits for it: one that is hung up on amid its commit would send the same again.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/socket.h>

enum client_kind { CLIENT_UNKNOWN, CLIENT_SENDER, CLIENT_OPERATOR, CLIENT_LEAVING, CLIENT_KIND_COUNT };

struct port_client;

struct admission {
    pthread_mutex_t lock;
    TAILQ_HEAD(, client) clients; /* By when each came, or was last admitted. */
    unsigned counts[CLIENT_KIND_COUNT];
    bool is_input; /* Otherwise senders get only half of the places, and the rest are kept for operators. */
};

/* The ports of all inputs share one allowance of descriptors, so each says when it opens (1) and closes (-1).
 */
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

/* It has shown itself to be a SENDER or an OPERATOR. */
void admission_classify(struct port_client *client, enum client_kind kind);

/* The node is at work for it from now on. Returns false if it has been hung up on. */
bool admission_begin_work(struct port_client *client);

/* The node waits for it again, having got so many bytes. It is safe for `grace_ns` more. */
void admission_begin_wait(struct port_client *client, size_t size, uint64_t grace_ns);
