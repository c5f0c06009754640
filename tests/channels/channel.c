#include "tests/channels/channel.h"

#include <stdlib.h>

struct node *sender, *receiver;

const char *channel_under_test(void) {
    const char *named = getenv("FLOWRING_TEST_LINK");
    return named != NULL ? named : "shm";
}

void name_channel(void) {
    every_node_has("link", channel_under_test());
    every_node_has("tls", "off");
    every_queue_has("compress", "none");
}

void start_pair(const struct flowring_setting *for_sender, const struct flowring_setting *for_receiver) {
    sender = start_sender("sender", for_sender);
    receiver = start_hosted("receiver", for_receiver);
    cluster_announce();
}

struct flowring_link_status link_of(const struct node *node, const struct node *peer) {
    struct flowring_link_status link = {.size = sizeof link};
    for (size_t index = 0; flowring_link_status_at(node->handle, node->id, index, &link); index++)
        if (!link.carries_copy && strcmp(link.peer, peer->id) == 0)
            return link;
    return (struct flowring_link_status){0};
}

void await_link(const struct node *node, const struct node *peer, const char *link) {
    EVENTUALLY(link_of(node, peer).link[0] != '\0');
    struct flowring_link_status status = link_of(node, peer);
    CHECK(strcmp(status.link, link) == 0, "%s links to %s on \"%s\"", node->id, peer->id, status.link);
}

void await_refusal(const char *cause, const char *remedy) {
    struct flowring_link_status status;
    EVENTUALLY((status = link_of(sender, receiver)).refusal[0] != '\0');
    assert_mentions(status.refusal, cause);
    assert_mentions(status.refusal, remedy);
    assert_mentions(await_event(sender, FLOWRING_EVENT_BULLETIN), cause);
    cr_assert_eq(node_counter(sender, "batches_sent"), 0);
}

size_t shared_mapping_count(void) {
    size_t count = 0;
    for (const char *at = file_read("/proc/self/maps", NULL); (at = strstr(at, "memfd:flowring")) != NULL;
         at++)
        count++;
    return count;
}
