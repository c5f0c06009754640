#include "node/program/processors/site_to_site/out/client.h"

#include "node/program/base/clock.h"
#include "node/program/net/network.h"

#define STOP_GRACE_NS SECOND_NS

enum { REPLY_BYTES_MAX = 4 * 1024 * 1024, UPLOAD_BUFFER_BYTES = 256 * 1024 };

bool site_client_init(struct site_client *client) {
    return ((client->multi = curl_multi_init()) != NULL &&
            curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)SITE_PEERS_MAX) == CURLM_OK) ||
           fail(&client->processor->failure, "out of memory");
}

void site_client_fini(struct site_client *client) {
    curl_multi_cleanup(client->multi);
}

/* NiFi doubles the timeout in 32 bits, so it must not be larger. */
int site_client_timeout_ms(const struct site_client *client) {
    return (int)MIN(MAX(client->timeout_ns / MILLISECOND_NS, 1), INT32_MAX / 2);
}

/* ---- Waiting ------------------------------------------------------------------------------------ */

static void restart_clock(struct site_client *client) {
    if (!processor_is_stopping(client->processor))
        client->deadline_ns = monotonic_ns() + client->timeout_ns;
    else
        client->deadline_ns = monotonic_ns() + (client->awaits_commit ? STOP_GRACE_NS : 0);
}

/* Waits for libcurl's own sockets, and for `socket` if there are `events`. It may return early. */
static bool await(struct site_client *client, curl_socket_t socket, short events) {
    bool is_stopping = processor_is_stopping(client->processor);
    uint64_t now_ns = monotonic_ns();
    struct curl_waitfd watched[2];
    unsigned count = 0;

    if (is_stopping)
        client->deadline_ns = MIN(client->deadline_ns, now_ns + (client->awaits_commit ? STOP_GRACE_NS : 0));
    if (now_ns >= client->deadline_ns)
        return fail(&client->trouble,
                    "it did not answer in time; check that it can be reached, or raise timeout");
    if (!is_stopping)
        watched[count++] = (struct curl_waitfd){.fd = client->processor->stop_fd, .events = CURL_WAIT_POLLIN};
    if (events != 0)
        watched[count++] = (struct curl_waitfd){.fd = socket, .events = events};
    CURLMcode result =
        curl_multi_poll(client->multi, watched, count, timeout_until(client->deadline_ns, now_ns), NULL);
    return result == CURLM_OK || fail(&client->trouble, "cannot wait: %s", curl_multi_strerror(result));
}

/* libcurl's detail is left out where it holds a time, since only an equal message counts as a repeat. */
static bool explain(struct site_client *client, CURLcode result) {
    struct failure *trouble = &client->trouble;
    const char *detail = client->detail[0] != '\0' ? client->detail : curl_easy_strerror(result);

    switch (result) {
    case CURLE_PEER_FAILED_VERIFICATION:
        return fail(trouble,
                    "cannot verify it: %s; give the node a --truststore with the authority that signed its "
                    "certificate, which must hold that host name",
                    detail);
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
        return fail(trouble,
                    "the connection broke: %s; if that goes on, check that url is https only for a secure "
                    "site, and that such a site trusts this node's --certificate",
                    detail);
    default:
        return fail(trouble, "%s; check that it runs, and can be reached", curl_easy_strerror(result));
    }
}

static bool perform(struct site_client *client, CURL *curl) {
    CURLMcode result = curl_multi_add_handle(client->multi, curl);
    int count;

    restart_clock(client);
    while (result == CURLM_OK && (result = curl_multi_perform(client->multi, &count)) == CURLM_OK) {
        const CURLMsg *done = curl_multi_info_read(client->multi, &count);
        if (done != NULL)
            return done->data.result == CURLE_OK || explain(client, done->data.result);
        if (!await(client, CURL_SOCKET_BAD, 0))
            return false;
    }
    return fail(&client->trouble, "%s", curl_multi_strerror(result));
}

/* ---- Handles ------------------------------------------------------------------------------------ */

static CURLcode set_pem(CURL *curl, CURLoption option, char *pem) {
    return curl_easy_setopt(curl, option, (&(struct curl_blob){pem, strlen(pem), CURL_BLOB_COPY}));
}

static bool set_certificates(CURL *curl, const struct network_config *network) {
    if (network->certificates == NULL)
        return true;
    struct tls_edition *edition = certificates_hold(network->certificates);
    const struct tls_identity *identity = &edition->identity;
    bool is_set = (identity->key == NULL || !(set_pem(curl, CURLOPT_SSLCERT_BLOB, identity->chain) ||
                                              set_pem(curl, CURLOPT_SSLKEY_BLOB, identity->key))) &&
                  (edition->authorities == NULL || web_trust_only(curl, edition->authorities));
    tls_edition_release(edition);
    return is_set;
}

/* No proxy is taken from the environment, and QUICK_EXIT keeps a slow name server from holding up a stop. */
static bool aim(struct site_client *client, CURL *curl, const struct site_endpoint *endpoint,
                const char *path) {
    char url[1024];

    client->detail[0] = '\0';
    return curl != NULL &&
           snprintf(url, sizeof url, "%s://%s:%u%s", endpoint->is_secure ? "https" : "http", endpoint->host,
                    endpoint->port, path) < (int)sizeof url &&
           !(curl_easy_setopt(curl, CURLOPT_URL, url) || curl_easy_setopt(curl, CURLOPT_PROXY, "") ||
             curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) ||
             curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->detail) ||
             curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L) ||
             curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L)) &&
           set_certificates(curl, client->processor->host->network);
}

