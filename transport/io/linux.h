#pragma once

#include "transport/io/io.h"

#include <time.h>

/* The immediate calls of every real back end. */
extern const struct io_system linux_system;

uint64_t linux_now_ns(void);
uint64_t linux_descriptor_count_max(void);
size_t linux_processor_count(void); /* That the calling thread may use. */

static inline struct timespec linux_time_until(uint64_t deadline_ns) {
    uint64_t start_ns = linux_now_ns();
    uint64_t left_ns = deadline_ns - MIN(deadline_ns, start_ns);
    return (struct timespec){(time_t)(left_ns / SECOND_NS), (long)(left_ns % SECOND_NS)};
}
