#include "node/library/election/seal.h"

#define SEAL_KEY "seal"
#define ADMITTED_PAUSE_NS (5 * SECOND_NS)
#define RETRY_NS (200 * MILLISECOND_NS)

void seal_take_keyring(struct seal *seal, const struct keyring *keyring) {
    if (keyring_equal(&seal->keyring, keyring))
        return;
    seal->keyring = *keyring;
    seal->is_checked = false;
    seal->check_ns = 0;
}

static bool shares_a_mark(const struct keyring *keyring, struct flowring_slice marks) {
    for (size_t offset = 0; offset + KEY_BYTES <= marks.size; offset += KEY_BYTES)
        if (keyring_find(keyring, (const uint8_t *)marks.data + offset) != NULL)
            return true;
    return false;
}

/* `own_epoch` is 0 unless this node has won the coordinator's role. Returns whether all is in order. */
static bool check(struct seal *seal, const struct flowring_provider *state, uint64_t own_epoch) {
    struct flowring_slice found;
    struct flowring_error error; /* Whatever keeps it from the state, the roster will report. */
    uint64_t version;
    if (state->read_state(state->context, SEAL_KEY, &found, &version, &error) != FLOWRING_OK)
        return false;

    /* One in office may change its secret outright, or two steps in quick succession would shut all out. */
    bool is_in_office = own_epoch != 0 && own_epoch == seal->held_epoch;
    seal->admits = found.size == 0 || is_in_office || shares_a_mark(&seal->keyring, found);
    seal->is_checked = true;
    if (!seal->admits || own_epoch == 0)
        return seal->admits && found.size > 0;
    seal->held_epoch = own_epoch;

    struct key marks[SECRET_COUNT_MAX];
    for (size_t i = 0; i < seal->keyring.count; i++)
        marks[i] = seal->keyring.secrets[i].mark;
    struct flowring_slice own = {marks, seal->keyring.count * sizeof *marks};
    return slice_equal(found, own) ||
           state->write_state(state->context, SEAL_KEY, own, own_epoch, &version, &error) == FLOWRING_OK;
}

void seal_review(struct seal *seal, const struct election *election, const char *node_id, uint64_t now_ns,
                 struct election_news *news) {
    const struct leader *coordinator = &news->leaders[FLOWRING_COORDINATOR];
    bool was_checked = seal->is_checked;
    bool did_admit = seal->admits;
    if (coordinator->epoch != seal->seen_epoch || now_ns >= seal->check_ns) {
        bool is_in_order = check(seal, &election->state[FLOWRING_COORDINATOR],
                                 strcmp(coordinator->id, node_id) == 0 ? coordinator->epoch : 0);
        seal->seen_epoch = coordinator->epoch;
        seal->check_ns = now_ns + (is_in_order ? ADMITTED_PAUSE_NS : RETRY_NS);
    }
    news->pause_ns = seal->is_checked != was_checked || seal->admits != did_admit
                         ? 0
                         : MIN(news->pause_ns, seal->check_ns - now_ns);
    for (size_t role = 0; role < ROLE_COUNT; role++)
        if (!seal->admits && strcmp(news->leaders[role].id, node_id) == 0)
            news->leaders[role] = (struct leader){.epoch = 0};
}