static void release(struct site_client *client, CURL *curl) {
    if (curl != NULL)
        (void)curl_multi_remove_handle(client->multi, curl); /* It fails only for one that was never added. */
    curl_easy_cleanup(curl);
}

/* ---- HTTP --------------------------------------------------------------------------------------- */

struct request_body {
    struct site_client *client;
    const struct web_request *request;
    struct flowring_slice unsent;
};

static size_t feed(char *room, size_t one, size_t size, void *context) {
    struct request_body *body = context;
    struct flowring_slice *unsent = &body->unsent;

    if (processor_is_stopping(body->client->processor) ||
        (unsent->size == 0 && !body->request->produce(body->request->context, unsent)))
        return CURL_READFUNC_ABORT;
    restart_clock(body->client);
    struct flowring_slice part = slice_take(unsent, one * size);
    bytes_copy((uint8_t *)room, part);
    return part.size;
}

static bool prepare_upload(CURL *curl, struct request_body *body) {
    return !(curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L) ||
             curl_easy_setopt(curl, CURLOPT_READFUNCTION, feed) ||
             curl_easy_setopt(curl, CURLOPT_READDATA, body) ||
             curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)UPLOAD_BUFFER_BYTES));
}

bool site_client_request(struct site_client *client, const struct web_request *request,
                         struct web_reply *reply) {
    struct request_body body = {.client = client, .request = request};
    CURL *curl = curl_easy_init();

    encoder_fini(&reply->body.bytes);
    *reply = (struct web_reply){.body.size_max = REPLY_BYTES_MAX};
    bool is_prepared = aim(client, curl, request->endpoint, request->path) &&
                       (request->produce == NULL || prepare_upload(curl, &body)) &&
                       web_prepare(curl, request->method, request->headers, &reply->body);
    bool is_answered = is_prepared && perform(client, curl) &&
                       curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status) == CURLE_OK;
    const char *location = is_answered ? web_header(curl, "Location") : NULL;

    if (location != NULL && strlen(location) < sizeof reply->location)
        snprintf(reply->location, sizeof reply->location, "%s", location);
    if (!is_prepared || reply->body.bytes.failed)
        client->trouble = (struct failure){"out of memory"};
    else if (reply->body.is_too_large)
        client->trouble = (struct failure){"its answer is larger than 4 MiB; check that it is NiFi"};
    release(client, curl);
    return is_answered;
}

/* ---- Bare connections --------------------------------------------------------------------------- */

bool raw_socket_open(struct raw_socket *raw, struct site_client *client,
                     const struct site_endpoint *endpoint) {
    CURL *curl = curl_easy_init();

    *raw = (struct raw_socket){.client = client, .curl = curl};
    if (!aim(client, curl, endpoint, "") || curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L) ||
        curl_easy_setopt(curl, CURLOPT_SSL_ENABLE_ALPN, 0L))
        fail(&client->trouble, "out of memory");
    else if (perform(client, curl) && curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &raw->fd) == CURLE_OK)
        return true;
    raw_socket_close(raw, flowring_text(""));
    return false;
}

bool raw_socket_write(struct raw_socket *raw, struct flowring_slice bytes) {
    restart_clock(raw->client);
    for (size_t done = 0, size; done < bytes.size; done += size) {
        size = 0;
        CURLcode result =
            curl_easy_send(raw->curl, (const char *)bytes.data + done, bytes.size - done, &size);
        if (result == CURLE_OK)
            restart_clock(raw->client);
        else if (result != CURLE_AGAIN)
            return explain(raw->client, result);
        else if (!await(raw->client, raw->fd, CURL_WAIT_POLLOUT))
            return false;
    }
    raw->used_ns = monotonic_ns();
    return true;
}

bool raw_socket_read(void *context, void *bytes, size_t wanted) {
    struct raw_socket *raw = context;

    for (size_t done = 0, size; done < wanted; done += size) {
        size = 0;
        CURLcode result = curl_easy_recv(raw->curl, (char *)bytes + done, wanted - done, &size);
        if (result == CURLE_OK && size == 0)
            return fail(&raw->client->trouble, "it hung up; see its log");
        if (result != CURLE_OK && result != CURLE_AGAIN)
            return explain(raw->client, result);
        if (result == CURLE_AGAIN && !await(raw->client, raw->fd, CURL_WAIT_POLLIN))
            return false;
    }
    return true;
}

bool raw_socket_is_fresh(struct raw_socket *raw) {
    size_t size;
    char byte;

    return raw->curl != NULL && monotonic_ns() - raw->used_ns < raw->client->timeout_ns &&
           curl_easy_recv(raw->curl, &byte, sizeof byte, &size) == CURLE_AGAIN;
}

void raw_socket_close(struct raw_socket *raw, struct flowring_slice goodbye) {
    size_t size;

    if (raw->curl != NULL && goodbye.size > 0)
        (void)curl_easy_send(raw->curl, goodbye.data, goodbye.size, &size); /* Only a courtesy. */
    release(raw->client, raw->curl);
    *raw = (struct raw_socket){0};
}
