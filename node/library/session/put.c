/* Sorts flowfiles into drafts, one for each target of the queue's route. The usual put is a choice of target,
 * one check and a copy, without the lock. put_slowly() does all else: it opens the output, grows or seals the
 * draft, and waits for the disk. If it fails, the flowfile is not put. Content larger than a piece is
 * streamed as batches of its own, and a failure partway spoils the session. output.c takes the sealed batches
 * on. */
#include "node/library/session/output.h"

/* Streamed content below this joins a draft, and larger is worth a batch of its own. */
#define SHARED_PIECE_BYTES_MAX (64 * KIB)

/* A name is too short for memcmp to repay the call. */
static inline bool is_key(const struct route *route, struct flowring_slice name) {
    if (name.size != route->attribute.size)
        return false;
    for (size_t i = 0; i < name.size; i++)
        if (((const char *)name.data)[i] != route->attribute_text[i])
            return false;
    return true;
}

static struct choice choose_by_key(const struct puts *puts, const struct output *output,
                                   const struct flowring_attribute *attributes, size_t attribute_count) {
    const struct route *route = output->route;
    for (size_t i = 0; i < attribute_count; i++)
        if (is_key(route, attributes[i].name))
            return output_choose(output, &attributes[i].value);
    struct flowring_slice key;
    return output_choose(output,
                         attributes_find(encoder_slice(&puts->common), route->attribute, &key) ? &key : NULL);
}

static inline struct choice choose(const struct puts *puts, const struct output *output,
                                   const struct flowring_attribute *attributes, size_t attribute_count) {
    return output->route->slots != NULL ? choose_by_key(puts, output, attributes, attribute_count)
                                        : (struct choice){output->deal.turn, CHOSEN_IN_TURN};
}

/* Reserves as many ids as a batch can hold. */
static struct flowring_id reserve_ids(struct flowring_node *node) {
    return (struct flowring_id){
        node->id_high, atomic_fetch_add_explicit(&node->id_low, BATCH_COUNT_MAX, memory_order_relaxed)};
}

static enum flowring_status accept_attributes(struct flowring_session *session, struct attribute_list *list) {
    if (list->count > FLOWRING_ATTRIBUTE_COUNT_MAX ||
        attributes_bytes(list->items, list->count) > FLOWRING_ATTRIBUTE_BYTES_MAX)
        return SESSION_FAIL(
            session, FLOWRING_TOO_LARGE,
            "a flowfile takes at most %d attributes, of %d KiB together; move the rest to its content",
            FLOWRING_ATTRIBUTE_COUNT_MAX, FLOWRING_ATTRIBUTE_BYTES_MAX / 1024);
    return attributes_make_distinct(list, &session->puts.distinct) ? FLOWRING_OK
                                                                   : FAIL_NO_MEMORY(&session->error);
}

enum flowring_status puts_make_way(struct flowring_session *session, size_t bytes, struct timeout *timeout) {
    const struct node_config *config = &session->node->config;
    if (config->durability == DURABILITY_MEMORY &&
        bytes > config->max_session_bytes - MIN(session->puts.bytes, config->max_session_bytes))
        return SESSION_FAIL(
            session, FLOWRING_TOO_LARGE,
            "in memory mode a commit may put only max-session-bytes; commit sooner, raise that, or "
            "choose another durability");
    return puts_hand_over(session, timeout);
}

/* Chooses for each branch of the queue. */
static enum flowring_status begin_put(struct flowring_session *session, struct flowring_queue *queue,
                                      struct attribute_list *list, struct timeout *timeout) {
    enum flowring_status status = session_check_unstreamed(session);
    session->puts.reservation.output = NULL;
    if (status == FLOWRING_OK)
        status = accept_attributes(session, list);
    if (status != FLOWRING_OK || (status = outputs_open(session, queue, false, timeout)) != FLOWRING_OK)
        return status;
    EACH_BRANCH (branch, session)
        branch->choice = choose(&session->puts, branch->output, list->items, list->count);
    return branches_check(session);
}

/* ---- Drafts ---- */

void draft_seal_if_full(struct flowring_session *session, struct output *output, size_t target,
                        size_t bytes) {
    const struct batch_builder *builder = &output->drafts[target].builder;
    const struct tally *limit = &output->route->batch_limit;
    if (builder->count == 0 ||
        (builder->count < limit->count && builder_bytes(builder) + bytes <= limit->bytes + BATCH_SLACK_BYTES))
        return;
    output_seal_draft(session, output, target);
    deal_note_full_batch(&output->deal);
}

