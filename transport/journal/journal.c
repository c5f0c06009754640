/* Opening, stepping and closing. */
#include "transport/journal/internal.h"

#include <errno.h>

void journal_fail(struct journal *journal, int result, const char *attempt, uint64_t segment_number) {
    struct flowring_error error;
    if (custody_doubt(journal, result))
        return;
    error_write_system(&error, -result, "cannot %s %s/%s", attempt, journal->config.directory,
                       segment_name(segment_number).text);
    runtime_fail(journal->runtime, FLOWRING_SYSTEM, &error);
}

enum flowring_status journal_explain_lock(int result, const char *directory, struct flowring_error *error) {
    if (result == -EWOULDBLOCK)
        return FAIL(error, FLOWRING_IN_USE,
                    "another node is using the data directory %s; stop it, or give this one its own data-dir",
                    directory);
    return result < 0 ? FAIL_SYSTEM(error, -result, "cannot open the data directory %s", directory)
                      : FLOWRING_OK;
}

enum flowring_status journal_draw_store_id(struct journal *journal, struct flowring_error *error) {
    struct io *io = journal->runtime->io;
    int result = io->system->random(io, &journal->store_id, sizeof journal->store_id);
    return result < 0 ? FAIL_SYSTEM(error, -result, "cannot get random bytes") : FLOWRING_OK;
}

enum flowring_status journal_read(struct journal *journal, struct runtime *runtime,
                                  const struct journal_config *config, const struct journal_owner *owner,
                                  struct flowring_error *error) {
    *journal = (struct journal){.runtime = runtime,
                                .config = *config,
                                .owner = *owner,
                                .directory = -1,
                                .format = FORMAT_PLAIN,
                                .gate = GATE_WIDE_OPEN};
    list_init(&journal->segments);
    write_init(journal);
    custody_init(&journal->custody);
    watermark_init(&journal->watermark);
    name_copy(journal->node_id, config->node_id != NULL ? config->node_id : "");

    /* The id of a new store. One that is found on disk replaces it. */
    enum flowring_status status = journal_draw_store_id(journal, error);
    if (status != FLOWRING_OK || journal_is_in_memory(journal))
        return status;

    status = custody_take(journal, error);
    if (status == FLOWRING_OK)
        status = recover(journal, error);
    if (config->hold == HOLD_ALWAYS ||
        (config->hold == HOLD_IF_MIRRORED && journal->format == FORMAT_MIRRORED))
        journal->gate = (struct gate){.is_held = true};
    return status;
}

void journal_step(struct journal *journal) {
    if (journal_is_in_memory(journal) || journal->runtime->failure != FLOWRING_OK)
        return;
    if (journal->custody.is_in_doubt) {
        if (runtime_reached(journal->runtime, journal->custody.verdict_ns))
            custody_judge(journal);
        return;
    }
    write_step(journal);
    space_step(journal);
    watermark_step(journal);
    identity_step(journal);
    custody_patrol(journal);
}

enum flowring_status journal_flush(struct journal *journal, struct flowring_error *error) {
    struct runtime *runtime = journal->runtime;
    ASSERT(!journal->gate.is_held);
    journal->gate.is_backed_up = false; /* No mirror is stepped meanwhile, so no write waits for one. */
    journal_hasten(journal, NEVER);
    while (runtime->failure == FLOWRING_OK && journal->durable < journal->appended) {
        journal->writer.due_ns = runtime->now_ns;
        journal_step(journal);
        if (journal->custody.is_in_doubt && runtime->failure == FLOWRING_OK)
            custody_judge(journal);
        if (runtime->failure != FLOWRING_OK)
            break;
        /* A change to the files may yet make room. */
        bool is_stuck = journal->writer.is_refused && !journal->space.request.pending;
        int result = is_stuck ? -ENOSPC : runtime->io->wait(runtime->io, NEVER);
        if (result < 0)
            return FAIL_SYSTEM(error, -result, "cannot write the journal in %s", journal->config.directory);
        runtime->io->complete(runtime->io);
    }
    return runtime_check(runtime, error);
}

enum flowring_status journal_sync(struct journal *journal, struct flowring_error *error) {
    enum flowring_status status = journal_flush(journal, error);
    if (status != FLOWRING_OK || journal_is_in_memory(journal))
        return status;
    struct segment *segment = journal->current;
    int result = journal_is_synced(journal) ? 0 : io_sync(journal->runtime->io, segment->fd);
    if (result < 0)
        journal_fail(journal, result, "sync", segment->number);
    else
        segment->synced = segment->written;
    custody_check(journal);
    status = runtime_check(journal->runtime, error);
    return status == FLOWRING_OK ? watermark_sync(journal, error) : status;
}

void journal_close(struct journal *journal) {
    struct io *io = journal->runtime->io;
    (void)io_await(io, &journal->writer.request);
    (void)io_await(io, &journal->writer.directory_sync);
    (void)io_await(io, &journal->custody.patrol);
    (void)io_await(io, &journal->space.request);
    (void)io_await(io, &journal->format_change.request);
    stage_fini(journal);
    watermark_fini(journal);

    LIST_EACH_SAFE (segment, &journal->segments, struct segment, entry)
        segment_destroy(journal, segment);
    segment_destroy(journal, journal->spare);
    segment_destroy(journal, journal->second_spare);
    buffer_release(journal->open_batch);
    rope_fini(&journal->open_operations);
    encoder_fini(&journal->recovery.replayed);
    ARRAY_FINI(&journal->recovery.damage);
    io_close(io, &journal->custody.lock);
    io_close(io, &journal->directory);
}
