#include "transport/link/channel.h"

void channel_break_as(struct channel *channel, bool is_violation, const char *format, ...) {
    char reason[sizeof channel->trouble.message];

    if (channel->is_broken)
        return;
    FORMAT_ARGUMENTS(reason, format);
    error_write(&channel->trouble, "%s%s", is_violation ? "it broke the protocol: " : "", reason);
    channel->is_broken = true;
    channel->was_violated = is_violation;
    runtime_wake(channel->runtime);
}
