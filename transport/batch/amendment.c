#include "transport/batch/amendment.h"

#include "transport/base/bits.h"

/* ---- Changes: a name behind its length, then 0 to remove it, or a value behind its length plus 1 ---- */

void changes_encode(struct encoder *out, const struct flowring_attribute *changes, size_t count) {
    for (const struct flowring_attribute *change = changes; count-- > 0; change++) {
        size_t size = change->value.data != NULL ? change->value.size : 0;
        encode_slice(out, change->name);
        encode_number(out, size + (change->value.data != NULL));
        encode_raw(out, change->value.data, size);
    }
}

bool changes_next(struct decoder *changes, struct flowring_attribute *change) {
    if (changes->left == 0)
        return false;
    change->name = decode_slice(changes);
    uint64_t size = decode_number(changes);
    change->value = size > 0 ? decode_raw(changes, size - 1) : (struct flowring_slice){NULL, 0};
    return !changes->failed;
}

bool changes_find(struct flowring_slice changes, struct flowring_slice name, struct flowring_slice *value) {
    struct flowring_attribute change;
    for (struct decoder rest = decoder_of(changes); changes_next(&rest, &change);) {
        if (slice_equal(change.name, name)) {
            *value = change.value;
            return true;
        }
    }
    return false;
}

bool changed_item_find(const struct batch_item *item, struct flowring_slice changes,
                       struct flowring_slice name, struct flowring_slice *value) {
    return changes_find(changes, name, value) ? value->data != NULL : item_find(item, name, value);
}

/* ---- Copying. The first two return how many bytes they encode, and with a NULL `at` only count. ---- */

static size_t encode_unchanged(uint8_t *at, struct flowring_slice attributes, struct flowring_slice changes) {
    struct flowring_attribute attribute;
    struct flowring_slice value;
    size_t bytes = 0;
    if (changes.size == 0) {
        if (at != NULL)
            bytes_copy_few(at, attributes);
        return attributes.size;
    }
    for (struct decoder rest = decoder_of(attributes); attributes_next(&rest, &attribute);) {
        if (changes_find(changes, attribute.name, &value))
            continue;
        if (at != NULL)
            attributes_encode(at + bytes, &attribute, 1);
        bytes += attributes_bytes(&attribute, 1);
    }
    return bytes;
}

static size_t encode_changed(uint8_t *at, struct flowring_slice changes) {
    struct flowring_attribute change;
    size_t bytes = 0;
    for (struct decoder rest = decoder_of(changes); changes_next(&rest, &change);) {
        if (change.value.data == NULL)
            continue;
        if (at != NULL)
            attributes_encode(at + bytes, &change, 1);
        bytes += attributes_bytes(&change, 1);
    }
    return bytes;
}

size_t changed_attributes_encode(uint8_t *at, struct flowring_slice attributes,
                                 struct flowring_slice changes) {
    size_t bytes = encode_unchanged(at, attributes, changes);
    return bytes + encode_changed(at != NULL ? at + bytes : NULL, changes);
}

static void add_common(struct batch_builder *builder, struct flowring_slice common,
                       struct flowring_slice changes) {
    size_t bytes = changed_attributes_encode(NULL, common, changes);
    uint8_t *at = number_encode(builder->at, bytes << 2 | ITEM_COMMON);
    builder_advance(builder, at + changed_attributes_encode(at, common, changes));
}

static bool has_common(const struct copier *copier, struct flowring_slice common) {
    return copier->common.data == common.data ||
           (copier->common.data != NULL && slice_equal(copier->common, common));
}

void builder_add_copy(struct batch_builder *builder, struct copier *copier, const struct batch_item *item,
                      struct flowring_slice changes) {
    bool is_first = builder->count == 0;
    if (is_first || !id_equal(copier->next_id, item->id))
        builder_add_id(builder, item->id);
    if (is_first || !has_common(copier, item->common))
        add_common(builder, item->common, changes);
    encode_unchanged(
        builder_add_flowfile(builder, encode_unchanged(NULL, item->attributes, changes), item->content),
        item->attributes, changes);
    *copier = (struct copier){{item->id.high, item->id.low + 1}, item->common};
}

