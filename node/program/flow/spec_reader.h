/* What the readers of a processor's keys share. A reader fills in `field` from the entry in hand. */
#pragma once

#include "node/program/flow/spec.h"

struct spec_reader {
    struct document *document;
    const char *node_id;
    struct processor_spec *spec;
    size_t text_bytes;
    size_t given_count;
    const struct yaml_entry *entry;
    const struct processor_key *key;
    const char *text; /* The entry's value, if the key takes a single one. */
};

/* Give the memory to the spec. They return NULL on failure. */
void *own_with(const struct spec_reader *reader, void *memory, void (*release)(void *memory));
void *own(const struct spec_reader *reader, void *memory);

/* Adds a text to the spec's digest, and counts it against the limit. */
bool take_in(struct spec_reader *reader, const char *text);

bool read_pattern(struct spec_reader *reader, void *field);

/* wiring.c */
bool read_queue(struct spec_reader *reader, void *field);
bool read_destinations(struct spec_reader *reader, void *field);
bool read_routes(struct spec_reader *reader, void *field);
bool add_default_failure_queue(struct spec_reader *reader);
