#include "bench/thread_times.h"

#include "node/program/base/clock.h"
#include "node/program/base/format.h"
#include "node/program/base/json.h"

#include <ctype.h>
#include <dirent.h>
#include <unistd.h>

static const char OTHER[] = "other";

/* ---- Times by name ---- */

static struct thread_time *find(struct thread_times *times, const char *name) {
    for (size_t index = 0; index < times->count; index++)
        if (strncmp(times->items[index].name, name, THREAD_NAME_SIZE - 1) == 0)
            return &times->items[index];
    return NULL;
}

void thread_times_add(struct thread_times *times, const char *name, uint64_t cpu_ns) {
    if (cpu_ns == 0)
        return;
    if (times->count >= THREAD_NAMES_MAX - 1 && find(times, name) == NULL)
        name = OTHER;
    struct thread_time *time = find(times, name);
    if (time == NULL) {
        time = &times->items[times->count++];
        snprintf(time->name, sizeof time->name, "%s", name);
    }
    time->cpu_ns += cpu_ns;
}

static int compare_busiest_first(const void *left, const void *right) {
    const struct thread_time *first = left, *second = right;

    return (first->cpu_ns < second->cpu_ns) - (first->cpu_ns > second->cpu_ns);
}

void thread_times_sort(struct thread_times *times) {
    qsort(times->items, times->count, sizeof *times->items, compare_busiest_first);
}

json_t *thread_times_to_json(const struct thread_times *times) {
    json_t *object = json_object();

    for (size_t index = 0; index < times->count; index++)
        object = object_with(object, times->items[index].name, count_to_json(times->items[index].cpu_ns));
    return object;
}

void thread_times_add_json(struct thread_times *times, json_t *object) {
    const char *name;
    json_t *value;

    json_object_foreach(object, name, value) {
        thread_times_add(times, name, count_field(object, name));
    }
}

/* ---- The meter ---- */

static bool read_task_file(pid_t id, const char *file_name, char *line, int capacity) {
    FILE *file = fopen(text_format("/proc/self/task/%d/%s", id, file_name).text, "re");
    bool has_read = file != NULL && fgets(line, capacity, file) != NULL;

    if (file != NULL)
        fclose(file);
    return has_read;
}

/* "iou-wrk-4711\n" becomes "iou-wrk". */
static void drop_number(char *name) {
    size_t size = strcspn(name, "\n");

    while (size > 1 && (isdigit((unsigned char)name[size - 1]) || name[size - 1] == '-'))
        size--;
    name[size] = '\0';
}

/* Gives its time since it started. It may end at any moment, which is no error. */
static bool read_thread(pid_t id, struct thread_time *time) {
    char schedule[64];

    *time = (struct thread_time){.name = "main"};
    if (!read_task_file(id, "schedstat", schedule, sizeof schedule) ||
        (id != getpid() && !read_task_file(id, "comm", time->name, sizeof time->name)))
        return false;
    drop_number(time->name);
    time->cpu_ns = strtoull(schedule, NULL, 10);
    return true;
}

static uint64_t used_since(const struct thread_meter *meter, struct thread_reading now) {
    ARRAY_EACH (before, &meter->threads)
        if (before->id == now.id && before->cpu_ns <= now.cpu_ns)
            return now.cpu_ns - before->cpu_ns;
    return now.cpu_ns;
}

struct thread_times thread_meter_read(struct thread_meter *meter, struct thread_time ended) {
    struct thread_meter next = {.process_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID)};
    struct thread_times times = {0};
    uint64_t unaccounted_ns = next.process_cpu_ns - meter->process_cpu_ns;
    DIR *tasks = opendir("/proc/self/task");

    for (const struct dirent *task; tasks != NULL && (task = readdir(tasks)) != NULL;) {
        pid_t id = (pid_t)strtol(task->d_name, NULL, 10);
        struct thread_time time;
        /* A thread lingers in /proc for a moment after it has been joined. */
        if (id == 0 || !read_thread(id, &time) || strcmp(time.name, ended.name) == 0)
            continue;
        struct thread_reading reading = {id, time.cpu_ns};
        if (ARRAY_APPEND(&next.threads, reading))
            thread_times_add(&times, time.name, used_since(meter, reading));
    }
    if (tasks != NULL)
        closedir(tasks);
    thread_times_add(&times, ended.name, ended.cpu_ns);
    for (size_t index = 0; index < times.count; index++)
        unaccounted_ns -= MIN(unaccounted_ns, times.items[index].cpu_ns);
    thread_times_add(&times, OTHER, unaccounted_ns);
    thread_meter_fini(meter);
    *meter = next;
    return times;
}

void thread_meter_fini(struct thread_meter *meter) {
    ARRAY_FINI(&meter->threads);
}
