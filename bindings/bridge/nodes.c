/* Opening and closing, and what a host tells its node. */
#include "bindings/bridge/operations.h"
#include "transport/base/threads.h"

#include <openssl/crypto.h>

/* A kept flowfile that is dropped was probably dropped by a failure, which would repeat at once. */
enum { DROPPED_DELAY_MS = 1000 };

static _Thread_local bool is_in_provider;

/* ---- Lists of C strings ---- */

struct strings {
    char *bytes;
    ARRAY(const char *) list;
};

static void strings_fini(struct strings *strings) {
    free(strings->bytes);
    ARRAY_FINI(&strings->list);
}

/* A terminator takes less room than a length does. */
static enum flowring_status strings_unpack(struct call *call, struct flowring_slice packed,
                                           struct strings *strings) {
    char *at = strings->bytes = malloc(packed.size + 1);
    for (struct decoder from = decoder_of(packed); from.left > 0;) {
        struct flowring_slice text = unpack_text(&from);
        if (at == NULL || !ARRAY_APPEND(&strings->list, at))
            return FAIL_NO_MEMORY(&call->error);
        *bytes_copy((uint8_t *)at, text) = '\0';
        if (from.failed || strlen(at) != text.size)
            return FAIL(&call->error, FLOWRING_INVALID, "\"%.200s\" goes on with a NUL; leave that out", at);
        at += text.size + 1;
    }
    return FLOWRING_OK;
}

static enum flowring_status settings_unpack(struct call *call, struct strings *strings,
                                            struct flowring_setting **settings) {
    enum flowring_status status = strings_unpack(call, call->data, strings);
    if (status != FLOWRING_OK)
        return status;
    if ((*settings = calloc(strings->list.count / 2 + 1, sizeof **settings)) == NULL)
        return FAIL_NO_MEMORY(&call->error);
    for (size_t i = 0; i < strings->list.count / 2; i++)
        (*settings)[i] =
            (struct flowring_setting){strings->list.items[2 * i], strings->list.items[2 * i + 1]};
    return FLOWRING_OK;
}

/* ---- The provider ---- */

static enum flowring_status ask(struct node *node, struct call *call, uint64_t *version,
                                struct flowring_error *error) {
    call->handle = node->provider_number;
    is_in_provider = true;
    enum flowring_status status = bridge_ask_provider(call);
    is_in_provider = false;
    encoder_fini(&node->value);
    node->value = call->out;
    *version = call->result;
    if (call->out.failed)
        return FAIL_NO_MEMORY(error);
    return status == FLOWRING_OK ? status : FAIL(error, status, "%s", call->error.message);
}

static enum flowring_status read_state(void *context, const char *key, struct flowring_slice *value,
                                       uint64_t *version, struct flowring_error *error) {
    struct node *node = context;
    enum flowring_status status = ask(node, &(struct call){.text = flowring_text(key)}, version, error);
    *value = encoder_slice(&node->value);
    return status;
}

static enum flowring_status write_state(void *context, const char *key, struct flowring_slice value,
                                        uint64_t epoch, uint64_t *version, struct flowring_error *error) {
    return ask(context,
               &(struct call){.other = epoch, .text = flowring_text(key), .data = value, .result = *version},
               version, error);
}

/* ---- Opening ---- */

static void node_free(struct node *node) {
    flowring_close(node->handle);
    encoder_fini(&node->value);
    free(node);
}

