/* Opens, surveys and removes a mirror's directory, and moves journals between directories. */
#include "transport/base/checksum.h"
#include "transport/batch/batch.h"
#include "transport/journal/mirror_files.h"

#include <errno.h>
#include <stdio.h>

/* ---- Names ---- */

struct names {
    ARRAY(struct file_name) all;
    bool lacked_memory;
};

static void note_name(void *context, const char *text) {
    struct names *names = context;
    struct file_name name;
    if (text[0] != '.' && snprintf(name.text, sizeof name.text, "%s", text) < (int)sizeof name.text)
        names->lacked_memory |= !ARRAY_APPEND(&names->all, name);
}

/* `kept` may be NULL. */
static int remove_files(struct io *io, int directory, const char *prefix, const char *kept) {
    struct names names = {0};
    int result = io->system->list(io, directory, ".", note_name, &names);
    ARRAY_EACH (name, &names.all)
        if (result == 0 && starts_with(name->text, prefix) && (kept == NULL || strcmp(name->text, kept) != 0))
            result = io->system->remove(io, directory, name->text);
    ARRAY_FINI(&names.all);
    return names.lacked_memory ? -ENOMEM : result;
}

/* ---- Opening and closing ---- */

bool mirror_init(struct mirror *mirror, const struct journal *own, const char *name, const char *node_id) {
    *mirror = (struct mirror){.io = own->runtime->io,
                              .is_synced = journal_is_synced(own),
                              .directory = -1,
                              .segment_bytes = own->config.segment_bytes,
                              .head.fd = -1,
                              .background.fd = -1,
                              .watermark_fd = -1};
    name_copy(mirror->node_id, node_id);
    return snprintf(mirror->path, PATH_MAX, "%s/%s", own->custody.directory, name) < PATH_MAX;
}

bool mirror_exists(const struct mirror *mirror) {
    char path[PATH_MAX + sizeof(struct file_name)];
    (void)snprintf(path, sizeof path, "%s/" IDENTITY_NAME, mirror->path);
    if (file_exists(mirror->io, AT_FDCWD, path))
        return true;
    (void)snprintf(path, sizeof path, "%s/" PARTIAL_MIRROR_NAME, mirror->path);
    return file_exists(mirror->io, AT_FDCWD, path);
}

int mirror_lock(struct mirror *mirror) {
    if (mirror->directory < 0)
        mirror->directory = mirror->io->system->lock_directory(mirror->io, mirror->path);
    return MIN(mirror->directory, 0);
}

static void forget_files(struct mirror *mirror) {
    io_close(mirror->io, &mirror->head.fd);
    io_close(mirror->io, &mirror->background.fd);
    io_close(mirror->io, &mirror->watermark_fd);
    ARRAY_FINI(&mirror->numbers);
    mirror->head.number = mirror->background.number = mirror->lsn = 0;
    mirror->spare_count = 0;
    mirror->staged_file = NULL;
    mirror->marked = (struct journal_location){0, 0};
    mirror->is_whole = false;
}

void mirror_close(struct mirror *mirror) {
    forget_files(mirror);
    io_close(mirror->io, &mirror->directory);
    free(mirror->blocks);
    mirror->blocks = NULL;
}

int mirror_empty(struct mirror *mirror) {
    struct io *io = mirror->io;
    forget_files(mirror);
    int result = io->system->rename(io, mirror->directory, WHOLE_MIRROR_NAME, PARTIAL_MIRROR_NAME);
    if (result == -ENOENT)
        result = file_write_part(io, mirror->directory, PARTIAL_MIRROR_NAME, true, 0, flowring_text(""));
    if (result == 0)
        result = io_sync(io, mirror->directory);
    return result < 0 ? result : remove_files(io, mirror->directory, "", PARTIAL_MIRROR_NAME);
}

int mirror_erase(struct mirror *mirror) {
    struct io *io = mirror->io;
    int result = mirror_lock(mirror);
    /* A full disk may have no room for the word that it is partial. */
    if (result == 0 && (result = mirror_empty(mirror)) != -EIO)
        result = remove_files(io, mirror->directory, "", NULL);
    mirror_close(mirror);
    return result < 0 ? result : io->system->remove(io, AT_FDCWD, mirror->path);
}

/* ---- Surveying ---- */

static uint64_t end_of_records(struct flowring_slice bytes, struct record_place place) {
    for (struct record record; record_parse(bytes, &place, &record);) {
        if (record.batch.size > 0 && !batch_is_intact(record.batch))
            break;
        place.offset += record_bytes(&record);
    }
    return place.offset;
}

