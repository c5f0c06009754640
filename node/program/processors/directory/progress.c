#include "node/program/processors/directory/progress.h"

#include "node/program/base/files.h"

#include <assert.h>
#include <stdio.h>

enum { FORMAT = 1 };

static_assert(24 * FOLDERS_MAX + 24 * OWED_MAX + 16 * DELIVERED_MAX + 3 * PATH_MAX <=
                  FLOWRING_STATE_BYTES_MAX,
              "all of it is one value");

static uint64_t root_key(const char *path) {
    char tidy[PATH_MAX];
    return table_key(tidy_path(path, tidy) ? tidy : path, "");
}

bool progress_decode(struct directory_progress *progress, const struct directory_config *config,
                     struct record_reader *saved) {
    struct round *round = &progress->round;

    *progress = (struct directory_progress){
        .folders = {.count_max = FOLDERS_MAX, .width = 2},
        .owed = {.count_max = OWED_MAX, .width = 2},
        .delivered = {.count_max = DELIVERED_MAX, .width = 1},
    };
    if (saved->rest.data == NULL)
        return true;
    if (record_number(saved) != FORMAT)
        return false;
    if (record_number(saved) != root_key(config->path))
        return true;
    round->ceiling_ns = record_number(saved);
    round->newest_ns = record_number(saved);
    round->has_untracked = record_number(saved) != 0;
    snprintf(round->folder, sizeof round->folder, "%s", record_text(saved));
    snprintf(round->name, sizeof round->name, "%s", record_text(saved));
    progress->untracked_watermark_ns = record_number(saved);
    bool fits = table_decode(&progress->folders, saved) && table_decode(&progress->owed, saved) &&
                table_decode(&progress->delivered, saved);
    if (config->deletes) {
        *round = (struct round){0};
        progress->untracked_watermark_ns = 0;
        table_clear(&progress->folders);
    }
    return fits && !saved->damaged;
}

void progress_encode(const struct directory_progress *progress, const struct directory_config *config,
                     struct encoder *state) {
    const struct round *round = &progress->round;

    state->size = 0;
    record_add_number(state, FORMAT);
    record_add_number(state, root_key(config->path));
    record_add_number(state, round->ceiling_ns);
    record_add_number(state, round->newest_ns);
    record_add_number(state, round->has_untracked);
    record_add_text(state, round->folder);
    record_add_text(state, round->name);
    record_add_number(state, progress->untracked_watermark_ns);
    table_encode(&progress->folders, state);
    table_encode(&progress->owed, state);
    table_encode(&progress->delivered, state);
}

void progress_free(struct directory_progress *progress) {
    table_clear(&progress->folders);
    table_clear(&progress->owed);
    table_clear(&progress->delivered);
}
