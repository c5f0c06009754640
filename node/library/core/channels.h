/* What links run on: whether the channel that the settings name can be had, and what the status says. */
#pragma once

#include "transport/link/link.h"

#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"

struct node_config;

/* The first refuses settings that are at odds, and the second sets up the channel that they name. */
enum flowring_status channels_check(const struct node_config *config, struct flowring_error *error);
enum flowring_status channels_prepare(const struct node_config *config, struct rdma_context *rdma,
                                      struct buffer_pool *pool, struct flowring_error *error);

/* For a link's hello. */
uint64_t channels_host_mark(void);
