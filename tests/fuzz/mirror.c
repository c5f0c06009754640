/*
 * What an owner says to its buddy: chunks, and requests for bytes. Whatever that leaves on the disk must not
 * stop the buddy, and must be gone once the plan no longer names it.
 */
#include "tests/fuzz/dialogue.h"
#include "tests/fuzz/specimen.h"
#include "transport/journal/internal.h"
#include "transport/mirror/keeper.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define SEGMENT_BYTES (16 * KIB)

enum { FIRST_CALL = 1, SECOND_CALL = 2, GENERATION = 7 };
enum { WITH_SYNCS, WITHOUT_SYNCS, DURABILITY_CHOICE_COUNT };

static char path[64]; /* In memory, where files cost little. It is left behind after a fault. */
static struct io_system small_disk;
static struct store store;
static struct network network;
static struct keeper keeper;
static struct keeping keeping;

/* ---- The directory ---- */

/* An owner may ask for segments of a gigabyte. */
static int allocate_if_small(struct io *io, int fd, uint64_t bytes) {
    (void)io;
    return bytes > 16 * SEGMENT_BYTES ? -ENOSPC : -posix_fallocate(fd, 0, (off_t)bytes);
}

static void open_store(const char *node_id, unsigned choice) {
    struct runtime *runtime = world_begin();
    const struct journal_config config = {.directory = path,
                                          .node_id = node_id,
                                          .durability =
                                              choice == WITH_SYNCS ? DURABILITY_SYNC : DURABILITY_BUFFERED,
                                          .segment_bytes = SEGMENT_BYTES};
    small_disk = *runtime->io->system;
    small_disk.allocate = allocate_if_small;
    runtime->io->system = &small_disk;
    (void)snprintf(path, sizeof path, "/dev/shm/flowring-fuzz-%d", getpid());
    REQUIRE(store_open(&store, runtime, &config, NULL) == FLOWRING_OK);
}

/* It fails for a folder that is not empty. */
static void remove_entry(void *io, const char *name) {
    REQUIRE(name[0] == '.' || small_disk.remove(io, store.journal.directory, name) == 0);
}

static void remove_store(void) {
    struct io *io = store.runtime->io;
    REQUIRE(small_disk.list(io, store.journal.directory, ".", remove_entry, io) == 0);
    store_close(&store);
    world_end();
    REQUIRE(rmdir(path) == 0);
}

/* ---- The buddy ---- */

static struct keeping look_up(const struct keeper *asker, const char *node_id) {
    (void)asker, (void)node_id;
    return keeping;
}

static void turn(void) {
    network_receive(&network);
    keeper_step(&keeper);
    network_send(&network);
}

bool fuzz_try(struct flowring_slice input) {
    struct link_config links = dialogue_config(LINK_FOR_BALANCE, "self");
    open_store("self", fuzz_choose(&input, DURABILITY_CHOICE_COUNT));
    network_init(&network, &store, &links);
    REQUIRE(listener_open(&network.listener, &(struct address){0}, NULL) == FLOWRING_OK);
    keeping = (struct keeping){KEEP_MIRRORING, GENERATION};
    keeper_init(&keeper, &network, look_up);
    bool is_taken = dialogue_play(input, turn);
    is_taken &=
        file_exists(store.runtime->io, store.journal.directory, MIRRORS_NAME "/owner/" WHOLE_MIRROR_NAME);

    keeping = (struct keeping){.kind = KEEP_NOTHING};
    world_settle(turn);
    REQUIRE(store.runtime->failure == FLOWRING_OK && list_is_empty(&keeper.mirrors));
    keeper_fini(&keeper);
    network_fini(&network);
    remove_store();
    return is_taken;
}

/* ---- Seeds ---- */

struct owners_journal {
    struct flowring_id directory_id;
    struct encoder segments[2];
};

