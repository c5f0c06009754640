/* The splitter's work on text, under `split: lines` and `split: csv`. */
#pragma once

#include "node/program/processors/records/splitter.h"

/* Starts to scan at `split_offset`, in the format's encoding. */
bool lines_begin(struct splitter *splitter);

/* Takes the encoding from the input's first bytes, if they are a byte order mark. */
bool lines_heed_mark(struct splitter *splitter, struct flowring_slice start);

/* Goes on at another offset of the same input, with an empty window. */
void lines_seek(struct splitter *splitter, uint64_t offset);

enum input_state { INPUT_GOES_ON, INPUT_PAUSED, INPUT_ENDED };

/* Puts the records that are complete, and leaves room in the window. */
bool lines_split(struct splitter *splitter, enum input_state state);
