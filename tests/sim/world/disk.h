/*
 * A data directory, behind a page cache. Those within it are only slashes in names.
 * Every change shows at once, and keeps what it replaced until a sync
 * covers it, so that a power loss can take it back.
 */
#pragma once

#include "tests/sim/run.h"
#include "transport/base/list.h"

#include <sys/uio.h>

struct file {
    uint8_t *bytes;
    size_t size;
    size_t synced_size;
    size_t hole_size;   /* At its end, and without blocks. */
    struct list writes; /* That are not synced, oldest first. */
};

struct disk {
    struct machine *machine;
    struct list names;
    struct list renamings; /* That are not synced, oldest first. */
    uint64_t change_count;
    uint64_t capacity; /* While it suffers from being full. */
};

void disk_init(struct disk *disk, struct machine *machine);

/* Replaces all that `to` holds with what `from` shows now, synced. NULL wipes it. */
void disk_copy(struct disk *to, const struct disk *from);
void disk_lose_power(struct disk *disk);

/* Both return false if there is no segment. */
bool disk_flip_bit(struct disk *disk);
bool disk_lose_segment(struct disk *disk);

/* The name on a disk of a path in or under the data directory. */
const char *disk_name_of(const char *path);
bool disk_has_at(const struct disk *disk, const struct file *file, const char *path);
uint64_t disk_used_bytes(const struct disk *disk);
uint64_t disk_free_bytes(const struct disk *disk);

/* Results are as the kernel's. */
struct file *disk_find(const struct disk *disk, const char *name);
struct file *disk_create(struct disk *disk, const char *name);
int disk_rename(struct disk *disk, const char *from, const char *to); /* A NULL `to` removes it. */
void disk_list(const struct disk *disk, const char *prefix, void (*visit)(void *context, const char *name),
               void *context);
int disk_allocate(struct disk *disk, struct file *file, uint64_t size);
void disk_hollow(struct file *file, uint64_t size);
int disk_write(struct disk *disk, struct file *file, uint64_t offset, const struct iovec *vectors,
               size_t vector_count);
int disk_read(const struct file *file, uint64_t offset, const struct iovec *vectors, size_t vector_count);

/* The two halves of a synced write, which is of whole blocks and syncs nothing but itself. */
int disk_write_blocks(struct disk *disk, struct file *file, uint64_t offset, struct iovec blocks);
int disk_sync_write(struct disk *disk, struct file *file, uint64_t change_number);

/* Covers only the changes up to `change_count`. A NULL `file` is the directory. */
int disk_sync(struct disk *disk, struct file *file, uint64_t change_count);
