#include "node/program/processors/set_aside.h"

#include "node/program/processors/failure_attributes.h"

#include <inttypes.h>

bool set_aside(struct processor *processor, const struct flowring_flowfile *flowfile,
               const struct named_queue *queue, const char *reason, uint64_t attempt_count) {
    struct long_text attempts = text_format("%" PRIu64, attempt_count);
    const struct flowring_attribute changes[] = {
        {flowring_text(FAILURE_REASON_ATTRIBUTE), flowring_text(reason)},
        {flowring_text(FAILURE_PROCESSOR_ATTRIBUTE), flowring_text(processor->name)},
        {flowring_text(FAILURE_ATTEMPTS_ATTRIBUTE), flowring_text(attempts.text)},
    };
    size_t change_count = COUNT_OF(changes);
    enum flowring_status status;

    /* One whose attributes leave no room for the reason goes without. */
    do
        status =
            flowring_transfer(processor->session, queue->handle, changes, change_count, PROCESSOR_TICK_MS);
    while (processor_retries(processor, status) || (status == FLOWRING_TOO_LARGE && change_count-- > 0));
    if (!processor_check(processor, processor->session, status))
        return false;
    health_note_set_aside(processor->health, queue->name, reason);
    if (processor->host->hear_set_aside != NULL)
        processor->host->hear_set_aside(processor->host->context, flowfile, reason);
    return true;
}
