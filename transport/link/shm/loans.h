/*
 * A payload in the arena is not sent but *lent*: the peer reads it where it lies, for as long as it needs to.
 * An ack is no release, so each loan has a flag of its own, which the last holder at the peer clears. Until
 * then the lender keeps the buffer out of its pool.
 *
 * A queue can hold a batch for ever. So once much is lent, the peer is asked to copy what comes, and to give
 * it back at once.
 */
#pragma once

#include "transport/link/pump.h"
#include "transport/link/shm/commons.h"

/* Zeroed is ready. */
struct lender {
    uint64_t is_out[LOAN_COUNT / 64];
    struct buffer *buffers[LOAN_COUNT];
    size_t count, bytes;
};

/* Returns false if it must go through the ring instead. */
bool lender_lend(struct lender *lender, struct side *side, struct buffer *payload, struct aside *loan);

/* Takes back what the peer has given back, or with `side` NULL, everything. */
void lender_collect(struct lender *lender, const struct side *side);

/* The other end of the loans. It outlasts its channel until the last has been given back. */
struct borrower {
    struct commons commons;
    atomic_uint references;
    atomic_bool has_copy;                        /* It has let go, and takes no more. */
    uint64_t is_touched[ARENA_BYTES / MIB / 64]; /* For each MiB of the peer's arena. */
    size_t touched_count;
    struct borrowed {
        struct buffer buffer;
        struct borrower *borrower;
        atomic_bool is_held;
    } loans[LOAN_COUNT];
};

/* Returns NULL without memory. */
struct borrower *borrower_create(const struct key *key, bool is_dialler);
void borrower_release(struct borrower *borrower);

/* Returns the payload, or NULL with the pump ended. */
struct buffer *borrower_take(struct borrower *borrower, struct pump *pump, const struct aside *loan);

/*
 * Puts a private copy in the place of what is still held, at the same addresses and unnoticed by its readers.
 * If that succeeds, the lender may have all back, and a dead one's arena is freed.
 */
bool borrower_let_go(struct borrower *borrower);
