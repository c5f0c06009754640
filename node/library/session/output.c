#include "node/library/session/output.h"

#include "transport/io/linux.h"

#include <inttypes.h>
#include <stdlib.h>

#define TELLING_BYTES_MIN (16 * KIB) /* A smaller batch says little about how the next will compress. */

/* Keeping pace never slows a producer below 250 MB a second, so a disk still takes what links cannot. */
#define PACED_BYTES_MIN (256 * KIB)
#define PACING_NS_PER_BYTE 4

#define KEYLESS_COMPLAINT_INTERVAL_NS (3600 * SECOND_NS)

enum { FUTILE_BATCH_COUNT = 32, TELLING_KEY_COUNT_MIN = 1000, KEYLESS_PERCENT_MIN = 95 };

/* ---- Opening ---- */

static int by_queue(const void *a, const void *b) {
    uintptr_t left = (uintptr_t) * (struct flowring_queue *const *)a;
    uintptr_t right = (uintptr_t) * (struct flowring_queue *const *)b;
    return (left > right) - (left < right);
}

static struct output *output_for(struct puts *puts, struct flowring_queue *queue) {
    struct output *output = index_find(&puts->outputs, (const void *)&queue, by_queue);
    if (output != NULL || (output = calloc(1, sizeof *output)) == NULL)
        return output;
    output->queue = queue;
    if (index_add(&puts->outputs, output, by_queue))
        return output;
    free(output);
    return NULL;
}

static void free_drafts(struct output *output) {
    for (size_t target = 0; target < output->draft_capacity; target++) {
        if (output->drafts[target].transfers != NULL)
            step_fini(&output->drafts[target].transfers->step);
        free(output->drafts[target].transfers);
    }
    free(output->drafts);
    free(output->deal.shares);
}

static bool make_drafts(struct output *output, size_t count) {
    if (count <= output->draft_capacity)
        return true;
    free_drafts(output);
    output->drafts = calloc(count, sizeof *output->drafts);
    output->deal.shares = calloc(count, sizeof *output->deal.shares);
    output->draft_capacity = output->drafts != NULL && output->deal.shares != NULL ? count : 0;
    return output->draft_capacity > 0;
}

enum taking { TAKES_NOTHING, TAKES_FROM_ANOTHER_QUEUE, TAKES_FROM_THIS_QUEUE };

static enum taking taking_of(const struct takes *takes, const struct queue *queue) {
    if (takes_hold_from(takes, queue->stored))
        return TAKES_FROM_THIS_QUEUE;
    return takes->claims.count > 0 ? TAKES_FROM_ANOTHER_QUEUE : TAKES_NOTHING;
}

/* The number is an enum taking. A commit that takes may be the only one that can make room. */
static bool has_room(const struct condition *condition) {
    struct queue *queue = condition->subject;
    if (!store_queue_is_open(queue->stored))
        return true;
    return queue_admits(queue, condition->number == TAKES_FROM_THIS_QUEUE) &&
           store_has_room(queue->balancer->store,
                          condition->number == TAKES_NOTHING ? ROOM_FOR_SOURCE : ROOM_FOR_CONSUMER, 0);
}

static void review_compression(struct output *output) {
    struct queue *queue = &output->queue->balanced;
    output->compresses = queue_wants_compression(queue);
    output->must_compress = queue->config.compression == COMPRESS_LZ4;
}

static bool has_caught_up(const struct condition *condition) {
    return !queue_is_ahead(condition->subject);
}

/* A batch that waits behind many others must be fetched again, from memory or from the disk. */
static void keep_pace(struct flowring_session *session, struct output *output, struct timeout *timeout) {
    struct queue *queue = &output->queue->balanced;
    if (output->unpaced_bytes < PACED_BYTES_MIN)
        return;
    uint64_t pause_ns = MIN(output->unpaced_bytes, 4 * MIB) * PACING_NS_PER_BYTE;
    output->unpaced_bytes = 0;
    if (timeout->timeout_ms == 0 || !queue_is_ahead(queue))
        return;

    uint64_t now_ns = linux_now_ns();
    if (timeout->timeout_ms > 0) { /* This is the call's first wait, so its timeout runs from here. */
        uint64_t timeout_ns = (uint64_t)timeout->timeout_ms * MILLISECOND_NS;
        timeout->deadline_ns = now_ns + timeout_ns;
        pause_ns = MIN(pause_ns, timeout_ns / 2);
    }
    monitor_sleep(&session->node->monitor, (struct condition){has_caught_up, queue, 0}, now_ns + pause_ns);
}