static size_t batch_bytes_max(const struct output *output) {
    return output->route->batch_limit.bytes + BATCH_SLACK_BYTES;
}

/* The room is never more than the limit allows, or one flowfile needs, so the usual put need not look
 * further. */
static void limit_room(const struct output *output, struct batch_builder *builder, size_t least_bytes) {
    size_t allowed_bytes = batch_bytes_max(output) - MIN(batch_bytes_max(output), builder_bytes(builder));
    builder->room = MAX(least_bytes, MIN(builder->room, allowed_bytes));
}

bool draft_reserve(struct flowring_session *session, struct output *output, size_t target, size_t bytes) {
    struct draft *draft = &output->drafts[target];
    struct batch_builder *builder = &draft->builder;
    size_t usual_bytes = output->deal.run_count > 1 ? deal_run_bytes(&output->deal) : draft->usual_bytes;
    size_t expected_bytes = MAX(2 * builder_bytes(builder), usual_bytes + usual_bytes / 8 + bytes);
    if (!builder_reserve(builder, &session->node->runtime.buffers, bytes,
                         MIN(expected_bytes, batch_bytes_max(output))))
        return false;
    limit_room(output, builder, bytes);
    return true;
}

static inline void add_flowfile(struct draft *draft, const struct flowring_attribute *attributes,
                                size_t attribute_count, size_t attribute_bytes,
                                struct flowring_slice content) {
    attributes_encode(builder_add_flowfile(&draft->builder, attribute_bytes, content), attributes,
                      attribute_count);
}

static struct draft *draft_of(const struct branch *branch) {
    return &branch->output->drafts[branch->choice.target];
}

static size_t needed_bytes(const struct puts *puts, const struct branch *branch, size_t bytes) {
    bool lacks_heading = draft_of(branch)->common_revision != puts->common_revision;
    return bytes + ITEM_OVERHEAD_BYTES + (lacks_heading ? puts->common.size : 0);
}

/* In the drafts of all branches. `bytes` are those of a flowfile's attributes and content. */
static enum flowring_status make_room(struct flowring_session *session, size_t bytes,
                                      struct timeout *timeout) {
    const struct puts *puts = &session->puts;
    size_t all_bytes = 0;
    EACH_BRANCH (branch, session) {
        draft_seal_if_full(session, branch->output, branch->choice.target, needed_bytes(puts, branch, bytes));
        all_bytes += needed_bytes(puts, branch, bytes);
    }
    enum flowring_status status = puts_make_way(session, all_bytes, timeout);
    EACH_BRANCH (branch, session)
        if (status == FLOWRING_OK &&
            !draft_reserve(session, branch->output, branch->choice.target, needed_bytes(puts, branch, bytes)))
            status = FAIL_NO_MEMORY(&session->error);
    return status;
}

static void add_heading_if_due(struct flowring_session *session, const struct draft *draft,
                               struct batch_builder *builder) {
    if (draft->common_revision == session->puts.common_revision)
        return;
    builder_add_id(builder, reserve_ids(session->node));
    builder_add_item(builder, ITEM_COMMON, encoder_slice(&session->puts.common));
}

/* Returns where the caller must encode the attributes. */
static uint8_t *add_to_branch(struct flowring_session *session, const struct branch *branch,
                              size_t attribute_bytes, struct flowring_slice content) {
    struct draft *draft = draft_of(branch);
    add_heading_if_due(session, draft, &draft->builder);
    draft->common_revision = session->puts.common_revision;
    output_count_choice(branch->output, branch->choice);
    return builder_add_flowfile(&draft->builder, attribute_bytes, content);
}

static enum flowring_status put_whole(struct flowring_session *session,
                                      const struct flowring_attribute *attributes, size_t attribute_count,
                                      struct flowring_slice content, struct timeout *timeout) {
    struct puts *puts = &session->puts;
    size_t attribute_bytes = attributes_bytes(attributes, attribute_count);
    enum flowring_status status = make_room(session, attribute_bytes + content.size, timeout);
    if (status != FLOWRING_OK)
        return status;

    EACH_BRANCH (branch, session)
        attributes_encode(add_to_branch(session, branch, attribute_bytes, content), attributes,
                          attribute_count);
    puts->current = puts->branches.items[0].output;
    puts->count_max = puts->current->route->batch_limit.count;
    return FLOWRING_OK;
}

