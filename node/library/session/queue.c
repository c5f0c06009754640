/* The host's handles on queues. */
#include "node/library/core/node.h"

#include <stdlib.h>

static size_t handle_bytes(size_t branch_count) {
    return sizeof(struct flowring_queue) + branch_count * sizeof(struct flowring_queue *);
}

static struct flowring_queue *handle_for(struct flowring_node *node, struct store_queue *stored) {
    struct flowring_queue *queue = index_find(&node->queues, stored->name, by_name);
    if (queue != NULL || (queue = runtime_allocate(&node->runtime, handle_bytes(1))) == NULL)
        return queue;
    name_copy(queue->name, stored->name);
    queue->node = node;
    queue->branches[queue->branch_count++] = queue;
    if (!index_add(&node->queues, queue, by_name)) {
        runtime_fail_no_memory(&node->runtime);
        free(queue);
        return NULL;
    }
    return queue;
}

void node_destroy_queues(struct flowring_node *node) {
    LIST_EACH_SAFE (queue, &node->balancer.queues, struct queue, entry)
        queue_fini(queue);
    for (struct flowring_queue *queue; (queue = index_any(&node->queues)) != NULL; free(queue))
        index_remove(&node->queues, queue, by_name);
}

struct flowring_queue *node_open_queue(struct flowring_node *node, const char *name,
                                       const struct queue_config *config) {
    struct store_queue *stored = store_queue_to_open(&node->store, name);
    struct flowring_queue *opened = stored != NULL ? handle_for(node, stored) : NULL;
    if (opened != NULL && !store_queue_is_open(stored))
        queue_init(&opened->balanced, &node->balancer, stored);
    if (opened != NULL)
        queue_configure(&opened->balanced, config);
    return opened;
}

enum flowring_status flowring_queue_open(struct flowring_node *node, const char *name,
                                         const struct flowring_setting *settings,
                                         struct flowring_queue **queue, struct flowring_error *error) {
    if (node_is_inherited(node))
        return refuse_inherited(error);
    struct queue_config config;
    if (name_check(name, "a queue's name", error) != FLOWRING_OK)
        return FLOWRING_INVALID;
    enum flowring_status status = queue_config_parse(settings, node->config.durability, &config, error);
    if (status != FLOWRING_OK)
        return status;

    node_lock(node);
    struct flowring_queue *opened = node_open_queue(node, name, &config);
    status = runtime_check(&node->runtime, error);
    node_unlock(node);

    if (status == FLOWRING_OK && opened == NULL)
        return FAIL(error, FLOWRING_TOO_LARGE,
                    "a node has at most %d queues that are open or have flowfiles to send; close one",
                    QUEUE_COUNT_MAX);
    if (status == FLOWRING_OK)
        *queue = opened;
    return status;
}

/* The handle stays even once the store forgets the queue, since the host and its sessions point to it. */
void flowring_queue_close(struct flowring_queue *queue) {
    if (queue_is_fan_out(queue) || node_is_inherited(queue->node))
        return;
    node_lock(queue->node);
    queue_close(&queue->balanced);
    node_unlock(queue->node);
}

static enum flowring_status find_owner(struct flowring_queue *queue, struct flowring_slice key, char *id,
                                       struct flowring_error *error) {
    struct queue *balanced = &queue->balanced;
    if (!store_queue_is_open(balanced->stored))
        return FAIL(error, FLOWRING_CLOSED, "the queue \"%s\" is closed on this node; open it again",
                    queue->name);
    if (!rule_is_keyed(&balanced->config.rule))
        return FAIL(error, FLOWRING_INVALID, "under %s no node owns a key; ask of a queue under hash",
                    balanced->config.rule.strategy->name);
    if (balanced->lane_count == 0)
        return FAIL(error, FLOWRING_AGAIN, "no member is known to consume the queue \"%s\" yet", queue->name);
    const struct route *route = queue_route(balanced);
    if (route == NULL)
        return runtime_check(&queue->node->runtime, error);
    if (route->addressees != NULL && route_find_addressee(route, key) == NULL)
        return FAIL(error, FLOWRING_INVALID, "no member with that id consumes the queue \"%s\"", queue->name);
    const struct shelf *target = route->targets[route->slots != NULL ? route_target(route, key) : 0];
    name_copy(id, target->key.kind == SHELF_QUEUED ? queue->node->config.id : target->key.node);
    return FLOWRING_OK;
}

enum flowring_status flowring_key_owner(struct flowring_queue *queue, struct flowring_slice key,
                                        char id[FLOWRING_NAME_BYTES_MAX + 1], struct flowring_error *error) {
    if (node_is_inherited(queue->node))
        return refuse_inherited(error);
    if (queue_is_fan_out(queue))
        return FAIL(error, FLOWRING_INVALID, "a fan-out is for puts; ask of one of its queues");
    node_lock(queue->node);
    enum flowring_status status = find_owner(queue, key, id, error);
    node_unlock(queue->node);
    return status;
}

enum flowring_status flowring_fan_out_create(struct flowring_queue *const *queues, size_t count,
                                             struct flowring_queue **fan_out, struct flowring_error *error) {
    bool is_valid = count >= 1 && count <= FLOWRING_FAN_OUT_MAX;
    for (size_t i = 0; is_valid && i < count; i++) {
        is_valid = queues[i] != NULL && !queue_is_fan_out(queues[i]) && queues[i]->node == queues[0]->node;
        for (size_t earlier = 0; earlier < i; earlier++)
            is_valid &= queues[earlier] != queues[i];
    }
    if (!is_valid)
        return FAIL(error, FLOWRING_INVALID, "a fan-out takes 1 to %d different queues of one node",
                    FLOWRING_FAN_OUT_MAX);
    if (node_is_inherited(queues[0]->node))
        return refuse_inherited(error);
    if ((*fan_out = calloc(1, handle_bytes(count))) == NULL)
        return FAIL_NO_MEMORY(error);
    (*fan_out)->node = queues[0]->node;
    (*fan_out)->branch_count = count;
    memcpy((void *)(*fan_out)->branches, (const void *)queues, count * sizeof *queues);
    return FLOWRING_OK;
}

void flowring_fan_out_destroy(struct flowring_queue *fan_out) {
    if (fan_out != NULL && queue_is_fan_out(fan_out))
        free(fan_out);
}

enum flowring_status flowring_mark_oldest(struct flowring_node *node, const char *queue_name, uint64_t reach,
                                          uint64_t *count, struct flowring_error *error) {
    if (node_is_inherited(node))
        return refuse_inherited(error);
    struct store *store = &node->store;
    node_lock(node);
    /* Until anything is safe, the store may yet be replaced. If the wait fails, so does the next. */
    (void)monitor_await(&node->monitor, condition_of_safety(store, 0), &(struct timeout){FLOWRING_FOREVER, 0},
                        NULL, NULL);
    struct store_queue *queue = index_find(&store->queue_index, queue_name, by_name);
    *count = queue != NULL && queue->queued->tally.count > 0
                 ? store_mark_oldest(store, queue->queued, reach, FLOWRING_POSSIBLE_DUPLICATE)
                 : 0;
    enum flowring_status status = node_await_safety(node, error);
    node_unlock(node);
    return status;
}

enum flowring_status flowring_mark_possible_duplicates(struct flowring_node *node, const char *queue_name,
                                                       uint64_t *count, struct flowring_error *error) {
    return flowring_mark_oldest(node, queue_name, UINT64_MAX, count, error);
}
