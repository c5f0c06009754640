/*
 * The engine keeps a worker for each processor of the flow. It is told of no change. Instead each review
 * compares what should be with what is, and does as much as it can without waiting long:
 *
 *     adopt the flow -> stop what is not wanted -> recover outputs -> open queues -> start what is wanted
 *
 * A worker is wanted while its spec is in the flow and not paused, the node is connected and has the
 * cluster's flow, and the node has the role that the spec runs on. Workers whose specs a new flow repeats
 * keep running.
 *
 * What can fail. A processor that fails is started again by its worker, after a pause. A flow that this node
 * cannot read stops every processor, and makes the node unfit to be the primary. Anything else, such as a
 * queue that does not open, is tried again at the next review, and gets a bulletin when its message changes.
 *
 * The order matters twice. Opening a queue lets an offload move its flowfiles, so the recovery of the queue's
 * sinks comes first, in every state of the node. And a sink starts only once the inventory that names its
 * directory is committed, so that a crash never leaves output that the next start does not know of.
 *
 * Closing asks every processor to stop and waits for them together. One that is still stuck is freed by
 * shutting the node down. A node that is leaving the cluster also finishes its rolling files.
 *
 * A fixed flow, which `flowring run` gives, has no versions and no past, so no inventory is stored for it.
 * Its processors run whether or not the node is connected, and the first failure of each is final. None is
 * stopped before closing: a source that has lost the primary role ends by itself, at its next commit.
 */
#include "node/program/flow/engine.h"

#include "node/program/base/clock.h"
#include "node/program/flow/contents.h"
#include "node/program/flow/fitness.h"
#include "node/program/flow/inventory.h"
#include "node/program/flow/snapshot.h"
#include "node/program/flow/types.h"
#include "node/program/flow/worker.h"

#include <inttypes.h>

/* How long a review waits for a thread to end. One that takes longer is reaped by a later review. */
#define REVIEW_WAIT_NS (100 * MILLISECOND_NS)
#define EXIT_GRACE_NS (5 * SECOND_NS)
#define FIXED_EXIT_GRACE_NS SECOND_NS
#define OPENING_GRACE_NS (5 * SECOND_NS)
#define PAUSE_GRACE_NS (5 * SECOND_NS)

struct engine {
    struct engine_config config;
    struct inventory inventory;
    struct flow *flow;
    uint64_t flow_version;
    bool is_fixed;
    uint64_t refused_version;
    struct failure refusal; /* Why that version cannot be used, for as long as it is the cluster's. */
    struct list workers;
    bool are_queues_open;
    struct failure told; /* The engine's own last failure that got a bulletin. */
};

static struct engine *create(const struct engine_config *config, const struct processor_host *host) {
    struct engine *engine = calloc(1, sizeof *engine);

    if (engine == NULL)
        return NULL;
    engine->config = *config;
    list_init(&engine->workers);
    inventory_init(&engine->inventory, host);
    return engine;
}

struct engine *engine_create(const struct engine_config *config) {
    return create(config, &(struct processor_host){.node = config->node,
                                                   .node_id = config->node_id,
                                                   .data_dir = config->data_dir,
                                                   .network = config->network,
                                                   .site_server = config->site_server,
                                                   .sync = config->sync,
                                                   .is_long_running = true});
}

/* ---- The flow ----------------------------------------------------------------------------------- */

static bool keep_worker(struct engine *engine, const struct processor_spec *spec) {
    LIST_EACH (worker, &engine->workers, struct worker, entry) {
        if (worker->is_obsolete && worker->spec->digest == spec->digest) {
            worker->is_obsolete = false;
            return true;
        }
    }
    return false;
}

static bool add_worker(struct engine *engine, struct processor_spec **spec, struct failure *failure) {
    struct inventory_output *output = NULL;

    if ((*spec)->output_path != NULL &&
        (output = inventory_output(&engine->inventory, *spec, failure)) == NULL)
        return false;
    struct worker *worker = worker_create(*spec, &engine->inventory.host);
    if (worker == NULL)
        return fail(failure, "out of memory");
    *spec = NULL;
    worker->output = output;
    if (output != NULL)
        output->worker_count++;
    list_append(&engine->workers, &worker->entry);
    return true;
}

