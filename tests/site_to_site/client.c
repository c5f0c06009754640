#include "tests/site_to_site/client.h"

#include "tests/support/zookeeper.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <unistd.h>

struct receiver a, b;
SSL_CTX *client_tls;

/* ---- Nodes ---- */

void receivers_free(void) {
    if (a.raw_port != 0)
        member_free(&a.member);
    if (b.raw_port != 0)
        member_free(&b.member);
    SSL_CTX_free(client_tls);
}

static const char *flow_file(const char *flow) {
    file_write_text(scratch_path("flow.yaml"), flow);
    return scratch_path("flow.yaml");
}

void receiver_launch(struct receiver *receiver, const char *id, const char *flow, const char *const *extra) {
    receiver->raw_port = port_reserve();
    const char *words[32] = {"--flow", flow_file(flow), "--remote-input-port",
                             scratch_text("%u", receiver->raw_port)};

    for (size_t count = 4; extra != NULL && *extra != NULL; extra++)
        words[count++] = *extra;
    member_start(&receiver->member, id, words);
    if (receiver->http_port == 0)
        receiver->http_port = receiver->member.web_port;
}

void receiver_await_port(struct receiver *receiver) {
    EVENTUALLY(raw_state(receiver, PORT_ID) == RESPONSE_PROPERTIES_OK);
    member_await_log(&receiver->member, "Site-to-Site senders start at");
}

void receiver_start(struct receiver *receiver, const char *id, const char *flow, const char *const *extra) {
    receiver_launch(receiver, id, flow, extra);
    receiver_await_port(receiver);
}

void receiver_apply(struct receiver *receiver, const char *flow) {
    EVENTUALLY(member_command(&receiver->member, ARGV("flow", "apply", flow_file(flow))) == 0);
}

static char *output_of(const struct receiver *receiver) {
    const char *path = scratch_path("out/%s/flowfiles.jsonl", receiver->member.id);
    return path_exists(path) ? file_read(path, NULL) : scratch_text("%s", "");
}

json_t *delivered(struct receiver *receiver) {
    struct call call = raw_open(receiver, false);
    json_t *lines = json_array();
    char *text;

    cr_assert_geq(raw_send(&call, "the last"), RESPONSE_FINISHED);
    call_close(&call);
    EVENTUALLY(strstr(text = output_of(receiver), "\"the last\"}\n") != NULL);
    for (const char *line; strstr(line = strsep(&text, "\n"), "\"the last\"") == NULL;)
        cr_assert_eq(json_array_append_new(lines, json_loads(line, JSON_ALLOW_NUL, NULL)), 0, "%s", line);
    return lines;
}

void expect_delivered(struct receiver *receiver, size_t count) {
    json_t *lines = delivered(receiver);

    cr_expect_eq(json_array_size(lines), count, "%zu came", json_array_size(lines));
    json_decref(lines);
}

/* ---- Calls ---- */

