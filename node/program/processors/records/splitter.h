/*
 * Turns a stream of bytes into flowfiles, in bounded memory. The caller reads straight into the splitter's
 * window. A flowfile that fits the window is put whole; a longer one is streamed through it, and patterns
 * see only its first window.
 *
 * Offsets are in the input's own bytes, before any change of encoding. The caller may stop at any byte, and
 * gets the same records if it begins again at `split_offset`. After a failure it must begin again. Between
 * calls the splitter holds nothing that needs freeing.
 *
 *     splitter.c   the calls below, and packages
 *     lines.c      finds lines in any encoding, and joins them into records
 *     put.c        hands records to the session
 */
#pragma once

#include "node/program/processors/package/reader.h"
#include "node/program/processors/records/content.h"
#include "node/program/processors/records/format.h"

#include <limits.h>

enum { SPLITTER_WINDOW_BYTES = 1024 * 1024, SPLITTER_COMMON_MAX = 8, CSV_HEADER_BYTES_MAX = 64 * 1024 };

/* What is wrong with a record that goes on all the same. */
enum flaw { FLAW_PATTERN, FLAW_ENCODING, FLAW_QUOTE, FLAW_COUNT };

struct flaw_tally {
    uint64_t count;
    uint64_t reported_count;
    uint64_t quiet_until_ns;
};

/* What the splitters of one processor share, if it has several threads. */
struct splitter_group {
    pthread_mutex_t lock; /* Over the format's patterns too. */
    struct flaw_tally flaws[FLAW_COUNT];
};

/* Takes the place of the processor's session and failure, for a splitter on another thread. */
struct splitter_guest {
    struct splitter_group *group;
    struct flowring_session *session;
    int timeout_ms; /* For each put, which is not tried again. */
    enum flowring_status
        status; /* Of a call on the session that failed. Any other failure is in `failure`. */
    struct failure failure;
};

enum csv_quoting { CSV_FIELD_START, CSV_UNQUOTED, CSV_QUOTED, CSV_AFTER_QUOTE };

/* How one input is written. A code is one character's bytes, as they lie in memory. */
struct dialect {
    const struct encoding *encoding; /* NULL if bytes pass as they are. */
    size_t unit_size;
    char delimiter[DELIMITER_BYTES_MAX * ENCODING_UNIT_BYTES_MAX];
    size_t delimiter_size;
    bool ends_with_lf; /* So a CR before it is dropped. */
    uint32_t cr_code;
    uint32_t quote_code;
    uint32_t separator_codes[4];
    size_t separator_count;
};

enum scan_goal { GOAL_RECORDS, GOAL_HEADER, GOAL_LINE_END };

/* How far lines.c has come, in offsets of the input. */
struct line_scan {
    uint64_t record;  /* Where the record in hand begins. */
    uint64_t unput;   /* Where the part of it begins that is still to be put. */
    uint64_t line;    /* Where the line in hand begins. */
    uint64_t scanned; /* That line does not end before this. */

    uint64_t previous_end; /* Under record-start: of the line before, without its delimiter. */
    bool is_line_placed;   /* The line in hand is known to be part of the record in hand. */

    enum csv_quoting quoting; /* At `quoting_offset`. */
    uint64_t quoting_offset;
    uint64_t first_end; /* Of the first line of a record that has more, and where the second begins. */
    uint64_t second_line;
    uint64_t open_line; /* `line` and `scanned` as they were when a quote was last given up. */
    uint64_t open_scanned;

    bool awaits_mark;
    bool has_line_end;
    bool has_sep_line;
    bool has_header;
    enum scan_goal goal;
};

struct splitter {
    /* Set by the caller, who leaves the rest zero. */
    struct processor *processor;
    struct flowring_queue *queue;
    const struct record_format *format;
    struct splitter_guest *guest; /* NULL on the processor's own thread. */

