/*
 * What the story knows of second copies: when the promise lets it destroy a machine, and what is no longer
 * promised once a fault has gone beyond that.
 */
#pragma once

#include "tests/sim/story/host.h"

/* Whether its copy is whole, and it has no other member's only copy. */
bool copies_may_lose(const struct host *host);
bool copies_can_save(const struct host *host); /* It has a whole copy, which is yet to be taken over. */
bool copies_depend_on(const struct host *host);
bool copies_await_takeover_by(const struct host *buddy);
bool copies_are_confirmed(const struct host *host);
uint64_t copies_replaced_ns(const struct host *host);

/* Whether the buddy is amid a write of the mirror, and the owner has synced several since. */
bool copies_are_far_behind(const struct host *host, const struct host *buddy);

/* Whether, beyond the promise, another member has long been waiting for its copy on that one. */
bool copies_have_lost_two(const struct host *host);

struct host *copies_buddy_of(const struct host *host); /* NULL if it has none. */
bool copies_have_moved_keys(void);                     /* By a takeover. */
bool copies_has_dropped_out(const struct host *host);

/* Once it is down, and as its disk is wiped or replaced, which does the same to the mirrors on it. */
enum harm { HARM_WIPED, HARM_OLDER };
void copies_note_harm(struct host *host, enum harm harm, bool is_promised);
/* A forced removal, or a loss of the cluster's state, is a second loss to one that is only mirrored. */
void copies_note_second_loss(void);
void copies_note_death(const struct host *host);

/* Looks into its node, if that is open. */
void copies_observe(struct host *host);

/* Whether it has a whole copy, if it can have one, and takes nobody over. */
bool copies_are_settled(const struct host *host);
void copies_trace(const struct host *host);
