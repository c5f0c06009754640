/*
 * The thread that stands for the roles, and keeps the roster with the provider. It works under the
 * membership's lock alone, so that a node whose disk hangs can still give up its role.
 */
#include "node/library/core/membership.h"
#include "transport/io/linux.h"

#include <inttypes.h>

#define OBSERVE_RETRY_NS SECOND_NS

/* Connecting takes a moment, and so does moving to another server. Neither is worth a bulletin. */
#define TROUBLE_GRACE_NS (2 * SECOND_NS)
#define COMPLAINT_PAUSE_NS (10 * SECOND_NS)

struct observer {
    struct membership *membership;
    struct candidacy candidacy; /* As of the last look at the election. */
    uint64_t observe_ns;        /* When to look at the election again. */
    uint64_t failing_ns;        /* Since when every look has failed, or 0. */
    struct flowring_error complaint;
    uint64_t complaint_ns; /* No bulletin about a different trouble before this. */
    uint64_t session_timeout_ns;
    struct secret_check secret_check;
};

/* ---- The provider, which takes one call at a time ---- */

static bool is_provider_free(const struct condition *condition) {
    const struct membership *membership = condition->subject;
    return !membership->provider_is_busy && (condition->number || !membership->election_wants_provider);
}

/* The election goes first, or a busy source could let the lease run out. */
static void take_provider(struct membership *membership, bool is_for_election) {
    struct condition condition = {is_provider_free, membership, is_for_election};
    membership->election_wants_provider |= is_for_election;
    while (!is_provider_free(&condition))
        monitor_sleep(&membership->monitor, condition, NEVER);
    membership->election_wants_provider = false;
    membership->provider_is_busy = true;
}

void election_run_call(struct membership *membership, struct provider_call *call) {
    monitor_lock(&membership->monitor);
    take_provider(membership, false);
    monitor_unlock(&membership->monitor);
    provider_call_run(call, &membership->node->election.state[FLOWRING_PRIMARY]);
    monitor_lock(&membership->monitor);
    membership->provider_is_busy = false;
    monitor_unlock(&membership->monitor);
}

/* ---- Roles ---- */

static struct candidacy candidacy_of(const struct membership *membership,
                                     const struct secret_check *secret_check) {
    const struct eligibility *eligibility = &membership->eligibility;
    uint64_t refused_epoch = membership->cluster.agent.refused_epoch;
    struct candidacy candidacy = {.address = membership->node->advertised,
                                  .keyring = &secret_check->keyring,
                                  .is_admitted = secret_check->is_checked && secret_check->admits};
    bool may_stand =
        secret_check->admits && !eligibility->has_failed && membership->runtime.failure == FLOWRING_OK;
    address_set_port(&candidacy.address, address_port(&membership->address));
    /* Even a disconnected node may coordinate, or nobody could tell such members to connect. */
    candidacy.stands[FLOWRING_COORDINATOR] = may_stand && eligibility->state != FLOWRING_REMOVED;
    candidacy.stands[FLOWRING_PRIMARY] =
        may_stand && eligibility->state == FLOWRING_CONNECTED && !eligibility->gives_way;
    /* A node that the coordinator refuses must not succeed it, or it would refuse all the others. */
    if (refused_epoch != 0 && refused_epoch == membership->view.leaders[FLOWRING_COORDINATOR].epoch)
        candidacy.stands[FLOWRING_COORDINATOR] = false;
    return candidacy;
}

static bool must_observe(const struct observer *observer) {
    struct candidacy candidacy = candidacy_of(observer->membership, &observer->secret_check);
    return observer->membership->is_alerted ||
           memcmp(candidacy.stands, observer->candidacy.stands, sizeof candidacy.stands) != 0 ||
           !keyring_equal(&observer->secret_check.keyring, &observer->membership->node->keyring);
}

static void note_trouble(struct observer *observer, uint64_t now_ns) {
    const struct flowring_error *trouble = &observer->membership->view.trouble;
    if (observer->failing_ns == 0)
        observer->failing_ns = now_ns;
    if (now_ns - observer->failing_ns < TROUBLE_GRACE_NS || now_ns < observer->complaint_ns ||
        strcmp(observer->complaint.message, trouble->message) == 0)
        return;
    observer->complaint = *trouble;
    observer->complaint_ns = now_ns + COMPLAINT_PAUSE_NS;
    RUNTIME_BULLETIN(&observer->membership->runtime, "%s", trouble->message);
}

static void note_contact(struct observer *observer, const struct election_news *news) {
    struct runtime *runtime = &observer->membership->runtime;
    if (observer->complaint.message[0] != '\0')
        RUNTIME_NOTICE(runtime, "this node takes part in the election again");
    observer->complaint.message[0] = '\0';
    observer->failing_ns = observer->complaint_ns = 0;

    if (news->session_timeout_ns == 0 ||
        news->session_timeout_ns / MILLISECOND_NS == observer->session_timeout_ns / MILLISECOND_NS)
        return;
    observer->session_timeout_ns = news->session_timeout_ns;
    RUNTIME_BULLETIN(runtime,
                     "ZooKeeper has made the session-timeout %" PRIu64
                     " ms; to have another, change the server's "
                     "tickTime, minSessionTimeout or maxSessionTimeout",
                     news->session_timeout_ns / MILLISECOND_NS);
}

