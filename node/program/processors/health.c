#include "node/program/processors/health.h"

#include "node/program/base/clock.h"
#include "transport/base/threads.h"

#include <stdio.h>

static void keep_text(struct flowring_error *kept, const char *text) {
    snprintf(kept->message, sizeof kept->message, "%s", text);
}

void health_note_failure(struct health *health, const char *message, bool has_ended) {
    struct health_notes *notes = &health->notes;

    mutex_lock(&health->lock);
    notes->failure_count++;
    notes->failed_ns = monotonic_ns();
    notes->failed_time_ms = realtime_ns() / MILLISECOND_NS;
    notes->progress_at_failure = health_progress(health, notes);
    notes->has_ended = has_ended;
    keep_text(&notes->last_error, message);
    mutex_unlock(&health->lock);
}

void health_note_set_aside(struct health *health, const char *queue_name, const char *reason) {
    mutex_lock(&health->lock);
    health->notes.vain_count +=
        health->notes.set_aside_count > 0 && health->done_count == health->notes.done_at_set_aside;
    health->notes.done_at_set_aside = health->done_count + 1;
    health->notes.set_aside_count++;
    health->notes.failure_queue = queue_name;
    keep_text(&health->notes.last_reason, reason);
    mutex_unlock(&health->lock);
}

struct health_notes health_read(struct health *health) {
    mutex_lock(&health->lock);
    struct health_notes notes = health->notes;
    mutex_unlock(&health->lock);
    return notes;
}
