/*
 * How a command and a node convince each other that they hold the token, without sending it:
 *
 *     GET /api/proof with a nonce  ->  the node's instance, a challenge, and its proof of both
 *     a request, signed for that challenge  ->  the reply, signed for that request
 *
 * A node takes each challenge once, so whoever listens in or relays gets nothing to use again. Every value is
 * HMAC-SHA256, in hexadecimal, of texts that each end in a NUL. page/api.js does the same.
 */
#pragma once

#include "node/program/base/hex.h"

#define PROOF_PATH "/api/proof"
#define NONCE_HEADER "Flowring-Nonce"

/* "CHALLENGE DIGEST SIGNATURE" in a request, where the digest is the body's. In a reply, the signature. */
#define SIGNATURE_HEADER "Flowring-Signature"

/* An instance is one run of one node, so this key is worthless once that has stopped. */
struct hex proof_key(const char *token, const char *instance);

struct hex proof_of_node(struct hex key, const char *nonce, const char *challenge);

struct signed_request {
    const char *challenge;
    const char *method;
    const char *path;  /* Decoded. */
    const char *query; /* Decoded, and without its question mark. */
    const char *digest;
};

struct hex proof_of_request(struct hex key, const struct signed_request *request);

/* `flow_version` is the header of that name, or NULL. */
struct hex proof_of_reply(struct hex key, struct hex request, unsigned status, const char *flow_version,
                          struct flowring_slice body);

/*
 * With this parameter, content comes as a row of pieces, so that a client can verify each before it passes it
 * on. A piece is "KIND SIZE SIGNATURE\n" and then its bytes. The signature covers the request and its place.
 */
#define PIECES_PARAMETER "pieces"

enum piece_kind { PIECE_CONTENT = 'C', PIECE_END = 'E', PIECE_ERROR = 'X' /* Its bytes say why. */ };

enum { PIECE_BYTES_MAX = 1024 * 1024, PIECE_HEAD_BYTES = sizeof "C 00000000 " + HEX_DIGITS };

struct piece_head {
    char text[PIECE_HEAD_BYTES + 1];
};

struct piece_head piece_head_of(struct hex key, struct hex request, uint64_t index, enum piece_kind kind,
                                struct flowring_slice bytes);

/* What a head claims, before there is any reason to believe it. */
size_t piece_head_size(const struct piece_head *head);

bool piece_is_genuine(struct hex key, struct hex request, uint64_t index, const struct piece_head *head,
                      struct flowring_slice bytes);
