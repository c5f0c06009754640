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
