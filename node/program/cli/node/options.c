#include "node/program/cli/node/options.h"

#include "node/program/base/secret_path.h"

#define FIELD(name) offsetof(struct node_options, name)

/* clang-format off */
static const struct {
    struct flag flag;
    const char *nifi_key;
} own[] = {
    {{"flow", FLAG_TEXT, FIELD(flow), "FILE",
      .help = "The flow for a cluster that has none. After that the cluster's own wins."}, NULL},
    {{"conf", FLAG_TEXT, FIELD(conf), "DIR",
      .help = "Read options from flowring.properties there, and from NiFi's files. Flags win."}, NULL},
    {{"print-config", FLAG_SWITCH, FIELD(print_config),
      .help = "Print each setting and where it came from, and start nothing."}, NULL},
    {{"offload", FLAG_SWITCH, FIELD(offload),
      .help = "Hand a dead node's flowfiles to the cluster, then exit. Give its --id and --data-dir."}, NULL},
    {{"log-level", FLAG_CHOICE, FIELD(log_level), LOG_LEVEL_NAMES, "info",
      .help = "Leave out of the log what matters less than this."}, NULL},

    {{"web-host", FLAG_TEXT, FIELD(web_host), "HOST",
      .help = "The address for administration. Default: loopback, whatever the --host."},
     "nifi.web.http.host"},
    {{"web-port", FLAG_COUNT, FIELD(web_port), "PORT", "8080", 0, UINT16_MAX,
      "Its port; 0 picks a free one."},
     "nifi.web.http.port"},
    {{"web-tls", FLAG_CHOICE, FIELD(web_tls), "auto|on|off", "auto",
      .help = "auto serves HTTPS if there is a certificate, and without one stays on loopback. off allows "
              "clear text anywhere."}, NULL},
    {{"certificate", FLAG_TEXT, FIELD(certificate), "FILE",
      .help = "This node's certificate for HTTPS, then the rest of its chain, in PEM."}, NULL},
    {{"private-key", FLAG_TEXT, FIELD(private_key), "FILE",
      .help = "Its key, in PEM. Default: in the --certificate file."}, NULL},
    {{"keystore", FLAG_TEXT, FIELD(keystore), "FILE",
      .help = "A PKCS12 file, in place of those two."}, NULL},
    {{"keystore-password-file", FLAG_TEXT, FIELD(keystore_password_file), "FILE",
      .help = "Its first line is the password of the --keystore, or of an encrypted --private-key."}, NULL},
    {{"truststore", FLAG_TEXT, FIELD(truststore), "FILE",
      .help = "The authorities, in PEM or PKCS12, that vouch for senders, for remote hosts, and for this node "
              "to commands given its --conf."}, NULL},
    {{"truststore-password-file", FLAG_TEXT, FIELD(truststore_password_file), "FILE",
      .help = "Its first line is the password of a PKCS12 --truststore."}, NULL},
    {{"input-host", FLAG_TEXT, FIELD(input_host), "HOST",
      .help = "The address on which the flow's network inputs listen. Default: the --host."}, NULL},
    {{"allow-anonymous-senders", FLAG_SWITCH, FIELD(allow_anonymous_senders),
      .help = "Let those inputs take flowfiles from senders with no certificate, even off loopback."}, NULL},
    {{"remote-input-host", FLAG_TEXT, FIELD(remote_input_host), "HOST",
      .help = "The name that Site-to-Site senders are told to dial. Default: the address that is listened on."},
     "nifi.remote.input.host"},
    {{"remote-input-port", FLAG_COUNT, FIELD(remote_input_port), "PORT", NULL, 0, UINT16_MAX,
      "The port for RAW Site-to-Site; 0 picks a free one. Without it RAW is off."},
     "nifi.remote.input.socket.port"},
    {{"remote-input-http-port", FLAG_COUNT, FIELD(remote_input_http_port), "PORT", NULL, 0, UINT16_MAX,
      "A port of its own for Site-to-Site's discovery and HTTP transport. Default: the web port."}, NULL},
    {{"remote-input-http", FLAG_CHOICE, FIELD(remote_input_http), "off|on", "on",
      .help = "Whether flowfiles may come over HTTP. Discovery is served either way."},
     "nifi.remote.input.http.enabled"},
    {{"remote-input-secure", FLAG_CHOICE, FIELD(remote_input_secure), "auto|off|on", "auto",
      .help = "on takes only TLS with a client certificate, and off only clear text. auto uses the "
              "certificates that the node has."},
     "nifi.remote.input.secure"},
    {{"remote-input-ttl", FLAG_DURATION, FIELD(remote_input_ttl_ns), "TIME", "30s",
      .help = "How long an HTTP transaction may lie untouched, from 2s to 1 hour."},
     "nifi.remote.input.http.transaction.ttl"},
    {{"remote-input-max-bytes", FLAG_SIZE, FIELD(remote_input_max_bytes), "SIZE", "64 GB",
      .help = "The most that one Site-to-Site transaction may hold, after decompression."}, NULL},

    {{"zookeeper-servers", FLAG_TEXT, FIELD(zookeeper_servers), "SERVER,...",
      .help = "The ensemble for --zookeeper embedded, each as HOST[:CLIENT_PORT] or, as ZooKeeper writes it, "
              "HOST:QUORUM_PORT:ELECTION_PORT[;CLIENT_PORT]. Default: one server on 127.0.0.1:2181."}, NULL},
    {{"zookeeper-id", FLAG_COUNT, FIELD(zookeeper_id), "N", NULL, 1, 255,
      "Which of those servers this node runs, counting from 1. Default: the one that is its --host."}, NULL},
    {{"zookeeper-connect", FLAG_TEXT, FIELD(zookeeper_connect), "HOST:PORT,...",
      .help = "Where this node finds that ensemble. Default: every server's client port."}, NULL},
    {{"zookeeper-dir", FLAG_TEXT, FIELD(zookeeper_dir), "DIR",
      .help = "Where that server keeps its data and its log. Default: zookeeper in the --data-dir."}, NULL},
};
/* clang-format on */

