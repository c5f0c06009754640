/* What the files of the cluster share. */
#pragma once

#include "node/library/cluster/cluster.h"

/* News that needs no storing waits this long for more, so that a busy cluster stays quiet. */
#define NEWS_PAUSE_NS (200 * MILLISECOND_NS)

#define REFUSE(outcome, ...) FAIL(outcome, FLOWRING_INVALID, __VA_ARGS__)

/* A member's link, at the coordinator. */
struct member_link {
    struct link link;
    bool has_spoken;
    bool remembers;      /* It began with a roster of this cluster, so it would know of its own takeovers. */
    bool gets_no_row;    /* It was removed while it ran, or belongs to another cluster. */
    uint64_t step_count; /* How often its store has progressed, on this link. */
    bool was_vetted;     /* Its store has been compared with the roster's. */
    struct heartbeat heartbeat;

    uint64_t told_serial;
    uint64_t told_revision;
    uint64_t told_ns;
    struct digest sent_flow;
    struct digest asked_flow;
    struct encoder answers; /* Each behind its length. They follow the roster that shows their effect. */
};

#define EACH_MEMBER_LINK(member_link, cluster) \
    LIST_EACH (member_link, &(cluster)->coordinator.listener.links, struct member_link, link.entry)

static inline bool coordinator_serves(const struct coordinator *coordinator) {
    return coordinator->serving_term == coordinator->term;
}

static inline void coordinator_note_change(struct coordinator *coordinator) {
    coordinator->roster.serial++;
    coordinator->revision++;
}

/* Each roster goes to every member, so a large cluster hears of small news less often. */
static inline uint64_t coordinator_pause_ns(const struct coordinator *coordinator) {
    return MAX(NEWS_PAUSE_NS, coordinator->roster.rows.count * 10 * MILLISECOND_NS);
}

/* agent.c */
void agent_step(struct cluster *cluster);
void agent_hang_up(struct cluster *cluster);

/* coordinator.c */
void coordinator_step(struct cluster *cluster);
void coordinator_drop(struct cluster *cluster, struct member_link *member_link);
void coordinator_review(struct cluster *cluster, struct roster_row *row);
PRINTF_LIKE(4)
void coordinator_set_state(struct cluster *cluster, struct roster_row *row, enum flowring_node_state state,
                           const char *note_format, ...);
void coordinator_answer(struct member_link *member_link, uint64_t request_number, enum flowring_status status,
                        const struct flowring_error *outcome);

/* NULL unless that member is linked and has sent a heartbeat. */
struct member_link *coordinator_find(const struct cluster *cluster, const char *id);

/* NULL unless that member is linked, and has neither missed too many heartbeats nor said goodbye. */
const struct member_link *coordinator_in_touch(const struct cluster *cluster, const struct roster_row *row);
bool coordinator_has_other_destination(const struct cluster *cluster, const struct roster_row *row);

/* buddies.c */
void buddies_hear(struct cluster *cluster, const struct member_link *member_link, struct roster_row *row);
void buddies_tick(struct cluster *cluster);
void buddies_step(struct cluster *cluster);
/* Whether that heartbeat is from the store that the row is about, and so may change what that says of it. */
bool buddies_trust(const struct roster_row *row, const struct heartbeat *heartbeat);
/* Whether it is in touch, with the store that its row is about. */
bool buddies_has_own_data(const struct cluster *cluster, const struct roster_row *row);
/* A member that should not be left without that buddy now, or NULL. */
const struct roster_row *buddies_find_dependant(const struct cluster *cluster,
                                                const struct roster_row *buddy);

/* takeovers.c */
static inline bool is_taken_over(const struct roster_row *row) {
    return row->member.plan.takeover != FLOWRING_TAKEOVER_NONE;
}

/* `why_not` goes on from "it cannot be taken over, since". */
bool takeover_is_possible(const struct cluster *cluster, const struct roster_row *row,
                          struct flowring_error *why_not);
void takeover_begin(struct cluster *cluster, struct roster_row *row);
void takeover_go_on_with_offload(struct cluster *cluster,
                                 struct roster_row *row); /* It has dropped out of one. */
void takeover_call_off(struct cluster *cluster, struct roster_row *row, const char *reason);
/* For a member that may have been taken over by that buddy, which cannot say. */
void takeover_suspect(struct cluster *cluster, struct roster_row *row, struct flowring_buddy *buddy);
/* For a new row, whose store may have been taken over and removed. */
void takeover_recall(struct cluster *cluster, struct roster_row *row, struct flowring_id store_id);
void takeovers_hear(struct cluster *cluster, const struct member_link *member_link);
void takeovers_tick(struct cluster *cluster);
void takeovers_remove_finished(struct cluster *cluster);

/* restoration.c */
void last_roster_send(struct cluster *cluster);
void last_roster_hear(struct cluster *cluster, struct member_link *member_link, struct message *message);
void restoration_tick(struct cluster *cluster);

/* For a coordinator that has just read the roster, or found none. False if that stops the node. */
bool roster_found_or_restore(struct cluster *cluster);

/* For an agent that is sent a roster. False, and the node stops, if it is of the wrong cluster. */
bool last_roster_accepts(struct cluster *cluster, const struct roster *told);

/* NULL unless the provider has lost data, and a member that may know better is still absent. */
const struct roster_row *restoration_awaited(const struct roster *roster);

/* stores.c */
void stores_hear(struct cluster *cluster, struct member_link *member_link, struct roster_row *row,
                 bool is_new);
void stores_retire(struct roster *roster, const struct roster_row *row, bool may_repeat);
void stores_unlist(struct roster *roster, const struct retired_store *retired);
void stores_list(struct roster *roster, const struct retired_store *retired);
void stores_describe_held(const struct roster_row *row, struct flowring_error *text);

/* action.c */
void action_remove(struct cluster *cluster, struct roster_row *row, struct flowring_error *outcome);
void action_hear(struct cluster *cluster, struct member_link *member_link, struct decoder *body);

/* pause.c */
void pause_hear(struct cluster *cluster, struct member_link *member_link, struct decoder *body);

/* proposal.c */
void proposal_hear(struct cluster *cluster, struct member_link *member_link, struct decoder *body);
void proposal_step(struct cluster *cluster);
void proposal_clear(struct proposal *proposal);