static enum flowring_status admit(struct flowring_session *session, struct output *output,
                                  struct timeout *timeout) {
    struct queue *queue = &output->queue->balanced;
    struct condition room = {has_room, queue, taking_of(&session->takes, queue)};
    keep_pace(session, output, timeout);
    review_compression(output);
    enum flowring_status status = as_back_pressure(session_await_queue(session, room, timeout));
    if (status != FLOWRING_OK)
        return status;

    struct route *route = queue_route(queue);
    if (route == NULL || !make_drafts(output, route->target_count))
        return FAIL_NO_MEMORY(&session->error);
    output->route = route_retain(route);
    queue_begin_deal(queue, route, &output->deal, session->node->monitor.locked_ns);
    output->next_open = session->puts.open;
    session->puts.open = output;
    queue->balancer->open_output_count++;
    return FLOWRING_OK;
}

static enum flowring_status output_open(struct flowring_session *session, struct flowring_queue *queue,
                                        struct timeout *timeout, struct output **output) {
    if ((*output = output_for(&session->puts, queue)) == NULL)
        return FAIL_NO_MEMORY(&session->error);
    if ((*output)->route != NULL)
        return FLOWRING_OK;
    node_lock(session->node);
    enum flowring_status status = admit(session, *output, timeout);
    node_unlock(session->node);
    return status;
}

static void seal_drafts(struct flowring_session *session, struct output *output) {
    for (size_t target = 0; target < output->route->target_count; target++)
        output_seal_draft(session, output, target);
}

enum flowring_status outputs_open(struct flowring_session *session, struct flowring_queue *queue,
                                  bool for_transfer, struct timeout *timeout) {
    struct puts *puts = &session->puts;
    enum flowring_status status = session_check_unstreamed(session);
    puts->reservation.output = NULL;
    if (status != FLOWRING_OK || (status = session_check_queue(session, queue)) != FLOWRING_OK)
        return status;
    for (puts->branches.count = 0; puts->branches.count < queue->branch_count; puts->branches.count++) {
        struct output **output = &puts->branches.items[puts->branches.count].output;
        if ((status = output_open(session, queue->branches[puts->branches.count], timeout, output)) !=
            FLOWRING_OK)
            return status;
        if ((*output)->has_transfers != for_transfer) {
            seal_drafts(session, *output);
            puts->current = NULL;
        }
        (*output)->has_transfers = for_transfer;
    }
    puts->has_made |= !for_transfer;
    return session->verdict;
}

enum flowring_status branches_check(struct flowring_session *session) {
    EACH_BRANCH (branch, session)
        if (branch->choice.way == CHOSEN_NOBODY)
            return SESSION_FAIL(session, FLOWRING_INVALID,
                                "the attribute \"%.100s\" names no member that consumed the queue \"%.100s\" "
                                "when this commit began; set it to the id of one",
                                branch->output->route->attribute_text, branch->output->queue->name);
    return FLOWRING_OK;
}

/* ---- Sealing ---- */

static void release_sealed(const struct sealed *sealed) {
    buffer_release(sealed->batch);
    buffer_release(sealed->step);
}

static void add_sealed(struct flowring_session *session, const struct sealed *sealed) {
    if (ARRAY_APPEND(&session->puts.sealed, *sealed))
        return;
    release_sealed(sealed);
    session_spoil(session, FAIL_NO_MEMORY(&session->error));
}

static void forget_transfers(struct transfers *transfers) {
    step_clear(&transfers->step);
    *transfers = (struct transfers){.step = transfers->step};
}

/* Without memory for the step, the batch is merely written. A large flowfile still needs its origin. */
static void note_origin(struct flowring_session *session, struct transfers *transfers,
                        struct sealed *sealed) {
    sealed->marks = transfers->marks;
    if (!transfers->is_mixed)
        sealed->step = step_seal(&transfers->step, &session->node->runtime.buffers);
    sealed->origin = transfers->origin;
    forget_transfers(transfers);
}

