#include "node/program/processors/package/check.h"

#include "node/program/processors/package/format.h"

#include <inttypes.h>
#include <unistd.h>

enum { WINDOW_BYTES = 32 * 1024 };

struct framing_walk {
    int fd;
    uint64_t offset;
    uint64_t end;
    enum package_verdict verdict;
    uint64_t window_offset;
    size_t window_size;
    unsigned char window[WINDOW_BYTES];
};

static void skip(struct framing_walk *walk, uint64_t size) {
    if (size <= walk->end - walk->offset)
        walk->offset += size;
    else if (walk->verdict == PACKAGE_WHOLE)
        walk->verdict = PACKAGE_DAMAGED;
}

/* Gives 0 once the verdict is bad. */
static uint64_t read_number(struct framing_walk *walk, size_t size) {
    uint64_t start = walk->offset;
    uint64_t number = 0;

    skip(walk, size);
    if (walk->verdict == PACKAGE_WHOLE && walk->offset > walk->window_offset + walk->window_size) {
        ssize_t got = pread(walk->fd, walk->window, sizeof walk->window, (off_t)start);
        walk->window_offset = start;
        walk->window_size = (size_t)MAX(got, 0);
        if (walk->window_size < size)
            walk->verdict = got < 0 ? PACKAGE_UNREADABLE : PACKAGE_DAMAGED;
    }
    for (size_t index = 0; walk->verdict == PACKAGE_WHOLE && index < size; index++)
        number = number << 8 | walk->window[start - walk->window_offset + index];
    return number;
}

static uint64_t read_length(struct framing_walk *walk) {
    uint64_t length = read_number(walk, 2);
    return length == PACKAGE_LONG_LENGTH ? read_number(walk, 4) : length;
}

/* Returns what is wrong with the record if the verdict is bad. */
static const char *pass_record(struct framing_walk *walk) {
    for (const char *magic = PACKAGE_MAGIC; *magic != '\0'; magic++) {
        if (read_number(walk, 1) != (unsigned char)*magic && walk->verdict == PACKAGE_WHOLE) {
            walk->verdict = PACKAGE_DAMAGED;
            return "does not begin with " PACKAGE_MAGIC;
        }
    }
    for (uint64_t texts = 2 * read_length(walk); texts > 0 && walk->verdict == PACKAGE_WHOLE; texts--)
        skip(walk, read_length(walk));
    skip(walk, read_number(walk, 8));
    return "is cut short";
}

enum package_verdict package_check_framing(const struct processor *processor, int fd, uint64_t offset,
                                           uint64_t end, const char *name, struct failure *damage) {
    struct framing_walk walk = {.fd = fd, .offset = offset, .end = end, .verdict = PACKAGE_WHOLE};

    while (walk.verdict == PACKAGE_WHOLE && walk.offset < end) {
        if (processor_is_stopping(processor))
            return PACKAGE_STOPPED;
        uint64_t start = walk.offset;
        const char *fault = pass_record(&walk);
        if (walk.verdict == PACKAGE_DAMAGED)
            fail(damage, "%s is no whole FlowFile v3 package: the flowfile at byte %" PRIu64 " %s", name,
                 start, fault);
    }
    return walk.verdict;
}
