/*
 * Recovery: records, the store's operations in them, and damage to either. Whatever it accepts must survive
 * a checkpoint, and then drain.
 *
 * An input is a run of entries, each a byte of flags, a batch and operations. The target makes each a record
 * with the right checksums, and begins each segment with the right preamble.
 */
#include "balancer/balancer.h"
#include "tests/fuzz/specimen.h"
#include "tests/fuzz/world.h"
#include "transport/batch/amendment.h"
#include "transport/journal/internal.h"
#include "transport/store/operation.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum entry_flag {
    BEGINS_SEGMENT = 1,
    HAS_CHECKPOINT =
        2,            /* In an entry that begins no segment, its operations also replace the identity file. */
    FOLLOWS_HOLE = 4, /* The segment before it is missing. */
    HAS_SPARE = 8,
    IS_UNSYNCED = 16,
    HAS_WRONG_BYTE = 32, /* A number after the operations says which. */
    IS_ERASED = 64,
    IS_RAW = 128, /* Its operations lie there without a record around them. */
};

enum { OPEN_QUEUE_COUNT_MAX = 16 };

static char path[64]; /* In memory, where files cost little. It is left behind after a fault. */
static struct store store;
static struct network network;
static struct balancer balancer;

/* ---- The directory ---- */

static enum flowring_status open_store(void) {
    const struct journal_config config = {
        .directory = path, .node_id = "self", .durability = DURABILITY_SYNC, .segment_bytes = 16 * KIB};
    (void)snprintf(path, sizeof path, "/dev/shm/flowring-fuzz-%d", getpid());
    return store_open(&store, world_begin(), &config, NULL);
}

static void close_store(void) {
    store_close(&store);
    world_end();
}

static void remove_file(void *context, const char *name) {
    const struct journal *journal = context;
    REQUIRE(name[0] == '.' || unlinkat(journal->directory, name, 0) == 0);
}

static void remove_files(struct journal *journal) {
    struct io *io = journal->runtime->io;
    REQUIRE(io->system->list(io, journal->directory, ".", remove_file, journal) == 0);
}

static void remove_store(void) {
    remove_files(&store.journal);
    close_store();
    REQUIRE(rmdir(path) == 0);
}

struct draft {
    struct journal *journal;
    uint64_t number;
    struct encoder bytes;
};

static void write_segment(struct draft *draft) {
    if (draft->number > 0)
        REQUIRE(file_write_part(draft->journal->runtime->io, draft->journal->directory,
                                segment_name(draft->number).text, true, 0,
                                encoder_slice(&draft->bytes)) == 0);
}

static void begin_segment(struct draft *draft, unsigned flags, struct encoder *operations) {
    write_segment(draft);
    preamble_encode(operations, &(struct segment_preamble){.directory_id = draft->journal->directory_id,
                                                           .node_id = "self",
                                                           .store_id = draft->journal->store_id,
                                                           .previous_end = draft->bytes.size,
                                                           .has_checkpoint = flags & HAS_CHECKPOINT});
    draft->number += flags & FOLLOWS_HOLE ? 2 : 1;
    encoder_reset(&draft->bytes);
}

static void add_entry(struct draft *draft, struct decoder *entries) {
    unsigned flags = *(const uint8_t *)decode_raw(entries, 1).data;
    struct flowring_slice batch = decode_slice(entries);
    struct flowring_slice given = decode_slice(entries);
    struct encoder sealed = {0};
    struct encoder operations = {0};

    if (flags & BEGINS_SEGMENT)
        begin_segment(draft, flags, &operations);
    else if (flags & HAS_CHECKPOINT)
        REQUIRE(file_write_part(draft->journal->runtime->io, draft->journal->directory, IDENTITY_NAME, true,
                                0, given) == 0);
    encode_raw(&operations, given.data, given.size);
    encode_raw(&sealed, batch.data, batch.size);
    specimen_seal(sealed.data, sealed.size);

    size_t start = draft->bytes.size;
    struct record record = {.batch = encoder_slice(&sealed),
                            .operations = encoder_slice(&operations),
                            .synced = flags & IS_UNSYNCED ? 0 : (uint32_t)start,
                            .has_spare = flags & HAS_SPARE};
    struct record_header header =
        record_header_of(&record, &(struct record_place){draft->journal->directory_id, draft->number, start});
    encode_raw(&draft->bytes, &header, flags & IS_RAW ? 0 : sizeof header);
    encode_raw(&draft->bytes, sealed.data, sealed.size);
    encode_raw(&draft->bytes, operations.data, operations.size);

    size_t size = draft->bytes.size - start;
    if (flags & HAS_WRONG_BYTE && size > 0)
        draft->bytes.data[start + decode_number(entries) % size] ^= 0x55;
    if (flags & IS_ERASED)
        memset(draft->bytes.data + start, 0, size);
    encoder_fini(&sealed);
    encoder_fini(&operations);
}