void output_seal(struct flowring_session *session, struct output *output, size_t target,
                 struct batch_builder *builder, unsigned flags, size_t piece_bytes) {
    size_t bytes = builder_bytes(builder);
    if (output->must_compress || (output->compresses && output->futile_count == 0))
        flags |= BATCH_LZ4;
    output->keys.count += (flags & BATCH_CONTINUED) ? 0 : builder->count;
    output->futile_count -= output->futile_count > 0;

    struct sealed sealed = {builder_seal(builder, flags, piece_bytes), output, target,
                            .marks = session->takes.kept_marks};
    if (output->has_transfers)
        note_origin(session, output->drafts[target].transfers, &sealed);
    if ((flags & BATCH_LZ4) && sealed.batch->size == bytes && bytes >= TELLING_BYTES_MIN)
        output->futile_count = FUTILE_BATCH_COUNT;
    session->puts.bytes += bytes;
    output->bytes += bytes;
    output->unpaced_bytes += bytes;
    add_sealed(session, &sealed);
}

void output_seal_twin(struct flowring_session *session, const struct branch *branch) {
    branch->output->keys.count++;
    add_sealed(session, &(struct sealed){NULL, branch->output, branch->choice.target,
                                         .marks = session->takes.kept_marks});
}

void output_seal_draft(struct flowring_session *session, struct output *output, size_t target) {
    struct draft *draft = &output->drafts[target];
    if (draft->builder.count == 0)
        return;
    draft->usual_bytes = builder_bytes(&draft->builder);
    draft->common_revision = 0;
    output_seal(session, output, target, &draft->builder, 0, 0);
}

void puts_seal_all(struct flowring_session *session) {
    session->puts.reservation.output = NULL;
    for (struct output *output = session->puts.open; output != NULL; output = output->next_open)
        seal_drafts(session, output);
}

/* ---- Handing over ---- */

static size_t sealed_bytes(const struct sealed *sealed) {
    return sealed->batch != NULL ? sealed->batch->size : 0;
}

static struct parcel *add_parcel(struct flowring_session *session, const struct sealed *sealed) {
    struct store *store = &session->node->store;
    struct shelf *shelf = sealed->output->route->targets[sealed->target];
    uint64_t transaction = session_transaction(session);
    if (sealed->batch == NULL) {
        store_add_twin(store, transaction, shelf, sealed->marks, session->puts.parcel);
        return session->puts.parcel;
    }
    struct parcel *parcel =
        sealed->step != NULL
            ? store_add_amended_parcel(store, transaction, shelf, sealed->marks, sealed->batch,
                                       sealed->origin, buffer_slice(sealed->step))
            : store_add_parcel(store, transaction, shelf, sealed->marks, sealed->batch);
    if (sealed->origin != NULL)
        store_share_pieces(store, parcel, sealed->origin);
    return parcel;
}

/* Gives the store the next sealed batch. Returns false if there was none. */
static bool hand_over_next(struct flowring_session *session) {
    struct puts *puts = &session->puts;
    struct store *store = &session->node->store;
    if (puts->handed_count == puts->sealed.count)
        return false;
    struct sealed sealed = puts->sealed.items[puts->handed_count++];
    if (puts->handed_count == puts->sealed.count)
        puts->handed_count = puts->sealed.count = 0;

    unsigned flags = sealed.batch != NULL ? batch_header(sealed.batch).flags : 0;
    store->runtime->counters.batches_compressed += (flags & BATCH_LZ4) != 0;
    if (flags & BATCH_CONTINUED)
        store_add_piece(store, puts->parcel, sealed.batch);
    else
        puts->parcel = add_parcel(session, &sealed);
    release_sealed(&sealed);
    review_compression(sealed.output);
    return true;
}

void puts_demand(struct flowring_session *session, size_t bytes) {
    session->puts.demand = (struct demand){session->transaction, takes_stored_bytes(&session->takes), bytes};
}

bool puts_must_give_way(const struct flowring_session *session) {
    return store_judge(&session->node->store, &session->puts.demand) != FLOWRING_OK;
}

enum flowring_status puts_give_way(struct flowring_session *session) {
    struct store *store = &session->node->store;
    enum flowring_status status = store_judge(store, &session->puts.demand);
    uint64_t kib = store_transaction_bytes(store, session->transaction) / KIB;
    store_abort(store, session->transaction);
    session->transaction = 0;
    if (status == FLOWRING_TOO_LARGE)
        error_write(&session->error,
                    "it is too large for the disk under %s, which was full after %" PRIu64
                    " KiB of it; give that disk more room, or put less in one commit",
                    store->journal.config.directory, kib);
    else
        error_write(&session->error,
                    "the disk under %s has no room for it now, and stayed full after %" PRIu64
                    " KiB of it; it can be put again once space is freed",
                    store->journal.config.directory, kib);
    return session_spoil(session, status);
}

