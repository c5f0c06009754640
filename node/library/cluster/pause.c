/* The names that operators have paused. They are part of the roster, and mean something only to hosts. */
#include "node/library/cluster/internal.h"

static enum flowring_status set_paused(struct cluster *cluster, const char *name, bool is_paused,
                                       struct flowring_error *outcome) {
    struct roster *roster = &cluster->coordinator.roster;
    struct encoder names = {0};
    char other[NAME_SIZE];
    size_t count = 0;
    for (size_t index = 0; roster_paused_at(roster, index, other); index++) {
        if (strcmp(other, name) != 0) {
            encode_name(&names, other);
            count++;
        }
    }
    if (is_paused)
        encode_name(&names, name);
    if (names.failed || count + is_paused > FLOWRING_PAUSED_COUNT_MAX) {
        encoder_fini(&names);
        return REFUSE(outcome, "the coordinator has no room to pause more; resume some");
    }
    encoder_fini(&roster->paused);
    roster->paused = names;
    coordinator_note_change(&cluster->coordinator);
    return FLOWRING_OK;
}

void pause_hear(struct cluster *cluster, struct member_link *member_link, struct decoder *body) {
    char name[NAME_SIZE];
    uint64_t request_number = decode_number(body);
    bool is_paused = decode_u32(body, 1);
    decode_name(body, name);
    if (body->failed)
        return;

    struct flowring_error outcome;
    bool is_news = roster_is_paused(&cluster->coordinator.roster, name) != is_paused;
    enum flowring_status status = is_news ? set_paused(cluster, name, is_paused, &outcome) : FLOWRING_OK;
    if (status == FLOWRING_OK)
        error_write(&outcome, "%s is %s%s", name,
                    is_news     ? ""
                    : is_paused ? "already "
                                : "not ",
                    is_news && !is_paused ? "resumed" : "paused");
    if (status == FLOWRING_OK && is_news)
        RUNTIME_NOTICE(cluster->runtime, "an operator at %s has %s the processor \"%s\"",
                       member_link->link.peer.node_id, is_paused ? "paused" : "resumed", name);
    coordinator_answer(member_link, request_number, status, &outcome);
}
