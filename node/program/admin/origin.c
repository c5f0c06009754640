#include "node/program/admin/origin.h"

#include <string.h>

/* The browser's own verdict comes first, since a reverse proxy may have rewritten the Host. */
bool origin_is_another_site(const struct http_request *request) {
    const char *verdict = http_header(request, "Sec-Fetch-Site");
    const char *origin = http_header(request, MHD_HTTP_HEADER_ORIGIN);
    const char *host = http_header(request, MHD_HTTP_HEADER_HOST);

    if (verdict != NULL)
        return strcmp(verdict, "same-origin") != 0 && strcmp(verdict, "none") != 0;
    if (origin == NULL)
        return false;
    const char *authority = strstr(origin, "://");
    return authority == NULL || host == NULL || strcasecmp(authority + strlen("://"), host) != 0;
}

/* No web site can rebind an address, or a name without a dot such as localhost. */
bool origin_may_be_rebound(const struct http_request *request) {
    const char *host = http_header(request, MHD_HTTP_HEADER_HOST);

    return host != NULL && host[0] != '[' && strchr(host, '.') != NULL &&
           host[strspn(host, "0123456789.:")] != '\0';
}
