/*
 * A connection between two nodes that have proved the secret to each other, kept alive while it is quiet.
 *
 *     dialler                listener
 *     HELLO      ------->
 *                <-------    HELLO      each end checks the pair, and both come to the same verdict
 *     PROOF      ------->               an HMAC of both hellos, so an old one is no use, under each secret
 *                <-------    PROOF      under the newest secret that both have, or REFUSE
 *     ====== TLS, if either requires it, keyed by the secret and the hellos ======
 *
 * On the load-balance port, batches flow only from the dialler to the listener: see outbound.h and inbound.h.
 */
#pragma once

#include "transport/link/keyring.h"
#include "transport/link/tcp.h"
#include "transport/link/version.h"
#include "transport/store/store.h"

enum { LINK_COUNT_MAX = 16 }; /* To one peer. */

/* The values are on the wire, where "auto" means that the other end may choose. */
enum tls_policy { TLS_AUTO = 0, TLS_ON = 1, TLS_OFF = 2 };

/* Which port a link is for. The values are on the wire. */
enum link_purpose { LINK_FOR_BALANCE = 0, LINK_FOR_CLUSTER = 1 };

struct link_config {
    enum link_purpose purpose;
    const char *node_id;
    struct flowring_id store_id;
    enum durability durability;
    const struct keyring *keyring; /* The owner may change what it holds. */
    enum tls_policy tls;
    uint64_t timeout_ns;
};

/* What the links of a node share. */
struct link_context {
    struct runtime *runtime;
    struct store *store;                                /* NULL for links to the coordinator. */
    bool (*takes_batch)(struct connection *connection); /* Likewise. */
    struct link_config config;
    struct tls_context *tls;
    struct encoder fields; /* Of the frame that is being written. */
};

struct hello {
    struct version_range versions;
    enum link_purpose purpose;
    char node_id[NAME_SIZE];
    struct flowring_id store_id;
    uint32_t link_index;
    enum durability durability;
    enum tls_policy tls;
    uint64_t timeout_ms;
    char dialled_id[NAME_SIZE]; /* Empty from the listener. */
};

enum link_state { LINK_AWAITING_HELLO, LINK_AWAITING_PROOF, LINK_OPEN, LINK_REFUSING };

struct link {
    struct list entry; /* Among a listener's. */
    struct link_context *context;
    struct connection connection;
    enum link_state state;
    bool is_dialler;
    uint64_t started_ns;
    struct hello own;
    struct hello peer;
    uint64_t version;              /* The highest that both speak, or 0. Nothing that it lacks may be sent. */
    struct encoder transcript;     /* A byte that says what a key is for, then both hellos. */
    struct key mark;               /* Of the secret that it was opened with. */
    struct flowring_error refusal; /* Empty unless the two ends cannot work together. */
};

void link_dial(struct link *link, struct link_context *context, const struct address *address,
               const char *peer_id, uint32_t link_index);
void link_answer(struct link *link, struct link_context *context, int fd, const struct address *address);
void link_fini(struct link *link);

/* Like connection_read(), but it deals with the handshake and with pings itself, except for notices. */
bool link_read(struct link *link, struct frame *frame);
void link_step(struct link *link);

static inline bool link_is_open(const struct link *link) {
    return link->state == LINK_OPEN && !link->connection.broken;
}

void link_context_fini(struct link_context *context);

/* Encode a frame's fields into what this returns, then call link_write(). */
static inline struct encoder *link_fields(struct link *link) {
    return encoder_reset(&link->context->fields);
}

static inline void link_write(struct link *link, enum frame_type type, struct buffer *batch) {
    connection_write(&link->connection, type, &link->context->fields, batch);
}

/* For a frame that is intact, yet makes no sense. */
static inline void link_reject(struct link *link) {
    connection_break(&link->connection, "it broke the protocol");
}
