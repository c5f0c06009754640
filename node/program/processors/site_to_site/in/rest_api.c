/*
 *     POST transactions                  ->  a ticket, whose id names the transaction
 *     POST ID/flow-files                 ->  the checksum
 *     DELETE ID?responseCode=12          ->  the commit, and its outcome
 *
 * The steps come on different connections, so a ticket carries the transaction between them. MiNiFi C++
 * takes a 5xx answer to the DELETE for success and drops its data, and some versions take all but 400 so.
 * A commit that fails, or whose upload the node may have dropped unasked, is therefore answered with 400.
 */
#include "node/program/processors/site_to_site/in/rest_api.h"

#include "node/program/base/clock.h"
#include "node/program/base/json.h"
#include "transport/base/threads.h"

#include <inttypes.h>
#include <strings.h>

#define INPUT_PORTS REST_API_PREFIX "data-transfer/input-ports/"
#define NO_SUCH_TRANSACTION "there is no such transaction; it has ended or expired, so send it again"

/* Time enough for a sender's next step, while others wait for a ticket. */
#define ISSUED_GRACE_NS (500 * MILLISECOND_NS)
#define UPLOADED_GRACE_NS (2 * SECOND_NS)

enum { ROOM_TIMEOUT_MS = 5000, HOST_BYTES_MAX = 255 };

struct rest_call;
typedef struct http_reply step(const struct http_request *request, struct rest_call *call);

struct rest_call {
    struct rest_api *api;
    step *step;
    struct endpoints own;
    char port_id[64];
    char ticket_id[64];

    /* Of an upload. */
    struct ticket *ticket;
    struct site_transaction *transaction;
};

/* ---- Replies ------------------------------------------------------------------------------------ */

/* Takes over `body`, which may be NULL for lack of memory. */
static struct http_reply reply_with(unsigned status, json_t *body) {
    char *text = json_dumps(body, JSON_COMPACT);

    json_decref(body);
    return text != NULL ? reply_bytes(status, "application/json", text, strlen(text))
                        : (struct http_reply){.status = status};
}

/* Any further field would make clients before NiFi 2.7 see a failure. */
static struct http_reply reply_result(unsigned status, enum response_code code, uint64_t count,
                                      const char *message) {
    return reply_with(status, json_pack("{sI si ss*}", "flowFileSent", (json_int_t)count, "responseCode",
                                        (int)code, "message", message));
}

static struct http_reply refuse(unsigned status, const char *why) {
    return reply_result(status, RESPONSE_ABORT, 0, why);
}

static struct http_reply refuse_as(enum response_code code, const char *why) {
    return reply_result(code == RESPONSE_UNKNOWN_PORT ? MHD_HTTP_NOT_FOUND
                        : code == RESPONSE_ABORT      ? MHD_HTTP_BAD_REQUEST
                                                      : MHD_HTTP_SERVICE_UNAVAILABLE,
                        code, 0, why);
}

static struct http_reply accept_with(const struct rest_call *call, struct http_reply reply) {
    struct long_text seconds = text_format("%" PRIu64, call->api->ttl_ns / SECOND_NS);

    reply = reply_with_header(reply, SITE_HEADER("protocol-version"), "1");
    return reply_with_header(reply, SITE_HEADER("server-transaction-ttl"), seconds.text);
}

/* ---- Discovery ---------------------------------------------------------------------------------- */

static json_t *port_if_on(const struct endpoint *endpoint) {
    return endpoint->port != 0 ? json_integer(endpoint->port) : NULL;
}

/* A Remote Process Group sends nothing to a port that is stopped, so that is said only if no peer runs it. */
static void note_peer(void *context, const struct listed_peer *peer) {
    *(bool *)context |= !peer->is_this_node;
}

static struct http_reply describe_site(const struct http_request *request, struct rest_call *call) {
    struct ports *ports = call->api->ports;
    json_t *list = json_array();
    struct port_label label;
    bool runs_here, runs_somewhere = false;

