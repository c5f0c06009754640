/* The library as a guest in someone else's process. */
#include "tests/library/traffic.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

TestSuite(waiting, .fini = cluster_stop);
TestSuite(hosting, .fini = cluster_stop);

static bool is_readable(int descriptor, int timeout_ms) {
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, timeout_ms) == 1;
}

static void await_and_clear(int descriptor) {
    eventfd_t count;
    CHECK(is_readable(descriptor, PATIENCE_MS), "the descriptor never became readable");
    cr_assert_eq(eventfd_read(descriptor, &count), 0);
}

Test(waiting, a_timeout_is_waited_out_and_then_answered) {
    struct node *node = start_alone(NULL);
    ANSWERS(FLOWRING_AGAIN, flowring_take(node->session, node->queue, 1, 0));
    uint64_t start_ms = monotonic_ms();
    ANSWERS(FLOWRING_AGAIN, flowring_take(node->session, node->queue, 1, 50));
    cr_assert_geq(monotonic_ms() - start_ms, 50);
}

Test(waiting, the_descriptor_announces_a_flowfile) {
    struct node *node = start_alone(NULL);
    struct flowring_session *consumer = node_session(node);
    int descriptor = flowring_session_fd(consumer);
    ANSWERS(FLOWRING_AGAIN, flowring_take(consumer, node->queue, 1, 0));
    cr_assert_not(is_readable(descriptor, 0));

    commit_words(node, "news");
    await_and_clear(descriptor);
    MUST(flowring_take(consumer, node->queue, 1, 0));
}

Test(waiting, the_descriptor_announces_room) {
    every_queue_has("max-count", "1");
    struct node *node = start_alone(NULL);
    struct flowring_session *producer = node_session(node);
    int descriptor = flowring_session_fd(producer);
    commit_words(node, "first");
    ANSWERS(FLOWRING_FULL, flowring_put(producer, node->queue, NULL, 0, flowring_text("second"), 0));

    assert_queue_holds(node, node->queue, "first");
    await_and_clear(descriptor);
    MUST(flowring_put(producer, node->queue, NULL, 0, flowring_text("second"), 0));
}

/* Repeats a call as a host's loop would: never waiting in it, and only when the descriptor says so. */
#define REPEAT_WHEN_READY(status, session, call)                               \
    while (((status) = (call)) == FLOWRING_AGAIN || (status) == FLOWRING_FULL) \
    await_and_clear(flowring_session_fd(session))

Test(waiting, a_host_that_only_polls_can_stream_in_commit_take_and_stream_out) {
    static char content[256 * KIB];
    generator_fill(&(struct generator){1}, content, sizeof content);
    struct flowring_slice piece = {content, sizeof content};
    enum flowring_status status;
    struct node *node = start_alone(NULL);
    cr_assert_geq(flowring_session_fd(node->session), 0);
    MUST(flowring_put_begin(node->session, node->queue, NULL, 0, PATIENCE_MS));
    for (int i = 0; i < 128; i++) {
        REPEAT_WHEN_READY(status, node->session, flowring_put_write(node->session, piece, 0));
        MUST(status);
    }
    MUST(flowring_put_end(node->session));
    REPEAT_WHEN_READY(status, node->session, flowring_commit(node->session, 0));
    MUST(status);

    node_restart(node);
    cr_assert_geq(flowring_session_fd(node->session), 0);
    REPEAT_WHEN_READY(status, node->session, flowring_take(node->session, node->queue, 1, 0));
    MUST(status);
    const struct flowring_flowfile *flowfile = flowring_next(node->session);
    cr_assert_eq(flowfile->size, 128 * sizeof content);
    for (size_t offset = 0; offset < flowfile->size; offset += piece.size) {
        REPEAT_WHEN_READY(status, node->session, flowring_read(node->session, flowfile, &piece, 0));
        MUST(status);
        cr_assert_eq(*(const char *)piece.data, content[offset % sizeof content]);
    }
}

Test(waiting, the_event_descriptor_announces_a_new_leader) {
    struct node *node = start_hosted("node", NULL);
    struct flowring_event event = {.size = sizeof event};
    int descriptor = flowring_event_fd(node->handle);
    while (flowring_event_next(node->handle, &event, 0) == FLOWRING_OK)
        continue;

    MUST(flowring_set_leader(node->handle, FLOWRING_COORDINATOR, "elsewhere", 4, NULL));
    await_and_clear(descriptor);
    assert_mentions(await_event(node, FLOWRING_EVENT_ROLES), "elsewhere");
    struct flowring_node_status status = node_status(node);
    cr_assert_str_eq(status.coordinator_id, "elsewhere");
    cr_assert(status.coordinator_epoch == 4 && !status.coordinator && status.primary_id[0] == '\0');
}

static void *take_forever(void *argument) {
    struct node *node = argument;
    ANSWERS(FLOWRING_CLOSED,
            flowring_take(node->sessions[1], node_queue(node, "empty", NULL), 1, FLOWRING_FOREVER));
    return NULL;
}

