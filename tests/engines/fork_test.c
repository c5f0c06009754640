/* Children that are forked without exec, as by a pool of workers. */
#include "tests/library/child.h"
#include "tests/library/traffic.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(fork, .fini = cluster_stop);

static struct {
    _Atomic pid_t orphan;
    _Atomic bool may_fork;
    _Atomic uint16_t port;
} * shared;

static void fork_and_linger(struct node *node) {
    EVENTUALLY(node_status(node).primary && node_status(node).coordinator);
    commit_words(node, "kept");
    shared->port = node_status(node).balance_port;
    EVENTUALLY(shared->may_fork);
    if (fork() == 0) {
        shared->orphan = getpid();
        alarm(2 * PATIENCE_MS / 1000);
    }
    for (;;)
        pause();
}

static void outlive_a_parent(const char *link) {
    every_node_has("link", link);
    every_queue_has("strategy", "local");
    shared = shared_memory(sizeof *shared);
    struct node *a = node_define("a", LOCAL, NULL);
    pid_t parent = child_start(a, fork_and_linger);
    EVENTUALLY(shared->port != 0);
    struct node *b = start_local("b", NULL);
    EVENTUALLY(node_reaches(b, a));
    shared->may_fork = true;
    EVENTUALLY(shared->orphan != 0);
    const char *descriptors = scratch_text("/proc/%d/fd", (int)shared->orphan);
    child_kill(parent);

    EVENTUALLY(!node_reaches(b, a) && node_status(b).primary && node_status(b).coordinator);
    node_set(a, "balance-port", scratch_text("%d", shared->port));
    node_start(a);
    cluster_form();
    assert_queue_holds(a, a->queue, "kept?");
    cr_assert_gt(entry_count(descriptors), 0, "the orphan has ended, so nothing was shown");
    cr_assert_eq(kill(shared->orphan, SIGKILL), 0);
}

Test(fork, a_child_keeps_no_lock_role_or_port_of_a_parent_that_dies) {
    outlive_a_parent("tcp");
}

Test(fork, nor_does_it_on_epoll_and_shared_memory) {
    every_node_has("io", "epoll");
    outlive_a_parent("shm");
}

#define REQUIRE(condition) ((condition) ? (void)0 : _exit(1 + __LINE__ % 250))
#define REFUSES(call) REQUIRE((call) == FLOWRING_CLOSED)

static void try_the_session(const struct node *node, struct flowring_flowfile *kept) {
    struct flowring_session *session = node->session;
    const struct flowring_item item = {.content = flowring_text("child")};
    const struct flowring_flowfile *taken;
    struct flowring_slice slice = item.content;
    size_t count = 1;
    void *room;
    REFUSES(flowring_put(session, node->queue, NULL, 0, slice, -1));
    REQUIRE(strstr(flowring_session_error(session), "forked") != NULL);
    REFUSES(flowring_put_many(session, node->queue, &item, 1, &count, -1));
    REFUSES(flowring_put_begin(session, node->queue, NULL, 0, -1));
    REFUSES(flowring_put_write(session, slice, -1));
    REFUSES(flowring_put_end(session));
    REFUSES(flowring_put_reserve(session, node->queue, NULL, 0, 1, &room, -1));
    REFUSES(flowring_put_reserve_more(session, &count, &room, -1));
    REFUSES(flowring_put_filled(session, 0));
    REFUSES(flowring_put_flush(session, -1));
    REFUSES(flowring_set_common_attributes(session, NULL, 0));
    REQUIRE(flowring_next(session) == NULL);
    REQUIRE(flowring_next_alike(session, &slice, 1, SIZE_MAX) == 0);
    REFUSES(flowring_transfer(session, node->queue, NULL, 0, -1));
    REFUSES(flowring_keep(session, &(struct flowring_flowfile *){NULL}));
    REFUSES(flowring_take(session, node->queue, 1, -1));
    REFUSES(flowring_take_many(session, node->queue, &taken, 1, &count, -1));
    REFUSES(flowring_read(session, kept, &slice, -1));
    REFUSES(flowring_adopt(session, kept));
    REFUSES(flowring_transfer_adopted(session, kept, node->queue, NULL, 0, -1));
    REFUSES(flowring_state_get(session, FLOWRING_LOCAL_STATE, "k", &slice, -1));
    REFUSES(flowring_state_peek(session, "k", &slice, -1));
    REFUSES(flowring_state_set(session, FLOWRING_LOCAL_STATE, "k", slice));
    REFUSES(flowring_commit(session, -1));
    REFUSES(flowring_commit_async(session, NULL, -1));
    REFUSES(flowring_await(session, 0, -1));
    REQUIRE(flowring_session_fd(session) < 0);
    flowring_take_end(session);
    flowring_session_interrupt(session);
    flowring_ack(kept);
    flowring_rollback(session);
    flowring_session_destroy(session);
}