enum { OWN_COUNT = COUNT_OF(own) };

static const struct borrowed_flag borrowed[] = {
    {FLOWRING_NODE_OPTIONS, "identity", NULL}, {FLOWRING_NODE_OPTIONS, "election", NULL},
    {FLOWRING_NODE_OPTIONS, "cluster", NULL},  {FLOWRING_NODE_OPTIONS, "network", NULL},
    {FLOWRING_NODE_OPTIONS, "tuning", NULL},   {0},
};

static const struct flowring_setting rewordings[] = {
    {"secret-file", DEFAULT_SECRET_HELP},
    {"cluster-dir", "Where the nodes of one machine meet. Default, on loopback and without --zookeeper: "
                    "$XDG_STATE_HOME/flowring/cluster."},
    {"zookeeper", "The ZooKeeper servers, for nodes on several machines, or \"embedded\" to run one too."},
    {NULL, NULL},
};

static struct flag flags[OWN_COUNT + 1];

static const struct command_syntax syntax = {
    .name = "node",
    .description = "Runs one member of a cluster until SIGTERM or Ctrl-C, which keep its data.",
    .epilogue = "Examples:\n"
                "  flowring node --id a --data-dir a --flow flow.yaml\n"
                "  flowring node --id b --data-dir b --balance-port 0 --web-port 8081\n"
                "  flowring node --host 10.0.0.1 --zookeeper zk1:2181,zk2:2181,zk3:2181\n"
                "  flowring node --conf /opt/nifi/conf --print-config",
    .flags = flags,
    .borrowed = borrowed,
    .rewordings = rewordings,
};

const struct command_syntax *node_syntax(void) {
    for (size_t index = 0; index < OWN_COUNT; index++)
        flags[index] = own[index].flag;
    return &syntax;
}

const struct command_syntax *doctor_syntax(void) {
    static struct flag doctor_flags[OWN_COUNT + 2] = {
        {"json", FLAG_SWITCH, FIELD(json), .help = "Print the findings as JSON."}};
    static const struct command_syntax doctor = {
        .name = "doctor",
        .description = "Checks that a node with these options could run here, and says what to change.\n"
                       "It changes nothing. Run it before the node starts, or beside it.",
        .epilogue = "Examples:\n"
                    "  flowring doctor --conf /etc/flowring\n"
                    "  flowring doctor --host 10.0.0.1 --zookeeper zk1:2181,zk2:2181,zk3:2181 --json",
        .flags = doctor_flags,
        .borrowed = borrowed,
        .rewordings = rewordings,
    };

    for (size_t index = 0, count = 1; index < OWN_COUNT; index++)
        if (!node_option_is_a_mode(own[index].flag.name) || strcmp(own[index].flag.name, "conf") == 0)
            doctor_flags[count++] = own[index].flag;
    return &doctor;
}

const char *node_option_nifi_key(const char *name) {
    const struct flowring_option *option;

    for (size_t index = 0; index < OWN_COUNT; index++)
        if (strcmp(own[index].flag.name, name) == 0)
            return own[index].nifi_key;
    for (size_t index = 0; (option = flowring_option_at(FLOWRING_NODE_OPTIONS, index)) != NULL; index++)
        if (strcmp(option->name, name) == 0)
            return option->nifi_key;
    return NULL;
}

bool node_option_is_a_mode(const char *name) {
    return strcmp(name, "conf") == 0 || strcmp(name, "print-config") == 0 || strcmp(name, "offload") == 0;
}