static bool adopt(struct engine *engine, struct flow *flow, struct failure *failure) {
    for (size_t index = 0; index < flow->queue_count; index++)
        if (inventory_queue(&engine->inventory, flow->queue_names[index], failure) == NULL)
            return false;
    LIST_EACH (worker, &engine->workers, struct worker, entry)
        worker->is_obsolete = true;
    for (size_t index = 0; index < flow->spec_count; index++)
        if (!keep_worker(engine, flow->specs[index]) && !add_worker(engine, &flow->specs[index], failure))
            return false;
    return true;
}

static void follow_flow(struct engine *engine) {
    struct failure failure = {""};
    struct flow *flow = NULL;
    uint64_t version;
    char *text;
    size_t size;

    if (flowring_flow_get(engine->config.node, &text, &size, &version) != FLOWRING_OK)
        return;
    if (flow_parse_for_node((struct flowring_slice){text, size}, "flow", engine->config.node_id, &flow,
                            &failure) &&
        adopt(engine, flow, &failure)) {
        flow_destroy(engine->flow);
        engine->flow = flow;
        engine->flow_version = version;
        engine->refusal.message[0] = '\0';
        if (has_failed(&flow->mistake))
            post_bulletin(engine->config.node, "the flow runs, but has a mistake: %s", flow->mistake.message);
    } else {
        flow_destroy(flow);
        engine->refused_version = version;
        engine->refusal.message[0] = '\0';
        fail(&engine->refusal, "this node runs nothing, as it cannot use flow version %" PRIu64 ": %s",
             version, failure.message);
        post_bulletin(engine->config.node, "%s", engine->refusal.message);
    }
    free(text);
}

struct engine *engine_create_fixed(const struct processor_host *host, struct flow *flow) {
    struct engine *engine = create(&(struct engine_config){.node = host->node}, host);

    if (engine == NULL) {
        flow_destroy(flow);
        return NULL;
    }
    engine->flow = flow;
    engine->flow_version = 1;
    engine->is_fixed = true;
    engine->inventory.is_loaded = true; /* It starts empty, and is never saved. */
    if (adopt(engine, flow, &engine->inventory.failure))
        return engine;
    engine_destroy(engine);
    return NULL;
}

/* ---- Queues ------------------------------------------------------------------------------------- */

static void report_stranded(const struct engine *engine, struct inventory_queue *queue, uint64_t count) {
    queue->was_reported = true;
    post_bulletin(engine->config.node,
                  "the queue \"%s\" is no longer in the flow, but holds %" PRIu64
                  " flowfiles here; they are kept, so apply a flow that has the queue and a consumer for it",
                  queue->name, count);
}

/* A queue that has left the flow is opened too, to see what it holds and so that an offload can empty it. */
static bool open_queue(struct engine *engine, struct inventory_queue *queue) {
    const struct flow_queue *wanted = flow_find_queue(engine->flow, queue->name);
    struct flowring_error error;

    if (queue->handle == NULL && !inventory_is_recovered(&engine->inventory, queue->name))
        return false;
    if (queue->handle == NULL || queue->is_closed)
        queue->opened_ns = monotonic_ns();
    if ((queue->handle == NULL || wanted != NULL) &&
        flowring_queue_open(engine->config.node, queue->name, wanted != NULL ? wanted->settings : NULL,
                            &queue->handle, &error) != FLOWRING_OK)
        return fail(&engine->inventory.failure, "cannot open the queue \"%s\": %s", queue->name,
                    error.message);
    queue->flow_version = engine->flow_version;
    queue->is_dropped = wanted == NULL;
    if (wanted != NULL)
        queue->is_inherited = queue->was_reported = queue->is_closed = false;
    return true;
}

/* A dropped queue may still get flowfiles from a processor that has yet to stop, or from an offload. */
static bool may_get_leftovers(const struct engine *engine) {
    struct flowring_member_status member = {.size = sizeof member};

    LIST_EACH (worker, &engine->workers, struct worker, entry)
        if (worker->is_obsolete)
            return true;
    for (size_t index = 0; flowring_member_status_at(engine->config.node, index, &member); index++)
        if (member.state == FLOWRING_OFFLOADING)
            return true;
    return false;
}

/* A queue that has left the flow is open only while it holds flowfiles, or may get some. */
static void tend_dropped(struct engine *engine, struct inventory_queue *queue) {
    struct flowring_queue_status status = {.size = sizeof status};

    flowring_queue_status_get(queue->handle, &status);
    uint64_t count = status.queued_count + status.outbound_count;
    if (count > 0 && !queue->was_reported)
        report_stranded(engine, queue, count);
    bool is_needed = count > 0 || may_get_leftovers(engine);
    if (is_needed && queue->is_closed) {
        queue->is_closed =
            flowring_queue_open(engine->config.node, queue->name, NULL, &queue->handle, NULL) != FLOWRING_OK;
    } else if (!is_needed && !queue->is_closed) {
        flowring_queue_close(queue->handle);
        queue->is_closed = true;
    }
}

