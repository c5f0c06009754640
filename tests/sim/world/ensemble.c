#include "tests/sim/world/ensemble.h"

#include "node/library/cluster/roster.h"
#include "node/library/election/zookeeper.h"
#include "tests/sim/world/network.h"

#include <inttypes.h>

enum { ZNODE_COUNT_MAX = 4 };

struct znode {
    char key[NAME_SIZE];
    uint64_t version;
    struct encoder value;
};

/* A write on its way. Its session's next call comes after it, and the session's end cuts it off. */
struct write {
    uint64_t landing_ns; /* 0 if there is none. */
    enum flowring_role role;
    struct znode *znode;
    uint64_t epoch;
    uint64_t version;
    struct encoder value;
};

struct session {
    const struct client *client; /* NULL once it has ended. */
    uint64_t expiry_ns;
    uint64_t candidacies[ROLE_COUNT]; /* The epoch that it would lead in, or 0. */
    struct write write;
};

struct client {
    struct zookeeper_config config;
    struct session *session;
    struct candidate {
        struct client *client;
        enum flowring_role role;
    } candidates[ROLE_COUNT];
    struct encoder value;
    struct fiber *watcher;
    bool has_left;
};

static struct {
    struct session sessions[MACHINE_COUNT_MAX];
    struct leader leaders[ROLE_COUNT]; /* As the winners have confirmed. */
    struct znode znodes[ROLE_COUNT][ZNODE_COUNT_MAX];
    struct znode backup[ROLE_COUNT][ZNODE_COUNT_MAX];
    uint64_t last_epoch;
    uint64_t change_count;
} ensemble;

/* ---- The server ---- */

static void announce(void) {
    ensemble.change_count++;
    fiber_notify(&ensemble, now_ns + roll_magnitude(latencies.provider_ns / 8, latencies.provider_ns));
}

static void withdraw(struct session *session, enum flowring_role role) {
    if (session->candidacies[role] == 0)
        return;
    if (ensemble.leaders[role].epoch == session->candidacies[role])
        ensemble.leaders[role] = (struct leader){.epoch = 0};
    session->candidacies[role] = 0;
    announce();
}

static void end_session(struct session *session) {
    withdraw(session, FLOWRING_PRIMARY);
    withdraw(session, FLOWRING_COORDINATOR);
    session->client = NULL;
    session->write.landing_ns = 0;
}

static bool land(struct write *write) {
    write->landing_ns = 0;
    if (write->epoch != ensemble.leaders[write->role].epoch || write->version != write->znode->version) {
        feats.provider_writes_fenced++;
        return false;
    }
    write->znode->version++;
    encode_raw(encoder_reset(&write->znode->value), write->value.data, write->value.size);
    return true;
}

/* Does what has fallen due since anybody last looked. */
static void catch_up(void) {
    for (struct session *session = ensemble.sessions; session < ensemble.sessions + MACHINE_COUNT_MAX;
         session++) {
        if (session->write.landing_ns != 0 && session->write.landing_ns <= MIN(now_ns, session->expiry_ns))
            feats.provider_writes_landed_late += land(&session->write);
        if (session->client != NULL && session->expiry_ns < now_ns) {
            feats.sessions_expired++;
            end_session(session);
        }
    }
}

static void stand(struct client *client, enum flowring_role role, const struct candidacy *candidacy) {
    uint64_t *own = &client->session->candidacies[role];
    if (!candidacy->stands[role]) {
        withdraw(client->session, role);
        return;
    }
    if (*own == 0)
        *own = ++ensemble.last_epoch;
    for (size_t i = 0; i < MACHINE_COUNT_MAX; i++)
        if (ensemble.sessions[i].candidacies[role] != 0 && ensemble.sessions[i].candidacies[role] < *own)
            return;
    if (ensemble.leaders[role].epoch == *own)
        return;
    ensemble.leaders[role] = (struct leader){.epoch = *own, .address = candidacy->address};
    name_copy(ensemble.leaders[role].id, client->config.node_id);
    feats.primaries_elected += role == FLOWRING_PRIMARY;
    announce();
}

