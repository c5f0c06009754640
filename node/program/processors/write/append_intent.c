#include "node/program/processors/write/append_intent.h"

#include "node/program/base/files.h"
#include "transport/base/checksum.h"

#include <unistd.h>

/* A kill, a full disk and a power cut all tear a write at a multiple of this, counted in the file. */
enum { BLOCK_BYTES = 1024 };

static size_t block_size(uint64_t offset, uint64_t end) {
    return MIN(BLOCK_BYTES - offset % BLOCK_BYTES, end - offset);
}

void append_intent_add(struct encoder *all, const char *name, struct append_intent place,
                       struct flowring_slice bytes) {
    record_add_text(all, name);
    record_add_number(all, place.start);
    record_add_number(all, place.fingerprint);
    record_add_number(all, place.modified_ns);
    record_add_number(all, place.reach);
    record_add_number(all, bytes.size);
    for (size_t done = 0, size; done < bytes.size; done += size) {
        size = block_size(place.start + done, place.start + bytes.size);
        record_add_number(all, checksum((const char *)bytes.data + done, size, 0));
    }
}

bool append_intent_find(struct flowring_slice all, const char *name, struct append_intent *found) {
    for (struct record_reader saved = {.rest = all}; saved.rest.size > 0;) {
        bool is_sought = strcmp(record_text(&saved), name) == 0;
        found->start = record_number(&saved);
        found->fingerprint = record_number(&saved);
        found->modified_ns = record_number(&saved);
        found->reach = record_number(&saved);
        found->size = record_number(&saved);
        found->digests = saved;
        uint64_t end = found->start + found->size;
        for (uint64_t offset = found->start; offset < end && !saved.damaged;
             offset += block_size(offset, end))
            record_number(&saved);
        if (is_sought)
            return !saved.damaged;
    }
    return false;
}

bool append_intent_covers(struct append_intent intent, int fd, uint64_t length, bool *covers) {
    static const char zeros[BLOCK_BYTES];
    uint64_t fingerprint;

    if (!fingerprint_file(fd, intent.start, &fingerprint))
        return false;
    *covers =
        length >= intent.start && length - intent.start <= intent.size && fingerprint == intent.fingerprint;
    for (uint64_t offset = intent.start; *covers && offset < length; offset += block_size(offset, length)) {
        char block[BLOCK_BYTES];
        ssize_t size = pread(fd, block, block_size(offset, length), (off_t)offset);
        if (size < 0)
            return false;
        /* After a power cut, a block that never reached the disk reads as zeros. */
        *covers = checksum(block, (size_t)size, 0) == record_number(&intent.digests) ||
                  memcmp(block, zeros, (size_t)size) == 0;
    }
    return true;
}
