/* Packets go straight into a session, so a transaction's size costs disk and not memory. */
#include "node/program/base/log.h"
#include "node/program/processors/site_to_site/in/ports.h"
#include "transport/base/threads.h"

#include <netdb.h>

#define HOST_ATTRIBUTE "s2s.host"
#define ADDRESS_ATTRIBUTE "s2s.address"

enum { COMMIT_GRACE_MS = 1000 };

struct sender_address sender_at(const struct sockaddr *address) {
    socklen_t size =
        address->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
    struct sender_address sender = {"", ""};
    char port[sizeof "65535"];

    if (getnameinfo(address, size, sender.host, sizeof sender.host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) == 0)
        snprintf(sender.address, sizeof sender.address, "%s:%s", sender.host, port);
    return sender;
}

static bool refuse(struct site_transaction *transaction, enum response_code code, const char *why) {
    if (!has_failed(&transaction->failure))
        transaction->refusal = code;
    return fail(&transaction->failure, "%s", why);
}

static bool refuse_for_state(struct site_transaction *transaction, enum response_code state) {
    return refuse(transaction, state, ports_explain(state));
}

static bool is_alive(struct site_transaction *transaction) {
    if (transaction->session == NULL || processor_is_stopping(transaction->port->processor))
        return refuse_for_state(transaction, RESPONSE_PORT_STOPPED);
    return !has_failed(&transaction->failure);
}

static bool check(struct site_transaction *transaction, enum flowring_status status) {
    if (status < FLOWRING_OK)
        return refuse(transaction, status == FLOWRING_SYSTEM ? RESPONSE_DESTINATION_FULL : RESPONSE_ABORT,
                      flowring_session_error(transaction->session));
    return status == FLOWRING_OK || refuse_for_state(transaction, RESPONSE_DESTINATION_FULL);
}

/* Whether to repeat a call that was given PROCESSOR_TICK_MS. */
static bool retries(struct site_transaction *transaction, enum flowring_status status, int *waited_ms) {
    return status > FLOWRING_OK && is_alive(transaction) &&
           (*waited_ms += PROCESSOR_TICK_MS) < transaction->timeout_ms;
}

/* ---- Attributes ---- */

static int compare_names(struct flowring_slice a, struct flowring_slice b) {
    return a.size != b.size ? (a.size < b.size ? -1 : 1) : memcmp(a.data, b.data, a.size);
}

/* The decoder lays texts out as they came, so of two with one name the later has the later end. */
static int compare_attributes(const void *first, const void *second) {
    const struct flowring_attribute *a = first, *b = second;
    const char *a_end = (const char *)a->value.data + a->value.size;
    const char *b_end = (const char *)b->value.data + b->value.size;
    int order = compare_names(a->name, b->name);

    if (order != 0)
        return order;
    return a_end != b_end ? (a_end < b_end ? -1 : 1)
                          : (a->value.size < b->value.size) - (a->value.size > b->value.size);
}

/* As in NiFi, the last of a name wins, and what an earlier hop said of its sender is replaced. */
static size_t weed_attributes(struct flowring_attribute *attributes, size_t count) {
    size_t kept = 0;

    qsort(attributes, count, sizeof *attributes, compare_attributes);
    for (size_t index = 0; index < count; index++) {
        struct flowring_slice name = attributes[index].name;
        if ((index + 1 == count || compare_names(name, attributes[index + 1].name) != 0) &&
            compare_names(name, flowring_text(HOST_ATTRIBUTE)) != 0 &&
            compare_names(name, flowring_text(ADDRESS_ATTRIBUTE)) != 0)
            attributes[kept++] = attributes[index];
    }
    return kept;
}

/* ---- Putting ---- */

static bool count_bytes(struct site_transaction *transaction) {
    const struct packet_decoder *decoder = &transaction->decoder;
    uint64_t bytes = decoder->content_size + decoder->texts.size + 12 + 8 * decoder->attributes.count;

    if (bytes > transaction->ports->transaction_bytes_max - transaction->bytes)
        return refuse(transaction, RESPONSE_ABORT,
                      "the transaction is larger than the node's remote-input-max-bytes; send smaller "
                      "batches, or raise that");
    transaction->bytes += bytes;
    return true;
}

static bool begin_flowfile(struct site_transaction *transaction) {
    struct packet_decoder *decoder = &transaction->decoder;
    enum flowring_status status;
    int waited_ms = 0;

    if (!count_bytes(transaction))
        return false;
    size_t count = weed_attributes(decoder->attributes.items, decoder->attributes.count);
    do
        status = flowring_put_begin(transaction->session, transaction->port->queue, decoder->attributes.items,
                                    count, PROCESSOR_TICK_MS);
    while (retries(transaction, status, &waited_ms));
    return check(transaction, status);
}