    (void)request;
    peers_visit(ports->node, SITE_RAW, note_peer, &runs_somewhere);
    peers_visit(ports->node, SITE_HTTP, note_peer, &runs_somewhere);
    for (size_t index = 0; ports_label_at(ports, index, &label, &runs_here); index++)
        list = list_with(list, json_pack("{ss ss ss ss}", "id", label.id.text, "name", label.name, "comments",
                                         "", "state", runs_here || runs_somewhere ? "RUNNING" : "STOPPED"));
    int count = (int)json_array_size(list);
    return reply_with(MHD_HTTP_OK,
                      json_pack("{s{ss ss ss ss so* so* sb si si so s[]}}", "controller", "id",
                                uuid_of_name("").text, "name", "flowring", "comments", "", "instanceId",
                                uuid_of_name(call->api->node_id).text, "remoteSiteListeningPort",
                                port_if_on(&call->own.over[SITE_RAW]), "remoteSiteHttpListeningPort",
                                port_if_on(&call->own.over[SITE_HTTP]), "siteToSiteSecure",
                                call->own.is_secure, "inputPortCount", count, "outputPortCount", 0,
                                "inputPorts", list, "outputPorts"));
}

static void add_peer(void *context, const struct listed_peer *peer) {
    json_t **list = context;

    *list = list_with(*list,
                      json_pack("{ss si sb si}", "hostname", peer->endpoint.host, "port", peer->endpoint.port,
                                "secure", peer->is_secure, "flowFileCount", (int)peer->flowfile_count));
}

static struct http_reply list_peers(const struct http_request *request, struct rest_call *call) {
    json_t *list = json_array();

    (void)request;
    peers_visit(call->api->ports->node, SITE_HTTP, add_peer, &list);
    return accept_with(call, reply_with(MHD_HTTP_OK, json_pack("{so}", "peers", list)));
}

/* ---- Tickets ------------------------------------------------------------------------------------ */

static bool is_idle(const struct ticket *ticket) {
    return ticket->stage == TICKET_ISSUED || ticket->stage == TICKET_UPLOADED;
}

static bool is_due(const struct ticket *ticket, uint64_t now_ns) {
    return is_idle(ticket) && ticket->due_ns <= now_ns;
}

/* With the lock. It restarts the ticket's clock. */
static struct ticket *touch_ticket(const struct rest_call *call) {
    uint64_t now_ns = monotonic_ns();

    for (struct ticket *ticket = call->api->tickets; ticket < call->api->tickets + TICKETS_MAX; ticket++) {
        if (ticket->stage != TICKET_FREE && !is_due(ticket, now_ns) && !ticket->is_cancelled &&
            strcasecmp(ticket->id.text, call->ticket_id) == 0 &&
            strcasecmp(ticket->port_id.text, call->port_id) == 0) {
            ticket->due_ns = now_ns + call->api->ttl_ns;
            return ticket;
        }
    }
    return NULL;
}

/* With the lock. A free one, or else the one that has been idle for longest, if it may give way. */
static struct ticket *find_place(struct rest_api *api, uint64_t now_ns) {
    struct ticket *vacant = NULL;
    struct ticket *idlest = NULL;
    size_t idle_count = 0;

    for (struct ticket *ticket = api->tickets; ticket < api->tickets + TICKETS_MAX; ticket++) {
        if (ticket->stage == TICKET_FREE && vacant == NULL)
            vacant = ticket;
        idle_count += is_idle(ticket);
        if (is_idle(ticket) && (idlest == NULL || ticket->idle_since_ns < idlest->idle_since_ns))
            idlest = ticket;
    }
    if (idlest == NULL || (vacant != NULL && idle_count < IDLE_TICKETS_MAX))
        return vacant;
    uint64_t grace_ns = idlest->stage == TICKET_ISSUED ? ISSUED_GRACE_NS : UPLOADED_GRACE_NS;
    return idlest->idle_since_ns + grace_ns <= now_ns ? idlest : NULL;
}

/* Puts the era at the start of `id`. */
static bool issue_ticket(const struct rest_call *call, struct uuid *id) {
    struct rest_api *api = call->api;
    struct site_transaction *displaced = NULL;
    uint64_t now_ns = monotonic_ns();

    mutex_lock(&api->lock);
    struct ticket *ticket = find_place(api, now_ns);
    if (ticket != NULL) {
        displaced = is_idle(ticket) ? ticket->transaction : NULL;
        if (api->era[0] == '\0' || (displaced != NULL && !is_due(ticket, now_ns)))
            memcpy(api->era, id->text, ERA_DIGITS);
        memcpy(id->text, api->era, ERA_DIGITS);
        *ticket = (struct ticket){
            .stage = TICKET_ISSUED, .id = *id, .due_ns = now_ns + api->ttl_ns, .idle_since_ns = now_ns};
        memcpy(ticket->port_id.text, call->port_id, sizeof ticket->port_id.text - 1);
    }
    mutex_unlock(&api->lock);
    site_transaction_destroy(displaced);
    return ticket != NULL;
}