static void tend_queues(struct engine *engine) {
    engine->are_queues_open = true;
    LIST_EACH (queue, &engine->inventory.queues, struct inventory_queue, entry) {
        if (queue->flow_version != engine->flow_version && !open_queue(engine, queue))
            engine->are_queues_open = false;
        else if (queue->is_dropped)
            tend_dropped(engine, queue);
    }
}

/* Nodes open a new queue moments apart, and a source that started at once would keep its first flowfiles. */
static bool awaits_other_nodes(const struct inventory_queue *queue) {
    struct flowring_queue_status status = {.size = sizeof status};

    flowring_queue_status_get(queue->handle, &status);
    return status.opening_count > 0 && monotonic_ns() - queue->opened_ns < OPENING_GRACE_NS;
}

static struct flowring_queue *handle_of(struct engine *engine, const char *name) {
    const struct inventory_queue *queue =
        inventory_queue(&engine->inventory, name, &engine->inventory.failure);

    return queue != NULL ? queue->handle : NULL;
}

static bool connect_field(struct engine *engine, struct named_queue *field) {
    struct flowring_queue *handles[FLOWRING_FAN_OUT_MAX] = {handle_of(engine, field->name)};
    struct flowring_error error;
    size_t count = 1;

    if (field->others == NULL)
        return (field->handle = handles[0]) != NULL;
    for (const char *const *name = field->others; *name != NULL; name++)
        handles[count++] = handle_of(engine, *name);
    return flowring_fan_out_create(handles, count, &field->handle, &error) == FLOWRING_OK ||
           fail(&engine->inventory.failure, "%s", error.message);
}

/* Gives a spec the handles of its queues. Returns false while one of them is not ready. */
static bool connect_queues(struct engine *engine, const struct processor_spec *spec) {
    ARRAY_EACH (use, &spec->uses) {
        const struct inventory_queue *queue =
            inventory_queue(&engine->inventory, use->name, &engine->inventory.failure);
        if (use->field->handle == NULL &&
            (queue == NULL || queue->handle == NULL ||
             (use->kind == KEY_TO && !engine->is_fixed && awaits_other_nodes(queue))))
            return false;
    }
    ARRAY_EACH (use, &spec->uses)
        if (use->field->handle == NULL && !connect_field(engine, use->field))
            return false;
    return true;
}

/* ---- Workers ------------------------------------------------------------------------------------ */

static bool is_wanted(const struct engine *engine, const struct worker *worker,
                      const struct flowring_node_status *status) {
    bool has_role = worker->spec->run_on == RUN_ON_ALL || status->primary;

    if (engine->is_fixed)
        return has_role || worker_is_running(worker);
    return has_role && !worker->is_obsolete && worker->paused_ns == 0 &&
           status->state == FLOWRING_CONNECTED && status->flow_version == engine->flow_version;
}

static bool is_leaving(const struct flowring_node_status *status) {
    return status->state == FLOWRING_OFFLOADING || status->state == FLOWRING_OFFLOADED ||
           status->state == FLOWRING_REMOVED;
}

/* Whether a worker has stopped here for good, as far as anyone can tell, and not only for a while. */
static bool is_dismissed(const struct worker *worker, const struct flowring_node_status *status) {
    return is_leaving(status) ||
           (worker->spec->run_on == RUN_ON_PRIMARY && !status->primary && status->primary_id[0] != '\0' &&
            strcmp(status->primary_id, status->id) != 0);
}

static void note_left_outputs(struct engine *engine, const struct flowring_node_status *status) {
    LIST_EACH (output, &engine->inventory.outputs, struct inventory_output, entry)
        output->is_left = is_leaving(status) || output->worker_count > 0;
    LIST_EACH (worker, &engine->workers, struct worker, entry)
        if (worker->output != NULL && (worker_is_running(worker) || !is_dismissed(worker, status)))
            worker->output->is_left = false;
}

