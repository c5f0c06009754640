#include "node/program/processors/site_to_site/in/server.h"
#include "node/program/processors/site_to_site/types.h"

#define FIELD(name) offsetof(struct input_port_config, name)

static const struct processor_key keys[] = {
    TO_KEY(FIELD(to)),
    {"port-id", KEY_CUSTOM, FIELD(given_id), .example = PORT_ID_EXAMPLE, .parse = parse_port_id,
     .help = "Senders may name the port by this UUID. Without it, the id is derived from the processor's "
             "name, and is the same on every node."},
    {0},
};

static bool check(struct processor_spec *spec, struct objection *objection) {
    struct input_port_config *config = spec->config;

    if (spec->run_on == RUN_ON_PRIMARY)
        return spec_forbid(spec, objection, "run-on",
                           "senders spread over every node, so a port runs on all; remove run-on");
    config->port_id = uuid_of_name(spec->name);
    spec->input_port_id = config->port_id.text;
    return config->given_id.text[0] == '\0' || uuid_parse(config->given_id.text, &config->port_id) ||
           spec_forbid(spec, objection, "port-id",
                       "senders take only a UUID for a port's id; write one, or remove port-id");
}

static void declare_ports(const struct processor_host *host, const struct processor_spec *const *specs,
                          size_t count, struct failure *failure) {
    struct port_label labels[INPUT_PORTS_MAX];

    ASSERT(count <= INPUT_PORTS_MAX, "every processor of a flow may be a port");
    for (size_t index = 0; index < count; index++) {
        labels[index].id = ((const struct input_port_config *)specs[index]->config)->port_id;
        name_copy(labels[index].name, specs[index]->name);
    }
    site_server_review(host->site_server, labels, count, failure);
}

const struct processor_type SITE_TO_SITE_IN_TYPE = {
    .name = "site-to-site-in",
    .summary = "It is an input port that NiFi and MiNiFi push flowfiles to, at least once.",
    .run_on = RUN_ON_ALL,
    .keys = keys,
    .config_size = sizeof(struct input_port_config),
    .check = check,
    .main = input_port_main,
    .review = declare_ports,
};
