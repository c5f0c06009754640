/*
 * Tells a bad flowfile from a sink that is down. It only decides: consumer.c runs, waits and stores.
 *
 *     a chunk fails -> halve it -> one fails alone -> retry it -> try a witness -+-> it succeeds: set aside
 *                                                        ^                       |
 *                                                        '--- a longer pause ----'-- it fails too: an outage
 *
 * The witness is a later flowfile, and nothing overtakes the suspect but that. Witnesses are sought further
 * and further back, so a run of bad flowfiles is got past too. Where few wait, none may be good, and nothing
 * can tell the two apart. Then a handful are set aside on weaker evidence, so an outage takes no more than
 * those.
 */
#pragma once

#include "node/program/base/failure.h"

#include <flowring/flowring.h>

#define RETRIES_FOREVER UINT64_MAX

enum outcome {
    OUTCOME_SUCCESS,
    OUTCOME_FAILURE,
    OUTCOME_BAD_DATA, /* The command says that the input is to blame, */
    OUTCOME_OUTAGE,   /* or that it is not. */
};

/* What outlasts a crash. */
struct suspicion {
    struct flowring_id first_id;
    uint64_t count;          /* Flowfiles from that one on, of which one fails. 0 if there is none. */
    uint64_t attempt_count;  /* Once it is only one. */
    uint64_t unproven_count; /* Set aside without a witness since the last success. */
};

enum step { STEP_RUN, STEP_WITNESS, STEP_SET_ASIDE };

/* Set the first two, and zero the rest. */
struct verdict {
    uint64_t retries;
    bool is_hasty; /* The input ends, so no outage can be waited out. */

    struct suspicion suspicion;
    enum step step;         /* The next. */
    bool is_down;           /* The command has said so. */
    bool is_vouched_for;    /* A witness has succeeded, and one more failure settles it. */
    bool was_slow;          /* The suspect's last run. */
    uint64_t failure_count; /* In a row, with pauses between. */

    uint64_t witness_place; /* How many flowfiles come before the next. */
    bool was_last_witness;  /* None could be had beyond the last. */
    uint64_t round_count;
    uint64_t witness_count; /* That have failed since the last success. */

    uint64_t succeeded_ns;
    uint64_t failing_ns; /* Since when nothing has succeeded, or 0. */
    bool was_working;    /* Just before that, or these flowfiles have failed before. */
    uint64_t
        backlog_count; /* The most that have waited since, less those set aside. Some may have moved on. */
    uint64_t recent_count; /* Set aside, with no long gap between. */
    uint64_t set_aside_ns;
};

struct trial {
    struct flowring_id first_id;
    uint64_t count;
    bool was_seen; /* Before this run. */
    enum outcome outcome;
    uint64_t started_ns;
    uint64_t ended_ns;
    uint64_t waiting_count; /* In the queue now, these included. */
};

/* Of flowfiles in the next chunk, or 0 for any. */
size_t verdict_count_max(const struct verdict *verdict);

/* Whether the suspect should be held through the pause, so that no other node begins the count anew. */
bool verdict_holds_suspect(const struct verdict *verdict);

/* Before the next run. It may shrink if more flowfiles come. */
uint64_t verdict_pause_ns(const struct verdict *verdict, uint64_t waiting_count, uint64_t failed_ns);

/* Drops a suspicion that is not about the flowfile that now comes first. */
void verdict_meet(struct verdict *verdict, struct flowring_id first_id);

/* What to store before a run, in case the node does not survive it. */
struct suspicion verdict_if_fatal(const struct verdict *verdict, struct flowring_id first_id, uint64_t count);

void verdict_hear(struct verdict *verdict, const struct trial *trial);

/* `available_count` flowfiles could be had, the suspect included. Returns how many to pass over, or 0 for
 * none. */
uint64_t verdict_place_witness(struct verdict *verdict, uint64_t available_count);

void verdict_note_set_aside(struct verdict *verdict, uint64_t now_ns);

/* After a restart. `was_fatal` says that every attempt was ended by the node's own end. */
void verdict_resume(struct verdict *verdict, struct suspicion stored, bool was_fatal, uint64_t now_ns);
