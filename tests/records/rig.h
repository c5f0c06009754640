/* Drives a splitter without a node, and writes down what it puts. The fuzzer uses it too. */
#pragma once

#include "node/program/processors/records/splitter.h"
#include "transport/base/codec.h"

struct reading {
    struct encoder
        records; /* Each is {HEADER}, if there is one, <VALUE> for each attribute, and [CONTENT]. */
    bool is_misread;
    struct failure failure;
    size_t report_count;
    uint64_t flaw_count;
};

/* Makes a new splitter for that input, and forgets the last. What it puts goes to rig_reading(). */
struct splitter *rig_open(const struct record_format *format, struct flowring_slice input);
struct content *rig_content(void);
struct reading *rig_reading(void);

/* Begins at that offset, with nothing remembered. */
bool rig_begin(uint64_t offset);

/* Feeds the input on, up to that offset. */
bool rig_feed(uint64_t end);

/*
 * Reads all of an input. With a seed of 0 that is one pass. With any other, reads are of random sizes, puts
 * fail, and the splitter is stopped at random bytes and begun again.
 */
struct reading *rig_read(const struct record_format *format, struct flowring_slice input, unsigned seed);
