/* The rows in memory. */
#include "node/program/processors/reader/catalog.h"

void catalog_init(struct catalog *catalog, struct processor *processor) {
    *catalog = (struct catalog){.committer = {.processor = processor, .is_catching_up = true}};
    list_init(&catalog->changed);
    list_init(&catalog->unchanged);
}

static void free_row(struct known_file *known) {
    list_remove(&known->entry);
    free(known->path);
    free(known);
}

void catalog_fini(struct catalog *catalog) {
    index_fini(&catalog->by_name);
    LIST_EACH_SAFE (known, &catalog->changed, struct known_file, entry)
        free_row(known);
    LIST_EACH_SAFE (known, &catalog->unchanged, struct known_file, entry)
        free_row(known);
    ARRAY_FINI(&catalog->removed);
    ARRAY_FINI(&catalog->pages);
    encoder_fini(&catalog->head);
    encoder_fini(&catalog->page);
    flowring_session_destroy(catalog->page_session);
}

static void link_name(struct catalog *catalog, struct known_file *known) {
    struct known_file *first = catalog_find(catalog, known->name);

    known->next_of_name = first != NULL ? first->next_of_name : NULL;
    if (first != NULL)
        first->next_of_name = known;
    else
        catalog->lacks_memory |= !index_add(&catalog->by_name, known, by_number);
}

static void unlink_name(struct catalog *catalog, struct known_file *known) {
    struct known_file *before = catalog_find(catalog, known->name);

    if (before == known) {
        index_remove(&catalog->by_name, known, by_number);
        if (known->next_of_name != NULL)
            catalog->lacks_memory |= !index_add(&catalog->by_name, known->next_of_name, by_number);
        return;
    }
    while (before != NULL && before->next_of_name != known)
        before = before->next_of_name;
    if (before != NULL)
        before->next_of_name = known->next_of_name;
}

void catalog_enter(struct catalog *catalog, struct known_file *known) {
    catalog->count++;
    if (!(known->progress.flags & FILE_DISPLACED))
        link_name(catalog, known);
}

struct known_file *catalog_add(struct catalog *catalog, uint64_t name) {
    struct known_file *known = calloc(1, sizeof *known);

    catalog->lacks_memory |= known == NULL;
    if (known == NULL)
        return NULL;
    known->name = name;
    list_append(&catalog->unchanged, &known->entry);
    catalog_enter(catalog, known);
    return known;
}

void catalog_remove(struct catalog *catalog, struct known_file *known) {
    catalog->needs_commit |= known->id != 0;
    catalog->lacks_memory |= known->is_on_page && !ARRAY_APPEND(&catalog->removed, known->id);
    catalog->count--;
    unlink_name(catalog, known);
    free_row(known);
}

void catalog_save(struct catalog *catalog, struct known_file *known) {
    if (known->id == 0)
        known->id = ++catalog->last_id;
    list_remove(&known->entry);
    list_append(&catalog->changed, &known->entry);
    catalog->needs_commit = true;
}

void catalog_rename(struct catalog *catalog, struct known_file *known, uint64_t name) {
    unlink_name(catalog, known);
    known->name = name;
    known->progress.flags &= ~(unsigned)FILE_DISPLACED;
    link_name(catalog, known);
    catalog_save(catalog, known);
}

void catalog_displace(struct catalog *catalog, struct known_file *known) {
    unlink_name(catalog, known);
    known->progress.flags |= FILE_DISPLACED;
    catalog_save(catalog, known);
}

/* The changed come first, so that saving a row never moves it ahead of a walk that has left them. */
struct known_file *catalog_next(const struct catalog *catalog, const struct known_file *known) {
    struct list *next = known != NULL ? known->entry.next : catalog->changed.next;

    if (next == &catalog->changed)
        next = catalog->unchanged.next;
    return next != &catalog->unchanged ? CONTAINER_OF(next, struct known_file, entry) : NULL;
}

/* Without memory, only a bulletin is lost. */
void known_note_unread(struct known_file *known, const char *path) {
    bool is_unread = known->progress.size > known->progress.mark.offset;

    if (is_unread && known->path != NULL && strcmp(known->path, path) == 0)
        return;
    free(known->path);
    known->path = is_unread ? strdup(path) : NULL;
}
