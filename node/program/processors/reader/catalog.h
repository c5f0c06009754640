/*
 * What a source remembers of each file. It commits together with the flowfiles, and so moves with the
 * primary.
 *
 * The processor's own state key holds the head: a list of pages, and the rows that have changed since the
 * last page was written. Pages are further keys, each written once and before the head that lists it.
 *
 *     page 0 [rows]   page 1 [rows]   page 2 [rows]   head [0 1 2 | rows]      a later row replaces an
 * earlier one
 *
 * So a commit writes little more than what changed, and a crash at any point leaves the last head whole. When
 * most of what the pages hold has been replaced, all rows are written to fresh ones.
 */
#pragma once

#include "node/program/processors/committer.h"
#include "node/program/processors/reader/mark.h"
#include "transport/base/array.h"
#include "transport/base/index.h"
#include "transport/base/list.h"

enum { FILES_MAX = 1500000 };

#define DAMAGED_POSITION "its saved position is damaged; rename the processor to start anew"

/* The values are stored. */
enum file_flag {
    FILE_FINISHED = 1,  /* It was read to its end, when it had the stamp. */
    FILE_LIVE = 2,      /* It was last seen under a name that a writer uses, so rotation may yet move it. */
    FILE_DISPLACED = 4, /* Another file has taken its name. */
    FILE_HISTORY = 8,   /* It is from before the source's time, so what follows the mark counts as read. */
    FILE_COPY = 16,     /* It only repeats what was read from another file. */
    FILE_MID_LINE = 32, /* Its last line was delivered without a line end. */
    FILE_ROTATED = 64,  /* It was seen to move from a log's name to a part's, although a glob matches both. */
};

/* Hashes that change when a file does. They save a look at its content, and say nothing of its age. */
struct file_stamp {
    uint32_t written; /* Of its size and modification time, which a rename keeps. */
    uint32_t changed; /* Of its change time. */
};

static inline bool stamp_equal(struct file_stamp a, struct file_stamp b) {
    return a.written == b.written && a.changed == b.changed;
}

/* This is only evidence: another machine may see other numbers, and inodes are soon reused. */
struct file_identity {
    uint64_t inode;
    uint32_t birth; /* A hash of its birth time, or 0 if the filesystem has none. */
};

static inline bool identity_equal(struct file_identity a, struct file_identity b) {
    return a.inode == b.inode && (a.birth == b.birth || a.birth == 0 || b.birth == 0);
}

struct file_progress {
    struct file_mark mark;
    uint64_t size;   /* The most that it was seen to hold. */
    uint64_t digest; /* Of all before the mark, where the fingerprint leaves some out. 0 if unknown. */
    struct file_stamp stamp;
    unsigned flags;
    uint16_t node; /* A hash of the id of the node that read it last. */
};

struct known_file {
    uint64_t name; /* A hash of its path. */
    struct file_progress progress;
    struct file_identity identity;
    uint32_t absent_minute; /* Since 1970: when it went missing. 0 while it is there. */
    char *path;             /* Only while some of it is unread, for the bulletin if that is lost. */

    /* These are not stored. */
    uint64_t id;       /* 0 until it is first saved. */
    struct list entry; /* Among the changed, or the others. */
    struct known_file *next_of_name;
    bool is_on_page;
    bool was_seen;       /* By this run. */
    bool was_copied;     /* Its file is gone, and a copy that has its own row accounts for that. */
    uint32_t claim_scan; /* The last scan that found its file. */
    uint32_t doubt_scan; /* The last that kept it for a file which could not be read. */
    uint32_t name_scan;  /* The last that found any file under its name. */
    uint64_t missed_ns;  /* Since when this run has looked for it in vain, or 0. */
};

static inline bool known_is_finished(const struct known_file *known, struct file_stamp stamp) {
    return (known->progress.flags & FILE_FINISHED) && stamp_equal(known->progress.stamp, stamp);
}

/* Keeps `path` up to date. */
void known_note_unread(struct known_file *known, const char *path);

struct catalog_page {
    uint64_t slot;   /* Names its key, and is used again. */
    uint64_t serial; /* Is never used again. */
};

struct catalog {
    struct committer committer;
    bool keeps_every_head; /* Otherwise only the longest is stored. */

    bool is_new;        /* Nothing has been committed in this format. */
    uint64_t selection; /* A hash of the keys that choose the files. */
    bool has_gap;       /* A page was lost, so files may be read again. */

    size_t count;
    struct index by_name; /* The first of each name. Displaced files are left out. */
    struct list changed;  /* Since the last page was written. */
    struct list unchanged;
    ARRAY(uint64_t) removed; /* The ids of rows that a page still has. */
    bool needs_commit;
    bool lacks_memory;

    uint64_t last_id; /* Of a row or a page. */
    ARRAY(struct catalog_page) pages;
    uint64_t paged_count; /* Of the rows on them, replaced ones included. */
    uint64_t paged_bytes;
    struct flowring_session *page_session;
    struct encoder head, page;
};

void catalog_init(struct catalog *catalog, struct processor *processor);
void catalog_fini(struct catalog *catalog);

/* NULL without memory, which fails the next commit. The row is not stored until it is saved. */
struct known_file *catalog_add(struct catalog *catalog, uint64_t name);
void catalog_remove(struct catalog *catalog, struct known_file *known);

/* Has the next commit store the row as it then is. */
void catalog_save(struct catalog *catalog, struct known_file *known);

/* Both save it. */
void catalog_rename(struct catalog *catalog, struct known_file *known, uint64_t name);
void catalog_displace(struct catalog *catalog, struct known_file *known);

/* The others of that name follow by `next_of_name`. There are several where each host has its own file. */
static inline struct known_file *catalog_find(const struct catalog *catalog, uint64_t name) {
    return index_find(&catalog->by_name, &name, by_number);
}

/* Starts from NULL. Fetch the next row before saving or removing one. A saved one may come twice. */
struct known_file *catalog_next(const struct catalog *catalog, const struct known_file *known);

/* ---- catalog_state.c ---- */

/* `earlier` gets a position that release 0.1.0 stored, without its format, or else no data. */
bool catalog_load(struct catalog *catalog, struct record_reader *earlier);

/* Starts to commit what was put, together with the rows that were saved. */
bool catalog_commit(struct catalog *catalog);

/* For catalog_state.c: enters a row that it has filled in. */
void catalog_enter(struct catalog *catalog, struct known_file *known);
