/* Works out which of a log's files is which, after a start or a rotation. */
#pragma once

#include "node/program/processors/directory/table.h"
#include "node/program/processors/tail/listing.h"
#include "node/program/processors/tail/position.h"
#include "node/program/processors/tail/tail.h"

struct reconciler {
    /* Set by the caller, who leaves the rest zero. */
    struct processor *processor;
    const struct tail_config *config;
    struct tail_position *position;

    struct listing_stamp stamp; /* Of the last reconciliation. */
    bool has_run;
    bool told_unreadable;
    struct table told_skipped; /* By name. The caller clears it. */
};

enum reconcile_result {
    RECONCILE_DONE,     /* The position has today's files, each with its mark. */
    RECONCILE_UNSTEADY, /* Files moved meanwhile. The position is as it was. */
    RECONCILE_FAILED,
};

enum reconcile_result reconcile(struct reconciler *reconciler);
