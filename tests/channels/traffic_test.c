#include "tests/channels/channel.h"

TestSuite(a_channel, .init = name_channel, .fini = cluster_stop);

static void carry_every_size(void) {
    static const size_t sizes[] = {8, 100, 15 * KIB, 17 * KIB, 64 * KIB, MIB - 1, MIB + 1, 5 * MIB};
    uint32_t count = 0;
    start_pair(NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint32_t more = sizes[i] < MIB ? 40 : 2;
        produce(sender, (struct load){count, more, sizes[i], .per_commit = i % 2 == 0 ? 1 : 40});
        count += more;
    }
    assert_exactly_once(count);
    await_link(sender, receiver, channel_under_test());
    cr_assert_lt(proxy_passed_bytes(receiver->proxy, INBOUND), 16 * KIB, "only the handshake goes over TCP");
    cr_assert_eq(node_counter(sender, "links_lost"), 0);
}

Test(a_channel, carries_every_size) {
    carry_every_size();
}

Test(a_channel, carries_every_size_in_memory_mode) {
    every_node_has("durability", "memory");
    carry_every_size();
}

Test(a_channel, carries_every_size_on_epoll_with_several_threads_and_links) {
    every_node_has("io", "epoll");
    every_node_has("io-threads", "3");
    every_node_has("links-per-peer", "2");
    carry_every_size();
}

Test(a_channel, copies_no_large_batch_at_either_end) {
    every_node_has("durability", "memory");
    start_pair(NULL, NULL);
    cluster_form();
    for (uint32_t first = 0; first < 100; first += 5) {
        produce(sender, (struct load){first, 5, 64 * KIB, .per_commit = 5});
        consume_until(first + 5);
    }
    EVENTUALLY(node_counter(receiver, "link_bytes_received") > 6400 * KIB);
    cr_assert_eq(node_counter(sender, "link_bytes_copied") + node_counter(receiver, "link_bytes_copied"), 0);
}

Test(a_channel, pushes_back_for_a_full_queue_and_stalls_no_other) {
    every_queue_has("max-bytes", "1M");
    start_pair(NULL, NULL);
    cluster_form();
    uint32_t count = 0;
    EVENTUALLY((count += produce_until_full(sender, (struct load){count, 1000, 32 * KIB, .per_commit = 4}),
                queue_status(receiver->queue).queued_bytes >= MIB &&
                    queue_status(sender->queue).outbound_bytes >= MIB));
    cr_assert_lt(count, 200);

    struct flowring_queue *other = node_queue(receiver, "other", NULL);
    put_text(sender->session, node_queue(sender, "other", NULL), "past");
    commit(sender->session);
    EVENTUALLY(queue_status(other).queued_count == 1);
    assert_exactly_once(count);
}

/* The sender's arena overflows first, and then the receiver's. */
Test(a_channel, carries_a_backlog_that_is_larger_than_the_arena) {
    every_node_has("durability", "memory");
    every_queue_has("max-bytes", "1G");
    start_pair(NULL, NULL);
    cluster_form();
    node_stop(receiver);
    EVENTUALLY(!node_reaches(sender, receiver)); /* Or a batch would be in doubt, and rightly be marked. */
    produce(sender, (struct load){.count = 150, .content_bytes = MIB - KIB, .per_commit = 1});
    node_start(receiver);
    await_delivery(sender);
    assert_exactly_once(150);
}

Test(a_channel, that_is_idle_stays_up_and_wakes_only_for_its_pings) {
    every_node_has("link-timeout", "4s");
    start_pair(NULL, NULL);
    produce(sender, (struct load){.count = 10});
    assert_exactly_once(10);
    uint64_t wakeup_count = node_counter(sender, "link_wakeups");
    uint64_t start_ms = monotonic_ms();
    while (pause_before(start_ms + 5000))
        continue;
    cr_assert_eq(node_counter(sender, "links_lost"), 0);
    cr_assert_lt(node_counter(sender, "link_wakeups") - wakeup_count, 20 + (monotonic_ms() - start_ms) / 100);
}

static bool copies_over_channel(const struct node *node) {
    struct flowring_link_status link = {.size = sizeof link};
    bool is_so = false;
    for (size_t index = 0; flowring_link_status_at(node->handle, node->id, index, &link); index++)
        is_so |= link.carries_copy && strcmp(link.link, channel_under_test()) == 0;
    return is_so && node_status(node).copy_state == FLOWRING_COPY_WHOLE;
}

Test(a_channel, carries_a_second_copy_there_and_back) {
    every_node_has("copies", "2");
    every_node_has("segment-bytes", "1M");
    every_queue_has("strategy", "local");
    struct node *buddy = start_local("buddy", NULL);
    struct node *owner = start_local("owner", NULL);
    EVENTUALLY(copies_over_channel(owner) && copies_over_channel(buddy));
    produce(owner, (struct load){.count = 300, .content_bytes = 10 * KIB, .per_commit = 30});

    node_stop(owner);
    tree_remove(owner->data_dir);
    node_start(owner);
    EVENTUALLY(queue_status(owner->queue).queued_count == 300);
    assert_exactly_once(300);
}

Test(a_channel, is_taken_up_by_a_peer_that_names_none_and_mixes_with_the_others) {
    start_pair(NULL, SETTINGS({"link", "auto"}));
    struct node *plain = start_sender("plain", SETTINGS({"link", "tcp"}));
    struct node *near = start_sender("near", SETTINGS({"link", "auto"}));
    cluster_announce();
    produce(sender, (struct load){0, 100, .content_bytes = KIB});
    produce(plain, (struct load){100, 100, .content_bytes = KIB});
    produce(near, (struct load){200, 100, .content_bytes = KIB});
    assert_exactly_once(300);
    await_link(sender, receiver, channel_under_test());
    await_link(plain, receiver, "tcp");
    await_link(near, receiver, "shm");
}

Test(a_channel, is_refused_by_a_peer_that_names_tcp) {
    start_pair(NULL, SETTINGS({"link", "tcp"}));
    await_refusal("its link must be tcp", "link auto");
}

Test(a_channel, is_never_begun_for_a_peer_with_another_secret) {
    start_pair(NULL, SETTINGS({"secret-file", scratch_path("other-secret")}, {"link", "auto"}));
    size_t mapping_count = shared_mapping_count();
    await_refusal("another secret", "copy one secret file");
    cr_assert_eq(shared_mapping_count(), mapping_count);
}