/* `data` is the settings, `number` whether it is hosted, and `other` its provider's number or 0. */
static enum flowring_status open_node(struct call *call) {
    struct strings strings = {0};
    struct flowring_setting *settings = NULL;
    /* A JVM exits with its nodes open, and OpenSSL would free what their threads are using. */
    struct node *node = OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL) ? calloc(1, sizeof *node) : NULL;
    if (node == NULL)
        return FAIL_NO_MEMORY(&call->error);
    const struct flowring_provider provider = {sizeof provider, node, read_state, write_state};
    const struct flowring_host host = {sizeof host, call->number != 0,
                                       .provider = call->other != 0 ? &provider : NULL};
    node->provider_number = call->other;
    enum flowring_status status = settings_unpack(call, &strings, &settings);
    if (status == FLOWRING_OK)
        status = flowring_open_with(settings, &host, &node->handle, &call->error);
    if (status == FLOWRING_OK && (call->result = handle_create(KIND_NODE, node, 0)) == 0)
        status = FAIL_NO_MEMORY(&call->error);
    if (status != FLOWRING_OK)
        node_free(node);
    free(settings);
    strings_fini(&strings);
    return status;
}

/*
 * `text` is its name and `data` its settings. The result is `other` again, if that is a handle that it has.
 */
static enum flowring_status open_queue(struct call *call) {
    struct strings strings = {0};
    struct flowring_setting *settings = NULL;
    struct flowring_queue *queue;
    struct name name;
    enum flowring_status status = name_of(call, call->text, &name);
    if (status == FLOWRING_OK && (status = settings_unpack(call, &strings, &settings)) == FLOWRING_OK)
        status = flowring_queue_open(node_of(call), name.text, settings, &queue, &call->error);
    if (status == FLOWRING_OK &&
        (call->result =
             call->other != 0 ? call->other : handle_create(KIND_QUEUE, queue, call->self.handle)) == 0)
        status = FAIL_NO_MEMORY(&call->error);
    free(settings);
    strings_fini(&strings);
    return status;
}

static void dispose(enum kind kind, void *object) {
    if (kind == KIND_NODE) {
        node_free(object);
    } else if (kind == KIND_KEPT) {
        flowring_nack_later(&(struct flowring_flowfile *){object}, 1, DROPPED_DELAY_MS);
    } else if (kind == KIND_SESSION) {
        struct session *session = object;
        flowring_session_destroy(session->handle);
        ARRAY_FINI(&session->attributes);
        ARRAY_FINI(&session->adopted);
        free(session);
    }
}

static enum flowring_status create_session(struct call *call) {
    struct session *session = calloc(1, sizeof *session);
    if (session == NULL)
        return FAIL_NO_MEMORY(&call->error);
    enum flowring_status status = flowring_session_create(node_of(call), &session->handle, &call->error);
    if (status == FLOWRING_OK &&
        (call->result = handle_create(KIND_SESSION, session, call->self.handle)) == 0)
        status = FAIL_NO_MEMORY(&call->error);
    if (status != FLOWRING_OK)
        dispose(KIND_SESSION, session);
    return status;
}

/* ---- Closing ---- */

static void finish_closing(struct use *use) {
    if (use->kind == KIND_NODE) {
        flowring_shutdown(((const struct node *)use->object)->handle);
        handle_remove_node(use, dispose);
    } else {
        handle_remove(use);
        dispose(use->kind, use->object);
        handle_end_use(use);
    }
}

static void *finish_closing_apart(void *use) {
    finish_closing(use);
    free(use);
    return NULL;
}

/* A node waits for its provider, which may hang, and whose thread may itself close handles. */
static bool hand_over_closing(const struct use *use) {
    if (!is_in_provider &&
        (use->kind != KIND_NODE || ((const struct node *)use->object)->provider_number == 0))
        return false;
    pthread_t thread;
    struct use *copy = malloc(sizeof *copy);
    if (copy != NULL)
        *copy = *use;
    if (copy == NULL || thread_spawn(&thread, finish_closing_apart, copy, "flowring-close") != 0) {
        free(copy);
        return false;
    }
    ASSERT(pthread_detach(thread) == 0);
    return true;
}

/* Of any handle, however often. For a node, each call waits until it is closed, whoever began that. */
static enum flowring_status close_handle(struct call *call) {
    struct use use = {0};
    if (handle_condemn(call->handle, KIND_NONE, &use, NULL) == FLOWRING_OK && !hand_over_closing(&use)) {
        if (is_in_provider)
            return FAIL(&call->error, FLOWRING_SYSTEM,
                        "cannot start a thread to close that; free some memory");
        finish_closing(&use);
    }
    return is_in_provider || handle_await_closed(call->handle, call->timeout_ms) ? FLOWRING_OK
                                                                                 : FLOWRING_AGAIN;
}

