/* How batches get from a session to the store. Nothing here runs per flowfile. */
#pragma once

#include "balancer/slot.h"
#include "node/library/session/session.h"

static inline enum flowring_status as_back_pressure(enum flowring_status status) {
    return status == FLOWRING_AGAIN ? FLOWRING_FULL : status;
}

/* These take the lock themselves, or need none. */

/*
 * Fills in the outputs of the session's `branches`. At a commit's first put into a queue, it waits for room
 * and fixes the route.
 */
enum flowring_status outputs_open(struct flowring_session *session, struct flowring_queue *queue,
                                  bool for_transfer, struct timeout *timeout);

#define EACH_BRANCH(branch, session) ARRAY_EACH (branch, &(session)->puts.branches)

/* `key` is NULL if the flowfile lacks the attribute that the route hashes by. */
static inline struct choice output_choose(const struct output *output, const struct flowring_slice *key) {
    const struct route *route = output->route;
    if (route->slots == NULL || (key == NULL && route->keys_are_ids))
        return (struct choice){output->deal.turn, CHOSEN_IN_TURN};
    if (route->addressees != NULL) {
        const struct addressee *named = key != NULL ? route_find_addressee(route, *key) : NULL;
        return named != NULL ? (struct choice){named->target, CHOSEN_BY_KEY}
                             : (struct choice){0, CHOSEN_NOBODY};
    }
    return (struct choice){route->slots[slot_of_key(key != NULL ? *key : flowring_text(""))],
                           key != NULL ? CHOSEN_BY_KEY : CHOSEN_WITHOUT_KEY};
}

/* Refuses a flowfile for which any branch has chosen nobody. */
enum flowring_status branches_check(struct flowring_session *session);

static inline void output_count_choice(struct output *output, struct choice choice) {
    if (choice.way == CHOSEN_IN_TURN)
        deal_one(&output->deal);
    else if (choice.way == CHOSEN_WITHOUT_KEY)
        output->keys.keyless_count++;
}

/* put.c: the first seals the draft if `bytes` more would take it past the route's limit. */
void draft_seal_if_full(struct flowring_session *session, struct output *output, size_t target, size_t bytes);
bool draft_reserve(struct flowring_session *session, struct output *output, size_t target, size_t bytes);

/* Waits until the disk has taken all that was sealed, which is what bounds a session's memory. */
enum flowring_status puts_make_way(struct flowring_session *session, size_t bytes, struct timeout *timeout);

/* Empties the builder into the session's list of sealed batches. */
void output_seal(struct flowring_session *session, struct output *output, size_t target,
                 struct batch_builder *builder, unsigned flags, size_t piece_bytes);
void output_seal_draft(struct flowring_session *session, struct output *output, size_t target);
/* Gives a branch the same batches as the flowfile that was sealed last. */
void output_seal_twin(struct flowring_session *session, const struct branch *branch);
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
void puts_close(struct puts *puts); /* After that. */
void puts_roll_back(struct puts *puts);
void puts_fini(struct puts *puts);
