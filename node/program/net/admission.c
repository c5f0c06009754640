#include "node/program/net/admission.h"

#include "node/program/base/clock.h"

#include <netinet/in.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define OPERATOR_RESPITE_NS (10 * SECOND_NS)

enum { STRANGERS_MAX = 128, PAUSE_US_PER_LEAVER = 500 };

/* A pace is the bytes that have come, halved every second. */
enum {
    STARTING_PACE = 256,          /* So that one who has only just begun does not pass for the slowest. */
    SAFE_PACE = 64 * 1024,        /* Such a one is not slow, and a newcomer is turned away instead. */
    PACE_MAX = 4 * SAFE_PACE - 1, /* So that no burst buys more than two seconds. */
};

struct visitor {
    TAILQ_ENTRY(visitor) link;
    struct lobby *lobby;
    int fd;
    struct in6_addr host;
    enum standing standing;
    uint64_t pace;
    uint64_t pace_second;
    uint64_t safe_until_ns;
    uint64_t privileged_until_ns;
};

static atomic_int input_count;

void lobby_count_input(int change) {
    atomic_fetch_add(&input_count, change);
}

/* The journal cannot do without descriptors, so the web port gets a quarter at most, and the inputs another.
 */
static unsigned half_of_places(const struct lobby *lobby) {
    int sharer_count = lobby->is_input ? atomic_load(&input_count) : 1;
    struct rlimit descriptors;

    if (getrlimit(RLIMIT_NOFILE, &descriptors) != 0)
        return STRANGERS_MAX;
    rlim_t share = descriptors.rlim_cur / 8 / (rlim_t)MAX(sharer_count, 1);
    return (unsigned)MAX(MIN(share, STRANGERS_MAX), 1);
}

void lobby_init(struct lobby *lobby, bool is_input) {
    *lobby = (struct lobby){.lock = PTHREAD_MUTEX_INITIALIZER, .is_input = is_input};
    TAILQ_INIT(&lobby->visitors);
}

/* ---- With the lock ---- */

static unsigned staying_count(const struct lobby *lobby) {
    return lobby->counts[STRANGER] + lobby->counts[SENDER] + lobby->counts[OPERATOR];
}

static void set_standing(struct visitor *visitor, enum standing standing) {
    visitor->lobby->counts[visitor->standing]--;
    visitor->lobby->counts[visitor->standing = standing]++;
}

static void hang_up(struct visitor *visitor) {
    set_standing(visitor, LEAVING);
    (void)shutdown(visitor->fd, SHUT_RDWR); /* It fails only if the other end has hung up first. */
}

static uint64_t pace_at(struct visitor *visitor, uint64_t now_ns) {
    uint64_t second = now_ns / SECOND_NS;

    visitor->pace >>= MIN(second - visitor->pace_second, 63);
    visitor->pace_second = second;
    return visitor->pace;
}

static bool is_neighbour(const struct visitor *one, const struct visitor *other) {
    return IN6_ARE_ADDR_EQUAL(&one->host, &other->host);
}

static bool may_give_way(struct visitor *visitor, uint64_t now_ns) {
    return visitor->standing == STRANGER ||
           (now_ns >= MAX(visitor->safe_until_ns, visitor->privileged_until_ns) &&
            pace_at(visitor, now_ns) < SAFE_PACE);
}

/*
 * The slowest of that standing who may give way, and of equals the oldest, or NULL. A host with most of them
 * displaces its own, so however fast it calls, others keep their places.
 */
static struct visitor *find_slowest(const struct visitor *newcomer, enum standing standing) {
    struct lobby *lobby = newcomer->lobby;
    uint64_t now_ns = monotonic_ns();
    struct visitor *slowest = NULL;
    struct visitor *visitor;
    unsigned neighbour_count = 0;

    TAILQ_FOREACH(visitor, &lobby->visitors, link)
    neighbour_count += visitor->standing == standing && is_neighbour(visitor, newcomer);
    bool is_crowding = neighbour_count > lobby->counts[standing] / 2;
    TAILQ_FOREACH(visitor, &lobby->visitors, link)
    if (visitor->standing == standing && (!is_crowding || is_neighbour(visitor, newcomer)) &&
        may_give_way(visitor, now_ns) && (slowest == NULL || visitor->pace < slowest->pace))
        slowest = visitor;
    return slowest;
}

