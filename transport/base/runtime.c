#include "transport/base/runtime.h"

#include <stdlib.h>

void runtime_post_as(struct runtime *runtime, enum flowring_severity severity, enum flowring_event_kind kind,
                     const char *format, ...) {
    if (runtime->events_posted - runtime->events_taken == EVENT_COUNT_MAX)
        runtime->events_taken++;
    struct event *event = &runtime->events[runtime->events_posted++ % EVENT_COUNT_MAX];
    event->kind = kind;
    event->severity = severity;

    FORMAT_ARGUMENTS(event->text.message, format);
    runtime_wake(runtime);
}

void runtime_fail(struct runtime *runtime, enum flowring_status status, const struct flowring_error *error) {
    if (runtime->failure != FLOWRING_OK)
        return;
    runtime->failure = status;
    runtime->failure_text = *error;
    runtime_post_as(runtime, FLOWRING_SEVERITY_ERROR, FLOWRING_EVENT_FAILED, "%s", error->message);
}

void runtime_fail_no_memory(struct runtime *runtime) {
    struct flowring_error error;
    runtime_fail(runtime, FAIL_NO_MEMORY(&error), &error);
}

void *runtime_allocate(struct runtime *runtime, size_t size) {
    void *memory = calloc(1, size);
    if (memory == NULL)
        runtime_fail_no_memory(runtime);
    return memory;
}