/* A processor that is resumed starts afresh, even if it had finished or was waiting after a failure. */
static void follow_pause(const struct engine *engine, struct worker *worker) {
    if (engine->is_fixed || !flowring_is_paused(engine->config.node, worker->spec->name)) {
        worker->paused_ns = 0;
        return;
    }
    worker->paused_ns = worker->paused_ns != 0 ? worker->paused_ns : monotonic_ns();
    worker->has_finished = false;
    worker->next_start_ns = worker->backoff_ns = 0;
}

/* A command that is ended halfway runs again, so a pause gives it a moment to finish. */
static bool may_wind_down(struct worker *worker) {
    if (worker->paused_ns == 0)
        return false;
    worker->processor.is_winding_down = true;
    return worker->health.busy_ns != 0 && monotonic_ns() - worker->paused_ns < PAUSE_GRACE_NS;
}

static void stop_workers(struct engine *engine, const struct flowring_node_status *status) {
    uint64_t deadline_ns = 0;

    /* Only the review that asks a processor to stop waits for it, so a slow one holds up no other. */
    LIST_EACH (worker, &engine->workers, struct worker, entry) {
        follow_pause(engine, worker);
        worker->is_wanted = is_wanted(engine, worker, status);
        /* One that was resumed as it wound down must not be left waiting for work that it would refuse. */
        bool must_end =
            !worker->is_wanted || (worker->processor.is_winding_down && worker->health.busy_ns == 0);
        if (worker_is_running(worker) && !processor_is_stopping(&worker->processor) && must_end &&
            !may_wind_down(worker)) {
            /* The next primary may want the same directory, so its files are finished before it is free. */
            atomic_store(&worker->processor.is_leaving,
                         worker->spec->run_on == RUN_ON_PRIMARY && !status->primary);
            processor_ask_to_stop(&worker->processor);
            deadline_ns = monotonic_ns() + REVIEW_WAIT_NS;
        }
    }
    LIST_EACH_SAFE (worker, &engine->workers, struct worker, entry) {
        worker_reap(worker, deadline_ns);
        if (!worker->is_obsolete || worker_is_running(worker))
            continue;
        if (worker->output != NULL)
            worker->output->worker_count--;
        (void)condition_review(worker, UINT64_MAX); /* For its last bulletins. */
        worker_destroy(worker);
    }
}

/* Whether a worker of an earlier flow still has the state or the port that this one would use. */
static bool awaits_predecessor(const struct engine *engine, const struct worker *worker) {
    LIST_EACH (other, &engine->workers, struct worker, entry)
        if (other->is_obsolete && (strcmp(other->spec->name, worker->spec->name) == 0 ||
                                   (worker->spec->port != 0 && other->spec->port == worker->spec->port) ||
                                   (worker->output != NULL && other->output == worker->output)))
            return true;
    return false;
}

static void start_workers(struct engine *engine) {
    LIST_EACH (worker, &engine->workers, struct worker, entry) {
        const struct processor_spec *spec = worker->spec;
        if (worker_is_due(worker) && worker->is_wanted && !awaits_predecessor(engine, worker) &&
            connect_queues(engine, spec) &&
            (worker->output == NULL ||
             inventory_grants(&engine->inventory, worker->output, spec_queue_name(spec, KEY_FROM))))
            worker_start(worker, worker->output != NULL ? worker->output->state_key : spec->state_key);
    }
}

static void review_type(struct engine *engine, const struct processor_type *type) {
    const struct processor_spec *specs[FLOW_PROCESSORS_MAX];
    size_t count = 0;

    LIST_EACH (worker, &engine->workers, struct worker, entry)
        if (!worker->is_obsolete && worker->spec->type == type)
            specs[count++] = worker->spec;
    type->review(&engine->inventory.host, specs, count, &engine->inventory.failure);
}

/* ---- Reviews ------------------------------------------------------------------------------------ */

static void review(struct engine *engine) {
    struct flowring_node_status status = {.size = sizeof status};

    if (flowring_node_status_get(engine->config.node, &status, NULL) != FLOWRING_OK ||
        !inventory_load(&engine->inventory))
        return;
    if (!engine->is_fixed && status.flow_version != engine->flow_version &&
        status.flow_version != engine->refused_version)
        follow_flow(engine);
    stop_workers(engine, &status);
    note_left_outputs(engine, &status);
    inventory_tend_outputs(&engine->inventory, engine->flow != NULL, monotonic_ns() + REVIEW_WAIT_NS);
    if (engine->flow != NULL)
        tend_queues(engine);
    start_workers(engine);
    if (engine->is_fixed)
        return;
    inventory_save(&engine->inventory);
    for (const struct processor_type *const *type = PROCESSOR_TYPES; *type != NULL; type++)
        if ((*type)->review != NULL)
            review_type(engine, *type);
}

