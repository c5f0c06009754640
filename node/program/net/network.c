#include "node/program/net/network.h"

#include "node/program/net/address.h"

#define MUTUAL_TLS_OPTIONS "--truststore, and --certificate or --keystore"

bool port_security_choose(const struct network_config *network, const char *host, enum tls_mode tls_mode,
                          struct port_security *security, struct failure *failure) {
    *security = (struct port_security){0};
    if (tls_mode != TLS_OFF && network->has_identity) {
        security->certificates = network->certificates;
        security->needs_certificate =
            network->has_authorities && (tls_mode == TLS_MUTUAL || !network->allows_anonymous_senders);
    }
    if (security->needs_certificate)
        return true;
    if (tls_mode == TLS_MUTUAL)
        return fail(failure, "a secure input needs certificates; give the node " MUTUAL_TLS_OPTIONS);
    return host_is_loopback(host) || network->allows_anonymous_senders ||
           fail(failure,
                "%s is off loopback, where senders need client certificates; %s, or on a network that you "
                "trust give the node --allow-anonymous-senders",
                host, tls_mode == TLS_OFF ? "make this input secure" : "give the node " MUTUAL_TLS_OPTIONS);
}
