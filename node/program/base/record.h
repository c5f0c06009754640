/* The encoding of a processor's saved state: little-endian numbers and terminated texts in a row. */
#pragma once

#include "transport/base/codec.h"

void record_add_number(struct encoder *buffer, uint64_t number);
void record_add_text(struct encoder *buffer, const char *text);

/* Set `rest` and read on. Past the end come 0 and "", and `damaged` is set. Texts point into the bytes. */
struct record_reader {
    struct flowring_slice rest;
    bool damaged;
};

uint64_t record_number(struct record_reader *record);
const char *record_text(struct record_reader *record);