/* Without memory, the others go on seeing what was published last. */
static void publish_processors(struct engine *engine) {
    ARRAY(struct flowring_processor_status) all = {0};
    bool is_whole = true;

    LIST_EACH (worker, &engine->workers, struct worker, entry) {
        struct flowring_processor_status status = condition_review(worker, engine->config.hang_ns);
        is_whole &= worker->is_obsolete || ARRAY_APPEND(&all, status);
    }
    if (is_whole)
        (void)flowring_set_processors(engine->config.node, all.items, all.count, NULL);
    ARRAY_FINI(&all);
}

void engine_review(struct engine *engine) {
    struct failure *failure = &engine->inventory.failure;

    failure->message[0] = '\0';
    review(engine);
    if (engine->is_fixed)
        return;
    snapshot_take(engine->config.snapshot, &engine->workers);
    engine_report_fitness(engine->config.node, &engine->workers, engine->refusal.message,
                          engine->config.hang_ns);
    publish_processors(engine);
    if (has_failed(failure) && strcmp(failure->message, engine->told.message) != 0) {
        engine->told = *failure;
        post_bulletin(engine->config.node, "part of the flow cannot start: %s", failure->message);
    }
}

const struct failure *engine_failure(const struct engine *engine) {
    return &engine->inventory.failure;
}

bool engine_runs_command(const struct engine *engine) {
    LIST_EACH (worker, &engine->workers, struct worker, entry)
        if (atomic_load(&worker->processor.running_command))
            return true;
    return false;
}

bool engine_has_recovered(const struct engine *engine) {
    return inventory_is_recovered(&engine->inventory, NULL) &&
           (engine->flow == NULL || engine->are_queues_open);
}

bool engine_has_finished(const struct engine *engine) {
    return inventory_is_finished(&engine->inventory);
}

/* A node stops as soon as it is removed, which may be before any review has seen that it is leaving. */
static void finish_outputs(struct engine *engine) {
    struct flowring_node_status status = {.size = sizeof status};
    uint64_t deadline_ns = monotonic_ns() + EXIT_GRACE_NS;

    if (flowring_node_status_get(engine->config.node, &status, NULL) != FLOWRING_OK || !is_leaving(&status))
        return;
    note_left_outputs(engine, &status);
    /* The first turn may only see the end of a recovery that was under way. */
    for (int turn = 0; turn < 2; turn++)
        inventory_tend_outputs(&engine->inventory, false, deadline_ns);
}

bool engine_recover_stand_in(const struct engine_config *config) {
    struct engine *engine = engine_create(config);
    if (engine == NULL)
        return false;
    struct inventory *inventory = &engine->inventory;
    inventory->host.is_stand_in = true;
    while (inventory_load(inventory) && !inventory_is_finished(inventory) &&
           !has_failed(&inventory->failure)) {
        note_left_outputs(engine, &(struct flowring_node_status){.state = FLOWRING_OFFLOADING});
        inventory_tend_outputs(inventory, false, monotonic_ns() + REVIEW_WAIT_NS);
    }
    bool is_done = inventory_is_finished(inventory);
    inventory_fini(inventory);
    free(engine);
    return is_done;
}

void engine_destroy(struct engine *engine) {
    if (engine == NULL)
        return;
    LIST_EACH (worker, &engine->workers, struct worker, entry)
        processor_ask_to_stop(&worker->processor);

    /* Each processor has its chance to end cleanly before a stuck one is freed by shutting the node down. */
    uint64_t deadline_ns = monotonic_ns() + (engine->is_fixed ? FIXED_EXIT_GRACE_NS : EXIT_GRACE_NS);
    LIST_EACH (worker, &engine->workers, struct worker, entry) {
        struct failure stuck = {""};
        worker_reap(worker, deadline_ns);
        if (worker_is_running(worker) &&
            !fail(&stuck, "the processor \"%s\" does not stop", worker->spec->name))
            flowring_set_fitness(engine->config.node, FLOWRING_UNFIT, stuck.message);
    }
    finish_outputs(engine);
    LIST_EACH_SAFE (worker, &engine->workers, struct worker, entry)
        worker_destroy(worker);
    inventory_fini(&engine->inventory);
    flow_destroy(engine->flow);
    free(engine);
}
