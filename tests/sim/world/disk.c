#include "tests/sim/world/machine.h"
#include "tests/sim/world/vectors.h"
#include "transport/io/io.h"

#include <errno.h>
#include <stdlib.h>

enum { SECTOR_BYTES = 512 };

struct name {
    struct list entry;
    struct file *file; /* NULL once it is removed. */
    char text[NAME_SIZE];
};

struct write {
    struct list entry;
    uint64_t number;
    bool is_doomed; /* Its sync failed. Linux then calls the pages clean, so no later sync stores them. */
    size_t offset;
    size_t size;
    uint8_t replaced[];
};

/* What one creation, removal or rename replaced. */
struct renaming {
    struct list entry;
    uint64_t number;
    struct name *names[2];
    struct file *files[2];
};

void disk_init(struct disk *disk, struct machine *machine) {
    *disk = (struct disk){.machine = machine};
    list_init(&disk->names);
    list_init(&disk->renamings);
}

static bool fails_now(const struct disk *disk) {
    return suffers(disk->machine, DISK_FAILING) && roll_one_in(4);
}

/* ---- Names ---- */

static struct name *find_name(const struct disk *disk, const char *text) {
    LIST_EACH (name, &disk->names, struct name, entry)
        if (strcmp(name->text, text) == 0)
            return name;
    return NULL;
}

static struct name *make_name(struct disk *disk, const char *text) {
    struct name *name = find_name(disk, text);
    if (name == NULL) {
        name = allocate(sizeof *name);
        name_copy(name->text, text);
        list_append(&disk->names, &name->entry);
    }
    return name;
}

static void move_file(struct disk *disk, struct file *file, struct name *from, struct name *to) {
    struct renaming *renaming = allocate(sizeof *renaming);
    trace("moves a file from %s to %s", from != NULL ? from->text : "nowhere",
          to != NULL ? to->text : "nowhere");
    *renaming = (struct renaming){.number = ++disk->change_count, .names = {from, to}};
    list_append(&disk->renamings, &renaming->entry);
    for (size_t i = 0; i < COUNT_OF(renaming->names); i++) {
        struct name *name = renaming->names[i];
        if (name != NULL) {
            renaming->files[i] = name->file;
            name->file = name == to ? file : NULL;
        }
    }
}

static struct file *file_create(void) {
    struct file *file = allocate(sizeof *file);
    list_init(&file->writes);
    return file;
}

struct file *disk_find(const struct disk *disk, const char *name) {
    const struct name *found = find_name(disk, name);
    return found != NULL ? found->file : NULL;
}

const char *disk_name_of(const char *path) {
    const char *name = strstr(path, "data") + strlen("data");
    return name + (*name == '/');
}

bool disk_has_at(const struct disk *disk, const struct file *file, const char *path) {
    return disk_find(disk, disk_name_of(path)) == file;
}

struct file *disk_create(struct disk *disk, const char *name) {
    struct file *file = file_create();
    move_file(disk, file, NULL, make_name(disk, name));
    return file;
}

int disk_rename(struct disk *disk, const char *from, const char *to) {
    struct file *file = disk_find(disk, from);
    if (file == NULL)
        return -ENOENT;
    move_file(disk, file, find_name(disk, from), to != NULL ? make_name(disk, to) : NULL);
    return 0;
}

/* A directory is listed once for each file in it, which nobody minds. */
void disk_list(const struct disk *disk, const char *prefix, void (*visit)(void *context, const char *name),
               void *context) {
    LIST_EACH (name, &disk->names, struct name, entry) {
        char first[NAME_SIZE];
        if (name->file == NULL || !starts_with(name->text, prefix))
            continue;
        name_copy(first, name->text + strlen(prefix));
        first[strcspn(first, "/")] = '\0';
        visit(context, first);
    }
}

/* ---- Space ---- */

static size_t allocated_size(const struct file *file) {
    return file->size - MIN(file->size, file->hole_size);
}

uint64_t disk_used_bytes(const struct disk *disk) {
    uint64_t bytes = 0;
    LIST_EACH (name, &disk->names, struct name, entry)
        bytes += name->file != NULL ? allocated_size(name->file) : 0;
    return bytes;
}

