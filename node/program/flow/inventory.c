#include "node/program/flow/inventory.h"

#include "node/program/base/files.h"
#include "node/program/processors/sink.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

#define QUEUES_KEY "flow:queues"
#define OUTPUTS_KEY "flow:outputs"

enum { WAIT_MS = 100, EXIT_GRACE_MS = 3000 };

static void note_change(struct ledger *ledger) {
    ledger->has_changed = true;
    ledger->is_saved = false;
}

struct ledger_queue *ledger_queue(struct ledger *ledger, const char *name, struct failure *failure) {
    struct ledger_queue **link = &ledger->queues;

    for (; *link != NULL; link = &(*link)->next)
        if (strcmp((*link)->name, name) == 0)
            return *link;
    if ((*link = calloc(1, sizeof **link)) == NULL) {
        fail(failure, "out of memory");
        return NULL;
    }
    snprintf((*link)->name, sizeof(*link)->name, "%s", name);
    note_change(ledger);
    return *link;
}

static struct output *find_or_add_output(struct ledger *ledger, const char *directory,
                                         enum write_format format, struct failure *failure) {
    struct output **link = &ledger->outputs;

    for (; *link != NULL; link = &(*link)->next)
        if ((*link)->format == format && strcmp((*link)->directory, directory) == 0)
            return *link;
    struct output *output = *link = calloc(1, sizeof *output);
    if (output == NULL) {
        fail(failure, "out of memory");
        return NULL;
    }
    XXH128_hash_t hash = XXH3_128bits_withSeed(directory, strlen(directory), format);
    snprintf(output->state_key, sizeof output->state_key, "write:%016" PRIx64 "%016" PRIx64, hash.high64,
             hash.low64);
    snprintf(output->directory, sizeof output->directory, "%s", directory);
    output->format = format;
    output->is_recovered = output->is_finished = ledger->is_loaded; /* A new one has no past. */
    note_change(ledger);
    return output;
}

struct output *ledger_output(struct ledger *ledger, const struct step *step, struct failure *failure) {
    char base[PATH_MAX] = "";
    char joined[2 * PATH_MAX];
    char directory[PATH_MAX];

    if (step->directory[0] == '/' || getcwd(base, sizeof base) != NULL) {
        snprintf(joined, sizeof joined, "%s/%s", base, step->directory);
        if (tidy_path(joined, directory))
            return find_or_add_output(ledger, directory, step->format, failure);
    }
    fail_errno(failure, "cannot find %s", step->directory);
    return NULL;
}

/* ---- In the journal ----------------------------------------------------------------------------- */

static bool succeeded(struct ledger *ledger, enum flowring_status status) {
    if (status < FLOWRING_OK && status != FLOWRING_CLOSED)
        fail(&ledger->failure, "%s", flowring_session_error(ledger->session));
    return status == FLOWRING_OK;
}

static bool get(struct ledger *ledger, const char *key, struct record *saved) {
    *saved = (struct record){0};
    return succeeded(ledger,
                     flowring_state_get(ledger->session, FLOWRING_LOCAL_STATE, key, &saved->rest, WAIT_MS));
}

bool ledger_load(struct ledger *ledger) {
    struct flowring_error error;
    struct record saved;

    if (ledger->is_loaded)
        return true;
    if (ledger->session == NULL &&
        flowring_session_create(ledger->host.node, &ledger->session, &error) != FLOWRING_OK)
        return fail(&ledger->failure, "%s", error.message);
    if (!get(ledger, QUEUES_KEY, &saved))
        return false;
    while (saved.rest.size > 0) {
        struct ledger_queue *queue = ledger_queue(ledger, record_text(&saved), &ledger->failure);
        if (queue == NULL)
            return false;
        queue->is_inherited = true;
    }
    if (!get(ledger, OUTPUTS_KEY, &saved))
        return false;
    while (saved.rest.size > 0) {
        const char *directory = record_text(&saved);
        struct output *output =
            find_or_add_output(ledger, directory, (enum write_format)record_number(&saved), &ledger->failure);
        if (output == NULL)
            return false;
        snprintf(output->queue_name, sizeof output->queue_name, "%s", record_text(&saved));
    }
    ledger->has_changed = false;
    return ledger->is_loaded = ledger->is_saved = true;
}

/* Frees the value. */
static bool set(struct ledger *ledger, const char *key, struct encoder *value) {
    bool is_set = value->failed ? fail(&ledger->failure, "out of memory")
                                : succeeded(ledger, flowring_state_set(ledger->session, FLOWRING_LOCAL_STATE,
                                                                       key, encoder_slice(value)));
    encoder_fini(value);
    return is_set;
}

