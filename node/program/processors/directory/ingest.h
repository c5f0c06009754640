/* Turns files into flowfiles, commits them with the progress, and deletes them afterwards if told to. */
#pragma once

#include "node/program/processors/committer.h"
#include "node/program/processors/directory/entry.h"
#include "node/program/processors/directory/progress.h"

struct ingest {
    struct processor *processor;
    const struct directory_config *config;
    struct directory_progress progress;
    struct tree tree;     /* Open during a round. */
    struct table told;    /* The paths whose trouble has been reported. */
    size_t told_count;    /* In this round. */
    struct table refused; /* The versions of files for which the node had no room. */
    bool is_clogged;      /* Files were left because too many others could not be deleted. */

    struct committer committer;
    struct encoder state;
    uint64_t state_digest;     /* Of the last commit. */
    struct totals uncommitted; /* Counts files, not flowfiles. */
    uint64_t commit_bytes;     /* At which the next is due. */
    uint64_t commit_due_ns;
    struct encoder doomed; /* A record of each file to delete after the next commit. */

    char location[2 * PATH_MAX]; /* Of the file being read, for messages. */
    struct splitter splitter;
};

/* Loads the progress. `ingest` starts as zeros, and needs ingest_close() whatever the result. */
bool ingest_open(struct ingest *ingest, struct processor *processor, const struct directory_config *config);
void ingest_close(struct ingest *ingest);

/*
 * Puts the file unless it has changed since `ceiling_ns`. One that cannot be read or stored is reported and
 * noted as owed, which is no reason to return false.
 */
bool ingest_file(struct ingest *ingest, struct folder folder, const char *name, uint64_t ceiling_ns);

/* Whether this very version was delivered and only awaits deletion. */
bool ingest_has_delivered(struct ingest *ingest, struct version version, const struct entry *entry);

/* Call these only while the progress says exactly what has been put. */
bool ingest_commit_if_due(struct ingest *ingest);
bool ingest_commit(struct ingest *ingest);

/* Commits, deletes, commits that too, and waits. */
bool ingest_finish(struct ingest *ingest);

/* Both post a bulletin, once for as long as the trouble lasts. The second adds errno's meaning. */
void ingest_report_skipped(struct ingest *ingest, const char *folder, const char *name, const char *why);
void ingest_report_errno(struct ingest *ingest, const char *verb, const char *folder, const char *name);
