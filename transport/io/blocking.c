#include "transport/io/io.h"

#include <errno.h>

int io_await(struct io *io, struct io_request *request) {
    while (request->pending) {
        if (io->wait(io, NEVER) < 0)
            io_cancel(io, request);
        io->complete(io);
    }
    return request->result;
}

static int transfer_all(struct io *io, enum io_kind kind, int fd, struct iovec rest, uint64_t offset) {
    while (rest.iov_len > 0) {
        int moved = kind == IO_READ ? io->system->read(io, fd, rest, offset)
                                    : io->system->write(io, kind, fd, rest, offset);
        if (moved <= 0)
            return moved < 0 ? moved : -ENODATA;
        rest = (struct iovec){(char *)rest.iov_base + moved, rest.iov_len - (size_t)moved};
        offset += (uint64_t)moved;
    }
    return 0;
}

int io_read_all(struct io *io, int fd, void *data, size_t size, uint64_t offset) {
    return transfer_all(io, IO_READ, fd, (struct iovec){data, size}, offset);
}

int io_write_all(struct io *io, int fd, const void *data, size_t size, uint64_t offset) {
    return transfer_all(io, IO_WRITE, fd, (struct iovec){(void *)data, size}, offset);
}

int io_write_all_synced(struct io *io, int fd, const void *data, size_t size, uint64_t offset) {
    return transfer_all(io, IO_WRITE_SYNCED, fd, (struct iovec){(void *)data, size}, offset);
}
