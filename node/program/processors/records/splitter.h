/*
 * Turns a stream of bytes into flowfiles, in bounded memory. The caller reads straight into the splitter's
 * window. A flowfile that fits the window is put whole; a longer one is streamed through it, and patterns
 * see only its first window.
 */
#pragma once

#include "node/program/processors/package/reader.h"
#include "node/program/processors/processor.h"
#include "node/program/processors/records/extract.h"

enum split { SPLIT_LINES, SPLIT_FILES, SPLIT_PACKAGE };

#define SPLIT_CHOICES CHOICES("lines", "files", "flowfile-v3")

enum { SPLITTER_WINDOW_BYTES = 1024 * 1024 };

struct splitter {
    /* Set by the caller, who leaves the rest zero. */
    struct processor *processor;
    struct flowring_queue *queue;
    enum split split;
    struct extractor *extractor;

    struct totals put;     /* The caller may set where this starts. */
    uint64_t split_offset; /* Where in the input the last complete flowfile ends, with its line ending. */
    bool streaming;        /* A flowfile is half put, so the session cannot commit. */
    enum flowring_status refusal; /* See splitter_was_refused(). */

    const char *input_name;
    uint64_t window_offset;
    size_t filled;
    char window[SPLITTER_WINDOW_BYTES];
    struct package_reader package;
};

/* Begins an input, which the caller reads from `offset`. `name` is for messages, and is borrowed. */
bool splitter_begin(struct splitter *splitter, const char *name, const char *path_attribute,
                    const char *filename_attribute, uint64_t offset);

/* Where to read to. There is always room. */
char *splitter_room(struct splitter *splitter, size_t *size);

/* Puts what these `size` new bytes complete. */
bool splitter_advance(struct splitter *splitter, size_t size);

/* How much input to put in one commit, so that even a small disk holds several. */
uint64_t splitter_commit_bytes(const struct splitter *splitter);

/*
 * Whether the input has failed since the node has no room for its commit, which must be rolled back.
 * `refusal` is then FLOWRING_TOO_LARGE, or FLOWRING_SYSTEM if it may fit later.
 */
static inline bool splitter_was_refused(const struct splitter *splitter) {
    return splitter->refusal != FLOWRING_OK;
}

/* Puts what is left when the input ends. */
bool splitter_end(struct splitter *splitter);
