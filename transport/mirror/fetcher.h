/* Compares a held journal with its whole mirror, and fetches what the journal lacks into INCOMING_NAME. */
#pragma once

#include "transport/mirror/buddy_link.h"
#include "transport/mirror/receiver.h"

enum fetch_outcome {
    FETCH_UNDECIDED,
    FETCH_NEEDLESS,   /* The journal has all that the mirror has. */
    FETCH_IMPOSSIBLE, /* The buddy has no mirror that is of any use. */
    FETCHED_END,      /* The last segments. */
    FETCHED_ALL,
};

/* What the owner knows of its journal beforehand. */
enum journal_standing {
    JOURNAL_SOUND,
    JOURNAL_DOUBTED,    /* It is empty, older or damaged. */
    JOURNAL_SUPERSEDED, /* It was taken over. */
    JOURNAL_FETCHED,    /* In this run, so doing that again would not help. */
};

struct fetcher {
    const struct journal *journal;
    enum journal_standing standing;
    struct buddy_link buddy_link;
    enum { FETCHER_AWAITING_STATE, FETCHER_COMPARING, FETCHER_RECEIVING, FETCHER_CLOSING } phase;
    struct mirror_state state;
    struct journal_location own_end;
    struct io_request comparison;
    struct receiver receiver;
    bool wants_all;
    bool must_start_over;
    bool is_own_fault; /* The last attempt failed on this node's disk. */
    enum fetch_outcome outcome;
};

/* Returns NULL without memory, which stops the node. */
struct fetcher *fetcher_create(const struct journal *journal, enum journal_standing standing,
                               struct link_context *context, const struct flowring_buddy *buddy,
                               const struct address *address);
void fetcher_step(struct fetcher *fetcher);

static inline bool fetcher_is_fetching(const struct fetcher *fetcher) {
    return fetcher->phase >= FETCHER_RECEIVING;
}

/* Removes what a fetch has left behind, if one has. Blocks. */
void fetcher_clean_up(const struct journal *journal);

/* Blocks. NULL is allowed. */
void fetcher_destroy(struct fetcher *fetcher);
