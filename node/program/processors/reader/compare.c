/* Compares the content of a file with a row, or with that of another file. */
#include "node/program/processors/reader/match.h"
#include "transport/base/checksum.h"

#include <errno.h>
#include <xxhash.h>

/* Where the fingerprint leaves out the middle, a file that was written without growing is read through. */
static bool has_digest(struct reader *reader, struct content *content, const struct file_progress *progress) {
    char *bytes = reader->splitter.window;
    XXH3_state_t *state = XXH3_createState();
    uint64_t offset = 0;
    ssize_t size = -1;

    errno = ENOMEM;
    if (state != NULL && XXH3_64bits_reset(state) == XXH_OK)
        while ((size = content_read(content, bytes, 256 * KIB, offset)) > 0 &&
               !processor_is_stopping(reader->processor)) {
            checksum_add(state, bytes, (size_t)size);
            offset += (uint64_t)size;
        }
    bool is_same = size == 0 && XXH3_64bits_digest(state) == progress->digest;
    if (size >= 0)
        errno = size == 0 ? ENODATA : EINTR;
    (void)XXH3_freeState(state);
    return is_same;
}

/* False leaves errno at ENODATA if the content is another. */
static bool content_fits(struct reader *reader, struct watched_file *file, struct content *content,
                         const struct file_progress *progress) {
    const struct file_facts *facts = &file->seen.facts;
    bool is_unwritten = (progress->flags & FILE_FINISHED) && progress->stamp.written == facts->stamp.written;
    struct file_ends ends;
    struct file_mark mark;

    /* A rotation renames every archive, and need not cost the decompression of each. */
    if (content->is_compressed && is_unwritten && progress->mark.offset > MARK_END_BYTES)
        return mark_take_head(content, &mark) && (errno = ENODATA, marks_begin_alike(&mark, &progress->mark));
    if (!mark_take(content, progress->mark.offset, &mark, &ends))
        return false;
    errno = ENODATA;
    if (progress->mark.offset > 0 && mark.fingerprint != progress->mark.fingerprint) {
        file->doubt.has_zeros |= memchr(ends.bytes, '\0', ends.size) != NULL;
        return false;
    }
    if (progress->flags & FILE_COPY) { /* It may be the row of a copy that was not finished. */
        ssize_t beyond = content_read(content, ends.bytes, 1, progress->mark.offset);
        errno = beyond < 0 ? errno : ENODATA;
        return beyond == 0;
    }
    return is_unwritten || progress->digest == 0 || content->is_compressed ||
           facts->size != progress->mark.offset || has_digest(reader, content, progress);
}

bool file_fits(struct reader *reader, struct watched_file *file, const struct known_file *known) {
    const struct file_progress *progress = &known->progress;
    struct content content;

    if (stamp_equal(progress->stamp, file->seen.facts.stamp) &&
        identity_equal(known->identity, file->seen.facts.identity))
        return true;
    if ((progress->flags & FILE_COPY) && identity_equal(known->identity, file->seen.facts.identity))
        return progress->stamp.written == file->seen.facts.stamp.written;
    if (!reader->follows && (progress->flags & FILE_HISTORY) &&
        progress->stamp.written != file->seen.facts.stamp.written)
        return false;
    if (progress->mark.offset == 0)
        return reader->follows || !(progress->flags & FILE_FINISHED) ||
               progress->stamp.written == file->seen.facts.stamp.written || reader_splits_text(reader);
    if (!reader_splits_text(reader) && (progress->flags & FILE_FINISHED) &&
        file->seen.facts.size != progress->mark.offset)
        return false;

    if (file->look.is_faulty || !file_open(reader, file, &content)) {
        file->doubt.is_unsure = true;
        return false;
    }
    bool does_fit = content_fits(reader, file, &content, progress);
    if (!does_fit && errno != ENODATA)
        file->doubt.is_unsure = !file_note_failure(reader, file);
    file_close(reader, file, &content);
    return does_fit;
}

static bool mark_of(struct reader *reader, struct watched_file *file, uint64_t offset,
                    struct file_mark *mark) {
    struct content content;
    struct file_ends ends;

    if (!file_open(reader, file, &content))
        return false;
    bool is_taken =
        mark_take(&content, offset, mark, &ends) || (errno != ENODATA && file_note_failure(reader, file));
    file_close(reader, file, &content);
    return is_taken;
}

bool file_mark_end(struct reader *reader, struct watched_file *file, struct file_mark *mark) {
    return file_probe(reader, file, true) && mark_of(reader, file, file->look.size, mark);
}

bool file_repeats(struct reader *reader, struct watched_file *copy, struct watched_file *original) {
    struct file_mark own;
    struct file_mark theirs;

    return file_mark_end(reader, copy, &own) && mark_of(reader, original, own.offset, &theirs) &&
           own.fingerprint == theirs.fingerprint;
}
