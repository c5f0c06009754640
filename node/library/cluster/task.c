/* What the cluster needs done that would block: the roster with the provider, and small files on the disk. */
#include "node/library/cluster/internal.h"

#define TASK_RETRY_NS (200 * MILLISECOND_NS)
#define COMPLAINT_PAUSE_NS (60 * SECOND_NS)
#define ROSTER_KEY "roster"

static const char *const FLOW_NAMES[FLOW_SLOT_COUNT] = {"flow-a", "flow-b"};

/* A flow that is damaged is as good as missing: the coordinator sends it again. */
static enum flowring_status load_flows(struct cluster *cluster, const struct local_directory *directory,
                                       struct flowring_error *error) {
    struct agent *agent = &cluster->agent;
    for (size_t slot = 0; slot < FLOW_SLOT_COUNT; slot++) {
        struct flowring_slice bytes;
        enum flowring_status status =
            local_file_read(directory, FLOW_NAMES[slot], &cluster->scratch, &bytes, error);
        if (status != FLOWRING_OK && status != FLOWRING_DAMAGED)
            return status;
        if (bytes.data != NULL && !flow_set(&agent->slots[slot], &cluster->runtime->buffers, bytes))
            return FAIL_NO_MEMORY(error);
        agent->heartbeat.flows[slot] = agent->slots[slot].digest;
    }
    return FLOWRING_OK;
}

enum flowring_status cluster_load(struct cluster *cluster, const struct local_directory *directory,
                                  struct flowring_error *error) {
    struct agent *agent = &cluster->agent;
    enum flowring_status status = load_flows(cluster, directory, error);
    if (status == FLOWRING_OK)
        status = cluster_record_read(&agent->record, directory, &cluster->config.place,
                                     cluster->config.move_from, error);
    if (agent->record.kind == RECORD_NONE && (agent->slots[0].bytes != NULL || agent->slots[1].bytes != NULL))
        cluster_record_infer(&agent->record, cluster->config.move_from);
    return status;
}

static size_t unstored_slot(const struct agent *agent) {
    size_t slot = 0;
    while (slot < FLOW_SLOT_COUNT && digest_equal(&agent->slots[slot].digest, &agent->heartbeat.flows[slot]))
        slot++;
    return slot;
}

static enum task_kind due_at_provider(const struct cluster *cluster) {
    const struct coordinator *coordinator = &cluster->coordinator;
    if (!coordinator_serves(coordinator))
        return strcmp(cluster->leader.id, cluster->config.link.node_id) == 0 ? TASK_LOAD_ROSTER : TASK_NONE;
    bool are_counts_due =
        coordinator->has_new_counts &&
        cluster->runtime->now_ns >= coordinator->stored_ns + coordinator_pause_ns(coordinator);
    return coordinator->stored_serial != coordinator->roster.serial || are_counts_due ? TASK_STORE_ROSTER
                                                                                      : TASK_NONE;
}

/* A flow without a cluster record looks like a data directory of 0.1.0, so the record is written first. */
static enum task_kind due_on_disk(const struct agent *agent) {
    bool has_record = agent->record.kind == RECORD_KEPT || agent->recorded_serial != 0;
    if (has_record && unstored_slot(agent) < FLOW_SLOT_COUNT)
        return TASK_STORE_FLOW;
    return agent->recorded_serial != agent->roster.serial || agent->recorded_lineage != agent->roster.lineage
               ? TASK_STORE_RECORD
               : TASK_NONE;
}

enum task_kind task_due(const struct cluster *cluster, enum task_site site) {
    if (cluster->runtime->now_ns < cluster->task_retry_ns[site] || cluster->runtime->failure != FLOWRING_OK)
        return TASK_NONE;
    return site == AT_PROVIDER ? due_at_provider(cluster) : due_on_disk(&cluster->agent);
}

bool task_start(struct cluster *cluster, enum task_site site, struct cluster_task *task) {
    struct coordinator *coordinator = &cluster->coordinator;
    const struct roster *roster = site == AT_PROVIDER ? &coordinator->roster : &cluster->agent.roster;
    uint64_t now_ns = cluster->runtime->now_ns;
    *task = (struct cluster_task){.kind = task_due(cluster, site),
                                  .term = coordinator->term,
                                  .epoch = cluster->leader.epoch,
                                  .lineage = roster->lineage,
                                  .serial = roster->serial,
                                  .version = coordinator->stored_version,
                                  .slot = unstored_slot(&cluster->agent)};
    if (task->kind == TASK_STORE_ROSTER) {
        roster_encode_whole(&task->bytes, roster, now_ns);
        coordinator->has_new_counts = false;
        coordinator->stored_ns = now_ns;
    }
    if (task->kind == TASK_STORE_RECORD)
        cluster_record_encode(&task->bytes, &cluster->config.place, roster, now_ns);
    if (task->kind == TASK_STORE_FLOW) {
        const struct flow_blob *flow = &cluster->agent.slots[task->slot];
        encode_raw(&task->bytes, flow->bytes->data, flow->bytes->size);
        task->digest = flow->digest;
    }
    return task->kind != TASK_NONE;
}

