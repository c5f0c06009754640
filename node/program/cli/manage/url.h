/* A job's --url. */
#pragma once

#include "node/program/cli/manage/job.h"

#include <curl/curl.h>

bool url_is_valid(const char *url);

/* Fails the job if it is plain HTTP to another machine, unless that was asked for. */
bool url_is_safe(struct command_job *job);

/* Sets the URL of the next request. `path` and `query` are already escaped. */
CURLcode url_aim(CURL *curl, const struct command_job *job, const char *path, const char *query);
