#include "bench/receivers.h"

#include "bench/net.h"
#include "bench/receiver.h"
#include "bench/server.h"
#include "bench/wait.h"
#include "node/program/base/format.h"
#include "node/program/base/json.h"
#include "transport/base/error.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { STOP_GRACE_MS = 30000 };

/* Puts the receiver's name in front of the message, and returns false. */
static bool blame(struct roster *roster, size_t index, struct flowring_error *error) {
    struct roster_entry *entry = &roster->entries[index];
    const struct destination *destination = &roster->destinations[index];

    if (roster->plan->servers != NULL)
        return FAIL(error, false, "%s: %s",
                    host_port_format(destination->address.host, destination->address.port).text,
                    error->message);
    if (entry->control.ended)
        return FAIL(error, false, "%s %s", destination->id,
                    child_fate(child_stop(&entry->child, STOP_GRACE_MS)).text);
    return FAIL(error, false, "%s: %s", destination->id, error->message);
}

/* ---- Opening and closing ------------------------------------------------------------------------ */

struct child_context {
    struct plan plan;
    struct trial_dir *dir;
    const char *id;
    unsigned port;
};

static int run_child(int channel, void *argument) {
    struct child_context *context = argument;
    struct control control = {.fd = channel};
    struct flowring_error error;
    char port[16];

    snprintf(port, sizeof port, "%u", context->port);
    settings_set(&context->plan.node, "balance-port", port);
    trial_dir_set_data_dir(context->dir, context->id, &context->plan.node);
    return receiver_run(&control, &context->plan, &error) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool start_child(struct roster *roster, size_t index, struct trial_dir *dir,
                        struct flowring_error *error) {
    struct roster_entry *entry = &roster->entries[index];
    struct destination *destination = &roster->destinations[index];
    const struct plan *plan = roster->plan;
    const char *advertised = settings_get(&plan->node, "advertise-host");
    unsigned first_port = plan_balance_port(plan);
    struct child_context context = {*plan, dir, destination->id,
                                    first_port > 0 ? first_port + (unsigned)index : 0};

    snprintf(destination->address.host, sizeof destination->address.host, "%s",
             advertised != NULL ? advertised : settings_get(&plan->node, "host"));
    if (!child_start(&entry->child, run_child, &context))
        return FAIL(error, false, "cannot start it: %s", strerror(errno));
    entry->control.fd = entry->child.channel;
    return true;
}

static bool dial_server(struct roster *roster, size_t index, struct flowring_error *error) {
    const struct plan *plan = roster->plan;

    roster->destinations[index].address = plan->servers[index];
    return server_dial(&roster->entries[index].control, &plan->servers[index],
                       settings_get(&plan->node, "secret-file"), error);
}

static json_t *opening_request(const struct plan *plan, const char *id) {
    json_t *queue = json_object();

    for (const struct flowring_setting *setting = plan->queue.items; setting->name != NULL; setting++)
        queue = object_with(queue, setting->name, json_string(setting->value));
    return json_pack("{ss sI sI sb ss so}", "id", id, "size", (json_int_t)plan->size_bytes, "queues",
                     (json_int_t)plan->queue_count, "echo", plan->servers != NULL, "durability",
                     settings_get(&plan->node, "durability"), "queue", queue);
}

static bool await_port(struct roster *roster, size_t index, struct flowring_error *error) {
    json_t *answer;

    if (!control_receive(&roster->entries[index].control, PATIENCE_NS, &answer, error))
        return false;
    /* A server is dialled where it was found, which a forwarded port makes different from where it listens.
     */
    if (roster->plan->servers == NULL)
        roster->destinations[index].address.port =
            (uint16_t)json_integer_value(json_object_get(answer, "port"));
    json_decref(answer);
    return true;
}

bool roster_open(struct roster *roster, const struct plan *plan, struct trial_dir *dir,
                 struct histogram *latency_ns, struct flowring_error *error) {
    roster->plan = plan;
    roster->latency_ns = latency_ns;
    while (roster->count < plan->receiver_count) {
        size_t index = roster->count++;
        struct control *control = &roster->entries[index].control;
        char *id = roster->destinations[index].id;
        control->fd = -1;
        snprintf(id, sizeof roster->destinations[index].id, "receiver-%zu", index + 1);
        bool connected = plan->servers != NULL ? dial_server(roster, index, error)
                                               : start_child(roster, index, dir, error);
        if (!connected || !control_send(control, opening_request(plan, id), error))
            return blame(roster, index, error);
    }
    for (size_t index = 0; index < roster->count; index++)
        if (!await_port(roster, index, error))
            return blame(roster, index, error);
    return true;
}

/* The server hangs up once it listens again, so the next trial can follow at once. */
static void await_hang_up(struct control *control, uint64_t deadline_ns) {
    struct flowring_error ignored;
    json_t *message;

    for (uint64_t now; (now = monotonic_ns()) < deadline_ns &&
                       control_receive(control, deadline_ns - now, &message, &ignored);)
        json_decref(message);
}

static void close_servers(struct roster *roster, uint64_t deadline_ns) {
    for (size_t index = 0; index < roster->count; index++) {
        struct control *control = &roster->entries[index].control;
        if (control->fd < 0)
            continue;
        if (shutdown(control->fd, SHUT_WR) == 0)
            await_hang_up(control, deadline_ns);
        close(control->fd);
    }
}

bool roster_close(struct roster *roster, bool gently, struct flowring_error *error) {
    bool ended_well = true;

    if (roster->count > 0 && roster->plan->servers != NULL) {
        close_servers(roster, monotonic_ns() + (gently ? PATIENCE_NS : SECOND_NS));
        return true;
    }
    for (size_t index = 0; index < roster->count; index++)
        child_ask_to_stop(&roster->entries[index].child);
    for (size_t index = 0; index < roster->count; index++) {
        int wait_status = child_stop(&roster->entries[index].child, gently ? STOP_GRACE_MS : 0);
        if (wait_status != 0 && gently)
            ended_well =
                FAIL(error, false, "%s %s", roster->destinations[index].id, child_fate(wait_status).text);
    }
    return ended_well;
}

/* ---- Listening ---------------------------------------------------------------------------------- */

static bool absorb(struct roster *roster, struct roster_entry *entry, json_t *message,
                   struct flowring_error *error) {
    json_t *samples = json_object_get(message, "samples");
    json_int_t flowfiles, bytes, cpu_ns;

    if (samples != NULL) {
        for (size_t index = 0; index < json_array_size(samples); index++) {
            uint64_t sample_ns = (uint64_t)json_integer_value(json_array_get(samples, index));
            histogram_add(roster->latency_ns,
                          roster->plan->servers != NULL ? monotonic_ns() - sample_ns : sample_ns);
        }
        return true;
    }
    if (json_unpack(message, "{sI sI sI}", "flowfiles", &flowfiles, "bytes", &bytes, "cpu_ns", &cpu_ns) != 0)
        return FAIL(error, false, "its report is malformed");
    entry->totals = (struct totals){(uint64_t)flowfiles, (uint64_t)bytes, (uint64_t)cpu_ns};
    entry->owes_answer = false;
    return true;
}

static bool absorb_all(struct roster *roster, struct roster_entry *entry, struct flowring_error *error) {
    json_t *message;

    while (control_try_receive(&entry->control, &message, error)) {
        if (message == NULL)
            return true;
        bool absorbed = absorb(roster, entry, message, error);
        json_decref(message);
        if (!absorbed)
            break;
    }
    return false;
}

/* It watches every receiver at once, since an echo that waited its turn would count as latency. */
static bool listen_once(struct roster *roster, uint64_t deadline_ns, struct flowring_error *error) {
    struct pollfd fds[RECEIVERS_MAX];

    for (size_t index = 0; index < roster->count; index++)
        fds[index] = (struct pollfd){.fd = roster->entries[index].control.fd, .events = POLLIN};
    if (!poll_until(fds, roster->count, deadline_ns, error))
        return false;
    for (size_t index = 0; index < roster->count; index++)
        if (fds[index].revents != 0 && !absorb_all(roster, &roster->entries[index], error))
            return blame(roster, index, error);
    return true;
}

bool roster_listen(struct roster *roster, uint64_t deadline_ns, struct flowring_error *error) {
    while (monotonic_ns() < deadline_ns)
        if (!listen_once(roster, deadline_ns, error))
            return false;
    return true;
}

bool roster_count(struct roster *roster, uint64_t *flowfiles, struct flowring_error *error) {
    uint64_t deadline_ns = monotonic_ns() + PATIENCE_NS;

    /* A request that cannot be sent is left to the listening below, which finds out why. */
    for (size_t index = 0; index < roster->count; index++) {
        roster->entries[index].owes_answer = true;
        control_send(&roster->entries[index].control, json_object(), error);
    }
    *flowfiles = 0;
    for (size_t index = 0; index < roster->count; index++) {
        while (roster->entries[index].owes_answer) {
            if (monotonic_ns() >= deadline_ns) {
                error_write(error, "it did not answer for %s", format_duration(PATIENCE_NS).text);
                return blame(roster, index, error);
            }
            if (!listen_once(roster, deadline_ns, error))
                return false;
        }
        *flowfiles += roster->entries[index].totals.flowfiles;
    }
    return true;
}
