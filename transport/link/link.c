#include "transport/link/link.h"

#include "transport/io/io.h"
#include "transport/link/handshake.h"
#include "transport/link/tcp.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAGIC "flowring"
#define HANDSHAKE_NS_MAX (10 * SECOND_NS)
#define PING_NS_MIN (10 * MILLISECOND_NS)
#define RETIRED_SECRET "the secret that opened it has been retired"
#define OTHER_SECRET "it has another secret; copy one secret file to every node"

enum { NONCE_BYTES = 32, PINGS_PER_TIMEOUT = 4 };

/* ---- Hellos ---- */

static void say_hello(struct link *link) {
    struct io *io = link->context->runtime->io;
    const struct hello *hello = &link->own;
    uint8_t nonce[NONCE_BYTES];
    if (io->system->random(io, nonce, sizeof nonce) < 0)
        link_break(link, "there are no random bytes to be had");

    struct encoder *fields = link_fields(link);
    encode_raw(fields, MAGIC, strlen(MAGIC));
    encode_number(fields, hello->versions.min);
    encode_number(fields, hello->versions.max);
    encode_number(fields, hello->purpose);
    encode_name(fields, hello->node_id);
    encode_id(fields, hello->store_id);
    encode_number(fields, hello->link_index);
    encode_number(fields, hello->durability);
    encode_number(fields, hello->tls);
    encode_number(fields, hello->timeout_ms);
    encode_name(fields, hello->dialled_id);
    encode_raw(fields, nonce, sizeof nonce);
    encode_number(fields, hello->incarnation);
    encode_number(fields, hello->mirror_generation);
    encode_number(fields, hello->channel);
    encode_number(fields, hello->host_mark);
    encode_slice(&link->transcript, encoder_slice(fields));
    link_write(link, FRAME_HELLO, NULL);
}

static uint64_t common_version(struct version_range own, struct version_range peer) {
    uint64_t highest = MIN(own.max, peer.max);
    return highest >= MAX(own.min, peer.min) ? highest : 0;
}

/* Every release's hello starts alike, up to the node id. The rest needs a version in common. */
static bool hear_hello(struct link *link, struct decoder *fields) {
    struct hello *hello = &link->peer;
    encode_slice(&link->transcript, (struct flowring_slice){fields->at, fields->left});
    bool has_magic = slice_equal(decode_raw(fields, strlen(MAGIC)), flowring_text(MAGIC));
    hello->versions.min = decode_number(fields);
    hello->versions.max = decode_number(fields);
    hello->purpose = decode_u32(fields, INT32_MAX);
    decode_name(fields, hello->node_id);
    if (!has_magic || fields->failed || hello->node_id[0] == '\0')
        return false;
    if ((link->version = common_version(link->own.versions, hello->versions)) == 0)
        return true;

    hello->store_id = decode_id(fields);
    hello->link_index = decode_u32(fields, LINK_COUNT_MAX - 1);
    hello->durability = decode_u32(fields, DURABILITY_MEMORY);
    hello->tls = decode_u32(fields, TLS_OFF);
    hello->timeout_ms = decode_u32(fields, UINT32_MAX);
    decode_name(fields, hello->dialled_id);
    decode_raw(fields, NONCE_BYTES);
    if (link->version >= VERSION_OF_MIRRORS) {
        hello->incarnation = decode_number(fields);
        hello->mirror_generation = decode_number(fields);
    }
    if (link->version >= VERSION_OF_CHANNELS) {
        hello->channel = decode_u32(fields, CHANNEL_RDMA);
        hello->host_mark = decode_number(fields);
    }
    return !fields->failed && link->is_dialler == (hello->dialled_id[0] == '\0');
}

