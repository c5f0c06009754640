/* The tests of a channel other than TCP: shared memory, or RDMA where scripts/check-rdma runs them. */
#pragma once

#include "tests/library/child.h"
#include "tests/library/traffic.h"

extern struct node *sender, *receiver;

/* "shm", or what FLOWRING_TEST_LINK names. */
const char *channel_under_test(void);

/* A suite's .init: every node names that link, and compresses nothing. */
void name_channel(void);

/* Both are hosted, and have been told of each other. */
void start_pair(const struct flowring_setting *for_sender, const struct flowring_setting *for_receiver);

/* What the status of `node` says of its link for flowfiles to `peer`. Zeroed if it says nothing. */
struct flowring_link_status link_of(const struct node *node, const struct node *peer);
void await_link(const struct node *node, const struct node *peer, const char *link);

/* Waits until the sender's status says that the link is refused, with each of these texts. */
void await_refusal(const char *cause, const char *remedy);

/* How many of flowring's files in memory this process has mapped. */
size_t shared_mapping_count(void);
