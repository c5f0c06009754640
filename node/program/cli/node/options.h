/* The options of `flowring node`: its own, and those that it borrows from the library. */
#pragma once

#include "node/program/base/flags.h"
#include "node/program/base/log.h"
#include "node/program/net/network.h"

enum web_tls { WEB_TLS_AUTO, WEB_TLS_ON, WEB_TLS_OFF };

struct node_options {
    const char *conf;
    bool print_config;
    bool json; /* Only the doctor's. */
    const char *flow;
    bool offload;
    enum log_level log_level;
    const char *web_host;
    uint64_t web_port;
    enum web_tls web_tls;
    const char *certificate;
    const char *private_key;
    const char *keystore;
    const char *keystore_password_file;
    const char *truststore;
    const char *truststore_password_file;
    const char *input_host;
    bool allow_anonymous_senders;
    uint64_t remote_input_port;
    const char *remote_input_host;
    uint64_t remote_input_http_port;
    int remote_input_http; /* 0 for off. */
    enum tls_mode remote_input_secure;
    uint64_t remote_input_ttl_ns;
    uint64_t remote_input_max_bytes;
    const char *zookeeper_servers;
    uint64_t zookeeper_id;
    const char *zookeeper_connect;
    const char *zookeeper_dir;
};

/* What flowring.properties may set: the options of `flowring node`, less those that say what one run does. */
extern const struct command_syntax NODE_SETTINGS;
