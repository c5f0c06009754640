/*
 * Moves a link from TCP to another channel, once the secret is proved. The two ends' new channels set each
 * other up by taking turns, and the link carries what they say, each time signed along with all that went
 * before. So the channel is bound to the secret, and to this link.
 *
 * The listener speaks first and last. An end that fails says FAILED, which a dialler repeats, and the
 * listener answers with GIVEN_UP. So TLS can follow at once, as it does a proof. Both then go on over TCP,
 * unless one of them had named the channel.
 */
#include "transport/base/checksum.h"
#include "transport/link/handshake.h"
#include "transport/link/shm/shm.h"

/* The values are on the wire. */
enum turn { TURN_MORE = 0, TURN_DONE = 1, TURN_FAILED = 2, TURN_GIVEN_UP = 3 };

#define WORDS_BYTES_MAX sizeof(struct flowring_error)
#define TRANSCRIPT_BYTES_MAX (16 * KIB)

/* ---- Choosing ---- */

static enum channel_kind named_channel(const struct hello *own, const struct hello *peer) {
    return own->channel != CHANNEL_AUTO ? own->channel : peer->channel;
}

bool switch_is_agreed(const struct hello *own, const struct hello *peer, struct flowring_error *why_not) {
    enum channel_kind kind = named_channel(own, peer);
    const char *name = channel_kind_name(kind);
    if (kind != CHANNEL_TCP && kind != CHANNEL_AUTO && peer->versions.max < VERSION_OF_CHANNELS)
        error_write(why_not, "its release has no link %s; upgrade it, or set link to auto here", name);
    else if (peer->channel != CHANNEL_AUTO && peer->channel != kind)
        error_write(
            why_not,
            "its link must be %s and this node's %s; give both the same link and tls, or link auto to one",
            channel_kind_name(peer->channel), name);
    else if (kind == CHANNEL_SHM && own->host_mark != peer->host_mark)
        error_write(why_not, "link shm needs both on one machine, and it is on another; set link to auto");
    else if (kind == CHANNEL_RDMA && (own->tls != TLS_OFF || peer->tls != TLS_OFF))
        error_write(why_not, "link rdma is not encrypted, which %s has not agreed to; set tls to off there",
                    own->tls != TLS_OFF ? own->node_id : peer->node_id);
    else
        return true;
    return false;
}

static void tell_once(struct link *link, const char *cause) {
    struct link_context *context = link->context;
    uint64_t mark = checksum(cause, strlen(cause), 0) | 1;
    for (uint64_t *told = context->told_causes;
         told < context->told_causes + COUNT_OF(context->told_causes) && *told != mark; told++) {
        if (*told != 0)
            continue;
        *told = mark;
        runtime_post(context->runtime, FLOWRING_EVENT_MEMBERS,
                     "the link with %s is on TCP and not shared memory, as %s", link->peer.node_id, cause);
        return;
    }
}

static enum channel_kind choose(struct link *link) {
    enum channel_kind kind = named_channel(&link->own, &link->peer);
    if (kind != CHANNEL_AUTO || link->own.host_mark == 0)
        return kind != CHANNEL_AUTO ? kind : CHANNEL_TCP;
    if (link->own.host_mark == link->peer.host_mark)
        return CHANNEL_SHM;
    tell_once(link,
              link->version < VERSION_OF_CHANNELS ? "it is of an older release" : "it is on another machine");
    return CHANNEL_TCP;
}

/* ---- Taking turns ---- */

static bool sign(struct link *link, bool is_dialler, enum turn turn, struct flowring_slice words,
                 struct key *signature) {
    encode_number(&link->transcript, turn);
    encode_slice(&link->transcript, words);
    return link_derive(link, is_dialler ? DIALLER_SWITCH : LISTENER_SWITCH, signature);
}

static void say(struct link *link, enum turn turn, struct flowring_slice words) {
    struct key signature;
    if (!sign(link, link->is_dialler, turn, words, &signature))
        return;
    struct encoder *fields = link_fields(link);
    encode_number(fields, turn);
    encode_slice(fields, words);
    encode_raw(fields, &signature, sizeof signature);
    link_write(link, FRAME_SWITCH, NULL);
}

static void prompt(struct channel *channel, struct flowring_slice words) {
    channel_write(channel, &(struct frame){FRAME_SWITCH, decoder_of(words), NULL});
}

static void finish(struct link *link) {
    struct channel *tcp = link->channel;
    link->channel = link->other;
    link->channel->heard_ns = tcp->runtime->now_ns;
    link->other = tcp;
    link_open_channel(link);
}

