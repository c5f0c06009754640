/* The positions that the tail and directory sources store. */
#include "node/program/processors/directory/progress.h"
#include "node/program/processors/tail/position.h"
#include "tests/fuzz/fuzz.h"

#define ROTATED "app.log.*"

static const struct directory_config KEEPING = {.path = "inbox"};
static const struct directory_config DELETING = {.path = "inbox", .deletes = true};

enum source { TAIL, DIRECTORY_KEEPING, DIRECTORY_DELETING, SOURCE_COUNT };

/* Decodes a position, and encodes what it understood. */
static bool rewrite(enum source source, struct flowring_slice bytes, struct encoder *out) {
    const struct directory_config *config = source == DIRECTORY_KEEPING ? &KEEPING : &DELETING;
    struct record_reader saved = {.rest = bytes};
    struct tail_position position;
    struct directory_progress progress;
    bool is_taken;

    if (source == TAIL) {
        if ((is_taken = position_decode(&position, ROTATED, &saved)))
            position_encode(&position, ROTATED, out);
        position_free(&position);
    } else {
        if ((is_taken = progress_decode(&progress, config, &saved)))
            progress_encode(&progress, config, out);
        progress_free(&progress);
    }
    return is_taken;
}

bool fuzz_try(struct flowring_slice input) {
    enum source source = fuzz_choose(&input, SOURCE_COUNT);
    struct encoder once = {0};
    struct encoder twice = {0};

    bool is_taken = rewrite(source, input, &once);
    if (is_taken)
        REQUIRE(rewrite(source, encoder_slice(&once), &twice) && once.size == twice.size &&
                memcmp(once.data, twice.data, once.size) == 0);
    encoder_fini(&once);
    encoder_fini(&twice);
    return is_taken;
}

void fuzz_make_seeds(void) {
    const struct mark marks[] = {{.offset = 500, .fingerprint = 1, .inode = 2},
                                 {.offset = 9, .is_live = true}};
    struct tail_position position = {.horizon_ns = 5};
    struct directory_progress progress;
    struct encoder seed = {0};

    encode_raw(&position.loose_marks, marks, sizeof marks);
    position_encode(&position, ROTATED, &seed);
    fuzz_plant_choice(TAIL, encoder_slice(&seed));
    position_free(&position);

    REQUIRE(progress_decode(&progress, &KEEPING, &(struct record_reader){0}));
    progress.round = (struct round){.ceiling_ns = 7, .folder = "2024/", .name = "a.log"};
    REQUIRE(table_add(&progress.folders, 1) && table_add(&progress.owed, 2) &&
            table_add(&progress.delivered, 3));
    progress_encode(&progress, &KEEPING, &seed);
    fuzz_plant_choice(DIRECTORY_KEEPING, encoder_slice(&seed));
    fuzz_plant_choice(DIRECTORY_DELETING, encoder_slice(&seed));
    progress_free(&progress);
    encoder_fini(&seed);
}