/* ---- Room for the host to fill, which lies in the first branch ---- */

static enum flowring_status reserve_whole(struct flowring_session *session,
                                          const struct flowring_attribute *attributes, size_t attribute_count,
                                          size_t size_max, struct timeout *timeout) {
    struct puts *puts = &session->puts;
    const struct branch *first = &puts->branches.items[0];
    size_t attribute_bytes = attributes_bytes(attributes, attribute_count);
    puts->current = NULL; /* So that no put goes by without ending the reservation. */
    enum flowring_status status = make_room(session, attribute_bytes + size_max, timeout);
    if (status != FLOWRING_OK)
        return status;

    struct reservation *reservation = &puts->reservation;
    *reservation =
        (struct reservation){first->output, size_max, draft_of(first)->builder,
                             .attribute_bytes = attribute_bytes, .common_revision = puts->common_revision};
    add_heading_if_due(session, draft_of(first), &reservation->builder);
    reservation->opened_at = builder_open_flowfile(&reservation->builder, attributes, attribute_count);
    /* The others' headings are written now, since the common attributes may change before it is filled. */
    EACH_BRANCH (branch, session) {
        struct draft *draft = draft_of(branch);
        branch->builder = draft->builder;
        if (branch != first)
            add_heading_if_due(session, draft, &branch->builder);
        limit_room(branch->output, &draft->builder, 0);
    }
    return FLOWRING_OK;
}

static void fill_whole(struct flowring_session *session, size_t size) {
    struct reservation *reservation = &session->puts.reservation;
    struct flowring_slice content = {reservation->builder.at, size};
    struct flowring_slice attributes = {reservation->builder.at - reservation->attribute_bytes,
                                        reservation->attribute_bytes};
    builder_advance(&reservation->builder, reservation->builder.at + size);
    builder_close_flowfile(&reservation->builder, reservation->opened_at, size);
    EACH_BRANCH (branch, session) {
        struct draft *draft = draft_of(branch);
        draft->builder = branch->output == reservation->output ? reservation->builder : branch->builder;
        if (branch->output != reservation->output)
            bytes_copy(builder_add_flowfile(&draft->builder, attributes.size, content), attributes);
        draft->common_revision = reservation->common_revision;
        limit_room(branch->output, &draft->builder, 0);
        output_count_choice(branch->output, branch->choice);
    }
}

/* ---- Streamed content ---- */

static bool open_piece(struct flowring_session *session, const struct flowring_attribute *attributes,
                       size_t attribute_count, size_t expected_bytes) {
    struct streamed_put *streamed = &session->puts.streamed;
    struct flowring_slice common =
        streamed->is_continued ? (struct flowring_slice){NULL, 0} : encoder_slice(&session->puts.common);
    size_t bytes = common.size + attributes_bytes(attributes, attribute_count) + ITEM_OVERHEAD_BYTES;
    if (!builder_reserve(&streamed->piece, &session->node->runtime.buffers, bytes + expected_bytes, 0))
        return false;
    builder_add_id(&streamed->piece, streamed->id);
    builder_add_item(&streamed->piece, ITEM_COMMON, common);
    streamed->opened_at = builder_open_flowfile(&streamed->piece, attributes, attribute_count);
    streamed->piece_bytes = 0;
    return true;
}

static void seal_piece(struct flowring_session *session, bool continues) {
    struct streamed_put *streamed = &session->puts.streamed;
    unsigned flags = (continues ? BATCH_CONTINUES : 0) | (streamed->is_continued ? BATCH_CONTINUED : 0);
    if (!streamed->is_continued) /* What was put before it goes before it. */
        EACH_BRANCH (branch, session)
            output_seal_draft(session, branch->output, branch->choice.target);
    output_seal(session, streamed->output, session->puts.branches.items[0].choice.target, &streamed->piece,
                flags, flags != 0 ? streamed->piece_bytes : 0);
    streamed->is_continued = true;
}