static struct znode *znode_of(enum flowring_role role, const char *key) {
    struct znode *znode = ensemble.znodes[role];
    while (znode->key[0] != '\0' && strcmp(znode->key, key) != 0)
        ASSERT(++znode < ensemble.znodes[role] + ZNODE_COUNT_MAX);
    name_copy(znode->key, key);
    return znode;
}

void ensemble_expire_session(const struct machine *machine) {
    ensemble.sessions[machine->index].expiry_ns = 0;
    catch_up();
}

void ensemble_depose(enum flowring_role role) {
    for (size_t i = 0; i < MACHINE_COUNT_MAX; i++)
        if (ensemble.sessions[i].candidacies[role] == ensemble.leaders[role].epoch)
            withdraw(&ensemble.sessions[i], role);
}

static void replace_znodes(struct znode to[ROLE_COUNT][ZNODE_COUNT_MAX],
                           struct znode from[ROLE_COUNT][ZNODE_COUNT_MAX]) {
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        for (size_t i = 0; i < ZNODE_COUNT_MAX; i++) {
            to[role][i].version = from[role][i].version;
            encode_raw(encoder_reset(&to[role][i].value), from[role][i].value.data, from[role][i].value.size);
        }
    }
}

void ensemble_back_up(void) {
    replace_znodes(ensemble.backup, ensemble.znodes);
}

/* Sessions go with the data, which is what keeps a write from before the loss from landing after it. */
void ensemble_lose_state(bool has_backup) {
    static struct znode nothing[ROLE_COUNT][ZNODE_COUNT_MAX];
    for (size_t i = 0; i < MACHINE_COUNT_MAX; i++)
        end_session(&ensemble.sessions[i]);
    replace_znodes(ensemble.znodes, has_backup ? ensemble.backup : nothing);
}

void ensemble_read_roster(struct roster *roster) {
    catch_up();
    struct decoder stored = decoder_of(encoder_slice(&znode_of(FLOWRING_COORDINATOR, "roster")->value));
    (void)roster_decode_whole(&stored, roster, now_ns);
}

uint64_t ensemble_progress_of(const struct machine *machine) {
    struct roster roster = {0};
    ensemble_read_roster(&roster);
    const struct roster_row *row = roster_find(&roster, machine->id);
    uint64_t progress = row != NULL ? row->store.progress : 0;
    roster_fini(&roster);
    return progress;
}

/* ---- The way there and back ---- */

static bool is_cut(size_t from, size_t to) {
    return now_ns < cut_until_ns[from][to];
}

static bool is_flaky_now(void) {
    return suffers(this_machine(), PROVIDER_FLAKY) && roll_one_in(4);
}

static uint64_t journey_ns(void) {
    return roll_magnitude(latencies.provider_ns / 8, latencies.provider_ns);
}

static bool ping(struct client *client) {
    catch_up();
    if (is_cut(this_machine()->index, ENSEMBLE) || client->session->client != client)
        return false;
    client->session->expiry_ns = now_ns + client->config.session_timeout_ns;
    return true;
}

static bool request_arrives(struct client *client) {
    fiber_sleep(journey_ns());
    if (!ping(client))
        return false;
    if (client->session->write.landing_ns != 0)
        feats.provider_writes_landed_late += land(&client->session->write);
    return true;
}

static enum flowring_status out_of_reach(struct flowring_error *error) {
    return FAIL(error, FLOWRING_SYSTEM, "the provider is out of reach");
}

static enum flowring_status reply(enum flowring_status status, struct flowring_error *error) {
    bool is_late = is_flaky_now();
    feats.provider_replies_late += is_late;
    fiber_sleep(is_late ? roll_magnitude(MS(20), MS(800)) : journey_ns());
    if (!is_cut(ENSEMBLE, this_machine()->index) && !is_flaky_now())
        return status;
    feats.provider_replies_lost++;
    return out_of_reach(error);
}