/* Leaves the last segment that has a record in `bytes`. Those after it are not listed any more. */
static int find_end(struct mirror *mirror, struct encoder *bytes, struct journal_location *end) {
    struct io *io = mirror->io;
    for (; mirror->numbers.count > 0; mirror->numbers.count--) {
        end->segment_number = *ARRAY_LAST(&mirror->numbers);
        struct file_name name = segment_name(end->segment_number);
        int result = io->system->await_writes(io, mirror->directory, name.text);
        if (result < 0 ||
            (result = file_read_part(io, mirror->directory, name.text, 0, UINT32_MAX, bytes)) < 0)
            return result;
        end->offset = end_of_records(encoder_slice(bytes),
                                     (struct record_place){mirror->directory_id, end->segment_number, 0});
        if (end->offset > 0)
            return 0;
    }
    return 0;
}

static int remove_segments_after(struct mirror *mirror, uint64_t number) {
    struct io *io = mirror->io;
    int result = file_list_segments(io, mirror->directory, &mirror->numbers);
    for (; result == 0 && mirror->numbers.count > 0 && *ARRAY_LAST(&mirror->numbers) > number;
         mirror->numbers.count--)
        result = io->system->remove(io, mirror->directory, segment_name(*ARRAY_LAST(&mirror->numbers)).text);
    if (result == 0)
        result = remove_files(io, mirror->directory, "spare-", NULL);
    return result < 0 ? result : io_sync(io, mirror->directory);
}

/* The last write is made again, since after a failed sync Linux keeps the pages but calls them clean. */
static int resume_head(struct mirror *mirror, struct flowring_slice bytes, struct journal_location end) {
    struct io *io = mirror->io;
    struct mirror_file *head = &mirror->head;
    const uint8_t *data = bytes.data;
    uint64_t start = mirror->is_synced ? end.offset - MIN(end.offset, WRITE_BYTES_MAX) : end.offset;
    int result = remove_segments_after(mirror, end.segment_number);
    if (result == 0)
        result = head->fd =
            io->system->open(io, mirror->directory, segment_name(end.segment_number).text, false);
    if (result < 0 || (result = io_write_all(io, head->fd, data + start, end.offset - start, start)) < 0)
        return result;

    head->number = end.segment_number;
    head->end = head->used = end.offset;
    head->is_recycled = false;
    bytes_copy(head->last_block,
               (struct flowring_slice){data + io_block_floor(end.offset), end.offset % IO_BLOCK_BYTES});
    result = erase_records_from(io, head->fd, bytes,
                                (struct record_place){mirror->directory_id, end.segment_number, end.offset});
    if (mirror->is_synced)
        io->system->bypass_cache(io, head->fd);
    return result;
}

/* What lies past damage is left as it is, for a recovery to save. */
static int survey_segments(struct mirror *mirror, struct encoder *bytes, struct mirror_state *state) {
    struct watermark_file level;
    int result = file_list_segments(mirror->io, mirror->directory, &mirror->numbers);
    if (result < 0 || (result = find_end(mirror, bytes, &state->end)) < 0)
        return result;
    (void)watermark_read(mirror->io, mirror->directory, mirror->directory_id, &level);
    if (level.segment_number > state->end.segment_number ||
        (level.segment_number == state->end.segment_number && level.offset > state->end.offset)) {
        state->condition = MIRROR_SUSPECT;
        return file_list_segments(mirror->io, mirror->directory, &mirror->numbers);
    }
    if (state->end.offset == 0)
        return 0;
    ASSERT(bytes->data != NULL);
    state->condition = MIRROR_SOUND;
    state->digest = checksum(bytes->data, state->end.offset, 0);
    mirror->is_whole = true;
    return resume_head(mirror, encoder_slice(bytes), state->end);
}

int mirror_survey(struct mirror *mirror, struct mirror_state *state) {
    struct encoder bytes = {0};
    struct identity identity;
    *state = (struct mirror_state){.condition = MIRROR_ABSENT};
    forget_files(mirror);
    int result = mirror_lock(mirror);
    if (result < 0 || file_exists(mirror->io, mirror->directory, PARTIAL_MIRROR_NAME))
        return result;
    if ((result = identity_read(mirror->io, mirror->directory, &identity)) < 0)
        return result == -ENOENT || result == -EBADMSG ? 0 : result;
    state->directory_id = mirror->directory_id = identity.directory_id;
    result = survey_segments(mirror, &bytes, state);
    encoder_fini(&bytes);
    return result;
}

/* ---- Reading ---- */

