#include "transport/link/frame_queue.h"

/* The fields follow it. */
struct entry {
    enum frame_type type;
    size_t field_bytes;
    struct buffer *payload;
};

void frame_queue_fini(struct frame_queue *queue) {
    for (struct frame frame; frame_queue_pop(queue, &frame);)
        buffer_release(frame.payload);
    encoder_fini(&queue->entries);
}

void frame_queue_push(struct frame_queue *queue, const struct frame *frame) {
    struct entry entry = {frame->type, frame->fields.left, frame->payload};
    uint8_t *at = encoder_extend(&queue->entries, sizeof entry + entry.field_bytes);
    if (at == NULL)
        return;
    bytes_copy(mempcpy(at, &entry, sizeof entry),
               (struct flowring_slice){frame->fields.at, entry.field_bytes});
    if (entry.payload != NULL)
        buffer_retain(entry.payload);
    queue->bytes += frame_bytes(frame);
}

bool frame_queue_pop(struct frame_queue *queue, struct frame *frame) {
    struct entry entry;
    if (queue->bytes == 0)
        return false;
    const uint8_t *at = queue->entries.data + queue->first;
    memcpy(&entry, at, sizeof entry);
    *frame = (struct frame){entry.type, {.at = at + sizeof entry, .left = entry.field_bytes}, entry.payload};
    queue->first += sizeof entry + entry.field_bytes;
    queue->bytes -= frame_bytes(frame);
    if (queue->bytes == 0)
        queue->entries.size = queue->first = 0;
    return true;
}

void frame_queue_splice(struct frame_queue *queue, struct frame_queue *from) {
    if (queue->bytes == 0 && !queue->entries.failed) {
        struct frame_queue empty = *queue;
        *queue = *from;
        *from = empty;
        return;
    }
    for (struct frame frame; frame_queue_pop(from, &frame); buffer_release(frame.payload))
        frame_queue_push(queue, &frame);
    queue->entries.failed |= from->entries.failed;
}