/* A new store gives the directory and its identity, and the input the segments. */
static void write_directory(struct flowring_slice input) {
    struct draft draft = {.journal = &store.journal};
    REQUIRE(open_store() == FLOWRING_OK);
    remove_files(draft.journal);
    REQUIRE(identity_create(draft.journal, NULL) == FLOWRING_OK);
    for (struct decoder entries = decoder_of(input); entries.left > 0;)
        add_entry(&draft, &entries);
    write_segment(&draft);
    encoder_fini(&draft.bytes);
    close_store();
}

/* ---- What was recovered ---- */

static void turn(void) {
    balancer_step(&balancer);
    store_step(&store);
}

/* As a node that has become the only member, and has been told that its prepared commits count. */
static void drain(void) {
    static struct queue queues[OPEN_QUEUE_COUNT_MAX];
    struct queue_config settings = {.limit = {UINT64_MAX / 4, UINT64_MAX / 4}};
    size_t queue_count = 0;

    REQUIRE(rule_parse(flowring_text("round-robin"), &settings.rule));
    network_init(&network, &store, &(struct link_config){.node_id = "self"});
    balancer_init(&balancer, &network, &(struct balancer_config){.links_per_peer = 1, .min_nodes = 1});
    balancer_set_members(&balancer, &(struct member){.id = "self"}, 1);
    LIST_EACH (stored, &store.queues, struct store_queue, entry) {
        queue_init(&queues[queue_count], &balancer, stored);
        queue_configure(&queues[queue_count++], &settings);
    }
    LIST_EACH_SAFE (prepared, &store.transactions, struct transaction, entry)
        store_publish(&store, prepared->number, 0);

    for (uint64_t rounds_left = 2 * store.piece_count + 2; store_held(&store).count > 0; rounds_left--) {
        world_settle(turn);
        REQUIRE(rounds_left > 0 && store.runtime->failure == FLOWRING_OK);
        for (size_t i = 0; i < queue_count; i++)
            specimens_consume(&store, queues[i].stored);
    }
    while (queue_count > 0)
        queue_fini(&queues[--queue_count]);
    balancer_fini(&balancer);
    network_fini(&network);
}

static void restart_from_checkpoint(void) {
    uint64_t held_count = store_held(&store).count;
    append_roll(&store.journal, true);
    store_finish(&store);
    close_store();
    REQUIRE(open_store() == FLOWRING_OK);
    REQUIRE(store.journal.recovery.gap_count == 0 &&
            store_held(&store).count + store.runtime->counters.flowfiles_lost >= held_count &&
            store_held(&store).count <= held_count);
}

bool fuzz_try(struct flowring_slice input) {
    write_directory(input);
    enum flowring_status status = open_store();
    REQUIRE(status == FLOWRING_OK || status == FLOWRING_DAMAGED || status == FLOWRING_INVALID);
    bool is_taken = status == FLOWRING_OK && store_held(&store).count > 0;
    if (status == FLOWRING_OK && store.last_number <= STORE_NUMBER_MAX)
        restart_from_checkpoint();
    if (status == FLOWRING_OK && store.queue_index.count <= OPEN_QUEUE_COUNT_MAX)
        drain();
    remove_store();
    return is_taken;
}

/* ---- Seeds ---- */

static struct shelf *shelf_of(enum shelf_kind kind) {
    struct shelf_key key = shelf_key_of(kind, "peer", (struct flowring_id){2, 2}, 0);
    return store_shelf(&store, store_queue(&store, "events"), &key);
}

static struct parcel *add_parcel(uint64_t transaction, unsigned flags) {
    struct buffer *batch = specimen_create(&store.runtime->buffers, 1, flags);
    struct parcel *parcel =
        store_add_parcel(&store, transaction, store_queue(&store, "events")->queued, 0, batch);
    buffer_release(batch);
    return parcel;
}

static void act_as_consumer(void) {
    struct store_queue *queue = store_queue(&store, "events");
    struct claim claim;
    specimen_put(&store, queue->queued, 4, 0);
    REQUIRE(journal_flush(&store.journal, NULL) == FLOWRING_OK && store_claim(&store, queue, 2, &claim));
    store_give_back(&store, claim, true);
    REQUIRE(store_claim(&store, queue, 1, &claim));
    uint64_t transaction = store_next_number(&store);
    store_add_claim(&store, transaction, claim);
    store_add_state(&store, transaction, "lkey", flowring_text("value"), false);
    store_commit(&store, transaction);
}

