#include "tests/library/traffic.h"

#include <stdio.h>
#include <stdlib.h>

enum { NUMBERS_MAX = 1 << 21, WORD_BYTES = 8, PIECE_BYTES = 65536, TAKE_COUNT = 1000 };

static struct arrival arrivals[NUMBERS_MAX];
static uint32_t arrivals_total;
static uint32_t numbers_end; /* One past the highest that has arrived. */

bool slice_is(struct flowring_slice slice, const char *text) {
    return slice.size == strlen(text) && (slice.size == 0 || memcmp(slice.data, text, slice.size) == 0);
}

void put_text(struct flowring_session *session, struct flowring_queue *queue, const char *text) {
    MUST(flowring_put(session, queue, NULL, 0, flowring_text(text), PATIENCE_MS));
}

void commit(struct flowring_session *session) {
    MUST(flowring_commit(session, PATIENCE_MS));
}

void commit_words(struct node *node, const char *words) {
    char *rest = scratch_text("%s", words);
    while (rest)
        put_text(node->session, node->queue, strsep(&rest, " "));
    commit(node->session);
}

const struct flowring_flowfile *take_one(struct flowring_session *session, struct flowring_queue *queue) {
    MUST(flowring_take(session, queue, 1, PATIENCE_MS));
    const struct flowring_flowfile *flowfile = flowring_next(session);
    CHECK(flowfile, "a take that succeeded gave nothing");
    return flowfile;
}

void assert_queue_holds(struct node *node, struct flowring_queue *queue, const char *words) {
    const char *found = "";
    for (uint64_t count = queue_status(queue).queued_count; count > 0; count--) {
        const struct flowring_flowfile *flowfile = take_one(node->session, queue);
        found = scratch_text("%s%s%.*s%s", found, *found ? " " : "", (int)flowfile->content.size,
                             (const char *)flowfile->content.data,
                             flowfile->marks & FLOWRING_POSSIBLY_SEEN ? "?" : "");
    }
    commit(node->session);
    CHECK(strcmp(found, words) == 0, "the queue held \"%s\", not \"%s\"", found, words);
    ANSWERS(FLOWRING_AGAIN, flowring_take(node->session, queue, 1, 0));
}

const char *attribute_text(const struct flowring_flowfile *flowfile, const char *name) {
    struct flowring_slice value;
    return flowring_attribute_find(flowfile, name, &value)
               ? scratch_text("%.*s", (int)value.size, (const char *)value.data)
               : "(unset)";
}

const char *state_text(struct flowring_session *session, enum flowring_state_scope scope, const char *key) {
    struct flowring_slice value;
    MUST(flowring_state_get(session, scope, key, &value, PATIENCE_MS));
    return value.data ? scratch_text("%.*s", (int)value.size, (const char *)value.data) : "(unset)";
}

uint32_t state_number(struct flowring_session *session, enum flowring_state_scope scope, const char *key) {
    return (uint32_t)strtoul(state_text(session, scope, key), NULL, 10);
}

void state_set_number(struct flowring_session *session, enum flowring_state_scope scope, const char *key,
                      uint32_t number) {
    char text[16];
    snprintf(text, sizeof text, "%u", number);
    MUST(flowring_state_set(session, scope, key, flowring_text(text)));
}

/* Content is a label that holds the number and the size, then noise that the label seeds. */
static void content_fill(uint64_t label, size_t offset, char *bytes, size_t size) {
    while (size > 0) {
        size_t index = offset / WORD_BYTES;
        size_t skip = offset % WORD_BYTES;
        size_t count = size < WORD_BYTES - skip ? size : WORD_BYTES - skip;
        uint64_t word = index == 0 ? label : generator_next(&(struct generator){(label << 24) + index});
        memcpy(bytes, (char *)&word + skip, count);
        bytes += count, offset += count, size -= count;
    }
}

static size_t piece_size(size_t bytes_left) {
    return bytes_left < PIECE_BYTES ? bytes_left : PIECE_BYTES;
}

static void stream_content(struct flowring_session *session, uint64_t label, size_t content_bytes) {
    char piece[PIECE_BYTES];
    for (size_t offset = 0; offset < content_bytes; offset += PIECE_BYTES) {
        size_t size = piece_size(content_bytes - offset);
        content_fill(label, offset, piece, size);
        MUST(flowring_put_write(session, (struct flowring_slice){piece, size}, PATIENCE_MS));
    }
    MUST(flowring_put_end(session));
}