static void try_the_node(const struct node *node) {
    struct flowring_node *handle = node->handle;
    struct flowring_queue_change change = {.size = sizeof change};
    struct flowring_queue_status queue = {.size = sizeof queue};
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_member_status member = {.size = sizeof member};
    struct flowring_event event = {.size = sizeof event};
    char text[FLOWRING_NAME_BYTES_MAX + 1];
    REFUSES(flowring_node_status_get(handle, &status, NULL));
    REFUSES(flowring_health_check(handle, NULL));
    REFUSES(flowring_event_next(handle, &event, -1));
    REFUSES(flowring_session_create(handle, &(struct flowring_session *){NULL}, NULL));
    REFUSES(flowring_queue_open(handle, "q", NULL, &(struct flowring_queue *){NULL}, NULL));
    REFUSES(flowring_queue_status_get(node->queue, &queue));
    REFUSES(flowring_key_owner(node->queue, flowring_text("k"), text, NULL));
    REFUSES(flowring_queue_purge(handle, NULL, "events", &change, -1, NULL));
    REFUSES(flowring_browse(handle, NULL, "events", NULL, &(struct flowring_browser *){NULL}, NULL));
    REFUSES(flowring_mark_possible_duplicates(handle, "events", &(uint64_t){0}, NULL));
    REFUSES(flowring_member_act(handle, node->id, FLOWRING_ACTION_DISCONNECT, -1, NULL));
    REFUSES(flowring_pause(handle, "p", true, -1, NULL));
    REFUSES(flowring_set_members(handle, NULL, 0, NULL));
    REFUSES(flowring_set_metadata(handle, "m", NULL));
    REFUSES(flowring_secret_reload(handle, NULL));
    REFUSES(flowring_leave(handle, -1, NULL));
    REQUIRE(!flowring_member_status_at(handle, 0, &member) && !flowring_token_at(handle, 0, text));
    flowring_bulletin_post(handle, "from the child");
    flowring_set_fitness(handle, FLOWRING_UNFIT, NULL);
    flowring_queue_close(node->queue);
    flowring_shutdown(handle);
    flowring_close(handle);
}

Test(fork, its_calls_are_refused_and_leave_the_parent_and_the_hosts_own_files_alone) {
    every_node_has("durability", "memory"); /* So that the open batch lies in memory that both share. */
    every_queue_has("strategy", "local");
    struct node *node = start_local("a", NULL);
    start_local("b", NULL);
    cluster_form();
    struct flowring_flowfile *kept;
    commit_words(node, "first second");
    MUST(flowring_take(node->session, node->queue, 2, PATIENCE_MS));
    cr_assert_not_null(flowring_next(node->session));
    MUST(flowring_keep(node->session, &kept));
    put_text(node->session, node->queue, "parent");
    int own = open(scratch_dir(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cr_assert_geq(own, 0);

    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_MS / 1000);
        try_the_session(node, kept);
        try_the_node(node);
        REQUIRE(fcntl(own, F_GETFD) >= 0);
        _exit(0);
    }
    int ending;
    cr_assert_eq(waitpid(child, &ending, 0), child);
    cr_assert_eq(ending, 0, "signal %d, or one more than the line %d", WTERMSIG(ending), WEXITSTATUS(ending));
    cr_assert_eq(close(own), 0);
    flowring_release(kept);
    commit(node->session);
    assert_queue_holds(node, node->queue, "first second parent");
    struct flowring_error error;
    ANSWERS(FLOWRING_IN_USE, flowring_open(node->settings, &(struct flowring_node *){NULL}, &error));
}
