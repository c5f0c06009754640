/* The seam's immediate calls, under the name of the real ones. */
#include "tests/sim/world/network.h"
#include "tests/sim/world/ring.h"
#include "transport/io/linux.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static struct disk *disk_at(int directory) {
    ASSERT(directory == AT_FDCWD || descriptor_at(directory)->kind == DESCRIBES_DIRECTORY);
    return &this_machine()->disk;
}

struct path {
    char text[NAME_SIZE];
};

static struct path path_in(int directory, const char *name) {
    struct path path;
    if (directory == AT_FDCWD)
        name_copy(path.text, disk_name_of(name));
    else
        (void)snprintf(path.text, sizeof path.text, "%s%s", descriptor_at(directory)->prefix, name);
    return path;
}

/* The node goes on meanwhile, and may die between two such calls. */
static void take_time(void) {
    if (roll_one_in(4))
        fiber_sleep(roll_magnitude(latencies.write_ns / 8, latencies.directory_sync_ns));
}

static int lock_directory(struct io *io, const char *path) {
    (void)io;
    const char *name = disk_name_of(path);
    char *prefix = allocate(strlen(name) + sizeof "/");
    (void)sprintf(prefix, "%s%s", name, *name != '\0' ? "/" : "");
    return descriptor_open((struct descriptor){.kind = DESCRIBES_DIRECTORY, .prefix = prefix});
}

/* A machine has one process. */
static int lock_file(struct io *io, int directory, const char *name, bool create) {
    (void)io, (void)name, (void)create;
    return descriptor_open(*descriptor_at(directory));
}

static int absolute_path(struct io *io, const char *path, char absolute[PATH_MAX]) {
    (void)io;
    (void)snprintf(absolute, PATH_MAX, "/%s", path + (*path == '/'));
    return 0;
}

static bool is_at(struct io *io, int fd, int directory, const char *name) {
    (void)io;
    const struct descriptor *held = descriptor_at(fd);
    const struct disk *disk = &this_machine()->disk;
    if (held->kind == DESCRIBES_DIRECTORY)
        return true;
    return held->file == disk_find(disk, path_in(directory, name).text);
}

static int list_names(struct io *io, int directory, const char *inner,
                      void (*visit)(void *context, const char *name), void *context) {
    (void)io;
    char prefix[NAME_SIZE + 1];
    bool is_itself = strcmp(inner, ".") == 0;
    (void)snprintf(prefix, sizeof prefix, "%s%s", path_in(directory, is_itself ? "" : inner).text,
                   is_itself ? "" : "/");
    disk_list(disk_at(directory), prefix, visit, context);
    return 0;
}

static int open_file(struct io *io, int directory, const char *name, bool create) {
    (void)io;
    take_time();
    struct path path = path_in(directory, name);
    struct file *file =
        create ? disk_create(disk_at(directory), path.text) : disk_find(disk_at(directory), path.text);
    return file != NULL ? descriptor_open((struct descriptor){DESCRIBES_FILE, .file = file}) : -ENOENT;
}

static void bypass_cache(struct io *io, int fd) {
    (void)io, (void)fd;
}

/* A crash has already landed or dropped them. */
static int await_writes(struct io *io, int directory, const char *name) {
    (void)io, (void)directory, (void)name;
    return 0;
}

static int allocate_file(struct io *io, int fd, uint64_t bytes) {
    (void)io;
    take_time();
    return disk_allocate(&this_machine()->disk, descriptor_at(fd)->file, bytes);
}

static int hollow_file(struct io *io, int fd, uint64_t bytes) {
    (void)io;
    take_time();
    disk_hollow(descriptor_at(fd)->file, bytes);
    return 0;
}

static int read_file(struct io *io, int fd, struct iovec bytes, uint64_t offset) {
    (void)io;
    fiber_sleep(ring_duration_ns(IO_READ, descriptor_at(fd)));
    return disk_read(descriptor_at(fd)->file, offset, &bytes, 1);
}

static int write_file(struct io *io, enum io_kind kind, int fd, struct iovec bytes, uint64_t offset) {
    struct disk *disk = &this_machine()->disk;
    (void)io;
    fiber_sleep(ring_duration_ns(kind, descriptor_at(fd)));
    if (kind == IO_WRITE)
        return disk_write(disk, descriptor_at(fd)->file, offset, &bytes, 1);
    int result = disk_write_blocks(disk, descriptor_at(fd)->file, offset, bytes);
    uint64_t change_number = disk->change_count;
    if (result <= 0)
        return result;
    fiber_sleep(ring_duration_ns(IO_SYNC, descriptor_at(fd)));
    return disk_sync_write(disk, descriptor_at(fd)->file, change_number) < 0 ? -EIO : result;
}

static int sync_file(struct io *io, int fd) {
    struct disk *disk = &this_machine()->disk;
    uint64_t change_count = disk->change_count;
    (void)io;
    fiber_sleep(ring_duration_ns(IO_SYNC, descriptor_at(fd)));
    return disk_sync(disk, descriptor_at(fd)->file, change_count);
}

static int64_t file_size(struct io *io, int fd) {
    (void)io;
    return (int64_t)descriptor_at(fd)->file->size;
}

static int64_t free_bytes(struct io *io, int directory) {
    (void)io;
    take_time();
    return (int64_t)disk_free_bytes(disk_at(directory));
}

static int rename_file(struct io *io, int directory, const char *from, const char *to) {
    (void)io;
    take_time();
    return disk_rename(disk_at(directory), path_in(directory, from).text,
                       to != NULL ? path_in(directory, to).text : NULL);
}

static int remove_file(struct io *io, int directory, const char *name) {
    return directory == AT_FDCWD ? 0 : rename_file(io, directory, name, NULL);
}

static int open_socket(struct io *io, const struct address *peer) {
    (void)io, (void)peer;
    return descriptor_open((struct descriptor){DESCRIBES_SOCKET, .socket = socket_create()});
}

static int listen_on(struct io *io, struct address *address) {
    int fd = open_socket(io, address);
    int result = socket_listen(descriptor_at(fd)->socket, address);
    if (result < 0)
        descriptor_close(fd);
    return result < 0 ? result : fd;
}

static int64_t retransmit_count(struct io *io, int socket) {
    (void)io, (void)socket;
    return 0;
}

static void close_descriptor(struct io *io, int fd) {
    (void)io;
    descriptor_close(fd);
}

static int random_bytes(struct io *io, void *bytes, size_t size) {
    (void)io;
    return getentropy(bytes, size);
}

uint64_t linux_now_ns(void) {
    return now_ns;
}

uint64_t linux_descriptor_count_max(void) {
    return DESCRIPTOR_COUNT;
}

size_t linux_processor_count(void) {
    return 1;
}

static uint64_t tell_time(struct io *io) {
    (void)io;
    return now_ns;
}

const struct io_system linux_system = {
    .lock_directory = lock_directory,
    .lock_file = lock_file,
    .absolute_path = absolute_path,
    .is_at = is_at,
    .list = list_names,
    .open = open_file,
    .bypass_cache = bypass_cache,
    .await_writes = await_writes,
    .allocate = allocate_file,
    .hollow = hollow_file,
    .read = read_file,
    .write = write_file,
    .sync = sync_file,
    .size = file_size,
    .free_bytes = free_bytes,
    .rename = rename_file,
    .remove = remove_file,
    .socket = open_socket,
    .listen = listen_on,
    .retransmit_count = retransmit_count,
    .close = close_descriptor,
    .random = random_bytes,
    .now_ns = tell_time,
};
