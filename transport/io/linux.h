#pragma once

#include "transport/io/io.h"

/* The immediate calls of every real back end. */
extern const struct io_system linux_system;

uint64_t linux_now_ns(void);
uint64_t linux_descriptor_count_max(void);
size_t linux_processor_count(void); /* That the calling thread may use. */
