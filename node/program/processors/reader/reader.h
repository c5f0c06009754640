/*
 * Reads the files that a source lists, each byte once. `tail` and `directory` differ in how they list.
 *
 *     a scan     the source shows every file that it finds                          watch.c
 *     matching   each file is given its row of the catalog, or is found to be new   match.c
 *     reading    what lies beyond each row's mark is put, and the mark moves        turns.c, read.c
 *
 * Content decides what a file is. Names, inodes and times only say where to look first, and no time of a file
 * is ever compared with a clock. Files change while they are looked at, so a verdict that could repeat or
 * skip data waits for a second look, and a read is checked on both sides. A file that cannot be read keeps
 * its row, and is tried again.
 */
#pragma once

#include "node/program/processors/reader/catalog.h"
#include "node/program/processors/records/splitter.h"

#include <sys/stat.h>

struct file_facts {
    dev_t device;
    struct file_identity identity;
    struct file_stamp stamp;
    uint64_t size;
    uint64_t born_ns; /* 0 if the filesystem does not say. */
    uint64_t modified_ns;
    uint64_t changed_ns;
    mode_t mode;
    bool has_name;
};

/* Like statx(). Returns false with errno set. */
bool facts_get(int directory, const char *path, int flags, struct file_facts *facts);

static inline bool facts_of_same_file(const struct file_facts *a, const struct file_facts *b) {
    return a->device == b->device && identity_equal(a->identity, b->identity);
}

/* What a scan says of a file. The texts are copied. */
struct sighting {
    const char *path;     /* What to open, and what messages call it. */
    const char *key;      /* The end of that, which is the same on every node. */
    const char *folder;   /* The attribute `path`, */
    const char *filename; /* and `filename`. */
    struct file_facts facts;
    bool is_link;

    uint64_t family;    /* A log and its rotated parts share the name of the first. 0 is any log. */
    bool is_part;       /* It is listed only as a rotated part, */
    bool is_elsewhere;  /* and its name does not say of which log. */
    size_t live_length; /* Of the log's own path, which begins `path`. */
};

/* A file that has been sighted. One that is finished is watched only by a source that follows. */
struct watched_file {
    uint64_t name;
    struct sighting seen;
    struct known_file *known; /* NULL while it is undecided. */
    int fd;                  /* Kept open if it can be, so that the file can be finished wherever it moves. */
    bool is_stray;           /* It is open, and no longer listed. */
    bool has_taken_live_row; /* It is a part, and holds what was last seen in a live file. */

    uint32_t scan;       /* The last that saw it. */
    uint32_t first_scan; /* Of this file under this name. */
    uint32_t new_scan;   /* The last in which it seemed to be new. */
    uint64_t first_ns;
    uint64_t steady_ns; /* Since when its stamp has been the same. */

    /* These last while the stamp does. */
    struct look {
        bool fits_row;
        bool is_drained; /* It has nothing for us before `due_ns`. */
        bool is_archive;
        bool has_head;
        bool was_double; /* Of a file that was open here and out of sight. */
        bool is_faulty;  /* It is damaged, or not in the source's format. */
        uint64_t due_ns;
        uint64_t size;         /* Of its content, once that has been measured. */
        struct file_mark head; /* As mark_take_head() gives it. */
    } look;

    /* These last for a scan. */
    struct doubt {
        bool is_unsure;  /* It could not be compared with a row. */
        bool has_zeros;  /* It differs from its row where it reads as NULs. */
        bool is_alike;   /* It begins as another file does. */
        bool is_double;  /* It holds what is being read from another. */
        bool holds_back; /* Later files of its family wait for it. */
    } doubt;

    struct read_hints {
        uint64_t aged_size; /* NULs before this have lasted, and are what was written. */
        uint64_t aging_size, aging_ns;
        uint64_t
            long_record_size; /* Its size when a record too long for the window was last found unfinished. */
        uint64_t stop_offset; /* The next stretch ends here, if it is beyond the mark. */
        bool goes_alone;      /* Its next stretch has a commit to itself. */
        bool skips_record;    /* Its next record is too large for any queue. */
        uint64_t refused_room, refused_ns;
    } hints;

    char texts[];
};

/* What a source says, in its first scan, of a file that has no row. */
struct first_look {
    enum { FIRST_READ, FIRST_SKIP, FIRST_FROM_END, FIRST_FROM_MARK } kind;
    struct file_mark mark;
};

struct reader;

struct reader_ops {
    /* Returns -1 with errno set, to ENOENT if the name now stands for something else. */
    int (*open)(struct reader *reader, const struct watched_file *file);

    /* The order of reading, for qsort() of pointers to watched files. It keeps a family together. */
    int (*compare)(const void *left, const void *right);

