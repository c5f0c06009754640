/*
 * Usage: race-host DIRECTORY [SETTING VALUE]...
 * A host that calls the library from as many threads as its header allows. Three nodes spread numbered
 * flowfiles while they are watched, moved, reconfigured and offloaded; then each must have arrived once.
 */
#include <flowring/flowring.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define MUST(call) REQUIRE((call) == FLOWRING_OK)

enum {
    NODE_COUNT = 3,
    SETTINGS_MAX = 32,
    NUMBER_COUNT_MAX = 1 << 22,
    PUTS_PER_COMMIT = 20,
    COMMITS_PER_LARGE = 50,
    PAUSE_US = 2000,
    PATIENCE_S = 120,
};

struct host {
    char id[32];
    struct flowring_node *node;
    struct flowring_queue *queue;
    int kept_pipe[2]; /* Carries kept flowfiles to the thread that settles them. */
};

static struct host hosts[NODE_COUNT];

/* Relaxed throughout: an order among the host's threads would hide the lack of one in the library. */
static atomic_bool is_ending;
static atomic_uint drawn_count;
static atomic_uint arrived_count;
static atomic_uchar arrivals[NUMBER_COUNT_MAX];

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define ADD(variable, amount) atomic_fetch_add_explicit(&(variable), amount, memory_order_relaxed)

static _Noreturn void fail(int line, const char *condition) {
    fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, line, condition);
    _exit(EXIT_FAILURE);
}

static void rest(void) {
    REQUIRE(usleep(PAUSE_US) == 0);
}

static struct flowring_session *session_of(struct host *host) {
    struct flowring_session *session;
    MUST(flowring_session_create(host->node, &session, NULL));
    return session;
}

/* ---- Putting ---- */

static void put_number(struct host *host, struct flowring_session *session, size_t size) {
    static const char content[FLOWRING_WHOLE_BYTES_MAX + 1];
    unsigned number = ADD(drawn_count, 1);
    struct flowring_attribute attribute = {flowring_text("number"), {&number, sizeof number}};

    REQUIRE(number < NUMBER_COUNT_MAX);
    MUST(flowring_put(session, host->queue, &attribute, 1, (struct flowring_slice){content, size},
                      FLOWRING_FOREVER));
}

static void *produce(void *argument) {
    struct host *host = argument;
    struct flowring_session *session = session_of(host);

    for (unsigned commit = 0; !LOAD(is_ending); commit++, rest()) {
        for (size_t i = 0; i < PUTS_PER_COMMIT; i++)
            put_number(host, session,
                       i == 0 && commit % COMMITS_PER_LARGE == 0 ? FLOWRING_WHOLE_BYTES_MAX + 1 : 100);
        MUST(flowring_state_set(session, FLOWRING_LOCAL_STATE, "commit",
                                (struct flowring_slice){&commit, sizeof commit}));
        MUST(flowring_commit_async(session, NULL, FLOWRING_FOREVER));
    }
    MUST(flowring_commit(session, FLOWRING_FOREVER));
    flowring_session_destroy(session);
    return NULL;
}

/* It counts in cluster state, on whichever node is the primary. */
static void *lead(void *argument) {
    struct flowring_session *session = session_of(argument);
    struct flowring_slice value;

    for (; !LOAD(is_ending); rest()) {
        unsigned count = 0;
        if (flowring_state_get(session, FLOWRING_CLUSTER_STATE, "count", &value, 100) == FLOWRING_OK) {
            if (value.data != NULL)
                memcpy(&count, value.data, sizeof count);
            count++;
            MUST(flowring_state_set(session, FLOWRING_CLUSTER_STATE, "count",
                                    (struct flowring_slice){&count, sizeof count}));
            enum flowring_status status = flowring_commit(session, 100);
            REQUIRE(status >= FLOWRING_OK || status == FLOWRING_NOT_PRIMARY);
        }
        flowring_rollback(session);
    }
    flowring_session_destroy(session);
    return NULL;
}

/* ---- Taking ---- */

static unsigned number_of(const struct flowring_flowfile *flowfile) {
    struct flowring_slice value;
    unsigned number;

    REQUIRE(flowring_attribute_find(flowfile, "number", &value) && value.size == sizeof number);
    memcpy(&number, value.data, sizeof number);
    return number;
}

static void count_arrival(unsigned number) {
    REQUIRE(number < NUMBER_COUNT_MAX && ADD(arrivals[number], 1) == 0);
    ADD(arrived_count, 1);
}

