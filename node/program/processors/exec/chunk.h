/* The flowfiles that one run of a command is fed, and what the command and its output are told of them. */
#pragma once

#include "node/program/processors/processor.h"
#include "transport/base/array.h"
#include "transport/base/codec.h"

#define DUPLICATE_VARIABLE "FLOWRING_POSSIBLE_DUPLICATE"

/* Zeroed is empty. */
struct chunk {
    size_t count;
    struct flowring_id first_id;
    uint32_t marks; /* Of any of them. */

    /* The content is these three in a row, and feeding uses them up. */
    struct encoder gathered;
    const struct flowring_flowfile *large; /* The last, if it comes in pieces. */
    bool lacks_lf;

    /* What all have alike. `filename` and `path` come first, even if empty, and there is room for one more.
     */
    ARRAY(struct flowring_attribute) shared;
    struct encoder first_attributes; /* They point into this. */
    struct flowring_slice csv_header;

    struct encoder
        entries; /* For each: its uuid, size, marks, and attributes unless those are the last one's. */
    struct encoder attributes;
    struct encoder last_attributes;
    bool has_failed; /* For lack of memory. */

    struct decoder undescribed;
    struct flowring_slice described_attributes;
    struct encoder description;
};

enum { CHUNK_FILENAME, CHUNK_PATH };

void chunk_clear(struct chunk *chunk);
void chunk_fini(struct chunk *chunk);

/* For a source, which is fed nothing, but names its output. */
void chunk_name(struct chunk *chunk, const char *filename, const char *path);

/* Whether it is of the same file as the others. */
bool chunk_admits(const struct chunk *chunk, const struct flowring_flowfile *flowfile);

/* Returns whether there is room for more. */
bool chunk_add(struct chunk *chunk, const struct flowring_flowfile *flowfile, bool is_line);

uint64_t chunk_content_bytes(const struct chunk *chunk);

/* These give the next piece, and at the end an empty one: of the content, and of a line of JSON for each. */
bool chunk_feed(struct chunk *chunk, struct processor *processor, struct flowring_slice *piece);
bool chunk_describe(struct chunk *chunk, struct flowring_slice *piece);

/* Appends NAME=VALUE, terminated, for each variable. */
void chunk_add_variables(const struct chunk *chunk, struct encoder *variables);
void add_variable(struct encoder *variables, const char *name, struct flowring_slice value);
