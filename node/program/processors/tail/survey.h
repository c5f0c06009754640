/* Works out which of a log's files is which, after a start or a rotation. */
#pragma once

#include "node/program/processors/directory/table.h"
#include "node/program/processors/tail/listing.h"
#include "node/program/processors/tail/position.h"
#include "node/program/processors/tail/tail.h"

struct surveyor {
    /* Set by the caller, who leaves the rest zero. */
    struct processor *processor;
    const struct tail_config *config;
    struct position *position;

    struct listing_stamp stamp; /* Of the last survey. */
    bool has_surveyed;
    bool told_unreadable;
    struct table told_skipped; /* By name. The caller clears it. */
};

enum survey_result {
    SURVEY_DONE,     /* The position has today's files, each with its mark. */
    SURVEY_UNSTEADY, /* Files moved meanwhile. The position is as it was. */
    SURVEY_FAILED,
};

enum survey_result survey(struct surveyor *surveyor);
