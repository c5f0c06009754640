/* A node's input ports, and the transactions that senders have open on them. Any thread may call these. */
#pragma once

#include "node/program/processors/processor.h"
#include "node/program/processors/site_to_site/packet.h"
#include "node/program/processors/site_to_site/protocol.h"
#include "node/program/processors/site_to_site/uuid.h"
#include "transport/base/list.h"

#include <netinet/in.h>

enum { INPUT_PORTS_MAX = 256 };

/* As the flow names it. */
struct port_label {
    struct uuid id;
    char name[FLOWRING_NAME_BYTES_MAX + 1];
};

/* A port whose processor runs. */
struct open_port {
    struct uuid id;
    const struct processor *processor;
    struct flowring_queue *queue;
    const char *queue_name;
    struct list entry;
    struct list transactions;
};

/* Set the first two, initialise the lock and `open`, and leave the rest zero. */
struct ports {
    struct flowring_node *node;
    uint64_t transaction_bytes_max;

    pthread_mutex_t lock; /* Comes before a transaction's. */
    struct port_label labels[INPUT_PORTS_MAX];
    size_t label_count;
    struct list open;
};

/* Says which ports there are. Returns whether there are any, or one is still open. */
bool ports_declare(struct ports *ports, const struct port_label *labels, size_t count);

/* Returns false past the last. */
bool ports_label_at(struct ports *ports, size_t index, struct port_label *label, bool *is_running);

void ports_open(struct ports *ports, struct open_port *port);

/* Call it once the processor is stopping. Commits under way finish, and other transactions are dropped. */
void ports_close(struct ports *ports, struct open_port *port);

/* RESPONSE_PROPERTIES_OK, or that the port is unknown, stopped or full. */
enum response_code ports_state(struct ports *ports, const char *id);

/* Why a port in that state takes nothing. */
const char *ports_explain(enum response_code state);

/* ---- Transactions ------------------------------------------------------------------------------- */

struct sender_address {
    char host[INET6_ADDRSTRLEN];
    char address[INET6_ADDRSTRLEN + sizeof ":65535"];
};

struct sender_address sender_at(const struct sockaddr *address);

/* One commit. It belongs to one thread at a time, but for site_transaction_drop(). */
struct site_transaction {
    struct packet_decoder decoder;
    uint64_t flowfile_count;
    enum response_code refusal; /* Set with `failure`, after which only destroying it is left. */
    struct failure failure;

    /* Private to transaction.c and ports.c. */
    struct ports *ports;
    struct uuid port_id;
    struct sender_address sender;
    int timeout_ms;
    uint64_t bytes;
    struct list entry; /* In its port, under the lock of the ports. */
    pthread_mutex_t lock;
    const struct open_port *port;     /* Good for as long as there is a session. */
    struct flowring_session *session; /* NULL once it is dropped. */
};

/* Each put waits `timeout_ms` for room. Returns NULL without memory. See `failure` in any other. */
struct site_transaction *site_transaction_begin(struct ports *ports, const char *port_id,
                                                const struct sender_address *sender, bool is_compressed,
                                                int timeout_ms);

/* Takes bytes off `input`, up to the end of one packet. Answers PACKET_END, _STARVED or _REFUSED. */
enum packet_event site_transaction_feed(struct site_transaction *transaction, struct flowring_slice *input);

/* Waits until it is stored. Answers RESPONSE_FINISHED, RESPONSE_FINISHED_BUT_FULL or the refusal. */
enum response_code site_transaction_commit(struct site_transaction *transaction);

/* Discards what it holds, so that every later call fails. */
void site_transaction_drop(struct site_transaction *transaction);

/* Discards what was not committed, and logs a failure. NULL is allowed. */
void site_transaction_destroy(struct site_transaction *transaction);

/* For transaction.c: lists it under its port, or says why not. */
enum response_code ports_enlist(struct ports *ports, const char *id, struct site_transaction *transaction);
void ports_delist(struct ports *ports, struct site_transaction *transaction);
