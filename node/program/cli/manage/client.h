/* Requests to the node at a job's --url, once it has proved itself. Whatever fails sets the job's failure. */
#pragma once

#include "node/program/cli/manage/job.h"
#include "transport/base/codec.h"

struct api_call {
    const char *method;
    const char *path;  /* Already escaped, as is the query. */
    const char *query; /* Or NULL. */
    struct flowring_slice content;
    const char *content_type;
    bool takes_long; /* The node limits its wait for each member, and the work grows with the queue. */
};

/* A name, escaped for a path or a query. */
struct long_text url_word(const char *text);

/* Each gives the node's reply, for the caller to release, or NULL. Every such reply has the field `landmark`.
 */
json_t *client_ask(struct command_job *job, struct api_call call, const char *landmark);
json_t *client_get_status(struct command_job *job);
json_t *client_act(struct command_job *job, const char *id, const char *action);
json_t *client_put_flow(struct command_job *job, struct flowring_slice flow);

/* Writes content of any size to `output`, each piece once it is verified. */
bool client_download(struct command_job *job, const char *path, int output);

/* After success the caller frees `flow`. */
bool client_get_flow(struct command_job *job, struct encoder *flow, uint64_t *version);

/* Returns false, without a failure, if the node has none. The caller frees `flow` either way. */
bool client_get_flow_if_any(struct command_job *job, struct encoder *flow);

void client_warn_of_unreached(const json_t *reply);
