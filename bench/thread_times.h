/* Where a process's processor time goes, by the names of its threads. */
#pragma once

#include "transport/base/array.h"

#include <jansson.h>
#include <sys/types.h>

enum { THREAD_NAME_SIZE = 16, THREAD_NAMES_MAX = 24 };

struct thread_time {
    char name[THREAD_NAME_SIZE];
    uint64_t cpu_ns;
};

/* Zeroed is empty. Names that find no room go under "other". */
struct thread_times {
    size_t count;
    struct thread_time items[THREAD_NAMES_MAX];
};

void thread_times_add(struct thread_times *times, const char *name, uint64_t cpu_ns);

/* Puts the busiest first. */
void thread_times_sort(struct thread_times *times);

/* As an object of nanoseconds by name. Reading one adds it to what `times` holds. */
json_t *thread_times_to_json(const struct thread_times *times);
void thread_times_add_json(struct thread_times *times, json_t *object);

struct thread_reading {
    pid_t id;
    uint64_t cpu_ns;
};

/* Zeroed, it counts from the start of the process. */
struct thread_meter {
    uint64_t process_cpu_ns;
    ARRAY(struct thread_reading) threads;
};

/*
 * Gives what this process's threads have used since the last reading. The workers of a pool share a name,
 * without their numbers. A thread that has ended is gone from /proc, so the caller may give its time in
 * `ended`, which otherwise has no name. What is still unaccounted for is "other".
 */
struct thread_times thread_meter_read(struct thread_meter *meter, struct thread_time ended);
void thread_meter_fini(struct thread_meter *meter);