    struct totals put;     /* The caller may set where this starts. */
    uint64_t split_offset; /* Where in the input the last complete record ends, with its line ending. */
    bool streaming;        /* A flowfile is half put, so the session cannot commit. */
    enum flowring_status refusal; /* See splitter_was_refused(). */
    bool skips_record; /* Set after splitter_begin(): the next record is passed over, which clears it. */
    bool is_misread;   /* The failure is that the input is not in this format. Nothing of it was put. */

    const char *input_name;
    struct flowring_session *session;
    struct failure *failure;
    int timeout_ms;
    struct flowring_attribute *common;
    struct flowring_attribute own_common[SPLITTER_COMMON_MAX];
    size_t common_count;
    struct flaw_tally flaws[FLAW_COUNT];
    struct dialect dialect;
    struct line_scan scan;
    struct text_decoder decoder;
    uint64_t window_offset;
    size_t filled;
    char window[SPLITTER_WINDOW_BYTES];
    char names[2][PATH_MAX]; /* The common attributes, which must be set again with a CSV header. */
    union {
        struct package_reader package;
        char decoded[SPLITTER_WINDOW_BYTES];
    };
};

/* Begins an input, which the caller reads from `offset`. `name` is for messages, and is borrowed. */
bool splitter_begin(struct splitter *splitter, const char *name, const char *path_attribute,
                    const char *filename_attribute, uint64_t offset);

/* May follow that, for an input that begins amid other text, where a byte order mark means nothing. */
static inline void splitter_ignore_mark(struct splitter *splitter) {
    splitter->scan.awaits_mark &= splitter->format->encoding.unit_size > 1;
}

/* Replaces the two attributes that splitter_begin() has set. It borrows the names and values. */
enum flowring_status splitter_set_common(struct splitter *splitter, const struct flowring_attribute *common,
                                         size_t count);

/* Likewise for any number. It borrows the array too, which must have room for one more. */
enum flowring_status splitter_lend_common(struct splitter *splitter, struct flowring_attribute *common,
                                          size_t count);

/*
 * Must follow splitter_begin() at an offset above 0, and may at 0. It reads the byte order mark, which
 * `content` usually has at hand, and the CSV header.
 */
bool splitter_resume(struct splitter *splitter, struct content *content);

/* Like record_format_zeros_max(), but heeds the input's byte order mark. Call splitter_resume() first. */
size_t splitter_zeros_max(const struct splitter *splitter);

/* Where to read to. There is always room. */
char *splitter_room(struct splitter *splitter, size_t *size);

/* Puts what these `size` new bytes complete. */
bool splitter_advance(struct splitter *splitter, size_t size);

/* Whether bytes were fed beyond `split_offset`. */
static inline bool splitter_has_pending(const struct splitter *splitter) {
    return splitter->window_offset + splitter->filled > splitter->split_offset;
}

/*
 * For an input that has paused for long. Under record-start, it puts the record in hand if that ends with a
 * whole line. It finds an input misread that so far has only CRs for line ends, which an LF may yet cure.
 */
bool splitter_flush(struct splitter *splitter);

/* Puts what is left when the input ends. */
bool splitter_end(struct splitter *splitter);

/*
 * Finds the end of the last whole line at or before `size`, which is 0 if there is none, and `size` if the
 * format has no lines. It needs no splitter_begin(), and ends the input that was under way.
 */
bool splitter_last_boundary(struct splitter *splitter, struct content *content, uint64_t size,
                            uint64_t *offset);

/* Fails if an input is misread by its first line. It likewise stands alone, and uses no session. */
bool splitter_probe(struct splitter *splitter, const char *name, struct content *content);

/* How much input to put in one commit, so that even a small disk holds several. */
uint64_t splitter_commit_bytes(const struct splitter *splitter);

/*
 * Whether the input has failed since the node has no room for its commit, which must be rolled back.
 * `refusal` is then FLOWRING_TOO_LARGE, or FLOWRING_SYSTEM if it may fit later.
 */
static inline bool splitter_was_refused(const struct splitter *splitter) {
    return splitter->refusal != FLOWRING_OK;
}

/* Flaws are reported at most once a minute. This tells of those that have come since, when work ends. */
void splitter_report_flaws(struct splitter *splitter);
