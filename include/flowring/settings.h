/* Settings by name, and the table that describes them. */
#ifndef FLOWRING_SETTINGS_H
#define FLOWRING_SETTINGS_H

#include <flowring/base.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Settings travel as an array that ends with a NULL name. A NULL array is empty; the last of a name wins. */
struct flowring_setting {
    const char *name;
    const char *value;
};

enum flowring_option_scope { FLOWRING_NODE_OPTIONS = 0, FLOWRING_QUEUE_OPTIONS = 1 };

/* A row of the option table, for help text and flags. Only the library makes one. */
struct flowring_option {
    const char *name;
    const char *group;    /* "identity", "election", "cluster", "network", "tuning", "queue" or "library". */
    const char *argument; /* How help shows the value. NULL for a switch, which takes true or false. */
    const char *preset;   /* NULL where the help says what happens without it. */
    const char *help;
    const char *nifi_key; /* Its key in nifi.properties, or NULL. */
};

/* Returns a static row, or NULL past the last. */
const struct flowring_option *flowring_option_at(enum flowring_option_scope scope, size_t index);

/* Checks names and values without touching anything. */
enum flowring_status flowring_settings_check(enum flowring_option_scope scope,
                                             const struct flowring_setting *settings,
                                             struct flowring_error *error);

/* "4096", "64K", "1.5 GB". Each step is 1024. */
enum flowring_status flowring_parse_size(const char *text, uint64_t *bytes, struct flowring_error *error);

/* "500ms", "5 sec", "1.5 min". The unit is required. */
enum flowring_status flowring_parse_duration(const char *text, uint64_t *nanoseconds,
                                             struct flowring_error *error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