static bool disk_takes_batch(const struct flowring_session *session) {
    const struct demand *demand = &session->puts.demand;
    return store_has_room(&session->node->store, demand->claimed_bytes > 0 ? ROOM_FOR_CONSUMER : ROOM_FOR_PUT,
                          demand->bytes);
}

static bool has_answer_of_disk(const struct condition *condition) {
    return disk_takes_batch(condition->subject) || puts_must_give_way(condition->subject);
}

enum flowring_status puts_hand_over(struct flowring_session *session, struct timeout *timeout) {
    enum flowring_status status = session->verdict;
    if (session->puts.sealed.count == 0)
        return status;
    node_lock(session->node);
    while (status == FLOWRING_OK && session->puts.sealed.count > 0) {
        puts_demand(session, sealed_bytes(&session->puts.sealed.items[session->puts.handed_count]));
        status = session_await(session, (struct condition){has_answer_of_disk, session, 0}, timeout);
        if (status == FLOWRING_OK && disk_takes_batch(session))
            hand_over_next(session);
        else if (status == FLOWRING_OK && puts_must_give_way(session))
            status = puts_give_way(session);
    }
    node_unlock(session->node);
    return as_back_pressure(status);
}

size_t puts_sealed_bytes(const struct puts *puts) {
    size_t bytes = 0;
    for (size_t i = puts->handed_count; i < puts->sealed.count; i++)
        bytes += sealed_bytes(&puts->sealed.items[i]);
    return bytes;
}

/* ---- Ending a commit ---- */

void puts_close(struct puts *puts) {
    for (; puts->open != NULL; puts->open = puts->open->next_open) {
        struct output *output = puts->open;
        for (struct draft *draft = output->drafts; draft < output->drafts + output->route->target_count;
             draft++) {
            builder_discard(&draft->builder);
            draft->common_revision = 0;
            if (draft->transfers != NULL)
                forget_transfers(draft->transfers);
        }
        route_release(output->route);
        output->route = NULL;
        output->keys = (struct key_tally){0};
        output->bytes = 0;
        output->queue->balanced.balancer->open_output_count--;
    }
    puts->current = puts->reservation.output = NULL;
    puts->bytes = 0;
    puts->has_made = false;
}

/* Flowfiles without a key all go to one node, which nobody wants of nearly all of them. */
static void judge_keys(struct runtime *runtime, const struct output *output) {
    struct flowring_queue *queue = output->queue;
    if (output->route->slots == NULL || output->route->attribute.size == 0)
        return;
    queue->keys.count += output->keys.count;
    queue->keys.keyless_count += output->keys.keyless_count;
    if (queue->keys.count < TELLING_KEY_COUNT_MIN)
        return;
    if (100 * queue->keys.keyless_count >= KEYLESS_PERCENT_MIN * queue->keys.count &&
        linux_now_ns() >= queue->complaint_ns) {
        RUNTIME_BULLETIN(
            runtime,
            "queue \"%s\": %" PRIu64 " of the last %" PRIu64 " flowfiles lack the attribute \"%s\" "
            "that it hashes by, so they all go to one node; check the name's spelling and letter case, "
            "and whatever should set it",
            queue->name, queue->keys.keyless_count, queue->keys.count, output->route->attribute_text);
        queue->complaint_ns = linux_now_ns() + KEYLESS_COMPLAINT_INTERVAL_NS;
    }
    queue->keys = (struct key_tally){0};
}

void puts_commit(struct flowring_session *session) {
    while (hand_over_next(session))
        continue;
    for (struct output *output = session->puts.open; output != NULL; output = output->next_open) {
        queue_end_deal(&output->queue->balanced, output->route, &output->deal,
                       (struct tally){output->keys.count, output->bytes}, session->node->monitor.locked_ns);
        judge_keys(&session->node->runtime, output);
    }
}

void puts_roll_back(struct puts *puts) {
    for (size_t i = puts->handed_count; i < puts->sealed.count; i++)
        release_sealed(&puts->sealed.items[i]);
    puts->handed_count = puts->sealed.count = 0;
    builder_discard(&puts->streamed.piece);
    puts->streamed.output = NULL;
    puts_close(puts);
}

void puts_fini(struct puts *puts) {
    for (struct output *output; (output = index_any(&puts->outputs)) != NULL; free(output)) {
        index_remove(&puts->outputs, output, by_queue);
        free_drafts(output);
    }
    encoder_fini(&puts->common);
    encoder_fini(&puts->changes);
    distinct_attributes_fini(&puts->distinct);
    ARRAY_FINI(&puts->sealed);
}
