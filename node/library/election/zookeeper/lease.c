/*
 * How long a role is sure. Only the ensemble's leader ends a session, and it cannot tell a node that is cut
 * off, so the node goes by its own clock.
 *
 * A read proves nothing: a follower that has lost its leader answers for syncLimit more. Nor does a sync,
 * which a leader that has lost its quorum answers alone. A transaction is committed by a quorum. But even
 * that does not extend the session: a follower reports the sessions that it has heard only when its leader
 * pings it, every half tick, which is at most a quarter of the timeout. So a transaction vouches for the
 * contact of that long before, whose report went ahead of it.
 */
#include "node/library/election/zookeeper/client.h"

#include "transport/io/linux.h"

/* The leader itself creates a session, and renews it for each new connection. */
void lease_note_dialling(struct client *client, uint64_t now_ns) {
    int state = client->handle != NULL ? zoo_state(client->handle) : ZOO_CONNECTING_STATE;
    if (state != ZOO_ASSOCIATING_STATE && state != ZOO_CONNECTED_STATE)
        client->lease = (struct lease){.reported_ns = now_ns};
}

static int check_candidacies(struct client *client) {
    zoo_op_t steps[ROLE_COUNT];
    int count = 0;
    for (const struct candidate *candidate = client->candidates; candidate < client->candidates + ROLE_COUNT;
         candidate++)
        if (candidate->epoch != 0)
            zoo_check_op_init(&steps[count++], candidate->path.text, -1);
    return count > 0 ? client_multi(client, steps, count) : ZOK;
}

int lease_renew(struct client *client, uint64_t start_ns, struct election_news *news) {
    struct lease *lease = &client->lease;
    uint64_t timeout_ns = (uint64_t)zoo_recv_timeout(client->handle) * MILLISECOND_NS;
    uint64_t now_ns = linux_now_ns();
    if (now_ns >= lease->report_ns)
        *lease =
            (struct lease){MAX(lease->reported_ns, lease->contact_ns), start_ns, now_ns + timeout_ns / 4};
    int code = check_candidacies(client);
    if (code != ZOK)
        return code;

    uint64_t end_ns = lease->reported_ns + timeout_ns - timeout_ns / 12; /* Clocks drift. */
    news->lease_ns = MIN(end_ns - MIN(end_ns, start_ns), timeout_ns * 2 / 3);
    news->pause_ns = lease->report_ns - MIN(lease->report_ns, linux_now_ns());
    news->session_timeout_ns = timeout_ns;
    return ZOK;
}