struct call call_open(unsigned port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct timeval timeout = {PATIENCE_MS / 1000, 0};
    struct call call = {.fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};

    cr_assert(signal(SIGPIPE, SIG_IGN) != SIG_ERR &&
              setsockopt(call.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
              setsockopt(call.fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    if (connect(call.fd, (struct sockaddr *)&address, sizeof address) != 0) {
        call_close(&call);
    } else if (client_tls != NULL) {
        call.tls = SSL_new(client_tls);
        if (SSL_set_fd(call.tls, call.fd) != 1 || SSL_connect(call.tls) != 1)
            call_close(&call);
    }
    return call;
}

/* A node that has hung up shows at the next read. */
void call_write(struct call *call, struct flowring_slice bytes) {
    ssize_t size = 1;

    for (size_t done = 0; done < bytes.size && size > 0; done += (size_t)size) {
        const char *rest = (const char *)bytes.data + done;
        size_t part = call->trickles ? 1 : bytes.size - done;
        size = call->tls != NULL ? SSL_write(call->tls, rest, (int)part) : write(call->fd, rest, part);
    }
}

void call_flush(struct call *call, struct encoder *bytes) {
    call_write(call, encoder_slice(bytes));
    encoder_fini(bytes);
}

bool call_read(void *context, void *bytes, size_t size) {
    struct call *call = context;
    ssize_t part = 0;

    for (size_t done = 0; done < size; done += (size_t)part) {
        errno = 0;
        part = call->tls != NULL ? SSL_read(call->tls, (char *)bytes + done, (int)(size - done))
                                 : read(call->fd, (char *)bytes + done, size - done);
        if (part <= 0) {
            cr_assert_neq(errno, EAGAIN, "the node neither answers nor hangs up");
            return false;
        }
    }
    return true;
}

void call_close(struct call *call) {
    SSL_free(call->tls);
    if (call->fd >= 0)
        close(call->fd);
    *call = (struct call){.fd = -1};
}

void call_finish(struct call *call) {
    shutdown(call->fd, SHUT_WR);
    while (call_read(call, &(char){0}, 1))
        continue;
    call_close(call);
}

struct flowring_slice packet_of(const char *content) {
    const struct flowring_attribute filename = {flowring_text("filename"), flowring_text("test")};
    struct packet_encoder encoder = {.compresses = false};
    struct encoder bytes = {0};

    packet_encode_begin(&encoder, &filename, 1, strlen(content), &bytes);
    packet_encode_content(&encoder, flowring_text(content), &bytes);
    struct flowring_slice kept = {memcpy(scratch_text("%*s", (int)bytes.size, ""), bytes.data, bytes.size),
                                  bytes.size};
    encoder_fini(&bytes);
    return kept;
}

/* ---- RAW ---- */

void raw_request(struct call *call, const char *name) {
    struct encoder bytes = {0};

    wire_add_text(&bytes, name);
    call_flush(call, &bytes);
}

enum response_code raw_response(struct call *call) {
    struct response response;
    return wire_read_response(&(struct wire_source){call_read, call}, &response) ? response.code : 0;
}

static bool offer_version(struct call *call, const char *name, uint32_t version) {
    struct encoder bytes = {0};
    uint8_t answer;

    wire_add_text(&bytes, name);
    wire_add_i32(&bytes, version);
    call_flush(call, &bytes);
    return call_read(call, &answer, 1) && answer == OFFER_ACCEPTED;
}

/* It offers version 5, as MiNiFi C++ does. The recordings have 6. */
enum response_code raw_greet(struct call *call, const char *port_id, bool compresses) {
    struct encoder bytes = {0};

    call_write(call, flowring_text(RAW_MAGIC));
    if (!offer_version(call, RAW_PROTOCOL, 5))
        return 0;
    wire_add_text(&bytes, PORT_ID);
    wire_add_text(&bytes, "nifi://localhost:1");
    wire_add_i32(&bytes, port_id != NULL ? 2 : 1);
    wire_add_text(&bytes, "GZIP");
    wire_add_text(&bytes, compresses ? "TRUE" : "false");
    if (port_id != NULL) {
        wire_add_text(&bytes, "PORT_IDENTIFIER");
        wire_add_text(&bytes, port_id);
    }
    call_flush(call, &bytes);
    return raw_response(call);
}

enum response_code raw_state(const struct receiver *receiver, const char *port_id) {
    struct call call = call_open(receiver->raw_port);
    enum response_code code = raw_greet(&call, port_id, false);

    call_close(&call);
    return code;
}

struct call raw_open(const struct receiver *receiver, bool compresses) {
    struct call call = call_open(receiver->raw_port);

    cr_assert_eq(raw_greet(&call, PORT_ID, compresses), RESPONSE_PROPERTIES_OK);
    raw_request(&call, "NEGOTIATE_FLOWFILE_CODEC");
    cr_assert(offer_version(&call, RAW_CODEC, RAW_CODEC_VERSION));
    return call;
}

enum response_code raw_offer(struct call *call, struct flowring_slice packet, enum response_code then) {
    struct encoder bytes = {0};

    wire_add_text(&bytes, "SEND_FLOWFILES");
    encode_raw(&bytes, packet.data, packet.size);
    wire_add_response(&bytes, then, "a reason");
    call_flush(call, &bytes);
    return then == RESPONSE_FINISH ? raw_response(call) : then;
}

enum response_code raw_confirm(struct call *call) {
    struct encoder bytes = {0};

    wire_add_response(&bytes, RESPONSE_CONFIRM, "CONFIRM_TRANSACTION");
    call_flush(call, &bytes);
    return raw_response(call);
}

enum response_code raw_send(struct call *call, const char *content) {
    enum response_code code = raw_offer(call, packet_of(content), RESPONSE_FINISH);
    return code == RESPONSE_CONFIRM ? raw_confirm(call) : code;
}

/* ---- HTTP ---- */

struct reply reply_parse(const char *text) {
    const char *gap = strstr(text, "\r\n\r\n");

    if (gap == NULL)
        return (struct reply){0, "", ""};
    return (struct reply){(int)strtol(text + strlen("HTTP/1.1"), NULL, 10),
                          scratch_text("%.*s", (int)(gap + 2 - text), text), scratch_text("%s", gap + 4)};
}

const char *reply_header(struct reply reply, const char *name) {
    const char *line = strcasestr(reply.head, scratch_text("\r\n%s: ", name));
    const char *value = line != NULL ? line + strlen(name) + 4 : "";

    return scratch_text("%.*s", (int)strcspn(value, "\r"), value);
}

struct reply reply_read(struct call *call) {
    char head[4096] = "";

    for (size_t size = 0; strstr(head, "\r\n\r\n") == NULL; size++)
        if (size == sizeof head - 1 || !call_read(call, head + size, 1))
            return reply_parse("");
    struct reply reply = reply_parse(head);
    size_t size = strtoul(reply_header(reply, "Content-Length"), NULL, 10);
    char *body = scratch_text("%*s", (int)size, "");
    cr_assert(call_read(call, body, size));
    reply.body = body;
    return reply;
}

int reply_code(struct reply reply) {
    const char *field = strstr(reply.body, "\"responseCode\":");
    return field != NULL ? (int)strtol(field + strlen("\"responseCode\":"), NULL, 10) : 0;
}

struct reply ask(unsigned port, const char *request, struct flowring_slice body) {
    struct call call = call_open(port);

    call_write(&call,
               flowring_text(scratch_text("%s HTTP/1.1\r\nHost: localhost:%u\r\nContent-Length: %zu\r\n"
                                          "x-nifi-site-to-site-protocol-version: 1\r\n\r\n",
                                          request, port, body.size)));
    call_write(&call, body);
    struct reply reply = reply_read(&call);
    call_close(&call);
    return reply;
}

const char *http_offer(const struct receiver *receiver, struct flowring_slice body) {
    struct reply reply = ask(receiver->http_port, "POST " TRANSACTIONS, NO_BODY);
    const char *path = strstr(reply_header(reply, "Location"), "/nifi-api/");

    cr_assert(reply.status == 201 && path != NULL, "%s%s", reply.head, reply.body);
    if (body.size > 0)
        cr_assert_eq(ask(receiver->http_port, scratch_text("POST %s/flow-files", path), body).status, 202);
    return path;
}

struct reply http_end(const struct receiver *receiver, const char *path, int code) {
    return ask(receiver->http_port, scratch_text("DELETE %s?responseCode=%d", path, code), NO_BODY);
}