enum flowring_status put_number(struct flowring_session *session, struct flowring_queue *queue,
                                uint32_t number, size_t content_bytes, int timeout_ms) {
    static _Thread_local char content[PIECE_BYTES];
    char key[16];
    snprintf(key, sizeof key, "%u", number % KEYS);
    struct flowring_attribute attribute = {flowring_text("key"), flowring_text(key)};
    size_t size = content_bytes < WORD_BYTES ? WORD_BYTES : content_bytes;
    uint64_t label = (uint64_t)size << 32 | number;

    if (size <= PIECE_BYTES) {
        content_fill(label, 0, content, size);
        return flowring_put(session, queue, &attribute, 1, (struct flowring_slice){content, size},
                            timeout_ms);
    }
    enum flowring_status status = flowring_put_begin(session, queue, &attribute, 1, timeout_ms);
    if (status == FLOWRING_OK)
        stream_content(session, label, size);
    return status;
}

static struct load with_defaults(const struct node *node, struct load load) {
    load.per_commit = load.per_commit ? load.per_commit : 100;
    load.queue = load.queue ? load.queue : node->queue;
    return load;
}

void produce(struct node *node, struct load load) {
    load = with_defaults(node, load);
    for (uint32_t i = 0; i < load.count; i++) {
        MUST(put_number(node->session, load.queue, load.first + i, load.content_bytes, PATIENCE_MS));
        if ((i + 1) % load.per_commit == 0)
            MUST(flowring_commit_async(node->session, NULL, PATIENCE_MS));
    }
    commit(node->session);
}

uint32_t produce_until_full(struct node *node, struct load load) {
    load = with_defaults(node, load);
    for (uint32_t i = 0; i < load.count; i++) {
        bool starts_commit = i % load.per_commit == 0;
        enum flowring_status status = put_number(node->session, load.queue, load.first + i,
                                                 load.content_bytes, starts_commit ? 0 : PATIENCE_MS);
        if (starts_commit && status == FLOWRING_FULL)
            return i;
        MUST(status);
        if ((i + 1) % load.per_commit == 0 || i + 1 == load.count)
            commit(node->session);
    }
    return load.count;
}

void transfer_count(struct node *node, struct flowring_queue *from, struct flowring_queue *to, uint32_t count,
                    const struct flowring_attribute *change) {
    while (count > 0) {
        MUST(flowring_take(node->session, from, count, PATIENCE_MS));
        for (; flowring_next(node->session) != NULL; count--)
            MUST(flowring_transfer(node->session, to, change, change != NULL, PATIENCE_MS));
        commit(node->session);
    }
}

uint32_t source_resume(struct node *node) {
    flowring_rollback(node->session);
    return state_number(node->session, FLOWRING_CLUSTER_STATE, "position");
}

void source_stage(struct node *node, uint32_t first, uint32_t count) {
    for (uint32_t number = first; number < first + count; number++)
        MUST(put_number(node->session, node->queue, number, 0, PATIENCE_MS));
    state_set_number(node->session, FLOWRING_CLUSTER_STATE, "position", first + count);
}

void source_advance(struct node *node, uint32_t count) {
    source_stage(node, source_resume(node), count);
    commit(node->session);
}

static bool content_matches(uint64_t label, size_t offset, struct flowring_slice piece) {
    static _Thread_local char expected[PIECE_BYTES];
    for (size_t done = 0; done < piece.size; done += PIECE_BYTES) {
        size_t size = piece_size(piece.size - done);
        content_fill(label, offset + done, expected, size);
        if (memcmp(expected, (const char *)piece.data + done, size) != 0)
            return false;
    }
    return true;
}

