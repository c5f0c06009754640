#include "node/program/nifi/nifi.h"

#include "node/program/net/address.h"

#include <fnmatch.h>
#include <unistd.h>

#define SHIPPED "NiFi's default"

struct nifi {
    struct conf *conf;
    struct conf_file file;
    const char *directory;
    const char *home; /* Where NiFi's relative paths start. */
    const struct nifi_key *keys;
};

/* To pass over one of these would leave the cluster less safe than its files say, or split it. */
static const struct {
    const char *key;
    const char *harmless_value;
    const char *why_not;
} refusals[] = {
    {"nifi.zookeeper.client.secure", "false",
     "flowring cannot use TLS with ZooKeeper; set it to false, and keep ZooKeeper on a trusted network"},
    {"nifi.zookeeper.auth.type", "default",
     "flowring cannot use SASL or Kerberos with ZooKeeper; set it to default, and Access Control to "
     "CreatorOnly"},
    {"nifi.cluster.firewall.file", "",
     "flowring admits nodes by the cluster's secret, not by a list of hosts; leave it blank"},
    {"nifi.cluster.leader.election.implementation", "CuratorLeaderElectionManager",
     "flowring elects through ZooKeeper; set it to CuratorLeaderElectionManager"},
};

static const char *const unused_keys[] = {"nifi.remote.input.*",
                                          "nifi.web.https.ciphersuites.*",
                                          "nifi.web.https.network.interface*",
                                          "nifi.security.user.authorizer",
                                          "nifi.security.user.login.*",
                                          "nifi.security.user.*.url",
                                          NULL};

/* ---- Keys ---- */

static const char *origin_of(const struct nifi *nifi, const struct property *property) {
    return conf_file_origin(&nifi->file, property);
}

static const struct property *get(const struct nifi *nifi, const char *key) {
    const struct property *property = conf_file_get(&nifi->file, key);

    if (property != NULL && conf_file_get(&nifi->file, conf_text(nifi->conf, "%s.protected", key)) != NULL)
        fail(&nifi->conf->failure,
             "%s: %s is protected, and flowring cannot decrypt it; write it in plain text",
             origin_of(nifi, property), key);
    return property;
}

static const struct property *get_option(const struct nifi *nifi, const char *option) {
    for (const struct nifi_key *key = nifi->keys; key->option != NULL; key++)
        if (strcmp(key->option, option) == 0)
            return get(nifi, key->key);
    return NULL;
}

/* NiFi takes a misspelt "true" for false, which is never what was meant. */
static bool is_true(const struct nifi *nifi, const struct property *property) {
    if (property == NULL || strcasecmp(property->value, "false") == 0)
        return false;
    return strcasecmp(property->value, "true") == 0 ||
           fail(&nifi->conf->failure, "%s: %s takes true or false, not \"%s\"", origin_of(nifi, property),
                property->key, property->value);
}

static void take(const struct nifi *nifi, const char *option, const struct property *property) {
    if (property != NULL)
        conf_set(nifi->conf, option, property->value, origin_of(nifi, property));
}

static void check_refusals(const struct nifi *nifi) {
    for (size_t index = 0; index < COUNT_OF(refusals); index++) {
        const struct property *property = get(nifi, refusals[index].key);
        if (property != NULL && strcasecmp(property->value, refusals[index].harmless_value) != 0)
            fail(&nifi->conf->failure, "%s: %s=%.200s: %s", origin_of(nifi, property), property->key,
                 property->value, refusals[index].why_not);
    }
}

static bool is_an_option(const struct nifi *nifi, const char *key) {
    const struct nifi_key *known = nifi->keys;
    while (known->option != NULL && strcasecmp(known->key, key) != 0)
        known++;
    return known->option != NULL;
}

static void note_unused(const struct nifi *nifi) {
    const struct properties *all = &nifi->file.properties;

    for (const struct property *property = all->items; property < all->items + all->count; property++)
        for (const char *const *pattern = unused_keys; *pattern != NULL; pattern++)
            if (fnmatch(*pattern, property->key, FNM_CASEFOLD) == 0 && !is_an_option(nifi, property->key))
                conf_add(nifi->conf, CONF_UNUSED, property->key, property->value, origin_of(nifi, property));
}

/* ---- Addresses ---- */

static void take_hosts(const struct nifi *nifi) {
    struct conf *conf = nifi->conf;
    const struct property *address = get_option(nifi, "advertise-host");
    const struct property *port = get_option(nifi, "cluster-port");

    take(nifi, "host", get_option(nifi, "host"));
    take(nifi, "host", address);
    if (address == NULL)
        return;

    /* A node listens on one address, so peers must dial that one, unless it stands for all. */
    const char *host = conf_get(conf, "host");
    if (host == NULL || strcmp(host, address->value) == 0 || host_is_wildcard(host))
        take(nifi, "advertise-host", address);
    else
        conf_add(conf, CONF_UNUSED, address->key, address->value, origin_of(nifi, address));

    /* Nodes that meet on loopback have the same host name. */
    if (host_is_loopback(address->value) && port != NULL)
        conf_set(conf, "id", conf_text(conf, "%s-%s", address->value, port->value), origin_of(nifi, address));
}

