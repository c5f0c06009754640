#include "node/program/nifi/nifi.h"

#include <fnmatch.h>
#include <unistd.h>

#define DIGITS "0123456789"
#define SERVER_PREFIX "server."

enum { NUMBER_DIGITS_MAX = 9, SERVER_LINES_MAX = 255 };

/* Spelt as ZooKeeper needs them. */
static const char *const numeric_keys[] = {"clientPort",
                                           "tickTime",
                                           "initLimit",
                                           "syncLimit",
                                           "minSessionTimeout",
                                           "maxSessionTimeout",
                                           "maxClientCnxns",
                                           "snapCount",
                                           "preAllocSize",
                                           "autopurge.purgeInterval",
                                           "autopurge.snapRetainCount",
                                           NULL};

static const char *const security_keys[] = {
    "secureClientPort*", "ssl*",  "authProvider*", "requireClientAuth*", "*sasl*",
    "kerberos.*",        "jaas*", "quorum.auth.*", "enforce.auth.*",     NULL};

/* They would take the server's files or ports out of the node's hands. */
static const char *const unused_keys[] = {"dataLogDir", "dynamicConfigFile", "admin.*", NULL};

static const char *match(const char *const *patterns, const char *key) {
    while (*patterns != NULL && fnmatch(*patterns, key, FNM_CASEFOLD) != 0)
        patterns++;
    return *patterns;
}

static bool is_server(const struct property *property) {
    return strncasecmp(property->key, SERVER_PREFIX, strlen(SERVER_PREFIX)) == 0;
}

static void take_setting(const struct conf_file *file, const struct property *property) {
    struct conf *conf = file->conf;
    const char *origin = conf_file_origin(file, property);
    const char *numeric_key = match(numeric_keys, property->key);
    const char *value = property->value;

    if (match(security_keys, property->key) != NULL) {
        if (strcasecmp(value, "false") != 0)
            fail(&conf->failure,
                 "%s: %s asks for TLS or SASL, which flowring cannot use with ZooKeeper; remove it, and keep "
                 "ZooKeeper on a trusted network",
                 origin, property->key);
    } else if (match(unused_keys, property->key) != NULL) {
        if (strcasecmp(value, "false") != 0)
            conf_add(conf, CONF_UNUSED, property->key, value, origin);
    } else if (numeric_key != NULL) {
        if (value[strspn(value, DIGITS)] != '\0' || strlen(value) > NUMBER_DIGITS_MAX)
            fail(&conf->failure, "%s: %s takes a plain number, not \"%s\"", origin, numeric_key, value);
        conf_add(conf, CONF_ZOOKEEPER, numeric_key, value, origin);
    } else if (strcasecmp(property->key, "dataDir") != 0) {
        conf_add(conf, CONF_ZOOKEEPER, property->key, value, origin);
    }
}

static void take_servers(const struct conf_file *file) {
    const char *list = "";
    const struct property *first = NULL;
    size_t count = 0;

    for (size_t index = 0; index < file->properties.count; index++) {
        const struct property *server = &file->properties.items[index];
        if (!is_server(server) || *server->value == '\0')
            continue;
        if (++count > SERVER_LINES_MAX) {
            fail(&file->conf->failure, "%s lists over %d servers; remove some", file->path, SERVER_LINES_MAX);
            return;
        }
        list = conf_text(file->conf, "%s%s%.16s=%.600s", list, first != NULL ? "," : "",
                         server->key + strlen(SERVER_PREFIX), server->value);
        if (first == NULL)
            first = server;
    }
    if (first != NULL)
        conf_set(file->conf, "zookeeper-servers", list, conf_file_origin(file, first));
}

/* Its first line is a key without a value, which brings the same tolerance as the other files get. */
static bool take_myid(struct conf *conf, const char *directory) {
    const char *path = conf_locate(conf, directory, "myid");
    struct properties lines;

    if (access(path, F_OK) != 0)
        return false;
    if (properties_read(&lines, path, NULL, &conf->failure)) {
        if (lines.count == 0 || *lines.items[0].value != '\0' || *lines.items[0].key == '\0')
            fail(&conf->failure, "%s must hold only this server's number, such as 1", path);
        else
            conf_set(conf, "zookeeper-id", lines.items[0].key, path);
    }
    properties_free(&lines);
    return true;
}

static void take_directories(const struct conf_file *file, const char *nifi_home) {
    struct conf *conf = file->conf;
    const struct property *data_dir = properties_find(&file->properties, "dataDir");
    bool is_named = data_dir != NULL && *data_dir->value != '\0';
    const char *const places[] = {is_named ? data_dir->value : "state/zookeeper", "states/zookeeper",
                                  "states"};

    /* NiFi's own server may have data there, and myid may not be fit for ZooKeeper as it is. */
    if (is_named)
        conf_set(conf, "zookeeper-dir",
                 conf_text(conf, "%s/flowring", conf_locate(conf, nifi_home, places[0])),
                 conf_file_origin(file, data_dir));
    if (conf_get(conf, "zookeeper-id") != NULL)
        return;
    for (size_t index = 0; index < COUNT_OF(places); index++)
        if (take_myid(conf, conf_locate(conf, nifi_home, places[index])))
            return;
    const char *servers = conf_get(conf, "zookeeper-servers");
    if (servers != NULL && strchr(servers, ',') != NULL)
        fail(&conf->failure,
             "%s/myid is missing; write the N of this node's server.N there, or give --zookeeper-id",
             conf_locate(conf, nifi_home, places[0]));
}

void zookeeper_files_read(struct conf *conf, const char *properties_path, const char *nifi_home) {
    struct conf_file file = {.conf = conf, .path = properties_path};

    if (properties_read(&file.properties, file.path, NULL, &conf->failure)) {
        /* Backwards, since here the last of a key wins. */
        for (size_t index = file.properties.count; index-- > 0 && !has_failed(&conf->failure);)
            if (!is_server(&file.properties.items[index]) && *file.properties.items[index].value != '\0')
                take_setting(&file, &file.properties.items[index]);
        take_servers(&file);
        take_directories(&file, nifi_home);
    }
    properties_free(&file.properties);
}
