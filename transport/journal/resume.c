/*
 * Makes a directory that was read ready for appends.
 *
 * Damaged bytes are copied aside before anything changes, and a new checkpoint then leaves the damage
 * behind. Until that is safe, the next start would find the same damage and do the same.
 */
#include "transport/journal/internal.h"

#include <errno.h>
#include <inttypes.h>

static enum flowring_status sync_directory(struct journal *journal, struct flowring_error *error) {
    int result = io_sync(journal->runtime->io, journal->directory);
    return result < 0 ? FAIL_SYSTEM(error, -result, "cannot sync %s", journal->config.directory)
                      : FLOWRING_OK;
}

/* The page cache outlives a process but not the power, so nothing read from it counts until it is synced. */
static enum flowring_status sync_segments(struct journal *journal, struct flowring_error *error) {
    LIST_EACH (segment, &journal->segments, struct segment, entry) {
        int fd = journal_open_segment(journal, segment->number);
        int result = fd < 0 ? fd : io_sync(journal->runtime->io, fd);
        io_close(journal->runtime->io, &fd);
        if (result < 0 && (result != -ENOENT || segment->is_inherited))
            return file_refused(journal, result, segment_name(segment->number).text, error);
    }
    return FLOWRING_OK;
}

/* ---- Damage ---- */

static enum flowring_status set_aside(struct journal *journal, struct damage *damage,
                                      struct flowring_error *error) {
    struct file_name name = damage_file(damage);
    struct encoder bytes = {0};
    int result = damage->size > 0 ? file_read_part(journal->runtime->io, journal->directory, name.text,
                                                   damage->offset, damage->size, &bytes)
                                  : 0;
    if (result == 0 && bytes.size > 0) {
        damage->kept_as = damage_keepsake(damage, encoder_slice(&bytes));
        result = file_write_part(journal->runtime->io, journal->directory, damage->kept_as.text, true, 0,
                                 encoder_slice(&bytes));
    }
    encoder_fini(&bytes);
    return result < 0 ? FAIL_SYSTEM(error, -result, "cannot set aside the damaged bytes of %s/%s",
                                    journal->config.directory, name.text)
                      : FLOWRING_OK;
}

static enum flowring_status restore(struct journal *journal, const struct damage *damage,
                                    struct flowring_error *error) {
    if (damage->kind != DAMAGE_BYTE)
        return damage->kind == DAMAGE_IDENTITY ? identity_create(journal, error) : FLOWRING_OK;
    struct file_name name = damage_file(damage);
    int result = file_write_part(journal->runtime->io, journal->directory, name.text, false, damage->offset,
                                 (struct flowring_slice){&damage->right_value, 1});
    return result < 0 ? file_refused(journal, result, name.text, error) : FLOWRING_OK;
}

static enum flowring_status treat_damage(struct journal *journal, struct flowring_error *error) {
    enum flowring_status status = FLOWRING_OK;
    size_t count = journal->recovery.damage.count;
    struct damage *found = journal->recovery.damage.items;
    for (size_t i = 0; i < count && status == FLOWRING_OK; i++)
        status = set_aside(journal, &found[i], error);
    if (count > 0 && status == FLOWRING_OK)
        status = sync_directory(journal, error);
    for (size_t i = 0; i < count && status == FLOWRING_OK; i++)
        status = restore(journal, &found[i], error);
    return status;
}

/* Damage that is mended in place needs no checkpoint. */
static bool needs_checkpoint(const struct journal *journal) {
    ARRAY_EACH (found, &journal->recovery.damage)
        if (!damage_is_mendable(found))
            return true;
    return journal->current == NULL;
}

/* ---- The tail ---- */

/* When a sync fails, Linux keeps the pages but calls them clean. No later sync would store them. */
static int rewrite_unsynced(struct journal *journal, const struct segment *segment) {
    uint64_t start = MIN(segment->synced, segment->end);
    if (!journal_is_synced(journal))
        return 0;
    return io_write_all(journal->runtime->io, segment->fd, journal->recovery.replayed.data + start,
                        segment->end - start, start);
}

/* Records that landed beyond the tear must go: new ones could end just where they begin. */
int erase_records_from(struct io *io, int fd, struct flowring_slice bytes, struct record_place place) {
    const uint32_t no_magic = 0;
    int result = 0;
    for (struct record record; result >= 0 && record_search(bytes, &place, &record); place.offset++)
        result = io_write_all(io, fd, &no_magic, sizeof no_magic, place.offset);
    return result < 0 ? result : io_sync(io, fd);
}

static int reopen_current(struct journal *journal) {
    struct segment *segment = journal->current;
    struct io *io = journal->runtime->io;
    struct file_name name = segment_name(segment->number);

    io_close(io, &segment->fd);
    int result = segment->fd = io->system->open(io, journal->directory, name.text, false);
    if (result >= 0)
        result = rewrite_unsynced(journal, segment);
    if (result >= 0)
        result =
            erase_records_from(io, segment->fd, encoder_slice(&journal->recovery.replayed),
                               (struct record_place){journal->directory_id, segment->number, segment->end});
    if (result < 0)
        return result;
    segment->synced = segment->end;
    write_begin(journal, segment, journal->recovery.replayed.data);
    watermark_raise(journal, segment, segment->written);
    return 0;
}

