#include "node/program/processors/site_to_site/out/peer_picker.h"

#include "node/program/base/clock.h"
#include "transport/base/backoff.h"

#define FULL_REST_NS_MIN (100 * MILLISECOND_NS)
#define FULL_REST_NS_MAX (3 * SECOND_NS)
#define REFUSAL_REST_NS MILLISECOND_NS /* For each in a row. */
#define DOWN_REST_NS_MIN (500 * MILLISECOND_NS)
#define DOWN_REST_NS_MAX (30 * SECOND_NS)

/* The weight that a peer loses by holding all of the site's flowfiles. Counts age, so it is never shut out.
 */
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

static struct remote *find_or_add(struct rota *rota, const struct site_endpoint *endpoint) {
    for (size_t index = 0; index < rota->count; index++)
        if (is_same(&rota->remotes[index].endpoint, endpoint))
            return &rota->remotes[index];
    rota->remotes[rota->count] = (struct remote){.endpoint = *endpoint};
    return &rota->remotes[rota->count++];
}

void rota_adopt(struct rota *rota, const struct peer_list *list) {
    uint64_t total = 0;

    for (size_t index = rota->count; index-- > 0;) {
        if (!is_listed(list, &rota->remotes[index].endpoint)) {
            raw_hang_up(&rota->remotes[index].line);
            rota->remotes[index] = rota->remotes[--rota->count];
        }
    }
    for (size_t index = 0; index < list->count; index++)
        total += list->items[index].queued_count;
    for (const struct site_peer *peer = list->items; peer < list->items + list->count; peer++)
        find_or_add(rota, &peer->endpoint)->weight =
            1 - BACKLOG_DISCOUNT * (double)peer->queued_count / (double)MAX(total, 1);
}

uint64_t rota_ready_ns(const struct rota *rota) {
    uint64_t ready_ns = UINT64_MAX;

    for (size_t index = 0; index < rota->count; index++)
        ready_ns = MIN(ready_ns, rota->remotes[index].ready_ns);
    return ready_ns;
}

/* Each that is ready earns its weight, and the richest pays for all. So turns interleave, in proportion. */
struct remote *rota_choose(struct rota *rota, uint64_t now_ns) {
    struct remote *chosen = NULL;
    double total = 0;

    for (struct remote *remote = rota->remotes; remote < rota->remotes + rota->count; remote++) {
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

bool rota_is_all_down(const struct rota *rota) {
    for (size_t index = 0; index < rota->count; index++)
        if (!rota->remotes[index].is_down)
            return false;
    return true;
}

void remote_note(struct remote *remote, enum delivery delivery, uint64_t now_ns) {
    remote->is_down = delivery == DELIVERY_FAILED;
    remote->refusal_count = 0;
    if (delivery == DELIVERY_CONFIRMED)
        remote->rest_ns = 0;
    else if (delivery == DELIVERY_CONFIRMED_BUT_FULL)
        remote->rest_ns = FULL_REST_NS_MIN;
    else if (delivery == DELIVERY_REFUSED_AS_FULL)
        remote->rest_ns = backoff_next(remote->rest_ns, FULL_REST_NS_MIN, FULL_REST_NS_MAX);
    else
        remote->rest_ns = backoff_next(remote->rest_ns, DOWN_REST_NS_MIN, DOWN_REST_NS_MAX);
    remote->ready_ns = now_ns + remote->rest_ns;
}

void remote_note_refusal(struct remote *remote, uint64_t now_ns) {
    remote->is_down = false;
    remote->refusal_count++;
    remote->ready_ns = now_ns + MIN(remote->refusal_count * REFUSAL_REST_NS, FULL_REST_NS_MAX);
}
