/* Segments, and the batches that keep them. */
#include "transport/journal/internal.h"

#include <inttypes.h>

struct file_name segment_name(uint64_t number) {
    struct file_name name;
    (void)snprintf(name.text, sizeof name.text, SEGMENT_PREFIX "%010" PRIu64, number);
    return name;
}

struct segment *segment_create(struct journal *journal, uint64_t number) {
    struct segment *segment = runtime_allocate(journal->runtime, sizeof *segment);
    if (segment == NULL)
        return NULL;
    *segment = (struct segment){.number = number, .fd = -1};
    list_init(&segment->unstaged);
    list_init(&segment->entry);
    list_init(&segment->extents);
    return segment;
}

void segment_destroy(struct journal *journal, struct segment *segment) {
    if (segment == NULL)
        return;
    if (!list_is_empty(&segment->entry))
        journal->segment_count--;
    if (journal->adopter == segment)
        journal->adopter = NULL;
    list_remove(&segment->entry);
    io_close(journal->runtime->io, &segment->fd);
    pending_records_destroy(&segment->unstaged);
    free(segment);
}

static struct segment *find_segment(struct journal *journal, uint64_t number) {
    struct list *segments = &journal->segments;
    struct segment *segment =
        journal->adopter != NULL ? journal->adopter : LIST_LAST(segments, struct segment, entry);
    while (segment != NULL && segment->number > number)
        segment = LIST_PREVIOUS(segments, segment, struct segment, entry);
    while (segment != NULL && segment->number < number)
        segment = LIST_NEXT(segments, segment, struct segment, entry);
    return segment != NULL && segment->number == number ? segment : NULL;
}

const struct segment *journal_segment_from(const struct journal *journal, uint64_t number) {
    LIST_EACH (segment, &journal->segments, struct segment, entry)
        if (segment->number >= number)
            return segment;
    return NULL;
}

void journal_adopt(struct journal *journal, struct extent *extent, struct journal_location location,
                   uint32_t size, uint32_t weight) {
    struct segment *segment = find_segment(journal, location.segment_number);
    *extent = (struct extent){.segment = segment,
                              .segment_number = location.segment_number,
                              .offset = (uint32_t)location.offset,
                              .size = size,
                              .weight = weight};
    if (segment == NULL)
        return;
    journal->adopter = segment;
    list_append(&segment->extents, &extent->entry);
    segment->live_bytes += weight;
    journal->live_bytes += weight;
}

void journal_release(struct journal *journal, struct extent *extent) {
    struct segment *segment = extent->segment;
    if (segment == NULL)
        return;
    extent->segment = NULL;
    list_remove(&extent->entry);
    segment->live_bytes -= extent->weight;
    journal->live_bytes -= extent->weight;
    segment->vacated_lsn = journal->appended;
    journal->space.untidy |= segment_is_vacant(segment);
}

void journal_begin_read(struct segment *segment) {
    segment->reader_count++;
}

void journal_end_read(struct journal *journal, struct segment *segment) {
    segment->reader_count--;
    journal->space.untidy |= segment_is_vacant(segment);
}
