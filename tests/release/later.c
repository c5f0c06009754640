/*
 * What makes flowring-later a later release: other protocol versions, and all that docs/reference/formats.md
 * lets a release add without asking. See member_restart_speaking().
 */
#include "node/library/cluster/message.h"

#include <stdlib.h>

#define NEWS "a field from a later release"

extern __typeof__(frame_write) real_write __asm__("__real_frame_write");
extern __typeof__(frame_write) wrapped_write __asm__("__wrap_frame_write");
extern __typeof__(message_send) real_send __asm__("__real_message_send");
extern __typeof__(message_send) wrapped_send __asm__("__wrap_message_send");

struct version_range protocol_versions(void) {
    char *text = getenv("PROTOCOL_VERSIONS");
    if (text == NULL)
        abort();
    uint64_t min = strtoull(text, &text, 10);
    return (struct version_range){min, strtoull(text, NULL, 10)};
}

static struct encoder copy_of(struct flowring_slice fields, bool grows) {
    struct encoder copy = {0};
    encode_raw(&copy, fields.data, fields.size);
    if (grows)
        encode_name(&copy, NEWS);
    return copy;
}

/* The hello is in the proofs' transcript by now, so it is too late to change that one. */
void wrapped_write(struct gather *out, const struct frame *frame) {
    struct encoder longer =
        copy_of((struct flowring_slice){frame->fields.at, frame->fields.left}, frame->type != FRAME_HELLO);
    out->failed |= longer.failed;
    real_write(out, &(struct frame){frame->type, decoder_of(encoder_slice(&longer)), frame->payload});
    encoder_fini(&longer);
}

void wrapped_send(struct link *link, enum message_kind kind, const struct encoder *body) {
    struct encoder longer = copy_of(encoder_slice(body), kind != MESSAGE_PROPOSAL);
    longer.failed |= body->failed;
    real_send(link, MESSAGE_KIND_MAX + 1, &longer);
    real_send(link, kind, &longer);
    encoder_fini(&longer);
}
