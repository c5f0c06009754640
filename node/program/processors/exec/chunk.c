#include "node/program/processors/exec/chunk.h"

#include "node/program/base/json.h"
#include "node/program/processors/exec/command.h"
#include "node/program/processors/records/format.h"
#include "node/program/processors/sink.h"

#include <ctype.h>

/* The kernel starts no program with a variable of 128 KiB, and may allow no more for all together. */
enum { VARIABLE_BYTES_MAX = 32 * 1024, ATTRIBUTE_VARIABLES_BYTES_MAX = 16 * 1024 };
enum { ENTRIES_BYTES_MAX = 8 * 1024 * 1024, DESCRIPTION_PIECE_BYTES = 4096 };

void chunk_clear(struct chunk *chunk) {
    chunk->count = chunk->shared.count = chunk->marks = 0;
    chunk->large = NULL;
    chunk->lacks_lf = chunk->has_failed = false;
    chunk->undescribed = (struct decoder){0};
    chunk->csv_header = flowring_text("");
    encoder_reset(&chunk->gathered);
    encoder_reset(&chunk->entries);
}

void chunk_fini(struct chunk *chunk) {
    encoder_fini(&chunk->gathered);
    ARRAY_FINI(&chunk->shared);
    encoder_fini(&chunk->first_attributes);
    encoder_fini(&chunk->entries);
    encoder_fini(&chunk->attributes);
    encoder_fini(&chunk->last_attributes);
    encoder_fini(&chunk->description);
}

/* ---- Attributes --------------------------------------------------------------------------------- */

static bool next_attribute(struct decoder *encoded, struct flowring_attribute *attribute) {
    if (encoded->left == 0)
        return false;
    attribute->name = decode_slice(encoded);
    attribute->value = decode_slice(encoded);
    return true;
}

static bool is_named(const struct flowring_attribute *attribute, const char *name) {
    return slice_equal(attribute->name, flowring_text(name));
}

static void share(struct chunk *chunk, struct flowring_attribute attribute) {
    chunk->has_failed |=
        !ARRAY_RESERVE(&chunk->shared, chunk->shared.count + 2) || !ARRAY_APPEND(&chunk->shared, attribute);
}

void chunk_name(struct chunk *chunk, const char *filename, const char *path) {
    share(chunk, (struct flowring_attribute){flowring_text("filename"), flowring_text(filename)});
    share(chunk, (struct flowring_attribute){flowring_text("path"), flowring_text(path)});
}

static void share_all(struct chunk *chunk) {
    struct flowring_attribute attribute;

    encode_raw(encoder_reset(&chunk->first_attributes), chunk->attributes.data, chunk->attributes.size);
    chunk_name(chunk, "", "");
    chunk->has_failed |= chunk->first_attributes.failed;
    for (struct decoder rest = decoder_of(encoder_slice(&chunk->first_attributes));
         !chunk->has_failed && next_attribute(&rest, &attribute);) {
        if (is_named(&attribute, CSV_HEADER_ATTRIBUTE))
            chunk->csv_header = attribute.value;
        if (is_named(&attribute, "filename") || is_named(&attribute, "path"))
            chunk->shared.items[is_named(&attribute, "path") ? CHUNK_PATH : CHUNK_FILENAME] = attribute;
        else
            share(chunk, attribute);
    }
}

/* Flowfiles mostly have their attributes in the same order, so each search goes on from the last. */
static bool has_alike(struct flowring_slice all, struct decoder *rest,
                      const struct flowring_attribute *sought) {
    struct flowring_attribute attribute;

    for (int round = 0; round < 2; round++, *rest = decoder_of(all))
        while (next_attribute(rest, &attribute))
            if (slice_equal(attribute.name, sought->name))
                return slice_equal(attribute.value, sought->value);
    return false;
}

static void share_only_alike(struct chunk *chunk) {
    struct decoder rest = decoder_of(encoder_slice(&chunk->attributes));
    size_t kept_count = CHUNK_PATH + 1;

    for (size_t index = kept_count; index < chunk->shared.count; index++)
        if (has_alike(encoder_slice(&chunk->attributes), &rest, &chunk->shared.items[index]))
            chunk->shared.items[kept_count++] = chunk->shared.items[index];
    chunk->shared.count = MIN(chunk->shared.count, kept_count);
}

