/* Looking into a member's share of a queue, and dropping or moving what is there. */
#include "tests/library/child.h"
#include "tests/library/managing.h"

#include <pthread.h>
#include <signal.h>

/* A member that is merely slow must not count as out of touch. */
static void use_long_heartbeats(void) {
    every_node_has("heartbeat-interval", "20s");
    every_node_has("link-timeout", "60s");
    every_queue_has("strategy", "local");
}

TestSuite(errand, .init = use_long_heartbeats, .fini = cluster_stop);

static struct node *asker, *owner;
static struct flowring_queue_change change = {.size = sizeof change};

static void await_touch(void) {
    cluster_form();
    EVENTUALLY(view_of(asker, owner).in_touch && view_of(asker, owner).feature_level > 0);
}

/* The first coordinates, so that messages are relayed between the others. */
static void start_members(void) {
    start_local("coordinator", NULL);
    await_leader(FLOWRING_COORDINATOR);
    asker = start_local("asker", NULL);
    owner = start_local("owner", NULL);
    await_touch();
}

static struct flowring_browser *browse(const char *uuid) {
    struct flowring_browser *browser = NULL;
    MUST(flowring_browse(asker->handle, owner->id, "events", uuid, &browser, NULL));
    return browser;
}

/* NULL after the last. */
static const struct flowring_sighting *next_sighting(struct flowring_browser *browser) {
    const struct flowring_sighting *sighting = NULL;
    struct flowring_error error = {""};
    enum flowring_status status = flowring_browser_next(browser, &sighting, PATIENCE_MS, &error);
    CHECK(status == FLOWRING_OK || status == FLOWRING_END, "%s", error.message);
    return sighting;
}

static const char *uuid_at(uint32_t index) {
    struct flowring_browser *browser = browse(NULL);
    for (; index > 0; index--)
        next_sighting(browser);
    const char *uuid = attribute_text(next_sighting(browser)->flowfile, "uuid");
    flowring_browser_destroy(browser);
    return uuid;
}

Test(errand, a_listing_shows_all_in_order_and_disturbs_nothing) {
    enum { COUNT = 5000 };
    start_members();
    produce(owner, (struct load){0, COUNT, 100, 700});
    consume_some(owner, owner->queue, 10);
    node_restart(owner);
    await_touch();
    struct flowring_flowfile *kept;
    take_one(owner->session, owner->queue);
    MUST(flowring_keep(owner->session, &kept));

    struct flowring_browser *browser = browse(NULL);
    uint32_t number = 10;
    for (const struct flowring_sighting *sighting; (sighting = next_sighting(browser)) != NULL; number++) {
        cr_assert_str_eq(attribute_text(sighting->flowfile, "key"), scratch_text("%u", number % KEYS));
        cr_assert_eq(sighting->stage, number == 10 ? FLOWRING_STAGE_TAKEN : FLOWRING_STAGE_QUEUED);
        cr_assert_eq(sighting->flowfile->size, 100);
    }
    flowring_browser_destroy(browser);
    cr_assert_eq(number, COUNT);
    flowring_release(kept);
    assert_exactly_once(COUNT);
    for (number = 0; number < COUNT; number++)
        cr_assert_eq(arrival_of(number)->marks, 0);
}

Test(errand, finds_a_flowfile_behind_a_backlog_and_reads_it_piece_by_piece) {
    static char content[3 * MIB + 5];
    const struct flowring_attribute uuid = {flowring_text("uuid"), flowring_text("sought")};
    start_members();
    generator_fill(&(struct generator){3}, content, sizeof content);
    produce(owner, (struct load){0, 50000, .per_commit = 5000});
    MUST(flowring_put(owner->session, owner->queue, &uuid, 1,
                      (struct flowring_slice){content, sizeof content}, PATIENCE_MS));
    commit(owner->session);

    struct flowring_browser *browser = browse("sought");
    struct flowring_slice piece;
    cr_assert_eq(next_sighting(browser)->flowfile->size, sizeof content);
    for (size_t offset = 0; offset < sizeof content; offset += piece.size) {
        MUST(flowring_browser_read(browser, &piece, PATIENCE_MS, NULL));
        cr_assert(piece.size <= MIB && memcmp(piece.data, content + offset, piece.size) == 0);
    }
    ANSWERS(FLOWRING_END, flowring_browser_read(browser, &piece, PATIENCE_MS, NULL));
    cr_assert_null(next_sighting(browser));
    flowring_browser_destroy(browser);

    browser = browse("sought");
    cr_assert_not_null(next_sighting(browser));
    MUST(flowring_queue_purge(asker->handle, owner->id, "events", &change, PATIENCE_MS, NULL));
    cr_assert_eq(change.done_count, 50001);
    ANSWERS(FLOWRING_INVALID, flowring_browser_read(browser, &piece, PATIENCE_MS, NULL));
    flowring_browser_destroy(browser);
}

Test(errand, a_drop_and_a_purge_last_and_leave_what_a_consumer_holds) {
    start_members();
    commit_words(owner, "held two three four");
    const char *uuids[] = {uuid_at(0), uuid_at(2), "missing"};
    take_one(owner->session, owner->queue);
    MUST(flowring_queue_drop(asker->handle, owner->id, "events", uuids, COUNT_OF(uuids), &change, PATIENCE_MS,
                             NULL));
    cr_assert(change.done_count == 1 && change.taken_count == 1);
    node_restart(owner);
    await_touch();
    assert_queue_holds(owner, owner->queue, "held? two four");

    commit_words(owner, "held two three");
    commit_words(owner, "four");
    take_one(owner->session, owner->queue);
    MUST(flowring_queue_purge(asker->handle, owner->id, "events", &change, PATIENCE_MS, NULL));
    cr_assert(change.done_count == 3 && change.taken_count == 1);
    cr_assert_eq(node_counter(owner, "flowfiles_dropped"), 3);
    node_restart(owner);
    assert_queue_holds(owner, owner->queue, "held?");
}

