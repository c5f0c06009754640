/* The messages of the cluster port, as the coordinator and a member's agent hear them. */
#include "node/library/cluster/cluster.h"
#include "node/library/errand/internal.h"
#include "tests/fuzz/dialogue.h"

enum { CALLER = 1 };

static const char FLOW[] = "queues: {events: {}}";
static const struct address NOWHERE = {.v4.sin_family = AF_INET};

static struct cluster cluster;

/* Whatever the coordinator stores, its successor must be able to read. */
static void require_readable(const struct encoder *stored) {
    struct decoder decoder = decoder_of(encoder_slice(stored));
    struct roster roster = {0};
    REQUIRE(roster_decode_whole(&decoder, &roster, cluster.runtime->now_ns));
    roster_fini(&roster);
}

/* These are decoded only when the host asks. */
static void read_lists(const struct roster *roster) {
    struct share share;
    struct flowring_processor_status processor;
    char name[NAME_SIZE];
    ARRAY_EACH (row, &roster->rows) {
        for (size_t index = 0; activity_share_at(&row->activity, index, &share); index++)
            REQUIRE(strlen(share.strategy) < sizeof share.strategy);
        for (size_t index = 0;
             processor_decode_at(&row->activity.lists[LIST_OF_PROCESSORS], index, &processor); index++)
            REQUIRE(strlen(processor.last_error) < sizeof processor.last_error);
        (void)roster_debt(roster, row->member.id);
    }
    for (size_t index = 0; roster_paused_at(roster, index, name); index++)
        REQUIRE(roster_is_paused(roster, name));
}

static void read_errands(const struct encoder *relay_queue) {
    struct relayed_message relayed;
    for (struct decoder rest = decoder_of(encoder_slice(relay_queue)); relayed_decode(&rest, &relayed);) {
        struct decoder body = decoder_of(relayed.body);
        struct answer answer = {.status = FLOWRING_OK};
        struct errand errand;
        uint64_t kind = decode_number(&body);
        decode_number(&body);
        if (kind == RELAYED_ERRAND && errand_decode(&body, &errand))
            fuzz_touch(errand.arguments);
        if (kind == RELAYED_ANSWER)
            answer_decode(&body, &answer);
        REQUIRE(strlen(answer.error.message) < sizeof answer.error.message);
        encoder_fini(&answer.payload);
    }
}

/* Every task succeeds at once, and the provider starts out empty. */
static void turn(void) {
    struct cluster_task task;
    cluster_step(&cluster);
    for (enum task_site site = 0; site < TASK_SITE_COUNT; site++) {
        if (!task_start(&cluster, site, &task))
            continue;
        if (task.kind == TASK_STORE_ROSTER)
            require_readable(&task.bytes);
        task_finish(&cluster, &task);
    }
}

bool fuzz_try(struct flowring_slice input) {
    struct runtime *runtime = world_begin();
    memset(&cluster, 0, sizeof cluster);
    cluster_init(&cluster, runtime,
                 &(struct cluster_config){.link = dialogue_config(LINK_FOR_CLUSTER, "self"),
                                          .heartbeat_interval_ns = SECOND_NS,
                                          .heartbeat_misses = 2,
                                          .place = {"", "cluster"}});
    REQUIRE(listener_open(&cluster.coordinator.listener, &(struct address){0}, NULL) == FLOWRING_OK);
    cluster_hear_coordinator(&cluster, &(struct leader){.epoch = 1, .id = "self", .address = NOWHERE});

    bool is_taken = dialogue_play(input, turn);
    REQUIRE(runtime->failure == FLOWRING_OK || strstr(runtime->failure_text.message, "move-from") != NULL);
    read_lists(&cluster.agent.roster);
    read_lists(&cluster.coordinator.roster);
    read_errands(&cluster.agent.relay_in);
    cluster_close(&cluster);
    cluster_fini(&cluster);
    world_end();
    return is_taken;
}

/* ---- Seeds ---- */

static struct encoder message;

static struct encoder *begin_message(enum message_kind kind) {
    encode_number(encoder_reset(&message), kind);
    return &message;
}

static void add_message(struct encoder *seed, unsigned socket) {
    dialogue_add(seed, socket, FRAME_MESSAGE, &(struct encoder){0}, encoder_slice(&message));
}

static struct digest flow_digest(void) {
    struct flow_blob flow = {0};
    REQUIRE(flow_set(&flow, &world_begin()->buffers, flowring_text(FLOW)));
    struct digest digest = flow.digest;
    flow_clear(&flow);
    world_end();
    return digest;
}

static void encode_roster(struct encoder *out) {
    struct roster roster = {.lineage = 7, .serial = 3, .flow_version = 1, .flow_digest = flow_digest()};
    roster_add(&roster, "self")->member.address = NOWHERE;
    roster_add(&roster, "other")->member.address = NOWHERE;
    roster_encode(out, &roster, SECOND_NS);
    roster_fini(&roster);
}

