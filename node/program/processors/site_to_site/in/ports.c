#include "node/program/processors/site_to_site/in/ports.h"

#include "transport/base/threads.h"

#include <strings.h>

/* ---- With the lock ---- */

static struct open_port *find_running(struct ports *ports, const char *id) {
    LIST_EACH (port, &ports->open, struct open_port, entry)
        if (strcasecmp(port->id.text, id) == 0 && !processor_is_stopping(port->processor))
            return port;
    return NULL;
}

static enum response_code explain_absence(const struct ports *ports, const char *id) {
    for (size_t index = 0; index < ports->label_count; index++)
        if (strcasecmp(ports->labels[index].id.text, id) == 0)
            return RESPONSE_PORT_STOPPED;
    return RESPONSE_UNKNOWN_PORT;
}

static bool is_full(struct flowring_node *node, const struct open_port *port) {
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_share_status share = {.size = sizeof share};

    if (flowring_node_status_get(node, &status, NULL) != FLOWRING_OK || status.disk_full)
        return true;
    for (size_t index = 0; flowring_share_status_at(node, status.id, index, &share); index++)
        if (strcmp(share.queue, port->queue_name) == 0)
            return share.fullness >= 1;
    return false;
}

/* ---- The calls ---- */

bool ports_declare(struct ports *ports, const struct port_label *labels, size_t count) {
    mutex_lock(&ports->lock);
    for (ports->label_count = 0; ports->label_count < count; ports->label_count++)
        ports->labels[ports->label_count] = labels[ports->label_count];
    bool has_any = count > 0 || !list_is_empty(&ports->open);
    mutex_unlock(&ports->lock);
    return has_any;
}

bool ports_label_at(struct ports *ports, size_t index, struct port_label *label, bool *is_running) {
    mutex_lock(&ports->lock);
    bool exists = index < ports->label_count;
    if (exists) {
        *label = ports->labels[index];
        *is_running = find_running(ports, label->id.text) != NULL;
    }
    mutex_unlock(&ports->lock);
    return exists;
}

void ports_open(struct ports *ports, struct open_port *port) {
    mutex_lock(&ports->lock);
    list_init(&port->transactions);
    list_append(&ports->open, &port->entry);
    mutex_unlock(&ports->lock);
}

void ports_close(struct ports *ports, struct open_port *port) {
    mutex_lock(&ports->lock);
    list_remove(&port->entry);
    LIST_EACH_SAFE (transaction, &port->transactions, struct site_transaction, entry) {
        list_remove(&transaction->entry);
        site_transaction_drop(transaction);
    }
    mutex_unlock(&ports->lock);
}

enum response_code ports_state(struct ports *ports, const char *id) {
    mutex_lock(&ports->lock);
    const struct open_port *port = find_running(ports, id);
    enum response_code state = port == NULL                 ? explain_absence(ports, id)
                               : is_full(ports->node, port) ? RESPONSE_DESTINATION_FULL
                                                            : RESPONSE_PROPERTIES_OK;
    mutex_unlock(&ports->lock);
    return state;
}

const char *ports_explain(enum response_code state) {
    if (state == RESPONSE_UNKNOWN_PORT)
        return "the flow has no site-to-site-in with that port-id; look it up at /nifi-api/site-to-site";
    if (state == RESPONSE_PORT_STOPPED)
        return "the port is not running on this node; try another node, or later";
    return "the port's queue or this node's disk is full; try another node, or later";
}

enum response_code ports_enlist(struct ports *ports, const char *id, struct site_transaction *transaction) {
    mutex_lock(&ports->lock);
    struct open_port *port = find_running(ports, id);
    enum response_code state = port != NULL ? RESPONSE_PROPERTIES_OK : explain_absence(ports, id);
    if (port != NULL) {
        list_append(&port->transactions, &transaction->entry);
        transaction->port = port;
        transaction->port_id = port->id;
    }
    mutex_unlock(&ports->lock);
    return state;
}

void ports_delist(struct ports *ports, struct site_transaction *transaction) {
    mutex_lock(&ports->lock);
    list_remove(&transaction->entry);
    mutex_unlock(&ports->lock);
}
