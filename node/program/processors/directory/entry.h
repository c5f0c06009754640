/* What a name in the directory stands for. */
#pragma once

#include "node/program/processors/tree.h"

struct folder {
    int fd;
    const char *path; /* From the root, with a slash at its end. Empty for the root. */
};

enum entry_kind {
    ENTRY_FILE,
    ENTRY_FOLDER,
    ENTRY_BROKEN_LINK,
    ENTRY_OUTSIDE_LINK,
    ENTRY_FOLDER_LINK,
    ENTRY_SPECIAL,
    ENTRY_PRIVATE,
};

struct entry {
    enum entry_kind kind;
    bool is_link;
    struct stat status;  /* Of a link's target. */
    uint64_t changed_ns; /* The later of a link's and its target's. */
};

/* Returns false with errno set. */
bool entry_look_up(const struct tree *tree, struct folder folder, const char *name, struct entry *entry);

/* Returns -1 with errno set, to ENOENT if it is plain that the name now stands for something else. */
int entry_open(const struct tree *tree, struct folder folder, const char *name, const struct entry *entry);

/* Completes "skipping NAME, which is" for an entry that is neither a file nor a folder. */
const char *entry_refusal(const struct entry *entry);

/* Whether an open file is still exactly what the entry saw. */
bool entry_still_holds(const struct entry *entry, const struct stat *now);

/* Names one version of a file in a way that all machines agree on. */
struct version {
    uint64_t key;        /* Of its path, size and modification time. */
    uint64_t changed_ns; /* 0 if it has other names, since deleting one of those changes it. */
};

struct version entry_version(const struct entry *entry, const char *folder, const char *name);

/* The latest that a file system with this time's precision may have meant by it. */
uint64_t change_time_ns(const struct stat *status);