static enum flowring_status begin_stream(struct flowring_session *session,
                                         const struct flowring_attribute *attributes, size_t attribute_count,
                                         size_t expected_bytes, struct timeout *timeout) {
    struct puts *puts = &session->puts;
    enum flowring_status status = puts_make_way(session, expected_bytes, timeout);
    if (status != FLOWRING_OK)
        return status;
    puts->streamed = (struct streamed_put){.id = reserve_ids(session->node)};
    if (!open_piece(session, attributes, attribute_count, MIN(expected_bytes, PIECE_CONTENT_BYTES)))
        return FAIL_NO_MEMORY(&session->error);
    puts->streamed.output = puts->branches.items[0].output;
    puts->current = NULL;
    return FLOWRING_OK;
}

/* Cuts `*size` to what the piece can take. If the timeout runs out, the sealed pieces wait in memory. */
static enum flowring_status make_room_in_piece(struct flowring_session *session, size_t *size,
                                               struct timeout *timeout) {
    struct streamed_put *streamed = &session->puts.streamed;
    if (streamed->piece_bytes == PIECE_CONTENT_BYTES) {
        builder_close_flowfile(&streamed->piece, streamed->opened_at, streamed->piece_bytes);
        seal_piece(session, true);
        enum flowring_status status = puts_hand_over(session, timeout);
        if (status < 0)
            return session_spoil(session, status);
        if (!open_piece(session, NULL, 0, PIECE_CONTENT_BYTES))
            return session_spoil(session, FAIL_NO_MEMORY(&session->error));
    }
    *size = MIN(*size, PIECE_CONTENT_BYTES - streamed->piece_bytes);
    size_t bytes_max = builder_bytes(&streamed->piece) + PIECE_CONTENT_BYTES - streamed->piece_bytes;
    if (!builder_reserve(&streamed->piece, &session->node->runtime.buffers, *size,
                         MIN(4 * builder_bytes(&streamed->piece), bytes_max)))
        return session_spoil(session, FAIL_NO_MEMORY(&session->error));
    return FLOWRING_OK;
}

static enum flowring_status write_stream(struct flowring_session *session, struct flowring_slice rest,
                                         struct timeout *timeout) {
    struct streamed_put *streamed = &session->puts.streamed;
    for (size_t size; (size = rest.size) > 0; streamed->piece_bytes += size) {
        enum flowring_status status = make_room_in_piece(session, &size, timeout);
        if (status != FLOWRING_OK)
            return status;
        builder_add_raw(&streamed->piece, slice_take(&rest, size));
    }
    return FLOWRING_OK;
}

static bool join_drafts(struct flowring_session *session) {
    struct streamed_put *streamed = &session->puts.streamed;
    struct flowring_slice body = builder_body(&streamed->piece);
    if (streamed->is_continued || body.size > SHARED_PIECE_BYTES_MAX)
        return false;
    EACH_BRANCH (branch, session) {
        draft_seal_if_full(session, branch->output, branch->choice.target, body.size);
        if (!draft_reserve(session, branch->output, branch->choice.target, body.size))
            return false;
    }
    EACH_BRANCH (branch, session) {
        struct draft *draft = draft_of(branch);
        builder_add_raw(&draft->builder, body);
        draft->builder.count++;
        draft->common_revision = 0;
    }
    builder_discard(&streamed->piece);
    return true;
}

static enum flowring_status end_stream(struct flowring_session *session) {
    struct streamed_put *streamed = &session->puts.streamed;
    builder_close_flowfile(&streamed->piece, streamed->opened_at, streamed->piece_bytes);
    bool has_own_batches = !join_drafts(session);
    if (has_own_batches)
        seal_piece(session, false);
    EACH_BRANCH (branch, session) {
        if (has_own_batches && branch->output != streamed->output)
            output_seal_twin(session, branch);
        if (has_own_batches)
            deal_cut_run(&branch->output->deal);
        output_count_choice(branch->output, branch->choice);
    }
    streamed->output = NULL;
    return session->verdict;
}

static enum flowring_status check_streaming(struct flowring_session *session) {
    session->puts.reservation.output = NULL;
    if (session_verdict(session) == FLOWRING_OK && session->puts.streamed.output == NULL)
        return SESSION_FAIL(session, FLOWRING_INVALID,
                            "no flowfile is being streamed; call flowring_put_begin() first");
    return session->verdict;
}

/* ---- The calls ---- */