/* A uuid names one flowfile, so it is kept apart, and nothing that is made of that inherits it. */
static void add_entry(struct chunk *chunk, const struct flowring_flowfile *flowfile) {
    struct flowring_attribute attribute;
    struct flowring_slice uuid = {"", 0};

    encoder_reset(&chunk->attributes);
    for (size_t cursor = 0; flowring_attribute_next(flowfile, &cursor, &attribute);) {
        if (is_named(&attribute, "uuid")) {
            uuid = attribute.value;
        } else {
            encode_slice(&chunk->attributes, attribute.name);
            encode_slice(&chunk->attributes, attribute.value);
        }
    }
    bool differs = chunk->count == 0 ||
                   !slice_equal(encoder_slice(&chunk->attributes), encoder_slice(&chunk->last_attributes));
    encode_slice(&chunk->entries, uuid);
    encode_number(&chunk->entries, flowfile->size);
    encode_number(&chunk->entries, (uint64_t)flowfile->marks << 1 | differs);
    chunk->has_failed |= chunk->attributes.failed;
    if (!differs)
        return;
    encode_slice(&chunk->entries, encoder_slice(&chunk->attributes));
    (chunk->count == 0 ? share_all : share_only_alike)(chunk);
    struct encoder spare = chunk->last_attributes;
    chunk->last_attributes = chunk->attributes;
    chunk->attributes = spare;
}

/* ---- Gathering and feeding ---------------------------------------------------------------------- */

bool chunk_admits(const struct chunk *chunk, const struct flowring_flowfile *flowfile) {
    return slice_equal(chunk->shared.items[CHUNK_FILENAME].value, attribute_of(flowfile, "filename")) &&
           slice_equal(chunk->shared.items[CHUNK_PATH].value, attribute_of(flowfile, "path")) &&
           slice_equal(chunk->csv_header, attribute_of(flowfile, CSV_HEADER_ATTRIBUTE)) &&
           ((chunk->marks ^ flowfile->marks) & FLOWRING_POSSIBLE_DUPLICATE) == 0;
}

bool chunk_add(struct chunk *chunk, const struct flowring_flowfile *flowfile, bool is_line) {
    if (chunk->count == 0)
        chunk->first_id = flowfile->id;
    add_entry(chunk, flowfile);
    chunk->count++;
    chunk->marks |= flowfile->marks;
    if (flowfile->size > flowfile->content.size) {
        chunk->large = flowfile;
        chunk->lacks_lf = is_line;
    } else {
        encode_raw(&chunk->gathered, flowfile->content.data, flowfile->content.size);
        encode_raw(&chunk->gathered, "\n", is_line);
    }
    chunk->has_failed |= chunk->gathered.failed || chunk->entries.failed;
    return is_line && chunk->large == NULL && chunk->entries.size < ENTRIES_BYTES_MAX && !chunk->has_failed;
}

uint64_t chunk_content_bytes(const struct chunk *chunk) {
    return chunk->gathered.size + (chunk->large != NULL ? chunk->large->size : 0) + chunk->lacks_lf;
}

bool chunk_feed(struct chunk *chunk, struct processor *processor, struct flowring_slice *piece) {
    *piece = encoder_slice(&chunk->gathered);
    chunk->gathered.size = 0;
    while (piece->size == 0 && chunk->large != NULL) {
        enum flowring_status status =
            flowring_read(processor->session, chunk->large, piece, FLOWRING_FOREVER);
        if (status == FLOWRING_END)
            chunk->large = NULL;
        else if (!processor_check(processor, processor->session, status) || processor_is_stopping(processor))
            return false;
    }
    if (piece->size == 0 && chunk->lacks_lf) {
        *piece = flowring_text("\n");
        chunk->lacks_lf = false;
    }
    return true;
}

/* ---- Telling the command ------------------------------------------------------------------------ */

/* With `_` for a NUL. */
static void add_text(struct encoder *out, struct flowring_slice text) {
    uint8_t *at = encoder_extend(out, text.size + 1);

    for (size_t index = 0; at != NULL && index < text.size; index++)
        at[index] = ((const uint8_t *)text.data)[index] != 0 ? ((const uint8_t *)text.data)[index] : '_';
    if (at != NULL)
        at[text.size] = '\0';
}

static json_t *describe_text(struct encoder *scratch, struct flowring_slice text) {
    add_text(encoder_reset(scratch), text);
    return scratch->failed ? NULL : text_to_json(encoder_text(scratch));
}

