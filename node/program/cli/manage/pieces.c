#include "node/program/cli/manage/pieces.h"

#include "node/program/base/files.h"

static bool fail_as_forged(struct piece_reader *reader) {
    return fail(reader->failure,
                "the content was changed on its way, so the rest is not shown; check what lies between");
}

static bool pass_on(struct piece_reader *reader) {
    struct flowring_slice bytes = reader->bytes.size > 0 ? encoder_slice(&reader->bytes) : flowring_text("");

    if (!piece_is_genuine(reader->key, reader->request, reader->index++, &reader->head, bytes))
        return fail_as_forged(reader);
    if (reader->head.text[0] == PIECE_ERROR)
        return fail(reader->failure, "the content broke off: %.*s", (int)bytes.size,
                    (const char *)bytes.data);
    if (!write_all(reader->output, bytes))
        return fail_errno(reader->failure, "cannot write to standard output");
    reader->has_ended = reader->head.text[0] == PIECE_END;
    reader->head_size = 0;
    encoder_reset(&reader->bytes);
    return true;
}

bool pieces_feed(struct piece_reader *reader, struct flowring_slice bytes) {
    for (const char *rest = bytes.data, *end = rest + bytes.size; rest < end;) {
        size_t taken = MIN((size_t)(end - rest), PIECE_HEAD_BYTES - reader->head_size);
        memcpy(reader->head.text + reader->head_size, rest, taken);
        rest += taken;
        if ((reader->head_size += taken) < PIECE_HEAD_BYTES)
            break;

        size_t size = piece_head_size(&reader->head);
        if (size > PIECE_BYTES_MAX)
            return fail_as_forged(reader);
        taken = MIN((size_t)(end - rest), size - reader->bytes.size);
        encode_raw(&reader->bytes, rest, taken);
        rest += taken;
        if (reader->bytes.failed)
            return fail(reader->failure, "out of memory");
        if (reader->bytes.size == size && !pass_on(reader))
            return false;
    }
    return true;
}
