/* The frames of the load-balance port, at both ends of a link, and what the store and the balancer make of
 * them. */
#include "balancer/balancer.h"
#include "tests/fuzz/dialogue.h"
#include "tests/fuzz/specimen.h"

enum { CALLER = 1, SENT_BATCH_COUNT = 4 };

/* Laying out a table of keys takes longer than all the rest, so few inputs ask for one. */
enum { BY_KEY = 0, TO_ONE = 1, RULE_CHOICE_COUNT = 64 };

static struct store store;
static struct network network;
static struct balancer balancer;
static struct queue queue;

static void turn(void) {
    network_receive(&network);
    balancer_step(&balancer);
    network_send(&network);
    store_step(&store);
}

/* A node that has flowfiles for its one peer. */
static void start_node(struct runtime *runtime, const char *rule) {
    const struct member members[] = {{.id = "peer", .address = {.v4.sin_family = AF_INET}}, {.id = "self"}};
    struct link_config links = dialogue_config(LINK_FOR_BALANCE, "self");
    struct journal_config journal = {
        .node_id = "self", .durability = DURABILITY_MEMORY, .segment_bytes = MIB};
    struct queue_config settings = {.limit = {1000, MIB}, .in_doubt_timeout_ns = 10 * SECOND_NS};

    REQUIRE(store_open(&store, runtime, &journal, NULL) == FLOWRING_OK);
    network_init(&network, &store, &links);
    REQUIRE(listener_open(&network.listener, &(struct address){0}, NULL) == FLOWRING_OK);
    balancer_init(&balancer, &network, &(struct balancer_config){.links_per_peer = 1, .min_nodes = 1});
    balancer_set_members(&balancer, members, COUNT_OF(members));
    queue_init(&queue, &balancer, store_queue(&store, "events"));
    REQUIRE(rule_parse(flowring_text(rule), &settings.rule));
    queue_configure(&queue, &settings);
    for (int i = 0; i < SENT_BATCH_COUNT; i++)
        specimen_put(&store, queue.lanes[0].waiting, 3, 0);
}

bool fuzz_try(struct flowring_slice input) {
    struct runtime *runtime = world_begin();
    unsigned rule = fuzz_choose(&input, RULE_CHOICE_COUNT);
    start_node(runtime, rule == BY_KEY ? "hash:key" : rule % 2 == TO_ONE ? "single-node" : "round-robin");
    bool is_taken = dialogue_play(input, turn);

    REQUIRE(runtime->failure == FLOWRING_OK);
    LIST_EACH (stored, &store.queues, struct store_queue, entry) {
        uint64_t queued_count = stored->queued->tally.count;
        REQUIRE(specimens_consume(&store, stored) == queued_count);
    }
    queue_fini(&queue);
    balancer_fini(&balancer);
    network_fini(&network);
    store_close(&store);
    world_end();
    return is_taken;
}

static void add_batch(struct encoder *seed, uint64_t sequence, uint32_t count, unsigned flags) {
    struct buffer *batch = specimen_create(&world_begin()->buffers, count, flags);
    struct encoder fields = {0};
    encode_number(&fields, 0);
    encode_number(&fields, sequence);
    encode_number(&fields, 0);
    dialogue_add(seed, CALLER, FRAME_BATCH, &fields, buffer_slice(batch));
    buffer_release(batch);
    world_end();
}

static void plant_sender(void) {
    struct encoder seed = {0};
    struct encoder fields = {0};
    dialogue_add_greeting(&seed, CALLER, LINK_FOR_BALANCE, "peer");
    encode_number(&fields, 0);
    encode_name(&fields, "events");
    encode_number(&fields, 1);
    dialogue_add(&seed, CALLER, FRAME_OPEN, &fields, flowring_text(""));
    add_batch(&seed, 1, 2, 0);
    add_batch(&seed, 2, 20, BATCH_LZ4);
    dialogue_add(&seed, CALLER, FRAME_PING, &fields, flowring_text(""));
    add_batch(&seed, 3, 1, BATCH_CONTINUES);
    add_batch(&seed, 3, 1, BATCH_CONTINUED);
    fuzz_plant_choice(TO_ONE, encoder_slice(&seed));
    encoder_fini(&seed);
}

static void plant_receiver(enum intake intake) {
    struct encoder seed = {0};
    struct encoder fields = {0};
    dialogue_add_greeting(&seed, DIALLED_SOCKET, LINK_FOR_BALANCE, "peer");
    for (uint64_t position = 0; position < (intake == INTAKE_OPEN ? SENT_BATCH_COUNT : 1); position++) {
        ack_encode(
            &fields,
            &(struct ack){.sequence = position, .credit_count = 5, .credit_bytes = MIB, .intake = intake});
        dialogue_add(&seed, DIALLED_SOCKET, FRAME_ACK, &fields, flowring_text(""));
    }
    encode_name(&fields, "a second.");
    dialogue_add(&seed, DIALLED_SOCKET, LINE_PAUSE, &fields, flowring_text(""));
    fuzz_plant_choice(intake == INTAKE_FINAL ? BY_KEY : TO_ONE, encoder_slice(&seed));
    encoder_fini(&seed);
}

void fuzz_make_seeds(void) {
    plant_sender();
    plant_receiver(INTAKE_OPEN);
    plant_receiver(INTAKE_FINAL); /* Its credit must not keep the sender turning. */
}
