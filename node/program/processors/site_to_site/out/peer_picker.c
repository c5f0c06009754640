#include "node/program/processors/site_to_site/out/peer_picker.h"

#include "transport/base/backoff.h"

#define FULL_PAUSE_NS_MIN (100 * MILLISECOND_NS)
#define FULL_PAUSE_NS_MAX (3 * SECOND_NS)
#define REFUSAL_PAUSE_NS MILLISECOND_NS /* For each in a row. */
#define DOWN_PAUSE_NS_MIN (500 * MILLISECOND_NS)
#define DOWN_PAUSE_NS_MAX (30 * SECOND_NS)

/* What a peer's weight loses if it holds all of the site's flowfiles. Counts go stale, so some is left. */
#define BACKLOG_DISCOUNT 0.8

static bool is_same(const struct site_endpoint *one, const struct site_endpoint *other) {
    return one->port == other->port && one->is_secure == other->is_secure &&
           strcmp(one->host, other->host) == 0;
}

static bool is_listed(const struct peer_list *list, const struct site_endpoint *endpoint) {
    for (size_t index = 0; index < list->count; index++)
        if (is_same(&list->items[index].endpoint, endpoint))
            return true;
    return false;
}

static struct remote_peer *find_or_add(struct peer_picker *picker, const struct site_endpoint *endpoint) {
    for (size_t index = 0; index < picker->count; index++)
        if (is_same(&picker->remotes[index].endpoint, endpoint))
            return &picker->remotes[index];
    picker->remotes[picker->count] = (struct remote_peer){.endpoint = *endpoint};
    return &picker->remotes[picker->count++];
}

void picker_adopt(struct peer_picker *picker, const struct peer_list *list) {
    uint64_t total = 0;

    for (size_t index = picker->count; index-- > 0;) {
        if (!is_listed(list, &picker->remotes[index].endpoint)) {
            raw_hang_up(&picker->remotes[index].raw);
            picker->remotes[index] = picker->remotes[--picker->count];
        }
    }
    for (size_t index = 0; index < list->count; index++)
        total += list->items[index].queued_count;
    for (const struct site_peer *peer = list->items; peer < list->items + list->count; peer++)
        find_or_add(picker, &peer->endpoint)->weight =
            1 - BACKLOG_DISCOUNT * (double)peer->queued_count / (double)MAX(total, 1);
}

uint64_t picker_ready_ns(const struct peer_picker *picker) {
    uint64_t ready_ns = UINT64_MAX;

    for (size_t index = 0; index < picker->count; index++)
        ready_ns = MIN(ready_ns, picker->remotes[index].ready_ns);
    return ready_ns;
}

/*
 * Smooth weighted round robin: each ready peer gains its weight in credit, and the one with the most is
 * chosen and loses the total.
 */
struct remote_peer *picker_choose(struct peer_picker *picker, uint64_t now_ns) {
    struct remote_peer *chosen = NULL;
    double total = 0;

    for (struct remote_peer *remote = picker->remotes; remote < picker->remotes + picker->count; remote++) {
        if (remote->ready_ns > now_ns)
            continue;
        remote->credit += remote->weight;
        total += remote->weight;
        if (chosen == NULL || remote->credit > chosen->credit)
            chosen = remote;
    }
    if (chosen != NULL)
        chosen->credit -= total;
    return chosen;
}

bool picker_is_all_down(const struct peer_picker *picker) {
    for (size_t index = 0; index < picker->count; index++)
        if (!picker->remotes[index].is_down)
            return false;
    return true;
}

void remote_note(struct remote_peer *remote, enum delivery delivery, uint64_t now_ns) {
    remote->is_down = delivery == DELIVERY_FAILED;
    remote->refusal_count = 0;
    if (delivery == DELIVERY_CONFIRMED)
        remote->pause_ns = 0;
    else if (delivery == DELIVERY_CONFIRMED_BUT_FULL)
        remote->pause_ns = FULL_PAUSE_NS_MIN;
    else if (delivery == DELIVERY_REFUSED_AS_FULL)
        remote->pause_ns = backoff_next(remote->pause_ns, FULL_PAUSE_NS_MIN, FULL_PAUSE_NS_MAX);
    else
        remote->pause_ns = backoff_next(remote->pause_ns, DOWN_PAUSE_NS_MIN, DOWN_PAUSE_NS_MAX);
    remote->ready_ns = now_ns + remote->pause_ns;
}

void remote_note_refusal(struct remote_peer *remote, uint64_t now_ns) {
    remote->is_down = false;
    remote->refusal_count++;
    remote->ready_ns = now_ns + MIN(remote->refusal_count * REFUSAL_PAUSE_NS, FULL_PAUSE_NS_MAX);
}
