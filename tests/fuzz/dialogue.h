/*
 * An input as what a node's peers say to it: a run of lines, each a socket, a kind, fields and a payload.
 * The target supplies every checksum, and the proof of the secret.
 */
#pragma once

#include "tests/fuzz/world.h"

/* A line's kind is a frame's type, or one of these. */
enum {
    LINE_RAW = 0,    /* Its fields go out as they are. None at all is a hang-up. */
    LINE_PAUSE = 15, /* Time passes: a tenth of a second for each byte of its fields. */
};

struct link_config dialogue_config(enum link_purpose purpose, const char *node_id);

/* Returns whether the node put up with every line. */
bool dialogue_play(struct flowring_slice input, void (*turn)(void));

/* These add to a seed. This one empties `fields` for the next. */
void dialogue_add(struct encoder *seed, unsigned socket, unsigned kind, struct encoder *fields,
                  struct flowring_slice payload);

/* The hello and the proof of the peer `id`, which asks for the node "self" if it is the one that calls. */
void dialogue_add_greeting(struct encoder *seed, unsigned socket, enum link_purpose purpose, const char *id);

/* The same from an owner that calls for its mirror of that generation. */
void dialogue_add_owners_greeting(struct encoder *seed, unsigned socket, const char *id, uint64_t generation);
