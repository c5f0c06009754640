/*
 * A channel between two nodes that have proved the secret to each other, kept alive while it is quiet.
 *
 *     dialler                listener
 *     HELLO      ------->
 *                <-------    HELLO      each end checks the pair, and both come to the same verdict
 *     PROOF      ------->               an HMAC of both hellos, so an old one is no use, under each secret
 *                <-------    PROOF      under the newest secret that both have, or REFUSE
 *                <------>    SWITCH     if the hellos call for another channel than TCP: see switch.c
 *     ====== that channel, or else TLS if either requires it, keyed by the secret and the hellos ======
 *
 * It then carries frames for its owner, and does not look into them: streams of batches on the load-balance
 * port, and messages on the cluster port. Nothing mends a link that breaks. Its owner destroys it, and dials
 * again.
 */
#pragma once

#include "transport/base/list.h"
#include "transport/link/channel.h"
#include "transport/link/keyring.h"
#include "transport/link/rdma/rdma.h"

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
    enum cipher_library cipher_library;
    uint64_t timeout_ns;
    uint64_t version_min; /* If the release's own is not enough. */
    uint64_t incarnation;
    enum channel_kind channel;
    uint64_t host_mark; /* The same for all that share a kernel. With 0, memory is not shared. */
};

struct link;

/* What the links of a node share. */
struct link_context {
    struct runtime *runtime;
    struct link_config config;
    bool (*batch_is_intact)(
        struct flowring_slice batch); /* For the load-balance port. Any thread calls it. */
    /* Hears each hello first, and may break the link or take its socket. May be NULL. */
    void (*screen)(struct link *link);
    struct tls_context tls;
    struct rdma_context rdma;
    uint64_t told_causes[8]; /* Checksums of why links are on TCP, so that each is told once. */
    struct encoder fields;   /* Of the frame that is being written. */
};

/* Versions of the protocol on both ports. docs/reference/formats.md says which changes need a new one. */
struct version_range {
    uint64_t min;
    uint64_t max;
};

enum { VERSION_OF_MIRRORS = 2, VERSION_OF_CHANNELS = 2 };

/* Those that this release speaks. It keeps the last release's highest, or there is no rolling upgrade. */
struct version_range protocol_versions(void);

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
    uint64_t incarnation;
    uint64_t mirror_generation; /* From the dialler of a link that carries a mirror, and not streams. */
    enum channel_kind channel;
    uint64_t host_mark;
};

enum link_state { LINK_AWAITING_HELLO, LINK_AWAITING_PROOF, LINK_SWITCHING, LINK_OPEN, LINK_REFUSING };

struct link {
    struct list entry; /* Among a listener's. */
    struct link_context *context;
    struct channel *channel;
    struct channel *other; /* The one that it is switching to, and then TCP, while that is of use. Or NULL. */
    enum link_state state;
    bool is_dialler;
    uint64_t started_ns;
    uint64_t spoke_ns;
    struct frame unread; /* Its type is 0 unless the owner has put a frame back. */
    struct hello own;
    struct hello peer;
    uint64_t version;              /* The highest that both speak, or 0. Nothing that it lacks may be sent. */
    struct encoder transcript;     /* A byte that says what a key is for, then both hellos. */
    struct key mark;               /* Of the secret that it was opened with. */
    struct flowring_error refusal; /* Empty unless the two ends cannot work together. */
};

/* Returns NULL without memory, which stops the node. */
struct link *link_dial(struct link_context *context, const struct address *address, const char *peer_id,
                       uint32_t link_index);

struct link *link_dial_mirror(struct link_context *context, const struct address *address,
                              const char *peer_id, uint64_t generation);

/* The first is for one that was dialled, and allows NULL. */
void link_destroy(struct link *link);
void link_fini(struct link *link);

/* `link` is the caller's memory, and takes over the channel. */
void link_answer(struct link *link, struct link_context *context, struct channel *channel);

/* For a link whose socket was answered elsewhere: acts on the fields of the hello that came there. */
void link_hear_hello(struct link *link, struct flowring_slice fields);

/* Those fields, of a link that is being screened. */
struct flowring_slice link_heard_hello(const struct link *link);

/* A buddy is given up much sooner than a peer, since commits wait for it. */
static inline uint64_t link_mirror_timeout_ns(const struct link_config *config) {
    return MIN(config->timeout_ns, 5 * SECOND_NS);
}

/* Its links must have been destroyed, and the workers drained of them. */
void link_context_fini(struct link_context *context);

/*
 * Lends the owner's next frame until the next call. The handshake and bare pings are dealt with on the way.
 */
bool link_read(struct link *link, struct frame *frame);

/* Has the next read give that frame again. Meanwhile little is received, which pushes back on the peer. */
static inline void link_unread(struct link *link, const struct frame *frame) {
    link->unread = *frame;
}

/* Encode a frame's fields into what this returns, then call link_write(). The payload may be NULL. */
static inline struct encoder *link_fields(struct link *link) {
    return encoder_reset(&link->context->fields);
}

void link_write(struct link *link, enum frame_type type, struct buffer *payload);
void link_step(struct link *link);

#define link_break(link, ...) channel_break((link)->channel, __VA_ARGS__)
#define link_reject(link, ...) channel_reject((link)->channel, __VA_ARGS__)

static inline bool link_is_open(const struct link *link) {
    return link->state == LINK_OPEN && !link->channel->is_broken;
}

static inline bool link_is_for_mirror(const struct link *link) {
    return (link->is_dialler ? link->own : link->peer).mirror_generation != 0;
}

static inline bool link_is_encrypted(const struct link *link) {
    return link->channel->kind == CHANNEL_TCP && (link->own.tls == TLS_ON || link->peer.tls == TLS_ON);
}

static inline bool link_is_broken(const struct link *link) {
    return link->channel->is_broken;
}

/* Why it was refused, or else why it broke. */
static inline const char *link_trouble(const struct link *link) {
    return link->state == LINK_REFUSING ? link->refusal.message : link->channel->trouble.message;
}

static inline const struct address *link_address(const struct link *link) {
    return &link->channel->peer;
}

/* Whether at most so many bytes are unsent. If not, there will be a turn once some have left. */
static inline bool link_has_room(const struct link *link, size_t unsent_bytes_max) {
    return channel_has_room(link->channel, unsent_bytes_max);
}

static inline bool link_is_flushed(const struct link *link) {
    return link_has_room(link, 0);
}
