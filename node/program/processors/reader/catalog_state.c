/* The catalog as state. docs/reference/formats.md has the fields. */
#include "node/program/processors/reader/catalog.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

enum { EARLIER_FORMAT = 1, FORMAT = 2 };

/* ZooKeeper keeps its last 500 writes in memory, so those that come with every commit must be small. */
#define HEAD_ROW_BYTES_MAX (16 * KIB)
#define PAGE_BYTES (256 * KIB)

/* The waste that is always allowed, so that a small catalog is not rewritten time and again. */
enum { SPARE_ROW_COUNT = 4096, SPARE_PAGE_COUNT = 64, SLOT_COUNT = 2048 };

/* ---- Rows ---- */

static void encode_row(const struct catalog *catalog, const struct known_file *known, struct encoder *out) {
    const struct file_progress *progress = &known->progress;
    unsigned count = head_count(progress->mark.offset);
    unsigned first = catalog->keeps_every_head || count == 0 ? 0 : count - 1;

    encode_number(out, known->id << 1);
    encode_raw(out, &known->name, sizeof known->name);
    encode_number(out, progress->flags);
    encode_number(out, progress->mark.offset);
    encode_raw(out, &progress->mark.fingerprint, sizeof progress->mark.fingerprint);
    encode_slice(out,
                 (struct flowring_slice){progress->mark.heads + first, (count - first) * sizeof(uint32_t)});
    encode_number(out, progress->size - MIN(progress->size, progress->mark.offset));
    encode_number(out, progress->digest);
    encode_raw(out, &progress->stamp, sizeof progress->stamp);
    encode_number(out, progress->node);
    encode_number(out, known->identity.inode);
    encode_number(out, known->identity.birth);
    encode_number(out, known->absent_minute);
    encode_name(out, known->path != NULL ? known->path : "");
}

static void encode_removal(uint64_t id, struct encoder *out) {
    encode_number(out, id << 1 | 1);
}

static void decode_row(struct decoder *in, struct known_file *known) {
    struct file_progress *progress = &known->progress;

    bytes_copy((uint8_t *)&known->name, decode_raw(in, sizeof known->name));
    *progress = (struct file_progress){.flags = decode_u32(in, UINT32_MAX)};
    progress->mark.offset = decode_number(in);
    bytes_copy((uint8_t *)&progress->mark.fingerprint, decode_raw(in, sizeof progress->mark.fingerprint));
    struct flowring_slice heads = decode_slice(in);
    size_t head_bytes = head_count(progress->mark.offset) * sizeof(uint32_t);
    if (heads.size > head_bytes || progress->mark.offset > INT64_MAX)
        decoder_fail(in);
    else
        bytes_copy((uint8_t *)progress->mark.heads + head_bytes - heads.size, heads);
    progress->size = progress->mark.offset + decode_number(in);
    progress->digest = decode_number(in);
    bytes_copy((uint8_t *)&progress->stamp, decode_raw(in, sizeof progress->stamp));
    progress->node = (uint16_t)decode_u32(in, UINT16_MAX);
    known->identity.inode = decode_number(in);
    known->identity.birth = decode_u32(in, UINT32_MAX);
    known->absent_minute = decode_u32(in, UINT32_MAX);

    struct flowring_slice path = decode_slice(in);
    free(known->path);
    known->path = path.size > 0 ? strndup(path.data, MIN(path.size, PATH_MAX)) : NULL;
}

/* ---- Loading ---- */

static int by_id(const void *left, const void *right) {
    return by_number(&((const struct known_file *)left)->id, &((const struct known_file *)right)->id);
}

static struct known_file *row_for(struct index *rows, uint64_t id) {
    struct known_file *known = index_find(rows, &(struct known_file){.id = id}, by_id);

    if (known != NULL || (known = calloc(1, sizeof *known)) == NULL)
        return known;
    known->id = id;
    list_init(&known->entry);
    if (index_add(rows, known, by_id))
        return known;
    free(known);
    return NULL;
}

static void apply_rows(struct catalog *catalog, struct index *rows, struct decoder *in, bool is_page) {
    while (in->left > 0) {
        uint64_t tag = decode_number(in);
        struct known_file *known = row_for(rows, tag >> 1);
        if (known == NULL || (!is_page && (tag & 1) && !ARRAY_APPEND(&catalog->removed, tag >> 1))) {
            decoder_fail_no_memory(in);
            catalog->lacks_memory = true;
        }
        if (known == NULL)
            return;
        list_remove(&known->entry);
        catalog->paged_count += is_page;
        if (tag & 1) {
            index_remove(rows, known, by_id);
            free(known->path);
            free(known);
        } else {
            decode_row(in, known);
            known->is_on_page |= is_page;
            list_append(is_page ? &catalog->unchanged : &catalog->changed, &known->entry);
        }
    }
}

