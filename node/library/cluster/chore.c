/* What the cluster needs done that would block: the roster with the provider, and small files on the disk. */
#include "node/library/cluster/internal.h"

#define CHORE_RETRY_NS (200 * MILLISECOND_NS)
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
        status = membership_read(&agent->membership, directory, &cluster->config.place,
                                 cluster->config.move_from, error);
    if (agent->membership.kind == MEMBERSHIP_UNRECORDED &&
        (agent->slots[0].bytes != NULL || agent->slots[1].bytes != NULL))
        membership_infer(&agent->membership, cluster->config.move_from);
    return status;
}

static size_t unstored_slot(const struct agent *agent) {
    size_t slot = 0;
    while (slot < FLOW_SLOT_COUNT && digest_equal(&agent->slots[slot].digest, &agent->heartbeat.flows[slot]))
        slot++;
    return slot;
}

static enum chore_kind due_at_provider(const struct cluster *cluster) {
    const struct coordinator *coordinator = &cluster->coordinator;
    if (!coordinator_serves(coordinator))
        return cluster_is_coordinator(cluster) ? CHORE_LOAD_ROSTER : CHORE_NONE;
    bool are_counts_due =
        coordinator->has_new_counts &&
        cluster->runtime->now_ns >= coordinator->stored_ns + coordinator_pause_ns(coordinator);
    return coordinator->stored_serial != coordinator->roster.serial || are_counts_due ? CHORE_STORE_ROSTER
                                                                                      : CHORE_NONE;
}

/* A flow without a membership looks like a data directory of 0.1.0, so the first of those comes first. */
static enum chore_kind due_on_disk(const struct agent *agent) {
    bool has_membership = agent->membership.kind == MEMBERSHIP_RECORDED || agent->recorded_serial != 0;
    if (has_membership && unstored_slot(agent) < FLOW_SLOT_COUNT)
        return CHORE_STORE_FLOW;
    return agent->recorded_serial != agent->roster.serial || agent->recorded_lineage != agent->roster.lineage
               ? CHORE_STORE_MEMBERSHIP
               : CHORE_NONE;
}

enum chore_kind chore_due(const struct cluster *cluster, enum chore_site site) {
    if (cluster->runtime->now_ns < cluster->chore_retry_ns[site] || cluster->runtime->failure != FLOWRING_OK)
        return CHORE_NONE;
    return site == AT_PROVIDER ? due_at_provider(cluster) : due_on_disk(&cluster->agent);
}

bool chore_start(struct cluster *cluster, enum chore_site site, struct chore *chore) {
    struct coordinator *coordinator = &cluster->coordinator;
    const struct roster *roster = site == AT_PROVIDER ? &coordinator->roster : &cluster->agent.roster;
    uint64_t now_ns = cluster->runtime->now_ns;
    *chore = (struct chore){.kind = chore_due(cluster, site),
                            .term = coordinator->term,
                            .epoch = cluster->leader.epoch,
                            .lineage = roster->lineage,
                            .serial = roster->serial,
                            .version = coordinator->stored_version,
                            .slot = unstored_slot(&cluster->agent)};
    if (chore->kind == CHORE_STORE_ROSTER) {
        roster_encode_whole(&chore->bytes, roster, now_ns);
        coordinator->has_new_counts = false;
        coordinator->stored_ns = now_ns;
    }
    if (chore->kind == CHORE_STORE_MEMBERSHIP)
        membership_encode(&chore->bytes, &cluster->config.place, roster, now_ns);
    if (chore->kind == CHORE_STORE_FLOW) {
        const struct flow *flow = &cluster->agent.slots[chore->slot];
        encode_raw(&chore->bytes, flow->bytes->data, flow->bytes->size);
        chore->digest = flow->digest;
    }
    return chore->kind != CHORE_NONE;
}

void chore_run(struct chore *chore, const struct flowring_provider *provider,
               const struct local_directory *directory) {
    struct flowring_slice bytes = encoder_slice(&chore->bytes);
    if (chore->kind == CHORE_LOAD_ROSTER) {
        chore->status =
            provider->read_state(provider->context, ROSTER_KEY, &bytes, &chore->version, &chore->error);
        if (chore->status == FLOWRING_OK)
            encode_raw(&chore->bytes, bytes.data, bytes.size);
    }
    if (chore->bytes.failed)
        chore->status = FAIL_NO_MEMORY(&chore->error);
    else if (chore->kind == CHORE_STORE_ROSTER)
        chore->status = provider->write_state(provider->context, ROSTER_KEY, bytes, chore->epoch,
                                              &chore->version, &chore->error);
    else if (chore->kind == CHORE_STORE_MEMBERSHIP)
        chore->status = membership_write(directory, &chore->bytes, &chore->error);
    else if (chore->kind == CHORE_STORE_FLOW)
        chore->status =
            local_file_replace(directory, FLOW_NAMES[chore->slot], &chore->bytes, true, &chore->error);
}