static void act_as_sender(void) {
    struct shelf *assigned = shelf_of(SHELF_ASSIGNED);
    for (int i = 0; i < 2; i++)
        store_place(&store, specimen_put(&store, shelf_of(SHELF_WAITING), 1, 0), assigned, 0);
    store_settle(&store, assigned, 1);
    store_renumber(&store, assigned, 5);
    store_mark(&store, assigned, FLOWRING_POSSIBLE_DUPLICATE);
}

static void act_as_receiver(void) {
    struct shelf *received = shelf_of(SHELF_RECEIVED);
    uint64_t transaction = store_next_number(&store);
    struct buffer *last_piece = specimen_create(&store.runtime->buffers, 1, BATCH_CONTINUED);
    store_add_piece(&store, add_parcel(transaction, BATCH_CONTINUES), last_piece);
    store_commit_received(&store, transaction, received, 1);
    buffer_release(last_piece);

    transaction = store_next_number(&store);
    add_parcel(transaction, BATCH_CONTINUES);
    store_abort(&store, transaction);
}

static void act_as_source(void) {
    uint64_t transaction = store_next_number(&store);
    add_parcel(transaction, 0);
    store_prepare(&store, transaction, "source");
    specimen_put(&store, shelf_of(SHELF_WAITING), 8, BATCH_LZ4);
}

static void act_as_router(void) {
    const struct flowring_attribute changes[] = {{flowring_text("key"), {NULL, 0}},
                                                 {flowring_text("stage"), flowring_text("done")}};
    struct shelf *queued = store_queue(&store, "events")->queued;
    struct parcel *origin = specimen_put(&store, queued, 100, 0);
    struct encoder encoded = {0};
    struct step step = {0};
    changes_encode(&encoded, changes, COUNT_OF(changes));
    for (uint32_t index = 2; index < origin->count; index += 1 + (index == 50))
        step_add(&step, index, index < 90 ? encoder_slice(&encoded) : flowring_text(""));
    struct buffer *amendment = step_seal(&step, &store.runtime->buffers);
    struct buffer *batch = buffer_retain(origin->pieces[0]->batch);
    REQUIRE(batch_amend(&batch, buffer_slice(amendment)) == FLOWRING_OK);

    uint64_t transaction = store_next_number(&store);
    store.journal.format = FORMAT_AMENDED;
    struct parcel *amended =
        store_add_amended_parcel(&store, transaction, queued, 0, batch, origin, buffer_slice(amendment));
    REQUIRE(amended->pieces[0]->amendment != NULL);
    store_add_twin(&store, transaction, shelf_of(SHELF_WAITING), 0, amended);
    store_claim_unheld(&store, transaction, origin);
    store_commit(&store, transaction);
    buffer_release(batch);
    buffer_release(amendment);
    step_fini(&step);
    encoder_fini(&encoded);
}

static void transcribe(struct encoder *seed, uint64_t segment_number) {
    struct record_place place = {store.journal.directory_id, segment_number, 0};
    struct encoder bytes = {0};
    REQUIRE(file_read_part(store.runtime->io, store.journal.directory, segment_name(segment_number).text, 0,
                           MIB, &bytes) == 0);
    for (struct record record; record_parse(encoder_slice(&bytes), &place, &record);
         place.offset += record_bytes(&record)) {
        struct decoder operations = decoder_of(record.operations);
        unsigned flags = place.offset == 0 ? BEGINS_SEGMENT : 0;
        if (place.offset == 0 && preamble_decode(&operations).has_checkpoint)
            flags |= HAS_CHECKPOINT;
        encode_number(seed, flags);
        encode_slice(seed, record.batch);
        encode_slice(seed, decode_raw(&operations, operations.left));
    }
    encoder_fini(&bytes);
}

static void plant(void (*first)(void), bool has_checkpoint, void (*second)(void)) {
    struct encoder seed = {0};
    REQUIRE(open_store() == FLOWRING_OK);
    first();
    append_roll(&store.journal, has_checkpoint);
    second();
    store_finish(&store);
    transcribe(&seed, 1);
    transcribe(&seed, 2);
    remove_store();
    fuzz_plant(encoder_slice(&seed));
    encoder_fini(&seed);
}

void fuzz_make_seeds(void) {
    void (*const acts[])(void) = {act_as_consumer, act_as_sender, act_as_receiver, act_as_source,
                                  act_as_router};
    for (size_t i = 0; i < 2 * COUNT_OF(acts); i++)
        plant(acts[i / 2], i % 2, acts[(i / 2 + 1) % COUNT_OF(acts)]);
}
