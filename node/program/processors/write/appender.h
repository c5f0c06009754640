/* The files that a sink appends records to: appender.c keeps them, and append_recovery.c recovers them. */
#pragma once

#include "node/program/processors/write/output_dir.h"

/* Released files stay known, to notice tampering, until newer ones need the room. */
enum { KNOWN_FILES_MAX = 256 };

/* Whether the sink had a file open, and so may have written past its committed length. Values are stored. */
enum file_claim {
    CLAIM_NONE,
    CLAIM_WITHOUT_INTENT, /* Left by release 0.1.0, which committed no digests before a write. */
    CLAIM_WITH_INTENT,
};

struct output_file {
    /* The committed part. */
    struct entry_name name;
    uint64_t identity;
    uint64_t length;
    uint64_t fingerprint;
    enum file_claim claim;
    uint64_t begun_ns;    /* By the wall clock. 0 unless it will roll. */
    uint64_t finished_ns; /* Gives its final name. 0 until it is due to be renamed. */

    int fd;
    uint64_t last_chunk; /* The number of the last one that had lines for it. */
    struct encoder unwritten;
    uint64_t written_length;
    uint64_t appended_size; /* In this chunk. */
    bool is_disturbed;      /* A write of this chunk did not land where its intent said. */
    bool was_unnamed;       /* A write of this chunk ended after the file had lost its name. */
};

struct appender {
    struct sink sink;
    const struct write_config *config;
    struct failure *failure;
    struct output_dir directory;
    bool sync;

    struct output_file outputs[KNOWN_FILES_MAX];
    size_t output_count;
    struct output_file *current; /* Where the last line of this chunk went, */
    struct encoder filename;     /* and the attribute that led there. */
    uint64_t chunk_number;
    bool has_flushed;     /* Some of this chunk is written. */
    uint64_t chunk_bytes; /* As they will be in the files. */
};

/* Opens the file for that attribute, and makes it `current`. */
bool appender_switch(struct appender *writer, struct flowring_slice filename);

/* Commits the intent to write what is unwritten, and writes it. */
bool appender_flush(struct appender *writer);

/* Ends a chunk whose lines are all written, and adds the lengths to commit to `state`. */
bool appender_settle(struct appender *writer, struct encoder *state);

/* The functions of its struct sink_type. */
bool appender_recover(struct sink *sink, struct record_reader *saved);
bool appender_publish(struct sink *sink);
bool appender_hurry(struct sink *sink);
int appender_due_in_ms(struct sink *sink);

/* Commits the outputs as they are, with the sink's `notice`. */
bool appender_commit(struct appender *writer);

/* Replaces the outputs by those of a saved state, and closes none. */
bool appender_load(struct appender *writer, struct record_reader *saved);
