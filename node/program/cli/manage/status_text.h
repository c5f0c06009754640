/* A cluster's status, for people. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Adds each member's rates, from how its counts have grown since `before`, which may be NULL. */
void status_add_rates(json_t *status, const json_t *before);

/* Tables leave columns out to fit `width`. A live one has the rates. */
void status_print(FILE *stream, const json_t *status, size_t width, bool is_live);

void status_print_queues(FILE *stream, const json_t *status, size_t width);

/* A member's state, or "out of touch" while that has yet to follow its silence. */
const char *member_label(const json_t *member);

/* The row of a member in a status, or NULL. */
const json_t *status_member(const json_t *status, const char *id);