/* Leaves the transaction with its ticket if it is whole, and frees the ticket if not. Returns which. */
static bool end_upload(struct rest_call *call, bool is_whole) {
    struct ticket *ticket = call->ticket;

    mutex_lock(&call->api->lock);
    bool is_kept = is_whole && !ticket->is_cancelled;
    ticket->stage = is_kept ? TICKET_UPLOADED : TICKET_FREE;
    ticket->idle_since_ns = monotonic_ns();
    ticket->due_ns = ticket->idle_since_ns + call->api->ttl_ns;
    ticket->transaction = is_kept ? call->transaction : NULL;
    mutex_unlock(&call->api->lock);
    if (!is_kept)
        site_transaction_destroy(call->transaction);
    call->ticket = NULL;
    call->transaction = NULL;
    return is_kept;
}

void rest_api_expire(struct rest_api *api, uint64_t now_ns) {
    struct site_transaction *expired[TICKETS_MAX];
    size_t count = 0;

    mutex_lock(&api->lock);
    for (struct ticket *ticket = api->tickets; ticket < api->tickets + TICKETS_MAX; ticket++) {
        if (is_due(ticket, now_ns)) {
            expired[count++] = ticket->transaction;
            ticket->stage = TICKET_FREE;
        }
    }
    mutex_unlock(&api->lock);
    while (count > 0)
        site_transaction_destroy(expired[--count]);
}

/* ---- A transaction's steps ---------------------------------------------------------------------- */

static bool is_host_and_port(const char *text) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:[]";
    return text != NULL && *text != '\0' && strlen(text) <= HOST_BYTES_MAX &&
           text[strspn(text, allowed)] == '\0';
}

static struct http_reply begin(const struct http_request *request, struct rest_call *call) {
    enum response_code state = ports_state(call->api->ports, call->port_id);
    const char *host = http_header(request, MHD_HTTP_HEADER_HOST);
    struct uuid id;

    if (state != RESPONSE_PROPERTIES_OK)
        return refuse_as(state, ports_explain(state));
    if (!is_host_and_port(host))
        return refuse(MHD_HTTP_BAD_REQUEST, "the Host header is missing, or is no host and port");
    if (!uuid_draw(&id))
        return refuse(MHD_HTTP_INTERNAL_SERVER_ERROR, "the system gives no random numbers");
    if (!issue_ticket(call, &id))
        return refuse_as(RESPONSE_DESTINATION_FULL, "128 transactions are open on this node; try later");
    struct long_text url = text_format("%s://%s" INPUT_PORTS "%s/transactions/%s",
                                       call->own.is_secure ? "https" : "http", host, call->port_id, id.text);
    struct http_reply reply = reply_result(MHD_HTTP_CREATED, RESPONSE_PROPERTIES_OK, 0, NULL);
    reply = reply_with_header(reply, MHD_HTTP_HEADER_LOCATION, url.text);
    return accept_with(call, reply_with_header(reply, "x-location-uri-intent", "transaction-url"));
}

static struct http_reply begin_upload(const struct http_request *request, struct rest_call *call) {
    const char *compression = http_header(request, SITE_HEADER("use-compression"));

    mutex_lock(&call->api->lock);
    struct ticket *ticket = touch_ticket(call);
    if (ticket != NULL && ticket->stage == TICKET_ISSUED)
        (call->ticket = ticket)->stage = TICKET_UPLOADING;
    mutex_unlock(&call->api->lock);
    if (call->ticket == NULL)
        return ticket == NULL ? refuse(MHD_HTTP_NOT_FOUND, NO_SUCH_TRANSACTION)
                              : refuse(MHD_HTTP_BAD_REQUEST, "a transaction takes one upload; begin another");

