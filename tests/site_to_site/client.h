/* A node that takes Site-to-Site, and a sender that says exactly what a test tells it to. */
#pragma once

#include "node/program/processors/site_to_site/packet.h"
#include "node/program/processors/site_to_site/protocol.h"
#include "tests/support/member.h"
#include "tests/support/scratch.h"

#include <openssl/ssl.h>

#define PORT_ID "3f2b8c1e-0a4d-4e7b-9c55-7d1f6a2b9e10"
#define TRANSACTIONS "/nifi-api/data-transfer/input-ports/" PORT_ID "/transactions"

#define PORT_STEP "  - {name: ingest, type: site-to-site-in, port-id: " PORT_ID ", to: in}\n"
#define SINK_STEP "  - {name: store, type: write, from: in, directory: 'out/${node}', format: jsonl}\n"
#define FLOW(queue, steps) "queues:\n  in: {strategy: local" queue "}\nprocessors:\n" steps
#define USUAL_FLOW FLOW("", PORT_STEP SINK_STEP)

struct receiver {
    struct member member;
    unsigned raw_port;
    unsigned http_port;
};

extern struct receiver a, b;
extern SSL_CTX *client_tls; /* If it is set, every call uses it. */

void receivers_free(void);
void receiver_launch(struct receiver *receiver, const char *id, const char *flow, const char *const *extra);
void receiver_await_port(struct receiver *receiver);
void receiver_start(struct receiver *receiver, const char *id, const char *flow, const char *const *extra);
void receiver_apply(struct receiver *receiver, const char *flow);

/* Sends a last flowfile, and gives the lines that the sink wrote before that one. */
json_t *delivered(struct receiver *receiver);
void expect_delivered(struct receiver *receiver, size_t count);

struct call {
    int fd; /* -1 if the port is closed. */
    SSL *tls;
    bool trickles; /* Writes one byte at a time. */
};

struct call call_open(unsigned port);
void call_write(struct call *call, struct flowring_slice bytes);
bool call_read(void *call, void *bytes, size_t size);
void call_close(struct call *call);

/* Writes the buffer, and frees it. */
void call_flush(struct call *call, struct encoder *bytes);

/* Says no more, and waits for the node to hang up. */
void call_finish(struct call *call);

/* A packet with a filename. It lasts until the test ends. */
struct flowring_slice packet_of(const char *content);

/* These give the response code, or 0 if the node hangs up. A NULL port is none. */
enum response_code raw_response(struct call *call);
enum response_code raw_greet(struct call *call, const char *port_id, bool compresses);
enum response_code raw_offer(struct call *call, struct flowring_slice packet, enum response_code then);
enum response_code raw_confirm(struct call *call);
enum response_code raw_send(struct call *call, const char *content);

/* Ready for flowfiles. */
struct call raw_open(const struct receiver *receiver, bool compresses);
void raw_request(struct call *call, const char *name);

/* What a handshake on a call of its own is answered with. */
enum response_code raw_state(const struct receiver *receiver, const char *port_id);

struct reply {
    int status; /* 0 if the node hangs up. */
    const char *head;
    const char *body;
};

struct reply reply_parse(const char *text);
struct reply reply_read(struct call *call);
const char *reply_header(struct reply reply, const char *name);
int reply_code(struct reply reply);

/* `request` is like "GET /path". */
struct reply ask(unsigned port, const char *request, struct flowring_slice body);

#define NO_BODY flowring_text("")

/* Begins a transaction, uploads to it unless `body` is empty, and gives its path. */
const char *http_offer(const struct receiver *receiver, struct flowring_slice body);
struct reply http_end(const struct receiver *receiver, const char *path, int code);
