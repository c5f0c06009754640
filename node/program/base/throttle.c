#include "node/program/base/throttle.h"

#include <stdio.h>
#include <xxhash.h>

enum { TELLING_WORD_COUNT = 5 };

/* A word with a digit, a dot or a slash in it is taken for a number, an address or a file's name. */
static uint64_t likeness_of(const char *line) {
    uint64_t likeness = 0;

    for (int count = 0; count < TELLING_WORD_COUNT && *line != '\0'; count++) {
        size_t size = strcspn(line, " ");
        bool varies = strcspn(line, " 0123456789./") < size;
        likeness = XXH3_64bits_withSeed(line, varies ? 0 : size, likeness);
        line += size + strspn(line + size, " ");
    }
    return likeness;
}

static struct line_family *find_family(struct line_family *families, uint64_t likeness) {
    struct line_family *last = &families[THROTTLE_FAMILIES_MAX - 1];
    struct line_family *vacant = last;

    for (struct line_family *family = families; family < last; family++) {
        if (family->written_count > 0 && family->likeness == likeness)
            return family;
        if (family->written_count == 0)
            vacant = family;
    }
    vacant->likeness = likeness;
    return vacant;
}

bool throttle_admits(struct throttle *throttle, enum log_level level, const char *line, uint64_t now_ns) {
    struct line_family *family = find_family(throttle->families[level], likeness_of(line));
    uint64_t digest = XXH3_64bits(line, strlen(line));
    size_t copy_count = 0;

    if (family->written_count == 0)
        family->due_ns = now_ns + THROTTLE_PERIOD_NS;
    for (size_t index = 0; index < family->written_count; index++)
        copy_count += family->written[index] == digest;
    if (copy_count < THROTTLE_COPIES_MAX && family->written_count < THROTTLE_LINES_MAX) {
        family->written[family->written_count++] = digest;
        return true;
    }
    family->held.level = level;
    family->held.count++;
    snprintf(family->held.latest, sizeof family->held.latest, "%s", line);
    return false;
}

static bool collect_family(struct line_family *family, uint64_t now_ns, struct held_back *held) {
    if (family->written_count == 0 || now_ns < family->due_ns)
        return false;
    if (family->held.count == 0) {
        family->written_count = 0;
        return false;
    }
    *held = family->held;
    family->held.count = 0;
    family->due_ns += THROTTLE_PERIOD_NS;
    /* A fault that never ends must not silence its relatives for ever. */
    family->written_count = MIN(family->written_count, THROTTLE_LINES_MAX - THROTTLE_COPIES_MAX);
    return true;
}

bool throttle_collect(struct throttle *throttle, uint64_t now_ns, struct held_back *held) {
    for (enum log_level level = LEVEL_ERROR; level <= LEVEL_DEBUG; level++)
        for (size_t index = 0; index < THROTTLE_FAMILIES_MAX; index++)
            if (collect_family(&throttle->families[level][index], now_ns, held))
                return true;
    return false;
}
