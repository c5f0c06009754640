/*
 * Keeps a node with another secret out of the election. If it won, the members would follow a coordinator
 * that none of them can link to.
 *
 * The coordinator stores the marks of its secrets with the provider. A node stands only while it holds one of
 * those secrets, or none are stored. With one writer, the marks follow a rotation in any order of nodes.
 */
#include "node/library/election/election.h"

#define STATE_KEY "seal"
#define ADMITTED_PAUSE_NS (5 * SECOND_NS)
#define RETRY_NS (200 * MILLISECOND_NS)

void secret_check_take_keyring(struct secret_check *check, const struct keyring *keyring) {
    if (keyring_equal(&check->keyring, keyring))
        return;
    check->keyring = *keyring;
    check->is_checked = false;
    check->check_ns = 0;
}

static bool shares_a_mark(const struct keyring *keyring, struct flowring_slice marks) {
    for (size_t offset = 0; offset + KEY_BYTES <= marks.size; offset += KEY_BYTES)
        if (keyring_find(keyring, (const uint8_t *)marks.data + offset) != NULL)
            return true;
    return false;
}

/* `own_epoch` is 0 unless this node has won the coordinator's role. Returns whether all is in order. */
static bool read_and_update(struct secret_check *check, const struct flowring_provider *state,
                            uint64_t own_epoch) {
    struct flowring_slice found;
    struct flowring_error error; /* Not reported: loading the roster will meet the same error. */
    uint64_t version;
    if (state->read_state(state->context, STATE_KEY, &found, &version, &error) != FLOWRING_OK)
        return false;

    /* A sitting coordinator may replace its secret, or two quick rotation steps would shut all out. */
    bool is_incumbent = own_epoch != 0 && own_epoch == check->held_epoch;
    check->admits = found.size == 0 || is_incumbent || shares_a_mark(&check->keyring, found);
    check->is_checked = true;
    if (!check->admits || own_epoch == 0)
        return check->admits && found.size > 0;
    check->held_epoch = own_epoch;

    struct key marks[SECRET_COUNT_MAX];
    for (size_t i = 0; i < check->keyring.count; i++)
        marks[i] = check->keyring.secrets[i].mark;
    struct flowring_slice own = {marks, check->keyring.count * sizeof *marks};
    return slice_equal(found, own) ||
           state->write_state(state->context, STATE_KEY, own, own_epoch, &version, &error) == FLOWRING_OK;
}

void secret_check_review(struct secret_check *check, const struct election *election, const char *node_id,
                         uint64_t now_ns, struct election_news *news) {
    const struct leader *coordinator = &news->leaders[FLOWRING_COORDINATOR];
    bool was_checked = check->is_checked;
    bool did_admit = check->admits;
    if (coordinator->epoch != check->seen_epoch || now_ns >= check->check_ns) {
        bool is_in_order = read_and_update(check, &election->state[FLOWRING_COORDINATOR],
                                           strcmp(coordinator->id, node_id) == 0 ? coordinator->epoch : 0);
        check->seen_epoch = coordinator->epoch;
        check->check_ns = now_ns + (is_in_order ? ADMITTED_PAUSE_NS : RETRY_NS);
    }
    news->pause_ns = check->is_checked != was_checked || check->admits != did_admit
                         ? 0
                         : MIN(news->pause_ns, check->check_ns - now_ns);
    for (size_t role = 0; role < ROLE_COUNT; role++)
        if (!check->admits && strcmp(news->leaders[role].id, node_id) == 0)
            news->leaders[role] = (struct leader){.epoch = 0};
}
