/*
 * What flowring_next() has pointed to lasts until the commit, even if it is kept. But a host that keeps every
 * flowfile need never commit, so a batch is also let go once most that were kept from it are settled.
 */
#pragma once

#include "transport/base/array.h"
#include "transport/batch/view.h"

/* The session's own. Zeroed is none. */
struct loans {
    ARRAY(struct loan *) all;
    size_t new_bytes; /* Since the last review. */
};

/* For one more flowfile of that batch. Returns NULL without memory. */
struct loan *loan_take(struct loans *loans, struct batch_view *view);

/* From any thread. The loan may be NULL. */
void loan_repay(struct loan *loan);

void loans_review(struct loans *loans);
void loans_end(struct loans *loans);
