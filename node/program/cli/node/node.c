#include "node/program/cli/commands.h"

#include "node/program/admin/api.h"
#include "node/program/admin/ensemble_monitor.h"
#include "node/program/admin/server.h"
#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/cli/node/embedded.h"
#include "node/program/cli/node/offload.h"
#include "node/program/cli/node/renewal.h"
#include "node/program/cli/node/seed.h"
#include "node/program/flow/snapshot.h"
#include "node/program/net/metadata.h"
#include "transport/base/threads.h"

#include <errno.h>
#include <linux/capability.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { REVIEW_INTERVAL_MS = 200, SECRET_FAULTS_PASSED_OVER = 5 };

/* Every start passes through reasons that clear by themselves. */
#define REPORT_DELAY_NS (2 * SECOND_NS)

struct join_report {
    char reason[sizeof(struct flowring_error)];
    uint64_t since_ns;
    bool is_logged;
};

/*
 * Takes the signals that stop a node, and ends the process if the stop cannot finish, as when a disk or a
 * mount hangs. That is no worse than a kill, which loses nothing.
 */
struct watchdog {
    int signals;
    int stop_fd;              /* Readable from the first signal on. */
    atomic_int signal_number; /* The one that came, or 0. */
    int end_fd;
    pthread_t thread;
    bool is_started;

    pthread_mutex_t lock;
    struct flowring_node *node;
};

struct service {
    const struct node_plan *plan;
    struct watchdog watchdog;
    int events; /* The node's. */
    struct flowring_node *node;
    char id[FLOWRING_NAME_BYTES_MAX + 1];
    struct network_config network;
    struct renewal renewal;
    struct site_server *site_server;
    struct admin *admin;
    unsigned secret_fault_count; /* Of reviews in a row that could not read it. */
    struct engine *engine;
    struct flow_snapshot processors;
    struct join_report join_report;
    struct seed seed;
    struct offload offload;
    struct embedded embedded;
    struct failure failure;
    bool was_taken_over;
};

static const char *setting(const struct service *service, const char *name) {
    return settings_get(&service->plan->arguments.node, name);
}

/* ---- The watchdog ---- */

/* An unfit node gets just over the grace of its processors. A fit one may be waiting for ZooKeeper. */
enum { UNFIT_STOP_TIMEOUT_S = 7, STOP_TIMEOUT_S = 45 };

static bool await_signal(struct watchdog *watchdog) {
    struct pollfd ready[] = {{.fd = watchdog->signals, .events = POLLIN},
                             {.fd = watchdog->end_fd, .events = POLLIN}};
    struct signalfd_siginfo caught;

    /* If the signals cannot be read, nothing could ever stop the node, so it stops now. */
    if (TEMP_FAILURE_RETRY(poll(ready, 2, -1)) > 0 && ready[1].revents != 0)
        return false;
    if (ready[0].revents == 0 || read(watchdog->signals, &caught, sizeof caught) != sizeof caught)
        caught.ssi_signo = SIGTERM;
    watchdog->signal_number = (int)caught.ssi_signo;
    (void)eventfd_write(watchdog->stop_fd, 1); /* One write cannot overflow it. */
    return true;
}

static void *watchdog_run(void *argument) {
    struct watchdog *watchdog = argument;
    struct pollfd end = {.fd = watchdog->end_fd, .events = POLLIN};
    struct flowring_error cause = {""};

    if (!await_signal(watchdog))
        return NULL;
    for (int waited_s = 0; waited_s < (cause.message[0] != '\0' ? UNFIT_STOP_TIMEOUT_S : STOP_TIMEOUT_S);
         waited_s++) {
        mutex_lock(&watchdog->lock);
        if (watchdog->node != NULL && flowring_health_check(watchdog->node, &cause) == FLOWRING_OK)
            cause.message[0] = '\0';
        mutex_unlock(&watchdog->lock);
        if (TEMP_FAILURE_RETRY(poll(&end, 1, 1000)) > 0)
            return NULL;
    }
    log_error("the node cannot stop cleanly, and ends as if it were killed: %s",
              cause.message[0] != '\0' ? cause.message : "something that it waits for hangs");
    _exit(EXIT_FAILURE);
}

/* Before any other thread starts, so that all inherit the mask. A blocked signal arrives even if it is
 * ignored. */
