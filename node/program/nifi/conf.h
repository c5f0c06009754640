/*
 * What a node has been told, and by whom. The first to set a name wins, so sources are read from the
 * strongest to the weakest. Functions that add to it record their failure in it, for one check at the end.
 */
#pragma once

#include "node/program/nifi/properties.h"
#include "transport/base/array.h"

enum conf_kind {
    CONF_OPTION,    /* Of `flowring node`. */
    CONF_ZOOKEEPER, /* For the embedded server's own configuration file. */
    CONF_UNUSED,    /* A key of NiFi's that someone would expect to matter. */
    CONF_WARNING,   /* Only a `value`. */
};

struct conf_entry {
    enum conf_kind kind;
    const char *name;
    const char *value;
    const char *origin; /* "conf/nifi.properties:12", "command line" */
};

enum { CONF_ENTRIES_MAX = 256 };

/* All zeros is empty. */
struct conf {
    struct conf_entry entries[CONF_ENTRIES_MAX];
    size_t count;
    const char *alone_origin; /* Where they say that this is no cluster node, or NULL. */

    /* Or NULL. They are no entries, so that nothing can print them. */
    const char *keystore_password;
    const char *truststore_password;

    struct failure failure;
    ARRAY(char *) strings;
};

/* A formatted string that lasts until conf_free(). Without memory it is empty. */
PRINTF_LIKE(2) char *conf_text(struct conf *conf, const char *format, ...);

/* Copies its arguments. An empty value sets nothing. */
void conf_add(struct conf *conf, enum conf_kind kind, const char *name, const char *value,
              const char *origin);
void conf_set(struct conf *conf, const char *option, const char *value, const char *origin);
PRINTF_LIKE(2) void conf_warn(struct conf *conf, const char *format, ...);

/* Both give NULL for what is not set. */
const struct conf_entry *conf_find(const struct conf *conf, enum conf_kind kind, const char *name);
const char *conf_get(const struct conf *conf, const char *option);

bool conf_embeds_zookeeper(const struct conf *conf);

/*
 * Joins `path` to `directory` unless it is absolute. Each part that exists only in another letter case is
 * spelt as on the disk.
 */
const char *conf_locate(struct conf *conf, const char *directory, const char *path);

void conf_free(struct conf *conf);

/* A properties file whose settings are on their way into a conf. */
struct conf_file {
    struct conf *conf;
    const char *path;
    struct properties properties;
};

const char *conf_file_origin(const struct conf_file *file, const struct property *property);

/* The key's setting, or NULL if it is blank or absent. A key that is set to two values is a failure. */
const struct property *conf_file_get(const struct conf_file *file, const char *key);
