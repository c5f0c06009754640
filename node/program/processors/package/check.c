#include "node/program/processors/package/check.h"

#include "node/program/processors/package/reader.h"

#include <stdlib.h>
#include <unistd.h>

enum { READ_BYTES_MAX = 32 * 1024 };

static enum package_verdict walk(const struct processor *processor, int fd, uint64_t end,
                                 struct package_reader *reader) {
    char bytes[READ_BYTES_MAX];

    while (reader->offset < end && reader->damage == NULL) {
        if (processor_is_stopping(processor))
            return PACKAGE_STOPPED;
        ssize_t size = pread(fd, bytes, MIN(sizeof bytes, end - reader->offset), (off_t)reader->offset);
        if (size < 0)
            return PACKAGE_UNREADABLE;
        if (size == 0 && reader->is_skimming)
            reader->damage = "is cut short";
        if (size == 0)
            break;
        for (struct flowring_slice rest = {bytes, (size_t)size}; package_find_content(reader, &rest);) {
            uint64_t content_size = reader->left_size;
            package_pass_content(reader, MIN(content_size, end - reader->offset));
            if (content_size > rest.size)
                break;
            slice_take(&rest, content_size);
        }
    }
    return package_end(reader) ? PACKAGE_WHOLE : PACKAGE_DAMAGED;
}

enum package_verdict package_check(const struct processor *processor, enum package_scrutiny scrutiny, int fd,
                                   uint64_t offset, uint64_t end, const char *name, struct failure *damage) {
    struct package_reader *reader = malloc(sizeof *reader);

    if (reader == NULL)
        return PACKAGE_UNREADABLE;
    package_reader_init(reader, offset);
    reader->is_skimming = scrutiny == PACKAGE_FRAMED;
    enum package_verdict verdict = walk(processor, fd, end, reader);
    if (verdict == PACKAGE_DAMAGED)
        package_fail(reader, name, damage);
    free(reader);
    return verdict;
}
