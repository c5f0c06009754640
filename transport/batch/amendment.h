/*
 * Makes a batch out of some of the flowfiles of another, with other attributes. An amendment says how, in a
 * few bytes, so the journal can keep that beside the place of the original, and write no content again.
 *
 * An amendment is a run of steps, each behind its length, and each makes a batch out of the one before. A
 * step is a run of `skip, count << 1 | has_changes, [changes]`. Changes hold until the next.
 */
#pragma once

#include "transport/batch/builder.h"
#include "transport/batch/view.h"

/* ---- Changes to attributes. A value with a NULL `data` removes one. ---- */

void changes_encode(struct encoder *out, const struct flowring_attribute *changes, size_t count);
bool changes_next(struct decoder *changes, struct flowring_attribute *change);
bool changes_find(struct flowring_slice changes, struct flowring_slice name, struct flowring_slice *value);

/* Finds an attribute as the changes leave it. */
bool changed_item_find(const struct batch_item *item, struct flowring_slice changes,
                       struct flowring_slice name, struct flowring_slice *value);

/* Encodes attributes as the changes leave them, and returns the bytes. With a NULL `at` it only counts. */
size_t changed_attributes_encode(uint8_t *at, struct flowring_slice attributes,
                                 struct flowring_slice changes);

/* ---- Copying ---- */

/* What a builder's last copy had, which the next need not repeat. Zeroed is nothing. */
struct copier {
    struct flowring_id next_id;
    struct flowring_slice common; /* Borrowed. Clear its `data` when the changes differ. */
};

/* The most that a copy takes. */
static inline size_t copy_bytes(const struct copier *copier, const struct batch_item *item,
                                struct flowring_slice changes) {
    return (copier->common.data == item->common.data ? 0 : item->common.size + changes.size) +
           item->attributes.size + item->content.size + ITEM_OVERHEAD_BYTES;
}

/*
 * Reserve first. The flowfile keeps its id, and what the changes set joins its common attributes. What is
 * written depends on no address, so a step makes the same bytes wherever its original lies.
 */
void builder_add_copy(struct batch_builder *builder, struct copier *copier, const struct batch_item *item,
                      struct flowring_slice changes);

/*
 * Copies an intact batch with the flowfiles that the bits name left empty, so that the others keep their
 * indexes. NULL without memory.
 */
struct buffer *batch_thin(struct buffer *batch, const uint64_t *unwanted);

/* ---- Steps ---- */

/* Zeroed is empty. */
struct step {
    struct encoder runs;
    uint32_t end; /* The index after its last flowfile. */

    /* The run that is still growing. */
    uint32_t skip_count;
    uint32_t count;
    bool has_changes;
    struct encoder changes;
};

/* Returns whether the changes may differ from the last. A step whose indexes do not grow is of no use. */
bool step_add(struct step *step, uint32_t index, struct flowring_slice changes);

/* Empties the step into an amendment of one step, which is the caller's. NULL without memory. */
struct buffer *step_seal(struct step *step, struct buffer_pool *pool);
void step_clear(struct step *step);
void step_fini(struct step *step);

/* Replaces an intact batch. Returns FLOWRING_OK, FLOWRING_NO_MEMORY or FLOWRING_DAMAGED. */
enum flowring_status batch_amend(struct buffer **batch, struct flowring_slice amendment);
