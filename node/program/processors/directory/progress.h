/*
 * What has been delivered from a directory, in a size that does not grow with the number of files.
 *
 * Files that are kept are told apart by their change time, which a move sets and no program can set back.
 * A round takes the files that changed after their folder's watermark and up to the round's ceiling, in the
 * order of their paths. So the ceiling and the last path say how far it has come, however many files share
 * a time. A file that changes meanwhile rises above the ceiling, into the next round. Each folder has a
 * watermark of its own because moving a folder in does not change the files in it.
 *
 * Files that are deleted need none of that: whatever is there is due, unless it is listed as delivered.
 */
#pragma once

#include "node/program/processors/directory/directory.h"
#include "node/program/processors/directory/table.h"

#include <limits.h>

/* At 24, 24 and 16 bytes a row, these fit a state's value together. */
enum { FOLDERS_MAX = 14000, OWED_MAX = 4096, DELIVERED_MAX = 4096 };

enum { FOLDER_WATERMARK, FOLDER_BIRTH_TIME };
enum { OWED_OFFSET, OWED_FINGERPRINT };
enum { DELIVERED_CHANGE_TIME };

struct round {
    uint64_t ceiling_ns; /* 0 between rounds. */
    uint64_t newest_ns;  /* The latest change time that it has covered. */
    bool has_untracked;  /* It met a folder for which the table had no room. */
    char folder[PATH_MAX];
    char name[NAME_MAX + 1]; /* The last file dealt with in `folder`. Empty before the round's first. */
};

struct directory_progress {
    struct round round;
    uint64_t untracked_watermark_ns; /* For a folder that is not in the table. 0 while all have fitted. */
    struct table folders;
    struct table owed;      /* Files that could not be read, or of which only a part is delivered. */
    struct table delivered; /* Files that are yet to be deleted. */
};

/* Returns false if the record is damaged. One that is missing, or is of another path, is empty. */
bool progress_decode(struct directory_progress *progress, const struct directory_config *config,
                     struct record_reader *saved);
void progress_encode(const struct directory_progress *progress, const struct directory_config *config,
                     struct encoder *state);
void progress_free(struct directory_progress *progress);
