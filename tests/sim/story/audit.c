#include "tests/sim/story/audit.h"
#include "tests/sim/story/copies.h"

#include "transport/base/codec.h"

#include <inttypes.h>
#include <stdlib.h>

#define PATTERN_BYTES (64 * KIB)

struct sighting {
    struct sighting *earlier;
    const struct commit *commit;
    uint32_t marks;
};

static struct encoder items; /* Pointers, by serial from 1. */
static size_t largest_size;
static const struct machine *key_owners[QUEUE_COUNT][KEY_COUNT];

static struct {
    bool marked_duplicates;
    bool disorder;
    uint64_t loss_ns;
    uint64_t repeats_ns;
    uint64_t old_copy_ns;
    bool lost_state;
    bool lines_read_again;
} excused;

void excuse_disorder(void) {
    excused.disorder = true;
}

void excuse_marked_duplicates(void) {
    excused.marked_duplicates = true;
    excuse_disorder();
}

void excuse_loss(uint64_t until_ns) {
    excused.loss_ns = MAX(excused.loss_ns, until_ns);
    excuse_marked_duplicates();
}

void excuse_loss_and_repeats(uint64_t until_ns) {
    excused.repeats_ns = MAX(excused.repeats_ns, until_ns);
    excuse_loss(until_ns);
}

void excuse_old_copy(uint64_t until_ns) {
    excused.old_copy_ns = MAX(excused.old_copy_ns, until_ns);
    (excused.lost_state ? excuse_loss_and_repeats : excuse_loss)(until_ns);
}

void excuse_lost_state(void) {
    excused.lost_state = true;
    excused.repeats_ns = MAX(excused.repeats_ns, excused.old_copy_ns);
    excuse_marked_duplicates();
}

bool state_was_lost(void) {
    return excused.lost_state;
}

void excuse_lines_read_again(void) {
    excused.lines_read_again = true;
}

/* ---- Items ---- */

uint64_t audit_next_serial(void) {
    return items.size / sizeof(struct item *) + 1;
}

static struct item *item_at(uint64_t serial) {
    return ((struct item **)(void *)items.data)[serial - 1];
}

void audit_put(struct item *item) {
    ASSERT(item->serial == audit_next_serial());
    item->put_ns = now_ns;
    item->commit->has_work = true;
    encode_raw(&items, &item, sizeof item);
    largest_size = MAX(largest_size, item->size);
    feats.flowfiles_over_limit += item->size > plan.limits[item->queue].bytes;
    feats.flowfiles_in_pieces += item->size > FLOWRING_WHOLE_BYTES_MAX;
}

static uint8_t patterns[2][2 * PATTERN_BYTES];

__attribute__((constructor)) static void make_patterns(void) {
    uint32_t noise = 1;
    for (size_t i = 0; i < sizeof patterns[0]; i++) {
        noise = noise * 1664525 + 1013904223;
        patterns[0][i] = (uint8_t)(noise >> 24);
        patterns[1][i] = i % 16 == 0 ? patterns[0][i] : (uint8_t)('a' + i % 16);
    }
}

/* The period is odd, so no two pieces of a large flowfile are alike. */
struct flowring_slice item_content(const struct item *item, size_t offset) {
    const size_t period = PATTERN_BYTES - 1;
    uint64_t serial = (item->origin != NULL ? item->origin : item)->serial;
    return (struct flowring_slice){patterns[serial / 8 % 2] + serial * 61 % period + offset % period,
                                   MIN(item->size - offset, period - offset % period)};
}

void audit_content(const struct item *item, size_t offset, struct flowring_slice piece) {
    for (size_t at = 0, size; at < piece.size; at += size) {
        struct flowring_slice expected = item_content(item, MIN(offset + at, item->size));
        size = MIN(expected.size, piece.size - at);
        if (size == 0 || memcmp(expected.data, (const uint8_t *)piece.data + at, size) != 0)
            fail("flowfile %" PRIu64 " has other content than was put", item->serial);
    }
}

/* ---- Exactly once ---- */

static bool is_duplicate(const struct sighting *sighting) {
    return sighting->marks & FLOWRING_POSSIBLE_DUPLICATE;
}

static bool was_taken_as_original(const struct item *item) {
    for (const struct sighting *sighting = item->sightings; sighting != NULL; sighting = sighting->earlier)
        if (!is_duplicate(sighting))
            return true;
    return false;
}

