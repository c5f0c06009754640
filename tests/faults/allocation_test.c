/*
 * A life opens the nodes, puts the next numbered flowfiles, takes older ones and closes. Each commit also
 * stores how far it has come. A life that is short of memory comes between two that are not, and each
 * checks that what it finds agrees with what the earlier ones were told.
 */
#include "tests/faults/heap.h"
#include "tests/support/scratch.h"
#include "tests/support/seccomp.h"

#include <flowring/flowring.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SETTINGS(...) ((const struct flowring_setting[]){__VA_ARGS__, {NULL, NULL}})
#define COMMON_SETTINGS                                \
    {"segment-bytes", "64K"}, {"balance-port", "0"}, { \
        "cluster-port", "0"                            \
    }

#define CHECK(condition, format, ...) \
    cr_assert(condition, "with allocation %ld failing: " format, world.failing_number, ##__VA_ARGS__)

/* A host may wait, or try again after an error, and neither may do a thing twice or by half. */
#define TRY(call, message)                                                                       \
    do {                                                                                         \
        enum flowring_status outcome;                                                            \
        for (int error_count = 0; (outcome = (call)) != FLOWRING_OK && outcome != FLOWRING_END;) \
            if (!should_repeat(outcome, message, &error_count, #call))                           \
                return false;                                                                    \
    } while (0)

enum {
    PUTS_PER_LIFE = 4,
    LARGE_BYTES = FLOWRING_WHOLE_BYTES_MAX + 100,
    WAIT_MS = 5,
    UNTOUCHED_LIFE_COUNT =
        3, /* Threads make the count of allocations vary, so one such life is not the end. */
};

enum layout { NEW_NODE, OLD_NODE, ROUTING_NODE, CLUSTER_OF_ONE, LINKED_PAIR };

struct host {
    struct flowring_node *node;
    struct flowring_queue *queue;
    struct flowring_session *session;
    struct flowring_queue *branches[2]; /* Of a routing node, which transfers all that it takes to both. */
    struct flowring_queue *fan_out;
};

/* A count that is committed as state. What is stored must lie between these two. */
struct progress {
    uint64_t acknowledged;
    uint64_t attempted;
};

static struct {
    enum layout layout;
    const char *home, *producer_dir, *consumer_dir, *cluster_dir, *secret_file;
    struct host hosts[2];
    struct progress put, taken;
    long failing_number;
    long error_count;
    uint64_t deadline_ms;
    struct flowring_error error;
} world;

static bool should_repeat(enum flowring_status status, const char *message, int *error_count,
                          const char *call) {
    /* Either node of a pair may have stopped, and then the other rightly waits for it. */
    for (struct host *host = world.hosts; status > 0 && host < world.hosts + 2; host++) {
        struct flowring_node_status seen = {.size = sizeof seen};
        if (host->node != NULL && flowring_node_status_get(host->node, &seen, &world.error) != FLOWRING_OK)
            status = FLOWRING_NO_MEMORY, message = world.error.message;
    }
    if (status > 0) {
        CHECK(monotonic_ms() < world.deadline_ms, "%s waits for ever", call);
        if (heap_has_failed())
            heap_relent();
        return true;
    }
    CHECK(heap_has_failed(), "%s failed for no reason: %s", call, message);
    CHECK(strcasestr(message, "memory") != NULL || strstr(message, "cannot start a thread") != NULL,
          "%s gave %s, and \"%s\" is not the cause", call, flowring_status_name(status), message);
    world.error_count++;
    return ++*error_count < 2;
}

/* ---- Opening and closing ---- */

static bool open_node(struct host *host, const char *id, const char *data_dir, bool sends_only) {
    const struct flowring_setting *settings =
        SETTINGS(COMMON_SETTINGS, {"id", id}, {"data-dir", data_dir}, {"secret-file", world.secret_file},
                 {"send-only", sends_only ? "true" : "false"},
                 {world.layout == CLUSTER_OF_ONE ? "cluster-dir" : NULL, world.cluster_dir});
    struct flowring_error *error = &world.error;

    TRY(world.layout == LINKED_PAIR ? flowring_open_hosted(settings, NULL, &host->node, error)
                                    : flowring_open(settings, &host->node, error),
        error->message);
    TRY(flowring_queue_open(host->node, "numbers", SETTINGS({"strategy", "hash:key"}, {"compress", "lz4"}),
                            &host->queue, error),
        error->message);
    TRY(flowring_session_create(host->node, &host->session, error), error->message);
    return true;
}

static bool open_fan_out(struct host *host) {
    struct flowring_error *error = &world.error;
    TRY(flowring_queue_open(host->node, "first", NULL, &host->branches[0], error), error->message);
    TRY(flowring_queue_open(host->node, "second", NULL, &host->branches[1], error), error->message);
    TRY(flowring_fan_out_create(host->branches, 2, &host->fan_out, error), error->message);
    return true;
}

static bool introduce_pair(void) {
    struct flowring_node_status seen[2] = {{.size = sizeof *seen}, {.size = sizeof *seen}};
    struct flowring_member members[2];

    for (size_t i = 0; i < 2; i++) {
        TRY(flowring_node_status_get(world.hosts[i].node, &seen[i], &world.error), world.error.message);
        members[i] = (struct flowring_member){sizeof *members,      seen[i].id, "127.0.0.1",
                                              seen[i].balance_port, i == 0,     FLOWRING_CONNECTED};
    }
    for (size_t i = 2; i-- > 0;)
        TRY(flowring_set_members(world.hosts[i].node, members, 2, &world.error), world.error.message);
    return true;
}

static void close_node(struct host *host) {
    struct flowring_event event = {.size = sizeof event};

    while (host->node != NULL && flowring_event_next(host->node, &event, 0) == FLOWRING_OK)
        CHECK(event.kind != FLOWRING_EVENT_BULLETIN || event.severity == FLOWRING_SEVERITY_INFO ||
                  strcasestr(event.message, "memory") != NULL,
              "the bulletin \"%s\" blames something else", event.message);
    flowring_session_destroy(host->session);
    flowring_fan_out_destroy(host->fan_out);
    flowring_close(host->node);
    *host = (struct host){0};
}

/* ---- Progress ---- */

static enum flowring_status get_count(struct flowring_session *session, enum flowring_state_scope scope,
                                      const char *key, uint64_t *count) {
    struct flowring_slice value;
    enum flowring_status status = flowring_state_get(session, scope, key, &value, WAIT_MS);
    if (status == FLOWRING_NOT_PRIMARY && usleep(500) == 0)
        return FLOWRING_AGAIN;
    *count = 0;
    if (status == FLOWRING_OK && value.data != NULL)
        memcpy(count, value.data, sizeof *count);
    return status;
}

static bool load_progress(struct flowring_session *session, enum flowring_state_scope scope, const char *key,
                          struct progress *progress) {
    uint64_t stored;
    TRY(get_count(session, scope, key, &stored), flowring_session_error(session));
    CHECK(stored == progress->acknowledged || stored == progress->attempted,
          "%s is %lu, but %lu was committed", key, stored, progress->acknowledged);
    *progress = (struct progress){stored, stored};
    return true;
}

/* A failed write of cluster state is reported as the loss of the role: the commit must not have happened. */
static enum flowring_status commit(struct flowring_session *session, bool *was_refused) {
    enum flowring_status status = flowring_commit(session, WAIT_MS);
    *was_refused = status == FLOWRING_NOT_PRIMARY && heap_has_failed();
    return *was_refused ? FLOWRING_OK : status;
}

static bool commit_progress(struct flowring_session *session, enum flowring_state_scope scope,
                            const char *key, struct progress *progress, uint64_t count) {
    bool was_refused;

    TRY(flowring_state_set(session, scope, key, (struct flowring_slice){&count, sizeof count}),
        flowring_session_error(session));
    progress->attempted = count;
    TRY(commit(session, &was_refused), flowring_session_error(session));
    progress->acknowledged = progress->attempted = was_refused ? progress->acknowledged : count;
    return !was_refused;
}

/* ---- Putting and taking ---- */

static struct flowring_slice content_of(uint64_t number) {
    static char content[LARGE_BYTES];
    bool is_large = number == PUTS_PER_LIFE - 1 || number == PUTS_PER_LIFE; /* One to recover, one to put. */
    snprintf(content, sizeof content, "%020lu", number);
    return (struct flowring_slice){content, is_large ? LARGE_BYTES : 100};
}

static bool produce(struct host *host) {
    enum flowring_state_scope scope =
        world.layout == CLUSTER_OF_ONE ? FLOWRING_CLUSTER_STATE : FLOWRING_LOCAL_STATE;
    struct flowring_attribute key = {flowring_text("key"), flowring_text("one")};
    struct flowring_session *session = host->session;

    if (!load_progress(session, scope, "put", &world.put))
        return false;
    uint64_t end = world.put.acknowledged + PUTS_PER_LIFE;
    TRY(flowring_set_common_attributes(session, &key, 1), flowring_session_error(session));
    for (uint64_t number = world.put.acknowledged; number < end; number++)
        TRY(flowring_put(session, host->queue, NULL, 0, content_of(number), WAIT_MS),
            flowring_session_error(session));
    return commit_progress(session, scope, "put", &world.put, end);
}

static bool check_next(struct flowring_session *session, uint64_t number) {
    const struct flowring_flowfile *flowfile = flowring_next(session);
    struct flowring_slice expected = content_of(number);

    CHECK(flowfile != NULL && flowfile->size == expected.size &&
              !(flowfile->marks & FLOWRING_POSSIBLE_DUPLICATE),
          "flowfile %lu is not next", number);
    for (size_t done = 0; done < expected.size;) {
        struct flowring_slice piece = {0};
        TRY(flowring_read(session, flowfile, &piece, WAIT_MS), flowring_session_error(session));
        CHECK(piece.size > 0 && memcmp(piece.data, (const char *)expected.data + done, piece.size) == 0,
              "flowfile %lu has other content", number);
        done += piece.size;
    }
    return true;
}

static void check_branches(const struct host *host) {
    for (size_t i = 0; host->fan_out != NULL && i < 2; i++) {
        struct flowring_queue_status status = {.size = sizeof status};
        flowring_queue_status_get(host->branches[i], &status);
        CHECK(status.queued_count + status.outbound_count == world.taken.acknowledged,
              "a branch has %lu flowfiles, but %lu were taken", status.queued_count,
              world.taken.acknowledged);
    }
}

/* It leaves the last two, for the next life to recover. */
static bool consume(struct host *host) {
    struct flowring_session *session = host->session;
    const struct flowring_attribute change = {flowring_text("stage"), flowring_text("taken")};
    uint64_t end = world.put.acknowledged - 2;

    if (!load_progress(session, FLOWRING_LOCAL_STATE, "taken", &world.taken))
        return false;
    check_branches(host);
    for (uint64_t number = world.taken.acknowledged; number < end; number++) {
        TRY(flowring_take(session, host->queue, 1, WAIT_MS), flowring_session_error(session));
        if (!check_next(session, number))
            return false;
        if (host->fan_out != NULL)
            TRY(flowring_transfer(session, host->fan_out, &change, 1, WAIT_MS),
                flowring_session_error(session));
    }
    return commit_progress(session, FLOWRING_LOCAL_STATE, "taken", &world.taken, end);
}

/* ---- Lives ---- */

static bool live(void) {
    bool is_pair = world.layout == LINKED_PAIR;
    struct host *producer = &world.hosts[0];
    struct host *consumer = &world.hosts[is_pair];

    world.deadline_ms = monotonic_ms() + PATIENCE_MS;
    alarm(2 * PATIENCE_MS / 1000); /* For a call that hangs in spite of its timeout. */
    bool has_succeeded =
        open_node(producer, "producer", world.producer_dir, is_pair) &&
        (!is_pair || (open_node(consumer, "consumer", world.consumer_dir, false) && introduce_pair())) &&
        (world.layout != ROUTING_NODE || open_fan_out(producer)) && produce(producer) && consume(consumer);
    close_node(producer);
    close_node(consumer);
    return has_succeeded;
}

/* Every trial starts from the same state, so that the same number means the same allocation. */
static bool try_failing(long number, enum shortage shortage) {
    long live_count = heap_live_count();
    size_t descriptor_count = entry_count("/proc/self/fd");

    world.failing_number = number;
    world.put = world.taken = (struct progress){0, 0};
    tree_remove(world.home);
    heap_fail_at(LONG_MAX, shortage);
    cr_assert(world.layout == NEW_NODE || live());

    heap_fail_at(number, shortage);
    live();
    bool has_failed = heap_has_failed();

    heap_fail_at(LONG_MAX, shortage);
    cr_assert(live());
    CHECK(heap_live_count() == live_count, "%ld blocks leaked", heap_live_count() - live_count);
    CHECK(entry_count("/proc/self/fd") == descriptor_count, "a descriptor leaked");
    return has_failed;
}

static void fail_every_allocation(enum layout layout, enum shortage shortage) {
    /* On a disk, syncs would take nearly all of the time. */
    cr_assert(access("/dev/shm", W_OK) != 0 || setenv("TMPDIR", "/dev/shm", true) == 0);
    world.layout = layout;
    world.home = scratch_path("home");
    world.producer_dir = path_join(world.home, "producer");
    world.consumer_dir = path_join(world.home, "consumer");
    world.cluster_dir = path_join(world.home, "cluster");
    world.secret_file = scratch_path("secret");

    for (long number = 1, untouched_count = 0; untouched_count < UNTOUCHED_LIFE_COUNT; number++)
        untouched_count += !try_failing(number, shortage);
    cr_assert_gt(world.error_count, 20, "the allocations that failed were not the library's");
}

Test(any_allocation_may_fail, in_a_new_node) {
    fail_every_allocation(NEW_NODE, ONE_ALLOCATION);
}

Test(any_allocation_may_fail, in_a_node_with_a_backlog) {
    fail_every_allocation(OLD_NODE, ONE_ALLOCATION);
}

Test(any_allocation_may_fail, in_a_node_that_transfers_to_two_queues) {
    fail_every_allocation(ROUTING_NODE, ONE_ALLOCATION);
}

Test(any_allocation_may_fail, in_a_primary_that_commits_cluster_state) {
    fail_every_allocation(CLUSTER_OF_ONE, ONE_ALLOCATION);
}

Test(any_allocation_may_fail, at_either_end_of_a_link) {
    fail_every_allocation(LINKED_PAIR, ONE_ALLOCATION);
}

Test(any_allocation_may_fail, on_epoll) {
    cr_assert(forbid_io_uring());
    fail_every_allocation(OLD_NODE, ONE_ALLOCATION);
}

Test(memory_may_run_out_anywhere, in_a_primary_that_commits_cluster_state) {
    fail_every_allocation(CLUSTER_OF_ONE, FROM_THEN_ON);
}

Test(a_node_that_ran_out_of_memory, never_confirms_the_commit_that_it_refused) {
    struct host host = {0};

    world.secret_file = scratch_path("secret");
    world.deadline_ms = monotonic_ms() + PATIENCE_MS;
    cr_assert(open_node(&host, "node", scratch_path("data"), false) && produce(&host));
    cr_assert_eq(flowring_put(host.session, host.queue, NULL, 0, flowring_text("lost"), 0), FLOWRING_OK);
    heap_fail_at(1, ONE_ALLOCATION);
    cr_assert_eq(flowring_queue_open(host.node, "numbers", NULL, &host.queue, NULL), FLOWRING_NO_MEMORY);

    for (int attempt = 0; attempt < 2; attempt++)
        cr_assert_eq(flowring_commit(host.session, 0), FLOWRING_NO_MEMORY, "attempt %d", attempt);
    close_node(&host);
}
