/* A change of flow: every connected member stores it, and only then does the roster name it. */
#include "node/library/cluster/internal.h"

#include <inttypes.h>

#define PROPOSAL_NS_MAX (5 * SECOND_NS)

void proposal_clear(struct proposal *proposal) {
    flow_clear(&proposal->flow);
    encoder_fini(&proposal->queues);
    proposal->proposer = NULL;
}

void proposal_hear(struct cluster *cluster, struct member_link *member_link, struct decoder *body) {
    struct coordinator *coordinator = &cluster->coordinator;
    struct proposal *proposal = &coordinator->proposal;
    uint64_t request_number = decode_number(body);
    uint64_t replaces_version = decode_number(body);
    bool force = decode_u32(body, 1);
    struct flowring_slice queues = decode_slice(body);
    struct flowring_slice flow = decode_slice(body);
    if (body->failed)
        return;

    struct flowring_error outcome;
    const struct roster_row *awaited = restoration_awaited(&coordinator->roster);
    if (proposal->flow.bytes != NULL) {
        error_write(&outcome, "another change of the flow is under way; try again");
    } else if (replaces_version != FLOWRING_ANY_VERSION &&
               replaces_version != coordinator->roster.flow_version) {
        error_write(&outcome, "the flow has moved on to version %" PRIu64, coordinator->roster.flow_version);
    } else if (replaces_version == 0 && awaited != NULL) {
        error_write(
            &outcome,
            "the election provider has lost its data, and %s may know of a flow; start it, remove it, "
            "or apply this flow by force",
            awaited->member.id);
    } else {
        *proposal = (struct proposal){.force = force,
                                      .deadline_ns = cluster->runtime->now_ns + PROPOSAL_NS_MAX,
                                      .proposer = member_link,
                                      .request_number = request_number};
        encode_raw(&proposal->queues, queues.data, queues.size);
        if (!proposal->queues.failed && flow_set(&proposal->flow, &cluster->runtime->buffers, flow))
            return;
        proposal_clear(proposal);
        error_write(&outcome, "the coordinator is out of memory");
    }
    coordinator_answer(member_link, request_number, FLOWRING_INVALID, &outcome);
}

/* Both lists are sorted. Returns false if `occupied` has no name that `kept` lacks. */
static bool find_dropped(struct decoder occupied, struct decoder kept, char name[NAME_SIZE]) {
    char kept_name[NAME_SIZE] = "";
    while (occupied.left > 0) {
        decode_name(&occupied, name);
        while (kept.left > 0 && strcmp(kept_name, name) < 0)
            decode_name(&kept, kept_name);
        if (strcmp(kept_name, name) != 0)
            return true;
    }
    return false;
}

/* FLOWRING_AGAIN while it is worth waiting for that member. */
static enum flowring_status judge(const struct cluster *cluster, const struct roster_row *row, bool is_late,
                                  struct flowring_error *outcome) {
    const struct proposal *proposal = &cluster->coordinator.proposal;
    const struct member_link *member_link = coordinator_find(cluster, row->member.id);
    const char *id = row->member.id;
    char queue[NAME_SIZE];
    if (row->member.state == FLOWRING_OFFLOADED)
        return FLOWRING_OK;
    if (!proposal->force &&
        (row->member.state == FLOWRING_DISCONNECTED || row->member.state == FLOWRING_OFFLOADING))
        return REFUSE(outcome, "%s is %s; connect or remove it, or force the change", id,
                      flowring_node_state_name(row->member.state));

    if (member_link == NULL || !heartbeat_has_flow(&member_link->heartbeat, &proposal->flow.digest)) {
        if (proposal->force && (member_link == NULL || is_late))
            return FLOWRING_OK;
        return is_late
                   ? REFUSE(outcome, "%s does not answer; wait for it, remove it, or force the change", id)
                   : FLOWRING_AGAIN;
    }
    if (find_dropped(decoder_of(encoder_slice(&member_link->heartbeat.load.occupied)),
                     decoder_of(encoder_slice(&proposal->queues)), queue))
        return REFUSE(
            outcome,
            "the queue \"%s\" holds flowfiles on %s, and the new flow lacks it; keep it until it has drained",
            queue, id);
    return FLOWRING_OK;
}

/* Whatever is forced, a flow that nobody has stored would be lost with this coordinator. */
static bool is_stored_somewhere(const struct cluster *cluster) {
    EACH_MEMBER_LINK (member_link, cluster)
        if (heartbeat_has_flow(&member_link->heartbeat, &cluster->coordinator.proposal.flow.digest))
            return true;
    return false;
}

/* Members that are down cannot be asked which queues their flowfiles are in. */
static uint64_t count_held_by_absentees(const struct cluster *cluster) {
    const struct roster *roster = &cluster->coordinator.roster;
    uint64_t count = 0;
    ARRAY_EACH (row, &roster->rows)
        if (coordinator_find(cluster, row->member.id) == NULL)
            count += row->held.count;
    return count;
}

static void enact(struct cluster *cluster, struct flowring_error *outcome) {
    struct coordinator *coordinator = &cluster->coordinator;
    struct roster *roster = &coordinator->roster;
    bool is_same = digest_equal(&roster->flow_digest, &coordinator->proposal.flow.digest);
    flow_clear(&coordinator->flow);
    coordinator->flow = coordinator->proposal.flow;
    coordinator->proposal.flow = (struct flow_blob){0};
    roster->flow_digest = coordinator->flow.digest;
    roster->flow_version += !is_same;
    coordinator_note_change(coordinator);
    ARRAY_EACH (row, &roster->rows)
        coordinator_review(cluster, row);
    error_write(outcome, "the flow is %s version %" PRIu64, is_same ? "unchanged, at" : "now at",
                roster->flow_version);
    if (!is_same && roster->flow_version > 1)
        RUNTIME_NOTICE(cluster->runtime, "an operator has applied version %" PRIu64 " of the flow",
                       roster->flow_version);
    uint64_t unchecked_count = is_same ? 0 : count_held_by_absentees(cluster);
    if (unchecked_count > 0)
        error_write(outcome,
                    "the flow is now at version %" PRIu64 ". Members that are down hold %" PRIu64
                    " flowfiles, and any in a queue that it lacks wait until a flow has that queue again",
                    roster->flow_version, unchecked_count);
}

void proposal_step(struct cluster *cluster) {
    struct proposal *proposal = &cluster->coordinator.proposal;
    const struct roster *roster = &cluster->coordinator.roster;
    if (proposal->flow.bytes == NULL)
        return;

    struct flowring_error outcome = {"no member could store the flow; see the bulletins"};
    bool is_late = runtime_reached(cluster->runtime, proposal->deadline_ns);
    enum flowring_status verdict = is_stored_somewhere(cluster) ? FLOWRING_OK
                                   : is_late                    ? FLOWRING_INVALID
                                                                : FLOWRING_AGAIN;
    for (size_t i = 0; verdict >= 0 && i < roster->rows.count; i++) {
        enum flowring_status status = judge(cluster, &roster->rows.items[i], is_late, &outcome);
        verdict = status != FLOWRING_OK ? status : verdict;
    }
    if (verdict == FLOWRING_AGAIN)
        return;
    if (verdict == FLOWRING_OK)
        enact(cluster, &outcome);
    if (proposal->proposer != NULL)
        coordinator_answer(proposal->proposer, proposal->request_number, verdict, &outcome);
    proposal_clear(proposal);
}