static void *consume(void *argument) {
    struct host *host = argument;
    struct flowring_session *session = session_of(host);
    enum flowring_status status;

    while ((status = flowring_take(session, host->queue, PUTS_PER_COMMIT / 3, FLOWRING_FOREVER)) ==
           FLOWRING_OK) {
        for (const struct flowring_flowfile *flowfile; (flowfile = flowring_next(session)) != NULL;) {
            uint64_t size = 0;
            for (struct flowring_slice piece;
                 flowring_read(session, flowfile, &piece, FLOWRING_FOREVER) == FLOWRING_OK;)
                size += piece.size;
            REQUIRE(size == flowfile->size);
            count_arrival(number_of(flowfile));
        }
        if ((status = flowring_commit_async(session, NULL, FLOWRING_FOREVER)) != FLOWRING_OK)
            break;
    }
    REQUIRE(status == FLOWRING_CLOSED);
    flowring_session_destroy(session);
    return NULL;
}

/* As a host with a loop of its own would. */
static void *keep(void *argument) {
    struct host *host = argument;
    struct flowring_session *session = session_of(host);
    struct pollfd bell = {.fd = flowring_session_fd(session), .events = POLLIN};
    struct flowring_flowfile *kept;
    eventfd_t rings;

    for (enum flowring_status status;
         (status = flowring_take(session, host->queue, 5, 0)) != FLOWRING_CLOSED;) {
        REQUIRE(status == FLOWRING_OK ||
                (status == FLOWRING_AGAIN && poll(&bell, 1, -1) == 1 && eventfd_read(bell.fd, &rings) == 0));
        while (flowring_next(session) != NULL) {
            MUST(flowring_keep(session, &kept));
            REQUIRE(write(host->kept_pipe[1], &kept, sizeof kept) == sizeof kept);
        }
    }
    flowring_session_destroy(session);
    REQUIRE(close(host->kept_pipe[1]) == 0);
    return NULL;
}

static void *settle(void *argument) {
    struct host *host = argument;
    struct flowring_flowfile *kept;

    for (unsigned turn = 0; read(host->kept_pipe[0], &kept, sizeof kept) == sizeof kept; turn++) {
        if (turn % 7 == 0) {
            flowring_nack(kept);
        } else {
            count_arrival(number_of(kept));
            flowring_ack(kept);
        }
    }
    return NULL;
}

/* ---- Watching and managing ---- */

static enum flowring_node_state state_of(struct host *host) {
    struct flowring_node_status status = {.size = sizeof status};
    MUST(flowring_node_status_get(host->node, &status, NULL));
    return status.state;
}

static void *watch(void *argument) {
    struct host *host = argument;
    struct flowring_event event = {.size = sizeof event};
    struct flowring_queue_status queue = {.size = sizeof queue};
    struct flowring_member_status member = {.size = sizeof member};
    struct flowring_counter counter = {.size = sizeof counter};
    struct flowring_bulletin bulletin = {.size = sizeof bulletin};

    for (size_t turn = 0; flowring_event_next(host->node, &event, 2) != FLOWRING_CLOSED; turn++) {
        char *flow;
        size_t flow_size;
        uint64_t flow_version;
        state_of(host);
        flowring_queue_status_get(host->queue, &queue);
        flowring_member_status_at(host->node, turn % NODE_COUNT, &member);
        flowring_counter_at(host->node, turn % 8, &counter);
        flowring_bulletin_at(host->node, 0, &bulletin);
        if (flowring_flow_get(host->node, &flow, &flow_size, &flow_version) == FLOWRING_OK)
            free(flow);
    }
    return NULL;
}

/* Any of it may find the other member out of reach, or the flowfile gone. */
static void *run_errands(void *argument) {
    struct host *host = argument;
    const struct flowring_processor_status processor = {.size = sizeof processor, .name = "consume"};
    struct flowring_queue_change change = {.size = sizeof change};
    struct flowring_browser *browser;
    const struct flowring_sighting *sighting;
    struct flowring_slice piece;

    for (size_t turn = 0; !LOAD(is_ending); turn++, rest()) {
        const char *id = hosts[turn % NODE_COUNT].id;
        MUST(flowring_set_processors(host->node, &processor, 1, NULL));
        MUST(flowring_browse(host->node, id, "numbers", NULL, &browser, NULL));
        if (flowring_browser_next(browser, &sighting, 100, NULL) == FLOWRING_OK) {
            REQUIRE(number_of(sighting->flowfile) < NUMBER_COUNT_MAX);
            (void)flowring_browser_read(browser, &piece, 100, NULL);
            REQUIRE(flowring_queue_move(host->node, id, "numbers", "numbers", NULL, 0, &change, 100, NULL) >=
                    0);
        }
        flowring_browser_destroy(browser);
    }
    return NULL;
}

