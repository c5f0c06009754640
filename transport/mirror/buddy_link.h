/*
 * An owner's link to a buddy, which is dialled again and again, and the patience that the owner has with it.
 */
#pragma once

#include "transport/mirror/message.h"

#include <flowring/copies.h>

struct buddy_link {
    struct link_context *context;
    struct flowring_buddy buddy;
    struct address address; /* The owner may change it. */
    struct link *link;      /* NULL between attempts. */
    uint64_t backoff_ns, retry_ns;
    uint64_t broken_ns;   /* When the backoff began. */
    uint64_t progress_ns; /* When the buddy last did all that was asked of it. */
    uint64_t stepped_ns;
    bool has_failed; /* In a way that waiting will not cure. */
    struct flowring_error trouble;
};

void buddy_link_init(struct buddy_link *buddy_link, struct link_context *context,
                     const struct flowring_buddy *buddy, const struct address *address);

/* Begins a turn. Returns whether a link has ended, so that whatever was under way on it is void. */
bool buddy_link_keep(struct buddy_link *buddy_link);

/* Lends the next message, and deals with a FAILURE itself. */
bool buddy_link_read(struct buddy_link *buddy_link, struct mirror_message *message);

/* Ends the link, for a reason that is kept as the trouble. */
PRINTF_LIKE(2) void buddy_link_fail(struct buddy_link *buddy_link, const char *format, ...);

void buddy_link_note_progress(struct buddy_link *buddy_link, uint64_t time_ns);

/* Whether it has failed, or has made no progress for too long. */
bool buddy_link_is_lost(const struct buddy_link *buddy_link);

void buddy_link_hang_up(struct buddy_link *buddy_link);

/* It has turned every call away for longer than a restart takes, so its process is likely gone. */
bool buddy_link_is_refused(const struct buddy_link *buddy_link);
