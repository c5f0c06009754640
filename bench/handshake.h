/*
 * How a control connection to a server opens.
 *
 *     caller                                   server
 *                                              {"protocol"}, in clear text, which every release can read
 *     TLS 1.3, keyed by the secret, which proves each end to the other
 *                                              {}, to the one caller that it takes
 *     {"role"}
 */
#pragma once

#include "bench/control.h"
#include "node/program/base/hex.h"
#include "node/program/base/sockets.h"

/* How long a caller has to prove the secret. */
#define HANDSHAKE_TIMEOUT_NS (5 * SECOND_NS)

/* What a caller wants of the server. control.h and steered.h say how each goes on. */
#define ROLE_RECEIVE "receive"
#define ROLE_SEND "send"

/* It must not move while handshakes use it. */
struct handshake_key {
    SSL_CTX *tls;
    struct hex shared;
};

/* Call handshake_key_fini() even if it fails. */
bool handshake_key_init(struct handshake_key *key, const char *secret_path, struct flowring_error *error);
void handshake_key_fini(struct handshake_key *key);

/* The caller's whole part. It leaves `control` open only if it succeeds. */
bool handshake_dial(struct control *control, const struct host_port *address, const char *role,
                    const char *secret_path, struct flowring_error *error);

/* The server's part, which never waits: it greets a caller, and goes on whenever that is readable. */
bool handshake_greet(struct control *control, const struct handshake_key *key, struct flowring_error *error);
enum handshake_progress { HANDSHAKE_FAILED, HANDSHAKE_WAITING, HANDSHAKE_DONE };
enum handshake_progress handshake_continue(struct control *control, struct flowring_error *error);
