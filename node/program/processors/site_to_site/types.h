#pragma once

#include "node/program/processors/type.h"

extern const struct processor_type SITE_TO_SITE_IN_TYPE;
extern const struct processor_type SITE_TO_SITE_OUT_TYPE;

/* For the key `port-id`, which both have. Its field is a struct site_id. */
#define PORT_ID_EXAMPLE "3f2b8c1e-0a4d-4e7b-9c55-7d1f6a2b9e10"
bool parse_port_id(const char *text, void *field, struct failure *cause);