static void *put_forever(void *argument) {
    struct node *node = argument;
    ANSWERS(FLOWRING_CLOSED, put_number(node->sessions[2], node->queue, 0, 0, FLOWRING_FOREVER));
    return NULL;
}

static void *watch_forever(void *argument) {
    struct node *node = argument;
    struct flowring_event event = {.size = sizeof event};
    enum flowring_status status;
    while ((status = flowring_event_next(node->handle, &event, FLOWRING_FOREVER)) == FLOWRING_OK)
        continue;
    ANSWERS(FLOWRING_CLOSED, status);
    return NULL;
}

Test(waiting, shutdown_ends_every_wait_now_and_later) {
    every_queue_has("max-count", "1");
    struct node *node = start_alone(NULL);
    commit_words(node, "safe");
    struct flowring_queue *empty = node_queue(node, "empty", NULL);
    node_session(node);
    node_session(node);
    void *(*const waiters[])(void *) = {take_forever, put_forever, watch_forever};
    pthread_t threads[COUNT_OF(waiters)];
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, waiters[i], node), 0);
    int descriptor = flowring_session_fd(node->session);
    ANSWERS(FLOWRING_AGAIN, flowring_take(node->session, empty, 1, 50));

    flowring_shutdown(node->handle);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        EVENTUALLY(pthread_tryjoin_np(threads[i], NULL) == 0);
    await_and_clear(descriptor);
    ANSWERS(FLOWRING_CLOSED, flowring_take(node->session, empty, 1, PATIENCE_MS));

    node_restart(node);
    assert_queue_holds(node, node->queue, "safe");
}

enum { PRODUCERS = 4, SHARE = 5000 };

struct producer {
    struct node node; /* A copy, with a session of its own. */
    uint32_t first;
    pthread_t thread;
};

static void *produce_share(void *argument) {
    struct producer *producer = argument;
    produce(&producer->node, (struct load){.first = producer->first, .count = SHARE, .per_commit = 7});
    return NULL;
}

Test(hosting, many_threads_on_many_nodes_produce_at_once_against_back_pressure) {
    every_queue_has("max-count", "500");
    struct node *nodes[] = {start_hosted("a", NULL), start_hosted("b", NULL)};
    cluster_form();
    struct producer producers[PRODUCERS];
    for (uint32_t i = 0; i < PRODUCERS; i++) {
        producers[i] = (struct producer){.node = *nodes[i % 2], .first = i * SHARE};
        producers[i].node.session = node_session(nodes[i % 2]);
        cr_assert_eq(pthread_create(&producers[i].thread, NULL, produce_share, &producers[i]), 0);
    }
    consume_until(PRODUCERS * SHARE);
    for (size_t i = 0; i < PRODUCERS; i++)
        cr_assert_eq(pthread_join(producers[i].thread, NULL), 0);
    assert_exactly_once(PRODUCERS * SHARE);
}

Test(hosting, nodes_in_one_process_share_nothing) {
    struct node *first = start_alone(NULL);
    struct node *second = start_alone(NULL);
    state_set_number(first->session, FLOWRING_LOCAL_STATE, "key", 1);
    commit_words(first, "first");
    flowring_shutdown(first->handle);

    cr_assert_str_eq(state_text(second->session, FLOWRING_LOCAL_STATE, "key"), "(unset)");
    cr_assert_eq(node_counter(second, "flowfiles_put"), 0);
    commit_words(second, "second");
    assert_queue_holds(second, second->queue, "second");
}

static void run_small_cluster(void) {
    struct node *first = start_local("first", SETTINGS({"min-nodes", "2"}));
    start_local("second", NULL);
    cr_assert_geq(flowring_session_fd(first->session), 0);
    cr_assert_geq(flowring_event_fd(first->handle), 0);
    produce(first, (struct load){.count = 100});
    assert_exactly_once(100);
}

Test(hosting, closing_leaves_no_descriptor_or_thread_behind) {
    size_t descriptors = entry_count("/proc/self/fd");
    size_t threads = entry_count("/proc/self/task");
    run_small_cluster();
    ANSWERS(FLOWRING_IN_USE, node_try_open(node_define("first", LOCAL, NULL), NULL));
    cluster_stop();

    cr_assert_eq(entry_count("/proc/self/fd"), descriptors);
    EVENTUALLY(entry_count("/proc/self/task") == threads);
}

Test(hosting, programs_that_the_host_runs_inherit_no_descriptor) {
    enum { DESCRIPTORS_MAX = 256 };
    bool was_open[DESCRIPTORS_MAX];
    for (int descriptor = 0; descriptor < DESCRIPTORS_MAX; descriptor++)
        was_open[descriptor] = fcntl(descriptor, F_GETFD) >= 0;
    run_small_cluster();
    for (int descriptor = 0; descriptor < DESCRIPTORS_MAX; descriptor++)
        cr_assert(was_open[descriptor] || fcntl(descriptor, F_GETFD) != 0, "%d is inherited", descriptor);
}

