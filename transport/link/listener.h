/* A port, and the links that it has answered. */
#pragma once

#include "transport/io/io.h"
#include "transport/link/link.h"

struct listener {
    struct link_context *context;
    size_t caller_bytes; /* Of the owner's zeroed struct for each link, which starts with the link. */
    struct list links;
    size_t link_count;
    size_t stranger_count_max; /* Of links that have yet to prove the secret. */
    uint64_t refusal_ns;       /* No refusal is reported before this, */
    uint64_t violation_ns;     /* and no breach of the protocol before this. */

    struct io_request accept; /* Its `fd` is negative if it does not listen. */
    struct address caller;
    uint64_t retry_ns;
};

void listener_init(struct listener *listener, struct link_context *context, size_t caller_bytes);

/* Keeps strangers to an eighth of the process's descriptors, because the journal cannot do without some. */
void listener_spare_descriptors(struct listener *listener, uint64_t descriptor_count_max);

/* Fills in the port, if it was 0. */
enum flowring_status listener_open(struct listener *listener, struct address *address,
                                   struct flowring_error *error);
void listener_step(struct listener *listener);

/* Answers a socket, or closes it and returns NULL. */
struct link *listener_adopt(struct listener *listener, int fd, const struct address *caller);

/* The link is then the caller's, for link_destroy(). */
static inline void listener_let_go(struct listener *listener, struct link *link) {
    list_remove(&link->entry);
    listener->link_count--;
}

/* Frees the owner's struct. */
void listener_drop(struct listener *listener, struct link *link);

/* Stops listening, and leaves the links to the owner. Blocks. */
void listener_close(struct listener *listener);
