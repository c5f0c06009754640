#include "node/program/processors/committer.h"

bool committer_load(struct committer *committer, struct record_reader *saved) {
    struct processor *processor = committer->processor;
    enum flowring_status status;

    *saved = (struct record_reader){0};
    committer->count = 0;
    do
        status = flowring_state_get(processor->session, processor->scope, processor->state_key, &saved->rest,
                                    PROCESSOR_TICK_MS);
    while (processor_retries(processor, status));
    return processor_check(processor, processor->session, status);
}

static bool await_commit(const struct committer *committer, uint64_t number) {
    struct processor *processor = committer->processor;
    enum flowring_status status;

    do
        status = flowring_await(processor->session, committer->tickets[number % COMMITS_IN_FLIGHT],
                                PROCESSOR_TICK_MS);
    while (processor_retries(processor, status));
    return processor_check(processor, processor->session, status);
}

bool committer_start(struct committer *committer, const struct encoder *state) {
    struct processor *processor = committer->processor;

    if (state->failed)
        return fail(&processor->failure, "out of memory");
    if (committer->count >= COMMITS_IN_FLIGHT &&
        !await_commit(committer, committer->count - COMMITS_IN_FLIGHT))
        return false;

    uint64_t *ticket = &committer->tickets[committer->count++ % COMMITS_IN_FLIGHT];
    enum flowring_status status =
        flowring_state_set(processor->session, processor->scope, processor->state_key, encoder_slice(state));
    if (committer->is_catching_up)
        flowring_state_lags(processor->session, processor->scope, processor->state_key);
    if (status == FLOWRING_OK)
        do
            status = flowring_commit_async(processor->session, ticket, PROCESSOR_TICK_MS);
        while (processor_retries(processor, status));
    return processor_check(processor, processor->session, status);
}

bool committer_await(struct committer *committer) {
    return committer->count == 0 || await_commit(committer, committer->count - 1);
}

/* Waits first, because a rollback also clears the news that an earlier commit was refused. */
bool committer_discard(struct committer *committer) {
    if (!committer_await(committer))
        return false;
    flowring_rollback(committer->processor->session);
    return true;
}

bool committer_load_number(struct committer *committer, const char *type, uint64_t *number) {
    struct record_reader saved = {0};

    if (!committer_load(committer, &saved))
        return false;
    *number = strcmp(record_text(&saved), type) == 0 ? record_number(&saved) : 0;
    return true;
}

bool committer_start_number(struct committer *committer, const char *type, uint64_t number) {
    struct encoder state = {0};

    record_add_text(&state, type);
    record_add_number(&state, number);
    bool started = committer_start(committer, &state);
    encoder_fini(&state);
    return started;
}
