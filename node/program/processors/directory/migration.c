#include "node/program/processors/directory/migration.h"

#include "node/program/base/files.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <xxhash.h>

static uint64_t key_of(const char *folder, const char *name) {
    return XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(folder, strlen(folder)));
}

static bool decode_rows(watermark_rows *rows, size_t width, struct record_reader *saved) {
    for (uint64_t left = record_number(saved); left > 0 && !saved->damaged; left--) {
        struct watermark_row row = {.key = record_number(saved)};
        for (size_t index = 0; index < width; index++)
            row.values[index] = record_number(saved);
        if (!ARRAY_APPEND(rows, row))
            return false;
    }
    return !saved->damaged;
}

bool watermarks_decode(struct watermarks *watermarks, const char *root, struct record_reader *saved) {
    char tidy[PATH_MAX];

    if (record_number(saved) != key_of(tidy_path(root, tidy) ? tidy : root, ""))
        return !saved->damaged;
    watermarks->is_present = true;
    watermarks->ceiling_ns = record_number(saved);
    (void)record_number(saved);
    (void)record_number(saved);
    (void)snprintf(watermarks->last_folder, sizeof watermarks->last_folder, "%s", record_text(saved));
    (void)snprintf(watermarks->last_name, sizeof watermarks->last_name, "%s", record_text(saved));
    watermarks->untracked_ns = record_number(saved);
    return decode_rows(&watermarks->folders, 2, saved) && decode_rows(&watermarks->owed, 2, saved) &&
           decode_rows(&watermarks->delivered, 1, saved);
}

void watermarks_fini(struct watermarks *watermarks) {
    ARRAY_FINI(&watermarks->folders);
    ARRAY_FINI(&watermarks->owed);
    ARRAY_FINI(&watermarks->delivered);
    *watermarks = (struct watermarks){0};
}

static const uint64_t *find(const watermark_rows *rows, uint64_t key) {
    const struct watermark_row *row =
        rows->count > 0 ? bsearch(&key, rows->items, rows->count, sizeof *row, by_number) : NULL;

    return row != NULL ? row->values : NULL;
}

bool watermarks_cover(const struct watermarks *watermarks, const char *folder) {
    return watermarks->untracked_ns != 0 || find(&watermarks->folders, key_of(folder, "")) != NULL ||
           (watermarks->last_name[0] != '\0' && strcmp(folder, watermarks->last_folder) == 0);
}

/* A time in whole seconds stood for the latest that such a filesystem may have meant. */
static uint64_t change_time_ns(const struct file_facts *facts) {
    return facts->changed_ns + (facts->changed_ns % SECOND_NS == 0 ? 2 * SECOND_NS : 0);
}

/* Another folder under a known name started from nothing. */
static uint64_t watermark_of(const struct watermarks *watermarks, int folder_fd, const char *folder) {
    const uint64_t *row = find(&watermarks->folders, key_of(folder, ""));
    struct file_facts facts;

    if (row == NULL)
        return watermarks->untracked_ns;
    bool is_another = facts_get(folder_fd, "", AT_EMPTY_PATH, &facts) && facts.born_ns != 0 && row[1] != 0 &&
                      facts.born_ns != row[1];
    return is_another ? 0 : row[0];
}

struct first_look watermarks_judge(const struct watermarks *watermarks, const struct reader *reader,
                                   int folder_fd, const char *folder, const struct sighting *file) {
    const uint64_t version[] = {htole64(file->facts.size), htole64(file->facts.modified_ns)};
    uint64_t key = key_of(folder, file->filename);
    const uint64_t *delivered =
        find(&watermarks->delivered, XXH3_64bits_withSeed(version, sizeof version, key));
    const uint64_t *owed = find(&watermarks->owed, key);
    uint64_t changed_ns = change_time_ns(&file->facts);
    struct file_facts link;

    if (file->is_link && facts_get(folder_fd, file->filename, AT_SYMLINK_NOFOLLOW, &link))
        changed_ns = MAX(changed_ns, change_time_ns(&link));
    if (delivered != NULL && (delivered[0] == 0 || delivered[0] == changed_ns))
        return (struct first_look){.kind = FIRST_SKIP};
    if (owed != NULL && owed[0] > 0 && reader->splitter.format->split != SPLIT_FILES)
        return (struct first_look){FIRST_FROM_MARK, {.offset = owed[0], .fingerprint = owed[1]}};

    int order = strcmp(folder, watermarks->last_folder);
    bool was_in_round = watermarks->last_name[0] != '\0' && changed_ns <= watermarks->ceiling_ns &&
                        (order != 0 ? order : strcmp(file->filename, watermarks->last_name)) <= 0;
    bool was_read = owed == NULL && !reader->disposes &&
                    (was_in_round || changed_ns <= watermark_of(watermarks, folder_fd, folder));
    return (struct first_look){.kind = was_read ? FIRST_SKIP : FIRST_READ};
}