/* Counts are stored a little late, so the last roster that was heard knows better. */
static void take_counts(struct enrolment *row, const struct enrolment *heard) {
    row->heard_ns = 0;
    if (heard == NULL || heard->heard_ns == 0 || heard->store.progress < row->store.progress ||
        !id_equal(heard->store.id, row->store.id))
        return;
    row->heard_ns = heard->heard_ns;
    row->held = heard->held;
    row->store.progress = heard->store.progress;
    activity_copy(&row->activity, &heard->activity);
    row->activity.rank = RANK_UNKNOWN;
    row->activity.trouble[0] = '\0';
}

static void take_office(struct cluster *cluster, const struct chore *chore) {
    struct coordinator *coordinator = &cluster->coordinator;
    EACH_ROW (row, &coordinator->roster)
        take_counts(row, roster_find(&cluster->agent.roster, row->member.id));
    coordinator->board = cluster->agent.board;
    coordinator->stored_serial = coordinator->roster.serial;
    coordinator->stored_version = chore->version;
    coordinator->serving_term = chore->term;
    coordinator->tick_ns = 0;
    cluster->agent.retry_ns = 0;
    /* Storing it once more proves the role before any member is told anything. */
    coordinator_note_change(coordinator);
}

static enum flowring_status finish_loading(struct cluster *cluster, struct chore *chore) {
    struct coordinator *coordinator = &cluster->coordinator;
    struct decoder decoder = decoder_of(encoder_slice(&chore->bytes));
    roster_fini(&coordinator->roster);
    if (decoder.left > 0 && !roster_decode_whole(&decoder, &coordinator->roster, cluster->runtime->now_ns))
        return decoder.lacked_memory
                   ? FAIL_NO_MEMORY(&chore->error)
                   : FAIL(&chore->error, FLOWRING_DAMAGED, "it is damaged, or from a newer release");
    if (memory_take_office(cluster))
        take_office(cluster, chore);
    return FLOWRING_OK;
}

static void note_failure(struct cluster *cluster, const struct chore *chore) {
    static const char *const attempts[] = {"", "read the list of members", "store the list of members",
                                           "record the cluster in the data directory", "store the flow"};
    uint64_t now_ns = cluster->runtime->io->system->now_ns(cluster->runtime->io);
    cluster->chore_retry_ns[chore->kind <= CHORE_STORE_ROSTER ? AT_PROVIDER : ON_DISK] =
        now_ns + CHORE_RETRY_NS;
    cluster->coordinator.term +=
        chore->kind == CHORE_STORE_ROSTER; /* It may have landed, so start from a read. */
    if (chore->status == FLOWRING_NOT_PRIMARY || now_ns < cluster->chore_complaint_ns)
        return;
    cluster->chore_complaint_ns = now_ns + COMPLAINT_PAUSE_NS;
    RUNTIME_BULLETIN(cluster->runtime, "cannot %s, and will try again: %s", attempts[chore->kind],
                     chore->error.message);
}

void chore_finish(struct cluster *cluster, struct chore *chore) {
    struct coordinator *coordinator = &cluster->coordinator;
    struct agent *agent = &cluster->agent;
    if (chore->status == FLOWRING_OK && chore->kind == CHORE_STORE_FLOW) {
        if (digest_equal(&agent->slots[chore->slot].digest, &chore->digest))
            agent->heartbeat.flows[chore->slot] = chore->digest;
    } else if (chore->status == FLOWRING_OK && chore->kind == CHORE_STORE_MEMBERSHIP) {
        agent->recorded_serial = chore->serial;
        agent->recorded_lineage = chore->lineage;
    } else if (chore->status == FLOWRING_OK && chore->term == coordinator->term) {
        coordinator->stored_serial = chore->serial;
        coordinator->stored_version = chore->version;
        if (chore->kind == CHORE_LOAD_ROSTER)
            chore->status = finish_loading(cluster, chore);
    }
    if (chore->status != FLOWRING_OK)
        note_failure(cluster, chore);
    encoder_fini(&chore->bytes);
    runtime_stir(cluster->runtime);
}
