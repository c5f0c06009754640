/*
 * The file in a data directory that says which cluster it belongs to: where that meets, and the roster as
 * this node last heard it. It keeps the directory out of other clusters, and restores a roster that is lost.
 */
#pragma once

#include "node/library/cluster/roster.h"
#include "node/library/election/local_files.h"

/* Both are empty for a node that is alone or hosted. */
struct meeting_place {
    const char *servers; /* ZooKeeper's, or empty. */
    const char *path;    /* The root in ZooKeeper, or the cluster directory. */
};

/* Zeroed is unrecorded. */
struct cluster_record {
    enum {
        RECORD_NONE,
        RECORD_ENDED,    /* It was moved out of its cluster on purpose. */
        RECORD_INFERRED, /* It has a flow but no record, so it was in a cluster of 0.1.0. */
        RECORD_KEPT,
    } kind;
    struct roster roster;
    char place[160]; /* Where that cluster met, in words. */
    bool is_at_home; /* The node is told to meet where that cluster did. */
    bool may_move;   /* The move-from option names that cluster. */
};

/* Refuses ZooKeeper in place of a cluster directory, and the other way round, unless it may move. */
enum flowring_status cluster_record_read(struct cluster_record *record,
                                         const struct local_directory *directory,
                                         const struct meeting_place *place, const char *move_from,
                                         struct flowring_error *error);
void cluster_record_infer(struct cluster_record *record, const char *move_from);

void cluster_record_encode(struct encoder *out, const struct meeting_place *place,
                           const struct roster *roster, uint64_t now_ns);

/* Writing no bytes marks the record as ended. */
enum flowring_status cluster_record_write(const struct local_directory *directory,
                                          const struct encoder *bytes, struct flowring_error *error);

/* `found` says what is at `place` instead of the cluster `lineage`, as in "there is no cluster". */
enum flowring_status cluster_record_refuse(const struct cluster_record *record, uint64_t lineage,
                                           const struct meeting_place *place, const char *found,
                                           struct flowring_error *error);
