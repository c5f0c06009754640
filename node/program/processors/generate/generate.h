#pragma once

#include "node/program/processors/type.h"

extern const struct processor_type GENERATE_TYPE;
