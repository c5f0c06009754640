/*
 * The seam between the state machines and the world. Nothing above it touches a socket, a disk, a clock
 * or a source of randomness, so the same code runs on io_uring, on epoll and on a world that a test makes up.
 *
 * Bytes move by requests, which complete later. Names and descriptors are handled by calls that may block, so
 * a running node makes those within a request too. Results are as the kernel's: a count or a descriptor, or a
 * negated errno.
 */
#pragma once

#include "transport/base/address.h"
#include "transport/base/list.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum io_kind {
    IO_ACCEPT,
    IO_CONNECT,
    IO_SEND,
    IO_RECEIVE,
    IO_POLL, /* Until a descriptor that is no file can be read. */
    IO_READ,
    IO_WRITE,
    IO_WRITE_SYNCED,
    IO_SYNC,   /* fsync(), since on some filesystems fdatasync() does not cover a directory's names. */
    IO_VERIFY, /* Nothing but the check of `path`. */

    /* These two run `call` without the owner's lock. They are for workers.h, and no back end sees them. */
    IO_CALL,    /* It may block. */
    IO_COMPUTE, /* It only works through `work_bytes`. */
};

/* Past the page cache, offsets, sizes and addresses are multiples of this. */
#define IO_BLOCK_BYTES (4 * KIB)

static inline uint64_t io_block_floor(uint64_t offset) {
    return offset - offset % IO_BLOCK_BYTES;
}

static inline uint64_t io_block_ceiling(uint64_t offset) {
    return io_block_floor(offset + IO_BLOCK_BYTES - 1);
}

/* It and all that it points to belong to the back end while `pending`. Any transfer may be short. */
struct io_request {
    enum io_kind kind;
    int fd;
    struct iovec *vectors;
    size_t vector_count;
    struct buffer **owners; /* IO_SEND: what each vector lies in, for a back end that needs it for longer. */
    uint64_t offset;        /* In a file. */
    const char *path; /* If not NULL, a request on a file ends with -ESTALE unless this still leads to it. */
    struct address *address; /* IO_CONNECT reads it, IO_ACCEPT fills it. */
    int (*call)(struct io_request *request);
    size_t work_bytes;
    void (*done)(struct io_request *request); /* May be NULL. */

    bool pending;
    int result;

    /* The back end's. */
    struct msghdr message;
    struct list entry;
    int outcome;           /* The result, until complete() can show it to the owner. */
    struct list *finished; /* If not NULL, it waits there with its outcome, for the complete() of another. */
};

struct io;

/* Calls on the names in a directory, and on descriptors. Any thread may make them. */
struct io_system {
    /* Creates the directory if need be. Only one descriptor has it at a time: others get -EWOULDBLOCK. */
    int (*lock_directory)(struct io *io, const char *path);
    /* The same for a file, whose lock other machines see too. */
    int (*lock_file)(struct io *io, int directory, const char *name, bool create);
    int (*absolute_path)(struct io *io, const char *path, char absolute[PATH_MAX]);
    /* Whether opening that name would give this file or directory. If there is no telling, it would. */
    bool (*is_at)(struct io *io, int fd, int directory, const char *name);
    int (*list)(struct io *io, int directory, const char *inner, /* A directory within it, or ".". */
                void (*visit)(void *context, const char *name), void *context);
    int (*open)(struct io *io, int directory, const char *name, bool create);
    void (*bypass_cache)(struct io *io, int fd); /* Where the filesystem can. */
    /* A write that bypasses the cache can outlive a killed process. This waits for any such to land. */
    int (*await_writes)(struct io *io, int directory, const char *name);
    int (*allocate)(struct io *io, int fd, uint64_t bytes);
    /* Gives up all of its blocks, and leaves it so long, and all zeros. */
    int (*hollow)(struct io *io, int fd, uint64_t bytes);
    /*
     * For whatever may block anyway. Either transfer may be short, and the kind of a write says if it syncs.
     */
    int (*read)(struct io *io, int fd, struct iovec bytes, uint64_t offset);
    int (*write)(struct io *io, enum io_kind kind, int fd, struct iovec bytes, uint64_t offset);
    int (*sync)(struct io *io, int fd);
    int64_t (*size)(struct io *io, int fd);
    int64_t (*free_bytes)(struct io *io, int directory);
    int (*rename)(struct io *io, int directory, const char *from, const char *to);
    int (*remove)(struct io *io, int directory, const char *name); /* A file, or an empty directory. */
    int (*socket)(struct io *io, const struct address *peer);
    int (*listen)(struct io *io, struct address *address); /* Fills in the port, if it was 0. */
    int64_t (*retransmit_count)(struct io *io, int socket);
    void (*close)(struct io *io, int fd);
    int (*random)(struct io *io, void *bytes, size_t size);
    uint64_t (*now_ns)(struct io *io);
};