static void note_other_secret(struct observer *observer) {
    const struct node_config *config = &observer->membership->node->config;
    error_write(
        &observer->membership->view.trouble,
        "the cluster has another secret, so this node neither joins nor stands for election; copy the "
        "cluster's to %s, or for a new cluster choose another %s",
        config->secret_file, config->zookeeper[0] != '\0' ? "zookeeper-root" : "cluster-dir");
    note_trouble(observer, linux_now_ns());
}

static void publish(struct membership *membership, const struct leader leaders[ROLE_COUNT],
                    uint64_t lease_end_ns) {
    struct election_view *view = &membership->view;
    bool has_changed = false;
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        if (view->leaders[role].epoch != leaders[role].epoch ||
            strcmp(view->leaders[role].id, leaders[role].id) != 0) {
            view->change_counts[role]++;
            has_changed = true;
        }
        view->leaders[role] = leaders[role];
    }
    cluster_hear_coordinator(&membership->cluster, &leaders[FLOWRING_COORDINATOR]);
    if (has_changed)
        runtime_wake(&membership->runtime);
    if (has_changed || lease_end_ns != view->lease_end_ns)
        membership_call_for_exchange(membership);
    view->lease_end_ns = lease_end_ns;
}

static void observe(struct observer *observer) {
    static const struct leader nobody[ROLE_COUNT];
    struct membership *membership = observer->membership;
    const struct election *election = &membership->node->election;
    struct election_news news = {.pause_ns = OBSERVE_RETRY_NS};
    struct flowring_error trouble = {""};

    take_provider(membership, true);
    secret_check_take_keyring(&observer->secret_check, &membership->node->keyring);
    observer->candidacy = candidacy_of(membership, &observer->secret_check);
    membership->is_alerted = false;
    uint64_t start_ns = linux_now_ns();
    monitor_unlock(&membership->monitor);
    enum flowring_status status = election->observe(election->context, &observer->candidacy, &news, &trouble);
    if (status == FLOWRING_OK)
        secret_check_review(&observer->secret_check, election, membership->node->config.id, start_ns, &news);
    monitor_lock(&membership->monitor);
    membership->provider_is_busy = false;

    observer->observe_ns = linux_now_ns() + news.pause_ns;
    membership->view.trouble = trouble;
    if (status == FLOWRING_IN_USE)
        runtime_fail(&membership->runtime, status, &trouble);
    else if (status != FLOWRING_OK)
        note_trouble(observer, linux_now_ns());
    else if (observer->secret_check.is_checked && !observer->secret_check.admits)
        note_other_secret(observer);
    else
        note_contact(observer, &news);
    publish(membership, status == FLOWRING_OK ? news.leaders : nobody,
            start_ns + MIN(news.lease_ns, NEVER - start_ns));
    membership->view.observed_ns = start_ns;
}

/* ---- The roster ---- */

static void run_task(struct membership *membership) {
    struct cluster_task task;
    take_provider(membership, true);
    if (task_start(&membership->cluster, AT_PROVIDER, &task)) {
        monitor_unlock(&membership->monitor);
        task_run(&task, &membership->node->election.state[FLOWRING_COORDINATOR], NULL);
        monitor_lock(&membership->monitor);
        task_finish(&membership->cluster, &task);
    }
    membership->provider_is_busy = false;
}

/* ---- The thread ---- */

static bool has_work(const struct condition *condition) {
    const struct observer *observer = condition->subject;
    return observer->membership->election_thread.must_stop || must_observe(observer) ||
           task_due(&observer->membership->cluster, AT_PROVIDER) != TASK_NONE;
}

static void *run(void *argument) {
    struct membership *membership = argument;
    struct observer observer = {.membership = membership,
                                .session_timeout_ns = membership->node->config.session_timeout_ns};

    monitor_lock(&membership->monitor);
    while (!membership->election_thread.must_stop) {
        bool is_last = membership->eligibility.has_failed || membership->runtime.failure != FLOWRING_OK;
        if (is_last || must_observe(&observer) || linux_now_ns() >= observer.observe_ns)
            observe(&observer);
        if (is_last)
            break;
        if (task_due(&membership->cluster, AT_PROVIDER) != TASK_NONE)
            run_task(membership);
        monitor_sleep(&membership->monitor, (struct condition){has_work, &observer, 0}, observer.observe_ns);
    }
    monitor_unlock(&membership->monitor);
    keyring_wipe(&observer.secret_check.keyring);
    return NULL;
}

enum flowring_status election_thread_start(struct membership *membership, struct flowring_error *error) {
    return thread_start(&membership->election_thread, run, membership, "flowring-elect", error);
}

void election_alert(void *context) {
    struct membership *membership = context;
    monitor_lock(&membership->monitor);
    membership->is_alerted = true;
    monitor_unlock(&membership->monitor);
}

void election_warn(void *context, const char *text) {
    struct membership *membership = context;
    monitor_lock(&membership->monitor);
    RUNTIME_BULLETIN(&membership->runtime, "%s", text);
    monitor_unlock(&membership->monitor);
}
