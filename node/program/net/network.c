#include "node/program/net/network.h"

#include "node/program/net/address.h"

#include <stddef.h>

#define MUTUAL_TLS_OPTIONS "--truststore, and --certificate or --keystore"

bool gate_choose(const struct network *network, const char *host, enum gate_wish wish, struct gate *gate,
                 struct failure *failure) {
    *gate = (struct gate){NULL, NULL};
    if (wish != GATE_CLEAR_TEXT && network->identity.key != NULL) {
        gate->identity = &network->identity;
        if (wish == GATE_MUTUAL_TLS || !network->allows_anonymous_senders)
            gate->authorities = network->authorities;
    }
    if (gate->authorities != NULL)
        return true;
    if (wish == GATE_MUTUAL_TLS)
        return fail(failure, "a secure input needs certificates; give the node " MUTUAL_TLS_OPTIONS);
    return host_is_loopback(host) || network->allows_anonymous_senders ||
           fail(failure,
                "%s is off loopback, where senders need client certificates; %s, or on a network that you "
                "trust give the node --allow-anonymous-senders",
                host,
                wish == GATE_CLEAR_TEXT ? "make this input secure" : "give the node " MUTUAL_TLS_OPTIONS);
}
