#include "transport/mirror/buddy_link.h"

#include "transport/base/backoff.h"

#include <stdio.h>

#define RETRY_NS_MIN (10 * MILLISECOND_NS)
#define RETRY_NS_MAX (320 * MILLISECOND_NS)
#define FAILED_RETRY_NS SECOND_NS
#define RESTART_NS (2 * SECOND_NS)

static uint64_t patience_ns(const struct buddy_link *buddy_link) {
    return link_mirror_timeout_ns(&buddy_link->context->config);
}

void buddy_link_init(struct buddy_link *buddy_link, struct link_context *context,
                     const struct flowring_buddy *buddy, const struct address *address) {
    uint64_t now_ns = context->runtime->now_ns;
    *buddy_link = (struct buddy_link){context,
                                      *buddy,
                                      *address,
                                      .progress_ns = now_ns,
                                      .stepped_ns = now_ns,
                                      .trouble = {"it does not answer"}};
}

void buddy_link_hang_up(struct buddy_link *buddy_link) {
    link_destroy(buddy_link->link);
    buddy_link->link = NULL;
}

/* The buddy is not to blame for the time, and what waits in the socket is old news. */
static void notice_freeze(struct buddy_link *buddy_link) {
    struct runtime *runtime = buddy_link->context->runtime;
    if (runtime->now_ns > buddy_link->stepped_ns + patience_ns(buddy_link) / 4 * 3) {
        buddy_link->progress_ns = runtime->now_ns;
        if (buddy_link->link != NULL)
            link_break(buddy_link->link, "this node was frozen");
    }
    buddy_link->stepped_ns = runtime->now_ns;
    runtime_wake_at(runtime, runtime->now_ns + patience_ns(buddy_link) / 4);
}

bool buddy_link_keep(struct buddy_link *buddy_link) {
    struct runtime *runtime = buddy_link->context->runtime;
    struct link *link = buddy_link->link;
    notice_freeze(buddy_link);
    if (link != NULL && !address_equal(link_address(link), &buddy_link->address))
        link_break(link, "it has moved");

    bool has_ended = link != NULL && link_is_broken(link);
    if (has_ended) {
        error_write(&buddy_link->trouble, "%s", link_trouble(link));
        buddy_link_hang_up(buddy_link);
        if (buddy_link->backoff_ns == 0)
            buddy_link->broken_ns = runtime->now_ns;
        buddy_link->backoff_ns = backoff_next(buddy_link->backoff_ns, RETRY_NS_MIN, RETRY_NS_MAX);
        buddy_link->retry_ns =
            runtime->now_ns + (buddy_link->has_failed ? FAILED_RETRY_NS : buddy_link->backoff_ns);
    }
    if (buddy_link->link == NULL && runtime_reached(runtime, buddy_link->retry_ns))
        buddy_link->link = link_dial_mirror(buddy_link->context, &buddy_link->address, buddy_link->buddy.id,
                                            buddy_link->buddy.generation);
    return has_ended;
}

bool buddy_link_read(struct buddy_link *buddy_link, struct mirror_message *message) {
    char cause[64];
    if (buddy_link->link == NULL || !mirror_message_read(buddy_link->link, message))
        return false;
    if (message->kind == MIRROR_FAILURE)
        buddy_link_fail(buddy_link, "its disk refuses the copy: %s",
                        strerror_r((int)MIN(message->failure.code, INT16_MAX), cause, sizeof cause));
    return link_is_open(buddy_link->link);
}

void buddy_link_fail(struct buddy_link *buddy_link, const char *format, ...) {
    FORMAT_ARGUMENTS(buddy_link->trouble.message, format);
    buddy_link->has_failed = true;
    if (buddy_link->link != NULL)
        link_break(buddy_link->link, "%s", buddy_link->trouble.message);
}

void buddy_link_note_progress(struct buddy_link *buddy_link, uint64_t time_ns) {
    buddy_link->progress_ns = MAX(buddy_link->progress_ns, time_ns);
    buddy_link->backoff_ns = 0;
    buddy_link->has_failed = false;
}

bool buddy_link_is_lost(const struct buddy_link *buddy_link) {
    return buddy_link->has_failed ||
           runtime_reached(buddy_link->context->runtime, buddy_link->progress_ns + patience_ns(buddy_link));
}

bool buddy_link_is_refused(const struct buddy_link *buddy_link) {
    return buddy_link->link == NULL && buddy_link->backoff_ns == RETRY_NS_MAX &&
           runtime_reached(buddy_link->context->runtime, buddy_link->broken_ns + RESTART_NS);
}
