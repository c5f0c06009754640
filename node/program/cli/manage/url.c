#include "node/program/cli/manage/url.h"

#include "node/program/net/address.h"

static bool has_part(CURLU *url, CURLUPart which, bool (*test)(const char *part)) {
    char *part = NULL;
    bool passes = curl_url_get(url, which, &part, 0) == CURLUE_OK && (test == NULL || test(part));

    curl_free(part);
    return passes;
}

static bool is_web_scheme(const char *scheme) {
    return strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0;
}

/* libcurl has already put numeric addresses into their usual form. */
static bool is_this_machine(const char *host) {
    return host_is_loopback(host) || strcmp(host, "0.0.0.0") == 0 || strcmp(host, "[::1]") == 0 ||
           strcmp(host, "[::]") == 0;
}

/* A path is kept, since a reverse proxy may serve a node under one. Gives NULL if it is no such URL. */
static CURLU *parse_url(const char *text) {
    const char *scheme = strstr(text, "://") != NULL ? "" : "http://";
    CURLU *url = curl_url();
    char whole[PATH_MAX];

    if (url != NULL && snprintf(whole, sizeof whole, "%s%s", scheme, text) < (int)sizeof whole &&
        strpbrk(text, "?#") == NULL && curl_url_set(url, CURLUPART_URL, whole, 0) == CURLUE_OK &&
        has_part(url, CURLUPART_SCHEME, is_web_scheme) && !has_part(url, CURLUPART_USER, NULL))
        return url;
    curl_url_cleanup(url);
    return NULL;
}

bool url_is_valid(const char *url) {
    CURLU *parsed = parse_url(url);
    bool is_valid = parsed != NULL;

    curl_url_cleanup(parsed);
    return is_valid;
}

static bool is_plain(const char *scheme) {
    return strcmp(scheme, "http") == 0;
}

bool url_is_safe(struct command_job *job) {
    CURLU *url = parse_url(job->url);
    bool is_exposed = url != NULL && has_part(url, CURLUPART_SCHEME, is_plain) &&
                      !has_part(url, CURLUPART_HOST, is_this_machine);

    curl_url_cleanup(url);
    return !is_exposed || job->clear_text ||
           fail(&job->failure,
                "%s would show the flow and the status to the network; use https://, or on a network that "
                "you trust give "
                "--clear-text",
                job->url);
}

CURLcode url_aim(CURL *curl, const struct command_job *job, const char *path, const char *query) {
    CURLU *url = parse_url(job->url);
    char *base = NULL;
    char whole[2 * PATH_MAX];
    CURLcode result = CURLE_OUT_OF_MEMORY;

    if (url != NULL && curl_url_get(url, CURLUPART_URL, &base, 0) == CURLUE_OK) {
        int length = (int)strlen(base);
        snprintf(whole, sizeof whole, "%.*s%s%s%s", length - (base[length - 1] == '/'), base, path,
                 *query != '\0' ? "?" : "", query);
        result = curl_easy_setopt(curl, CURLOPT_URL, whole);
    }
    /* A proxy from the environment would see all, and its loopback is not ours. */
    if (result == CURLE_OK && has_part(url, CURLUPART_HOST, is_this_machine))
        result = curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_free(base);
    curl_url_cleanup(url);
    return result;
}
