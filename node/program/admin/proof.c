#include "node/program/admin/proof.h"

#include "node/program/base/format.h"
#include "transport/base/codec.h"

#include <inttypes.h>
#include <stdlib.h>

/* The first text says what the value is for, so that none can pass for another. */
#define SIGN(key, ...) sign(key, (const char *const[]){__VA_ARGS__, NULL})

static struct hex sign(const char *key, const char *const *texts) {
    struct encoder message = {0};

    for (; *texts != NULL; texts++)
        encode_raw(&message, *texts, strlen(*texts) + 1);
    struct hex signature = strlen(key) == HEX_DIGITS && !message.failed
                               ? hex_sign(flowring_text(key), encoder_slice(&message))
                               : (struct hex){""};
    encoder_fini(&message);
    return signature;
}

struct hex proof_key(const char *token, const char *instance) {
    return SIGN(token, "instance", instance);
}

struct hex proof_of_node(struct hex key, const char *nonce, const char *challenge) {
    return SIGN(key.text, "node", nonce, challenge);
}

struct hex proof_of_request(struct hex key, const struct signed_request *request) {
    return SIGN(key.text, "request", request->challenge, request->method, request->path, request->query,
                request->digest);
}

struct hex proof_of_reply(struct hex key, struct hex request, unsigned status, const char *flow_version,
                          struct flowring_slice body) {
    struct hex digest = hex_digest(body);

    if (digest.text[0] == '\0')
        return digest;
    return SIGN(key.text, "reply", request.text, text_format("%u", status).text,
                flow_version != NULL ? flow_version : "", digest.text);
}

static struct hex proof_of_piece(struct hex key, struct hex request, uint64_t index, char kind,
                                 struct flowring_slice bytes) {
    struct hex digest = hex_digest(bytes);

    if (digest.text[0] == '\0')
        return digest;
    return SIGN(key.text, "piece", request.text, text_format("%" PRIu64 " %c", index, kind).text,
                digest.text);
}

struct piece_head piece_head_of(struct hex key, struct hex request, uint64_t index, enum piece_kind kind,
                                struct flowring_slice bytes) {
    struct piece_head head;

    snprintf(head.text, sizeof head.text, "%c %08" PRIx32 " %64s\n", (char)kind, (uint32_t)bytes.size,
             proof_of_piece(key, request, index, (char)kind, bytes).text);
    return head;
}

size_t piece_head_size(const struct piece_head *head) {
    return strtoul(head->text + strlen("C "), NULL, 16);
}

bool piece_is_genuine(struct hex key, struct hex request, uint64_t index, const struct piece_head *head,
                      struct flowring_slice bytes) {
    struct hex offered = {""};

    memcpy(offered.text, head->text + strlen("C 00000000 "), HEX_DIGITS);
    return hex_is(proof_of_piece(key, request, index, head->text[0], bytes), offered.text);
}