static bool watchdog_start(struct watchdog *watchdog, struct failure *failure) {
    struct sigaction hangup;
    sigset_t stops;

    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&stops, SIGHUP);
    watchdog->is_started = sigprocmask(SIG_BLOCK, &stops, NULL) == 0 &&
                           (watchdog->signals = signalfd(-1, &stops, SFD_CLOEXEC)) >= 0 &&
                           (watchdog->stop_fd = eventfd(0, EFD_CLOEXEC)) >= 0 &&
                           (watchdog->end_fd = eventfd(0, EFD_CLOEXEC)) >= 0 &&
                           (errno = pthread_create(&watchdog->thread, NULL, watchdog_run, watchdog)) == 0;
    return watchdog->is_started || fail_errno(failure, "cannot catch signals");
}

/* Lets it ask the node whether something hangs. Give NULL before closing that. */
static void watchdog_watch(struct watchdog *watchdog, struct flowring_node *node) {
    mutex_lock(&watchdog->lock);
    watchdog->node = node;
    mutex_unlock(&watchdog->lock);
}

static void watchdog_fini(struct watchdog *watchdog) {
    if (watchdog->is_started && eventfd_write(watchdog->end_fd, 1) == 0)
        pthread_join(watchdog->thread, NULL);
    close_fd(&watchdog->signals);
    close_fd(&watchdog->stop_fd);
    close_fd(&watchdog->end_fd);
}

/* ---- Starting ---- */

static bool check_secret(struct service *service) {
    char token[FLOWRING_TOKEN_SIZE];
    struct flowring_error error;

    return flowring_secret_token(setting(service, "secret-file"), token, &error) == FLOWRING_OK ||
           fail(&service->failure, "%s", error.message);
}

/* A node that joins and then fails stays on the list of members, and its keys wait for it. */
static bool check_ahead(struct service *service) {
    const struct node_plan *plan = service->plan;
    const struct listen_address web = plan_web_address(plan);

    if (!plan_load_network(plan, &service->network, &service->failure))
        return false;
    /* A missing secret would be made up, and fit no cluster. */
    if (plan->options.offload)
        return offload_check_store(setting(service, "data-dir"), &service->failure) && check_secret(service);
    return (plan->options.flow == NULL || seed_init(&service->seed, plan->options.flow, &service->failure)) &&
           address_check(web, &service->failure) &&
           (plan->ensemble.own == NULL || embedded_init(&service->embedded, plan, &service->failure));
}

static bool is_synced(const struct service *service) {
    return strcasestr(setting(service, "durability"), "sync") != NULL;
}

static enum flowring_status recover_stand_in(void *context, struct flowring_node *stand_in, const char *id) {
    const struct service *service = context;
    const struct engine_config config = {stand_in, id, setting(service, "data-dir"), is_synced(service),
                                         .hang_ns = 0};

    return engine_recover_stand_in(&config) ? FLOWRING_OK : FLOWRING_AGAIN;
}

static bool open_node(struct service *service) {
    const struct flowring_host host = {sizeof host, .recover = recover_stand_in, .context = service};
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_error error;
    const char *zookeeper = setting(service, "zookeeper");

    if (flowring_open_with(service->plan->arguments.node.items, &host, &service->node, &error) !=
            FLOWRING_OK ||
        flowring_node_status_get(service->node, &status, &error) != FLOWRING_OK)
        return fail(&service->failure, "%s", error.message);
    watchdog_watch(&service->watchdog, service->node);
    memcpy(service->id, status.id, sizeof service->id);
    log_info("flowring %s runs the node %s from %s, on %s with balance port %u and cluster port %u",
             flowring_version(), service->id, setting(service, "data-dir"), setting(service, "host"),
             status.balance_port, status.cluster_port);
    if (status.io_note[0] != '\0')
        log_warning("%s", status.io_note);
    else
        log_info("using %s", strcmp(status.io, "uring") == 0 ? "io_uring" : status.io);
    log_info("its cluster meets in %s%s", zookeeper != NULL ? "ZooKeeper at " : "",
             zookeeper != NULL ? zookeeper : setting(service, "cluster-dir"));
    return (service->events = flowring_event_fd(service->node)) >= 0 ||
           fail_errno(&service->failure, "cannot wait for the node's events");
}

static bool start_monitor(struct service *service) {
    struct quorum quorum;
    const struct host_port *own =
        ensemble_list(&service->plan->ensemble, setting(service, "zookeeper"), &quorum);

    return ensemble_monitor_start(&quorum, own, &service->failure);
}

static bool create_site_server(struct service *service) {
    struct site_server_config config = plan_site_server(service->plan);

    config.node = service->node;
    config.node_id = service->id;
    config.network = &service->network;
    return (service->site_server = site_server_create(&config)) != NULL ||
           fail(&service->failure, "out of memory");
}