static bool hellos_agree(const struct hello *own, const struct hello *peer, struct flowring_error *why_not) {
    if (common_version(own->versions, peer->versions) == 0)
        error_write(why_not,
                    "it speaks protocol versions %" PRIu64 " to %" PRIu64 ", and this node %" PRIu64
                    " to %" PRIu64 "; upgrade %s, a release at a time",
                    peer->versions.min, peer->versions.max, own->versions.min, own->versions.max,
                    peer->versions.max < own->versions.min ? peer->node_id : own->node_id);
    else if (peer->purpose != own->purpose)
        error_write(why_not,
                    "a cluster-port was taken for a balance-port, or the other way round; check both");
    else if (own->dialled_id[0] != '\0' && strcmp(own->dialled_id, peer->node_id) != 0)
        error_write(why_not, "the node at that address is %s; check the host and balance-port of both",
                    peer->node_id);
    else if (peer->dialled_id[0] != '\0' && strcmp(peer->dialled_id, own->node_id) != 0)
        error_write(why_not, "it is looking for %s; check the host and balance-port of that node",
                    peer->dialled_id);
    else if (peer->durability != own->durability)
        error_write(why_not, "its durability is %s and this node's is %s; give every node the same",
                    durability_name(peer->durability), durability_name(own->durability));
    else if (own->tls != TLS_AUTO && peer->tls != TLS_AUTO && own->tls != peer->tls)
        error_write(why_not,
                    "%s requires TLS and the other has turned it off; give every node the same tls setting",
                    own->tls == TLS_ON ? "this node" : "that node");
    else
        return switch_is_agreed(own, peer, why_not);
    return false;
}

/* ---- Proofs ---- */

static bool derive(struct link *link, const struct secret *secret, enum key_purpose purpose,
                   struct key *key) {
    if (!link->transcript.failed) {
        link->transcript.data[0] = (uint8_t)purpose;
        if (key_derive(secret_slice(secret), encoder_slice(&link->transcript), key))
            return true;
    }
    link_break(link, "out of memory");
    return false;
}

static void give_proofs(struct link *link, const struct secret *secrets, size_t count) {
    struct encoder *fields = link_fields(link);
    for (size_t i = 0; i < count; i++) {
        struct key proof;
        if (!derive(link, &secrets[i], link->is_dialler ? DIALLER_PROOF : LISTENER_PROOF, &proof))
            return;
        encode_slice(fields, (struct flowring_slice){proof.bytes, KEY_BYTES});
    }
    link_write(link, FRAME_PROOF, NULL);
}

/* The newest of our secrets that the peer has proved, or NULL. */
static const struct secret *find_proved(struct link *link, struct decoder *fields) {
    const struct keyring *keyring = link->context->config.keyring;
    const struct secret *proved = NULL;
    for (size_t given = 0; given < SECRET_COUNT_MAX && fields->left > 0; given++) {
        struct flowring_slice proof = decode_slice(fields);
        for (size_t i = 0; i < keyring->count; i++) {
            struct key expected;
            if (!derive(link, &keyring->secrets[i], link->is_dialler ? LISTENER_PROOF : DIALLER_PROOF,
                        &expected))
                return NULL;
            if (key_equal(&expected, proof))
                proved = &keyring->secrets[i];
        }
    }
    return proved;
}

bool link_derive(struct link *link, enum key_purpose purpose, struct key *key) {
    const struct secret *secret = keyring_find(link->context->config.keyring, &link->mark);
    if (secret == NULL)
        link_break(link, RETIRED_SECRET);
    return secret != NULL && derive(link, secret, purpose, key);
}

void link_open_channel(struct link *link) {
    struct link_context *context = link->context;
    struct channel_terms terms = {.batch_is_intact = context->batch_is_intact};
    if (link->own.purpose == LINK_FOR_CLUSTER)
        terms.payload_type = FRAME_MESSAGE;
    else if (link_is_for_mirror(link))
        terms.payload_type = FRAME_CHUNK;
    else if (!link->is_dialler)
        terms.payload_type = FRAME_BATCH;
    if (link_is_encrypted(link))
        terms.tls =
            (struct tls_terms){.context = &context->tls,
                               .library = context->config.cipher_library,
                               .is_client = link->is_dialler,
                               .receives_bulk = link->own.purpose == LINK_FOR_BALANCE && !link->is_dialler};
    if (terms.tls.context == NULL || link_derive(link, TLS_KEY, &terms.tls.key))
        channel_open(link->channel, &terms);
    explicit_bzero(&terms, sizeof terms);
    link->state = LINK_OPEN;
    runtime_wake(context->runtime);
}

