/* Watches what is done under nodes' locks. The linker sends the library's costly calls through here. */
#pragma once

#include <flowring/flowring.h>

enum cost { COST_FILE_CALL, COST_CHECKSUM, COST_CIPHER, COST_COMPRESSION, COST_COPY, COST_COUNT };

/* From a node's start until before its stop, since those two do block under the lock. */
void spy_watch(struct flowring_node *node);
void spy_stop(void);

/* Calls of that kind while any node was watched, with or without a lock. */
unsigned spy_count(enum cost cost);

/* The name of the first such call that was made under a watched lock, or NULL. */
const char *spy_culprit(void);

/* Does what the library must not, to show that the spy sees it. */
void spy_checksum_under_lock(struct flowring_node *node);
