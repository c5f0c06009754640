/* The ports that a node would listen on, and the ZooKeeper servers that it would dial. */
#include "node/program/cli/doctor/checks.h"
#include "node/program/cli/node/embedded.h"
#include "node/program/cli/node/seed.h"
#include "node/program/processors/listen_http/listen_http.h"

#include <errno.h>

/* ---- Ports ---- */

static uint16_t port_of(const char *text) {
    return (uint16_t)strtoul(text, NULL, 10);
}

static void check_port(struct doctor *doctor, const struct listen_address *others, size_t other_count,
                       const struct listen_address *own) {
    struct failure failure = {""};

    for (const struct listen_address *other = others; other < others + other_count; other++) {
        if (own->port != 0 && own->port == other->port && strcmp(own->host, other->host) == 0) {
            report(doctor, VERDICT_FAILURE, "%s and %s both want port %u; change %s", other->user, own->user,
                   own->port, own->options);
            return;
        }
    }
    if (address_check(*own, &failure))
        report(doctor, VERDICT_OK, "%s can listen on %s:%u", own->user, own->host, own->port);
    else if (errno == EADDRINUSE && doctor->node_runs)
        report(doctor, VERDICT_OK, "%s:%u is taken, as it should be while the node runs", own->host,
               own->port);
    else
        report(doctor, VERDICT_FAILURE, "%s%s", failure.message,
               errno == EADDRINUSE ? " (if it is the node that you mean, give its --conf or --data-dir)"
                                   : "");
}

static void check_security(struct doctor *doctor, const char *name) {
    struct failure failure = {""};
    struct port_security security;

    if (!has_failed(&doctor->network_failure) &&
        !port_security_choose(&doctor->network, doctor->network.input_host, TLS_AUTO, &security, &failure))
        report(doctor, VERDICT_FAILURE, "%s would not listen: %s", name, failure.message);
}

static void check_site_server(struct doctor *doctor, const struct listen_address *others,
                              size_t other_count) {
    struct site_server_config config = plan_site_server(doctor->plan);
    struct failure failure = {""};
    const char *host = doctor->network.input_host;

    config.network = &doctor->network;
    if (!has_failed(&doctor->network_failure) && !site_server_check(&config, &failure))
        report(doctor, VERDICT_FAILURE, "Site-to-Site would not listen: %s", failure.message);
    if (config.raw_port != NO_PORT)
        check_port(doctor, others, other_count, &SITE_RAW_ADDRESS(host, config.raw_port));
    if (config.http_port != NO_PORT)
        check_port(doctor, others, other_count, &SITE_HTTP_ADDRESS(host, config.http_port));
}

/* Other checks report a flow or a certificate that cannot be read. */
static void check_inputs(struct doctor *doctor, const struct listen_address *others, size_t other_count) {
    const struct node_options *options = &doctor->plan->options;
    struct listen_address input = {.host = options->input_host, .options = LISTEN_HTTP_ADDRESS_OPTIONS};
    struct seed seed = {0};

    if (options->flow != NULL && seed_init(&seed, options->flow, &(struct failure){""})) {
        for (size_t index = 0; (input.user = flow_listener(seed.flow, index, &input.port)) != NULL; index++) {
            check_security(doctor, input.user);
            check_port(doctor, others, other_count, &input);
        }
        if (flow_has_input_port(seed.flow))
            check_site_server(doctor, others, other_count);
    }
    seed_fini(&seed);
}

void check_ports(struct doctor *doctor) {
    const struct node_plan *plan = doctor->plan;
    const char *host = doctor_setting(doctor, "host");
    const struct listen_address all[] = {
        {host, port_of(doctor_setting(doctor, "balance-port")), "load balancing", "host and balance-port"},
        {host, port_of(plan_cluster_port(plan)), "the coordinator", "host and cluster-port"},
        plan_web_address(plan),
    };

    for (size_t index = 0; index < COUNT_OF(all); index++)
        check_port(doctor, all, index, &all[index]);
    check_inputs(doctor, all, COUNT_OF(all));
}

/* ---- ZooKeeper ---- */

static void ask_servers(struct doctor *doctor, const char *list) {
    unsigned serving_count = 0;

    for (struct host_port target; server_list_next(&list, &target);) {
        struct probe probe = probe_server(&target);
        bool serves = server_mode_serves(probe.mode);
        report(doctor, serves ? VERDICT_OK : VERDICT_WARNING, "%s:%u %s", target.host, target.port,
               serves ? "answers" : probe.fault);
        serving_count += serves;
    }
    if (serving_count == 0)
        report(doctor, VERDICT_FAILURE,
               "no server serves, so a node could not join its cluster; start ZooKeeper, or correct "
               "--zookeeper");
}

void check_zookeeper(struct doctor *doctor) {
    const char *servers = doctor_setting(doctor, "zookeeper");
    struct failure failure = {""};
    struct embedded embedded;

    if (servers == NULL)
        return;
    if (doctor->plan->ensemble.own == NULL || doctor->node_runs)
        ask_servers(doctor, servers);
    else if (embedded_init(&embedded, doctor->plan, &failure))
        report(doctor, VERDICT_OK, "the embedded server can start, with %s", embedded.java);
    else
        report(doctor, VERDICT_FAILURE, "%s", failure.message);
}
