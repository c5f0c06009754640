/* How batches get from a session to the store. Nothing here runs per flowfile. */
#pragma once

#include "node/library/session/session.h"

static inline enum flowring_status as_back_pressure(enum flowring_status status) {
    return status == FLOWRING_AGAIN ? FLOWRING_FULL : status;
}

/* These take the lock themselves, or need none. */

/* At a commit's first put into that queue, waits for room and fixes the route. */
enum flowring_status output_open(struct flowring_session *session, struct flowring_queue *queue,
                                 struct timeout *timeout, struct output **output);

/* Empties the builder into the session's list of sealed batches. */
void output_seal(struct flowring_session *session, struct output *output, size_t target,
                 struct batch_builder *builder, unsigned flags, size_t piece_bytes);
void output_seal_draft(struct flowring_session *session, struct output *output, size_t target);
void puts_seal_all(struct flowring_session *session);

/* Gives the sealed batches to the store as the disk takes them. FLOWRING_FULL if some are left. */
enum flowring_status puts_hand_over(struct flowring_session *session, struct timeout *timeout);

size_t puts_sealed_bytes(const struct puts *puts);

/* These need the lock. */

/* A wait for the disk to take `bytes` begins with a demand. It also ends if the commit must give way, which
 * frees what the commit took of the disk and spoils the session. */
void puts_demand(struct flowring_session *session, size_t bytes);
bool puts_must_give_way(const struct flowring_session *session);
enum flowring_status puts_give_way(struct flowring_session *session);

void puts_commit(struct flowring_session *session);
void puts_roll_back(struct puts *puts);
void puts_fini(struct puts *puts);
