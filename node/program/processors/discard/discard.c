/* The sink that acknowledges flowfiles and keeps nothing. */
#include "node/program/processors/discard/discard.h"

enum { TAKE_COUNT_MAX = 64 * 1024 };

struct discard_config {
    struct named_queue from;
};

static void discard(struct processor *processor, const void *config) {
    struct flowring_queue *from = ((const struct discard_config *)config)->from.handle;
    struct flowring_session *session = processor->session;

    while (!processor_is_stopping(processor)) {
        enum flowring_status status = processor_take(processor, from, TAKE_COUNT_MAX, -1);
        if (status == FLOWRING_OK) {
            uint64_t count = 0;
            while (flowring_next(session) != NULL)
                count++;
            processor_count(processor, count);
            do
                status = flowring_commit_async(session, NULL, PROCESSOR_TICK_MS);
            while (processor_retries(processor, status));
        }
        if (has_failed(&processor->failure) ||
            (status != FLOWRING_AGAIN && !processor_check(processor, session, status)))
            return;
    }
}

static const struct processor_key keys[] = {FROM_KEY(offsetof(struct discard_config, from)), {0}};

const struct processor_type DISCARD_TYPE = {
    .name = "discard",
    .summary = "It drops every flowfile.",
    .run_on = RUN_ON_ALL,
    .keys = keys,
    .config_size = sizeof(struct discard_config),
    .main = discard,
};