static bool stage(struct ledger *ledger) {
    struct encoder value = {0};

    for (const struct ledger_queue *queue = ledger->queues; queue != NULL; queue = queue->next)
        if (!queue->is_inherited || queue->handle == NULL || queue->was_reported)
            record_add_text(&value, queue->name);
    if (!set(ledger, QUEUES_KEY, &value))
        return false;
    for (const struct output *output = ledger->outputs; output != NULL; output = output->next) {
        record_add_text(&value, output->directory);
        record_add_number(&value, output->format);
        record_add_text(&value, output->queue_name);
    }
    return set(ledger, OUTPUTS_KEY, &value);
}

bool ledger_save(struct ledger *ledger) {
    if (ledger->is_saved)
        return true;
    if (ledger->has_changed && !stage(ledger))
        return false;
    ledger->has_changed = false;
    return ledger->is_saved = succeeded(ledger, flowring_commit(ledger->session, WAIT_MS));
}

void ledger_fini(struct ledger *ledger) {
    for (struct ledger_queue *queue; (queue = ledger->queues) != NULL; free(queue))
        ledger->queues = queue->next;
    for (struct output *output; (output = ledger->outputs) != NULL; free(output)) {
        ledger->outputs = output->next;
        processor_join(&output->chore, EXIT_GRACE_MS);
    }
    flowring_session_destroy(ledger->session);
}

/* ---- Outputs ------------------------------------------------------------------------------------ */

/* On a thread of its own, so that a mount that hangs holds up only the queue that leads to it. */
static void start_chore(struct ledger *ledger, struct output *output, enum write_task task) {
    output->chore_plan = (struct write_plan){.directory = output->directory,
                                             .format = output->format,
                                             .task = task,
                                             .queue_name = output->queue_name};
    output->chore = (struct processor){.host = &ledger->host,
                                       .name = "write",
                                       .state_key = output->state_key,
                                       .main = write_main,
                                       .config = &output->chore_plan};
    processor_start(&output->chore, &ledger->failure);
}

/* Returns whether the output is to be forgotten. */
static bool end_chore(struct ledger *ledger, struct output *output, bool retires) {
    if (has_failed(&output->chore.failure))
        post_bulletin(ledger->host.node, "cannot recover the output of the queue \"%s\": %s",
                      output->queue_name, output->chore.failure.message);
    output->is_recovered = true;
    output->is_finished = output->chore_plan.task == WRITE_FINISH;
    /* Staged now, it is committed along with the ledger that no longer names the output. */
    return retires && output->is_finished && output->worker_count == 0 &&
           succeeded(ledger, sink_forget(ledger->session, output->state_key));
}

void ledger_tend_outputs(struct ledger *ledger, bool retires, uint64_t deadline_ns) {
    for (struct output *output = ledger->outputs; output != NULL; output = output->next) {
        if (processor_is_started(&output->chore))
            continue;
        if ((retires && output->worker_count == 0) || (output->is_left && !output->is_finished))
            start_chore(ledger, output, WRITE_FINISH);
        else if (!output->is_recovered)
            start_chore(ledger, output, WRITE_RECOVER);
    }
    for (struct output **link = &ledger->outputs, *output; (output = *link) != NULL;) {
        if (processor_is_started(&output->chore) && processor_reap(&output->chore, deadline_ns) &&
            end_chore(ledger, output, retires)) {
            *link = output->next;
            free(output);
            note_change(ledger);
        } else {
            link = &output->next;
        }
    }
}

bool ledger_is_recovered(const struct ledger *ledger, const char *queue_name) {
    for (const struct output *output = ledger->outputs; output != NULL; output = output->next)
        if (!output->is_recovered && (queue_name == NULL || strcmp(output->queue_name, queue_name) == 0))
            return false;
    return ledger->is_loaded;
}

bool ledger_is_finished(const struct ledger *ledger) {
    for (const struct output *output = ledger->outputs; output != NULL; output = output->next)
        if (!output->is_finished)
            return false;
    return ledger->is_loaded;
}

bool ledger_grants(struct ledger *ledger, struct output *output, const char *queue_name) {
    if (!output->is_recovered || processor_is_started(&output->chore))
        return false;
    for (const struct output *other = ledger->outputs; other != NULL; other = other->next)
        if (other != output && strcmp(other->directory, output->directory) == 0)
            return false;
    if (strcmp(output->queue_name, queue_name) != 0) {
        snprintf(output->queue_name, sizeof output->queue_name, "%s", queue_name);
        note_change(ledger);
    }
    output->is_finished = false;
    return ledger_save(ledger);
}