/* Outcomes are learned late, so this is asked at each take and again at the end. */
static void check_sightings(const struct item *item) {
    if (item->sightings == NULL || item->put_ns <= excused.repeats_ns)
        return;
    /*
     * With its receipt gone, a node releases what it finds prepared, although it may once have refused that.
     * And a mirror that it had given up may have a commit that never reached its own disk. Both must be
     * marked.
     */
    bool may_be_from_old_mirror = excused.lost_state && item->put_ns <= excused.loss_ns;
    bool may_be_revived = (item->line != NO_LINE || may_be_from_old_mirror) && !was_taken_as_original(item);
    if (item->commit->outcome == OPEN || (item->commit->outcome == UNDONE && !may_be_revived))
        fail("flowfile %" PRIu64 " was taken, but never committed", item->serial);

    const struct sighting *later = NULL;
    for (const struct sighting *sighting = item->sightings; sighting != NULL; sighting = sighting->earlier) {
        if (is_duplicate(sighting))
            continue;
        if (later != NULL && sighting->commit->outcome == DONE)
            fail("flowfile %" PRIu64 " was repeated after its acknowledgement, unmarked", item->serial);
        if (later != NULL && !(later->marks & FLOWRING_POSSIBLY_SEEN))
            fail("flowfile %" PRIu64 " was repeated, unmarked", item->serial);
        later = sighting;
    }
}

static bool is_acknowledged(const struct item *item) {
    for (const struct sighting *sighting = item->sightings; sighting != NULL; sighting = sighting->earlier)
        if (sighting->commit->outcome == DONE || sighting->commit->outcome == UNKNOWN)
            return true;
    return item->may_be_dropped;
}

/* A line is put once by each primary that reads it, but only one of those commits may happen. */
static void check_lines(uint64_t line_count) {
    struct line {
        const struct item *original;
        bool has_arrived;
    } *lines = allocate(line_count * sizeof *lines);

    for (uint64_t serial = 1; serial < audit_next_serial(); serial++) {
        const struct item *item = item_at(serial);
        if (item->line == NO_LINE)
            continue;
        struct line *line = &lines[item->line];
        line->has_arrived |= is_acknowledged(item) || item->put_ns <= excused.loss_ns;
        if (!was_taken_as_original(item) || item->put_ns <= excused.repeats_ns || excused.lines_read_again ||
            (excused.lost_state && excused.loss_ns != 0))
            continue;
        if (line->original != NULL)
            fail("line %" PRIu64 " was repeated, unmarked, as flowfiles %" PRIu64 " and %" PRIu64, item->line,
                 line->original->serial, serial);
        line->original = item;
    }
    for (uint64_t i = 0; i < line_count; i++)
        if (!lines[i].has_arrived)
            fail("line %" PRIu64 " was lost", i);
    free(lines);
}

void audit_finish(uint64_t line_count) {
    for (uint64_t serial = 1; serial < audit_next_serial(); serial++) {
        const struct item *item = item_at(serial);
        check_sightings(item);
        if ((item->commit->outcome == DONE || item->commit->has_shown) && !is_acknowledged(item) &&
            item->put_ns > excused.loss_ns)
            fail("flowfile %" PRIu64 " was lost", serial);
    }
    check_lines(line_count);
}

/* ---- Takes ---- */

static bool keeps_order(size_t queue) {
    const struct queue_rules *rules = &plan.first_flow.queues[queue];
    return plan.is_steady && !excused.disorder && strcmp(rules->when_down, "wait") == 0 &&
           (strcmp(rules->strategy, "hash:key") == 0 || strcmp(rules->strategy, "single-node") == 0);
}

static void check_order(const struct item *item) {
    size_t key = (size_t)(item->key - 'a');
    uint64_t *taken_serial = &item->taken_serials[item->queue * KEY_COUNT + key];
    const struct machine **owner = &key_owners[item->queue][key];
    if ((*taken_serial > item->serial || (*owner != NULL && *owner != this_machine())) &&
        copies_have_moved_keys()) {
        excuse_disorder();
        return;
    }
    if (*taken_serial > item->serial)
        fail("flowfile %" PRIu64 " was overtaken by %" PRIu64 ", of its key", item->serial, *taken_serial);
    if (*owner != NULL && *owner != this_machine())
        fail("flowfile %" PRIu64 " came here, but its key belongs to %s", item->serial, (*owner)->id);
    *taken_serial = item->serial;
    *owner = this_machine();
    feats.taken_in_key_order++;
}

static struct item *identify(const struct flowring_flowfile *flowfile, size_t queue) {
    struct flowring_slice value;
    uint64_t serial = 0;
    if (flowring_attribute_find(flowfile, "serial", &value) && value.size == sizeof serial)
        memcpy(&serial, value.data, sizeof serial);
    if (serial == 0 || serial >= audit_next_serial())
        fail("a flowfile was taken that nobody put");

