/*
 * Shares out the places of a port, so that one who is silent or slow holds a place only while nobody needs
 * it.
 *
 * A stranger has yet to show a token or a certificate, or to begin sending. Strangers get half of the places,
 * and the oldest gives way. When all places are taken, the slowest of the others gives way, but only while
 * the node waits for it: one that is hung up on amid its commit would send the same again.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/socket.h>

enum standing { STRANGER, SENDER, OPERATOR, LEAVING, STANDING_COUNT };

struct visitor;

struct lobby {
    pthread_mutex_t lock;
    TAILQ_HEAD(, visitor) visitors; /* By when each came, or was last admitted. */
    unsigned counts[STANDING_COUNT];
    bool is_input; /* Otherwise senders get only half of the places, and the rest are kept for operators. */
};

/* The ports of all inputs share one allowance of descriptors, so each says when it opens (1) and closes (-1).
 */
void lobby_count_input(int change);

void lobby_init(struct lobby *lobby, bool is_input);

/* False only while many that were hung up on have yet to leave. */
bool lobby_has_room(struct lobby *lobby);

/*
 * For the thread that accepts. It may hang up on any visitor, this one included, by shutdown(), so `fd` must
 * stay open until lobby_leave(). Returns NULL without memory.
 */
struct visitor *lobby_enter(struct lobby *lobby, int fd, const struct sockaddr *address);
void lobby_leave(struct visitor *visitor);

/* It has shown itself to be a SENDER or an OPERATOR. */
void lobby_admit(struct visitor *visitor, enum standing standing);

/* The node is at work for it from now on. Returns false if it has been hung up on. */
bool lobby_attend(struct visitor *visitor);

/* The node waits for it again, having got so many bytes. It is safe for `respite_ns` more. */
void lobby_await(struct visitor *visitor, size_t size, uint64_t respite_ns);
