/*
 * An errand is a second's work on one member's share of a queue, which any member may ask for.
 *
 *     the host --> ask.c -- the coordinator's relay --> serve.c --> walk.c (list, read, drop), sweep.c
 *
 * The member keeps nothing between errands. Its answer says where it stopped, and the next goes on from
 * there. A relayed message may be lost, which the asker sees as a timeout. An errand for this node needs no
 * relay, and runs on the asker's thread. docs/reference/formats.md lists the fields.
 */
#pragma once

#include "node/library/core/node.h"

#define ERRAND_NS SECOND_NS

enum { ERRAND_PATIENCE_MS_MIN = 1000, ERRAND_PATIENCE_MS_MAX = 30000 };
enum { ERRAND_CHECK_MS = 200 }; /* How often a wait asks whether it is still worth it. */

/* The values are on the wire. The first two are kinds of relayed message, beside those about ledgers. */
enum { RELAYED_ERRAND = 16, RELAYED_ANSWER = 17 };
enum errand_kind { ERRAND_LIST, ERRAND_READ, ERRAND_DROP, ERRAND_PURGE, ERRAND_MOVE };

/* A flowfile's place. Parcels are walked by their numbers, so one that is made anew is met later. */
struct position {
    uint64_t parcel;
    uint64_t index;
};

struct errand {
    enum errand_kind kind;
    char queue[NAME_SIZE];
    struct position from;
    uint64_t bound; /* 0 at first. Then the last parcel, the piece to read, or how many are left to move. */
    struct flowring_slice arguments; /* Uuids, or a queue's name and changes. */
    uint32_t patience_ms;            /* For a disk that does not keep up. */
};

struct answer {
    enum flowring_status status; /* FLOWRING_OK if there is more to do, and FLOWRING_END if not. */
    struct flowring_error error;
    struct position next;
    uint64_t bound;
    struct flowring_queue_change change;
    struct encoder payload; /* Sightings, or a piece of content. */
};

/* One who waits for another member's answer. */
struct asker {
    struct list entry;
    uint64_t number;
    struct answer *answer;
    bool is_answered;
};

/* message.c */
void errand_encode(struct encoder *out, uint64_t number, const struct errand *errand);
bool errand_decode(struct decoder *body, struct errand *errand);
void answer_encode(struct encoder *out, uint64_t number, const struct answer *answer);
void answer_decode(struct decoder *body, struct answer *answer);

/* serve.c: the first without the lock, and the second with it. `answer` starts zeroed, but for its memory. */
void errand_run(struct flowring_node *node, const struct errand *errand, struct answer *answer);
void errand_send(struct flowring_node *node, const char *member_id, const struct encoder *body);

/* These take the lock themselves. */
enum flowring_status errand_walk(struct flowring_node *node, const struct errand *errand,
                                 struct answer *answer);
enum flowring_status errand_read(struct flowring_node *node, const struct errand *errand,
                                 struct answer *answer);
enum flowring_status errand_purge(struct flowring_node *node, const struct errand *errand,
                                  struct answer *answer);
enum flowring_status errand_move(struct flowring_node *node, const struct errand *errand,
                                 struct answer *answer);

/* All that follow need the lock. The first fails unless the store may be shown and changed now. */
enum flowring_status errand_check(struct flowring_node *node, struct flowring_error *error);

/* Fails once the disk has been waited for too long since then, or the node is closing. */
enum flowring_status errand_check_patience(struct flowring_node *node, const struct errand *errand,
                                           uint64_t since_ns, struct flowring_error *error);
enum flowring_status errand_await_disk(struct flowring_node *node, const struct errand *errand,
                                       struct condition condition, struct flowring_error *error);
enum flowring_status errand_await_safety(struct flowring_node *node, const struct errand *errand,
                                         struct flowring_error *error);
