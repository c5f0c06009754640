#include "node/program/processors/records/content.h"

#include "transport/base/basics.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    END_BYTES = 4096, /* What a fingerprint takes from each end. */
    INPUT_BYTES = 64 * 1024,
    STEP_BYTES = 128 * 1024,
    RING_BYTES = 2 * 1024 * 1024 + 2 * STEP_BYTES,
    KEPT_BYTES = RING_BYTES - STEP_BYTES, /* A decompressor may scribble on all the room of a step. */
};

struct unpacker {
    void *decompressor; /* NULL between members. */
    int error;          /* What stopped the decompressor for good. */
    uint64_t input_offset;
    struct passage passage;
    uint64_t made_size;

    uint8_t input[INPUT_BYTES];
    uint8_t head[END_BYTES];
    uint8_t ring[RING_BYTES]; /* The latest bytes, each at its offset modulo the size. */
};

/* ---- Compressed files --------------------------------------------------------------------------- */

static void end_member(struct content *content) {
    if (content->unpacker->decompressor != NULL)
        content->compression->destroy(content->unpacker->decompressor);
    content->unpacker->decompressor = NULL;
}

static void start_over(struct content *content) {
    end_member(content);
    memset(content->unpacker, 0, offsetof(struct unpacker, input));
}

static bool prepare(struct content *content) {
    if (content->unpacker == NULL && (content->unpacker = malloc(sizeof *content->unpacker)) != NULL)
        memset(content->unpacker, 0, offsetof(struct unpacker, input));
    return content->unpacker != NULL;
}

static ssize_t fail_with(int error) {
    errno = error;
    return -1;
}

/* Returns how many bytes one call of the decompressor has made. */
static size_t step(struct content *content) {
    struct unpacker *unpacker = content->unpacker;
    struct passage *passage = &unpacker->passage;
    size_t place = unpacker->made_size % RING_BYTES;

    passage->room = unpacker->ring + place;
    passage->room_size = MIN(STEP_BYTES, RING_BYTES - place);
    unpacker->error = content->compression->step(unpacker->decompressor, passage);
    if (passage->has_ended)
        end_member(content);

    size_t size = (size_t)(passage->room - unpacker->ring) - place;
    if (unpacker->made_size < END_BYTES)
        memcpy(unpacker->head + place, unpacker->ring + place, MIN(size, END_BYTES - place));
    unpacker->made_size += size;
    return size;
}

/* Returns how many more bytes it has made, which is 0 at the end of a whole file. */
static ssize_t unpack_more(struct content *content) {
    struct unpacker *unpacker = content->unpacker;
    struct passage *passage = &unpacker->passage;

    while (unpacker->error == 0) {
        /* Zeros may pad a member. */
        for (; unpacker->decompressor == NULL && passage->input_size > 0 && *passage->input == 0;
             passage->input_size--)
            passage->input++;
        if (unpacker->decompressor == NULL && passage->input_size > 0 &&
            (unpacker->decompressor = content->compression->create()) == NULL)
            return fail_with(ENOMEM);
        /* A decompressor may hold output back, so it is asked even without input. */
        size_t size = unpacker->decompressor != NULL ? step(content) : 0;
        if (size > 0)
            return (ssize_t)size;
        if (passage->input_size > 0 || unpacker->error != 0)
            continue;

        ssize_t got = TEMP_FAILURE_RETRY(
            pread(content->fd, unpacker->input, INPUT_BYTES, (off_t)unpacker->input_offset));
        if (got < 0)
            return -1;
        if (got == 0)
            return unpacker->decompressor == NULL && unpacker->input_offset > 0 ? 0 : fail_with(EBADMSG);
        unpacker->input_offset += (size_t)got;
        passage->input = unpacker->input;
        passage->input_size = (size_t)got;
    }
    /* The file may read differently next time, as one does that is still being written over NFS. */
    int error = unpacker->error;
    start_over(content);
    return fail_with(error);
}

