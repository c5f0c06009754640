/*
 * A node's part in second copies: as an owner, as a buddy, and as the host of stand-ins. It follows the plans
 * that the coordinator or the host gives it, and says what it would have changed in its own.
 * docs/internals/mirrors.md explains the whole. Everything here needs the node's lock, unless it says
 * otherwise.
 */
#pragma once

#include "balancer/balancer.h"
#include "node/library/core/thread.h"
#include "transport/mirror/fetcher.h"
#include "transport/mirror/keeper.h"

#include <flowring/watch.h>

/* What is known beside the plans. */
struct copies_view {
    bool is_known;
    bool is_store_doubted;    /* The cluster knows another store of this node, or a later state of it. */
    bool is_store_apart;      /* It was begun anew while the other's takeover was forgotten. */
    bool is_store_needed;     /* Its takeover fell short, so it goes on, marked. */
    bool is_plan_unsure;      /* The mirror may be one that this node had given up. */
    bool is_to_be_removed;    /* So after its takeover it has no reason to start again. */
    bool keeps_strays;        /* The mirror of one that is not a member may still be asked for. */
    uint64_t recorded_serial; /* A generation or incarnation up to this outlasts a loss of the roster. */
};

/* See takeover.c. */
struct takeover {
    struct list entry;
    struct flowring_node *node;
    struct flowring_takeover_status status; /* Its `held_count` is UINT64_MAX until the mirror is open. */
    struct node_thread thread;
    bool has_ended;
    struct flowring_node *stand_in; /* While it takes sockets. */
    uint64_t fenced_ns;
};

/* A socket that was accepted for a stand-in. */
struct handed_socket {
    int fd;
    struct address caller;
    struct encoder hello;
};

struct copies {
    /* Fixed once the node is open. */
    flowring_recovery recover;
    void *context;

    ARRAY(struct member) members; /* By id, with their own addresses. */
    uint64_t members_revision;
    struct copies_view view;
    struct flowring_copy_plan plan; /* This node's. It stays as it was if the node is removed. */
    struct flowring_copy_report asks;
    bool has_news; /* For the coordinator. */

    /* See start.c. */
    bool is_confirmed;
    uint64_t first_filling; /* Of a hosted node's first plan. */
    struct fetcher *fetcher;
    bool has_fetched;
    uint64_t relearned_ns;    /* When to clear FORGOTTEN_KEY. */
    char directory[PATH_MAX]; /* The store's, absolute, once it has been opened anew. */

    struct list shippers;
    uint64_t whole_generation; /* As last told to the host. */
    bool has_told_of_loss;
    bool has_left_unheard; /* The coordinator did not confirm its last heartbeat. */

    bool is_keeping;
    struct keeper keeper;
    bool has_takeover_to_begin;
    bool is_closing;
    struct list takeovers;
    ARRAY(struct handed_socket) handed; /* A stand-in's. */
};

/* copies.c. The first needs no lock, and the last five are for the I/O thread. */
void copies_init(struct copies *copies);
const struct member *copies_find(const struct copies *copies, const char *id);
/* For whoever has filled in the members, which `has_new_members` says. */
void copies_hear(struct flowring_node *node, const struct copies_view *view, bool has_new_members);
void copies_hear_host(struct flowring_node *node, const struct member *members, size_t count);
/* For a node that is opened alone, and so cannot know that it was not taken over. */
void copies_doubt_if_mirrored(struct flowring_node *node);
/* Blocks. Marks a store that was just opened, if it came from a mirror that this node may have given up. */
void copies_heed_doubt(struct flowring_node *node);
void copies_note_stop(struct flowring_node *node);
void copies_open(struct flowring_node *node);
void copies_step(struct flowring_node *node);
void copies_take_leave(struct flowring_node *node); /* Gives the mirror a moment to get the journal's end. */
void copies_close(struct flowring_node *node);      /* Blocks, and may be repeated. */

/* owner.c */
void owner_step(struct flowring_node *node);
/* Whether nothing more will become safe unless something changes elsewhere. */
bool copies_are_stalled(const struct flowring_node *node);

/* start.c */
void start_hear(struct flowring_node *node);
void start_step(struct flowring_node *node);

/* reopen.c: blocks, and replaces the held store. Returns false if the node has stopped. */
enum replacement { REPLACE_END, REPLACE_ALL, REPLACE_BY_EMPTY };
bool node_replace_store(struct flowring_node *node, enum replacement replacement);

/* screen.c */
void screen_link(struct link *link);
void screen_open_links(struct flowring_node *node);
void screen_adopt_handed(struct flowring_node *node);
void screen_drop_handed(struct flowring_node *node);
/* Where its streams are to be dialled, which during a takeover is at its buddy. */
struct address copies_address_of(const struct flowring_node *node, const struct member *member);
const struct address *copies_own_address_of(const struct flowring_node *node, const struct member *member);

/* takeover.c. The last takes the lock itself, and blocks. */
struct takeover *takeover_find(const struct copies *copies, const char *id);
void takeovers_step(struct flowring_node *node);
void takeovers_stop(struct flowring_node *node);

/* describe.c */
bool copies_describe_wait(const struct flowring_node *node, struct flowring_error *text);
void copies_describe_node(const struct flowring_node *node, struct flowring_node_status *status);
void copies_describe_member(const struct flowring_node *node, struct flowring_member_status *status);