/* The newcomer is a stranger, so there is always one to give way. */
static void make_room(const struct visitor *newcomer, unsigned half) {
    const struct lobby *lobby = newcomer->lobby;
    struct visitor *slowest = NULL;

    if (lobby->counts[STRANGER] <= half) {
        if (staying_count(lobby) <= 2 * half)
            return;
        if ((slowest = find_slowest(newcomer, SENDER)) == NULL)
            slowest = find_slowest(newcomer, OPERATOR);
    }
    hang_up(slowest != NULL ? slowest : find_slowest(newcomer, STRANGER));
}

/* ---- The calls ---- */

bool lobby_has_room(struct lobby *lobby) {
    unsigned half = half_of_places(lobby);

    pthread_mutex_lock(&lobby->lock);
    bool has_room = staying_count(lobby) + lobby->counts[LEAVING] <= 2 * half + half / 4;
    pthread_mutex_unlock(&lobby->lock);
    return has_room;
}

static struct in6_addr host_of(const void *address) {
    const struct sockaddr_in *v4 = address;

    return v4->sin_family == AF_INET ? (struct in6_addr){.s6_addr32[3] = v4->sin_addr.s_addr}
                                     : ((const struct sockaddr_in6 *)address)->sin6_addr;
}

struct visitor *lobby_enter(struct lobby *lobby, int fd, const struct sockaddr *address) {
    struct visitor *visitor = malloc(sizeof *visitor);
    unsigned half = half_of_places(lobby);

    if (visitor == NULL)
        return NULL;
    *visitor = (struct visitor){.lobby = lobby, .fd = fd, .host = host_of(address), .standing = STRANGER};

    pthread_mutex_lock(&lobby->lock);
    unsigned lagging_count = lobby->counts[LEAVING];
    TAILQ_INSERT_TAIL(&lobby->visitors, visitor, link);
    lobby->counts[STRANGER]++;
    make_room(visitor, half);
    pthread_mutex_unlock(&lobby->lock);

    /* If this thread outran those that are leaving, they would fill the port. */
    if (lagging_count > 0)
        (void)usleep(lagging_count * PAUSE_US_PER_LEAVER);
    return visitor;
}

void lobby_leave(struct visitor *visitor) {
    struct lobby *lobby = visitor->lobby;

    pthread_mutex_lock(&lobby->lock);
    TAILQ_REMOVE(&lobby->visitors, visitor, link);
    lobby->counts[visitor->standing]--;
    pthread_mutex_unlock(&lobby->lock);
    free(visitor);
}

void lobby_admit(struct visitor *visitor, enum standing standing) {
    struct lobby *lobby = visitor->lobby;

    pthread_mutex_lock(&lobby->lock);
    if (visitor->standing != LEAVING) {
        uint64_t now_ns = monotonic_ns();
        uint64_t pace = pace_at(visitor, now_ns);
        set_standing(visitor, standing);
        visitor->pace = MAX(pace, STARTING_PACE);
        visitor->safe_until_ns = UINT64_MAX;
        visitor->privileged_until_ns = standing == OPERATOR ? now_ns + OPERATOR_RESPITE_NS : 0;
        TAILQ_REMOVE(&lobby->visitors, visitor, link);
        TAILQ_INSERT_TAIL(&lobby->visitors, visitor, link);
        if (standing == SENDER && !lobby->is_input && lobby->counts[SENDER] > half_of_places(lobby)) {
            struct visitor *slowest = find_slowest(visitor, SENDER);
            hang_up(slowest != NULL ? slowest : visitor);
        }
    }
    pthread_mutex_unlock(&lobby->lock);
}

bool lobby_attend(struct visitor *visitor) {
    pthread_mutex_lock(&visitor->lobby->lock);
    visitor->safe_until_ns = UINT64_MAX;
    bool stays = visitor->standing != LEAVING;
    pthread_mutex_unlock(&visitor->lobby->lock);
    return stays;
}

void lobby_await(struct visitor *visitor, size_t size, uint64_t respite_ns) {
    pthread_mutex_lock(&visitor->lobby->lock);
    uint64_t now_ns = monotonic_ns();
    visitor->safe_until_ns = now_ns + respite_ns;
    uint64_t pace = pace_at(visitor, now_ns) + size;
    if (visitor->standing != STRANGER)
        visitor->pace = MIN(pace, PACE_MAX);
    pthread_mutex_unlock(&visitor->lobby->lock);
}