    enum response_code state = ports_state(call->api->ports, call->port_id);
    if (state != RESPONSE_PROPERTIES_OK)
        return refuse_as(state, ports_explain(state));
    struct sender_address sender = sender_at(
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr);
    call->transaction =
        site_transaction_begin(call->api->ports, call->port_id, &sender,
                               compression != NULL && strcasecmp(compression, "true") == 0, ROOM_TIMEOUT_MS);
    return call->transaction != NULL ? HTTP_GO_ON : refuse(MHD_HTTP_INTERNAL_SERVER_ERROR, "out of memory");
}

/* A refusal comes with the first piece and not with the head, so that a client which is sending reads it. */
static struct http_reply feed_upload(const struct http_request *request, struct rest_call *call,
                                     struct flowring_slice piece) {
    struct http_reply reply = call->ticket == NULL ? begin_upload(request, call) : HTTP_GO_ON;
    enum packet_event event = PACKET_END;

    while (reply.status == 0 && event != PACKET_STARVED)
        if ((event = site_transaction_feed(call->transaction, &piece)) == PACKET_REFUSED)
            reply = refuse_as(call->transaction->refusal, call->transaction->failure.message);
    if (reply.status != 0 && call->ticket != NULL)
        end_upload(call, false);
    return reply;
}

static struct http_reply finish_upload(const struct http_request *request, struct rest_call *call) {
    struct http_reply refusal = feed_upload(request, call, flowring_text(""));

    if (refusal.status != 0)
        return refusal;
    bool is_whole = call->transaction->flowfile_count > 0 && !call->transaction->decoder.is_amid_packet;
    struct formatted checksum = checksum_to_text(call->transaction->decoder.checksum);
    if (!end_upload(call, is_whole))
        return is_whole ? refuse(MHD_HTTP_NOT_FOUND, NO_SUCH_TRANSACTION)
                        : reply_text(MHD_HTTP_BAD_REQUEST, "the body is empty, or ends amid a flowfile");

    return accept_with(call, reply_copy(MHD_HTTP_ACCEPTED, "text/plain", flowring_text(checksum.text)));
}

static struct http_reply extend(const struct http_request *request, struct rest_call *call) {
    (void)request;
    mutex_lock(&call->api->lock);
    bool exists = touch_ticket(call) != NULL;
    mutex_unlock(&call->api->lock);
    return exists ? accept_with(call, reply_result(MHD_HTTP_OK, RESPONSE_CONTINUE, 0, NULL))
                  : refuse(MHD_HTTP_NOT_FOUND, NO_SUCH_TRANSACTION);
}

static struct http_reply settle(const struct rest_call *call, struct site_transaction *transaction,
                                long code) {
    if (code == RESPONSE_CANCEL || code == RESPONSE_BAD_CHECKSUM)
        return accept_with(call, reply_result(MHD_HTTP_OK, RESPONSE_CANCEL, 0, NULL));
    if (code != RESPONSE_CONFIRM)
        return refuse(MHD_HTTP_BAD_REQUEST,
                      "responseCode is not 12, 15 or 19, so the transaction was dropped");
    if (transaction == NULL)
        return refuse(MHD_HTTP_BAD_REQUEST,
                      "there is no whole upload to commit, so the transaction was dropped");

    enum response_code outcome = site_transaction_commit(transaction);
    return has_failed(&transaction->failure)
               ? refuse(MHD_HTTP_BAD_REQUEST, transaction->failure.message)
               : accept_with(call, reply_result(MHD_HTTP_OK, outcome, transaction->flowfile_count, NULL));
}

static struct http_reply end(const struct http_request *request, struct rest_call *call) {
    const char *code =
        MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, "responseCode");
    struct site_transaction *transaction = NULL;

    mutex_lock(&call->api->lock);
    struct ticket *ticket = touch_ticket(call);
    if (ticket != NULL && ticket->stage == TICKET_UPLOADING) {
        ticket->is_cancelled = true;
    } else if (ticket != NULL) {
        transaction = ticket->transaction;
        ticket->stage = TICKET_FREE;
    }
    bool is_of_this_era = strncasecmp(call->ticket_id, call->api->era, ERA_DIGITS) == 0;
    mutex_unlock(&call->api->lock);
    if (ticket == NULL)
        return refuse(is_of_this_era ? MHD_HTTP_NOT_FOUND : MHD_HTTP_BAD_REQUEST, NO_SUCH_TRANSACTION);

    bool is_a_code = code != NULL && code[strspn(code, "0123456789")] == '\0';
    struct http_reply reply = settle(call, transaction, is_a_code ? strtol(code, NULL, 10) : 0);
    site_transaction_destroy(transaction);
    return reply;
}