/* ---- The client ---- */

/* A new session ends any that an earlier run of this machine has left. */
static enum flowring_status observe(void *context, const struct candidacy *candidacy,
                                    struct election_news *news, struct flowring_error *error) {
    struct client *client = context;
    uint64_t timeout_ns = client->config.session_timeout_ns;
    news->pause_ns = timeout_ns / 5;
    news->lease_ns = timeout_ns * 2 / 3;
    if (!request_arrives(client)) {
        if (!is_cut(this_machine()->index, ENSEMBLE)) {
            end_session(client->session);
            client->session->client = client;
            client->session->expiry_ns = now_ns + timeout_ns;
            news->pause_ns = 0;
        }
        return out_of_reach(error);
    }
    for (enum flowring_role role = 0; role <= FLOWRING_COORDINATOR; role++) {
        stand(client, role, candidacy);
        news->leaders[role] = ensemble.leaders[role];
    }
    return reply(FLOWRING_OK, error);
}

static enum flowring_status read_state(void *context, const char *key, struct flowring_slice *value,
                                       uint64_t *version, struct flowring_error *error) {
    const struct candidate *candidate = context;
    if (!request_arrives(candidate->client))
        return out_of_reach(error);
    const struct znode *znode = znode_of(candidate->role, key);
    encode_raw(encoder_reset(&candidate->client->value), znode->value.data, znode->value.size);
    *value = encoder_slice(&candidate->client->value);
    *version = znode->version;
    return reply(FLOWRING_OK, error);
}

static enum flowring_status write_state(void *context, const char *key, struct flowring_slice value,
                                        uint64_t epoch, uint64_t *version, struct flowring_error *error) {
    const struct candidate *candidate = context;
    struct write *write = &candidate->client->session->write;
    if (!request_arrives(candidate->client))
        return out_of_reach(error);
    *write =
        (struct write){0, candidate->role, znode_of(candidate->role, key), epoch, *version, write->value};
    encode_raw(encoder_reset(&write->value), value.data, value.size);
    if (is_flaky_now()) {
        write->landing_ns = now_ns + roll_magnitude(MS(1), MS(500));
        return out_of_reach(error);
    }
    bool has_landed = land(write);
    trace("writes version %" PRIu64 " of %s%s", *version + 1, key, has_landed ? "" : ", in vain");
    *version += has_landed;
    return reply(has_landed ? FLOWRING_OK : FLOWRING_NOT_PRIMARY, error);
}

static void *watch(void *context) {
    struct client *client = context;
    for (uint64_t seen_count = 0; !client->has_left;) {
        ping(client);
        if (seen_count != ensemble.change_count && !is_cut(ENSEMBLE, this_machine()->index)) {
            seen_count = ensemble.change_count;
            fiber_sleep(roll_one_in(4) ? roll_magnitude(MS(1), MS(100)) : 0);
            client->config.alert(client->config.context);
        }
        fiber_await(&ensemble, now_ns + client->config.session_timeout_ns / 3);
    }
    return NULL;
}

static void leave(void *context) {
    struct client *client = context;
    client->has_left = true;
    if (request_arrives(client))
        end_session(client->session);
    fiber_notify(&ensemble, now_ns);
    fiber_join(client->watcher);
}

enum flowring_status zookeeper_open(const struct zookeeper_config *config, struct election *election,
                                    struct flowring_error *error) {
    (void)error;
    struct client *client = allocate(sizeof *client);
    client->config = *config;
    client->session = &ensemble.sessions[this_machine()->index];
    client->watcher = fiber_start(this_machine(), watch, client);
    *election = (struct election){.observe = observe, .leave = leave, .context = client};
    for (enum flowring_role role = 0; role <= FLOWRING_COORDINATOR; role++) {
        client->candidates[role] = (struct candidate){client, role};
        election->state[role] = (struct flowring_provider){sizeof *election->state, &client->candidates[role],
                                                           read_state, write_state};
    }
    return FLOWRING_OK;
}