uint64_t disk_free_bytes(const struct disk *disk) {
    if (!suffers(disk->machine, DISK_FULL))
        return UINT32_MAX;
    return disk->capacity - MIN(disk->capacity, disk_used_bytes(disk));
}

static void grow(struct file *file, size_t size) {
    file->bytes = reallocate(file->bytes, size);
    memset(file->bytes + file->size, 0, size - file->size);
    file->size = size;
}

int disk_allocate(struct disk *disk, struct file *file, uint64_t size) {
    if (size <= allocated_size(file))
        return 0;
    if (size - allocated_size(file) > disk_free_bytes(disk)) {
        feats.disk_refusals++;
        return -ENOSPC;
    }
    grow(file, MAX(size, file->size));
    file->hole_size = file->size - size;
    return 0;
}

void disk_hollow(struct file *file, uint64_t size) {
    file->size = 0;
    list_init(&file->writes);
    grow(file, file->hole_size = file->synced_size = size);
}

/* ---- Bytes ---- */

static int write_in_units(struct disk *disk, struct file *file, uint64_t offset, const struct iovec *vectors,
                          size_t vector_count, size_t unit) {
    size_t size = vectors_size(vectors, vector_count);
    bool fails = fails_now(disk);
    if (size > unit && (fails || roll_one_in(32))) {
        size = roll_between(1, size / unit - 1) * unit;
        feats.writes_short += !fails;
    }
    /* A filesystem that copies on write needs room even for blocks that were allocated. */
    if (disk_free_bytes(disk) < size && roll_one_in(8)) {
        feats.disk_refusals++;
        return -ENOSPC;
    }
    if (disk_allocate(disk, file, offset + size) < 0)
        return -ENOSPC;

    struct write *write = reallocate(NULL, sizeof *write + size);
    *write = (struct write){.number = ++disk->change_count, .offset = offset, .size = size};
    list_append(&file->writes, &write->entry);
    memcpy(write->replaced, file->bytes + offset, size);
    vectors_gather(vectors, file->bytes + offset, size);
    feats.writes_failed += fails;
    return fails ? -EIO : (int)size;
}

int disk_write(struct disk *disk, struct file *file, uint64_t offset, const struct iovec *vectors,
               size_t vector_count) {
    return write_in_units(disk, file, offset, vectors, vector_count, 1);
}

int disk_write_blocks(struct disk *disk, struct file *file, uint64_t offset, struct iovec blocks) {
    if ((offset | (uintptr_t)blocks.iov_base | blocks.iov_len) % IO_BLOCK_BYTES != 0)
        fail("a synced write is not of whole blocks");
    return write_in_units(disk, file, offset, &blocks, 1, IO_BLOCK_BYTES);
}

int disk_read(const struct file *file, uint64_t offset, const struct iovec *vectors, size_t vector_count) {
    size_t size = MIN(vectors_size(vectors, vector_count), file->size - MIN(file->size, offset));
    if (size > IO_BLOCK_BYTES && roll_one_in(16))
        size = roll_between(IO_BLOCK_BYTES, size - 1);
    if (size > 0)
        vectors_scatter(vectors, file->bytes + offset, size);
    return (int)size;
}

/* A doomed write can no longer take back the bytes that a later one has stored. */
static void supersede(struct file *file, const struct write *stored) {
    LIST_EACH (write, &file->writes, struct write, entry) {
        size_t start = MAX(write->offset, stored->offset);
        size_t end = MIN(write->offset + write->size, stored->offset + stored->size);
        if (write == stored)
            return;
        if (start < end)
            memcpy(write->replaced + (start - write->offset), file->bytes + start, end - start);
    }
}

