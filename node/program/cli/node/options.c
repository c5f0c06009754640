#include "node/program/cli/node/options.h"

#include "node/program/base/secret_path.h"
#include "node/program/cli/commands.h"

#define FIELD(name) offsetof(struct node_options, name)

/* clang-format off */
static const struct flag settings[] = {
    {"flow", FLAG_TEXT, FIELD(flow), "FILE", .group = "flow and log",
     .help = "The flow for a cluster that has none. After that the cluster's own flow wins, and the node warns if "
             "this file differs."},
    {"log-level", FLAG_CHOICE, FIELD(log_level), LOG_LEVEL_NAMES, "info",
     .help = "Leave out of the log what matters less than this."},

    {"web-host", FLAG_TEXT, FIELD(web_host), "HOST", .group = "web port", .nifi_key = "nifi.web.http.host",
     .help = "The address of the web port, which serves administration and metrics. Off loopback it needs a "
             "certificate, or --web-tls off. Default: loopback, whatever the --host."},
    {"web-port", FLAG_COUNT, FIELD(web_port), "PORT", "8080", 0, UINT16_MAX, .nifi_key = "nifi.web.http.port",
     .help = "The number of the web port. 0 picks a free one, which the log gives."},
    {"web-tls", FLAG_CHOICE, FIELD(web_tls), "auto|on|off", "auto",
     .help = "auto serves HTTPS if there is a certificate, and without one refuses a --web-host off loopback. on "
             "insists on a certificate. off serves clear text anywhere, with a warning off loopback."},

    {"certificate", FLAG_TEXT, FIELD(certificate), "FILE", .group = "certificates",
     .help = "This node's certificate for HTTPS, then the rest of its chain, in PEM."},
    {"private-key", FLAG_TEXT, FIELD(private_key), "FILE",
     .help = "The key of the --certificate, in PEM. Default: the key in that file."},
    {"keystore", FLAG_TEXT, FIELD(keystore), "FILE",
     .help = "A PKCS12 file, in place of --certificate and --private-key. The store and its key have one password."},
    {"keystore-password-file", FLAG_TEXT, FIELD(keystore_password_file), "FILE",
     .help = "Its first line is the password of the --keystore, or of an encrypted --private-key."},
    {"truststore", FLAG_TEXT, FIELD(truststore), "FILE",
     .help = "The authorities, in PEM or PKCS12, that vouch for senders, for remote hosts, and for this node "
             "to commands that are given its --conf."},
    {"truststore-password-file", FLAG_TEXT, FIELD(truststore_password_file), "FILE",
     .help = "Its first line is the password of a PKCS12 --truststore."},

    {"input-host", FLAG_TEXT, FIELD(input_host), "HOST", .group = "network inputs",
     .help = "The address on which the flow's network inputs listen. Default: the --host."},
    {"allow-anonymous-senders", FLAG_SWITCH, FIELD(allow_anonymous_senders),
     .help = "Let the network inputs take flowfiles from senders with no certificate, even off loopback."},

    {"remote-input-host", FLAG_TEXT, FIELD(remote_input_host), "HOST", .group = "Site-to-Site",
     .nifi_key = "nifi.remote.input.host",
     .help = "The name that Site-to-Site senders are told to dial. Default: the address that is listened on, or "
             "for 0.0.0.0 the --advertise-host, or else the host name."},
    {"remote-input-port", FLAG_COUNT, FIELD(remote_input_port), "PORT", NULL, 0, UINT16_MAX,
     .nifi_key = "nifi.remote.input.socket.port",
     .help = "The port for RAW Site-to-Site, on the --input-host. 0 picks a free one. Without it RAW is off."},
    {"remote-input-http-port", FLAG_COUNT, FIELD(remote_input_http_port), "PORT", NULL, 0, UINT16_MAX,
     .help = "A port on the --input-host that serves Site-to-Site's discovery and HTTP transport, and nothing "
             "else. Without it the web port serves them."},
    {"remote-input-http", FLAG_CHOICE, FIELD(remote_input_http), "off|on", "on",
     .nifi_key = "nifi.remote.input.http.enabled",
     .help = "Whether flowfiles may come over HTTP. Discovery is served either way."},
    {"remote-input-secure", FLAG_CHOICE, FIELD(remote_input_secure), "auto|off|on", "auto",
     .nifi_key = "nifi.remote.input.secure",
     .help = "on takes only TLS with a client certificate, and off only clear text, on both transports. auto uses "
             "the certificates that the node has, but is off where a plain HTTP web port serves Site-to-Site."},
    {"remote-input-ttl", FLAG_DURATION, FIELD(remote_input_ttl_ns), "TIME", "30s",
     .nifi_key = "nifi.remote.input.http.transaction.ttl",
     .help = "How long an HTTP transaction may lie untouched, from 2s to 1 hour."},
    {"remote-input-max-bytes", FLAG_SIZE, FIELD(remote_input_max_bytes), "SIZE", "64 GB",
     .help = "The most that one Site-to-Site transaction may hold, after decompression."},

    {"zookeeper-servers", FLAG_TEXT, FIELD(zookeeper_servers), "SERVER,...", .group = "embedded ZooKeeper",
     .help = "The ensemble for --zookeeper embedded, each as HOST[:CLIENT_PORT] or, as ZooKeeper writes it, "
             "HOST:QUORUM_PORT:ELECTION_PORT[;CLIENT_PORT]. Default: one server on 127.0.0.1:2181."},
    {"zookeeper-id", FLAG_COUNT, FIELD(zookeeper_id), "N", NULL, 1, 255,
     .help = "Which of the --zookeeper-servers this node runs, counting from 1. Default: the one that is its --host."},
    {"zookeeper-connect", FLAG_TEXT, FIELD(zookeeper_connect), "HOST:PORT,...",
     .help = "Where this node finds the embedded ensemble. Default: every server's client port."},
    {"zookeeper-dir", FLAG_TEXT, FIELD(zookeeper_dir), "DIR",
     .help = "Where this node's server keeps its data and its log. Default: zookeeper in the --data-dir."},
    {NULL},
};

