#include "transport/link/channel.h"

#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 3, 0))) static void break_as(struct channel *channel, bool is_violation,
                                                           const char *format, va_list arguments) {
    char reason[sizeof channel->trouble.message];
    if (channel->is_broken)
        return;
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    error_write(&channel->trouble, "%s%s", is_violation ? "it broke the protocol: " : "", reason);
    channel->is_broken = true;
    channel->was_violated = is_violation;
    channel->ops->cancel(channel);
    runtime_wake(channel->runtime);
}

void channel_break(struct channel *channel, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    break_as(channel, false, format, arguments);
    va_end(arguments);
}

void channel_reject(struct channel *channel, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    break_as(channel, true, format, arguments);
    va_end(arguments);
}
