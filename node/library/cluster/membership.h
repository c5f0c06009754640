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
struct membership_file {
    enum {
        MEMBERSHIP_UNRECORDED,
        MEMBERSHIP_ENDED,    /* It was moved out of its cluster on purpose. */
        MEMBERSHIP_INFERRED, /* It has a flow but no record, so it was in a cluster of 0.1.0. */
        MEMBERSHIP_RECORDED,
    } kind;
    struct roster roster;
    char place[160]; /* In words. */
    bool is_at_home; /* The node is told to meet where that cluster did, */
    bool may_move;   /* or move-from names that cluster. */
};

/* Refuses ZooKeeper in place of a cluster directory, and the other way round, unless it may move. */
enum flowring_status membership_read(struct membership_file *membership,
                                     const struct local_directory *directory,
                                     const struct meeting_place *place, const char *move_from,
                                     struct flowring_error *error);
void membership_infer(struct membership_file *membership, const char *move_from);
void membership_fini(struct membership_file *membership);

void membership_encode(struct encoder *out, const struct meeting_place *place, const struct roster *roster,
                       uint64_t now_ns);

/* No bytes end it. */
enum flowring_status membership_write(const struct local_directory *directory, const struct encoder *bytes,
                                      struct flowring_error *error);

/* `found` says what is at `place` instead of the cluster `lineage`, as in "there is no cluster". */
enum flowring_status membership_refuse(const struct membership_file *membership, uint64_t lineage,
                                       const struct meeting_place *place, const char *found,
                                       struct flowring_error *error);