/* Spares may hold records from beyond a tear. They go one by one, as a hole among them means damage. */
static enum flowring_status remove_spares(struct journal *journal, struct flowring_error *error) {
    struct io *io = journal->runtime->io;
    enum flowring_status status = FLOWRING_OK;
    for (struct segment *last; status == FLOWRING_OK && (last = LIST_LAST(&journal->segments, struct segment,
                                                                          entry)) != journal->current;) {
        int result = io->system->remove(io, journal->directory, segment_name(last->number).text);
        if (result < 0)
            return file_refused(journal, result, segment_name(last->number).text, error);
        segment_destroy(journal, last);
        status = sync_directory(journal, error);
    }
    return status;
}

static enum flowring_status find_footing(struct journal *journal, struct flowring_error *error) {
    /* After a gap no file is appended to or removed, since they are the evidence of it. */
    if (journal->recovery.gap_count > 0) {
        journal->current = LIST_LAST(&journal->segments, struct segment, entry);
        return journal_draw_store_id(journal, error);
    }
    /* A full disk that copies on write has room even for rewriting only once the spares are gone. */
    int result = journal->current != NULL ? reopen_current(journal) : 0;
    bool lacks_room = result == -ENOSPC || result == -EDQUOT;
    enum flowring_status status = result == 0 || lacks_room ? remove_spares(journal, error) : FLOWRING_OK;
    if (status == FLOWRING_OK && lacks_room)
        result = reopen_current(journal);
    if (status == FLOWRING_OK && result < 0)
        return file_refused(journal, result, segment_name(journal->current->number).text, error);
    if (status != FLOWRING_OK || journal->current != NULL)
        return status;

    /* Whatever this store once held is gone, so peers must not take it for the same one. */
    journal->directory_id = journal->store_id;
    return identity_create(journal, error);
}

/* What is left of a mirror is synced by now, so its records are true of this disk too. */
static enum flowring_status own_mirror(struct journal *journal, struct flowring_error *error) {
    struct io *io = journal->runtime->io;
    int result =
        journal->recovery.is_mirror ? io->system->remove(io, journal->directory, WHOLE_MIRROR_NAME) : 0;
    return result < 0 ? file_refused(journal, result, WHOLE_MIRROR_NAME, error) : FLOWRING_OK;
}

/* The current segment may have been allocated under a smaller segment-bytes. */
static enum flowring_status renew_watermark(struct journal *journal, struct flowring_error *error) {
    struct io *io = journal->runtime->io;
    const struct segment *segment = journal->current;
    int64_t size = segment != NULL && segment->fd >= 0 ? io->system->size(io, segment->fd) : INT64_MAX;
    if (size < 0)
        return file_refused(journal, (int)size, segment_name(segment->number).text, error);
    journal->watermark.level.least_bytes = MIN((uint64_t)size, journal->config.segment_bytes);
    return watermark_sync(journal, error);
}

/* Syncs the spare's name at once, so that every record of this run can say that the spare is there. */
static enum flowring_status name_spare(struct journal *journal, struct flowring_error *error) {
    if (journal->spare != NULL)
        journal->writer.named = journal->spare->number;
    return sync_directory(journal, error);
}

enum flowring_status journal_resume(struct journal *journal, struct flowring_error *error) {
    if (journal_is_in_memory(journal))
        return FLOWRING_OK;
    enum flowring_status status = custody_confirm(journal, error);
    if (status != FLOWRING_OK || (status = sync_segments(journal, error)) != FLOWRING_OK ||
        (status = treat_damage(journal, error)) != FLOWRING_OK ||
        (status = find_footing(journal, error)) != FLOWRING_OK ||
        (status = own_mirror(journal, error)) != FLOWRING_OK)
        return status;
    encoder_fini(&journal->recovery.replayed);

    bool is_new = journal->current == NULL;
    bool must_roll = needs_checkpoint(journal);
    bool has_spare = space_make_spare(journal);
    if ((status = renew_watermark(journal, error)) != FLOWRING_OK)
        return status;
    if ((status = name_spare(journal, error)) == FLOWRING_OK && must_roll && has_spare) {
        append_roll(journal, true);
        space_make_spare(journal);
        status = name_spare(journal, error);
    }
    if (status != FLOWRING_OK)
        return status;
    if (journal_awaits_spare(journal))
        space_make_spare(journal);
    if (journal->writer.segment == NULL && journal->current != NULL)
        write_begin(journal, journal->current, NULL);
    journal->space.untidy = true;

    if (journal->runtime->failure != FLOWRING_OK)
        return runtime_check(journal->runtime, error);
    /* A full disk must not keep a sound store from starting, since draining it is the cure. */
    if (is_new ? journal->spare == NULL : must_roll && !has_spare)
        return FAIL_SYSTEM(error, ENOSPC, "cannot allocate %s of %" PRIu64 " KiB in %s",
                           is_new ? "two journal segments" : "a journal segment, to get past damage,",
                           journal->config.segment_bytes / KIB, journal->config.directory);
    return FLOWRING_OK;
}