/* A port on loopback is of use only to those who have the whole cluster on their machine. */
static void publish_web_address(const struct service *service, const char *scheme) {
    const char *host = service->plan->options.web_host;
    const char *node_host = setting(service, "host");

    if (host_is_wildcard(host))
        host = host_is_wildcard(node_host) || host_is_loopback(node_host) ||
                       setting(service, "advertise-host") != NULL
                   ? plan_site_server(service->plan).machine_host
                   : node_host;
    if (host_is_loopback(host) && !host_is_loopback(node_host))
        return;
    struct long_text url =
        text_format("%s://%s", scheme, host_port_format(host, admin_port(service->admin)).text);
    (void)metadata_publish(service->node, METADATA_WEB, url.text); /* Then the status has no link to it. */
}

static bool start_admin(struct service *service) {
    struct certificates *certificates = service->plan->serves_https ? service->network.certificates : NULL;
    const struct admin_config config = {service->node, &service->processors, plan_web_address(service->plan),
                                        certificates, site_server_web_guest(service->site_server)};

    if (!admin_start(&config, &service->admin, &service->failure))
        return false;
    site_server_set_web_port(service->site_server, admin_port(service->admin));
    const char *scheme = certificates != NULL ? "https" : "http";
    publish_web_address(service, scheme);
    log_info("administration is at %s://%s", scheme,
             host_port_format(config.address.host, admin_port(service->admin)).text);
    return true;
}

/* How long a processor may hang. The library allows a journal the same. */
static uint64_t hang_ns(const struct service *service) {
    uint64_t timeout_ns = 0;

    (void)flowring_parse_duration(setting(service, "session-timeout"), &timeout_ns,
                                  NULL); /* It has opened with it. */
    return MAX(timeout_ns, 2 * SECOND_NS);
}

static bool start_engine(struct service *service) {
    const struct engine_config config = {
        service->node,        service->id,       setting(service, "data-dir"), is_synced(service),
        &service->processors, &service->network, service->site_server,         hang_ns(service)};

    if (service->plan->options.offload)
        offload_init(&service->offload, service->node, service->id);
    return (service->engine = engine_create(&config)) != NULL || fail(&service->failure, "out of memory");
}

/* ---- Running ---- */

static enum log_level level_of(enum flowring_severity severity) {
    return severity == FLOWRING_SEVERITY_ERROR     ? LEVEL_ERROR
           : severity == FLOWRING_SEVERITY_WARNING ? LEVEL_WARNING
                                                   : LEVEL_INFO;
}

static void log_events(struct service *service) {
    struct flowring_event event = {.size = sizeof event};

    while (flowring_event_next(service->node, &event, 0) == FLOWRING_OK)
        if (event.kind != FLOWRING_EVENT_FAILED) /* A failure is logged as the command ends. */
            log_at(level_of(event.severity), "%s%s",
                   event.kind == FLOWRING_EVENT_BULLETIN ? "bulletin: " : "", event.message);
}

/* A file that is being copied over is empty for a moment, which is not worth a word. */
static void review_secret(struct service *service) {
    struct flowring_error error;

    if (flowring_secret_reload(service->node, &error) == FLOWRING_OK)
        service->secret_fault_count = 0;
    else if (service->secret_fault_count++ == SECRET_FAULTS_PASSED_OVER)
        flowring_bulletin_post(service->node,
                               text_format("this node keeps the secret that it had: %s", error.message).text);
}

/* Logs why the node is still not connected. No event says so, since nothing is changing. */
static void review_joining(struct service *service, const struct flowring_node_status *status) {
    struct join_report *report = &service->join_report;
    char reason[sizeof report->reason] = "";

    if (status->state == FLOWRING_CONNECTING || status->state == FLOWRING_DISCONNECTED) {
        struct flowring_member_status own;
        member_find(service->node, status->id, &own);
        snprintf(reason, sizeof reason, "%s", status->trouble[0] != '\0' ? status->trouble : own.note);
    }
    if (strcmp(reason, report->reason) != 0) {
        *report = (struct join_report){.since_ns = monotonic_ns()};
        memcpy(report->reason, reason, sizeof reason);
    }
    if (reason[0] == '\0' || report->is_logged || monotonic_ns() - report->since_ns < REPORT_DELAY_NS)
        return;
    log_warning("this node is still %s: %s", flowring_node_state_name(status->state), reason);
    report->is_logged = true;
}