/* ---- The web port ---- */

/* Gives NULL for a file that is neither named nor there. */
static const char *locate(const struct nifi *nifi, const char *key, const char *shipped_name) {
    const struct property *named = get(nifi, key);

    if (named == NULL) {
        const char *path = conf_locate(nifi->conf, nifi->directory, shipped_name);
        return access(path, F_OK) == 0 ? path : NULL;
    }
    /* A copy of conf/ may have any name. */
    const char *path = named->value + (strncmp(named->value, "./", 2) == 0 ? 2 : 0);
    if (strncasecmp(path, "conf/", strlen("conf/")) == 0)
        return conf_locate(nifi->conf, nifi->directory, path + strlen("conf/"));
    return conf_locate(nifi->conf, nifi->home, path);
}

static void take_file(const struct nifi *nifi, const char *option, const char *key,
                      const char *shipped_name) {
    const struct property *named = get(nifi, key);
    const char *path = locate(nifi, key, shipped_name);

    if (path != NULL)
        conf_set(nifi->conf, option, path, named != NULL ? origin_of(nifi, named) : SHIPPED);
}

/* Of the types only PEM matters, which has keys of its own. A store shows its type, whatever it is called. */
static void take_identity(const struct nifi *nifi) {
    struct conf *conf = nifi->conf;
    const struct property *type = get(nifi, "nifi.security.keystoreType");
    const struct property *password = get(nifi, "nifi.security.keystorePasswd");
    const char *store = locate(nifi, "nifi.security.keystore", "keystore.p12");

    if (password == NULL)
        password = get(nifi, "nifi.security.keyPasswd");
    if (password != NULL)
        conf->keystore_password = conf_text(conf, "%s", password->value);
    if (type != NULL && strcasecmp(type->value, "PEM") == 0) {
        take_file(nifi, "certificate", "nifi.security.keystore.certificate", "certificate.pem");
        take_file(nifi, "private-key", "nifi.security.keystore.privateKey", "private-key.pem");
        conf_set(conf, "web-tls", "on", origin_of(nifi, type));
    } else if (password != NULL || (store != NULL && access(store, F_OK) == 0)) {
        take_file(nifi, "keystore", "nifi.security.keystore", "keystore.p12");
        conf_set(conf, "web-tls", "on", nifi->file.path);
    } else { /* As NiFi is shipped: it makes the store and its password at its first start. */
        conf_warn(conf,
                  "%s asks for HTTPS, but there is no key store yet, so the web port is plain HTTP; "
                  "set nifi.security.keystore",
                  nifi->file.path);
    }
}

/* As NiFi is shipped, the store is named, but is made only at its first start, along with its password. */
static void take_authorities(const struct nifi *nifi) {
    const struct property *type = get(nifi, "nifi.security.truststoreType");
    const struct property *password = get(nifi, "nifi.security.truststorePasswd");
    const char *store = locate(nifi, "nifi.security.truststore", "truststore.p12");

    if (password != NULL)
        nifi->conf->truststore_password = conf_text(nifi->conf, "%s", password->value);
    if (type != NULL && strcasecmp(type->value, "PEM") == 0)
        take_file(nifi, "truststore", "nifi.security.truststore.certificate", "truststore.pem");
    else if (password != NULL || (store != NULL && access(store, F_OK) == 0))
        take_file(nifi, "truststore", "nifi.security.truststore", "truststore.p12");
}

static void take_web(const struct nifi *nifi) {
    struct conf *conf = nifi->conf;
    const struct property *https_port = get(nifi, "nifi.web.https.port");
    const struct property *https_host = get(nifi, "nifi.web.https.host");
    const struct property *http_host = get_option(nifi, "web-host");
    bool has_identity = conf_get(conf, "keystore") != NULL || conf_get(conf, "certificate") != NULL;

    if (https_port == NULL && (https_host == NULL || get_option(nifi, "web-port") != NULL)) {
        /* That key asks for clear text by name. */
        if (http_host != NULL && !has_identity && conf_get(conf, "web-host") == NULL)
            conf_set(conf, "web-tls", "off", origin_of(nifi, http_host));
        return;
    }
    take(nifi, "web-host", https_host);
    conf_set(conf, "web-host", "127.0.0.1", SHIPPED);
    take(nifi, "web-port", https_port);
    conf_set(conf, "web-port", "8443", SHIPPED);
    if (!has_identity)
        take_identity(nifi);
    take_authorities(nifi);
}

