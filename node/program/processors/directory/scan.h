/* One round: a walk through the tree that takes in every file that is due. See progress.h. */
#pragma once

#include "node/program/processors/directory/ingest.h"

/* What a round learnt about when the next is worthwhile. */
struct scan_summary {
    struct encoder folders; /* A record of each folder's path and change time. */
    uint64_t ripe_ns;       /* When a file that was too fresh will have settled, by the wall clock. */
    uint64_t cost_ns;       /* The processor time that listing took. */
};

bool scan(struct ingest *ingest, struct scan_summary *summary);

/* Whether a name has come or gone in any folder since the round. It looks at no file. */
bool folders_have_changed(const struct scan_summary *summary, const char *root);
