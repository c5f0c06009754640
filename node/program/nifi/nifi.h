/* Turns a NiFi conf/ directory into options. docs/guides/nifi.md says what becomes of each key. */
#pragma once

#include "node/program/nifi/conf.h"

/* An option and its key in nifi.properties. */
struct nifi_key {
    const char *option;
    const char *key;
};

/* `keys` ends with a NULL option. */
void nifi_read(struct conf *conf, const char *directory, const struct nifi_key *keys);

/* state-management.xml: sets what the provider of that id gives. Its servers go to `connect_option`. */
void state_management_read(struct conf *conf, const char *path, const char *provider_id,
                           const char *connect_option);

/* zookeeper.properties and myid: sets the zookeeper- options, and keeps the rest for the embedded server. */
void zookeeper_files_read(struct conf *conf, const char *properties_path, const char *nifi_home);