struct buffer *batch_thin(struct buffer *batch, const uint64_t *unwanted) {
    const struct flowring_slice nothing = {"", 0};
    struct batch_builder builder = {0};
    struct copier copier = {.common = nothing};
    struct batch_view *view;
    if (view_open(batch, &view, NULL) != FLOWRING_OK)
        return NULL;
    struct batch_cursor cursor = view_seek(view, 0);
    for (struct batch_item item; builder.count < view->count;) {
        cursor_next(&cursor, &item);
        if (bits_find(unwanted, builder.count, builder.count + 1, true) == builder.count)
            item = (struct batch_item){copier.next_id, copier.common, nothing, nothing};
        if (!builder_reserve(&builder, batch->pool, copy_bytes(&copier, &item, nothing),
                             2 * builder_bytes(&builder)))
            break;
        builder_add_copy(&builder, &copier, &item, nothing);
    }
    struct buffer *thinned = builder.count == view->count ? builder_seal(&builder, BATCH_LZ4, 0) : NULL;
    builder_discard(&builder);
    view_release(view);
    return thinned;
}

/* ---- Writing a step ---- */

static void end_run(struct step *step) {
    if (step->count == 0)
        return;
    encode_number(&step->runs, step->skip_count);
    encode_number(&step->runs, (uint64_t)step->count << 1 | step->has_changes);
    if (step->has_changes)
        encode_slice(&step->runs, encoder_slice(&step->changes));
    step->count = 0;
}

bool step_add(struct step *step, uint32_t index, struct flowring_slice changes) {
    bool has_changes = !slice_equal(changes, encoder_slice(&step->changes));
    if (step->count == 0 || index != step->end || has_changes) {
        end_run(step);
        step->skip_count = index - step->end;
        step->has_changes = has_changes;
    }
    if (has_changes) {
        encode_raw(encoder_reset(&step->changes), changes.data, changes.size);
        step->runs.failed |= step->changes.failed;
    }
    step->count++;
    step->end = index + 1;
    return has_changes || step->runs.failed;
}

struct buffer *step_seal(struct step *step, struct buffer_pool *pool) {
    end_run(step);
    struct buffer *sealed =
        step->runs.failed ? NULL : buffer_create(pool, NUMBER_BYTES_MAX + step->runs.size);
    if (sealed != NULL)
        sealed->size =
            (size_t)(bytes_copy(number_encode(sealed->data, step->runs.size), encoder_slice(&step->runs)) -
                     sealed->data);
    step_clear(step);
    return sealed;
}

void step_clear(struct step *step) {
    *step = (struct step){.runs = *encoder_reset(&step->runs), .changes = *encoder_reset(&step->changes)};
}

void step_fini(struct step *step) {
    encoder_fini(&step->runs);
    encoder_fini(&step->changes);
}

/* ---- Taking one ---- */

static enum flowring_status copy_runs(struct batch_builder *builder, const struct batch_view *view,
                                      struct decoder runs) {
    struct batch_cursor cursor = view_seek(view, 0);
    struct flowring_slice changes = {NULL, 0};
    struct copier copier = {0};
    for (uint32_t index = 0; runs.left > 0;) {
        uint32_t first = index + decode_u32(&runs, view->count - index);
        uint32_t tag = decode_u32(&runs, (view->count - first) << 1 | 1);
        if (tag & 1) {
            changes = decode_slice(&runs);
            copier.common.data = NULL;
        }
        for (struct batch_item item; index < first + (tag >> 1); index++) {
            cursor_next(&cursor, &item);
            if (index < first)
                continue;
            size_t bytes = copy_bytes(&copier, &item, changes);
            if (builder_bytes(builder) + bytes > BATCH_BYTES_MAX)
                return FLOWRING_DAMAGED;
            if (!builder_reserve(builder, view->buffer->pool, bytes,
                                 MIN(2 * builder_bytes(builder), BATCH_BYTES_MAX)))
                return FLOWRING_NO_MEMORY;
            builder_add_copy(builder, &copier, &item, changes);
        }
    }
    return runs.failed || builder->count == 0 ? FLOWRING_DAMAGED : FLOWRING_OK;
}

enum flowring_status batch_amend(struct buffer **batch, struct flowring_slice amendment) {
    struct batch_header header = batch_header(*batch);
    for (struct decoder steps = decoder_of(amendment); steps.left > 0;) {
        struct batch_builder builder = {0};
        struct batch_view *view;
        enum flowring_status status = view_open(*batch, &view, NULL);
        if (status != FLOWRING_OK)
            return status;
        status = copy_runs(&builder, view, decoder_of(decode_slice(&steps)));
        view_release(view);
        if (status != FLOWRING_OK) {
            builder_discard(&builder);
            return status;
        }
        buffer_release(*batch);
        *batch = builder_seal(&builder, header.flags, header.piece_bytes);
    }
    return FLOWRING_OK;
}
