/* Reads a flowfile's content a piece at a time. Every piece but the last is as long as the first. */
#include "node/library/session/session.h"

/* Not "this piece is here", because a notifier's condition may outlast the piece. */
static bool has_loaded_more(const struct condition *condition) {
    return ((const struct counters *)condition->subject)->batches_loaded > condition->number;
}

static enum flowring_status fetch_piece(struct flowring_session *session, const struct parcel *parcel,
                                        uint32_t index, struct timeout *timeout, struct buffer **batch) {
    struct store *store = &session->node->store;
    struct counters *counters = &store->runtime->counters;
    struct piece *piece = parcel->pieces[index];

    enum flowring_status status = session_check(session);
    while (status == FLOWRING_OK && !parcel->is_damaged && store_fetch(store, piece) == NULL)
        status = session_await(
            session, (struct condition){has_loaded_more, counters, counters->batches_loaded}, timeout);
    /* Whatever the session has made of the first pieces must not be committed. */
    if (status == FLOWRING_OK && parcel->is_damaged)
        return session_spoil(session, SESSION_FAIL(session, FLOWRING_DAMAGED,
                                                   "the rest of this flowfile is damaged in the journal; "
                                                   "roll back, and it will not be offered again"));
    if (status == FLOWRING_OK) {
        *batch = buffer_retain(piece->batch);
        store_read_ahead(store, piece);
    }
    return status;
}

static void close_piece(struct takes *takes) {
    view_release(takes->piece.view);
    takes->piece.view = NULL;
}

/* The last piece stays open, since a host may come back to it for every few bytes. */
static enum flowring_status open_piece(struct flowring_session *session, const struct parcel *parcel,
                                       uint32_t index, int timeout_ms) {
    struct takes *takes = &session->takes;
    if (takes->piece.view != NULL && takes->piece.parcel_number == parcel->number &&
        takes->piece.index == index)
        return FLOWRING_OK;
    close_piece(takes);
    takes->piece.parcel_number = parcel->number;
    takes->piece.index = index;

    struct buffer *batch = NULL;
    node_lock(session->node);
    enum flowring_status status =
        fetch_piece(session, parcel, index, &(struct timeout){timeout_ms, 0}, &batch);
    node_unlock(session->node);
    if (status == FLOWRING_OK)
        status = view_open(batch, &takes->piece.view, &session->error);
    buffer_release(batch);
    return status;
}

static bool has_let_go_of(const struct takes *takes, const struct taken *taken) {
    size_t index = ((uintptr_t)taken - (uintptr_t)takes->many.items) / sizeof *taken;
    return taken == &takes->current ? !takes->has_current
                                    : index >= takes->many.count && index < takes->many.capacity;
}

enum flowring_status flowring_read_at(struct flowring_session *session,
                                      const struct flowring_flowfile *flowfile, uint64_t offset,
                                      struct flowring_slice *piece, int timeout_ms) {
    if (node_is_inherited(session->node))
        return refuse_inherited(&session->error);
    if (flowfile == NULL || has_let_go_of(&session->takes, taken_of(flowfile)))
        return SESSION_FAIL(session, FLOWRING_INVALID,
                            "only a flowfile that was just walked, or is kept, can be read");
    session->takes.kept_marks |= flowfile->marks & INHERITED_MARKS;
    if (offset >= flowfile->size) {
        close_piece(&session->takes);
        return FLOWRING_END;
    }

    struct batch_item item = {.content = flowfile->content};
    if (offset >= flowfile->content.size) {
        const struct parcel *parcel = taken_of(flowfile)->parcel;
        uint64_t index = offset / PIECE_CONTENT_BYTES;
        enum flowring_status status =
            open_piece(session, parcel, (uint32_t)MIN(index, parcel->piece_count - 1), timeout_ms);
        if (status != FLOWRING_OK)
            return status;
        struct batch_cursor cursor = view_seek(session->takes.piece.view, 0);
        cursor_next(&cursor, &item);
    }
    uint64_t piece_offset = offset - offset % PIECE_CONTENT_BYTES;
    if (item.content.size != MIN(flowfile->size - piece_offset, PIECE_CONTENT_BYTES))
        return SESSION_FAIL(
            session, FLOWRING_DAMAGED,
            "a piece of this flowfile has the wrong length; the node that sealed it is faulty");
    (void)slice_take(&item.content, offset - piece_offset);
    *piece = item.content;
    return FLOWRING_OK;
}

enum flowring_status flowring_read(struct flowring_session *session, const struct flowring_flowfile *flowfile,
                                   struct flowring_slice *piece, int timeout_ms) {
    if (flowfile == NULL)
        return flowring_read_at(session, NULL, 0, piece, timeout_ms); /* Which refuses it. */
    uint32_t index = taken_of(flowfile)->next_piece;
    enum flowring_status status =
        flowring_read_at(session, flowfile, (uint64_t)index * PIECE_CONTENT_BYTES, piece, timeout_ms);
    if (status == FLOWRING_END && index == 0) { /* Even no content is a piece. */
        *piece = flowfile->content;
        status = FLOWRING_OK;
    }
    if (status == FLOWRING_OK)
        taken_of(flowfile)->next_piece++;
    return status;
}
