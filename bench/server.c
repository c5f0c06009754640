#include "bench/server.h"

#include "bench/handshake.h"
#include "bench/net.h"
#include "bench/receiver.h"
#include "bench/report.h"
#include "bench/steered.h"
#include "bench/trial_dir.h"
#include "bench/wait.h"
#include "node/program/base/files.h"
#include "node/program/base/json.h"
#include "transport/base/error.h"

#include <unistd.h>

enum { CALLERS_MAX = 128 };

/* One that has been greeted, and has yet to prove the secret. */
struct caller {
    struct control control; /* Its fd is -1 while the place is free. */
    struct host_port address;
    uint64_t due_ns;
};

struct server {
    const struct trial_plan *plan;
    struct handshake_key key;
    struct host_port address;
    int listener;
    struct caller callers[CALLERS_MAX]; /* All are heard at once, so that a silent one holds up nobody. */
};

/* ---- Callers ---- */

static void hang_up(struct caller *caller) {
    control_close(&caller->control);
    caller->due_ns = 0;
}

static void hang_up_on_others(struct server *server, const struct caller *kept) {
    for (struct caller *caller = server->callers; caller < server->callers + CALLERS_MAX; caller++)
        if (caller != kept)
            hang_up(caller);
}

static void turn_away(struct caller *caller, const char *why) {
    complain("turned %s away: %s", caller->address.host, why);
    hang_up(caller);
}

/* The new caller takes a free place, or else the oldest caller's. Returns false if accepting failed. */
static bool greet_newcomer(struct server *server) {
    struct caller *place = server->callers;
    struct flowring_error trouble;

    for (struct caller *caller = server->callers; caller < server->callers + CALLERS_MAX; caller++)
        if (caller->due_ns < place->due_ns)
            place = caller;
    if (place->control.fd >= 0)
        turn_away(place, "too many others are calling");
    place->control = (struct control){.fd = net_accept(server->listener, &place->address, &trouble)};
    if (place->control.fd < 0) {
        complain("%s", trouble.message);
        return false;
    }
    place->due_ns = monotonic_ns() + HANDSHAKE_TIMEOUT_NS;
    if (!handshake_greet(&place->control, &server->key, &trouble))
        turn_away(place, trouble.message);
    return true;
}

/* Whether it has now proved the secret. */
static bool admit(struct caller *caller) {
    struct flowring_error trouble;
    enum handshake_progress progress = handshake_continue(&caller->control, &trouble);

    if (progress == HANDSHAKE_DONE && control_send(&caller->control, json_object(), &trouble))
        return true;
    if (progress != HANDSHAKE_WAITING)
        turn_away(caller, trouble.message);
    else if (monotonic_ns() >= caller->due_ns)
        turn_away(caller, "it has not proved the secret in time");
    return false;
}

/* ---- Serving ---- */

static bool receive_trial(const struct server *server, struct control *control,
                          struct flowring_error *error) {
    struct trial_plan plan = *server->plan;
    struct trial_dir dir;
    struct long_text port = text_format("%u", server->address.port);

    if (!trial_dir_create(&dir, plan.work_dir, error)) {
        control_send_error(control, error);
        return false;
    }
    settings_set(&plan.node, "balance-port", port.text);
    trial_dir_set_data_dir(&dir, "receiver", &plan.node);
    bool served = receiver_run(control, &plan, error);
    trial_dir_remove(&dir);
    return served;
}

static bool play_role(const struct server *server, struct caller *caller, struct flowring_error *error) {
    json_t *request;

    if (!control_receive(&caller->control, STALL_TIMEOUT_NS, &request, error))
        return false;
    bool sends = strcmp(text_field(request, "role"), ROLE_SEND) == 0;
    json_decref(request);
    complain("%s %s", sends ? "steered by" : "receiving from", caller->address.host);
    return sends ? steered_run(&caller->control, server->plan, error)
                 : receive_trial(server, &caller->control, error);
}

/* A failed trial is only logged. False means that the server cannot go on. */
static bool serve_caller(struct server *server, struct caller *caller, struct flowring_error *error) {
    struct flowring_error trouble;

    hang_up_on_others(server, caller);
    close(server->listener);
    if (!play_role(server, caller, &trouble) && !interrupted())
        complain("the trial with %s failed: %s", caller->address.host, trouble.message);
    server->listener = net_listen(&server->address, error);
    if (server->listener >= 0 && !interrupted())
        complain("ready for the next sender");
    hang_up(caller);
    return server->listener >= 0;
}

static bool attend(struct server *server, struct flowring_error *error) {
    struct pollfd watched[CALLERS_MAX + 1] = {[CALLERS_MAX] = {.fd = server->listener, .events = POLLIN}};

    for (size_t index = 0; index < CALLERS_MAX; index++)
        watched[index] = (struct pollfd){.fd = server->callers[index].control.fd, .events = POLLIN};
    if (!poll_until(watched, CALLERS_MAX + 1, monotonic_ns() + SECOND_NS, error))
        return false;
    for (size_t index = 0; index < CALLERS_MAX; index++) {
        struct caller *caller = &server->callers[index];
        if (caller->control.fd >= 0 && (watched[index].revents != 0 || monotonic_ns() >= caller->due_ns) &&
            admit(caller))
            return serve_caller(server, caller, error);
    }
    return watched[CALLERS_MAX].revents == 0 || greet_newcomer(server) ||
           poll_until(NULL, 0, monotonic_ns() + SECOND_NS, error);
}

static bool announce(const struct host_port *address, bool json, struct flowring_error *error) {
    if (json)
        printf("{\"host\": \"%s\", \"port\": %u}\n", address->host, address->port);
    else
        printf("Listening on %s\n", host_port_format(address->host, address->port).text);
    return report_flush(error);
}

static bool listen_and_serve(struct server *server, bool json, struct flowring_error *error) {
    snprintf(server->address.host, sizeof server->address.host, "%s",
             settings_get(&server->plan->node, "host"));
    server->address.port = plan_balance_port(server->plan);
    server->listener = net_listen(&server->address, error);
    if (server->listener < 0)
        return FAIL(error, false, "%s; choose another --host or --balance-port", error->message);

    for (size_t index = 0; index < CALLERS_MAX; index++)
        server->callers[index].control.fd = -1;
    for (bool serving = announce(&server->address, json, error); serving;)
        serving = attend(server, error);
    hang_up_on_others(server, NULL);
    close_fd(&server->listener);
    return interrupted();
}

bool server_run(const struct trial_plan *plan, bool json, struct flowring_error *error) {
    static struct server server; /* It is too large for a stack. */

    server.plan = plan;
    bool served = handshake_key_init(&server.key, settings_get(&plan->node, "secret-file"), error) &&
                  listen_and_serve(&server, json, error);
    handshake_key_fini(&server.key);
    return served;
}
