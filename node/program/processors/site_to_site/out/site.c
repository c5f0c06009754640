#include "node/program/processors/site_to_site/out/site.h"

#include "node/program/base/json.h"

#include <curl/curl.h>
#include <stdlib.h>

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define URL_SEPARATORS ", \t\n"

static bool is_made_of(const char *text, const char *characters) {
    return text[0] != '\0' && text[strspn(text, characters)] == '\0';
}

static bool is_port(uint64_t number) {
    return number > 0 && number <= UINT16_MAX;
}

static json_t *load(struct flowring_slice json) {
    return json_loadb(json.data, json.size, 0, NULL);
}

bool site_id_parse(const char *text, struct site_id *id) {
    return is_made_of(text, ALPHANUMERIC "-_") &&
           snprintf(id->text, sizeof id->text, "%s", text) < (int)sizeof id->text;
}

/* ---- URLs --------------------------------------------------------------------------------------- */

static bool copy_part(CURLU *url, CURLUPart which, char *room, size_t size) {
    char *part = NULL;
    bool fits = curl_url_get(url, which, &part, CURLU_DEFAULT_PORT) == CURLUE_OK &&
                snprintf(room, size, "%s", part) < (int)size;

    curl_free(part);
    return fits;
}

static bool cut_suffix(char *text, const char *suffix) {
    char *end = text + strlen(text) - MIN(strlen(text), strlen(suffix));

    if (strcmp(end, suffix) != 0)
        return false;
    *end = '\0';
    return true;
}

static bool parse_url(const char *text, struct site_url *site) {
    CURLU *url = curl_url();
    char scheme[sizeof "https"], port[sizeof "65535"];
    bool is_parsed = url != NULL && strpbrk(text, "@?#") == NULL &&
                     curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK &&
                     copy_part(url, CURLUPART_SCHEME, scheme, sizeof scheme) &&
                     copy_part(url, CURLUPART_HOST, site->endpoint.host, sizeof site->endpoint.host) &&
                     copy_part(url, CURLUPART_PORT, port, sizeof port) &&
                     copy_part(url, CURLUPART_PATH, site->prefix, sizeof site->prefix);

    curl_url_cleanup(url);
    if (!is_parsed)
        return false;
    site->endpoint.port = (uint16_t)strtoul(port, NULL, 10);
    site->endpoint.is_secure = strcmp(scheme, "https") == 0;
    cut_suffix(site->prefix, "/");
    if (!cut_suffix(site->prefix, "/nifi-api"))
        cut_suffix(site->prefix, "/nifi");
    return is_port(site->endpoint.port) && (site->endpoint.is_secure || strcmp(scheme, "http") == 0);
}

bool site_urls_parse(const char *text, struct site_urls *urls, struct failure *failure) {
    for (urls->count = 0; *(text += strspn(text, URL_SEPARATORS)) != '\0' || urls->count == 0;
         urls->count++) {
        int length = (int)strcspn(text, URL_SEPARATORS);
        char one[1024];
        if (urls->count == SITE_URLS_MAX)
            return fail(failure, "there are more than %d; a few of the site's nodes are enough",
                        SITE_URLS_MAX);
        if (snprintf(one, sizeof one, "%.*s", length, text) >= (int)sizeof one ||
            !parse_url(one, &urls->items[urls->count]))
            return fail(failure,
                        "\"%.100s\" is not a plain http or https URL; write it like https://nifi-1:8443/nifi",
                        one);
        if (urls->items[urls->count].endpoint.is_secure != urls->items[0].endpoint.is_secure)
            return fail(failure, "some are http and some https; choose one");
        text += length;
    }
    return true;
}

/* ---- Discovery ---------------------------------------------------------------------------------- */

static bool find_port(const json_t *ports, const char *name, struct site_id *id, struct failure *failure) {
    const json_t *found = NULL;
    char names[256] = "";

    for (size_t index = 0; index < json_array_size(ports); index++) {
        const json_t *port = json_array_get(ports, index);
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s\"%s\"", index > 0 ? ", " : "",
                 text_field(port, "name"));
        if (strcmp(text_field(port, "name"), name) != 0)
            continue;
        if (found != NULL)
            return fail(failure, "it has several input ports named \"%s\"; give port-id instead", name);
        found = port;
    }
    if (found == NULL)
        return fail(failure,
                    "it shows this node no input port named \"%s\", but %s; check port-name, and that "
                    "the port allows remote access",
                    name, names[0] != '\0' ? names : "none at all");
    return site_id_parse(text_field(found, "id"), id) || fail(failure, "it gives the port no usable id");
}

