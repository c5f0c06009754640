/* Asks every member about its share of a queue at once, so that those that hang cost the time of one. */
#pragma once

#include "node/program/admin/api.h"

#include <pthread.h>

/* For each answer of a member. */
enum { MEMBER_TIMEOUT_MS = 5000 };

struct canvassed {
    char id[FLOWRING_NAME_BYTES_MAX + 1];
    bool is_unreached; /* Then `error` says why, and it is asked no more. */
    struct flowring_error error;

    struct flowring_browser *browser;         /* Or NULL. The canvass destroys it. */
    const struct flowring_sighting *sighting; /* Its latest, or NULL after the last. */
    struct flowring_queue_change change;

    const struct canvass *canvass;
    pthread_t thread;
    bool has_thread;
};

/* A status below zero, or FLOWRING_AGAIN, leaves the member unreached. */
typedef enum flowring_status canvass_question(struct canvassed *member, const void *context);

struct canvass {
    struct flowring_node *node;
    char queue[FLOWRING_NAME_BYTES_MAX + 1];
    ARRAY(struct canvassed) members;
    canvass_question *question;
    const void *context;
};

/* Lists the members that may hold flowfiles, or only that one. Call canvass_fini() either way. */
bool canvass_init(struct canvass *canvass, struct flowring_node *node, const char *queue, const char *only);
void canvass_fini(struct canvass *canvass);

/* Returns once all have answered or timed out. */
void canvass_ask(struct canvass *canvass, canvass_question *question, const void *context);

/* Begins a walk over each share, and fetches its first sighting. `uuid` may be NULL. */
void canvass_browse(struct canvass *canvass, const char *uuid);
void canvassed_advance(struct canvassed *member);

/* The "unreached" of a reply, with what each last held. NULL without memory. */
json_t *canvass_describe_unreached(const struct canvass *canvass);

/* Likewise for the members that are out of touch, without asking any. */
json_t *describe_out_of_touch(struct flowring_node *node);

/* The first few of those as clauses, each after a semicolon. */
struct long_text unreached_to_text(const json_t *unreached);