static enum flowring_status close_nodes(struct call *call) {
    enum flowring_status status = FLOWRING_OK;
    while (status == FLOWRING_OK && (call->handle = handle_find_node()) != 0)
        status = close_handle(call);
    return status;
}

static enum flowring_status close_queue(struct call *call) {
    flowring_queue_close(call->self.object);
    return FLOWRING_OK;
}

static enum flowring_status leave(struct call *call) {
    return flowring_leave(node_of(call), call->timeout_ms, &call->error);
}

/* ---- From the host ---- */

static enum flowring_status parse_member(struct call *call, const char *const *fields,
                                         struct flowring_member *member) {
    char *end;
    unsigned long port = strtoul(fields[2], &end, 10);
    *member = (struct flowring_member){sizeof *member, fields[0], fields[1], (uint16_t)port,
                                       .send_only = strcmp(fields[3], "true") == 0};
    while (member->state < FLOWRING_REMOVED &&
           strcmp(flowring_node_state_name(member->state), fields[4]) != 0)
        member->state++;
    if (*end != '\0' || port > UINT16_MAX)
        return FAIL(&call->error, FLOWRING_INVALID, "the member %.255s has a port outside 0 to 65535",
                    fields[0]);
    return FLOWRING_OK;
}

/* `data` has for each its id, its host, its port, whether it only sends, and its state. */
static enum flowring_status set_members(struct call *call) {
    enum { FIELD_COUNT = 5 };
    struct strings strings = {0};
    enum flowring_status status = strings_unpack(call, call->data, &strings);
    size_t count = strings.list.count / FIELD_COUNT;
    struct flowring_member *members = calloc(count + 1, sizeof *members);
    if (members == NULL)
        status = FAIL_NO_MEMORY(&call->error);
    for (size_t i = 0; status == FLOWRING_OK && i < count; i++)
        status = parse_member(call, strings.list.items + i * FIELD_COUNT, &members[i]);
    if (status == FLOWRING_OK)
        status = flowring_set_members(node_of(call), members, count, &call->error);
    free(members);
    strings_fini(&strings);
    return status;
}

/* `text` is its id, or empty for nobody, and `other` is the epoch. */
static enum flowring_status set_primary(struct call *call) {
    struct name id;
    enum flowring_status status = name_of(call, call->text, &id);
    return status != FLOWRING_OK
               ? status
               : flowring_set_leader(node_of(call), FLOWRING_PRIMARY, id.text[0] != '\0' ? id.text : NULL,
                                     call->other, &call->error);
}

/* `number` is an enum flowring_fitness, and `text` the trouble. */
static enum flowring_status set_fitness(struct call *call) {
    char trouble[FLOWRING_TROUBLE_SIZE];
    *bytes_copy((uint8_t *)trouble, slice_take(&call->text, sizeof trouble - 1)) = '\0';
    flowring_set_fitness(node_of(call), (enum flowring_fitness)call->number, trouble);
    return FLOWRING_OK;
}

const struct operation NODE_OPERATIONS[] = {
    {"open", open_node, .self = KIND_NONE},
    {"open_queue", open_queue, .self = KIND_NODE},
    {"create_session", create_session, .self = KIND_NODE},
    {"close", close_handle, .self = KIND_NONE},
    {"close_nodes", close_nodes, .self = KIND_NONE},
    {"close_queue", close_queue, .self = KIND_QUEUE},
    {"leave", leave, .self = KIND_NODE},
    {"set_members", set_members, .self = KIND_NODE},
    {"set_primary", set_primary, .self = KIND_NODE},
    {"set_fitness", set_fitness, .self = KIND_NODE},
    {.name = NULL},
};
