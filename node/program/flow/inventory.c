#include "node/program/flow/inventory.h"

#include "node/program/base/files.h"
#include "node/program/flow/types.h"
#include "node/program/processors/sink.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

#define QUEUES_KEY "flow:queues"
#define OUTPUTS_KEY "flow:outputs"

enum { WAIT_MS = 100, EXIT_GRACE_MS = 3000 };

/* The stored list of outputs names no type, so all of them belong to the one type that tends outputs. */
static const struct processor_type *output_type(void) {
    const struct processor_type *const *type = PROCESSOR_TYPES;

    while ((*type)->tend_output == NULL)
        type++;
    return *type;
}

static void note_change(struct inventory *inventory) {
    inventory->has_changed = true;
    inventory->is_saved = false;
}

struct inventory_queue *inventory_queue(struct inventory *inventory, const char *name,
                                        struct failure *failure) {
    struct inventory_queue **link = &inventory->queues;

    for (; *link != NULL; link = &(*link)->next)
        if (strcmp((*link)->name, name) == 0)
            return *link;
    if ((*link = calloc(1, sizeof **link)) == NULL) {
        fail(failure, "out of memory");
        return NULL;
    }
    snprintf((*link)->name, sizeof(*link)->name, "%s", name);
    note_change(inventory);
    return *link;
}

static struct inventory_output *find_or_add_output(struct inventory *inventory, const char *directory,
                                                   uint64_t format, struct failure *failure) {
    struct inventory_output **link = &inventory->outputs;

    for (; *link != NULL; link = &(*link)->next)
        if ((*link)->format == format && strcmp((*link)->directory, directory) == 0)
            return *link;
    struct inventory_output *output = *link = calloc(1, sizeof *output);
    if (output == NULL) {
        fail(failure, "out of memory");
        return NULL;
    }
    XXH128_hash_t hash = XXH3_128bits_withSeed(directory, strlen(directory), format);
    snprintf(output->state_key, sizeof output->state_key, "%s:%016" PRIx64 "%016" PRIx64, output_type()->name,
             hash.high64, hash.low64);
    snprintf(output->directory, sizeof output->directory, "%s", directory);
    output->format = format;
    output->is_recovered = output->is_finished = inventory->is_loaded; /* A new one has no past. */
    note_change(inventory);
    return output;
}

struct inventory_output *inventory_output(struct inventory *inventory, const struct processor_spec *spec,
                                          struct failure *failure) {
    char base[PATH_MAX] = "";
    char joined[2 * PATH_MAX];
    char directory[PATH_MAX];

    ASSERT(spec->type == output_type());
    if (spec->output_path[0] == '/' || getcwd(base, sizeof base) != NULL) {
        snprintf(joined, sizeof joined, "%s/%s", base, spec->output_path);
        if (tidy_path(joined, directory))
            return find_or_add_output(inventory, directory, spec->output_format, failure);
    }
    fail_errno(failure, "cannot find %s", spec->output_path);
    return NULL;
}

/* ---- In the journal ----------------------------------------------------------------------------- */

static bool succeeded(struct inventory *inventory, enum flowring_status status) {
    if (status < FLOWRING_OK && status != FLOWRING_CLOSED)
        fail(&inventory->failure, "%s", flowring_session_error(inventory->session));
    return status == FLOWRING_OK;
}

static bool get(struct inventory *inventory, const char *key, struct record_reader *saved) {
    *saved = (struct record_reader){0};
    return succeeded(
        inventory, flowring_state_get(inventory->session, FLOWRING_LOCAL_STATE, key, &saved->rest, WAIT_MS));
}

void inventory_start_empty(struct inventory *inventory) {
    inventory->is_loaded = true;
}

bool inventory_load(struct inventory *inventory) {
    struct flowring_error error;
    struct record_reader saved;

    if (inventory->is_loaded)
        return true;
    if (inventory->session == NULL &&
        flowring_session_create(inventory->host.node, &inventory->session, &error) != FLOWRING_OK)
        return fail(&inventory->failure, "%s", error.message);
    if (!get(inventory, QUEUES_KEY, &saved))
        return false;
    while (saved.rest.size > 0) {
        struct inventory_queue *queue = inventory_queue(inventory, record_text(&saved), &inventory->failure);
        if (queue == NULL)
            return false;
        queue->is_inherited = true;
    }
    if (!get(inventory, OUTPUTS_KEY, &saved))
        return false;
    while (saved.rest.size > 0) {
        const char *directory = record_text(&saved);
        struct inventory_output *output =
            find_or_add_output(inventory, directory, record_number(&saved), &inventory->failure);
        if (output == NULL)
            return false;
        snprintf(output->queue_name, sizeof output->queue_name, "%s", record_text(&saved));
    }
    inventory->has_changed = false;
    return inventory->is_loaded = inventory->is_saved = true;
}