/* ---- Routing ------------------------------------------------------------------------------------ */

/* A star stands for an id: first the port's, then the ticket's. */
static bool matches(const char *pattern, const char *path, struct rest_call *call) {
    char *id = call->port_id;

    for (; *pattern != '\0'; pattern++) {
        size_t size = strcspn(path, "/");
        if (*pattern != '*' && *pattern != *path++)
            return false;
        if (*pattern != '*')
            continue;
        snprintf(id, sizeof call->port_id, "%.*s", (int)size, path);
        id = call->ticket_id;
        path += size;
    }
    return *path == '\0';
}

static step *find_step(const struct http_request *request, struct rest_call *call) {
    static const struct {
        const char *method;
        const char *pattern;
        step *step;
    } routes[] = {
        {"GET", REST_API_PREFIX "site-to-site", describe_site},
        {"GET", REST_API_PREFIX "site-to-site/peers", list_peers},
        {"POST", INPUT_PORTS "*/transactions", begin},
        {"POST", INPUT_PORTS "*/transactions/*/flow-files", finish_upload},
        {"PUT", INPUT_PORTS "*/transactions/*", extend},
        {"DELETE", INPUT_PORTS "*/transactions/*", end},
    };

    for (size_t index = 0; index < COUNT_OF(routes); index++)
        if (strcmp(request->method, routes[index].method) == 0 &&
            matches(routes[index].pattern, request->path, call))
            return routes[index].step;
    return NULL;
}

static struct http_reply read_head(const struct http_request *request) {
    const char *version = http_header(request, SITE_HEADER("protocol-version"));
    struct rest_api *api = request->context;
    struct rest_call *call = request->call;

    call->api = api;
    mutex_lock(&api->lock);
    bool is_open = api->is_open;
    call->own = api->own;
    mutex_unlock(&api->lock);
    if (!is_open && strcmp(request->method, MHD_HTTP_METHOD_DELETE) == 0)
        return refuse(MHD_HTTP_BAD_REQUEST, NO_SUCH_TRANSACTION);
    if (!is_open)
        return reply_text(MHD_HTTP_NOT_FOUND,
                          "Site-to-Site is off on this node; give the flow a site-to-site-in, "
                          "or if it has one see flowring status");
    if ((call->step = find_step(request, call)) == NULL)
        return reply_text(MHD_HTTP_NOT_FOUND, "of NiFi's API there is only Site-to-Site, into input ports");
    if (call->step == describe_site)
        return HTTP_GO_ON;
    if (call->own.over[SITE_HTTP].port == 0)
        return reply_text(MHD_HTTP_FORBIDDEN,
                          "the HTTP transport is off; use RAW, or turn on remote-input-http");
    if (version == NULL || strtol(version, NULL, 10) < HTTP_PROTOCOL_VERSION)
        return refuse(MHD_HTTP_BAD_REQUEST, "send the header " SITE_HEADER("protocol-version") ": 1");
    if (call->ticket_id[0] != '\0')
        http_admit(request);
    return HTTP_GO_ON;
}

static struct http_reply read_piece(const struct http_request *request, struct flowring_slice piece) {
    struct rest_call *call = request->call;

    return call->step == finish_upload ? feed_upload(request, call, piece)
                                       : refuse(MHD_HTTP_BAD_REQUEST, "this request takes no body");
}

static struct http_reply answer(const struct http_request *request) {
    struct rest_call *call = request->call;
    return call->step(request, call);
}

static void forget(const struct http_request *request) {
    struct rest_call *call = request->call;

    if (call->ticket != NULL)
        end_upload(call, false);
}

const struct http_handler REST_API_HANDLER = {.call_size = sizeof(struct rest_call),
                                              .read_head = read_head,
                                              .read_piece = read_piece,
                                              .answer = answer,
                                              .forget = forget,
                                              .answers_while_closing = true};

void rest_api_set_endpoints(struct rest_api *api, const struct endpoints *own) {
    mutex_lock(&api->lock);
    if ((api->is_open = own != NULL))
        api->own = *own;
    mutex_unlock(&api->lock);
}
