/* Opening and closing. */
#include "node/library/core/membership.h"
#include "node/library/core/sized.h"
#include "transport/io/linux.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define IDLE_BUFFER_BYTES_MAX (32 * MIB)

/* Ids are random UUIDs in form. Within a run they count up, far from where the variant bits would change. */
static enum flowring_status draw_ids(struct flowring_node *node, struct flowring_error *error) {
    struct flowring_id id;
    if (getentropy(&id, sizeof id) < 0)
        return FAIL_SYSTEM(error, errno, "cannot get random bytes");
    node->id_high = (id.high & ~UINT64_C(0xf000)) | 0x4000;
    atomic_init(&node->id_low, id.low >> 3 | UINT64_C(1) << 63);
    return FLOWRING_OK;
}

static enum flowring_status start(struct flowring_node *node, const struct flowring_setting *settings,
                                  struct flowring_error *error) {
    enum flowring_status status = node_config_parse(settings, &node->config, error);
    if (status == FLOWRING_OK)
        status = data_dir_check_format(node->config.data_dir, error);
    if (status == FLOWRING_OK)
        status = data_dir_check_id(node->config.data_dir, node->config.id, error);
    if (status == FLOWRING_OK)
        status = draw_ids(node, error);
    if (status == FLOWRING_OK)
        status = node_prepare_to_join(node, error);
    if (status == FLOWRING_OK)
        status = io_thread_start(node, error);
    return status == FLOWRING_OK ? node_join(node, error) : status;
}

static struct flowring_node *create(enum node_kind kind) {
    struct flowring_node *node = forks_watch() ? calloc(1, sizeof *node) : NULL;
    if (node == NULL)
        return NULL;
    node->fork_depth = fork_depth;
    node->kind = kind;
    node->roles.lease_end_ns = node->roles.observed_ns = NEVER;
    node->state_thread.provider_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    node->opened_ns = node->runtime.now_ns = linux_now_ns();
    buffer_pool_init(&node->runtime.buffers, IDLE_BUFFER_BYTES_MAX);
    monitor_init(&node->monitor, &node->runtime, &node->store.journal);
    notifier_init(&node->event_notifier);
    copies_init(&node->copies);
    list_init(&node->errands.askers);
    list_init(&node->state_thread.peeks);
    return node;
}

static enum flowring_status hand_out(struct flowring_node *node, enum flowring_status status,
                                     struct flowring_node **opened) {
    if (status == FLOWRING_OK)
        *opened = node;
    else
        flowring_close(node);
    return status;
}

enum flowring_status flowring_open_with(const struct flowring_setting *settings,
                                        const struct flowring_host *host, struct flowring_node **node,
                                        struct flowring_error *error) {
    struct flowring_host whole = {.size = sizeof whole};
    *node = NULL;
    if (host->size < SIZE_THROUGH(struct flowring_host, context))
        return FAIL(error, FLOWRING_INVALID, "set the host's size to sizeof(struct flowring_host)");
    sized_copy(&whole, host);
    const struct flowring_provider *provider = whole.has_membership ? whole.provider : NULL;
    if (provider != NULL && (provider->size < SIZE_THROUGH(struct flowring_provider, write_state) ||
                             provider->read_state == NULL || provider->write_state == NULL))
        return FAIL(error, FLOWRING_INVALID, "a provider needs its size, read_state and write_state");
    struct flowring_node *created = create(whole.has_membership ? NODE_HOSTED : NODE_ALONE);
    if (created == NULL)
        return FAIL_NO_MEMORY(error);
    if (provider != NULL) {
        created->election.state[FLOWRING_PRIMARY].size = sizeof *provider;
        sized_copy(&created->election.state[FLOWRING_PRIMARY], provider);
    }
    created->copies.recover = whole.recover;
    created->copies.context = whole.context;
    return hand_out(created, start(created, settings, error), node);
}

enum flowring_status flowring_open(const struct flowring_setting *settings, struct flowring_node **node,
                                   struct flowring_error *error) {
    return flowring_open_with(settings, &(struct flowring_host){.size = sizeof(struct flowring_host)}, node,
                              error);
}

enum flowring_status flowring_open_hosted(const struct flowring_setting *settings,
                                          const struct flowring_provider *provider,
                                          struct flowring_node **node, struct flowring_error *error) {
    const struct flowring_host host = {sizeof host, .has_membership = true, .provider = provider};
    return flowring_open_with(settings, &host, node, error);
}

enum flowring_status node_open_stand_in(const struct node_config *config, const struct keyring *keyring,
                                        uint64_t incarnation, struct flowring_node **opened,
                                        struct flowring_error *error) {
    struct flowring_node *node = create(NODE_STAND_IN);
    if (node == NULL)
        return FAIL_NO_MEMORY(error);
    node->config = *config;
    node->keyring = *keyring;
    node->copies.plan.incarnation = incarnation;
    enum flowring_status status = draw_ids(node, error);
    return hand_out(node, status == FLOWRING_OK ? io_thread_start(node, error) : status, opened);
}

enum flowring_status refuse_inherited(struct flowring_error *error) {
    return FAIL(error, FLOWRING_CLOSED,
                "that node belongs to the process which this one was forked from; open another here");
}

bool node_can_fill(struct flowring_node *node, const void *sized, const char *name) {
    struct flowring_error error;
    if (node_is_inherited(node))
        return false;
    if (sized_check(sized, name, &error) == FLOWRING_OK)
        return true;
    node_lock(node);
    if (!node->has_told_of_size)
        RUNTIME_ALARM(&node->runtime, "%s", error.message);
    node->has_told_of_size = true;
    node_unlock(node);
    return false;
}

void flowring_shutdown(struct flowring_node *node) {
    if (node_is_inherited(node))
        return;
    node_lock(node);
    node->monitor.is_shut_down = true;
    node_unlock(node);
    if (node->membership != NULL) {
        monitor_lock(&node->membership->monitor);
        node->membership->monitor.is_shut_down = true;
        monitor_unlock(&node->membership->monitor);
    }
}

void flowring_close(struct flowring_node *node) {
    if (node == NULL || node_is_inherited(node))
        return;
    errands_stop(node);
    takeovers_stop(node);
    state_thread_drain(node);
    membership_take_leave(node->membership);
    thread_stop(&node->state_thread.thread, &node->monitor);
    if (node->membership != NULL) {
        thread_stop(&node->membership->election_thread, &node->membership->monitor);
        thread_stop(&node->membership->thread, &node->membership->monitor);
    }
    thread_stop(&node->io_thread, &node->monitor);
    if (node->election.leave != NULL)
        node->election.leave(node->election.context);
    membership_destroy(node->membership);
    if (node->runtime.io != NULL)
        node->runtime.io->destroy(node->runtime.io);
    notifier_fini(&node->event_notifier);
    monitor_fini(&node->monitor);
    ASSERT(pthread_mutex_destroy(&node->state_thread.provider_lock) == 0);
    ARRAY_FINI(&node->copies.members);
    encoder_fini(&node->processors);
    encoder_fini(&node->errands.inbox);
    buffer_pool_fini(&node->runtime.buffers);
    keyring_wipe(&node->keyring);
    free(node);
}
