#include "transport/link/pump.h"

#include <stdlib.h>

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

/* ---- Writing ---- */

void channel_write(struct channel *channel, const struct frame *frame) {
    frame_queue_push(&channel->written, frame);
    channel->written_bytes += frame_bytes(frame);
}

void channel_open(struct channel *channel, const struct channel_terms *terms) {
    channel->pump->terms = *terms;
    channel_write(channel, &(struct frame){.type = FRAME_TERMS});
}

/* It looks again after asking, since the pump may have flushed just before. */
bool channel_has_room(struct channel *channel, size_t unsent_bytes_max) {
    struct gauges *gauges = &channel->pump->gauges;
    if (channel->written_bytes - gauges->flushed_bytes > unsent_bytes_max)
        gauges->owner_awaits_room = true;
    return channel->written_bytes - gauges->flushed_bytes <= unsent_bytes_max;
}

/* ---- Reading ---- */

void channel_set_patience(struct channel *channel, bool is_patient) {
    if (channel->pump->gauges.owner_is_patient != is_patient)
        channel->pump->gauges.owner_is_patient = is_patient;
}

static void collect_mail(struct channel *channel) {
    struct pump *pump = channel->pump;
    job_lock(&pump->job);
    pump->gauges.has_mail = false;
    frame_queue_splice(&channel->unread, &pump->mailbox.incoming);
    channel->has_ended = pump->mailbox.has_ended;
    job_unlock(&pump->job);
    if (channel->unread.entries.failed)
        channel_break(channel, "out of memory");
}

static void break_as_pump(struct channel *channel) {
    channel_break_as(channel, channel->pump->was_violated, "%s", channel->pump->ending.message);
}

bool channel_read(struct channel *channel, struct frame *frame) {
    const struct gauges *gauges = &channel->pump->gauges;
    channel->finished_bytes += channel->lent.type != 0 ? frame_bytes(&channel->lent) : 0;
    buffer_release(channel->lent.payload);
    channel->lent = (struct frame){0};
    if (channel->unread.bytes == 0 && gauges->has_mail)
        collect_mail(channel);
    channel->heard_ns = MAX(channel->heard_ns, gauges->heard_ns);
    channel->is_starved = channel->is_broken || !frame_queue_pop(&channel->unread, &channel->lent);
    if (channel->is_starved && channel->has_ended)
        break_as_pump(channel);
    *frame = channel->lent;
    return !channel->is_starved;
}

/* ---- The life of a channel ---- */

static void count(struct channel *channel) {
    struct counters *counters = &channel->runtime->counters;
    uint64_t *const totals[CHANNEL_COUNT_COUNT] = {
        [COUNT_SENT_BYTES] = &counters->link_bytes_sent,
        [COUNT_RECEIVED_BYTES] = &counters->link_bytes_received,
        [COUNT_RETRANSMITS] = &counters->link_retransmits,
        [COUNT_COPIED_BYTES] = &counters->link_bytes_copied,
        [COUNT_WAKEUPS] = &counters->link_wakeups,
    };
    for (size_t i = 0; i < CHANNEL_COUNT_COUNT; i++) {
        uint64_t gauge = channel->pump->gauges.counts[i];
        *totals[i] += gauge - channel->counts[i];
        channel->counts[i] = gauge;
    }
}

/* An owner that has stopped reading would otherwise never get as far as the end. */
static void notice_ending(struct channel *channel) {
    struct pump *pump = channel->pump;
    job_lock(&pump->job);
    bool has_ended = pump->mailbox.has_ended;
    job_unlock(&pump->job);
    if (has_ended)
        break_as_pump(channel);
}

void channel_step(struct channel *channel) {
    struct pump *pump = channel->pump;
    count(channel);
    if (channel->written.entries.failed)
        channel_break(channel, "out of memory");
    if (!channel->is_starved)
        notice_ending(channel);
    if (channel->is_broken || (channel->written.bytes == 0 && channel->finished_bytes == 0))
        return;

    job_lock(&pump->job);
    if (channel->written.bytes > 0 || pump->mailbox.awaits_reading)
        job_wake(&pump->job);
    frame_queue_splice(&pump->mailbox.outgoing, &channel->written);
    pump->mailbox.unread_bytes -= channel->finished_bytes;
    job_unlock(&pump->job);
    channel->finished_bytes = 0;
}

struct channel *channel_create(struct runtime *runtime, struct pump *pump, const struct address *peer) {
    struct channel *channel = pump != NULL ? malloc(sizeof *channel) : NULL;
    if (channel == NULL) {
        free(pump);
        return NULL;
    }
    *channel = (struct channel){
        pump->ops->kind, runtime, *peer, .is_starved = true, .heard_ns = runtime->now_ns, .pump = pump};
    pump_start(pump, runtime);
    return channel;
}

void channel_destroy(struct channel *channel) {
    if (channel == NULL)
        return;
    count(channel);
    frame_queue_fini(&channel->written);
    frame_queue_fini(&channel->unread);
    buffer_release(channel->lent.payload);
    pump_abandon(channel->pump);
    free(channel);
}