static void on_hello(struct link *link, struct decoder *fields) {
    if (!hear_hello(link, fields)) {
        link_reject(link, "its hello cannot be read");
        return;
    }
    if (link->context->screen != NULL)
        link->context->screen(link);
    if (link_is_broken(link))
        return;
    if (!link->is_dialler)
        say_hello(link);
    link->state = hellos_agree(&link->own, &link->peer, &link->refusal) ? LINK_AWAITING_PROOF : LINK_REFUSING;
    if (link->is_dialler && link->state == LINK_AWAITING_PROOF)
        give_proofs(link, link->context->config.keyring->secrets, link->context->config.keyring->count);
}

void link_hear_hello(struct link *link, struct flowring_slice fields) {
    struct decoder decoder = decoder_of(fields);
    on_hello(link, &decoder);
}

struct flowring_slice link_heard_hello(const struct link *link) {
    struct decoder transcript = decoder_of(encoder_slice(&link->transcript));
    (void)decode_number(&transcript);
    return decode_slice(&transcript);
}

/* The dialler goes first, so a stranger who merely connects learns nothing to guess the secret from. */
static void on_proof(struct link *link, struct frame *frame) {
    const struct secret *secret = frame->type == FRAME_PROOF ? find_proved(link, &frame->fields) : NULL;
    if (link->channel->is_broken)
        return;
    if (secret == NULL) {
        error_write(&link->refusal, OTHER_SECRET);
        link->state = LINK_REFUSING;
        link_fields(link);
        link_write(link, FRAME_REFUSE, NULL);
        return;
    }
    if (!link->is_dialler)
        give_proofs(link, secret, 1);
    link->mark = secret->mark;
    switch_begin(link);
}

/* ---- The life of a link ---- */

void link_answer(struct link *link, struct link_context *context, struct channel *channel) {
    const struct link_config *config = &context->config;
    uint64_t now_ns = context->runtime->now_ns;
    *link = (struct link){.context = context, .channel = channel, .started_ns = now_ns, .spoke_ns = now_ns};
    link->own = (struct hello){
        .versions = protocol_versions(),
        .purpose = config->purpose,
        .store_id = config->store_id,
        .durability = config->durability,
        .tls = config->tls == TLS_AUTO && !address_is_loopback(&channel->peer) ? TLS_ON : config->tls,
        .timeout_ms = config->timeout_ns / MILLISECOND_NS,
        .incarnation = config->incarnation,
        .channel =
            config->purpose == LINK_FOR_CLUSTER || config->tls == TLS_ON ? CHANNEL_TCP : config->channel,
        .host_mark = config->host_mark,
    };
    link->own.versions.min = MAX(link->own.versions.min, config->version_min);
    name_copy(link->own.node_id, config->node_id);
    encode_number(&link->transcript, 0);
}

static struct link *dial(struct link_context *context, const struct address *address, const char *peer_id,
                         uint32_t link_index, uint64_t mirror_generation) {
    struct link *link = malloc(sizeof *link);
    struct channel *channel = link != NULL ? tcp_dial(context->runtime, address) : NULL;
    if (channel == NULL) {
        runtime_fail_no_memory(context->runtime);
        free(link);
        return NULL;
    }
    link_answer(link, context, channel);
    link->is_dialler = true;
    link->own.link_index = link_index;
    link->own.mirror_generation = mirror_generation;
    name_copy(link->own.dialled_id, peer_id);
    say_hello(link);
    return link;
}

struct link *link_dial(struct link_context *context, const struct address *address, const char *peer_id,
                       uint32_t link_index) {
    return dial(context, address, peer_id, link_index, 0);
}

struct link *link_dial_mirror(struct link_context *context, const struct address *address,
                              const char *peer_id, uint64_t generation) {
    return dial(context, address, peer_id, 0, generation);
}

