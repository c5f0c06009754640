/* Both ends of HTTP over plain loopback sockets, so that a test can say things that no client would. */
#pragma once

#include "tests/support/member.h"

struct answer {
    int status;
    const char *head;
    const char *body;
};

int http_connect(unsigned port);
void http_write(int fd, const char *text);

/* Reads until the other end hangs up, and closes. A status of 0 means that it said nothing. */
struct answer http_finish(int fd);

/* Sends "GET /path" with `headers`, each ending in CRLF, and `body`, which may be NULL. */
int http_begin(const struct member *member, const char *request, const char *headers, const char *body);
struct answer http_ask(const struct member *member, const char *request, const char *headers,
                       const char *body);

const char *token(void);
const char *authorization(void); /* The header that carries the token. */

/* A request with the token. */
struct answer api(const struct member *member, const char *request, const char *body);

/* Expects that status, and a JSON error that holds `text`. */
void expect_error(struct answer answer, int status, const char *text);

/* Something that listens and is no node. */
struct stranger {
    int listener;
    const char *url;
};

struct stranger stranger_start(void);

/* Takes one request without a body, and replies with these bytes. Returns the request. */
const char *stranger_serve(const struct stranger *stranger, const char *reply);

/* Takes a call, and gives its socket. */
int stranger_accept(const struct stranger *stranger);

/* The next request or reply on the socket, with its body if that has a length. */
char *http_read(int fd);

bool stranger_was_called(const struct stranger *stranger);
