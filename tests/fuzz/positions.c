/* The positions that the file sources store: a catalog with its pages, and what release 0.1.0 left. */
#include "node/program/processors/directory/migration.h"
#include "node/program/processors/tail/tail.h"
#include "tests/fuzz/fuzz.h"

#include <xxhash.h>

enum source { TAIL, DIRECTORY, SOURCE_COUNT };

/* ---- In place of the node. Every page holds the same. ---- */

static struct flowring_slice head;
static struct flowring_slice page;
static struct encoder committed;

bool committer_load(struct committer *committer, struct record_reader *saved) {
    (void)committer;
    *saved = (struct record_reader){.rest = head};
    return true;
}

bool committer_start(struct committer *committer, const struct encoder *state) {
    (void)committer;
    encode_slice(&committed, encoder_slice(state));
    return true;
}

bool processor_check(struct processor *processor, const struct flowring_session *session,
                     enum flowring_status status) {
    (void)processor, (void)session;
    return status == FLOWRING_OK;
}

enum flowring_status flowring_session_create(struct flowring_node *node, struct flowring_session **session,
                                             struct flowring_error *error) {
    (void)node, (void)error;
    *session = NULL;
    return FLOWRING_OK;
}

void flowring_session_destroy(struct flowring_session *session) {
    (void)session;
}

enum flowring_status flowring_state_get(struct flowring_session *session, enum flowring_state_scope scope,
                                        const char *key, struct flowring_slice *value, int timeout_ms) {
    (void)session, (void)scope, (void)key, (void)timeout_ms;
    *value = page;
    return FLOWRING_OK;
}

uint64_t reader_name_of(const char *key) {
    return strlen(key);
}

/* ---- The target ---- */

static struct processor processor = {.host = &(struct processor_host){0}, .state_key = "source"};
static struct tail tail = {.reader.processor = &processor,
                           .config = &(struct tail_config){.path = "app.log"}};

bool fuzz_try(struct flowring_slice input) {
    enum source source = fuzz_choose(&input, SOURCE_COUNT);
    struct decoder parts = decoder_of(input);
    struct catalog *catalog = &tail.reader.catalog;
    struct watermarks watermarks = {0};
    struct record_reader earlier;
    size_t count = 0;

    head = decode_slice(&parts);
    page = decode_raw(&parts, parts.left);
    catalog_init(catalog, &processor);
    bool is_taken =
        catalog_load(catalog, &earlier) &&
        (earlier.rest.data == NULL || (source == TAIL ? tail_migrate(&tail, &earlier)
                                                      : watermarks_decode(&watermarks, "inbox", &earlier)));
    for (const struct known_file *known = NULL; is_taken && (known = catalog_next(catalog, known)) != NULL;
         count++)
        REQUIRE((known->progress.flags & FILE_DISPLACED) || catalog_find(catalog, known->name) != NULL);
    REQUIRE(!is_taken || count == catalog->count);
    watermarks_fini(&watermarks);
    catalog_fini(catalog);
    return is_taken;
}

static void plant_earlier(enum source source, const uint64_t *numbers, size_t count) {
    struct encoder seed = {0};

    encode_slice(&seed, (struct flowring_slice){numbers, count * sizeof *numbers});
    fuzz_plant_choice(source, encoder_slice(&seed));
    encoder_fini(&seed);
}

void fuzz_make_seeds(void) {
    const uint64_t of_tail[] = {1, 0x0061616161616161, 5, 6, 0, 500, 1, 2, 0, 1, 3, 4, 1, 7};
    const uint64_t of_directory[] = {
        1, XXH3_64bits_withSeed("", 0, XXH3_64bits("inbox", 5)), 7, 7, 0, 0x0061616161002f61, 0, 0, 0, 0};
    struct catalog *catalog = &tail.reader.catalog;

    plant_earlier(TAIL, of_tail, COUNT_OF(of_tail));
    plant_earlier(DIRECTORY, of_directory, COUNT_OF(of_directory));

    catalog_init(catalog, &processor);
    struct known_file *known = catalog_add(catalog, 1);
    known->progress = (struct file_progress){.mark.offset = 500, .size = 600, .flags = FILE_LIVE};
    known_note_unread(known, "app.log");
    catalog_save(catalog, known);
    REQUIRE(ARRAY_APPEND(&catalog->pages, (struct catalog_page){0, 1}) && catalog_commit(catalog));
    catalog_fini(catalog);
    encode_number(&committed, 1);
    fuzz_plant_choice(TAIL, encoder_slice(&committed));
    encoder_fini(&committed);
}