struct page_key {
    char text[NAME_SIZE];
};

static struct page_key key_of(const struct catalog *catalog, uint64_t slot) {
    struct page_key key;
    (void)snprintf(key.text, sizeof key.text, "%" PRIu64 "#%.200s", slot,
                   catalog->committer.processor->state_key);
    return key;
}

/* Pages have a session of their own, since the processor's holds flowfiles that only the head may commit. */
static bool get_page(struct catalog *catalog, uint64_t slot, struct flowring_slice *value) {
    struct processor *processor = catalog->committer.processor;
    enum flowring_status status;

    if (catalog->page_session == NULL &&
        flowring_session_create(processor->host->node, &catalog->page_session, NULL) != FLOWRING_OK)
        return fail(&processor->failure, "out of memory");
    do
        status = flowring_state_get(catalog->page_session, processor->scope, key_of(catalog, slot).text,
                                    value, PROCESSOR_TICK_MS);
    while (processor_retries(processor, status));
    return processor_check(processor, catalog->page_session, status);
}

static bool load_pages(struct catalog *catalog, struct index *rows, struct decoder *head) {
    for (uint32_t left = decode_u32(head, SLOT_COUNT); left > 0; left--) {
        struct catalog_page page = {.slot = decode_u32(head, SLOT_COUNT - 1)};
        struct flowring_slice value = {0};
        page.serial = decode_number(head);
        if (!get_page(catalog, page.slot, &value))
            return false;

        struct decoder in = decoder_of(value);
        if (decode_number(&in) != page.serial || in.failed) {
            catalog->has_gap = true;
            continue;
        }
        catalog->lacks_memory |= !ARRAY_APPEND(&catalog->pages, page);
        catalog->paged_bytes += value.size;
        apply_rows(catalog, rows, &in, true);
        if (in.failed)
            decoder_fail(head);
    }
    return true;
}

bool catalog_load(struct catalog *catalog, struct record_reader *earlier) {
    struct processor *processor = catalog->committer.processor;
    struct index rows = {0};

    if (!committer_load(&catalog->committer, earlier))
        return false;
    catalog->is_new = earlier->rest.data == NULL;
    uint64_t format = catalog->is_new ? EARLIER_FORMAT : record_number(earlier);
    if ((catalog->is_new = format == EARLIER_FORMAT))
        return true;
    if (format != FORMAT)
        return fail(&processor->failure, "its saved position is damaged, or from a later release; upgrade "
                                         "this node, or rename the processor to start anew");

    struct decoder head = decoder_of(earlier->rest);
    *earlier = (struct record_reader){0};
    catalog->selection = decode_number(&head);
    catalog->has_gap = decode_u32(&head, 1);
    catalog->last_id = decode_number(&head);
    bool is_loaded = load_pages(catalog, &rows, &head);
    apply_rows(catalog, &rows, &head, false);
    index_fini(&rows);
    for (struct known_file *known = NULL; (known = catalog_next(catalog, known)) != NULL;)
        catalog_enter(catalog, known);

    if (is_loaded && catalog->lacks_memory)
        return fail(&processor->failure, "out of memory");
    return is_loaded && (!head.failed || fail(&processor->failure, DAMAGED_POSITION));
}

/* ---- Committing ---- */

/* Data of NULL frees the slot. */
static bool put_page(struct catalog *catalog, uint64_t slot, struct flowring_slice value) {
    struct processor *processor = catalog->committer.processor;
    struct flowring_slice before;

    return get_page(catalog, slot, &before) &&
           processor_check(processor, catalog->page_session,
                           flowring_state_set(catalog->page_session, processor->scope,
                                              key_of(catalog, slot).text, value)) &&
           processor_check(processor, catalog->page_session,
                           processor_commit(processor, catalog->page_session));
}

static uint64_t free_slot(const struct catalog *catalog) {
    bool is_taken[SLOT_COUNT + 1] = {false};
    uint64_t slot = 0;

    ARRAY_EACH (page, &catalog->pages)
        is_taken[page->slot] = true;
    while (is_taken[slot])
        slot++;
    return slot;
}