static size_t threads_open_to(int signal_number) {
    glob_t statuses;
    size_t count = 0;
    cr_assert_eq(glob("/proc/self/task/*/status", 0, NULL, &statuses), 0);
    for (size_t i = 0; i < statuses.gl_pathc; i++) {
        const char *mask = strstr(file_read(statuses.gl_pathv[i], NULL), "SigBlk:") + strlen("SigBlk:");
        count += !(strtoull(mask, NULL, 16) >> (signal_number - 1) & 1);
    }
    globfree(&statuses);
    return count;
}

Test(hosting, signals_stay_the_hosts_business) {
    size_t open_threads = threads_open_to(SIGTERM);
    sighandler_t on_broken_pipe = signal(SIGPIPE, SIG_DFL);
    run_small_cluster();
    cr_assert_eq(threads_open_to(SIGTERM), open_threads);
    cr_assert_eq(signal(SIGPIPE, on_broken_pipe), SIG_DFL);
}

static size_t io_threads_on(const char *cpu) {
    glob_t statuses;
    size_t count = 0;
    cr_assert_eq(glob("/proc/self/task/*/status", 0, NULL, &statuses), 0);
    for (size_t i = 0; i < statuses.gl_pathc; i++) {
        const char *status = file_read(statuses.gl_pathv[i], NULL);
        if (strstr(status, "flowring-io\n") != NULL || strstr(status, "flowring-link\n") != NULL)
            count += strstr(status, scratch_text("Cpus_allowed_list:\t%s\n", cpu)) != NULL;
    }
    globfree(&statuses);
    return count;
}

/* A thread that is just starting has its parent's name for a moment. */
Test(hosting, every_io_thread_keeps_to_the_processors_that_were_named) {
    const char *cpu = scratch_text("%d", sched_getcpu());
    start_alone(SETTINGS({"cpus", cpu}, {"io-threads", "3"}));
    EVENTUALLY(io_threads_on(cpu) == 3);
}

Test(hosting, no_file_is_made_outside_the_directories_that_were_given) {
    const char *home = scratch_path("home");
    directory_create(home);
    cr_assert_eq(chdir(home), 0);
    cr_assert(setenv("HOME", home, 1) == 0 && setenv("XDG_CONFIG_HOME", home, 1) == 0);
    run_small_cluster();
    start_alone(NULL);
    cr_assert_eq(entry_count(home), 0);
    cr_assert_eq(entry_count(scratch_dir()), 5, "home, the cluster's directory and three data directories");
}

Test(hosting, counters_tell_what_was_done) {
    struct node *sender = start_sender("sender", NULL);
    struct node *receiver = start_hosted("receiver", NULL);
    cluster_form();
    produce(sender, (struct load){.count = 100, .content_bytes = KIB});
    assert_exactly_once(100);

    cr_assert_eq(node_counter(sender, "flowfiles_put"), 100);
    cr_assert_eq(node_counter(receiver, "flowfiles_acked"), 100);
    cr_assert_eq(node_counter(sender, "batches_sent"), node_counter(receiver, "batches_received"));
    cr_assert_geq(node_counter(sender, "link_bytes_sent"), 100 * KIB);
    cr_assert_geq(node_counter(receiver, "link_bytes_received"), 100 * KIB);
    cr_assert_geq(node_counter(receiver, "journal_bytes_written"), 100 * KIB);
    cr_assert_eq(node_counter(sender, "links_lost") + node_counter(sender, "batches_resent"), 0);
}

Test(hosting, only_sync_mode_syncs_each_commit_and_memory_mode_writes_nothing) {
    struct node *synced = start_alone(NULL);
    struct node *buffered = start_alone(SETTINGS({"durability", "buffered"}));
    struct node *memory = start_alone(SETTINGS({"durability", "memory"}));
    for (int i = 0; i < 20; i++) {
        commit_words(synced, "word");
        commit_words(buffered, "word");
        commit_words(memory, "word");
    }
    cr_assert_geq(node_counter(synced, "journal_syncs"), 20);
    cr_assert_lt(node_counter(buffered, "journal_syncs"), 10);
    cr_assert_eq(node_counter(memory, "journal_bytes_written"), 0);
}

Test(hosting, a_struct_from_an_older_header_is_filled_only_as_far_as_its_size) {
    struct node *node = start_alone(NULL);
    commit_words(node, "one");
    struct flowring_queue_status status = {.size = offsetof(struct flowring_queue_status, queued_bytes),
                                           .queued_bytes = 12345};
    flowring_queue_status_get(node->queue, &status);
    cr_assert(status.queued_count == 1 && status.queued_bytes == 12345);
    cr_assert_eq(status.size, offsetof(struct flowring_queue_status, queued_bytes));
}