/* ---- Site-to-Site ---- */

static void take_switch(const struct nifi *nifi, const char *option, bool is_on_if_unset) {
    const struct property *property = get_option(nifi, option);
    bool is_on = property != NULL ? is_true(nifi, property) : is_on_if_unset;

    conf_set(nifi->conf, option, is_on ? "on" : "off",
             property != NULL ? origin_of(nifi, property) : SHIPPED);
}

/* ---- ZooKeeper ---- */

static void take_zookeeper(const struct nifi *nifi) {
    struct conf *conf = nifi->conf;
    const struct property *start = get(nifi, "nifi.state.management.embedded.zookeeper.start");
    const struct property *provider = get(nifi, "nifi.state.management.provider.cluster");
    const char *path;

    if (is_true(nifi, start))
        conf_set(conf, "zookeeper", "embedded", origin_of(nifi, start));
    const char *connect_option = conf_embeds_zookeeper(conf) ? "zookeeper-connect" : "zookeeper";
    if (conf_get(conf, "zookeeper-servers") != NULL) /* Then the files speak of another ensemble. */
        connect_option = "zookeeper";
    take(nifi, connect_option, get_option(nifi, "zookeeper"));
    if ((path = locate(nifi, "nifi.state.management.configuration.file", "state-management.xml")) != NULL)
        state_management_read(conf, path, provider != NULL ? provider->value : "zk-provider", connect_option);
    conf_set(conf, "zookeeper-root", "/nifi", SHIPPED);
    if (conf_embeds_zookeeper(conf) &&
        (path = locate(nifi, "nifi.state.management.embedded.zookeeper.properties",
                       "zookeeper.properties")) != NULL)
        zookeeper_files_read(conf, path, nifi->home);
    if (conf_get(conf, "zookeeper") == NULL)
        fail(&conf->failure,
             "%s describes a cluster node, but no ZooKeeper; set nifi.zookeeper.connect.string",
             nifi->file.path);
}

static void take_election(const struct nifi *nifi) {
    struct conf *conf = nifi->conf;
    const struct property *is_node = get(nifi, "nifi.cluster.is.node");
    const struct property *connect = get_option(nifi, "zookeeper");
    bool is_clustered =
        is_node != NULL
            ? is_true(nifi, is_node)
            : connect != NULL || is_true(nifi, get(nifi, "nifi.state.management.embedded.zookeeper.start"));

    if (conf_get(conf, "cluster-dir") != NULL)
        return;
    if (is_clustered || conf_get(conf, "zookeeper") != NULL) {
        take_zookeeper(nifi);
        return;
    }
    conf->alone_origin = is_node != NULL ? origin_of(nifi, is_node) : SHIPPED;
    if (connect != NULL)
        conf_warn(conf,
                  "%s: nifi.cluster.is.node is false, so this node stays alone and does not use ZooKeeper",
                  conf->alone_origin);
}

/* ---- The whole ---- */

static const char *parent_of(struct conf *conf, const char *directory) {
    size_t size = strlen(directory);
    while (size > 1 && directory[size - 1] == '/')
        size--;
    const char *slash = memrchr(directory, '/', size);

    if (directory[size - 1] == '.' || slash == directory)
        return conf_text(conf, "%.*s/..", (int)size, directory);
    return slash != NULL ? conf_text(conf, "%.*s", (int)(slash - directory), directory) : ".";
}

static void take_all(const struct nifi *nifi) {
    const struct property *is_secure = get(nifi, "nifi.cluster.protocol.is.secure");

    check_refusals(nifi);
    if (is_true(nifi, is_secure))
        conf_set(nifi->conf, "tls", "on", origin_of(nifi, is_secure));
    take_hosts(nifi);
    take_web(nifi);
    take_switch(nifi, "remote-input-secure", true);
    take_switch(nifi, "remote-input-http", false);
    for (const struct nifi_key *key = nifi->keys; key->option != NULL; key++)
        if (strcmp(key->option, "zookeeper") != 0 && strcmp(key->option, "advertise-host") != 0)
            take(nifi, key->option, get(nifi, key->key));
    take_election(nifi);
    note_unused(nifi);
}

void nifi_read(struct conf *conf, const char *directory, const struct nifi_key *keys) {
    struct nifi nifi = {.conf = conf,
                        .file = {.conf = conf, .path = conf_locate(conf, directory, "nifi.properties")},
                        .directory = directory,
                        .home = parent_of(conf, directory),
                        .keys = keys};

    if (properties_read(&nifi.file.properties, nifi.file.path, "nifi.", &conf->failure))
        take_all(&nifi);
    properties_free(&nifi.file.properties);
}
