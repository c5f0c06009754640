/*
 * Round robin within one commit, without the lock. Targets get a flowfile each in turn, or under load a run
 * each, so that a commit makes a few full batches however many targets there are.
 *
 * A round brings every target up to the same level, so one that had a short run gets the rest in the next.
 * No two then differ by more than a run, and spread.c keeps runs short beside the shares.
 */
#pragma once

#include "transport/base/basics.h"

/* A target's, in flowfiles. */
struct deal_share {
    uint64_t lead; /* Over the least served, when the commit began. */
    uint64_t dealt;
};

struct deal {
    size_t turn;         /* The target of the next flowfile. */
    uint64_t left_count; /* Of its run. */
    size_t target_count;
    size_t first_turn;
    uint64_t run_count;      /* At 1, nothing below is kept until the end. */
    uint64_t flowfile_bytes; /* As a guess. */
    uint64_t level;
    unsigned full_batch_count; /* In this run. */
    struct deal_share *shares;
};

/* The shares must have their leads. After the end they say what each target got, less whole rounds of one. */
void deal_begin(struct deal *deal, size_t target_count, size_t turn, uint64_t run_count);
void deal_end(struct deal *deal);

void deal_begin_run(struct deal *deal);

/* The run ends with the next flowfile. */
void deal_cut_run(struct deal *deal);

/* Flowfiles can grow at any time, and a run is meant to fill one batch. */
static inline void deal_note_full_batch(struct deal *deal) {
    if (++deal->full_batch_count > 1)
        deal_cut_run(deal);
}

/* What is likely still to come in this run, or 0 if there are no runs. */
static inline size_t deal_run_bytes(const struct deal *deal) {
    return deal->left_count * deal->flowfile_bytes;
}

static inline void deal_one(struct deal *deal) {
    if (deal->run_count > 1 && --deal->left_count > 0)
        return;
    deal->turn = deal->turn + 1 < deal->target_count ? deal->turn + 1 : 0;
    if (deal->run_count > 1)
        deal_begin_run(deal);
}
