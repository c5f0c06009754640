/* What site-to-site-out reads: its URLs, and all that a remote site answers. */
#include "node/program/processors/site_to_site/out/site.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

enum { URLS, DESCRIPTION, HTTP_PEERS, RAW_PEERS, HTTP_RESULT, RAW_RESPONSE, FORMAT_COUNT };

static bool take_bytes(void *context, void *bytes, size_t size) {
    struct flowring_slice *rest = context;

    if (size > rest->size)
        return false;
    if (size > 0) {
        memcpy(bytes, rest->data, size);
        *rest = (struct flowring_slice){(const char *)rest->data + size, rest->size - size};
    }
    return true;
}

/* It goes into a URL, where it must stay a host. */
static void check_endpoint(const struct site_endpoint *endpoint) {
    REQUIRE(endpoint->port > 0 && endpoint->host[0] != '\0' && strpbrk(endpoint->host, "/@?# \r\n") == NULL);
}

static bool read_urls(struct flowring_slice input, struct failure *failure) {
    static struct site_urls urls;
    char *text = fuzz_text(input);
    bool is_taken = site_urls_parse(text, &urls, failure);

    for (size_t index = 0; is_taken && index < urls.count; index++)
        check_endpoint(&urls.items[index].endpoint);
    free(text);
    return is_taken;
}

static bool check_peers(const struct peer_list *list) {
    REQUIRE(list->count > 0 && list->count <= SITE_PEERS_MAX);
    for (size_t index = 0; index < list->count; index++)
        check_endpoint(&list->items[index].endpoint);
    return true;
}

bool fuzz_try(struct flowring_slice input) {
    static struct peer_list list;
    unsigned format = fuzz_choose(&input, FORMAT_COUNT);
    const struct wire_source source = {take_bytes, &input};
    struct failure failure = {""};
    struct response response;
    struct site site;

    switch (format) {
    case URLS:
        return read_urls(input, &failure);
    case DESCRIPTION:
        if (!site_parse(input, SITE_RAW, "ingest", &site, &failure))
            return false;
        REQUIRE(site.port > 0 && site.port_id.text[0] != '\0' &&
                strpbrk(site.port_id.text, "/.?# \r\n") == NULL);
        return true;
    case HTTP_PEERS:
        return peer_list_parse(input, &list, &failure) && check_peers(&list);
    case RAW_PEERS:
        return peer_list_read(&source, &list, &failure) && check_peers(&list);
    case HTTP_RESULT:
        response = response_parse(input);
        break;
    default:
        if (!wire_read_response(&source, &response))
            return false;
    }
    fail_for_response(&failure, &response);
    return response.code != 0;
}

void fuzz_make_seeds(void) {
    struct encoder bytes = {0};

    fuzz_plant_choice(URLS, flowring_text("https://nifi-1:8443/nifi, https://[::1]/proxy/nifi-api/"));
    fuzz_plant_choice(
        DESCRIPTION,
        flowring_text("{\"controller\":{\"remoteSiteListeningPort\":10000,\"siteToSiteSecure\":true,"
                      "\"inputPorts\":[{\"id\":\"1\",\"name\":\"a\"},{\"id\":\"2\",\"name\":\"ingest\"}]}}"));
    fuzz_plant_choice(HTTP_PEERS, flowring_text("{\"peers\":[{\"hostname\":\"::1\",\"port\":8080,"
                                                "\"secure\":false,\"flowFileCount\":7}]}"));
    fuzz_plant_choice(HTTP_RESULT,
                      flowring_text("{\"flowFileSent\":0,\"responseCode\":250,\"message\":\"no\"}"));
    wire_add_i32(&bytes, 1);
    wire_add_text(&bytes, "nifi-1");
    wire_add_i32(&bytes, 10000);
    wire_add_byte(&bytes, true);
    wire_add_i32(&bytes, 7);
    fuzz_plant_choice(RAW_PEERS, encoder_slice(&bytes));
    bytes.size = 0;
    wire_add_response(&bytes, RESPONSE_UNAUTHORIZED, "unknown user");
    fuzz_plant_choice(RAW_RESPONSE, encoder_slice(&bytes));
    encoder_fini(&bytes);
}
