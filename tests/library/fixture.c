#include "tests/library/fixture.h"

#include "tests/library/child.h"

#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    struct node nodes[NODES_MAX];
    size_t node_count;
    struct flowring_setting node_settings[SETTINGS_MAX];
    struct flowring_setting queue_settings[SETTINGS_MAX];
    bool announced;
} cluster;

static void describe(const struct node *node) {
    struct flowring_event event = {.size = sizeof event};
    while (flowring_event_next(node->handle, &event, 0) == FLOWRING_OK)
        fprintf(stderr, "%s: event: %s\n", node->id, event.message);
    for (size_t i = 0; i < node->session_count; i++)
        if (*flowring_session_error(node->sessions[i]))
            fprintf(stderr, "%s: session: %s\n", node->id, flowring_session_error(node->sessions[i]));
    if (node->queue) {
        struct flowring_queue_status status = queue_status(node->queue);
        fprintf(stderr, "%s: %zu queued, %zu outbound, %zu in doubt\n", node->id, (size_t)status.queued_count,
                (size_t)status.outbound_count, (size_t)status.in_doubt_count);
    }
}

void fail_at(const char *file, int line, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    for (size_t i = 0; i < cluster.node_count; i++)
        if (cluster.nodes[i].handle)
            describe(&cluster.nodes[i]);
    /* Criterion can unwind only the test's own thread. */
    if (gettid() == getpid() && !running_as_child())
        cr_assert_fail("%s:%d: %s", file, line, message);
    fprintf(stderr, "%s:%d: %s\n", file, line, message);
    abort();
}

void check_status(enum flowring_status expected, enum flowring_status actual, const char *call,
                  const char *file, int line) {
    if (actual != expected)
        fail_at(file, line, "%s answered \"%s\", not \"%s\"", call, flowring_status_name(actual),
                flowring_status_name(expected));
}

