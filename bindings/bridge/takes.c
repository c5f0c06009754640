/*
 * Taking. A language gets a copy of each flowfile, and names the original by its serial, which is `number`
 * throughout. A session knows the one that it walked last, and those that it has adopted.
 */
#include "bindings/bridge/operations.h"
#include "transport/base/index.h"

/* One walk makes no longer a list. Common attributes are repeated in it, so it can far outgrow its take. */
#define LIST_BYTES_MAX (8 * MIB)

/* So many are walked at once, and are still in the first cache when they are copied. */
#define ALIKE_BYTES_MAX (16 * KIB)
enum { ALIKE_COUNT_MAX = 128 };

static bool is_large(const struct flowring_flowfile *flowfile) {
    return flowfile->size > flowfile->content.size;
}

/* ---- Naming ---- */

/* There must be room. It comes at or near the end. */
static void name_adopted(struct session *session, struct named_flowfile named) {
    struct named_flowfile *at = session->adopted.items + session->adopted.count++;
    for (; at > session->adopted.items && at[-1].serial > named.serial; at--)
        *at = at[-1];
    *at = named;
}

/* A large one has not been copied, so it is adopted, to stay readable. */
static void pass_current(struct session *session) {
    const struct flowring_flowfile *current = session->current.flowfile;
    struct flowring_flowfile *kept;
    session->current.flowfile = NULL;
    if (current == NULL || !is_large(current) ||
        !ARRAY_RESERVE(&session->adopted, session->adopted.count + 1) ||
        flowring_keep(session->handle, &kept) != FLOWRING_OK)
        return;
    if (flowring_adopt(session->handle, kept) == FLOWRING_OK)
        name_adopted(session, (struct named_flowfile){session->current.serial, kept});
    else
        flowring_nack(kept);
}

static bool is_current(const struct session *session, const struct call *call) {
    return session->current.flowfile != NULL && session->current.serial == (uint64_t)call->number;
}

static const struct flowring_flowfile *find(const struct session *session, const struct call *call) {
    if (is_current(session, call))
        return session->current.flowfile;
    const struct named_flowfile *found =
        session->adopted.count > 0
            ? bsearch(&call->number, session->adopted.items, session->adopted.count, sizeof *found, by_number)
            : NULL;
    return found != NULL ? found->flowfile : NULL;
}

/* ---- Taking ---- */

/* `other` is the queue, and `number` the most to take. */
static enum flowring_status take(struct call *call) {
    pass_current(call->self.object);
    return session_answer(
        call, session_of(call),
        flowring_take(session_of(call), call->second.object, (size_t)MAX(call->number, 0), call->timeout_ms));
}

static enum flowring_status has_more(struct call *call) {
    call->result = flowring_has_next(session_of(call));
    return FLOWRING_OK;
}

/* Into the session's. Returns the bytes that they take in a list, or SIZE_MAX without memory. */
static size_t gather_attributes(struct session *session, const struct flowring_flowfile *flowfile) {
    size_t count = flowring_attributes_get(flowfile, session->attributes.items, session->attributes.capacity);
    if (count > session->attributes.capacity) {
        if (!ARRAY_RESERVE(&session->attributes, count))
            return SIZE_MAX;
        (void)flowring_attributes_get(flowfile, session->attributes.items, count);
    }
    session->attributes.count = count;
    size_t bytes = 0;
    ARRAY_EACH (attribute, &session->attributes)
        bytes += 2 * sizeof(uint32_t) + attribute->name.size + attribute->value.size;
    return bytes;
}

static uint8_t *write_text(uint8_t *at, struct flowring_slice text) {
    return bytes_copy(mempcpy(at, &(uint32_t){(uint32_t)text.size}, sizeof(uint32_t)), text);
}

/*
 * A field at a time, since loading several at once just after one was stored stalls for longer than the rest
 * takes.
 */
static void write_record(uint8_t *at, const struct session *session, const struct flowring_flowfile *flowfile,
                         size_t attribute_bytes, size_t content_bytes) {
    volatile struct record *record = (void *)at;
    record->attribute_bytes = (uint32_t)attribute_bytes;
    record->content_bytes = (uint32_t)content_bytes;
    record->marks = flowfile->marks;
    record->delivery_count = flowfile->delivery_count;
    record->id_high = flowfile->id.high;
    record->id_low = flowfile->id.low;
    record->size = flowfile->size;
    record->serial = session->last_serial;
    at += sizeof *record;
    ARRAY_EACH (attribute, &session->attributes)
        at = write_text(write_text(at, attribute->name), attribute->value);
    bytes_copy(at, (struct flowring_slice){flowfile->content.data, content_bytes});
}

