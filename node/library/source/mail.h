/* Letters between members, on their way to or from the coordinator. Any may be lost, so senders repeat. */
#pragma once

#include "transport/base/codec.h"

struct letter {
    char node_id[NAME_SIZE]; /* The addressee, or empty for all. In one that has arrived, the sender. */
    struct flowring_slice body;
};

void letter_encode(struct encoder *out, const struct letter *letter);

/* Returns false at the end, or for bytes that make no sense. The body is borrowed. */
bool letter_decode(struct decoder *decoder, struct letter *letter);

/* Zeroed is empty. */
struct mail {
    struct encoder letters;
};

/* Drops the letter if there is no room for it. */
void mail_add(struct mail *mail, const struct letter *letter);

/* Empties `from`. */
void mail_move(struct mail *to, struct mail *from);

static inline struct decoder mail_letters(const struct mail *mail) {
    return decoder_of(encoder_slice(&mail->letters));
}

static inline bool mail_is_empty(const struct mail *mail) {
    return mail->letters.size == 0;
}

static inline void mail_clear(struct mail *mail) {
    encoder_fini(&mail->letters);
}
