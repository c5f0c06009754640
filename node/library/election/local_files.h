/* The files of a cluster directory, and flows in a data directory: small, checksummed, and replaced whole. */
#pragma once

#include "transport/base/codec.h"
#include "transport/base/error.h"

struct local_directory {
    const char *path;
    int fd;
};

struct local_name {
    char text[64];
};

/* A name made of users' text could be too long, or a path, so it is a hash of that text. */
struct local_name local_name_for(const char *prefix, const char *text);

/* A missing file reads as empty. `content` borrows from `storage`. */
enum flowring_status local_file_read(const struct local_directory *directory, const char *name,
                                     struct encoder *storage, struct flowring_slice *content,
                                     struct flowring_error *error);

/* Only the holder of the lock that guards the file may call this. It uses the reserve, and renews it. */
enum flowring_status local_file_replace(const struct local_directory *directory, const char *name,
                                        const struct encoder *content, bool sync,
                                        struct flowring_error *error);
