#include "node/program/flow/inventory.h"

#include "node/program/flow/types.h"
#include "node/program/processors/sink.h"

#include <inttypes.h>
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

void inventory_init(struct inventory *inventory, const struct processor_host *host) {
    *inventory = (struct inventory){.host = *host};
    list_init(&inventory->queues);
    list_init(&inventory->outputs);
}

void inventory_fini(struct inventory *inventory) {
    LIST_EACH_SAFE (queue, &inventory->queues, struct inventory_queue, entry)
        free(queue);
    LIST_EACH_SAFE (output, &inventory->outputs, struct inventory_output, entry) {
        processor_join(&output->tender, EXIT_GRACE_MS);
        free(output);
    }
    flowring_session_destroy(inventory->session);
}

struct inventory_queue *inventory_queue(struct inventory *inventory, const char *name,
                                        struct failure *failure) {
    LIST_EACH (known, &inventory->queues, struct inventory_queue, entry)
        if (strcmp(known->name, name) == 0)
            return known;
    struct inventory_queue *queue = calloc(1, sizeof *queue);
    if (queue == NULL) {
        fail(failure, "out of memory");
        return NULL;
    }
    snprintf(queue->name, sizeof queue->name, "%s", name);
    list_append(&inventory->queues, &queue->entry);
    note_change(inventory);
    return queue;
}

static struct inventory_output *find_or_add_output(struct inventory *inventory, const char *directory,
                                                   uint64_t format, struct failure *failure) {
    LIST_EACH (known, &inventory->outputs, struct inventory_output, entry)
        if (known->format == format && strcmp(known->directory, directory) == 0)
            return known;
    struct inventory_output *output = calloc(1, sizeof *output);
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
    list_append(&inventory->outputs, &output->entry);
    note_change(inventory);
    return output;
}

struct inventory_output *inventory_output(struct inventory *inventory, const struct processor_spec *spec,
                                          struct failure *failure) {
    char directory[PATH_MAX];

    ASSERT(spec->type == output_type());
    if (sink_absolute_path(spec->output_path, directory))
        return find_or_add_output(inventory, directory, spec->output_format, failure);
    fail_errno(failure, "cannot find %s", spec->output_path);
    return NULL;
}

/* ---- In the journal ----------------------------------------------------------------------------- */

static bool succeeded(struct inventory *inventory, enum flowring_status status) {
    if (status < FLOWRING_OK && status != FLOWRING_CLOSED && status != FLOWRING_TAKEN_OVER)
        fail(&inventory->failure, "%s", flowring_session_error(inventory->session));
    return status == FLOWRING_OK;
}

static bool get(struct inventory *inventory, const char *key, struct record_reader *saved) {
    *saved = (struct record_reader){0};
    return succeeded(
        inventory, flowring_state_get(inventory->session, FLOWRING_LOCAL_STATE, key, &saved->rest, WAIT_MS));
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

    LIST_EACH (queue, &inventory->queues, struct inventory_queue, entry)
        if (!queue->is_inherited || queue->handle == NULL || queue->was_reported)
            record_add_text(&value, queue->name);
    if (!set(inventory, QUEUES_KEY, &value))
        return false;
    LIST_EACH (output, &inventory->outputs, struct inventory_output, entry) {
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

/* ---- Outputs ------------------------------------------------------------------------------------ */

/* A job has a thread of its own, so that a mount that hangs holds up only the queue that leads to it. */
static void start_job(struct inventory *inventory, struct inventory_output *output, bool finishes) {
    output->job = (struct output_job){output->directory, output->format, output->queue_name, finishes};
    output->tender = (struct processor){.host = &inventory->host,
                                        .name = output_type()->name,
                                        .state_key = output->state_key,
                                        .main = output_type()->tend_output,
                                        .config = &output->job};
    processor_start(&output->tender, &inventory->failure);
}

/* Returns whether the output is to be forgotten. */
static bool end_job(struct inventory *inventory, struct inventory_output *output, bool retires) {
    if (has_failed(&output->tender.failure))
        post_bulletin(inventory->host.node, "cannot recover the output of the queue \"%s\": %s",
                      output->queue_name, output->tender.failure.message);
    output->is_recovered = true;
    output->is_finished = output->job.finishes;
    /* The removal of its state is only staged, and is committed along with the inventory that no longer names
     * the output. */
    return retires && output->is_finished && output->worker_count == 0 &&
           succeeded(inventory, sink_forget(inventory->session, output->state_key));
}

void inventory_tend_outputs(struct inventory *inventory, bool retires, uint64_t deadline_ns) {
    LIST_EACH (output, &inventory->outputs, struct inventory_output, entry) {
        if (processor_is_started(&output->tender))
            continue;
        if ((retires && output->worker_count == 0) || (output->is_left && !output->is_finished))
            start_job(inventory, output, true);
        else if (!output->is_recovered)
            start_job(inventory, output, false);
    }
    LIST_EACH_SAFE (output, &inventory->outputs, struct inventory_output, entry) {
        if (processor_is_started(&output->tender) && processor_reap(&output->tender, deadline_ns) &&
            end_job(inventory, output, retires)) {
            list_remove(&output->entry);
            free(output);
            note_change(inventory);
        }
    }
}

bool inventory_is_recovered(const struct inventory *inventory, const char *queue_name) {
    LIST_EACH (output, &inventory->outputs, struct inventory_output, entry)
        if (!output->is_recovered && (queue_name == NULL || strcmp(output->queue_name, queue_name) == 0))
            return false;
    return inventory->is_loaded;
}

bool inventory_is_finished(const struct inventory *inventory) {
    LIST_EACH (output, &inventory->outputs, struct inventory_output, entry)
        if (!output->is_finished)
            return false;
    return inventory->is_loaded;
}

bool inventory_grants(struct inventory *inventory, struct inventory_output *output, const char *queue_name) {
    if (!output->is_recovered || processor_is_started(&output->tender))
        return false;
    LIST_EACH (other, &inventory->outputs, struct inventory_output, entry)
        if (other != output && strcmp(other->directory, output->directory) == 0)
            return false;
    if (strcmp(output->queue_name, queue_name) != 0) {
        snprintf(output->queue_name, sizeof output->queue_name, "%s", queue_name);
        note_change(inventory);
    }
    output->is_finished = false;
    return inventory_save(inventory);
}