static struct owners_journal write_journal(void) {
    struct owners_journal journal = {0};
    open_store("owner", WITH_SYNCS);
    journal.directory_id = store.journal.directory_id;
    for (size_t i = 0; i < COUNT_OF(journal.segments); i++) {
        if (i > 0)
            append_roll(&store.journal, true);
        specimen_put(&store, store_queue(&store, "events")->queued, 3, 0);
        REQUIRE(journal_flush(&store.journal, NULL) == FLOWRING_OK);
        REQUIRE(file_read_part(store.runtime->io, store.journal.directory, segment_name(i + 1).text, 0,
                               store.journal.current->end, &journal.segments[i]) == 0);
    }
    remove_store();
    return journal;
}

static void add_message(struct encoder *seed, unsigned socket, struct mirror_message message) {
    struct encoder fields = {0};
    encode_number(&fields, message.kind);
    for (size_t i = 0; i < COUNT_OF(message.fields); i++)
        encode_number(&fields, message.fields[i]);
    dialogue_add(seed, socket, FRAME_MIRROR, &fields, flowring_text(""));
}

static void add_bytes(struct encoder *seed, unsigned socket, enum chunk_kind kind,
                      struct journal_location start, struct flowring_slice bytes) {
    struct encoder fields = {0};
    encode_number(&fields, kind);
    encode_number(&fields, start.segment_number);
    encode_number(&fields, start.offset);
    dialogue_add(seed, socket, FRAME_CHUNK, &fields, bytes);
}

static void add_filling(struct encoder *seed, const struct owners_journal *journal) {
    dialogue_add_owners_greeting(seed, FIRST_CALL, "owner", GENERATION);
    add_message(seed, FIRST_CALL,
                (struct mirror_message){CHUNK_BEGIN, .fields = {journal->directory_id.high,
                                                                journal->directory_id.low, SEGMENT_BYTES}});
    add_bytes(seed, FIRST_CALL, CHUNK_HEAD, (struct journal_location){2, 0},
              encoder_slice(&journal->segments[1]));
    add_message(seed, FIRST_CALL, (struct mirror_message){CHUNK_MARK, .fields = {1}});
    add_bytes(seed, FIRST_CALL, CHUNK_BACKGROUND, (struct journal_location){1, 0},
              encoder_slice(&journal->segments[0]));
    add_message(seed, FIRST_CALL, (struct mirror_message){.kind = CHUNK_WHOLE});
}

static void add_going_on(struct encoder *seed, const struct owners_journal *journal) {
    add_bytes(seed, SECOND_CALL, CHUNK_HEAD, (struct journal_location){2, journal->segments[1].size},
              flowring_text("more"));
    add_message(seed, SECOND_CALL, (struct mirror_message){MIRROR_RANGE, .range = {1, 10, 100}});
    add_message(seed, SECOND_CALL, (struct mirror_message){CHUNK_FREE, .fields = {0, 1}});
    add_bytes(seed, SECOND_CALL, CHUNK_HEAD, (struct journal_location){3, 0}, flowring_text("next"));
    add_message(seed, SECOND_CALL, (struct mirror_message){CHUNK_MARK, .fields = {2}});
}

/* The owner fills its mirror, calls again, and goes on or asks for it back. */
static void plant(const struct owners_journal *journal, unsigned choice, bool fetches) {
    struct encoder seed = {0};
    add_filling(&seed, journal);
    dialogue_add_owners_greeting(&seed, SECOND_CALL, "owner", GENERATION);
    if (fetches)
        add_message(&seed, SECOND_CALL, (struct mirror_message){.kind = MIRROR_FETCH});
    else
        add_going_on(&seed, journal);
    fuzz_plant_choice(choice, encoder_slice(&seed));
    encoder_fini(&seed);
}

void fuzz_make_seeds(void) {
    struct owners_journal journal = write_journal();
    for (unsigned choice = 0; choice < DURABILITY_CHOICE_COUNT; choice++) {
        plant(&journal, choice, false);
        plant(&journal, choice, true);
    }
    for (size_t i = 0; i < COUNT_OF(journal.segments); i++)
        encoder_fini(&journal.segments[i]);
}
