/* What the files that open a link share. */
#pragma once

#include "transport/link/link.h"

enum key_purpose {
    DIALLER_PROOF = 'd',
    LISTENER_PROOF = 'l',
    TLS_KEY = 't',
    CHANNEL_KEY = 'c',
    DIALLER_SWITCH = 'D',
    LISTENER_SWITCH = 'L',
};

/* link.c. The first is from the transcript and the proved secret, and breaks the link if it fails. */
bool link_derive(struct link *link, enum key_purpose purpose, struct key *key);
void link_open_channel(struct link *link);

/* switch.c */
bool switch_is_agreed(const struct hello *own, const struct hello *peer, struct flowring_error *why_not);
void switch_begin(struct link *link); /* Once the secret is proved. It ends with a channel, or a refusal. */
void switch_hear(struct link *link, struct decoder *fields);
void switch_step(struct link *link);
