/* A series of requests to /nifi-api. This file stands in for the HTTP server, which has parsed them. */
#include "node/program/base/clock.h"
#include "node/program/processors/site_to_site/in/rest_api.h"
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define PORT "p0000000-0000-0000-0000-000000000000"

/* In a path it stands for the transaction that was begun last, whose id is random. */
#define LATEST "@"

/* Each is a byte for its size, and then its bytes. An empty header is a missing one. */
enum field { METHOD, PATH, HOST, VERSION, COMPRESSION, CODE, BODY, FIELD_COUNT };

static char *texts[BODY];
static char latest_path[1024];
static bool has_ended_one;

static const char *text_if_any(enum field field) {
    return *texts[field] != '\0' ? texts[field] : NULL;
}

extern __typeof__(http_header) made_up_header __asm__("__wrap_http_header");
extern __typeof__(http_admit) admit_any __asm__("__wrap_http_admit");

const char *made_up_header(const struct http_request *request, const char *name) {
    (void)request;
    if (strcmp(name, MHD_HTTP_HEADER_HOST) == 0)
        return text_if_any(HOST);
    return text_if_any(strcmp(name, SITE_HEADER("protocol-version")) == 0 ? VERSION : COMPRESSION);
}

void admit_any(const struct http_request *request) {
    (void)request;
}

const char *MHD_lookup_connection_value(struct MHD_Connection *connection, enum MHD_ValueKind kind,
                                        const char *key) {
    (void)connection, (void)kind, (void)key;
    return text_if_any(CODE);
}

const union MHD_ConnectionInfo *MHD_get_connection_info(struct MHD_Connection *connection,
                                                        enum MHD_ConnectionInfoType info_type, ...) {
    static const union MHD_ConnectionInfo nobody;

    (void)connection, (void)info_type;
    return &nobody;
}

static struct flowring_slice take(struct flowring_slice *input, size_t size_max) {
    struct flowring_slice front = {input->data, MIN(size_max, input->size)};

    if (front.size > 0)
        *input = (struct flowring_slice){(const char *)input->data + front.size, input->size - front.size};
    return front;
}

static struct flowring_slice take_field(struct flowring_slice *input) {
    return take(input, fuzz_choose(input, UINT8_MAX + 1));
}

static void examine(struct http_reply reply) {
    REQUIRE(reply.status >= MHD_HTTP_OK && reply.response != NULL);
    /* MiNiFi C++ would take a 5xx for a commit. */
    REQUIRE(strcmp(texts[METHOD], "DELETE") != 0 || reply.status < MHD_HTTP_INTERNAL_SERVER_ERROR);
    has_ended_one |= strcmp(texts[METHOD], "DELETE") == 0 && reply.status == MHD_HTTP_OK;

    const char *location = MHD_get_response_header(reply.response, MHD_HTTP_HEADER_LOCATION);
    if (location != NULL) {
        const char *path = strchr(location + strlen("http://"), '/');
        REQUIRE(path != NULL && strncmp(path, REST_API_PREFIX, strlen(REST_API_PREFIX)) == 0);
        snprintf(latest_path, sizeof latest_path, "%s", path);
    }
    MHD_destroy_response(reply.response);
}

static void serve(struct rest_api *api, struct flowring_slice body) {
    bool is_relative = *texts[PATH] == *LATEST;
    char *path;

    REQUIRE(asprintf(&path, "%s%s", is_relative ? latest_path : "", texts[PATH] + is_relative) >= 0);
    const struct http_request request = {
        .method = texts[METHOD], .path = path, .context = api, .call = calloc(1, REST_API_HANDLER.call_size)};
    REQUIRE(request.call != NULL);
    struct http_reply reply = REST_API_HANDLER.read_head(&request);
    while (reply.status == 0 && body.size > 0)
        reply = REST_API_HANDLER.read_piece(&request, take(&body, 1 + body.size % 7));
    examine(reply.status != 0 ? reply : REST_API_HANDLER.answer(&request));
    REST_API_HANDLER.forget(&request);
    free(request.call);
    free(path);
}

bool fuzz_try(struct flowring_slice input) {
    static struct ports ports;
    struct rest_api api = {
        .ports = &ports, .node_id = "a", .ttl_ns = 3600 * SECOND_NS, .lock = PTHREAD_MUTEX_INITIALIZER};

    has_ended_one = false;
    latest_path[0] = '\0';
    rest_api_set_endpoints(&api, &(struct endpoints){.over[SITE_HTTP] = {"localhost", 1}});
    while (input.size > 0) {
        for (enum field field = 0; field < BODY; field++)
            texts[field] = fuzz_text(take_field(&input));
        serve(&api, take_field(&input));
        for (enum field field = 0; field < BODY; field++)
            free(texts[field]);
    }
    rest_api_expire(&api, UINT64_MAX);
    for (size_t index = 0; index < TICKETS_MAX; index++)
        REQUIRE(api.tickets[index].stage == TICKET_FREE);
    return has_ended_one;
}

static void add_request(struct encoder *out, const char *method, const char *path, bool compresses,
                        struct flowring_slice body) {
    const struct flowring_slice fields[FIELD_COUNT] = {flowring_text(method),
                                                       flowring_text(path),
                                                       flowring_text("localhost:1"),
                                                       flowring_text("1"),
                                                       flowring_text(compresses ? "true" : ""),
                                                       flowring_text("12"),
                                                       body};

    for (enum field field = 0; field < FIELD_COUNT; field++) {
        wire_add_byte(out, (uint8_t)fields[field].size);
        encode_raw(out, fields[field].data, fields[field].size);
    }
}

void fuzz_make_seeds(void) {
    const struct flowring_slice none = flowring_text("");

    for (int compresses = 0; compresses < 2; compresses++) {
        struct packet_encoder encoder = {.compresses = compresses == 1};
        struct encoder out = {0}, packet = {0};
        packet_encode_begin(&encoder, NULL, 0, 0, &packet);
        packet_encode_end(&encoder, &packet);
        add_request(&out, "GET", REST_API_PREFIX "site-to-site", false, none);
        add_request(&out, "GET", REST_API_PREFIX "site-to-site/peers", false, none);
        add_request(&out, "POST", REST_API_PREFIX "data-transfer/input-ports/" PORT "/transactions", false,
                    none);
        add_request(&out, "POST", LATEST "/flow-files", compresses == 1, encoder_slice(&packet));
        add_request(&out, "PUT", LATEST, false, none);
        add_request(&out, "DELETE", LATEST, false, none);
        fuzz_plant(encoder_slice(&out));
        encoder_fini(&out);
        encoder_fini(&packet);
        packet_encoder_fini(&encoder);
    }
}
