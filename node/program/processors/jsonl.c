#include "node/program/processors/jsonl.h"

#include <jansson.h>
#include <openssl/evp.h>

static void append_text(struct encoder *line, const char *text) {
    encode_raw(line, text, strlen(text));
}

static void append_base64(struct encoder *line, const void *data, size_t size) {
    size_t room = 4 * (size / 3 + 1) + 1;

    if (room <= line->capacity - line->size || encoder_grow(line, room))
        line->size += (size_t)EVP_EncodeBlock((unsigned char *)line->data + line->size, data, (int)size);
}

static int append_dumped(const char *data, size_t size, void *line) {
    encode_raw(line, data, size);
    return 0;
}

/* Frees `string`. */
static void append_string(struct encoder *line, json_t *string) {
    line->failed |= json_dump_callback(string, append_dumped, line, JSON_ENCODE_ANY) != 0;
    json_decref(string);
}

/* NULL if the bytes are not UTF-8. */
static json_t *string_of(struct flowring_slice bytes) {
    return json_stringn(bytes.size > 0 ? bytes.data : "", bytes.size);
}

static void append_encoded_attribute(struct encoder *encoded, struct flowring_attribute attribute) {
    append_text(encoded, encoded->size == 0 ? "},\"attributes_base64\":{\"" : ",\"");
    append_base64(encoded, attribute.name.data, attribute.name.size);
    append_text(encoded, "\":\"");
    append_base64(encoded, attribute.value.data, attribute.value.size);
    append_text(encoded, "\"");
}

static void append_head(struct encoder *line, const struct flowring_flowfile *flowfile) {
    struct flowring_attribute attribute;
    struct encoder encoded = {0};
    const char *comma = "";

    append_text(line, "{\"attributes\":{");
    for (size_t cursor = 0; flowring_attribute_next(flowfile, &cursor, &attribute);) {
        json_t *name = string_of(attribute.name);
        json_t *value = string_of(attribute.value);
        if (name == NULL || value == NULL) {
            json_decref(name);
            json_decref(value);
            append_encoded_attribute(&encoded, attribute);
            continue;
        }
        append_text(line, comma);
        append_string(line, name);
        append_text(line, ":");
        append_string(line, value);
        comma = ",";
    }
    encode_raw(line, encoded.data, encoded.size);
    line->failed |= encoded.failed;
    encoder_fini(&encoded);
    append_text(line,
                flowfile->marks & FLOWRING_POSSIBLE_DUPLICATE ? "},\"possible_duplicate\":true," : "},");
}

void jsonl_begin(struct jsonl_stream *stream, struct encoder *line,
                 const struct flowring_flowfile *flowfile) {
    stream->group_size = 0;
    append_head(line, flowfile);
    append_text(line, "\"content_base64\":\"");
}

void jsonl_append_piece(struct jsonl_stream *stream, struct encoder *line, struct flowring_slice piece) {
    for (size_t done = 0, size; done < piece.size; done += size) {
        const char *rest = (const char *)piece.data + done;
        size = stream->group_size == 0 ? (piece.size - done) / 3 * 3 : 0;
        if (size > 0) {
            append_base64(line, rest, size);
            continue;
        }
        size = 1;
        stream->group[stream->group_size++] = (unsigned char)*rest;
        if (stream->group_size == sizeof stream->group) {
            append_base64(line, stream->group, stream->group_size);
            stream->group_size = 0;
        }
    }
}

void jsonl_end(struct jsonl_stream *stream, struct encoder *line) {
    append_base64(line, stream->group, stream->group_size);
    append_text(line, "\"}");
}

void jsonl_append_whole(struct encoder *line, const struct flowring_flowfile *flowfile) {
    json_t *text = string_of(flowfile->content);
    struct jsonl_stream stream;

    if (text == NULL) {
        jsonl_begin(&stream, line, flowfile);
        jsonl_append_piece(&stream, line, flowfile->content);
        jsonl_end(&stream, line);
        return;
    }
    append_head(line, flowfile);
    append_text(line, "\"content\":");
    append_string(line, text);
    append_text(line, "}");
}
