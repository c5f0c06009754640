/*
 * What a type of processor says of itself: its keys, its checks and its main function. Each type is a folder
 * here and a row in flow/types.c. docs/internals/adding-a-processor.md shows how to write one.
 *
 * A type is to a spec as a class is to an object: the spec is one entry of a flow, and holds the type's
 * config. A processor (processor.h) is a thread that runs a spec.
 */
#pragma once

#include "node/program/processors/processor.h"
#include "transport/base/array.h"

#include <stddef.h>

/* ---- Keys --------------------------------------------------------------------------------------- */

/*
 * Each comment begins with the C type of the key's field. ${node} is replaced in paths, globs and commands.
 */
enum key_kind {
    KEY_FROM,          /* struct named_queue, which the processor takes from. */
    KEY_TO,            /* struct named_queue, which it puts into. It may be a list. */
    KEY_TO_OR_DROP,    /* Likewise, and its name stays NULL for `drop`. */
    KEY_FAILURE,       /* struct named_queue, where it sets bad flowfiles aside. It has a default. */
    KEY_ROUTES,        /* struct routes */
    KEY_NAME,          /* const char * */
    KEY_TEXT,          /* const char * */
    KEY_PATH,          /* const char * */
    KEY_INPUT_PATH,    /* const char *, the file or directory that a source reads. */
    KEY_OUTPUT_PATH,   /* const char *, the directory that a sink writes to. See `tend_output`. */
    KEY_GLOB,          /* const char * */
    KEY_GLOBS,         /* const char *const *, which ends with NULL. One glob may stand for a list. */
    KEY_CHOICE,        /* An enum whose values are in the order of `choices`. */
    KEY_SWITCH,        /* bool, which is true for the second of two `choices`. */
    KEY_SIZE,          /* uint64_t, in bytes. */
    KEY_POSITIVE_SIZE, /* uint64_t, in bytes and above 0. */
    KEY_DURATION,      /* uint64_t, in nanoseconds. */
    KEY_PERIOD,        /* uint64_t, in nanoseconds and above 0. */
    KEY_COUNT,         /* uint64_t, above 0. */
    KEY_RATE,          /* double, in flowfiles a second and above 0. */
    KEY_PORT,          /* uint16_t, a TCP port that the processor listens on. */
    KEY_COMMAND,       /* const char *const *, which ends with NULL. */
    KEY_EXTRACT,       /* struct extractor * */
    KEY_PATTERN,       /* struct extractor *, which has one test. */
    KEY_CUSTOM,        /* Whatever `parse` fills in. */
};

#define FAILURE_QUEUE_SUFFIX ".failed"

struct named_queue {
    const char *name;              /* NULL if the key was not given. */
    const char *const *others;     /* The rest of a list, which ends with NULL. NULL for a single name. */
    struct flowring_queue *handle; /* The engine sets it before the processor starts. A list has a fan-out. */
};

struct processor_key {
    const char *name;
    enum key_kind kind;
    size_t offset;      /* Of its field in the type's config. */
    const char *preset; /* The default, as a user would write it. Without one, the field is zero. */
    bool is_required;
    const char *example;        /* A value, for messages that say how to write one. */
    const char *const *choices; /* See CHOICES(). */
    bool (*parse)(const char *text, void *field, struct failure *cause);
    const char *help; /* One or two sentences, for the reference. */
};

static inline bool key_names_queues(const struct processor_key *key) {
    return key->kind <= KEY_FAILURE;
}

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Rows that many types have. */
#define FROM_KEY(offset)                                                                   \
    {                                                                                      \
        "from", KEY_FROM, offset, .is_required = true, .example = "QUEUE",                 \
                                  .help = "The processor takes flowfiles from this queue." \
    }
#define TO_KEY(offset)                                                                                 \
    {                                                                                                  \
        "to", KEY_TO, offset,                                                                          \
            .is_required = true, .example = "QUEUE",                                                   \
            .help = "The processor puts each flowfile into this queue, or into every queue of a list." \
    }
#define FAILURE_KEY(offset)                                                                                  \
    {                                                                                                        \
        "failure", KEY_FAILURE, offset, .example = "QUEUE",                                                  \
                                        .help = "Bad flowfiles are set aside in this queue. The default is " \
                                                "a local queue with the processor's name and `.failed`."     \
    }

/* ---- Specs -------------------------------------------------------------------------------------- */

enum { PROCESSOR_KEYS_MAX = 48 };

enum run_on { RUN_ON_ALL, RUN_ON_PRIMARY };

struct allocation {
    void *memory;
    void (*release)(void *memory);
};

/* One queue that a spec names. */
struct queue_use {
    const char *name;
    enum key_kind kind; /* KEY_FROM, KEY_TO or KEY_FAILURE. */
    size_t line;        /* 0 for a default. */
    struct named_queue *field;
};

/* A spec owns all that it points to, so it can outlive its flow. */
struct processor_spec {
    const struct processor_type *type;
    const char *name;
    enum run_on run_on;
    void *config;
    char state_key[NAME_SIZE]; /* What the processor's position or totals are stored under. */

    /* What the flow must know of it. The kinds of its keys fill in the first six, and `check` the others. */
    ARRAY(struct queue_use) uses;
    size_t drop_line; /* Of a `drop` in place of a queue, or 0. */
    const char *input_path;
    const char *output_path;
    const char
        *place; /* Named in the warning when the processor hangs or keeps failing. NULL for no warning. */
    uint16_t port;
    uint64_t output_format;    /* Stored with `output_path`. */
    const char *input_port_id; /* Of a Site-to-Site input port. */
    bool joins_input;          /* What it puts has only the attributes that several inputs share. */

    uint64_t digest; /* The same for specs that say the same. */
    size_t line;
    struct {
        const char *name;
        size_t line;
    } given[PROCESSOR_KEYS_MAX]; /* The keys that the flow file has, up to the first NULL name. */
    ARRAY(struct allocation) allocations;
};

/* The line of a key in the flow file, or 0 if it was not given. */
size_t spec_line(const struct processor_spec *spec, const char *key);

/* Why a spec is refused. */
struct objection {
    size_t line;
    struct failure why;
};

/* Objects to the spec as a whole, and returns false. */
bool spec_refuse(const struct processor_spec *spec, struct objection *objection, const char *why);

/* Objects to a key and returns false, if that key was given. */
bool spec_forbid(const struct processor_spec *spec, struct objection *objection, const char *key,
                 const char *why);

/* ---- Types -------------------------------------------------------------------------------------- */

/* Work on an output directory that the engine has done while no sink runs there. */
struct output_job {
    const char *path;
    uint64_t format;
    const char *queue_name; /* The queue that the last sink took from. */
    bool finishes; /* Besides undoing what a crash left half done, finish the files that would roll. */
};

struct processor_type {
    const char *name;
    const char *summary; /* One sentence, for the reference. */
    enum run_on run_on;  /* The default. */

    const struct processor_key *keys; /* Besides the common ones. Ends with a NULL name. */
    size_t config_size;

    /* Checks keys against each other, and fills in defaults that depend on other keys. May be NULL. */
    bool (*check)(struct processor_spec *spec, struct objection *objection);

    processor_main *main; /* Is given the spec's config. */

    /* For the type that has a KEY_OUTPUT_PATH. Its config is a struct output_job. */
    processor_main *tend_output;

    /* Is told of the flow's specs of this type, even if there are none, at each review. May be NULL. */
    void (*review)(const struct processor_host *host, const struct processor_spec *const *specs, size_t count,
                   struct failure *failure);
};
