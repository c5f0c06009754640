#include "node/program/net/admission.h"

#include "node/program/base/clock.h"
#include "transport/base/address.h"
#include "transport/base/threads.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define OPERATOR_GRACE_NS (10 * SECOND_NS)

enum { UNKNOWN_CLIENTS_MAX = 128, PAUSE_US_PER_LEAVING = 500 };

/* A client's rate is the bytes that it has sent, halved every second. */
enum {
    STARTING_RATE = 256,          /* Keeps a client that has just begun from being the slowest. */
    SAFE_RATE = 64 * 1024,        /* A client this fast stays, and the newcomer is turned away. */
    RATE_MAX = 4 * SAFE_RATE - 1, /* A burst protects its client for two seconds at most. */
};

struct port_client {
    struct list entry;
    struct admission *admission;
    int fd;
    struct address address;
    enum client_kind kind;
    uint64_t rate;
    uint64_t rate_second;
    uint64_t safe_until_ns;
    uint64_t privileged_until_ns;
};

static atomic_int input_count;

void admission_count_input(int change) {
    atomic_fetch_add(&input_count, change);
}

/*
 * A port has twice this many places. The journal cannot do without descriptors, so the web port gets a
 * quarter of them at most, and all inputs together another quarter.
 */
static unsigned half_of_places(const struct admission *admission) {
    int sharer_count = admission->is_input ? atomic_load(&input_count) : 1;
    struct rlimit descriptors;

    if (getrlimit(RLIMIT_NOFILE, &descriptors) != 0)
        return UNKNOWN_CLIENTS_MAX;
    rlim_t share = descriptors.rlim_cur / 8 / (rlim_t)MAX(sharer_count, 1);
    return (unsigned)MAX(MIN(share, UNKNOWN_CLIENTS_MAX), 1);
}

void admission_init(struct admission *admission, bool is_input) {
    *admission = (struct admission){.lock = PTHREAD_MUTEX_INITIALIZER, .is_input = is_input};
    list_init(&admission->clients);
}

/* ---- With the lock ---- */

static unsigned staying_count(const struct admission *admission) {
    return admission->counts[CLIENT_UNKNOWN] + admission->counts[CLIENT_SENDER] +
           admission->counts[CLIENT_OPERATOR];
}

static void set_kind(struct port_client *client, enum client_kind kind) {
    client->admission->counts[client->kind]--;
    client->admission->counts[client->kind = kind]++;
}

static void hang_up(struct port_client *client) {
    set_kind(client, CLIENT_LEAVING);
    (void)shutdown(client->fd, SHUT_RDWR); /* It fails only if the other end has hung up first. */
}

static uint64_t rate_at(struct port_client *client, uint64_t now_ns) {
    uint64_t second = now_ns / SECOND_NS;

    client->rate >>= MIN(second - client->rate_second, 63);
    client->rate_second = second;
    return client->rate;
}

static bool may_give_way(struct port_client *client, uint64_t now_ns) {
    return client->kind == CLIENT_UNKNOWN ||
           (now_ns >= MAX(client->safe_until_ns, client->privileged_until_ns) &&
            rate_at(client, now_ns) < SAFE_RATE);
}

/*
 * The slowest client of a kind that may be hung up on, and of equals the oldest, or NULL. If the newcomer's
 * host has most of that kind, only its own are considered, so one busy host cannot push the others out.
 */
static struct port_client *find_slowest(const struct port_client *newcomer, enum client_kind kind) {
    struct admission *admission = newcomer->admission;
    uint64_t now_ns = monotonic_ns();
    struct port_client *slowest = NULL;
    unsigned same_host_count = 0;

    LIST_EACH (client, &admission->clients, struct port_client, entry)
        same_host_count += client->kind == kind && address_same_host(&client->address, &newcomer->address);
    bool is_crowding = same_host_count > admission->counts[kind] / 2;
    LIST_EACH (client, &admission->clients, struct port_client, entry)
        if (client->kind == kind &&
            (!is_crowding || address_same_host(&client->address, &newcomer->address)) &&
            may_give_way(client, now_ns) && (slowest == NULL || client->rate < slowest->rate))
            slowest = client;
    return slowest;
}