/* The commit would acknowledge one that was walked, though the language never had it. */
static enum flowring_status put_back(struct call *call, struct session *session) {
    struct flowring_flowfile *kept;
    enum flowring_status status = flowring_keep(session->handle, &kept);
    if (status == FLOWRING_OK)
        flowring_release(kept);
    flowring_take_end(session->handle);
    return session_answer(call, session->handle, status);
}

/* The list lies in `data` if there is that, or else in `out`. The result is its size. */
static size_t room_left(const struct call *call) {
    return (call->data.data != NULL ? call->data.size : LIST_BYTES_MAX) - call->result;
}

static uint8_t *extend_list(struct call *call, size_t bytes) {
    uint8_t *at = call->out.failed || bytes > room_left(call) ? NULL
                  : call->data.data != NULL                   ? (uint8_t *)call->data.data + call->result
                                                              : encoder_extend(&call->out, bytes);
    call->result += at != NULL ? bytes : 0;
    return at;
}

/* Returns how many. Room comes first, since flowfiles that were walked together cannot be put back. */
static size_t list_alike(struct call *call, struct session *session, size_t count_max) {
    struct flowring_slice contents[ALIKE_COUNT_MAX];
    size_t room_bytes = MIN(room_left(call), ALIKE_BYTES_MAX);
    count_max = MIN(MIN(count_max, COUNT_OF(contents)), room_bytes / sizeof(uint32_t) / 2);
    uint8_t *at = count_max > 0 ? extend_list(call, room_bytes) : NULL;
    if (at == NULL)
        return 0;
    const uint8_t *end = at + room_bytes;
    size_t count =
        flowring_next_alike(session->handle, contents, count_max, room_bytes - count_max * sizeof(uint32_t));
    for (size_t i = 0; i < count; i++) {
        uint32_t length = ALIKE | (uint32_t)contents[i].size;
        at = bytes_copy(mempcpy(at, &length, sizeof length), contents[i]);
    }
    call->result -= (size_t)(end - at);
    if (call->data.data == NULL)
        call->out.size = call->result;
    session->current.serial = session->last_serial += count;
    return count;
}

/* Lists up to `number` more flowfiles of the take. */
static enum flowring_status walk(struct call *call) {
    struct session *session = call->self.object;
    for (size_t left = (size_t)MAX(call->number, 0); left > 0 && flowring_has_next(session->handle);) {
        pass_current(session);
        const struct flowring_flowfile *flowfile = flowring_next(session->handle);
        size_t attribute_bytes = gather_attributes(session, flowfile);
        size_t content_bytes = is_large(flowfile) ? 0 : flowfile->content.size;
        size_t bytes = sizeof(struct record) + attribute_bytes + content_bytes;
        call->out.failed |= attribute_bytes == SIZE_MAX;
        uint8_t *at = extend_list(call, bytes);
        if (at == NULL) {
            enum flowring_status status = put_back(call, session);
            return status != FLOWRING_OK || call->result > 0
                       ? status
                       : FAIL(&call->error, FLOWRING_TOO_LARGE,
                              "the next flowfile needs a batch of %zu bytes", bytes);
        }
        session->current = (struct named_flowfile){++session->last_serial, flowfile};
        write_record(at, session, flowfile, attribute_bytes, content_bytes);
        for (size_t count = 1; count > 0; count = list_alike(call, session, left))
            left -= count;
    }
    return FLOWRING_OK;
}

/* ---- Reading. `other` is the offset, and what comes out is the piece, which is empty at the end. ---- */

static enum flowring_status read_through(struct call *call, struct flowring_session *session,
                                         const struct flowring_flowfile *flowfile) {
    struct flowring_slice piece;
    enum flowring_status status = flowring_read_at(session, flowfile, call->other, &piece, call->timeout_ms);
    if (status == FLOWRING_OK)
        encode_raw(&call->out, piece.data, piece.size);
    return status == FLOWRING_END ? FLOWRING_OK : session_answer(call, session, status);
}

static enum flowring_status read_taken(struct call *call) {
    const struct flowring_flowfile *flowfile = find(call->self.object, call);
    if (flowfile == NULL)
        return FAIL(&call->error, FLOWRING_INVALID,
                    "a large flowfile can be read only until its session commits or rolls back; read or keep "
                    "it first");
    return read_through(call, session_of(call), flowfile);
}

static enum flowring_status read_kept(struct call *call) {
    struct flowring_session *reader;
    enum flowring_status status = flowring_session_create(node_of(call), &reader, &call->error);
    if (status != FLOWRING_OK)
        return status;
    status = read_through(call, reader, call->self.object);
    flowring_session_destroy(reader);
    return status;
}

