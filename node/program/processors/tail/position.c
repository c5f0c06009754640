#include "node/program/processors/tail/position.h"

#include "node/program/base/clock.h"

enum { FORMAT = 1 };

/* A finished part is forgotten once this many follow it, and it is this old. */
enum { PARTS_REMEMBERED = 32, REMEMBER_SECONDS = 60 };

bool position_decode(struct tail_position *position, const char *rotated, struct record_reader *saved) {
    *position = (struct tail_position){.is_new = true};
    if (saved->rest.data == NULL)
        return true;
    if (record_number(saved) != FORMAT)
        return false;
    position->is_new = strcmp(record_text(saved), rotated != NULL ? rotated : "") != 0;
    position->horizon_ns = record_number(saved);
    position->newest_ns = record_number(saved);
    position->truncated_bytes = record_number(saved);
    while (saved->rest.size > 0) {
        struct mark mark = {.offset = record_number(saved)};
        mark.fingerprint = record_number(saved);
        mark.inode = record_number(saved);
        mark.is_live = record_number(saved) != 0;
        for (unsigned power = 0; mark.is_live && power < prefix_count(mark.offset); power++)
            position->prefixes.fingerprints[power] = record_number(saved);
        encode_raw(&position->loose_marks, &mark, sizeof mark);
    }
    return !saved->damaged;
}

static void raise_horizon(struct tail_position *position) {
    const struct parts *parts = &position->parts;
    const struct log_part *live = parts_live(parts);
    size_t finished = 0;

    while (finished < parts->count && (parts->items[finished].is_ignored ||
                                       parts->items[finished].mark.offset >= parts->items[finished].size))
        finished++;
    if (live == NULL || finished <= PARTS_REMEMBERED)
        return;
    /* The live file must still be within the horizon when it is rotated. */
    uint64_t latest_ns = MIN(live->modified_ns, realtime_ns() - REMEMBER_SECONDS * SECOND_NS);
    uint64_t wanted_ns = parts->items[finished - PARTS_REMEMBERED].modified_ns;
    position->horizon_ns = MAX(position->horizon_ns, MIN(wanted_ns, latest_ns));
}

void position_list_marks(const struct tail_position *position, struct encoder *marks) {
    encode_raw(marks, position->loose_marks.data, position->loose_marks.size);
    for (size_t index = 0; index < position->parts.count; index++) {
        const struct log_part *part = &position->parts.items[index];
        if (part->mark.offset > 0 &&
            (part->is_live || part->is_stray || part->modified_ns >= position->horizon_ns))
            encode_raw(marks, &part->mark, sizeof part->mark);
    }
}

void position_encode(struct tail_position *position, const char *rotated, struct encoder *state) {
    struct encoder marks = {0};

    raise_horizon(position);
    state->size = 0;
    record_add_number(state, FORMAT);
    record_add_text(state, rotated != NULL ? rotated : "");
    record_add_number(state, position->horizon_ns);
    record_add_number(state, position->newest_ns);
    record_add_number(state, position->truncated_bytes);
    position_list_marks(position, &marks);
    for (size_t index = 0; index < marks.size / sizeof(struct mark); index++) {
        const struct mark *mark = (const struct mark *)marks.data + index;
        record_add_number(state, mark->offset);
        record_add_number(state, mark->fingerprint);
        record_add_number(state, mark->inode);
        record_add_number(state, mark->is_live);
        for (unsigned power = 0; mark->is_live && power < prefix_count(mark->offset); power++)
            record_add_number(state, position->prefixes.fingerprints[power]);
    }
    state->failed |= marks.failed || position->loose_marks.failed;
    encoder_fini(&marks);
}

void position_free(struct tail_position *position) {
    parts_free(&position->parts);
    encoder_fini(&position->loose_marks);
}