size_t bytes_under(const char *directory) {
    size_t bytes = 0;
    glob_t files;
    struct stat status;
    cr_assert_eq(glob(path_join(directory, "*"), 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        bytes += stat(files.gl_pathv[i], &status) == 0 ? (size_t)status.st_size : 0;
    globfree(&files);
    return bytes;
}

void assert_mentions(const char *message, const char *text) {
    CHECK(strstr(message, text), "\"%s\" does not mention \"%s\"", message, text);
}

static void settings_add(struct flowring_setting *settings, const char *name, const char *value) {
    size_t index = 0;
    while (settings[index].name && strcmp(settings[index].name, name) != 0)
        index++;
    CHECK(index + 1 < SETTINGS_MAX, "too many settings");
    settings[index] = (struct flowring_setting){name, value};
}

void every_node_has(const char *name, const char *value) {
    settings_add(cluster.node_settings, name, value);
}

void every_queue_has(const char *name, const char *value) {
    settings_add(cluster.queue_settings, name, value);
}

void node_set(struct node *node, const char *name, const char *value) {
    settings_add(node->settings, name, value);
    if (strcmp(name, "data-dir") == 0)
        node->data_dir = value;
    if (strcmp(name, "send-only") == 0)
        node->send_only = strcmp(value, "true") == 0;
}

static void node_set_all(struct node *node, const struct flowring_setting *settings) {
    for (; settings && settings->name; settings++)
        node_set(node, settings->name, settings->value);
}

struct node *node_define(const char *id, enum membership membership,
                         const struct flowring_setting *settings) {
    CHECK(cluster.node_count < NODES_MAX, "too many nodes");
    struct node *node = &cluster.nodes[cluster.node_count++];
    *node = (struct node){.id = id, .membership = membership, .listed = membership == HOSTED};
    node_set_all(node, SETTINGS({"id", id}, {"data-dir", scratch_path("%s", id)}, {"balance-port", "0"}));
    if (membership == LOCAL)
        node_set(node, "cluster-dir", scratch_path("cluster"));
    if (membership == HOSTED || membership == REMOTE)
        node_set(node, "secret-file", scratch_path("secret"));
    if (membership == HOSTED)
        node_set(node, "link", "tcp");
    node_set_all(node, cluster.node_settings);
    node_set_all(node, settings);
    return node;
}

static struct proxy *proxy_of(struct node *node) {
    if (!node->proxy)
        node->proxy = proxy_create();
    return node->proxy;
}

static void tell_members(const struct node *node) {
    struct flowring_member members[NODES_MAX];
    size_t count = 0;
    /* No two nodes hear the list in the same order, which must not matter. */
    for (size_t i = 0; i < cluster.node_count; i++) {
        struct node *member = &cluster.nodes[((size_t)(node - cluster.nodes) + i) % cluster.node_count];
        if (member->listed)
            members[count++] = (struct flowring_member){
                sizeof *members,   member->id,    "127.0.0.1",  proxy_port(proxy_of(member)),
                member->send_only, member->state, &member->plan};
    }
    struct flowring_error error;
    enum flowring_status status = flowring_set_members(node->handle, members, count, &error);
    CHECK(status == FLOWRING_OK || (status == FLOWRING_TAKEN_OVER && node->plan.incarnation != 0), "%s",
          error.message);
}

enum flowring_status node_try_open(struct node *node, struct flowring_error *error) {
    const struct flowring_host host = {sizeof host, node->membership == HOSTED, node->provider, node->recover,
                                       node};
    if (node->recover != NULL)
        return flowring_open_with(node->settings, &host, &node->handle, error);
    if (node->membership == HOSTED)
        return flowring_open_hosted(node->settings, node->provider, &node->handle, error);
    return flowring_open(node->settings, &node->handle, error);
}

void node_start(struct node *node) {
    struct flowring_error error;
    CHECK(node_try_open(node, &error) == FLOWRING_OK, "open %s: %s", node->id, error.message);
    node->queue = node_queue(node, "events", cluster.queue_settings);
    node->session = node_session(node);
    if (node->membership == HOSTED)
        proxy_lead_to(proxy_of(node), node_status(node).balance_port);
    if (node->listed && cluster.announced)
        tell_members(node);
}

void node_stop(struct node *node) {
    if (node->proxy)
        proxy_lead_to(node->proxy, 0);
    while (node->session_count > 0)
        flowring_session_destroy(node->sessions[--node->session_count]);
    flowring_close(node->handle);
    node->handle = NULL;
    node->queue = NULL;
    node->session = NULL;
    if (node->proxy)
        proxy_cut(node->proxy);
}

void node_restart(struct node *node) {
    node_stop(node);
    node_start(node);
}

static struct node *started(struct node *node) {
    node_start(node);
    return node;
}

struct node *start_alone(const struct flowring_setting *settings) {
    return started(node_define(scratch_text("alone-%zu", cluster.node_count), ALONE, settings));
}

struct node *start_local(const char *id, const struct flowring_setting *settings) {
    return started(node_define(id, LOCAL, settings));
}

struct node *start_hosted(const char *id, const struct flowring_setting *settings) {
    return started(node_define(id, HOSTED, settings));
}

struct node *start_sender(const char *id, const struct flowring_setting *settings) {
    struct node *node = node_define(id, HOSTED, settings);
    node_set(node, "send-only", "true");
    return started(node);
}

struct flowring_queue *node_queue(struct node *node, const char *name,
                                  const struct flowring_setting *settings) {
    /* Tests take from one node after another, and however slowly they do, the others have not stalled. */
    struct flowring_setting all[SETTINGS_MAX] = {{"stall-timeout", "never"}};
    for (; settings && settings->name; settings++)
        settings_add(all, settings->name, settings->value);

    struct flowring_queue *queue = NULL;
    struct flowring_error error;
    CHECK(flowring_queue_open(node->handle, name, all, &queue, &error) == FLOWRING_OK, "%s", error.message);
    return queue;
}

struct flowring_queue *local_queue(struct node *node, const char *name) {
    return node_queue(node, name, SETTINGS({"strategy", "local"}));
}

struct flowring_session *node_session(struct node *node) {
    struct flowring_session *session = NULL;
    struct flowring_error error;
    CHECK(node->session_count < SESSIONS_MAX, "too many sessions");
    CHECK(flowring_session_create(node->handle, &session, &error) == FLOWRING_OK, "%s", error.message);
    return node->sessions[node->session_count++] = session;
}

struct flowring_node_status node_status(const struct node *node) {
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_error error;
    CHECK(flowring_node_status_get(node->handle, &status, &error) == FLOWRING_OK, "%s", error.message);
    return status;
}

struct flowring_queue_status queue_status(struct flowring_queue *queue) {
    struct flowring_queue_status status = {.size = sizeof status};
    flowring_queue_status_get(queue, &status);
    return status;
}

uint64_t node_counter(const struct node *node, const char *name) {
    struct flowring_counter counter = {.size = sizeof counter};
    for (size_t i = 0; flowring_counter_at(node->handle, i, &counter); i++)
        if (strcmp(counter.name, name) == 0)
            return counter.value;
    fail_at(__FILE__, __LINE__, "there is no counter %s", name);
}

struct flowring_member_status view_of(const struct node *node, const struct node *member) {
    struct flowring_member_status status = {.size = sizeof status};
    for (size_t i = 0; flowring_member_status_at(node->handle, i, &status); i++)
        if (strcmp(status.id, member->id) == 0)
            return status;
    return (struct flowring_member_status){.state = FLOWRING_REMOVED};
}

struct flowring_share_status share_of(const struct node *node, const struct node *member, const char *queue) {
    struct flowring_share_status status = {.size = sizeof status};
    for (size_t i = 0; flowring_share_status_at(node->handle, member->id, i, &status); i++)
        if (strcmp(status.queue, queue) == 0)
            return status;
    return (struct flowring_share_status){.size = sizeof status};
}

bool node_reaches(const struct node *node, const struct node *peer) {
    struct flowring_member_status status = view_of(node, peer);
    return status.reachable && status.state == FLOWRING_CONNECTED;
}

static struct node *agreed_leader(enum flowring_role role) {
    struct node *leader = NULL;
    char id[FLOWRING_NAME_BYTES_MAX + 1] = "";
    for (size_t i = 0; cluster_node(i); i++) {
        if (!cluster_node(i)->handle)
            continue;
        struct flowring_node_status status = node_status(cluster_node(i));
        const char *named = role == FLOWRING_PRIMARY ? status.primary_id : status.coordinator_id;
        if (role == FLOWRING_PRIMARY ? status.primary : status.coordinator) {
            cr_assert_null(leader, "two nodes hold one role");
            leader = cluster_node(i);
        }
        if (!*named || (*id && strcmp(id, named) != 0))
            return NULL;
        memcpy(id, named, sizeof id);
    }
    return leader && strcmp(leader->id, id) == 0 ? leader : NULL;
}

struct node *await_leader(enum flowring_role role) {
    struct node *leader;
    EVENTUALLY((leader = agreed_leader(role)) != NULL);
    return leader;
}

const char *await_event(const struct node *node, enum flowring_event_kind kind) {
    struct flowring_event event = {.size = sizeof event};
    do
        MUST(flowring_event_next(node->handle, &event, PATIENCE_MS));
    while (event.kind != kind);
    return scratch_text("%s", event.message);
}

void cluster_announce(void) {
    cluster.announced = true;
    for (size_t i = 0; i < cluster.node_count; i++)
        if (cluster.nodes[i].listed && cluster.nodes[i].handle)
            tell_members(&cluster.nodes[i]);
}

static bool takes_part(const struct node *node) {
    return node->handle && (node->listed || node->membership == LOCAL || node->membership == REMOTE);
}

void cluster_form(void) {
    cluster_announce();
    const struct node *end = cluster.nodes + cluster.node_count;
    for (const struct node *node = cluster.nodes; node < end; node++)
        for (const struct node *peer = cluster.nodes; peer < end; peer++)
            if (takes_part(node) && takes_part(peer) && !peer->send_only)
                EVENTUALLY(node_reaches(node, peer));
}

void cluster_remove(struct node *node) {
    node->listed = false;
    cluster_announce();
}

struct node *cluster_node(size_t index) {
    return index < cluster.node_count ? &cluster.nodes[index] : NULL;
}

void cluster_stop(void) {
    for (size_t i = 0; i < cluster.node_count; i++)
        node_stop(&cluster.nodes[i]);
    for (size_t i = 0; i < cluster.node_count; i++)
        proxy_destroy(cluster.nodes[i].proxy);
    memset(&cluster, 0, sizeof cluster);
}