    struct item *item = item_at(serial);
    if (item->queue != queue || item->size != flowfile->size)
        fail("flowfile %" PRIu64 " came from the %s queue, with %" PRIu64 " bytes", serial,
             QUEUE_NAMES[queue], flowfile->size);
    if (!flowring_attribute_find(flowfile, "key", &value) ||
        !slice_equal(value, (struct flowring_slice){&item->key, 1}) ||
        ((item->sightings != NULL || item->origin != NULL) && !id_equal(item->id, flowfile->id)))
        fail("flowfile %" PRIu64 " has changed its attributes or its id", serial);
    return item;
}

const struct item *audit_take(const struct flowring_flowfile *flowfile, size_t queue, struct commit *commit) {
    struct item *item = identify(flowfile, queue);
    trace("takes %" PRIu64 ", marked %" PRIu32, item->serial, flowfile->marks);
    commit->has_work = true;
    /* Nothing can keep a thread that wakes from walking what it had taken. It can only fail to commit. */
    if ((commit->is_doomed = hosts[this_machine()->index].is_zombie))
        return item;
    if (item->sightings == NULL && keeps_order(queue))
        check_order(item);

    struct sighting *sighting = allocate(sizeof *sighting);
    *sighting = (struct sighting){item->sightings, commit, flowfile->marks};
    item->sightings = sighting;
    item->id = flowfile->id;
    item->commit->has_shown = true;
    for (size_t i = 0; is_duplicate(sighting) && i < plan.machine_count; i++)
        copies_observe(&hosts[i]);
    if (is_duplicate(sighting) && !excused.marked_duplicates)
        fail("flowfile %" PRIu64 " is marked as a possible duplicate, for no cause", item->serial);
    feats.taken_possible_duplicate += is_duplicate(sighting);
    feats.taken_possibly_seen += (flowfile->marks & FLOWRING_POSSIBLY_SEEN) != 0;
    check_sightings(item);
    return item;
}

/* Each transfer of a repeated flowfile has made an item with its id. */
void audit_drop(const struct flowring_flowfile *flowfile, size_t queue) {
    struct item *seen = identify(flowfile, queue);
    trace("is about to drop %" PRIu64, seen->serial);
    seen->may_be_dropped = true;
    for (uint64_t serial = 1; seen->origin != NULL && serial < audit_next_serial(); serial++)
        item_at(serial)->may_be_dropped |= item_at(serial)->origin == seen->origin;
}

/* ---- Limits and flows ---- */

/*
 * A limit gates only the start of a commit or a batch, and each stream's credit may be as old as the queue.
 */
static void check_limit(const char *unit, uint64_t limit, uint64_t flowfile, uint64_t queued,
                        uint64_t outbound) {
    enum { PUTTER_COUNT = 3 };
    uint64_t commits = PUTTER_COUNT * plan.commit_size_max * flowfile;
    uint64_t streams = (plan.machine_count - 1) * plan.links_per_peer * (limit + limit / 4 + 2 * flowfile);
    /* A node that is left as the only destination queues all its outbound at once, to keep their order. */
    uint64_t returned = plan.is_steady ? 0 : limit + commits;
    if (queued > limit + commits + streams + returned)
        fail("a queue holds %" PRIu64 " %s, and its limit is %" PRIu64, queued, unit, limit);
    /* What a stalled node gives up was queued there. */
    uint64_t handed_on = strcmp(plan.stall_timeout, "never") != 0 ? limit + commits + streams : 0;
    if (plan.is_steady && outbound > limit + commits + handed_on)
        fail("a queue has %" PRIu64 " %s outbound, and its limit is %" PRIu64, outbound, unit, limit);
}

void audit_limits(size_t queue, const struct flowring_queue_status *status) {
    const struct limit *limit = &plan.limits[queue];
    if (excused.repeats_ns != 0) /* A store that has lost acknowledgements holds those flowfiles again. */
        return;
    check_limit("flowfiles", limit->count, 1, status->queued_count, status->outbound_count);
    check_limit("bytes", limit->bytes, largest_size + KIB, status->queued_bytes, status->outbound_bytes);
}

void audit_flow(uint64_t version, const struct flow_text *flow) {
    static struct flow_text flows[256];
    ASSERT(version < COUNT_OF(flows));
    if (flows[version].queues[0].strategy[0] != '\0' && !excused.lost_state &&
        memcmp(&flows[version], flow, sizeof *flow) != 0)
        fail("there are two flows of version %" PRIu64, version);
    flows[version] = *flow;
}