/* Writes the page in hand if it has so many bytes. */
static bool turn_page(struct catalog *catalog, size_t least_bytes) {
    struct failure *failure = &catalog->committer.processor->failure;

    if (catalog->page.failed)
        return fail(failure, "out of memory");
    if (catalog->page.size < least_bytes)
        return true;
    struct decoder start = decoder_of(encoder_slice(&catalog->page));
    struct catalog_page page = {free_slot(catalog), decode_number(&start)};
    if (page.slot == SLOT_COUNT)
        return fail(failure, "what it must remember of its files is too much to store; give it fewer");
    if (!ARRAY_APPEND(&catalog->pages, page))
        return fail(failure, "out of memory");
    catalog->paged_bytes += catalog->page.size;
    bool is_written = put_page(catalog, page.slot, encoder_slice(&catalog->page));
    encoder_reset(&catalog->page);
    return is_written;
}

static struct encoder *page_for_row(struct catalog *catalog) {
    if (catalog->page.size == 0)
        encode_number(&catalog->page, ++catalog->last_id);
    catalog->paged_count++;
    return &catalog->page;
}

static bool page_changes(struct catalog *catalog) {
    ARRAY_EACH (id, &catalog->removed) {
        encode_removal(*id, page_for_row(catalog));
        if (!turn_page(catalog, PAGE_BYTES))
            return false;
    }
    catalog->removed.count = 0;
    LIST_EACH_SAFE (known, &catalog->changed, struct known_file, entry) {
        encode_row(catalog, known, page_for_row(catalog));
        known->is_on_page = true;
        list_remove(&known->entry);
        list_append(&catalog->unchanged, &known->entry);
        if (!turn_page(catalog, PAGE_BYTES))
            return false;
    }
    return turn_page(catalog, 1);
}

static bool is_wasteful(const struct catalog *catalog) {
    return catalog->paged_count > catalog->count + catalog->count / 2 + SPARE_ROW_COUNT ||
           catalog->pages.count > 2 * catalog->paged_bytes / PAGE_BYTES + SPARE_PAGE_COUNT;
}

/* Returns false, and leaves it unfinished, if the changed rows are too many for it. */
static bool encode_head(struct catalog *catalog, size_t first_page) {
    struct encoder *head = encoder_reset(&catalog->head);

    record_add_number(head, FORMAT);
    encode_number(head, catalog->selection);
    encode_number(head, catalog->has_gap);
    encode_number(head, catalog->last_id);
    encode_number(head, catalog->pages.count - first_page);
    for (size_t index = first_page; index < catalog->pages.count; index++) {
        encode_number(head, catalog->pages.items[index].slot);
        encode_number(head, catalog->pages.items[index].serial);
    }
    size_t end = head->size + HEAD_ROW_BYTES_MAX;
    for (size_t index = 0; index < catalog->removed.count && head->size <= end; index++)
        encode_removal(catalog->removed.items[index], head);
    LIST_EACH (known, &catalog->changed, struct known_file, entry) {
        if (head->size > end)
            break;
        encode_row(catalog, known, head);
    }
    return head->size <= end;
}

/* The old pages go only once no head that lists them can come back. */
static bool rewrite(struct catalog *catalog) {
    size_t old_count = catalog->pages.count;

    catalog->removed.count = catalog->paged_count = catalog->paged_bytes = 0;
    LIST_EACH_SAFE (known, &catalog->unchanged, struct known_file, entry)
        if (known->id != 0)
            catalog_save(catalog, known);
    catalog->needs_commit = false;
    if (!page_changes(catalog) || !encode_head(catalog, old_count) ||
        !committer_start(&catalog->committer, &catalog->head) || !committer_await(&catalog->committer))
        return false;
    for (size_t index = 0; index < old_count; index++)
        if (!put_page(catalog, catalog->pages.items[index].slot, (struct flowring_slice){NULL, 0}))
            return false;
    catalog->pages.count -= old_count;
    memmove(catalog->pages.items, catalog->pages.items + old_count,
            catalog->pages.count * sizeof *catalog->pages.items);
    return true;
}

bool catalog_commit(struct catalog *catalog) {
    struct processor *processor = catalog->committer.processor;

    if (catalog->lacks_memory)
        return fail(&processor->failure, "out of memory");
    if (catalog->has_gap)
        flowring_mark_commit(processor->session);
    catalog->needs_commit = catalog->is_new = false;
    if (is_wasteful(catalog))
        return rewrite(catalog);
    return (encode_head(catalog, 0) || (page_changes(catalog) && encode_head(catalog, 0))) &&
           committer_start(&catalog->committer, &catalog->head);
}