__attribute__((noinline)) static enum flowring_status
put_slowly(struct flowring_session *session, struct flowring_queue *queue,
           const struct flowring_attribute *attributes, size_t attribute_count, struct flowring_slice content,
           int timeout_ms) {
    struct timeout timeout = {timeout_ms, 0};
    struct attribute_list list = {attributes, attribute_count};
    enum flowring_status status = begin_put(session, queue, &list, &timeout);
    if (status != FLOWRING_OK)
        return status;
    if (content.size <= PIECE_CONTENT_BYTES)
        return put_whole(session, list.items, list.count, content, &timeout);

    status = begin_stream(session, list.items, list.count, content.size, &timeout);
    if (status == FLOWRING_OK)
        status = write_stream(session, content, &timeout);
    return status == FLOWRING_OK ? end_stream(session) : status;
}

static inline bool has_room_for(const struct puts *puts, const struct draft *draft, size_t bytes) {
    return bytes + ITEM_OVERHEAD_BYTES <= draft->builder.room && draft->builder.count < puts->count_max &&
           draft->common_revision == puts->common_revision;
}

static bool add_attributed(struct puts *puts, const struct flowring_attribute *attributes,
                           size_t attribute_count, struct flowring_slice content) {
    struct output *output = puts->current;
    size_t attribute_bytes = attributes_bytes(attributes, attribute_count);
    struct choice choice = choose(puts, output, attributes, attribute_count);
    struct draft *draft = &output->drafts[choice.target];
    if (!has_room_for(puts, draft, attribute_bytes + content.size) || choice.way == CHOSEN_NOBODY ||
        names_may_repeat((struct attribute_list){attributes, attribute_count}))
        return false;
    output_count_choice(output, choice);
    add_flowfile(draft, attributes, attribute_count, attribute_bytes, content);
    return true;
}

/* Out of line, so that a flowfile without attributes pays nothing. A count of 1 compiles without loops. */
__attribute__((noinline, flatten)) static enum flowring_status
put_attributed(struct flowring_session *session, struct flowring_queue *queue,
               const struct flowring_attribute *attributes, size_t attribute_count,
               struct flowring_slice content, int timeout_ms) {
    if (attribute_count == 1 ? add_attributed(&session->puts, attributes, 1, content)
                             : attribute_count <= FLOWRING_ATTRIBUTE_COUNT_MAX &&
                                   add_attributed(&session->puts, attributes, attribute_count, content))
        return FLOWRING_OK;
    return put_slowly(session, queue, attributes, attribute_count, content, timeout_ms);
}

enum flowring_status flowring_put(struct flowring_session *session, struct flowring_queue *queue,
                                  const struct flowring_attribute *attributes, size_t attribute_count,
                                  struct flowring_slice content, int timeout_ms) {
    struct puts *puts = &session->puts;
    struct output *output = puts->current;
    if (output == NULL || output->queue != queue || content.size > PIECE_CONTENT_BYTES ||
        node_is_inherited(session->node))
        return put_slowly(session, queue, attributes, attribute_count, content, timeout_ms);
    if (attribute_count > 0 || output->route->slots != NULL)
        return put_attributed(session, queue, attributes, attribute_count, content, timeout_ms);

    struct draft *draft = &output->drafts[output->deal.turn];
    if (!has_room_for(puts, draft, content.size))
        return put_slowly(session, queue, NULL, 0, content, timeout_ms);
    deal_one(&output->deal);
    builder_add_flowfile(&draft->builder, 0, content);
    return FLOWRING_OK;
}

enum flowring_status flowring_put_many(struct flowring_session *session, struct flowring_queue *queue,
                                       const struct flowring_item *items, size_t count, size_t *put_count,
                                       int timeout_ms) {
    enum flowring_status status = FLOWRING_OK;
    const struct flowring_item *item = items;
    for (size_t left = count; left > 0; left--, item++)
        if ((status = flowring_put(session, queue, item->attributes, item->attribute_count, item->content,
                                   timeout_ms)) != FLOWRING_OK)
            break;
    *put_count = (size_t)(item - items);
    return status;
}

enum flowring_status flowring_put_begin(struct flowring_session *session, struct flowring_queue *queue,
                                        const struct flowring_attribute *attributes, size_t attribute_count,
                                        int timeout_ms) {
    struct timeout timeout = {timeout_ms, 0};
    struct attribute_list list = {attributes, attribute_count};
    enum flowring_status status = begin_put(session, queue, &list, &timeout);
    return status == FLOWRING_OK ? begin_stream(session, list.items, list.count, 0, &timeout) : status;
}

