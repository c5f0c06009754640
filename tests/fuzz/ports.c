/*
 * Stands in for the node behind Site-to-Site. A port whose id starts with p runs, and one with q is stopped.
 */
#include "node/program/processors/site_to_site/in/ports.h"

#include "node/program/base/log.h"
#include "node/program/processors/site_to_site/in/peers.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

void log_at(enum log_level level, const char *format, ...) {
    (void)level, (void)format;
}

void peers_visit(struct flowring_node *node, enum site_transport transport, peer_visitor *visit,
                 void *context) {
    (void)node, (void)transport;
    visit(context, &(struct listed_peer){.endpoint = {"localhost", 1}});
}

enum response_code ports_state(struct ports *ports, const char *id) {
    (void)ports;
    return *id == 'p' ? RESPONSE_PROPERTIES_OK : *id == 'q' ? RESPONSE_PORT_STOPPED : RESPONSE_UNKNOWN_PORT;
}

bool ports_label_at(struct ports *ports, size_t index, struct port_label *label, bool *is_running) {
    (void)ports;
    *label = (struct port_label){{"p"}, "ingest"};
    *is_running = true;
    return index == 0;
}

struct sender_address sender_at(const struct sockaddr *address) {
    (void)address;
    return (struct sender_address){"", ""};
}

const char *ports_explain(enum response_code state) {
    return state == RESPONSE_UNKNOWN_PORT ? "unknown" : "stopped";
}

struct site_transaction *site_transaction_begin(struct ports *ports, const char *port_id,
                                                const struct sender_address *sender, bool is_compressed,
                                                int timeout_ms) {
    struct site_transaction *transaction = calloc(1, sizeof *transaction);

    (void)sender;
    REQUIRE(transaction != NULL && ports_state(ports, port_id) == RESPONSE_PROPERTIES_OK && timeout_ms > 0);
    transaction->decoder.is_compressed = is_compressed;
    return transaction;
}

enum packet_event site_transaction_feed(struct site_transaction *transaction, struct flowring_slice *input) {
    enum packet_event event;

    do
        event = packet_decode(&transaction->decoder, input);
    while (event == PACKET_BEGIN || event == PACKET_CONTENT);
    transaction->flowfile_count += event == PACKET_END;
    if (event == PACKET_REFUSED)
        fail(&transaction->failure, "%s", transaction->decoder.fault);
    return event;
}

enum response_code site_transaction_commit(struct site_transaction *transaction) {
    REQUIRE(transaction->flowfile_count > 0 && !transaction->decoder.is_amid_packet);
    return RESPONSE_FINISHED;
}

void site_transaction_destroy(struct site_transaction *transaction) {
    if (transaction != NULL)
        packet_decoder_fini(&transaction->decoder);
    free(transaction);
}