void link_fini(struct link *link) {
    channel_destroy(link->channel);
    channel_destroy(link->other);
    encoder_fini(&link->transcript);
}

void link_destroy(struct link *link) {
    if (link != NULL)
        link_fini(link);
    free(link);
}

void link_context_fini(struct link_context *context) {
    tls_context_fini(&context->tls);
    rdma_context_fini(&context->rdma);
    encoder_fini(&context->fields);
}

void link_write(struct link *link, enum frame_type type, struct buffer *payload) {
    const struct encoder *fields = &link->context->fields;
    if (fields->failed)
        link_break(link, "out of memory");
    if (link->channel->is_broken)
        return;
    channel_write(link->channel, &(struct frame){type, decoder_of(encoder_slice(fields)), payload});
    link->spoke_ns = link->context->runtime->now_ns;
}

static bool is_notice(const struct link *link, const struct frame *ping) {
    return ping->fields.left > 0 && link->own.purpose == LINK_FOR_BALANCE && !link->is_dialler &&
           !link_is_for_mirror(link);
}

bool link_read(struct link *link, struct frame *frame) {
    if (link->unread.type != 0) {
        *frame = link->unread;
        link->unread.type = 0;
        return link_is_open(link);
    }
    while (link->state != LINK_REFUSING && channel_read(link->channel, frame)) {
        if (link->state == LINK_OPEN && (frame->type != FRAME_PING || is_notice(link, frame)))
            return true;
        if (link->state == LINK_AWAITING_HELLO && frame->type == FRAME_HELLO)
            on_hello(link, &frame->fields);
        else if (link->state == LINK_AWAITING_PROOF &&
                 (frame->type == FRAME_PROOF || frame->type == FRAME_REFUSE))
            on_proof(link, frame);
        else if (link->state == LINK_SWITCHING && frame->type == FRAME_SWITCH)
            switch_hear(link, &frame->fields);
        else if (link->state != LINK_OPEN)
            link_reject(link, "it sent a frame of type %d amid the handshake", frame->type);
    }
    return false;
}

static void keep_alive(struct link *link) {
    struct channel *channel = link->channel;
    struct runtime *runtime = channel->runtime;
    uint64_t timeout_ns = link->context->config.timeout_ns;
    uint64_t peer_timeout_ns = link->peer.timeout_ms * MILLISECOND_NS;
    if (link_is_for_mirror(link)) {
        timeout_ns = link_mirror_timeout_ns(&link->context->config);
        peer_timeout_ns = MIN(peer_timeout_ns, timeout_ns);
    }
    uint64_t ping_ns = MAX(peer_timeout_ns / PINGS_PER_TIMEOUT, PING_NS_MIN);

    /* A peer is not silent while it is we who do not read. */
    if (!channel->is_starved)
        channel->heard_ns = runtime->now_ns;
    if (runtime_reached(runtime, channel->heard_ns + timeout_ns))
        link_break(link, "it fell silent");
    if (runtime_reached(runtime, link->spoke_ns + ping_ns) && link_is_flushed(link)) {
        link_fields(link);
        link_write(link, FRAME_PING, NULL);
        runtime_wake_at(runtime, link->spoke_ns + ping_ns);
    }
}

void link_step(struct link *link) {
    uint64_t handshake_ns = MIN(link->context->config.timeout_ns, HANDSHAKE_NS_MAX);
    if (link->channel->is_broken)
        return;
    switch_step(link);
    if (link->state == LINK_OPEN && keyring_find(link->context->config.keyring, &link->mark) == NULL)
        link_break(link, RETIRED_SECRET);
    else if (link->state == LINK_OPEN)
        keep_alive(link);
    else if (link->state == LINK_REFUSING && link_is_flushed(link))
        link_break(link, "%s", link->refusal.message);
    else if (runtime_reached(link->context->runtime, link->started_ns + handshake_ns))
        link_break(link, "it did not answer in time");
    channel_step(link->channel);
}
