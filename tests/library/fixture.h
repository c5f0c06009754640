/*
 * The nodes of one test. Each comes with the queue "events" and a session. Hosted nodes are dialled
 * through a proxy of their own, whose port outlasts their restarts, and so keep to TCP unless they are told
 * otherwise.
 */
#pragma once

#include "tests/library/proxy.h"
#include "tests/support/scratch.h"

#include <flowring/flowring.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])
#define SETTINGS(...) ((const struct flowring_setting[]){__VA_ARGS__, {NULL, NULL}})

/* These fail the test from any thread or child, and show what the nodes have to say. */
#define CHECK(condition, ...) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))
#define ANSWERS(expected, call) check_status(expected, call, #call, __FILE__, __LINE__)
#define MUST(call) check_status(FLOWRING_OK, call, #call, __FILE__, __LINE__)

_Noreturn void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void check_status(enum flowring_status expected, enum flowring_status actual, const char *call,
                  const char *file, int line);

/* The size of the files that lie directly in it. */
size_t bytes_under(const char *directory);

/* Fails unless the message has that text in it. */
void assert_mentions(const char *message, const char *text);

enum { NODES_MAX = 8, SETTINGS_MAX = 24, SESSIONS_MAX = 16 };

enum membership {
    ALONE,  /* A cluster of one. */
    LOCAL,  /* Meets the others in a cluster directory. */
    REMOTE, /* Meets the others in ZooKeeper. */
    HOSTED, /* Hears of the others from the test. */
};

struct node {
    const char *id;
    const char *data_dir;
    enum membership membership;
    struct flowring_setting settings[SETTINGS_MAX];
    const struct flowring_provider *provider;
    flowring_recovery recover; /* Its context is this node. */
    struct proxy *proxy;
    bool send_only;
    enum flowring_node_state state; /* As hosted nodes are told it, */
    struct flowring_copy_plan plan; /* and this too. */
    bool listed;                    /* Among the members that hosted nodes are told of. */

    /* NULL while it is stopped. */
    struct flowring_node *handle;
    struct flowring_queue *queue;
    struct flowring_session *session;
    struct flowring_session *sessions[SESSIONS_MAX];
    size_t session_count;
};

/* Add to the settings of nodes that are defined, and of "events" queues that are opened, from now on. */
void every_node_has(const char *name, const char *value);
void every_queue_has(const char *name, const char *value);

/* Define a node and start it. A sender is hosted and send-only. */
struct node *start_alone(const struct flowring_setting *settings);
struct node *start_local(const char *id, const struct flowring_setting *settings);
struct node *start_hosted(const char *id, const struct flowring_setting *settings);
struct node *start_sender(const char *id, const struct flowring_setting *settings);

struct node *node_define(const char *id, enum membership membership, const struct flowring_setting *settings);
void node_set(struct node *node, const char *name, const char *value);
void node_start(struct node *node);
void node_stop(struct node *node);
void node_restart(struct node *node);

/* Only opens `handle`, for tests of a refusal. */
enum flowring_status node_try_open(struct node *node, struct flowring_error *error);

/* Another queue or session, which lasts until the node is stopped. */
struct flowring_queue *node_queue(struct node *node, const char *name,
                                  const struct flowring_setting *settings);
struct flowring_queue *local_queue(struct node *node, const char *name);
struct flowring_session *node_session(struct node *node);

struct flowring_node_status node_status(const struct node *node);
struct flowring_queue_status queue_status(struct flowring_queue *queue);
uint64_t node_counter(const struct node *node, const char *name);
bool node_reaches(const struct node *node, const struct node *peer);

/* What `node` knows of that member. Its id is empty if it knows of none. */
struct flowring_member_status view_of(const struct node *node, const struct node *member);

/* Likewise of its share of a queue. */
struct flowring_share_status share_of(const struct node *node, const struct node *member, const char *queue);

/* The running node that holds both the role and every running node's agreement. */
struct node *await_leader(enum flowring_role role);

/* Passes over other events, and returns the message of the next one of that kind. */
const char *await_event(const struct node *node, enum flowring_event_kind kind);

/* Tells the hosted nodes who the members are. One that starts later is told as it starts. */
void cluster_announce(void);

/* Announces, then waits until every running node reaches every running destination. */
void cluster_form(void);

void cluster_remove(struct node *node);

/* The defined nodes in order, then NULL. */
struct node *cluster_node(size_t index);

/* Stops and forgets every node. It is each suite's .fini. */
void cluster_stop(void);