/* Returns whether to go on, as does await_news(). */
static bool review(struct service *service) {
    struct flowring_node_status status = {.size = sizeof status};
    struct flowring_error error;
    bool offloads = service->plan->options.offload;

    log_events(service);
    log_review();
    enum flowring_status outcome = flowring_node_status_get(service->node, &status, &error);
    if ((service->was_taken_over = outcome == FLOWRING_TAKEN_OVER)) {
        log_warning("%s was out of touch, and has been taken over; it starts again, to rejoin empty",
                    service->id);
        return false;
    }
    if (outcome != FLOWRING_OK)
        return fail(&service->failure, "%s", error.message);
    if (status.state == FLOWRING_REMOVED) {
        if (offloads)
            return fail(&service->failure,
                        "%s was removed before its offload was seen to end; run this again", service->id);
        log_info("%s has been removed from the cluster, so it stops; started again, it would join anew",
                 service->id);
        return false;
    }
    review_secret(service);
    renewal_review(&service->renewal, service->plan, &service->network, service->node);
    engine_review(service->engine);
    if (!offloads)
        review_joining(service, &status);
    seed_review(&service->seed, service->node, &status);
    embedded_review(&service->embedded, service->node);
    ensemble_monitor_review(service->node);
    if (offloads && offload_review(&service->offload, &status, service->engine)) {
        log_info("%s is offloaded; to take it off the list of members, use flowring nodes remove",
                 service->id);
        return false;
    }
    return true;
}

static bool await_news(struct service *service) {
    struct pollfd ready[] = {{.fd = service->watchdog.stop_fd, .events = POLLIN},
                             {.fd = service->events, .events = POLLIN}};
    eventfd_t rings;

    if ((poll(ready, 2, REVIEW_INTERVAL_MS) < 0 && errno != EINTR) ||
        (ready[1].revents != 0 && eventfd_read(service->events, &rings) != 0))
        return fail_errno(&service->failure, "cannot wait for the node's events");
    if (ready[0].revents == 0)
        return true;
    log_info("stopping on SIG%s; the data stays in %s", sigabbrev_np(service->watchdog.signal_number),
             setting(service, "data-dir"));
    if (service->plan->options.offload)
        fail(&service->failure, "the offload of %s is not finished; the same command goes on with it",
             service->id);
    return false;
}

static void close_node(struct service *service) {
    engine_destroy(service->engine);
    if (service->node != NULL) {
        log_events(service);
        flowring_shutdown(service->node);
    }
    admin_stop(service->admin);
    site_server_destroy(service->site_server);
    request_fini(&service->offload.request);
    request_fini(&service->seed.request);
    watchdog_watch(&service->watchdog, NULL);
    flowring_close(service->node);
    service->engine = NULL;
    service->admin = NULL;
    service->site_server = NULL;
    service->node = service->seed.node = NULL;
}

/* Returns whether to open the node again. */
static bool run_node(struct service *service) {
    service->was_taken_over = false;
    if (create_site_server(service) && start_admin(service) && start_engine(service))
        while (review(service) && await_news(service))
            continue;
    if (service->was_taken_over)
        close_node(service);
    return service->was_taken_over && service->watchdog.signal_number == 0;
}

/* ZooKeeper goes last, so that the node can give up its roles instead of leaving them to expire. */
static void stop(struct service *service) {
    close_node(service);
    plan_unload_network(&service->network);
    snapshot_fini(&service->processors);
    seed_fini(&service->seed);
    embedded_fini(&service->embedded);
    watchdog_fini(&service->watchdog);
}

static int serve(const struct node_plan *plan) {
    struct service service = {
        .plan = plan,
        .watchdog = {.signals = -1, .stop_fd = -1, .end_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER},
        .processors.lock = PTHREAD_MUTEX_INITIALIZER};

    /* Opening locks the data directory, so a second node on it never gets to start ZooKeeper. */
    if (check_ahead(&service) && watchdog_start(&service.watchdog, &service.failure) && open_node(&service) &&
        embedded_start(&service.embedded, &service.failure) && start_monitor(&service))
        while (run_node(&service) && open_node(&service))
            continue;
    stop(&service);
    log_flush();
    if (has_failed(&service.failure)) {
        log_error("%s", service.failure.message);
        return EXIT_FAILURE;
    }
    log_info("stopped");
    return EXIT_SUCCESS;
}

int node_main(int argc, char **argv) {
    struct node_plan plan = {.syntax = &NODE_SYNTAX};
    int exit_status;

    /* The service's capability is for the node's own sources, and not for the programs that it starts. */
    (void)prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_LOWER, CAP_LEASE, 0, 0);
    if (plan_make(&plan, argc, argv, &exit_status)) {
        log_set_level(plan.options.log_level);
        plan_log_warnings(&plan);
        if (plan.options.print_config)
            plan_print(&plan);
        else
            exit_status = serve(&plan);
    }
    plan_free(&plan);
    return exit_status;
}
