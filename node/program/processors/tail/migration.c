/*
 * The position that release 0.1.0 stored: a mark for the live file and for each recent part, which become
 * rows without a name, and two times of files, which say whether a part without a mark had been read.
 */
#include "node/program/processors/tail/tail.h"

#include <fnmatch.h>

/* It had the fingerprints of the live file's first 1, 2, 4... bytes. */
static void decode_heads(struct record_reader *earlier, struct file_mark *mark) {
    for (unsigned power = 0; power < 64 && mark->offset >> power > 0; power++) {
        uint64_t fingerprint = record_number(earlier);
        if (power % 2 == 0 && power / 2 < HEAD_COUNT_MAX)
            mark->heads[power / 2] = (uint32_t)fingerprint;
    }
}

bool tail_migrate(struct tail *tail, struct record_reader *earlier) {
    struct catalog *catalog = &tail->reader.catalog;
    const char *rotated = tail->config->rotated;

    tail->legacy.is_present = true;
    tail->legacy.had_same_rotated =
        strcmp(record_text(earlier), rotated != NULL ? rotated : "") == 0 && rotated != NULL;
    tail->legacy.horizon_ns = record_number(earlier);
    tail->legacy.newest_ns = record_number(earlier);
    (void)record_number(earlier);
    while (earlier->rest.size > 0) {
        struct file_mark mark = {.offset = record_number(earlier)};
        mark.fingerprint = record_number(earlier);
        uint64_t inode = record_number(earlier);
        bool is_live = record_number(earlier) != 0;
        if (is_live)
            decode_heads(earlier, &mark);
        struct known_file *known =
            catalog_add(catalog, is_live ? reader_name_of(basename(tail->config->path)) : catalog->count);
        if (known == NULL)
            return fail(&tail->reader.processor->failure, "out of memory");
        known->progress = (struct file_progress){mark, mark.offset, .flags = is_live ? FILE_LIVE : 0};
        known->identity.inode = inode;
        catalog_save(catalog, known);
    }
    return !earlier->damaged || fail(&tail->reader.processor->failure, DAMAGED_POSITION);
}

/* It read no archives, nor parts outside `rotated`. Those are due if newer than all that it read. */
bool tail_legacy_has_passed(struct tail *tail, struct watched_file *part) {
    uint64_t modified_ns = part->seen.facts.modified_ns;
    bool was_listed =
        tail->legacy.had_same_rotated &&
        (part->seen.is_elsewhere || fnmatch(tail->config->rotated, part->seen.path, FNM_PATHNAME) == 0) &&
        !(file_probe(&tail->reader, part, false) && part->look.is_archive);

    return modified_ns < tail->legacy.horizon_ns || (!was_listed && modified_ns <= tail->legacy.newest_ns);
}
