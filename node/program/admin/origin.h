/* What a browser's headers give away about the page behind a request. Other clients pass both tests. */
#pragma once

#include "node/program/net/http.h"

bool origin_is_another_site(const struct http_request *request);

/*
 * Whether the Host is a name from the DNS. A site can point its own name at loopback, and the browser then
 * takes this port for part of that site.
 */
bool origin_may_be_rebound(const struct http_request *request);
