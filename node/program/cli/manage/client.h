/* Requests to the node at a job's --url, once it has proved itself. Whatever fails sets the job's failure. */
#pragma once

#include "node/program/cli/manage/job.h"
#include "transport/base/codec.h"

/* Each gives the node's reply, for the caller to release, or NULL. */
json_t *client_get_status(struct command_job *job);
json_t *client_act(struct command_job *job, const char *id, const char *action);
json_t *client_put_flow(struct command_job *job, struct flowring_slice flow);

/* After success the caller frees `flow`. */
bool client_get_flow(struct command_job *job, struct encoder *flow, uint64_t *version);

/* Returns false, without a failure, if the node has none. The caller frees `flow` either way. */
bool client_get_flow_if_any(struct command_job *job, struct encoder *flow);