/* Frees the value. */
static bool set(struct inventory *inventory, const char *key, struct encoder *value) {
    bool is_set = value->failed
                      ? fail(&inventory->failure, "out of memory")
                      : succeeded(inventory, flowring_state_set(inventory->session, FLOWRING_LOCAL_STATE, key,
                                                                encoder_slice(value)));
    encoder_fini(value);
    return is_set;
}

static bool stage(struct inventory *inventory) {
    struct encoder value = {0};

    for (const struct inventory_queue *queue = inventory->queues; queue != NULL; queue = queue->next)
        if (!queue->is_inherited || queue->handle == NULL || queue->was_reported)
            record_add_text(&value, queue->name);
    if (!set(inventory, QUEUES_KEY, &value))
        return false;
    for (const struct inventory_output *output = inventory->outputs; output != NULL; output = output->next) {
        record_add_text(&value, output->directory);
        record_add_number(&value, output->format);
        record_add_text(&value, output->queue_name);
    }
    return set(inventory, OUTPUTS_KEY, &value);
}

bool inventory_save(struct inventory *inventory) {
    if (inventory->is_saved)
        return true;
    if (inventory->has_changed && !stage(inventory))
        return false;
    inventory->has_changed = false;
    return inventory->is_saved = succeeded(inventory, flowring_commit(inventory->session, WAIT_MS));
}

void inventory_fini(struct inventory *inventory) {
    for (struct inventory_queue *queue; (queue = inventory->queues) != NULL; free(queue))
        inventory->queues = queue->next;
    for (struct inventory_output *output; (output = inventory->outputs) != NULL; free(output)) {
        inventory->outputs = output->next;
        processor_join(&output->tender, EXIT_GRACE_MS);
    }
    flowring_session_destroy(inventory->session);
}

/* ---- Outputs ------------------------------------------------------------------------------------ */

/* On a thread of its own, so that a mount that hangs holds up only the queue that leads to it. */
static void start_tender(struct inventory *inventory, struct inventory_output *output, bool finishes) {
    output->job = (struct output_job){output->directory, output->format, output->queue_name, finishes};
    output->tender = (struct processor){.host = &inventory->host,
                                        .name = output_type()->name,
                                        .state_key = output->state_key,
                                        .main = output_type()->tend_output,
                                        .config = &output->job};
    processor_start(&output->tender, &inventory->failure);
}

/* Returns whether the output is to be forgotten. */
static bool end_tender(struct inventory *inventory, struct inventory_output *output, bool retires) {
    if (has_failed(&output->tender.failure))
        post_bulletin(inventory->host.node, "cannot recover the output of the queue \"%s\": %s",
                      output->queue_name, output->tender.failure.message);
    output->is_recovered = true;
    output->is_finished = output->job.finishes;
    /* Staged now, it is committed along with the inventory that no longer names the output. */
    return retires && output->is_finished && output->worker_count == 0 &&
           succeeded(inventory, sink_forget(inventory->session, output->state_key));
}

void inventory_tend_outputs(struct inventory *inventory, bool retires, uint64_t deadline_ns) {
    for (struct inventory_output *output = inventory->outputs; output != NULL; output = output->next) {
        if (processor_is_started(&output->tender))
            continue;
        if ((retires && output->worker_count == 0) || (output->is_left && !output->is_finished))
            start_tender(inventory, output, true);
        else if (!output->is_recovered)
            start_tender(inventory, output, false);
    }
    for (struct inventory_output **link = &inventory->outputs, *output; (output = *link) != NULL;) {
        if (processor_is_started(&output->tender) && processor_reap(&output->tender, deadline_ns) &&
            end_tender(inventory, output, retires)) {
            *link = output->next;
            free(output);
            note_change(inventory);
        } else {
            link = &output->next;
        }
    }
}

bool inventory_is_recovered(const struct inventory *inventory, const char *queue_name) {
    for (const struct inventory_output *output = inventory->outputs; output != NULL; output = output->next)
        if (!output->is_recovered && (queue_name == NULL || strcmp(output->queue_name, queue_name) == 0))
            return false;
    return inventory->is_loaded;
}

bool inventory_is_finished(const struct inventory *inventory) {
    for (const struct inventory_output *output = inventory->outputs; output != NULL; output = output->next)
        if (!output->is_finished)
            return false;
    return inventory->is_loaded;
}

bool inventory_grants(struct inventory *inventory, struct inventory_output *output, const char *queue_name) {
    if (!output->is_recovered || processor_is_started(&output->tender))
        return false;
    for (const struct inventory_output *other = inventory->outputs; other != NULL; other = other->next)
        if (other != output && strcmp(other->directory, output->directory) == 0)
            return false;
    if (strcmp(output->queue_name, queue_name) != 0) {
        snprintf(output->queue_name, sizeof output->queue_name, "%s", queue_name);
        note_change(inventory);
    }
    output->is_finished = false;
    return inventory_save(inventory);
}