/* Only the thread that created the back end calls these, except `wake` and `destroy`. */
struct io {
    const struct io_system *system;
    void (*submit)(struct io *io, struct io_request *request);
    /* It still completes, and may have succeeded. */
    void (*cancel)(struct io *io, struct io_request *request);
    /*
     * Starts what was submitted. Sleeps until a completion, a wake or the deadline. It fails only for good,
     * and even then a request completes, once it is cancelled.
     */
    int (*wait)(struct io *io, uint64_t deadline_ns);
    void (*complete)(struct io *io); /* Calls `done` for each request that has finished. */
    void (*wake)(struct io *io);
    void (*stop)(struct io *io); /* No request may be pending. Only `wake` and `destroy` may follow. */
    void (*destroy)(struct io *io);
};

static inline void io_submit(struct io *io, struct io_request *request) {
    ASSERT(!request->pending);
    request->pending = true;
    io->submit(io, request);
}

static inline void io_cancel(struct io *io, struct io_request *request) {
    if (request->pending)
        io->cancel(io, request);
}

static inline void io_submit_call(struct io *io, struct io_request *request, int (*call)(struct io_request *),
                                  void (*done)(struct io_request *)) {
    request->kind = IO_CALL;
    request->call = call;
    request->done = done;
    io_submit(io, request);
}

/* For back ends. This one may block, so a running node calls it without its lock. */
static inline bool io_is_astray(struct io *io, const struct io_request *request) {
    return request->path != NULL && !io->system->is_at(io, request->fd, AT_FDCWD, request->path);
}

static inline bool io_is_on_socket(const struct io_request *request) {
    return request->kind == IO_ACCEPT || request->kind == IO_CONNECT || request->kind == IO_SEND ||
           request->kind == IO_RECEIVE || request->kind == IO_POLL;
}

static inline void io_finish(struct io_request *request, int result) {
    if (request->finished != NULL) {
        request->outcome = result;
        list_append(request->finished, &request->entry);
        request->finished = NULL;
        return;
    }
    request->pending = false;
    request->result = result;
    if (request->done != NULL)
        request->done(request);
}

static inline void io_finish_all(struct list *finished) {
    for (struct io_request *first; (first = LIST_FIRST(finished, struct io_request, entry)) != NULL;) {
        list_remove(&first->entry);
        io_finish(first, first->outcome);
    }
}

static inline void io_close(struct io *io, int *fd) {
    if (*fd >= 0)
        io->system->close(io, *fd);
    *fd = -1;
}

/* This blocks the owner's thread, so it is for starting and stopping. */
int io_await(struct io *io, struct io_request *request);

/* These block, on any thread. They move everything, or fail. The last is of whole blocks. */
int io_read_all(struct io *io, int fd, void *data, size_t size, uint64_t offset);
int io_write_all(struct io *io, int fd, const void *data, size_t size, uint64_t offset);
int io_write_all_synced(struct io *io, int fd, const void *data, size_t size, uint64_t offset);

static inline int io_sync(struct io *io, int fd) {
    return io->system->sync(io, fd);
}
