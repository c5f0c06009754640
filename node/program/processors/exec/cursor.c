#include "node/program/processors/exec/cursor.h"

#include "node/program/base/files.h"
#include "node/program/processors/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

bool cursor_file_create(struct cursor_file *file, struct processor *processor, struct flowring_slice cursor) {
    struct long_text directory = text_format("%s/cursor-%016" PRIx64, processor->host->data_dir,
                                             (uint64_t)XXH3_64bits(processor->name, strlen(processor->name)));
    int fd = -1;

    if (sink_absolute_path(directory.text, file->directory) && remove_tree(file->directory) &&
        mkdir(file->directory, 0700) == 0) {
        snprintf(file->path, sizeof file->path, "%s/cursor.XXXXXX", file->directory);
        fd = mkostemp(file->path, O_CLOEXEC);
    }
    bool is_written = fd >= 0 && write_all(fd, cursor);
    close_fd(&fd);
    return is_written ||
           fail_errno(&processor->failure, "cannot write the command's cursor in %s", directory.text);
}

bool cursor_file_read(const struct cursor_file *file, struct processor *processor, bool has_ended,
                      struct encoder *cursor) {
    int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    ssize_t size = -1;

    encoder_reset(cursor);
    if (fd < 0 && errno == ENOENT)
        return !has_ended ||
               fail(&processor->failure, "the command removed the file in FLOWRING_STATE, so nothing "
                                         "of that run counts; to start over, have it empty the file");
    if (fd >= 0 && fstat(fd, &status) == 0) {
        size_t capacity = MIN((size_t)status.st_size, CURSOR_BYTES_MAX) + 1;
        uint8_t *room = encoder_extend(cursor, capacity);
        size = room != NULL ? TEMP_FAILURE_RETRY(read(fd, room, capacity)) : -1;
    }
    close_fd(&fd);
    if (size < 0)
        return fail_errno(&processor->failure, "cannot read the command's cursor in %s", file->path);
    cursor->size = size == status.st_size ? (size_t)size : 0;
    return size <= CURSOR_BYTES_MAX ||
           fail(&processor->failure,
                "the command left more than %d KiB in FLOWRING_STATE; keep only a position there",
                CURSOR_BYTES_MAX / 1024);
}

/* What stays is removed before the next run. */
void cursor_file_remove(const struct cursor_file *file) {
    if (file->directory[0] != '\0')
        (void)remove_tree(file->directory);
}
