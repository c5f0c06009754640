#include "node/library/source/mail.h"

#define MAIL_BYTES_MAX (4 * MIB)

void letter_encode(struct encoder *out, const struct letter *letter) {
    encode_name(out, letter->node_id);
    encode_slice(out, letter->body);
}

bool letter_decode(struct decoder *decoder, struct letter *letter) {
    if (decoder->left == 0)
        return false;
    decode_name(decoder, letter->node_id);
    letter->body = decode_slice(decoder);
    return !decoder->failed;
}

void mail_add(struct mail *mail, const struct letter *letter) {
    size_t size_before = mail->letters.size;
    if (size_before >= MAIL_BYTES_MAX)
        return;
    letter_encode(&mail->letters, letter);
    if (encoder_take_failure(&mail->letters))
        mail->letters.size = size_before;
}

void mail_move(struct mail *to, struct mail *from) {
    struct letter letter;
    for (struct decoder letters = mail_letters(from); letter_decode(&letters, &letter);)
        mail_add(to, &letter);
    mail_clear(from);
}