enum flowring_status flowring_put_write(struct flowring_session *session, struct flowring_slice content,
                                        int timeout_ms) {
    struct timeout timeout = {timeout_ms, 0};
    enum flowring_status status = check_streaming(session);
    if (status == FLOWRING_OK)
        status = puts_make_way(session, content.size, &timeout);
    return status == FLOWRING_OK ? write_stream(session, content, &timeout) : status;
}

enum flowring_status flowring_put_reserve(struct flowring_session *session, struct flowring_queue *queue,
                                          const struct flowring_attribute *attributes, size_t attribute_count,
                                          size_t size_max, void **room, int timeout_ms) {
    struct timeout timeout = {timeout_ms, 0};
    struct attribute_list list = {attributes, attribute_count};
    enum flowring_status status = begin_put(session, queue, &list, &timeout);
    if (status == FLOWRING_OK && size_max > PIECE_CONTENT_BYTES)
        return SESSION_FAIL(
            session, FLOWRING_TOO_LARGE,
            "at most %zu KiB can be reserved at once; stream more with flowring_put_begin() and "
            "flowring_put_reserve_more()",
            PIECE_CONTENT_BYTES / KIB);
    if (status == FLOWRING_OK)
        status = reserve_whole(session, list.items, list.count, size_max, &timeout);
    if (status == FLOWRING_OK)
        *room = session->puts.reservation.builder.at;
    return status;
}

enum flowring_status flowring_put_reserve_more(struct flowring_session *session, size_t *size_max,
                                               void **room, int timeout_ms) {
    struct timeout timeout = {timeout_ms, 0};
    struct puts *puts = &session->puts;
    enum flowring_status status = check_streaming(session);
    if (status == FLOWRING_OK)
        status = puts_make_way(session, MIN(*size_max, PIECE_CONTENT_BYTES), &timeout);
    if (status != FLOWRING_OK || (status = make_room_in_piece(session, size_max, &timeout)) != FLOWRING_OK)
        return status;
    puts->reservation = (struct reservation){.output = puts->streamed.output, .size_max = *size_max};
    *room = puts->streamed.piece.at;
    return FLOWRING_OK;
}

enum flowring_status flowring_put_filled(struct flowring_session *session, size_t size) {
    struct reservation *reservation = &session->puts.reservation;
    struct streamed_put *streamed = &session->puts.streamed;
    if (session_verdict(session) != FLOWRING_OK)
        return session->verdict;
    if (reservation->output == NULL)
        return SESSION_FAIL(session, FLOWRING_INVALID,
                            "no room is reserved; call this straight after flowring_put_reserve()");
    if (size > reservation->size_max)
        return SESSION_FAIL(session, FLOWRING_INVALID, "only %zu bytes were reserved", reservation->size_max);
    if (streamed->output == NULL) {
        fill_whole(session, size);
    } else {
        builder_advance(&streamed->piece, streamed->piece.at + size);
        streamed->piece_bytes += size;
    }
    reservation->output = NULL;
    return FLOWRING_OK;
}

enum flowring_status flowring_put_end(struct flowring_session *session) {
    enum flowring_status status = check_streaming(session);
    return status == FLOWRING_OK ? end_stream(session) : status;
}

enum flowring_status flowring_put_flush(struct flowring_session *session, int timeout_ms) {
    if (session_verdict(session) != FLOWRING_OK)
        return session->verdict;
    if (session->puts.streamed.output == NULL) /* No other batch may come between a flowfile's pieces. */
        puts_seal_all(session);
    return puts_hand_over(session, &(struct timeout){timeout_ms, 0});
}

enum flowring_status flowring_set_common_attributes(struct flowring_session *session,
                                                    const struct flowring_attribute *attributes,
                                                    size_t attribute_count) {
    struct puts *puts = &session->puts;
    struct attribute_list list = {attributes, attribute_count};
    enum flowring_status status = session_verdict(session);
    if (status != FLOWRING_OK || (status = accept_attributes(session, &list)) != FLOWRING_OK)
        return status;
    struct encoder common = {0};
    uint8_t *at = encoder_extend(&common, attributes_bytes(list.items, list.count));
    if (at == NULL)
        return FAIL_NO_MEMORY(&session->error);
    attributes_encode(at, list.items, list.count);
    encoder_fini(&puts->common);
    puts->common = common;
    puts->common_revision++;
    return FLOWRING_OK;
}
