/* The directory that a sink writes into, and what can be seen of the files there. */
#pragma once

#include "node/program/base/files.h"
#include "node/program/processors/sink.h"
#include "node/program/processors/write/write.h"

struct file_status {
    uint64_t identity; /* It goes with the file through renames and reboots. */
    uint64_t length;
    uint64_t modified_ns;
    uint32_t link_count;
    uint16_t mode;
};

/* Follows no link. An empty name means `directory` itself, which may then be any file. Sets errno. */
bool look_at(int directory, const char *name, struct file_status *seen);

struct output_dir {
    const struct processor_host *host;
    const char *path;
    bool creates;

    int fd;
    bool is_missing;
    struct failure unreachable; /* Why `fd` is -1. */
};

/* Opens and locks the config's directory, and runs the sink on the config's queue. Close it afterwards. */
void output_dir_run_sink(struct output_dir *directory, struct sink *sink, struct processor *processor,
                         const struct write_config *config);

/* Opens whatever its path leads to by now. */
bool output_dir_reopen(struct output_dir *directory, struct failure *failure);
void output_dir_close(struct output_dir *directory);

/* Whether its path still leads to the one that is open. */
bool output_dir_is_in_place(const struct output_dir *directory);

/*
 * Looks for a plain file that was renamed, in the directory's tree and then in those of so many of its
 * ancestors, and opens it for writing. The search is bounded, so -1 does not prove that the file is gone.
 */
int output_dir_search(const struct output_dir *directory, uint64_t identity, int ancestor_count);

/* photo.jpg, photo.2.jpg, photo.3.jpg and so on, or with a `tag`, photo.TAG.jpg and photo.TAG.2.jpg. */
struct entry_name numbered_name(const struct entry_name *wanted, const char *tag, int number);

/* A short name of letters, digits and a digest, for one that the filesystem refuses. */
struct entry_name portable_name(const struct entry_name *wanted);

/* Whether that errno is how filesystems refuse a name for its length or its characters. */
bool is_name_refused(int cause);

/* app.log.20250131T235959.123456Z, so that names sort by time. */
struct entry_name stamped_name(const char *name, uint64_t time_ns);
