#include "bindings/bridge/handles.h"

#include "transport/base/array.h"
#include "transport/base/threads.h"

enum state { VACANT, OPEN, CONDEMNED, INHERITED };

/* A handle is an entry's generation and index, so that it is never mistaken for a later one. */
struct entry {
    uint32_t generation;
    uint32_t user_count;
    enum state state;
    enum kind kind;
    void *object;
    uint64_t node_handle; /* While it is vacant, the next one that is. */
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t less_used;
    ARRAY(struct entry) entries;
    uint64_t vacant_handle;
    bool watches_forks;
} table = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .vacant_handle = 0};

static struct entry *entry_of(uint64_t handle) {
    return &table.entries.items[(uint32_t)handle];
}

static uint64_t handle_of(const struct entry *entry) {
    return (uint64_t)entry->generation << 32 | (uint64_t)(entry - table.entries.items);
}

/* ---- Forks ---- */

static void lock(void) {
    mutex_lock(&table.lock);
}

static void unlock(void) {
    mutex_unlock(&table.lock);
}

/* Their users were threads that the child does not have. */
static void disown_all(void) {
    ARRAY_EACH (entry, &table.entries)
        entry->state = entry->state == VACANT ? VACANT : INHERITED;
    table.less_used = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    unlock();
}

static void watch_forks(void) {
    table.watches_forks = pthread_atfork(lock, unlock, disown_all) == 0;
}

/* ---- Using ---- */

uint64_t handle_create(enum kind kind, void *object, uint64_t node_handle) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct entry *entry = NULL;
    uint64_t handle = 0;
    if (pthread_once(&once, watch_forks) != 0 || !table.watches_forks)
        return 0;
    lock();
    if (table.vacant_handle != 0) {
        entry = entry_of(table.vacant_handle);
        table.vacant_handle = entry->node_handle;
    } else if (table.entries.count < UINT32_MAX &&
               ARRAY_APPEND(&table.entries, (struct entry){.generation = 1})) {
        entry = ARRAY_LAST(&table.entries);
    }
    if (entry != NULL) {
        handle = handle_of(entry);
        *entry =
            (struct entry){entry->generation, 0, OPEN, kind, object, node_handle != 0 ? node_handle : handle};
    }
    unlock();
    return handle;
}

static enum flowring_status check(uint64_t handle, enum kind kind, struct flowring_error *error) {
    static const char *const endings[] = {"that is closed", "the node is closed", "the node is closed",
                                          "the session or its node is closed",
                                          "the flowfile is settled already, or its node is closed"};
    const struct entry *entry = (uint32_t)handle < table.entries.count ? entry_of(handle) : NULL;
    if (entry != NULL && entry->state == INHERITED)
        return FAIL(error, FLOWRING_CLOSED,
                    "that node belongs to the process which this one was forked from; open another here");
    if (entry == NULL || handle_of(entry) != handle || entry->state != OPEN ||
        entry_of(entry->node_handle)->state != OPEN)
        return FAIL(error, FLOWRING_CLOSED, "%s", endings[kind]);
    if (kind != KIND_NONE && entry->kind != kind)
        return FAIL(error, FLOWRING_INVALID, "that is the wrong kind of object for this call");
    return FLOWRING_OK;
}

static enum flowring_status begin_use(uint64_t handle, enum kind kind, enum state state, struct use *use,
                                      struct flowring_error *error) {
    lock();
    enum flowring_status status = check(handle, kind, error);
    if (status == FLOWRING_OK && state == OPEN && kind == KIND_SESSION && entry_of(handle)->user_count > 0)
        status =
            FAIL(error, FLOWRING_INVALID, "another thread is using the session; give each thread its own");
    if (status == FLOWRING_OK) {
        struct entry *entry = entry_of(handle);
        struct entry *node = entry_of(entry->node_handle);
        entry->state = state;
        entry->user_count += entry != node;
        node->user_count++;
        *use = (struct use){handle, entry->node_handle, entry->kind, entry->object, node->object};
    }
    unlock();
    return status;
}

enum flowring_status handle_use(uint64_t handle, enum kind kind, struct use *use,
                                struct flowring_error *error) {
    return begin_use(handle, kind, OPEN, use, error);
}

void handle_end_use(struct use *use) {
    if (use->handle == 0)
        return;
    lock();
    struct entry *entry = entry_of(use->handle);
    struct entry *node = entry_of(use->node_handle);
    entry->user_count -= entry != node && handle_of(entry) == use->handle;
    node->user_count--;
    if (entry->state == CONDEMNED || node->state == CONDEMNED)
        ASSERT(pthread_cond_broadcast(&table.less_used) == 0);
    unlock();
    use->handle = 0;
}

/* ---- Closing ---- */

enum flowring_status handle_condemn(uint64_t handle, enum kind kind, struct use *use,
                                    struct flowring_error *error) {
    return begin_use(handle, kind, CONDEMNED, use, error);
}

static void await_sole_use(uint64_t handle) {
    while (entry_of(handle)->user_count > 1)
        ASSERT(pthread_cond_wait(&table.less_used, &table.lock) == 0);
}

/* An entry whose generations are used up is not used again. */
static void vacate(struct entry *entry) {
    *entry = (struct entry){entry->generation + 1, .node_handle = table.vacant_handle};
    if (entry->generation < UINT32_MAX)
        table.vacant_handle = handle_of(entry);
}

void handle_remove(const struct use *use) {
    lock();
    await_sole_use(use->handle);
    vacate(entry_of(use->handle));
    unlock();
}

void handle_remove_node(struct use *use, void (*dispose)(enum kind kind, void *object)) {
    lock();
    await_sole_use(use->handle);
    for (size_t i = 0; i < table.entries.count; i++) {
        struct entry child = table.entries.items[i];
        if (child.state != OPEN || child.node_handle != use->handle)
            continue;
        vacate(&table.entries.items[i]);
        unlock(); /* It takes the node's lock, which other nodes must not wait for. */
        dispose(child.kind, child.object);
        lock();
    }
    unlock();
    dispose(KIND_NODE, use->object);
    lock();
    vacate(entry_of(use->handle));
    ASSERT(pthread_cond_broadcast(&table.less_used) == 0);
    unlock();
    use->handle = 0;
}

static bool is_closing_node(uint64_t handle) {
    const struct entry *entry = (uint32_t)handle < table.entries.count ? entry_of(handle) : NULL;
    return entry != NULL && handle_of(entry) == handle && entry->state == CONDEMNED &&
           entry->kind == KIND_NODE;
}

bool handle_await_closed(uint64_t handle, int timeout_ms) {
    struct timespec deadline;
    ASSERT(clock_gettime(CLOCK_MONOTONIC, &deadline) == 0);
    uint64_t later_ns = (uint64_t)deadline.tv_nsec + (uint64_t)MAX(timeout_ms, 0) * MILLISECOND_NS;
    deadline =
        (struct timespec){deadline.tv_sec + (time_t)(later_ns / SECOND_NS), (long)(later_ns % SECOND_NS)};
    lock();
    while (is_closing_node(handle) &&
           pthread_cond_clockwait(&table.less_used, &table.lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    bool is_closed = !is_closing_node(handle);
    unlock();
    return is_closed;
}

uint64_t handle_find_node(void) {
    uint64_t handle = 0;
    lock();
    ARRAY_EACH (entry, &table.entries)
        if (entry->kind == KIND_NODE && entry->state != INHERITED)
            handle = handle_of(entry);
    unlock();
    return handle;
}
