#include "bench/work.h"

#include "node/program/base/json.h"
#include "transport/base/error.h"

#define FIELD(name) #name, offsetof(struct trial_plan, name)

static const struct work_count {
    const char *name;
    size_t offset;
    uint64_t min;
    uint64_t max;
} counts[] = {
    {FIELD(thread_count), 1, THREADS_MAX},
    {FIELD(queue_count), 1, QUEUES_MAX},
    {FIELD(size_bytes), 0, SIZE_BYTES_MAX},
    {FIELD(commit_bytes), 1, COMMIT_BYTES_MAX},
    {FIELD(rate), 0, RATE_MAX},
    {FIELD(warmup_ns), 0, DURATION_NS_MAX},
    {FIELD(duration_ns), 1, DURATION_NS_MAX},
};

json_t *work_to_json(const struct trial_plan *plan) {
    json_t *queue = json_object();

    for (const struct flowring_setting *setting = plan->queue.items; setting->name != NULL; setting++)
        queue = object_with(queue, setting->name, json_string(setting->value));
    json_t *work = json_pack("{ss sb so}", "durability", settings_get(&plan->node, "durability"),
                             "two_copies", plan_has_two_copies(plan), "queue", queue);
    for (const struct work_count *count = counts; count < counts + COUNT_OF(counts); count++)
        work = object_with(work, count->name,
                           count_to_json(*(const uint64_t *)((const char *)plan + count->offset)));
    return work;
}

static bool refuse(const char *name, struct flowring_error *error) {
    return FAIL(error, false, "the request has no valid %s; run one release on both ends", name);
}

bool work_from_json(struct trial_plan *plan, json_t *work, struct flowring_error *error) {
    json_t *queue = json_object_get(work, "queue");
    const char *name;
    json_t *value;

    for (const struct work_count *count = counts; count < counts + COUNT_OF(counts); count++) {
        uint64_t number = count_field(work, count->name);
        if (number < count->min || number > count->max)
            return refuse(count->name, error);
        *(uint64_t *)((char *)plan + count->offset) = number;
    }
    if (json_object_size(queue) > SETTINGS_MAX)
        return refuse("queue", error);
    plan->queue = (struct setting_list){0};
    json_object_foreach(queue, name, value) {
        if (!json_is_string(value))
            return refuse(name, error);
        settings_set(&plan->queue, name, json_string_value(value));
    }
    settings_set(&plan->node, "durability", text_field(work, "durability"));
    settings_set(&plan->node, "copies", json_is_true(json_object_get(work, "two_copies")) ? "2" : "1");
    return true;
}