void task_run(struct cluster_task *task, const struct flowring_provider *provider,
              const struct local_directory *directory) {
    struct flowring_slice bytes = encoder_slice(&task->bytes);
    if (task->kind == TASK_LOAD_ROSTER) {
        task->status =
            provider->read_state(provider->context, ROSTER_KEY, &bytes, &task->version, &task->error);
        if (task->status == FLOWRING_OK)
            encode_raw(&task->bytes, bytes.data, bytes.size);
    }
    if (task->bytes.failed)
        task->status = FAIL_NO_MEMORY(&task->error);
    else if (task->kind == TASK_STORE_ROSTER)
        task->status = provider->write_state(provider->context, ROSTER_KEY, bytes, task->epoch,
                                             &task->version, &task->error);
    else if (task->kind == TASK_STORE_RECORD)
        task->status = cluster_record_write(directory, &task->bytes, &task->error);
    else if (task->kind == TASK_STORE_FLOW)
        task->status =
            local_file_replace(directory, FLOW_NAMES[task->slot], &task->bytes, true, &task->error);
}

/* Counts are stored a little late, so the last roster that was heard knows better. */
static void take_counts(struct roster_row *row, const struct roster_row *heard) {
    row->heard_ns = 0;
    if (heard == NULL || heard->heard_ns == 0 || heard->store.progress < row->store.progress ||
        !id_equal(heard->store.id, row->store.id))
        return;
    row->heard_ns = heard->heard_ns;
    row->held = heard->held;
    row->store.progress = heard->store.progress;
    activity_copy(&row->activity, &heard->activity);
    row->activity.priority = PRIORITY_UNKNOWN;
    row->activity.trouble[0] = '\0';
}

static void begin_serving(struct cluster *cluster, const struct cluster_task *task) {
    struct coordinator *coordinator = &cluster->coordinator;
    ARRAY_EACH (row, &coordinator->roster.rows)
        take_counts(row, roster_find(&cluster->agent.roster, row->member.id));
    coordinator->bulletins = cluster->agent.bulletins;
    coordinator->stored_serial = coordinator->roster.serial;
    coordinator->stored_version = task->version;
    coordinator->serving_term = task->term;
    coordinator->tick_ns = 0;
    cluster->agent.retry_ns = 0;
    /* Storing it once more proves the role before any member is told anything. */
    coordinator_note_change(coordinator);
}

static enum flowring_status finish_loading(struct cluster *cluster, struct cluster_task *task) {
    struct coordinator *coordinator = &cluster->coordinator;
    struct decoder decoder = decoder_of(encoder_slice(&task->bytes));
    roster_fini(&coordinator->roster);
    if (decoder.left > 0 && !roster_decode_whole(&decoder, &coordinator->roster, cluster->runtime->now_ns))
        return decoder.lacked_memory
                   ? FAIL_NO_MEMORY(&task->error)
                   : FAIL(&task->error, FLOWRING_DAMAGED, "it is damaged, or from a newer release");
    if (roster_found_or_restore(cluster))
        begin_serving(cluster, task);
    return FLOWRING_OK;
}

static void note_failure(struct cluster *cluster, const struct cluster_task *task) {
    static const char *const attempts[] = {"", "read the list of members", "store the list of members",
                                           "record the cluster in the data directory", "store the flow"};
    uint64_t now_ns = cluster->runtime->io->system->now_ns(cluster->runtime->io);
    cluster->task_retry_ns[task->kind <= TASK_STORE_ROSTER ? AT_PROVIDER : ON_DISK] = now_ns + TASK_RETRY_NS;
    cluster->coordinator.term +=
        task->kind == TASK_STORE_ROSTER; /* It may have landed, so start from a read. */
    if (task->status == FLOWRING_NOT_PRIMARY || now_ns < cluster->task_complaint_ns)
        return;
    cluster->task_complaint_ns = now_ns + COMPLAINT_PAUSE_NS;
    RUNTIME_BULLETIN(cluster->runtime, "cannot %s, and will try again: %s", attempts[task->kind],
                     task->error.message);
}

void task_finish(struct cluster *cluster, struct cluster_task *task) {
    struct coordinator *coordinator = &cluster->coordinator;
    struct agent *agent = &cluster->agent;
    if (task->status == FLOWRING_OK && task->kind == TASK_STORE_FLOW) {
        if (digest_equal(&agent->slots[task->slot].digest, &task->digest))
            agent->heartbeat.flows[task->slot] = task->digest;
        agent_beat_soon(cluster);
    } else if (task->status == FLOWRING_OK && task->kind == TASK_STORE_RECORD) {
        agent->recorded_serial = task->serial;
        agent->recorded_lineage = task->lineage;
    } else if (task->status == FLOWRING_OK && task->term == coordinator->term) {
        coordinator->stored_serial = task->serial;
        coordinator->stored_version = task->version;
        if (task->kind == TASK_LOAD_ROSTER)
            task->status = finish_loading(cluster, task);
    }
    if (task->status != FLOWRING_OK)
        note_failure(cluster, task);
    encoder_fini(&task->bytes);
    runtime_wake(cluster->runtime);
}