    struct first_look (*first_look)(struct reader *reader, struct watched_file *file);

    /* With `disposes`: is shown files whose commits are all safe. */
    bool (*dispose)(struct reader *reader, struct watched_file *const *files, size_t count);
};

struct staged_progress {
    struct watched_file *file;
    struct file_progress before;
};

struct reader {
    /* Set before reader_open(), by a source that leaves the rest zero. */
    const struct reader_ops *ops;
    struct processor *processor;
    bool follows;  /* Its files grow for ever. Otherwise each is whole once it has settled. */
    bool disposes; /* The source deletes or moves what is finished. */
    uint64_t settle_ns;
    uint64_t forget_ns;
    uint64_t selection;

    struct catalog catalog;
    bool is_first_look; /* With these keys. */
    uint16_t node;

    ARRAY(struct watched_file *) files; /* In the order of reading. */
    struct index by_name;               /* Without strays. */
    size_t spare_fd_count;
    uint32_t scan;
    bool saw_any; /* A scan that finds nothing may be of a mount point whose storage is away. */

    uint32_t failure_count; /* Since the scan began. A comparison during which it grows has shown nothing. */
    bool needs_scan;
    uint64_t due_ns;      /* When to read again, */
    uint64_t scan_due_ns; /* and to scan again, although nothing has changed. */

    struct index told; /* Of struct told. */
    unsigned told_count;

    ARRAY(struct staged_progress) staged; /* What the open commit has changed. */
    uint64_t staged_bytes;
    uint64_t commit_bytes;
    uint64_t commit_due_ns;

    struct failure refusal; /* Of the record that is being skipped. */
    struct splitter splitter;
};

#define FORGET_KEY(offset)                                                                                 \
    {                                                                                                      \
        "forget-after", KEY_PERIOD, offset, "7 days",                                                      \
            .example = "30d",                                                                              \
            .help = "A file that has been gone for this long, while others were there, is forgotten, and " \
                    "would be "                                                                            \
                    "read again if it came back."                                                          \
    }

/* As for catalog_load(). Close it even if it fails. */
bool reader_open(struct reader *reader, struct flowring_queue *queue, const struct record_format *format,
                 struct record_reader *earlier);
void reader_close(struct reader *reader);

uint64_t reader_name_of(const char *key);

void reader_begin_scan(struct reader *reader);
void reader_see(struct reader *reader, const struct sighting *sighting);

/* Without `is_complete`, a file that it has not seen may be there all the same. */
bool reader_end_scan(struct reader *reader, bool is_complete);

/* Between scans: takes note of a watched file's new facts, or NULL if it is gone. */
void reader_refresh(struct reader *reader, struct watched_file *file, const struct file_facts *facts);

/* Gives each file its turn, and starts to commit. `has_more` says whether to come back at once. */
bool reader_read(struct reader *reader, bool *has_more);

/* Whether the file is, as far as anyone can tell, exactly what was delivered, and nobody is writing to it. */
bool reader_has_delivered(struct reader *reader, struct watched_file *file);

/* For a file that the source has deleted or moved. */
void reader_forget(struct reader *reader, struct watched_file *file);

/* Posts a bulletin about a path, unless the same has been said of it in each scan since the last time. */
PRINTF_LIKE(3) void reader_tell(struct reader *reader, const char *path, const char *format, ...);

/* "cannot VERB PATH", and what errno means. */
void reader_tell_errno(struct reader *reader, const char *verb, const char *path);

/* ---- For the reader's own files ---- */

#define RETRY_NS SECOND_NS

/* So long may a part that cannot be read, or cannot be placed, keep the rest of its log waiting. */
#define HOLD_NS_MAX (10 * SECOND_NS)

/* Lends the file's content until file_close(). False leaves errno set, and has been dealt with. */
bool file_open(struct reader *reader, struct watched_file *file, struct content *content);
void file_close(struct reader *reader, struct watched_file *file, struct content *content);

/* Deals with errno after a read of it has failed. Returns false. */
bool file_note_failure(struct reader *reader, struct watched_file *file);

/* Whether it has stayed as it is for so long. If not, `due_ns` is brought forward to when it will have. */
bool file_is_steady(const struct watched_file *file, uint64_t duration_ns, uint64_t *due_ns);

/* Takes note of its head and of whether it is compressed, and with `measures` of its size too. */
bool file_probe(struct reader *reader, struct watched_file *file, bool measures);

static inline bool reader_splits_text(const struct reader *reader) {
    return split_is_text(reader->splitter.format->split);
}

void reader_tell_faulty(struct reader *reader, const struct watched_file *file);
void reader_tell_truncation(struct reader *reader, const char *path);

/* match.c */
void match_files(struct reader *reader, bool is_complete);