static bool write_piece(struct site_transaction *transaction) {
    enum flowring_status status;
    int waited_ms = 0;

    do
        status = flowring_put_write(transaction->session, transaction->decoder.piece, PROCESSOR_TICK_MS);
    while (retries(transaction, status, &waited_ms));
    return check(transaction, status);
}

static enum packet_event feed(struct site_transaction *transaction, struct flowring_slice *input) {
    for (bool goes_on = is_alive(transaction); goes_on;) {
        switch (packet_decode(&transaction->decoder, input)) {
        case PACKET_STARVED:
            return PACKET_STARVED;
        case PACKET_BEGIN:
            goes_on = begin_flowfile(transaction);
            break;
        case PACKET_CONTENT:
            goes_on = write_piece(transaction);
            break;
        case PACKET_END:
            transaction->flowfile_count++;
            processor_count(transaction->port->processor, 1);
            return check(transaction, flowring_put_end(transaction->session)) ? PACKET_END : PACKET_REFUSED;
        case PACKET_REFUSED:
            goes_on = refuse(transaction, RESPONSE_ABORT, transaction->decoder.fault);
        }
    }
    return PACKET_REFUSED;
}

/* A stop waits a moment for a commit that has begun, since a sender without its answer sends it again. */
static bool commit(struct site_transaction *transaction) {
    enum flowring_status status;
    int waited_ms = 0;

    if (!is_alive(transaction))
        return false;
    do
        status = flowring_commit(transaction->session, PROCESSOR_TICK_MS);
    while (processor_retries(transaction->port->processor, status) &&
           (status == FLOWRING_AGAIN || (waited_ms += PROCESSOR_TICK_MS) < transaction->timeout_ms));
    if (status == FLOWRING_AGAIN)
        status = flowring_commit(transaction->session, COMMIT_GRACE_MS);
    return check(transaction, status);
}

/* ---- The calls ---- */

struct site_transaction *site_transaction_begin(struct ports *ports, const char *port_id,
                                                const struct sender_address *sender, bool is_compressed,
                                                int timeout_ms) {
    const struct flowring_attribute origin[] = {
        {flowring_text(HOST_ATTRIBUTE), flowring_text(sender->host)},
        {flowring_text(ADDRESS_ATTRIBUTE), flowring_text(sender->address)}};
    struct site_transaction *transaction = malloc(sizeof *transaction);
    struct flowring_error error;

    if (transaction == NULL)
        return NULL;
    *transaction = (struct site_transaction){.decoder.is_compressed = is_compressed,
                                             .ports = ports,
                                             .sender = *sender,
                                             .timeout_ms = timeout_ms,
                                             .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&transaction->entry);
    enum response_code state = RESPONSE_PROPERTIES_OK;
    if (flowring_session_create(ports->node, &transaction->session, &error) != FLOWRING_OK)
        refuse(transaction, RESPONSE_ABORT, error.message);
    else if (check(transaction, flowring_set_common_attributes(transaction->session, origin, 2)))
        state = ports_enlist(ports, port_id, transaction);
    if (state != RESPONSE_PROPERTIES_OK)
        refuse_for_state(transaction, state);
    if (has_failed(&transaction->failure))
        site_transaction_drop(transaction);
    return transaction;
}

enum packet_event site_transaction_feed(struct site_transaction *transaction, struct flowring_slice *input) {
    mutex_lock(&transaction->lock);
    enum packet_event event = feed(transaction, input);
    mutex_unlock(&transaction->lock);
    return event;
}

enum response_code site_transaction_commit(struct site_transaction *transaction) {
    mutex_lock(&transaction->lock);
    bool is_stored = commit(transaction);
    mutex_unlock(&transaction->lock);
    if (!is_stored)
        return transaction->refusal;
    return ports_state(transaction->ports, transaction->port_id.text) == RESPONSE_DESTINATION_FULL
               ? RESPONSE_FINISHED_BUT_FULL
               : RESPONSE_FINISHED;
}

void site_transaction_drop(struct site_transaction *transaction) {
    mutex_lock(&transaction->lock);
    flowring_session_destroy(transaction->session);
    transaction->session = NULL;
    mutex_unlock(&transaction->lock);
}

void site_transaction_destroy(struct site_transaction *transaction) {
    if (transaction == NULL)
        return;
    if (has_failed(&transaction->failure))
        log_at(transaction->refusal == RESPONSE_ABORT ? LEVEL_WARNING : LEVEL_DEBUG,
               "Site-to-Site: dropped a transaction from %s: %s", transaction->sender.host,
               transaction->failure.message);
    site_transaction_drop(transaction);
    ports_delist(transaction->ports, transaction);
    packet_decoder_fini(&transaction->decoder);
    free(transaction);
}