Test(errand, a_purge_takes_what_waits_for_a_node_in_as_many_commits_as_it_needs) {
    enum { COUNT = 3000 };
    every_queue_has("strategy", "round-robin");
    every_queue_has("max-count", "3");
    struct node *node = start_sender("sender", SETTINGS({"durability", "buffered"}));
    node_define("absent", HOSTED, NULL);
    cluster_announce();
    produce(node, (struct load){0, COUNT, .per_commit = COUNT});
    MUST(flowring_queue_purge(node->handle, NULL, "events", &change, PATIENCE_MS, NULL));
    cr_assert(change.done_count == COUNT && change.outbound_count == 0);
    node_restart(node);
    cr_assert_eq(queue_status(node->queue).outbound_count, 0);
}

Test(errand, a_move_takes_what_is_there_once_and_marks_nothing_even_if_it_fails) {
    enum { COUNT = 2000 };
    static char value[FLOWRING_ATTRIBUTE_BYTES_MAX];
    const struct flowring_attribute tag = {flowring_text("tag"), flowring_text("again")};
    const struct flowring_attribute wide = {flowring_text("wide"), {value, sizeof value - 16}};
    struct flowring_error error;
    start_members();
    struct flowring_queue *narrow =
        node_queue(owner, "narrow", SETTINGS({"strategy", "local"}, {"max-count", "1"}));
    put_text(owner->session, narrow, "filler");
    produce(owner, (struct load){0, COUNT, 1000});

    MUST(flowring_queue_move(asker->handle, owner->id, "events", "events", &tag, 1, &change, PATIENCE_MS,
                             NULL));
    cr_assert(change.done_count == COUNT && change.blocked_count == 0);
    MUST(flowring_queue_move(asker->handle, owner->id, "events", "narrow", NULL, 0, &change, PATIENCE_MS,
                             NULL));
    cr_assert(change.done_count == 0 && change.blocked_count == COUNT);
    ANSWERS(FLOWRING_TOO_LARGE, flowring_queue_move(asker->handle, owner->id, "events", "events", &wide, 1,
                                                    &change, PATIENCE_MS, NULL));
    ANSWERS(FLOWRING_INVALID, flowring_queue_move(asker->handle, owner->id, "events", "unknown", NULL, 0,
                                                  &change, PATIENCE_MS, &error));
    assert_mentions(error.message, "\"unknown\" is not open");

    struct flowring_browser *browser = browse(NULL);
    cr_assert_str_eq(attribute_text(next_sighting(browser)->flowfile, "tag"), "again");
    flowring_browser_destroy(browser);
    assert_exactly_once_in_key_order(COUNT);
    for (uint32_t number = 0; number < COUNT; number++)
        cr_assert_eq(arrival_of(number)->marks, 0);
}

static void idle(struct node *node) {
    (void)node;
    for (;;)
        pause_before(UINT64_MAX);
}

Test(errand, a_member_that_is_frozen_or_gone_is_to_be_asked_again) {
    owner = node_define("owner", LOCAL, NULL);
    pid_t child = child_start_later(owner, idle);
    asker = start_local("asker", NULL);
    await_leader(FLOWRING_COORDINATOR);
    cr_assert_eq(kill(child, SIGCONT), 0);
    await_touch();
    MUST(flowring_queue_purge(asker->handle, "owner", "events", &change, PATIENCE_MS, NULL));
    ANSWERS(FLOWRING_INVALID, flowring_queue_purge(asker->handle, "stranger", "events", &change, 100, NULL));

    child_freeze(child);
    ANSWERS(FLOWRING_AGAIN, flowring_queue_purge(asker->handle, "owner", "events", &change, 100, NULL));
    child_kill(child);
    EVENTUALLY(!view_of(asker, owner).in_touch);
    ANSWERS(FLOWRING_AGAIN,
            flowring_queue_purge(asker->handle, "owner", "events", &change, FLOWRING_FOREVER, NULL));
}

static void *move_until_shut_down(void *unused) {
    while (flowring_queue_move(asker->handle, owner->id, "events", "events", NULL, 0, &change, PATIENCE_MS,
                               NULL) == FLOWRING_OK)
        continue;
    return unused;
}

Test(errand, a_node_that_closes_amid_a_move_loses_and_marks_nothing) {
    enum { COUNT = 20000 };
    pthread_t thread;
    start_members();
    produce(owner, (struct load){0, COUNT, 200, 2000});
    cr_assert_eq(pthread_create(&thread, NULL, move_until_shut_down, NULL), 0);
    EVENTUALLY(node_counter(owner, "flowfiles_acked") > 0);
    node_stop(owner);
    flowring_shutdown(asker->handle);
    cr_assert_eq(pthread_join(thread, NULL), 0);
    node_stop(asker);

    node_start(owner);
    assert_exactly_once(COUNT);
    for (uint32_t number = 0; number < COUNT; number++)
        cr_assert_eq(arrival_of(number)->marks, 0);
}