static bool read_site(const json_t *controller, enum site_transport transport, const char *port_name,
                      struct site *site, struct failure *failure) {
    bool is_raw = transport == SITE_RAW;
    uint64_t port =
        count_field(controller, is_raw ? "remoteSiteListeningPort" : "remoteSiteHttpListeningPort");

    if (!json_is_object(controller))
        return fail(failure, "it does not answer like NiFi; give url the address of NiFi's web page");
    if (!is_port(port))
        return fail(failure, "it has that transport turned off; set its %s, or use transport: %s",
                    is_raw ? "nifi.remote.input.socket.port" : "nifi.remote.input.http.enabled",
                    is_raw ? "http" : "raw");
    *site = (struct site){.port = (uint16_t)port,
                          .is_secure = json_is_true(json_object_get(controller, "siteToSiteSecure"))};
    return port_name == NULL ||
           find_port(json_object_get(controller, "inputPorts"), port_name, &site->port_id, failure);
}

bool site_parse(struct flowring_slice json, enum site_transport transport, const char *port_name,
                struct site *site, struct failure *failure) {
    json_t *answer = load(json);
    bool is_read = read_site(json_object_get(answer, "controller"), transport, port_name, site, failure);

    json_decref(answer);
    return is_read;
}

/* ---- Peers -------------------------------------------------------------------------------------- */

static bool check_peer_count(size_t count, struct failure *failure) {
    return (count > 0 || fail(failure, "it lists no peers; check that its nodes are connected")) &&
           (count <= SITE_PEERS_MAX || fail(failure, "it lists more than %d peers", SITE_PEERS_MAX));
}

static bool add_peer(struct peer_list *list, const char *host, uint64_t port, bool is_secure,
                     uint64_t queued_count, struct failure *failure) {
    struct site_peer *peer = &list->items[list->count++];
    bool is_ipv6 = strchr(host, ':') != NULL;

    *peer =
        (struct site_peer){{.port = (uint16_t)port, .is_secure = is_secure}, MIN(queued_count, INT32_MAX)};
    return (is_port(port) && is_made_of(host, is_ipv6 ? "0123456789abcdefABCDEF:." : ALPHANUMERIC "-._") &&
            snprintf(peer->endpoint.host, sizeof peer->endpoint.host, is_ipv6 ? "[%s]" : "%s", host) <=
                SITE_HOST_BYTES_MAX) ||
           fail(failure,
                "it lists a peer \"%.100s\" that is no host and port; check its nifi.remote.input.host",
                host);
}

bool peer_list_parse(struct flowring_slice json, struct peer_list *list, struct failure *failure) {
    json_t *answer = load(json);
    const json_t *peers = json_object_get(answer, "peers");
    bool is_read = check_peer_count(json_array_size(peers), failure);

    for (list->count = 0; is_read && list->count < json_array_size(peers);) {
        const json_t *peer = json_array_get(peers, list->count);
        is_read = add_peer(list, text_field(peer, "hostname"), count_field(peer, "port"),
                           json_is_true(json_object_get(peer, "secure")), count_field(peer, "flowFileCount"),
                           failure);
    }
    json_decref(answer);
    return is_read;
}

bool peer_list_read(const struct wire_source *source, struct peer_list *list, struct failure *failure) {
    uint32_t count, port, queued_count;
    struct wire_text host;
    uint8_t is_secure;

    if (!wire_read_i32(source, &count) || !check_peer_count(count, failure))
        return false;
    for (list->count = 0; list->count < count;)
        if (!wire_read_text(source, &host) || !wire_read_i32(source, &port) ||
            !wire_read_byte(source, &is_secure) || !wire_read_i32(source, &queued_count) ||
            !add_peer(list, host.text, port, is_secure != 0, queued_count > INT32_MAX ? 0 : queued_count,
                      failure))
            return false;
    return true;
}

/* ---- Responses ---------------------------------------------------------------------------------- */

struct response response_parse(struct flowring_slice body) {
    json_t *result = load(body);
    uint64_t code = count_field(result, "responseCode");
    struct response response = {.code = code > 0 && code <= UINT8_MAX ? (enum response_code)code : 0};
    struct flowring_slice message = response.code != 0 ? flowring_text(text_field(result, "message")) : body;

    if (message.size > 0)
        memcpy(response.message.text, message.data, MIN(message.size, sizeof response.message.text - 1));
    response.message.text[strcspn(response.message.text, "\r\n")] = '\0';
    json_decref(result);
    return response;
}

bool fail_for_response(struct failure *failure, const struct response *response) {
    switch (response->code) {
    case RESPONSE_UNKNOWN_PORT:
        return fail(failure, "it has no such input port; check port-id or port-name");
    case RESPONSE_PORT_STOPPED:
        return fail(failure, "its input port is stopped or invalid; start that port");
    case RESPONSE_UNAUTHORIZED:
        return fail(failure,
                    "it does not authorize this node (%.150s); it must trust the node's --certificate, and "
                    "allow its subject Site-to-Site",
                    response->message.text);
    default:
        return fail(failure, "it answers with code %d (%.200s); see its log", (int)response->code,
                    response->message.text);
    }
}