uint32_t read_number(struct flowring_session *session, const struct flowring_flowfile *flowfile) {
    uint64_t label;
    CHECK(flowfile->content.size >= sizeof label, "this is not a numbered flowfile");
    memcpy(&label, flowfile->content.data, sizeof label);
    uint32_t number = (uint32_t)label;
    CHECK(flowfile->size == label >> 32, "number %u has the wrong size", number);

    size_t offset = 0;
    struct flowring_slice piece;
    enum flowring_status status;
    while ((status = flowring_read(session, flowfile, &piece, PATIENCE_MS)) == FLOWRING_OK) {
        CHECK(content_matches(label, offset, piece), "number %u is damaged after byte %zu", number, offset);
        offset += piece.size;
    }
    ANSWERS(FLOWRING_END, status);
    CHECK(offset == flowfile->size, "number %u ended after %zu bytes", number, offset);
    return number;
}

static void record(const struct node *node, const struct flowring_flowfile *flowfile) {
    uint32_t number = read_number(node->session, flowfile);
    CHECK(number < NUMBERS_MAX, "number %u is past the audit's limit", number);
    struct arrival *arrival = &arrivals[number];
    arrival->times++;
    arrival->unmarked_times += !(flowfile->marks & FLOWRING_POSSIBLE_DUPLICATE);
    arrival->marks = flowfile->marks;
    arrival->order = arrivals_total++;
    arrival->node = node;
    arrival->id = flowfile->id;
    if (number >= numbers_end)
        numbers_end = number + 1;
}

const struct arrival *arrival_of(uint32_t number) {
    return &arrivals[number];
}

uint32_t arrival_count(void) {
    return arrivals_total;
}

uint32_t arrival_count_at(const struct node *node) {
    uint32_t count = 0;
    for (uint32_t number = 0; number < numbers_end; number++)
        count += arrivals[number].node == node;
    return count;
}

void arrivals_forget(void) {
    memset(arrivals, 0, numbers_end * sizeof *arrivals);
    arrivals_total = numbers_end = 0;
}

uint32_t consume_some(struct node *node, struct flowring_queue *queue, size_t count_max) {
    if (queue_status(queue).queued_count == 0)
        return 0;
    uint32_t count = 0;
    MUST(flowring_take(node->session, queue, count_max, PATIENCE_MS));
    for (const struct flowring_flowfile *flowfile; (flowfile = flowring_next(node->session)); count++)
        record(node, flowfile);
    commit(node->session);
    return count;
}

uint32_t consume(struct node *node, struct flowring_queue *queue) {
    uint32_t total = 0;
    for (uint32_t count; (count = consume_some(node, queue, TAKE_COUNT)) > 0;)
        total += count;
    return total;
}

/* Returns whether that was all. Outbound is read first, so nothing can slip between the two. */
static bool consume_round(void) {
    uint64_t outbound_count = 0;
    for (size_t i = 0; cluster_node(i); i++)
        if (cluster_node(i)->handle)
            outbound_count += queue_status(cluster_node(i)->queue).outbound_count;
    for (size_t i = 0; cluster_node(i); i++)
        if (cluster_node(i)->handle)
            consume(cluster_node(i), cluster_node(i)->queue);
    return outbound_count == 0;
}

void consume_until(uint32_t count) {
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
    for (consume_round(); arrivals_total < count; consume_round())
        CHECK(pause_before(deadline_ms), "only %u of %u arrived", arrivals_total, count);
}

void consume_everything(void) {
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
    while (!consume_round())
        CHECK(pause_before(deadline_ms), "flowfiles are still outbound after %u arrived", arrivals_total);
}

void await_delivery(const struct node *node) {
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
    while (queue_status(node->queue).outbound_count > 0)
        CHECK(pause_before(deadline_ms), "%s still has flowfiles outbound", node->id);
}

void assert_exactly_once(uint32_t count) {
    consume_everything();
    for (uint32_t number = 0; number < count; number++) {
        CHECK(arrivals[number].times == 1, "number %u of %u arrived %u times", number, count,
              arrivals[number].times);
        CHECK(arrivals[number].unmarked_times == 1, "number %u is marked as a possible duplicate", number);
    }
    CHECK(arrivals_total == count, "%u arrived, not %u", arrivals_total, count);
}

void assert_exactly_once_in_key_order(uint32_t count) {
    assert_exactly_once(count);
    for (uint32_t number = KEYS; number < count; number++) {
        const struct arrival *earlier = &arrivals[number - KEYS];
        CHECK(arrivals[number].node == earlier->node, "key %u is on two nodes", number % KEYS);
        CHECK(arrivals[number].order > earlier->order, "number %u overtook %u", number, number - KEYS);
    }
}
