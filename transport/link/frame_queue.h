/* Whole frames on their way between two threads. Payloads are only referred to. Zeroed is empty. */
#pragma once

#include "transport/link/frame.h"

struct frame_queue {
    struct encoder entries; /* Its `failed` means that a frame was dropped for lack of memory. */
    size_t first;           /* Where the oldest entry starts. */
    size_t bytes;           /* That the frames take on the wire. */
};

void frame_queue_fini(struct frame_queue *queue);

/* Retains the payload. */
void frame_queue_push(struct frame_queue *queue, const struct frame *frame);

/* The payload is then the caller's to release. The fields last until the queue next gets a frame. */
bool frame_queue_pop(struct frame_queue *queue, struct frame *frame);

/* Moves all of `from` to the end of `queue`. */
void frame_queue_splice(struct frame_queue *queue, struct frame_queue *from);