int segment_read(struct io *io, int directory, struct journal_location start, uint64_t end,
                 struct buffer_pool *pool, struct buffer **bytes) {
    int fd = io->system->open(io, directory, segment_name(start.segment_number).text, false);
    int64_t result = fd < 0 ? fd : io->system->size(io, fd);
    end = MIN(end, (uint64_t)MAX(result, 0));
    *bytes = NULL;
    if (end > start.offset && (*bytes = buffer_create(pool, end - start.offset)) == NULL)
        result = -ENOMEM;
    if (*bytes != NULL) {
        (*bytes)->size = end - start.offset;
        result = io_read_all(io, fd, (*bytes)->data, (*bytes)->size, start.offset);
    }
    io_close(io, &fd);
    return (int)MIN(result, 0);
}

int segment_digest(struct io *io, int directory, struct journal_location end, uint64_t *digest) {
    struct encoder bytes = {0};
    int result = file_read_part(io, directory, segment_name(end.segment_number).text, 0, end.offset, &bytes);
    *digest = checksum(bytes.data, bytes.size, 0);
    encoder_fini(&bytes);
    return result;
}

/* ---- Moving journals ---- */

struct move {
    struct io *io;
    int data_dir;
    int other;
    const char *other_name;
    bool is_outward;
};

static int move_file(const struct move *move, const char *name) {
    char inner[2 * sizeof(struct file_name)];
    (void)snprintf(inner, sizeof inner, "%s/%s", move->other_name, name);
    int result = move->io->system->rename(move->io, move->data_dir, move->is_outward ? name : inner,
                                          move->is_outward ? inner : name);
    return result == -ENOENT ? 0 : result;
}

/* In an order such that a crash leaves a journal that has its identity, and is older or shows its gap. */
static int move_files(const struct move *move) {
    struct segment_numbers numbers = {0};
    int result = file_list_segments(move->io, move->is_outward ? move->data_dir : move->other, &numbers);
    if (result == 0 && !move->is_outward)
        result = move_file(move, IDENTITY_NAME);
    ARRAY_EACH (number, &numbers)
        if (result == 0)
            result = move_file(move, segment_name(*number).text);
    ARRAY_FINI(&numbers);
    if (result < 0 || (result = move_file(move, WATERMARK_NAME)) < 0 ||
        (result = move_file(move, IDENTITY_NAME)) < 0 || (result = io_sync(move->io, move->other)) < 0)
        return result;
    return io_sync(move->io, move->data_dir);
}

static int move_journal(struct io *io, const char *data_dir, const char *other_name, bool is_outward) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", data_dir, other_name) >= PATH_MAX)
        return -ENAMETOOLONG;
    struct move move = {io, io->system->lock_directory(io, data_dir), -1, other_name, is_outward};
    int result = move.data_dir < 0 ? move.data_dir : (move.other = io->system->lock_directory(io, path));
    if (result >= 0 && is_outward)
        result = remove_files(io, move.other, "", NULL);
    if (result >= 0)
        result = move_files(&move);
    if (result >= 0 && !is_outward && remove_files(io, move.other, "", NULL) == 0)
        (void)io->system->remove(io, move.data_dir, other_name); /* It does no harm if it stays. */
    io_close(io, &move.other);
    io_close(io, &move.data_dir);
    return result;
}

int journal_set_aside(struct io *io, const char *data_dir) {
    return move_journal(io, data_dir, SET_ASIDE_NAME, true);
}

int journal_remove(struct io *io, const char *data_dir) {
    int directory = io->system->lock_directory(io, data_dir);
    int result = directory < 0 ? directory : remove_files(io, directory, SEGMENT_PREFIX, NULL);
    if (result == 0)
        result = remove_files(io, directory, WATERMARK_NAME, NULL);
    io_close(io, &directory);
    return result;
}

int journal_take_incoming(struct io *io, const char *data_dir) {
    return move_journal(io, data_dir, INCOMING_NAME, false);
}

/* An earlier token is overwritten and never truncated, so that a crash cannot end that doubt. */
int journal_raise_doubt(struct io *io, const char *data_dir) {
    uint8_t token[16];
    int directory = io->system->lock_directory(io, data_dir);
    int result = directory < 0 ? directory : io->system->random(io, token, sizeof token);
    if (result >= 0)
        result = file_write_part(io, directory, DOUBT_NAME, !file_exists(io, directory, DOUBT_NAME), 0,
                                 (struct flowring_slice){token, sizeof token});
    if (result >= 0)
        result = io_sync(io, directory);
    io_close(io, &directory);
    return result;
}

int journal_read_doubt(const struct journal *journal, struct encoder *token) {
    int result =
        file_read_part(journal->runtime->io, journal->directory, DOUBT_NAME, 0, IO_BLOCK_BYTES, token);
    return result == -ENOENT ? 0 : result;
}