static void drop_other(struct link *link) {
    channel_destroy(link->other);
    link->other = NULL;
}

static void give_up(struct link *link, struct flowring_slice cause) {
    struct flowring_error text;
    enum channel_kind named = named_channel(&link->own, &link->peer);
    error_write(&text, "%.*s", (int)cause.size, (const char *)cause.data);
    drop_other(link);
    if (!link->is_dialler)
        say(link, TURN_GIVEN_UP, flowring_text(text.message));
    if (named != CHANNEL_AUTO) {
        error_write(&link->refusal, "link %s cannot be had, as %s", channel_kind_name(named), text.message);
        link->state = LINK_REFUSING;
        return;
    }
    /* Which of the two has found it makes no new cause. */
    const char *colon = strstr(text.message, ": ");
    tell_once(link, colon != NULL ? colon + 2 : text.message);
    link_open_channel(link);
}

void switch_begin(struct link *link) {
    struct link_context *context = link->context;
    enum channel_kind kind = choose(link);
    struct key key;
    if (kind == CHANNEL_TCP) {
        link_open_channel(link);
        return;
    }
    link->state = LINK_SWITCHING;
    if (kind == CHANNEL_RDMA)
        link->other = rdma_begin(context->runtime, link_address(link), &context->rdma);
    else if (link_derive(link, CHANNEL_KEY, &key))
        link->other = shm_begin(context->runtime, link_address(link), &key, link->is_dialler);
    explicit_bzero(&key, sizeof key);
    if (link->other == NULL)
        link_break(link, "out of memory");
    else if (!link->is_dialler)
        prompt(link->other, flowring_text(""));
}

static bool is_in_turn(const struct link *link, enum turn turn) {
    bool is_last_word = turn == TURN_DONE || turn == TURN_GIVEN_UP;
    return (link->is_dialler || !is_last_word) && (link->other != NULL || turn >= TURN_FAILED) &&
           link->transcript.size <= TRANSCRIPT_BYTES_MAX;
}

void switch_hear(struct link *link, struct decoder *fields) {
    enum turn turn = decode_u32(fields, TURN_GIVEN_UP);
    struct flowring_slice words = decode_slice(fields);
    words.size = MIN(words.size, WORDS_BYTES_MAX);
    struct key expected;
    if (!sign(link, !link->is_dialler, turn, words, &expected))
        return;
    if (!key_equal(&expected, decode_raw(fields, sizeof expected)))
        link_reject(link, "its switch is not signed with the secret");
    else if (!is_in_turn(link, turn))
        link_reject(link, "it went on with a switch out of turn");
    else if (turn == TURN_FAILED && link->is_dialler)
        say(link, TURN_FAILED, words);
    else if (turn >= TURN_FAILED)
        give_up(link, words);
    else if (turn == TURN_DONE)
        finish(link);
    else
        prompt(link->other, words);
}

static void pass_on_answers(struct link *link) {
    struct flowring_error cause;
    struct frame answer;
    if (channel_read(link->other, &answer)) {
        bool is_done = answer.fields.left == 0 && !link->is_dialler;
        say(link, is_done ? TURN_DONE : TURN_MORE,
            (struct flowring_slice){answer.fields.at, answer.fields.left});
        if (is_done)
            finish(link);
        else
            (void)channel_read(link->other, &answer);
    } else if (link->other->is_broken) {
        error_write(&cause, "%.100s says: %.400s", link->own.node_id, link->other->trouble.message);
        drop_other(link);
        say(link, TURN_FAILED, flowring_text(cause.message));
    }
}

/* A card is slow to notice that its peer has ended, and the socket is not. Shared memory has its own. */
static void tend_socket(struct link *link) {
    struct frame frame;
    if (channel_read(link->other, &frame)) {
        link_reject(link, "it went on over TCP after the switch");
    } else if (link->channel->kind == CHANNEL_SHM) {
        if (link->other->is_broken || channel_has_room(link->other, 0))
            drop_other(link);
    } else if (link->other->is_broken) {
        prompt(link->channel, flowring_text(link->other->trouble.message));
        channel_step(link->channel);
        drop_other(link);
    }
}

void switch_step(struct link *link) {
    if (link->other != NULL && link->state == LINK_SWITCHING)
        pass_on_answers(link);
    if (link->other != NULL && link->state == LINK_OPEN)
        tend_socket(link);
    if (link->other != NULL)
        channel_step(link->other);
}