static json_t *describe_next(struct chunk *chunk) {
    struct encoder *scratch = &chunk->attributes;
    struct flowring_attribute attribute;
    struct flowring_slice uuid = decode_slice(&chunk->undescribed);
    uint64_t size = decode_number(&chunk->undescribed);
    uint64_t flags = decode_number(&chunk->undescribed);
    json_t *attributes = json_object();

    if (flags & 1)
        chunk->described_attributes = decode_slice(&chunk->undescribed);
    for (struct decoder rest = decoder_of(chunk->described_attributes); next_attribute(&rest, &attribute);) {
        json_t *name = describe_text(scratch, attribute.name);
        attributes =
            object_with(attributes, json_string_value(name), describe_text(scratch, attribute.value));
        json_decref(name);
    }
    return json_pack("{so so so sb sb}", "uuid", describe_text(scratch, uuid), "bytes", count_to_json(size),
                     "attributes", attributes, "possibly_seen", (flags >> 1 & FLOWRING_POSSIBLY_SEEN) != 0,
                     "possible_duplicate", (flags >> 1 & FLOWRING_POSSIBLE_DUPLICATE) != 0);
}

static int append_json(const char *bytes, size_t size, void *out) {
    encode_raw(out, bytes, size);
    return 0;
}

bool chunk_describe(struct chunk *chunk, struct flowring_slice *piece) {
    struct encoder *out = encoder_reset(&chunk->description);

    if (chunk->undescribed.at == NULL)
        chunk->undescribed = decoder_of(encoder_slice(&chunk->entries));
    while (chunk->undescribed.left > 0 && out->size < DESCRIPTION_PIECE_BYTES && !out->failed) {
        json_t *line = describe_next(chunk);
        out->failed |= json_dump_callback(line, append_json, out, JSON_COMPACT) != 0;
        encode_raw(out, "\n", 1);
        json_decref(line);
    }
    *piece = encoder_slice(out);
    return !out->failed;
}

void add_variable(struct encoder *variables, const char *name, struct flowring_slice value) {
    encode_raw(variables, name, strlen(name));
    encode_raw(variables, "=", 1);
    add_text(variables, (struct flowring_slice){value.data, MIN(value.size, VARIABLE_BYTES_MAX)});
}

/* One that does not fit is left out whole, since a value that is cut would pass for another. */
static void add_attribute_variables(const struct chunk *chunk, struct encoder *variables) {
    size_t end = variables->size + ATTRIBUTE_VARIABLES_BYTES_MAX;
    static const char prefix[] = "FLOWRING_ATTRIBUTE_";

    ARRAY_EACH (attribute, &chunk->shared) {
        if (variables->size + sizeof prefix + attribute->name.size + attribute->value.size >= end)
            continue;
        encode_raw(variables, prefix, strlen(prefix));
        for (size_t index = 0; index < attribute->name.size; index++) {
            const unsigned char *letter = (const unsigned char *)attribute->name.data + index;
            encode_raw(variables, isalnum(*letter) ? letter : (const unsigned char *)"_", 1);
        }
        add_variable(variables, "", attribute->value);
    }
}

static struct flowring_slice truth_of(bool is_so) {
    return flowring_text(is_so ? "true" : "");
}

void chunk_add_variables(const struct chunk *chunk, struct encoder *variables) {
    struct decoder first = decoder_of(encoder_slice(&chunk->entries));

    add_variable(variables, "FLOWRING_FILENAME", chunk->shared.items[CHUNK_FILENAME].value);
    add_variable(variables, "FLOWRING_PATH", chunk->shared.items[CHUNK_PATH].value);
    add_variable(variables, "FLOWRING_CSV_HEADER", chunk->csv_header);
    add_variable(variables, DUPLICATE_VARIABLE, truth_of(chunk->marks & FLOWRING_POSSIBLE_DUPLICATE));
    if (chunk->count == 0)
        return;
    add_variable(variables, "FLOWRING_POSSIBLY_SEEN", truth_of(chunk->marks & FLOWRING_POSSIBLY_SEEN));
    add_variable(variables, "FLOWRING_UUID", chunk->count == 1 ? decode_slice(&first) : flowring_text(""));
    add_variable(variables, "FLOWRING_FLOWFILES", flowring_text(SIDE_INPUT_PATH));
    add_attribute_variables(chunk, variables);
}
