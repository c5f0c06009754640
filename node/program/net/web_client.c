#include "node/program/net/web_client.h"

size_t web_gather(char *bytes, size_t one, size_t size, void *context) {
    struct web_body *body = context;

    body->is_too_large = one * size > body->size_max - body->bytes.size;
    if (!body->is_too_large)
        encode_raw(&body->bytes, bytes, one * size);
    return body->is_too_large || body->bytes.failed ? 0 : size;
}

bool web_prepare(CURL *curl, const char *method, struct curl_slist *headers, struct web_body *body) {
    return !(curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method) ||
             curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers) ||
             curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, web_gather) ||
             curl_easy_setopt(curl, CURLOPT_WRITEDATA, body));
}

bool web_trust_only(CURL *curl, char *pem) {
    return !(curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB,
                              (&(struct curl_blob){pem, strlen(pem), CURL_BLOB_COPY})) ||
             curl_easy_setopt(curl, CURLOPT_CAINFO, NULL) || curl_easy_setopt(curl, CURLOPT_CAPATH, NULL));
}

const char *web_header(CURL *curl, const char *name) {
    struct curl_header *header;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : NULL;
}