/* The newcomer is itself an unknown client, so there is always one to hang up on. */
static void make_room(const struct port_client *newcomer, unsigned half) {
    const struct admission *admission = newcomer->admission;
    struct port_client *slowest = NULL;

    if (admission->counts[CLIENT_UNKNOWN] <= half) {
        if (staying_count(admission) <= 2 * half)
            return;
        if ((slowest = find_slowest(newcomer, CLIENT_SENDER)) == NULL)
            slowest = find_slowest(newcomer, CLIENT_OPERATOR);
    }
    hang_up(slowest != NULL ? slowest : find_slowest(newcomer, CLIENT_UNKNOWN));
}

/* ---- The calls ---- */

bool admission_has_room(struct admission *admission) {
    unsigned half = half_of_places(admission);

    mutex_lock(&admission->lock);
    bool has_room = staying_count(admission) + admission->counts[CLIENT_LEAVING] <= 2 * half + half / 4;
    mutex_unlock(&admission->lock);
    return has_room;
}

struct port_client *admission_enter(struct admission *admission, int fd, const struct sockaddr *address) {
    struct port_client *client = malloc(sizeof *client);
    unsigned half = half_of_places(admission);

    if (client == NULL)
        return NULL;
    *client = (struct port_client){.admission = admission, .fd = fd, .kind = CLIENT_UNKNOWN};
    client->address.any.sa_family = address->sa_family;
    memcpy(&client->address, address, address_size(&client->address));

    mutex_lock(&admission->lock);
    unsigned lagging_count = admission->counts[CLIENT_LEAVING];
    list_append(&admission->clients, &client->entry);
    admission->counts[CLIENT_UNKNOWN]++;
    make_room(client, half);
    mutex_unlock(&admission->lock);

    /* Clients that were hung up on need time to close, or their descriptors would fill the port. */
    if (lagging_count > 0)
        (void)usleep(lagging_count * PAUSE_US_PER_LEAVING);
    return client;
}

void admission_leave(struct port_client *client) {
    struct admission *admission = client->admission;

    mutex_lock(&admission->lock);
    list_remove(&client->entry);
    admission->counts[client->kind]--;
    mutex_unlock(&admission->lock);
    free(client);
}

void admission_classify(struct port_client *client, enum client_kind kind) {
    struct admission *admission = client->admission;

    mutex_lock(&admission->lock);
    if (client->kind != CLIENT_LEAVING) {
        uint64_t now_ns = monotonic_ns();
        uint64_t rate = rate_at(client, now_ns);
        set_kind(client, kind);
        client->rate = MAX(rate, STARTING_RATE);
        client->safe_until_ns = UINT64_MAX;
        client->privileged_until_ns = kind == CLIENT_OPERATOR ? now_ns + OPERATOR_GRACE_NS : 0;
        list_remove(&client->entry);
        list_append(&admission->clients, &client->entry);
        if (kind == CLIENT_SENDER && !admission->is_input &&
            admission->counts[CLIENT_SENDER] > half_of_places(admission)) {
            struct port_client *slowest = find_slowest(client, CLIENT_SENDER);
            hang_up(slowest != NULL ? slowest : client);
        }
    }
    mutex_unlock(&admission->lock);
}

bool admission_begin_work(struct port_client *client) {
    mutex_lock(&client->admission->lock);
    client->safe_until_ns = UINT64_MAX;
    bool stays = client->kind != CLIENT_LEAVING;
    mutex_unlock(&client->admission->lock);
    return stays;
}

void admission_begin_wait(struct port_client *client, size_t size, uint64_t grace_ns) {
    mutex_lock(&client->admission->lock);
    uint64_t now_ns = monotonic_ns();
    client->safe_until_ns = now_ns + grace_ns;
    uint64_t rate = rate_at(client, now_ns) + size;
    if (client->kind != CLIENT_UNKNOWN)
        client->rate = MIN(rate, RATE_MAX);
    mutex_unlock(&client->admission->lock);
}
