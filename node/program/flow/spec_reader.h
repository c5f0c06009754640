/* A step is one processor as the flow file describes it. Its type says which keys it takes, and runs it. */
#pragma once

#include "node/program/base/record.h"
#include "node/program/flow/document.h"
#include "node/program/processors/site_to_site/out/site.h"
#include "node/program/processors/site_to_site/uuid.h"
#include "node/program/processors/splitter.h"
#include "node/program/processors/tree.h"
#include "node/program/processors/write/write.h"

enum step_key {
    KEY_NAME,
    KEY_TYPE,
    KEY_RUN_ON,
    KEY_FROM,
    KEY_TO,
    KEY_PATH,
    KEY_ROTATED,
    KEY_EXTRACT,
    KEY_SPLIT,
    KEY_SETTLE,
    KEY_AFTER,
    KEY_LINKS,
    KEY_SIZE,
    KEY_RATE,
    KEY_COUNT,
    KEY_DIRECTORY,
    KEY_FORMAT,
    KEY_ROLL_BYTES,
    KEY_ROLL_INTERVAL,
    KEY_COMMAND,
    KEY_FEED,
    KEY_EVERY,
    KEY_TIMEOUT,
    KEY_PORT,
    KEY_MAX_BODY_BYTES,
    KEY_URL,
    KEY_PORT_NAME,
    KEY_PORT_ID,
    KEY_TRANSPORT,
    KEY_COMPRESS,
    STEP_KEY_COUNT
};

#define KEY_BIT(key) (1U << KEY_##key)

enum run_on { RUN_ON_ALL, RUN_ON_PRIMARY };
enum compress { COMPRESS_NONE, COMPRESS_ZLIB };
enum after { AFTER_KEEP, AFTER_DELETE };

/* It owns all that it points to, so it can outlive its flow. Numbers that were not given are 0. */
struct step {
    const struct step_type *type;
    uint64_t digest; /* The same for steps that say the same. */
    size_t line;
    size_t key_lines[STEP_KEY_COUNT]; /* 0 for a key that was not given. */
    struct encoder allocations;

    const char *name;
    enum run_on run_on;
    const char *from;
    const char *to;
    const char *path;
    const char *rotated;
    struct extractor *extractor;
    enum split split;
    uint64_t settle_ns;
    enum after after;
    enum links links;
    uint64_t size;
    double rate;
    uint64_t count;
    const char *directory;
    enum write_format format;
    uint64_t roll_bytes;
    uint64_t roll_interval_ns;
    const char **command;
    enum split feed;
    uint64_t every_ns;
    uint64_t timeout_ns;
    uint64_t port;
    uint64_t body_bytes_max;
    const struct site_urls *urls;
    const char *port_name;
    const char *port_id;
    struct uuid input_port_id; /* Empty unless it is a site-to-site-in. */
    enum site_transport transport;
    enum compress compress;
};

/* What the engine adds to a step to run it. */
struct wiring {
    const struct step *step;
    struct flowring_queue *from;
    struct flowring_queue *to;
    const char *data_dir;
    struct inlet *inlet;
};

struct step_type {
    const char *name;
    unsigned required; /* Of KEY_BIT(), besides name and type. */
    unsigned optional; /* Besides run-on. */
    enum run_on run_on;

    /* Fills in defaults, and checks keys against each other. May be NULL. */
    bool (*complete)(const struct document *document, struct step *step);

    processor_main *main; /* Its config is a struct wiring. */
};

enum { STEP_TYPES_MAX = 16 };

/* Ends with a NULL name. */
extern const struct step_type STEP_TYPES[STEP_TYPES_MAX];

/* `node_id` replaces ${node}. Returns NULL on failure. */
struct step *step_read(struct document *document, const yaml_node_t *mapping, const char *node_id);

/* NULL is allowed. */
void step_destroy(struct step *step);

static inline bool step_has(const struct step *step, enum step_key key) {
    return step->key_lines[key] != 0;
}

static inline bool step_is_input_port(const struct step *step) {
    return step->input_port_id.text[0] != '\0';
}