#define CONF_FLAG \
    {"conf", FLAG_TEXT, FIELD(conf), "DIR", \
     .help = "Read settings from flowring.properties there, and from NiFi's files. Flags win."}
/* clang-format on */

static const struct borrowed_flag borrowed[] = {
    {FLOWRING_NODE_OPTIONS, "identity", NULL}, {FLOWRING_NODE_OPTIONS, "election", NULL},
    {FLOWRING_NODE_OPTIONS, "cluster", NULL},  {FLOWRING_NODE_OPTIONS, "network", NULL},
    {FLOWRING_NODE_OPTIONS, "tuning", NULL},   {0},
};

static const struct flowring_setting rewordings[] = {
    {"secret-file", DEFAULT_SECRET_HELP " Only a node on loopback creates a missing one."},
    {"cluster-dir", "Where the nodes of one machine meet. Default, on loopback and without --zookeeper: "
                    "flowring/cluster under $XDG_STATE_HOME or ~/.local/state."},
    {"zookeeper", "The ZooKeeper servers, for nodes on several machines, or \"embedded\" to run one too."},
    {NULL, NULL},
};

const struct command_syntax NODE_SETTINGS = {
    .flags = settings, .borrowed = borrowed, .rewordings = rewordings};

static const struct flag node_flags[] = {
    CONF_FLAG,
    {"print-config", FLAG_SWITCH, FIELD(print_config),
     .help = "Print each setting and where it came from, and start nothing."},
    {"offload", FLAG_SWITCH, FIELD(offload),
     .help = "Hand a dead node's flowfiles to the cluster, then exit. Give its --id and --data-dir."},
    {NULL},
};

const struct command_syntax NODE_SYNTAX = {
    .name = "node",
    .description = "Runs one member of a cluster until SIGTERM or Ctrl-C, which keep its data.",
    .epilogue = "Examples:\n"
                "  flowring node --id a --data-dir a --flow flow.yaml\n"
                "  flowring node --id b --data-dir b --balance-port 0 --web-port 8081\n"
                "  flowring node --host 10.0.0.1 --zookeeper zk1:2181,zk2:2181,zk3:2181\n"
                "  flowring node --conf /opt/nifi/conf --print-config",
    .flags = node_flags,
    .shared_flags = settings,
    .borrowed = borrowed,
    .rewordings = rewordings,
};

static const struct flag doctor_flags[] = {
    {"json", FLAG_SWITCH, FIELD(json), .help = "Print the findings as JSON."},
    CONF_FLAG,
    {NULL},
};

const struct command_syntax DOCTOR_SYNTAX = {
    .name = "doctor",
    .description = "Checks that a node with these options could run here, and says what to change.\n"
                   "It changes nothing. Run it before the node starts, or beside it.",
    .epilogue = "Examples:\n"
                "  flowring doctor --conf /etc/flowring\n"
                "  flowring doctor --host 10.0.0.1 --zookeeper zk1:2181,zk2:2181,zk3:2181 --json",
    .flags = doctor_flags,
    .shared_flags = settings,
    .borrowed = borrowed,
    .rewordings = rewordings,
};
