/*
 * A flowfile as one line of JSON: {"attributes": {...}, "content": "..."}. What is not UTF-8 goes under
 * "attributes_base64" or "content_base64" instead, so nothing is lost. A failure shows in `line`.
 */
#pragma once

#include "node/program/base/record.h"

/* Appends all of a flowfile that came in one piece, without the LF. */
void jsonl_append_whole(struct encoder *line, const struct flowring_flowfile *flowfile);

/* A larger one goes by in pieces, and is always base64, since its end is not known when it begins. */
struct jsonl_stream {
    unsigned char group[3]; /* Bytes that await the rest of their group of three. */
    size_t group_size;
};

void jsonl_begin(struct jsonl_stream *stream, struct encoder *line, const struct flowring_flowfile *flowfile);
void jsonl_append_piece(struct jsonl_stream *stream, struct encoder *line, struct flowring_slice piece);
void jsonl_end(struct jsonl_stream *stream, struct encoder *line);
