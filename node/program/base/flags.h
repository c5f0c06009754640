/*
 * Command lines from tables. A command lists its own flags, each with a place in its config struct, and
 * borrows rows from the library's option table. The same rows give the parser, the checks and --help.
 */
#pragma once

#include "node/program/base/format.h"
#include "transport/base/array.h"

enum { EXIT_USAGE = 2 };

typedef ARRAY(const char *) text_list;

/* The comments give the type of the field in the command's config. */
enum flag_type {
    FLAG_SWITCH,   /* bool */
    FLAG_TEXT,     /* const char *, never empty */
    FLAG_LIST,     /* text_list: the flag may be repeated */
    FLAG_CHOICE,   /* int or an enum: the position in `argument`, which reads "lines|files" */
    FLAG_COUNT,    /* uint64_t */
    FLAG_SIZE,     /* uint64_t, in bytes */
    FLAG_DURATION, /* uint64_t, in nanoseconds. A bare number is seconds. */
};

struct flag {
    const char *name;
    enum flag_type type;
    size_t offset;        /* Of its field in the config. */
    const char *argument; /* How help shows the value. NULL for a switch. */
    const char *preset;   /* NULL leaves the field as the caller set it. */
    uint64_t min;         /* For the three numeric types. */
    uint64_t max;         /* 0 for no limit. */
    const char *help;
    const char *group;    /* Its heading in the reference. NULL continues the group of the row before. */
    const char *nifi_key; /* Its key in nifi.properties, or NULL. */
};

/* Rows of the library's option table that a command offers as flags. The first to match a row counts. */
struct borrowed_flag {
    enum flowring_option_scope scope;
    const char *name;   /* Of one option, or of a group. */
    const char *preset; /* Replaces the library's, or NULL. */
};

struct command_syntax {
    const char *name;                          /* "run" */
    const char *operands;                      /* "INPUT...", or NULL if it takes none. */
    const char *description;                   /* Help prints it above the options. */
    const char *epilogue;                      /* Help prints it below the options. May be NULL. */
    const struct flag *flags;                  /* Ends with a NULL name. */
    const struct flag *shared_flags;           /* More, which other commands have too. May be NULL. */
    const struct borrowed_flag *borrowed;      /* Ends with a NULL name. May be NULL. */
    const struct flowring_setting *rewordings; /* Other help for borrowed options, by name. May be NULL. */
};

/* Settings for the library, one per name. All zeros is an empty list, and `items` is always terminated. */
enum { SETTINGS_MAX = 64 };
struct setting_list {
    struct flowring_setting items[SETTINGS_MAX + 1];
};

/* Adds or replaces a setting. Both strings are borrowed. */
void settings_set(struct setting_list *list, const char *name, const char *value);

/* Returns the value that `settings` give the name, or NULL. */
const char *settings_find(const struct flowring_setting *settings, const char *name);

/* Returns the value in effect: the list's, or else the library's preset, which may be NULL. */
const char *settings_get(const struct setting_list *list, const char *name);

/* Only a host can do something about a put that names no member. */
static inline bool strategy_names_nodes(const struct flowring_setting *setting) {
    const char *value = setting->value + strspn(setting->value, " \t");
    return strcmp(setting->name, "strategy") == 0 && strncasecmp(value, "node", strlen("node")) == 0;
}

#define NAMING_NODES_REFUSAL "the strategy node:ATTR is only for the library; use hash:ATTR"

/*
 * For a command that starts several nodes. Chooses their I/O back end, so that a fallback is explained once,
 * and leaves in `node` what is in effect. On failure it has said why.
 */
bool io_choice_settle(struct setting_list *node);

/* What a command line holds besides the command's own flags. Its strings are borrowed from argv. */
struct arguments {
    text_list operands;
    struct setting_list node;
    struct setting_list queue;
    struct setting_list given; /* Every option that was typed, the command's own too, as it was typed. */
};

/*
 * Fills in `config` and `arguments` from argv[1] onwards, and checks the library's settings. Returns false
 * once it has printed help or a complaint: the command then ends with *exit_status. Call flags_free()
 * either way.
 */
bool flags_parse(const struct command_syntax *syntax, int argc, char **argv, void *config,
                 struct arguments *arguments, int *exit_status);
void flags_free(const struct command_syntax *syntax, void *config, struct arguments *arguments);

/* Describes a command's options, its own and then the borrowed ones. Returns false past the last. */
bool flags_at(const struct command_syntax *syntax, size_t index, struct flag *flag);

/* An option's help and its default, in whole sentences. */
struct long_text flag_describe(const struct flag *flag);

/* After flags_parse(), takes one more option as if it had been typed. `text` is borrowed. */
bool flags_set(const struct command_syntax *syntax, void *config, struct arguments *arguments,
               const char *name, const char *text, struct flowring_error *error);

/* Prints a complaint about the command line with a pointer to --help, and returns EXIT_USAGE. */
PRINTF_LIKE(2) int usage_error(const struct command_syntax *syntax, const char *format, ...);