/* Like pread(), and may be short anywhere. */
static ssize_t read_unpacked(struct content *content, void *bytes, size_t size, uint64_t offset) {
    if (!prepare(content))
        return -1;
    struct unpacker *unpacker = content->unpacker;
    bool is_in_head = offset < END_BYTES;

    if (!is_in_head && unpacker->made_size > KEPT_BYTES && offset < unpacker->made_size - KEPT_BYTES)
        start_over(content);
    while (offset >= unpacker->made_size) {
        ssize_t made = unpack_more(content);
        if (made <= 0)
            return made;
    }
    size_t place = offset % RING_BYTES;
    size = MIN(size, unpacker->made_size - offset);
    size = MIN(size, (is_in_head ? END_BYTES : RING_BYTES) - place);
    memcpy(bytes, (is_in_head ? unpacker->head : unpacker->ring) + place, size);
    return (ssize_t)size;
}

/* ---- Any file ----------------------------------------------------------------------------------- */

bool content_open(struct content *content, int fd, bool may_decompress) {
    *content = (struct content){.fd = fd};
    if (!may_decompress)
        return true;
    ssize_t size = TEMP_FAILURE_RETRY(pread(fd, content->start, sizeof content->start, 0));
    if (size < 0)
        return false;
    content->compression = compression_of((struct flowring_slice){content->start, (size_t)size});
    content->is_compressed = content->compression != NULL;
    content->start_size = content->is_compressed ? 0 : (uint8_t)size;
    return true;
}

void content_close(struct content *content) {
    int cause = errno;

    if (content->unpacker != NULL)
        end_member(content);
    free(content->unpacker);
    content->unpacker = NULL;
    errno = cause;
}

ssize_t content_read(struct content *content, void *bytes, size_t size, uint64_t offset) {
    size_t done = 0;

    for (ssize_t got = 1; done < size && got > 0; done += (size_t)got) {
        char *room = (char *)bytes + done;
        got = content->is_compressed
                  ? read_unpacked(content, room, size - done, offset + done)
                  : TEMP_FAILURE_RETRY(pread(content->fd, room, size - done, (off_t)(offset + done)));
        if (got < 0)
            return -1;
    }
    if (offset == 0 && size > 0) {
        content->start_size = (uint8_t)MIN(done, sizeof content->start);
        memmove(content->start, bytes, content->start_size);
    }
    return (ssize_t)done;
}

bool content_measure(struct content *content, uint64_t *size) {
    struct stat status;
    ssize_t made;

    if (!content->is_compressed) {
        if (fstat(content->fd, &status) != 0)
            return false;
        *size = (uint64_t)status.st_size;
        return true;
    }
    if (!prepare(content))
        return false;
    do
        made = unpack_more(content);
    while (made > 0);
    *size = content->unpacker->made_size;
    return made == 0;
}

bool content_fingerprint(struct content *content, uint64_t length, uint64_t *fingerprint) {
    char ends[2 * END_BYTES];
    size_t head_wanted = MIN(length, END_BYTES);
    size_t tail_wanted = MIN(length - head_wanted, END_BYTES);
    ssize_t head = content_read(content, ends, head_wanted, 0);
    ssize_t tail = head < 0 ? -1 : content_read(content, ends + head, tail_wanted, length - tail_wanted);

    if (tail >= 0)
        *fingerprint = XXH3_64bits(ends, (size_t)(head + tail));
    return tail >= 0;
}

bool content_peek(struct content *content, size_t size, struct flowring_slice *start) {
    ASSERT(size <= sizeof content->start);
    if (content->start_size < size && content_read(content, content->start, size, 0) < 0)
        return false;
    *start = (struct flowring_slice){content->start, MIN(size, content->start_size)};
    return true;
}

bool content_fail(const struct content *content, const char *name, struct failure *failure) {
    if (content->is_compressed && errno == EBADMSG)
        return fail(failure,
                    "%s is compressed with %s, and is damaged or cut short; replace it with a whole copy",
                    name, content->compression->name);
    if (content->is_compressed && errno == EFBIG)
        return fail(failure, "%s needs more than 128 MiB of memory to decompress; decompress it first", name);
    return fail_errno(failure, "cannot read %s", name);
}