static void encode_bulletins(struct encoder *out) {
    static const struct bulletins bulletins = {.items = {{.node_id = "peer", .time_ms = 1, .text = {"news"}}},
                                               .end = 1};
    bulletins_encode(out, &bulletins);
}

static void encode_activity(struct encoder *out) {
    struct activity activity = {.uptime_ms = 9, .put = {3, 300}, .acked = {1, 100}, .queue_count = 1};
    activity_add_share(&activity, &(struct share){"events", "local", {1, 2}, .stalled_s = 3});
    encode_name(&activity.lists[LIST_OF_DEBTS], "\5other\1\2");
    processor_encode(&activity.lists[LIST_OF_PROCESSORS],
                     &(struct flowring_processor_status){.name = "load", .last_error = "it refused"});
    activity_encode(out, &activity, HEARTBEAT_SHARES_BYTES_MAX);
    activity_fini(&activity);
}

static void add_heartbeat(struct encoder *seed, unsigned socket) {
    struct heartbeat heartbeat = {
        .address = NOWHERE, .version = "1.0", .flows = {flow_digest()}, .level = FEATURE_LEVEL};
    encode_name(&heartbeat.load.occupied, "events");
    heartbeat_encode(begin_message(MESSAGE_HEARTBEAT), &heartbeat);
    encode_bulletins(&message);
    encode_activity(&message);
    heartbeat_encode_extension(&message, &heartbeat);
    add_message(seed, socket);
    encoder_fini(&heartbeat.load.occupied);
}

static void add_proposal(struct encoder *seed) {
    encode_number(begin_message(MESSAGE_PROPOSAL), 1);
    encode_number(&message, FLOWRING_ANY_VERSION);
    encode_number(&message, true);
    encode_name(&message, "\6events");
    encode_name(&message, FLOW);
    add_message(seed, CALLER);
}

static void plant_members(bool remember) {
    struct encoder seed = {0};
    dialogue_add_greeting(&seed, CALLER, LINK_FOR_CLUSTER, "peer");
    if (remember) {
        encode_roster(begin_message(MESSAGE_LAST_ROSTER));
        add_message(&seed, CALLER);
    }
    add_heartbeat(&seed, CALLER);
    encode_raw(begin_message(MESSAGE_FLOW), FLOW, strlen(FLOW));
    add_message(&seed, CALLER);
    dialogue_add_greeting(&seed, CALLER + 1, LINK_FOR_CLUSTER, "other");
    add_heartbeat(&seed, CALLER + 1);
    add_proposal(&seed);
    relayed_encode(begin_message(MESSAGE_RELAY), &(struct relayed_message){"other", flowring_text("news")});
    add_message(&seed, CALLER);
    encode_number(begin_message(MESSAGE_PAUSE), 3);
    encode_number(&message, true);
    encode_name(&message, "load");
    add_message(&seed, CALLER);
    for (uint64_t action = FLOWRING_ACTION_DISCONNECT; action <= FLOWRING_ACTION_FORCE_REMOVE; action++) {
        encode_number(begin_message(MESSAGE_ACTION), 2);
        encode_number(&message, action);
        encode_name(&message, "other");
        add_message(&seed, CALLER);
    }
    fuzz_plant(encoder_slice(&seed));
    encoder_fini(&seed);
}

static void add_errands(struct encoder *seed) {
    struct encoder bodies[2] = {0};
    errand_encode(&bodies[0], 1,
                  &(struct errand){ERRAND_DROP, "events", .arguments = flowring_text("\4uuid")});
    answer_encode(&bodies[1], 1, &(struct answer){.status = FLOWRING_END, .change.done_count = 1});
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        relayed_encode(begin_message(MESSAGE_RELAY),
                       &(struct relayed_message){"other", encoder_slice(&bodies[i])});
        add_message(seed, DIALLED_SOCKET);
        encoder_fini(&bodies[i]);
    }
}

static void plant_coordinator(void) {
    struct digest digest = flow_digest();
    struct encoder seed = {0};
    dialogue_add_greeting(&seed, DIALLED_SOCKET, LINK_FOR_CLUSTER, "self");
    encode_roster(begin_message(MESSAGE_ROSTER));
    encode_bulletins(&message);
    encode_number(&message, 1);
    encode_activity(&message);
    encode_activity(&message);
    add_message(&seed, DIALLED_SOCKET);
    encode_raw(begin_message(MESSAGE_FLOW), FLOW, strlen(FLOW));
    add_message(&seed, DIALLED_SOCKET);
    encode_raw(begin_message(MESSAGE_FLOW_WANTED), &digest, sizeof digest);
    add_message(&seed, DIALLED_SOCKET);
    encode_number(begin_message(MESSAGE_ANSWER), 1);
    encode_number(&message, false);
    encode_name(&message, "it is done");
    add_message(&seed, DIALLED_SOCKET);
    add_errands(&seed);
    fuzz_plant(encoder_slice(&seed));
    encoder_fini(&seed);
}

void fuzz_make_seeds(void) {
    plant_members(false);
    plant_members(true);
    plant_coordinator();
    encoder_fini(&message);
}