static int sync_changes(struct disk *disk, struct file *file, uint64_t first, uint64_t change_count) {
    bool fails = fails_now(disk);
    feats.syncs_failed += fails;
    if (file == NULL) {
        LIST_EACH_SAFE (renaming, &disk->renamings, struct renaming, entry)
            if (!fails && renaming->number <= change_count)
                list_remove(&renaming->entry);
        return fails ? -EIO : 0;
    }
    LIST_EACH_SAFE (write, &file->writes, struct write, entry) {
        if (write->number > change_count)
            break;
        if (write->number < first)
            continue;
        write->is_doomed |= fails;
        if (write->is_doomed)
            continue;
        supersede(file, write);
        list_remove(&write->entry);
        free(write);
    }
    if (!fails)
        file->synced_size = file->size;
    return fails ? -EIO : 0;
}

int disk_sync(struct disk *disk, struct file *file, uint64_t change_count) {
    return sync_changes(disk, file, 0, change_count);
}

int disk_sync_write(struct disk *disk, struct file *file, uint64_t change_number) {
    return sync_changes(disk, file, change_number, change_number);
}

/* ---- Catastrophes ---- */

/* Returns whether any of it stays. */
static bool lose_some(struct file *file, const struct write *write) {
    uint8_t *bytes = file->bytes + write->offset;
    uint64_t fate = write->is_doomed ? 0 : roll_between(0, 3);
    size_t kept = fate == 0 ? 0 : fate == 1 ? roll_between(0, write->size) : write->size;
    memcpy(bytes + kept, write->replaced + kept, write->size - kept);
    for (size_t at = 0, size; fate == 2 && at < write->size; at += size) {
        size = MIN(SECTOR_BYTES - (write->offset + at) % SECTOR_BYTES, write->size - at);
        if (roll_one_in(3))
            memcpy(bytes + at, write->replaced + at, size);
    }
    feats.writes_dropped += fate == 0;
    feats.writes_torn += fate == 1 || fate == 2;
    return kept > 0;
}

static void lose_writes(struct file *file) {
    bool later_one_stays = false;
    for (struct write *write; (write = LIST_LAST(&file->writes, struct write, entry)) != NULL;) {
        bool stays = lose_some(file, write);
        feats.writes_reordered += later_one_stays && !stays;
        later_one_stays |= stays;
        list_remove(&write->entry);
    }
    file->size = file->synced_size = roll_one_in(2) ? file->synced_size : file->size;
}

/* Filesystems journal their names, so those that are lost are the latest. */
void disk_lose_power(struct disk *disk) {
    for (struct renaming *last;
         (last = LIST_LAST(&disk->renamings, struct renaming, entry)) != NULL && !roll_one_in(4);) {
        for (size_t i = 0; i < COUNT_OF(last->names); i++)
            if (last->names[i] != NULL)
                last->names[i]->file = last->files[i];
        list_remove(&last->entry);
        trace("%s: the last move of a file is undone", disk->machine->id);
        feats.names_dropped++;
    }
    list_init(&disk->renamings);
    LIST_EACH (name, &disk->names, struct name, entry)
        if (name->file != NULL)
            lose_writes(name->file);
}

static struct name *roll_segment(const struct disk *disk) {
    struct name *chosen = NULL;
    uint64_t count = 0;
    LIST_EACH (name, &disk->names, struct name, entry)
        if (name->file != NULL && name->file->size > 0 && strstr(name->text, "segment") == name->text &&
            roll_one_in(++count))
            chosen = name;
    return chosen;
}

bool disk_flip_bit(struct disk *disk) {
    const struct name *name = roll_segment(disk);
    if (name != NULL)
        name->file->bytes[roll_magnitude(1, name->file->size) - 1] ^= (uint8_t)(1 << roll_between(0, 7));
    return name != NULL;
}

bool disk_lose_segment(struct disk *disk) {
    struct name *name = roll_segment(disk);
    if (name != NULL)
        name->file = NULL;
    return name != NULL;
}

void disk_copy(struct disk *to, const struct disk *from) {
    disk_init(to, to->machine);
    if (from == NULL)
        return;
    LIST_EACH (name, &from->names, struct name, entry) {
        if (name->file == NULL)
            continue;
        struct file *copy = make_name(to, name->text)->file = file_create();
        grow(copy, copy->synced_size = name->file->size);
        if (copy->size > 0)
            memcpy(copy->bytes, name->file->bytes, copy->size);
    }
}
