/*
 * The journal's hold on its data directory: no other process has it, and the next start would find it.
 *
 * A descriptor outlives its name, so writes go on succeeding after the directory or a segment is deleted,
 * renamed, replaced or mounted over. Each write therefore carries the segment's whole path, which the back
 * end checks. If that fails, nothing more becomes durable, and the node saves what it can and stops.
 */
#pragma once

#include "transport/io/io.h"
#include "transport/journal/damage.h"

struct custody {
    int lock;
    char directory[PATH_MAX]; /* Absolute, since the host may change its working directory. */
    char segment[PATH_MAX + sizeof(struct file_name)]; /* The one being written. */
    struct io_request patrol;                          /* The same check, for an idle journal. */
    uint64_t patrol_ns;
    bool is_in_doubt;
    uint64_t verdict_ns;
};
