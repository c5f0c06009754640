#include "node/program/processors/discard/discard.h"

enum { TAKE_COUNT_MAX = 64 * 1024 };

void discard(struct processor *processor, const void *config) {
    struct flowring_queue *from = ((const struct discard_config *)config)->from;
    struct flowring_session *session = processor->session;

    while (!processor_is_stopping(processor)) {
        enum flowring_status status = processor_take(processor, from, TAKE_COUNT_MAX, -1);
        if (status == FLOWRING_OK) {
            while (flowring_next(session) != NULL) {
            }
            do
                status = flowring_commit_async(session, NULL, PROCESSOR_TICK_MS);
            while (processor_retries(processor, status));
        }
        if (has_failed(&processor->failure) ||
            (status != FLOWRING_AGAIN && !processor_check(processor, session, status)))
            return;
    }
}