/* ---- Moving and settling ---- */

/* `other` is the queue, and `text` the changes. */
static enum flowring_status transfer(struct call *call) {
    struct session *session = call->self.object;
    if (is_current(session, call) && is_large(session->current.flowfile))
        pass_current(session); /* Once it is transferred, it could not be. */
    const struct flowring_flowfile *flowfile = find(session, call);
    if (flowfile == NULL)
        return FAIL(
            &call->error, FLOWRING_INVALID,
            "only the flowfile that the session's iteration has just given, or one that it has adopted, can "
            "be transferred");
    enum flowring_status status = session_unpack_attributes(call, session, call->text);
    if (status != FLOWRING_OK)
        return status;
    const struct flowring_attribute *changes = session->attributes.items;
    size_t count = session->attributes.count;
    return put_answer(
        call, is_current(session, call)
                  ? flowring_transfer(session->handle, call->second.object, changes, count, call->timeout_ms)
                  : flowring_transfer_adopted(session->handle, flowfile, call->second.object, changes, count,
                                              call->timeout_ms));
}

static enum flowring_status keep(struct call *call) {
    struct session *session = call->self.object;
    struct flowring_flowfile *kept;
    if (!is_current(session, call))
        return FAIL(
            &call->error, FLOWRING_INVALID,
            "only the flowfile that the session's iteration has just given can be kept, and only once");
    enum flowring_status status = flowring_keep(session->handle, &kept);
    if (status != FLOWRING_OK)
        return session_answer(call, session->handle, status);
    session->current.flowfile = NULL;
    if ((call->result = handle_create(KIND_KEPT, kept, call->self.node_handle)) != 0)
        return FLOWRING_OK;
    flowring_nack(kept);
    return FAIL_NO_MEMORY(&call->error);
}

/* The flowfile is then the caller's, and `use` keeps its node open. */
static enum flowring_status remove_kept(struct call *call, uint64_t handle, struct use *use) {
    handle_end_use(use);
    enum flowring_status status = handle_condemn(handle, KIND_KEPT, use, &call->error);
    if (status == FLOWRING_OK)
        handle_remove(use);
    return status;
}

/*
 * `other` is the kept flowfile, and the result its serial. If the session refuses it, it goes back to its
 * queue.
 */
static enum flowring_status adopt(struct call *call) {
    struct session *session = call->self.object;
    if (!ARRAY_RESERVE(&session->adopted, session->adopted.count + 1))
        return FAIL_NO_MEMORY(&call->error);
    enum flowring_status status = remove_kept(call, call->other, &call->second);
    if (status != FLOWRING_OK)
        return status;
    if ((status = flowring_adopt(session->handle, call->second.object)) == FLOWRING_OK)
        name_adopted(session,
                     (struct named_flowfile){call->result = ++session->last_serial, call->second.object});
    else
        flowring_nack(call->second.object);
    return session_answer(call, session->handle, status);
}

static enum flowring_status ack(struct call *call) {
    enum flowring_status status = remove_kept(call, call->handle, &call->self);
    if (status == FLOWRING_OK)
        flowring_ack(call->self.object);
    return status;
}

/* Here `number` is the delay in milliseconds. */
static enum flowring_status nack(struct call *call) {
    if (call->number < 0 || call->number > UINT32_MAX)
        return FAIL(&call->error, FLOWRING_INVALID, "a delay is from 0 to 49 days");
    enum flowring_status status = remove_kept(call, call->handle, &call->self);
    if (status == FLOWRING_OK)
        flowring_nack_later(&(struct flowring_flowfile *){call->self.object}, 1, (uint32_t)call->number);
    return status;
}

static enum flowring_status release(struct call *call) {
    enum flowring_status status = remove_kept(call, call->handle, &call->self);
    if (status == FLOWRING_OK)
        flowring_release(call->self.object);
    return status;
}

const struct operation TAKE_OPERATIONS[] = {
    {"take", take, KIND_SESSION, .other = KIND_QUEUE},
    {"has_more", has_more, KIND_SESSION, .is_quick = true},
    {"walk", walk, KIND_SESSION, .is_quick = true},
    {"read_taken", read_taken, .self = KIND_SESSION},
    {"read_kept", read_kept, .self = KIND_KEPT},
    {"transfer", transfer, KIND_SESSION, .other = KIND_QUEUE},
    {"keep", keep, KIND_SESSION, .is_quick = true},
    {"adopt", adopt, KIND_SESSION, .other = KIND_KEPT},
    {"ack", ack, .self = KIND_NONE},
    {"nack", nack, .self = KIND_NONE},
    {"release", release, .self = KIND_NONE},
    {.name = NULL},
};
