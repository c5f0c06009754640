/* What the managing commands share: their flags, their verbs, and how they print and end. */
#pragma once

#include "node/program/admin/identity.h"
#include "node/program/base/failure.h"
#include "node/program/base/json.h"
#include "node/program/cli/commands.h"

#include <limits.h>
#include <stdio.h>

/* A --url, taken apart. */
struct node_url {
    struct long_text base; /* Without a slash at its end. */
    bool is_plain;
    bool is_this_machine;
};

/* One use of a command. */
struct command_job {
    const char *url;
    const char *secret_file;
    const char *conf;
    struct store_file authorities; /* Without a path, the system's. */
    bool names_node;               /* --url or --conf was given. */
    bool clear_text;
    bool json;
    bool force;
    bool watch;
    bool has_short_timeout; /* What it shows goes stale, so a node that hangs must be noticed soon. */
    const char *queue;
    int format;
    const char *node;
    uint64_t limit; /* 0 unless it was given. */
    struct long_text planned_url;
    struct node_url target;
    const char *verb;
    const char *operand;
    text_list more;                  /* The operands after the first. Borrowed. */
    char token[FLOWRING_TOKEN_SIZE]; /* If not empty, the secret is not read again: it may be a pipe. */
    struct failure failure;
    bool found_fault; /* The verb did its work and has said what is wrong, so only the exit status is left. */
};

/* clang-format off */
#define JOB_JSON_FLAG \
    {"json", FLAG_SWITCH, offsetof(struct command_job, json), .help = "Print the result, or the error, as JSON."}
/* clang-format on */

/* How to reach a node, and --json. */
extern const struct flag JOB_FLAGS[];

struct verb {
    const char *name; /* NULL for a command that takes none, and "" for what runs without one. */
    bool (*run)(struct command_job *job); /* Sets job->failure if it returns false. */
    const char *operand;                  /* "FILE", or NULL if it takes none. */
    bool may_be_forced;
    bool exports;
    bool lists;
    const char *second_operand; /* Or NULL. One that ends in "..." may be repeated. */
};

/* Parses the command line, runs its verb and returns the exit status. `verbs` ends with a NULL name. */
int job_main(const struct command_syntax *syntax, const struct verb *verbs, int argc, char **argv);

/* Points a job at the node that a plan describes, and borrows from that. False if its URL will not do. */
struct node_plan;
bool job_aim_at(struct command_job *job, const struct node_plan *plan, bool keeps_url);

/* Gives --secret-file or its default. `room` may be used to hold it. */
const char *job_secret_path(struct command_job *job, char room[PATH_MAX]);
bool job_read_token(struct command_job *job, char token[FLOWRING_TOKEN_SIZE]);

/* Prints it on one line, and takes it over. NULL stands for lack of memory. */
bool job_print_json(struct command_job *job, json_t *value);

/* Prints a node's whole reply under --json, and otherwise its message. Takes the reply over. */
bool job_print_outcome(struct command_job *job, json_t *reply);

/* Ctrl-C and SIGTERM, for a command that polls and has something to say before it ends. */
bool interrupt_catch(struct failure *failure);
bool interrupt_has_come(void);

/* Sleeps. Returns false if an interrupt has come, before or meanwhile. */
bool interrupt_pause(int milliseconds);