static void open_queue(struct host *host, const char *strategy, struct flowring_queue **queue) {
    const struct flowring_setting settings[] = {{"strategy", strategy}, {"compress", "lz4"}, {NULL, NULL}};
    MUST(flowring_queue_open(host->node, "numbers", settings, queue, NULL));
}

static void bring_to(struct host *host, enum flowring_action action, enum flowring_node_state state) {
    while (flowring_member_act(hosts[0].node, host->id, action, 1000, NULL) != FLOWRING_OK &&
           state_of(host) != state)
        rest();
    while (state_of(host) != state)
        rest();
}

static void await_traffic(void) {
    for (unsigned goal = LOAD(arrived_count) + 50 * PUTS_PER_COMMIT; LOAD(arrived_count) < goal;)
        rest();
}

/* Each node is offloaded in turn, so the roles move too. */
static void manage(void) {
    static const char *const strategies[NODE_COUNT] = {"hash:number", "least-loaded", "round-robin"};

    for (size_t turn = 0; turn < NODE_COUNT; turn++) {
        struct flowring_flow_change change = {sizeof change, flowring_text(strategies[turn]),
                                              (const char *const[]){"numbers", NULL}, true,
                                              FLOWRING_ANY_VERSION};
        struct flowring_queue *same;
        await_traffic();
        while (flowring_flow_apply(hosts[turn].node, &change, 1000, NULL) != FLOWRING_OK)
            rest();
        for (struct host *host = hosts; host < hosts + NODE_COUNT; host++)
            open_queue(host, strategies[turn], &same);
        flowring_bulletin_post(hosts[turn].node, "this node is about to be offloaded");
        bring_to(&hosts[turn], FLOWRING_ACTION_OFFLOAD, FLOWRING_OFFLOADED);
        bring_to(&hosts[turn], FLOWRING_ACTION_CONNECT, FLOWRING_CONNECTED);
    }
}

/* ---- The whole ---- */

static void open_host(struct host *host, char **extra) {
    struct flowring_setting settings[SETTINGS_MAX] = {{"id", host->id},
                                                      {"data-dir", host->id},
                                                      {"cluster-dir", "."},
                                                      {"balance-port", "0"},
                                                      {"segment-bytes", "1M"},
                                                      {"heartbeat-interval", "50ms"},
                                                      {"heartbeat-misses", "1000"}};
    struct flowring_setting *next = settings;
    struct flowring_error error;

    while (next->name != NULL)
        next++;
    for (; extra[0] != NULL; extra += 2) {
        REQUIRE(extra[1] != NULL && next < settings + SETTINGS_MAX - 1);
        *next++ = (struct flowring_setting){extra[0], extra[1]};
    }
    if (flowring_open(settings, &host->node, &error) != FLOWRING_OK)
        fail(__LINE__, error.message);
    open_queue(host, "round-robin", &host->queue);
    REQUIRE(pipe(host->kept_pipe) == 0);
}

static void join_each(const pthread_t threads[NODE_COUNT]) {
    for (size_t i = 0; i < NODE_COUNT; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
}

int main(int argc, char **argv) {
    static void *(*const jobs[])(void *) = {produce, produce, lead,   run_errands, consume,
                                            consume, keep,    settle, watch};
    enum { JOB_COUNT = sizeof jobs / sizeof *jobs, PUTTING_JOB_COUNT = 4 };
    pthread_t threads[JOB_COUNT][NODE_COUNT];
    char home[] = "nodes-XXXXXX";

    alarm(PATIENCE_S);
    REQUIRE(argc >= 2 && chdir(argv[1]) == 0 && mkdtemp(home) != NULL && chdir(home) == 0);
    for (size_t i = 0; i < NODE_COUNT; i++)
        snprintf(hosts[i].id, sizeof hosts[i].id, "node-%zu", i + 1);
    for (size_t i = 0; i < NODE_COUNT; i++) {
        open_host(&hosts[i], argv + 2);
        for (size_t job = 0; job < JOB_COUNT; job++)
            REQUIRE(pthread_create(&threads[job][i], NULL, jobs[job], &hosts[i]) == 0);
    }
    manage();

    atomic_store_explicit(&is_ending, true, memory_order_relaxed);
    for (size_t job = 0; job < PUTTING_JOB_COUNT; job++)
        join_each(threads[job]);
    while (LOAD(arrived_count) < LOAD(drawn_count))
        rest();
    for (size_t i = 0; i < NODE_COUNT; i++)
        flowring_shutdown(hosts[i].node);
    for (size_t job = PUTTING_JOB_COUNT; job < JOB_COUNT; job++)
        join_each(threads[job]);
    for (size_t i = 0; i < NODE_COUNT; i++)
        flowring_close(hosts[i].node);
    printf("%u flowfiles arrived once each\n", LOAD(arrived_count));
    return EXIT_SUCCESS;
}
