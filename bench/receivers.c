#include "bench/receivers.h"

#include "bench/handshake.h"
#include "bench/wait.h"
#include "bench/work.h"
#include "node/program/base/json.h"
#include "transport/base/error.h"

#include <errno.h>

enum { STOP_GRACE_MS = 30000 };

/* Puts the receiver's name in front of the message, and returns false. */
static bool blame(struct receiver_set *receivers, size_t index, struct flowring_error *error) {
    struct receiver_handle *entry = &receivers->entries[index];
    const struct receiver_address *destination = &receivers->destinations[index];

    if (receivers->plan->servers != NULL)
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
    struct trial_plan plan;
    struct trial_dir *dir;
    const char *id;
    unsigned port;
};

static int run_child(int channel, void *argument) {
    struct child_context *context = argument;
    struct control control = {.fd = channel};
    struct flowring_error error;
    struct long_text port = text_format("%u", context->port);

    settings_set(&context->plan.node, "balance-port", port.text);
    trial_dir_set_data_dir(context->dir, context->id, &context->plan.node);
    return receiver_run(&control, &context->plan, &error) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool start_child(struct receiver_set *receivers, size_t index, struct trial_dir *dir,
                        struct flowring_error *error) {
    struct receiver_handle *entry = &receivers->entries[index];
    struct receiver_address *destination = &receivers->destinations[index];
    const struct trial_plan *plan = receivers->plan;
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

static bool dial_server(struct receiver_set *receivers, size_t index, struct flowring_error *error) {
    const struct trial_plan *plan = receivers->plan;

    receivers->destinations[index].address = plan->servers[index];
    return handshake_dial(&receivers->entries[index].control, &plan->servers[index], ROLE_RECEIVE,
                          settings_get(&plan->node, "secret-file"), error);
}

static json_t *opening_request(const struct trial_plan *plan, const char *id) {
    return json_pack("{ss sb so}", "id", id, "echo", plan->servers != NULL, "work", work_to_json(plan));
}

static bool await_port(struct receiver_set *receivers, size_t index, struct flowring_error *error) {
    json_t *answer;

    if (!control_receive(&receivers->entries[index].control, STALL_TIMEOUT_NS, &answer, error))
        return false;
    /* A server keeps the address that was dialled, since its port may be a forwarded one. */
    if (receivers->plan->servers == NULL)
        receivers->destinations[index].address.port =
            (uint16_t)json_integer_value(json_object_get(answer, "port"));
    json_decref(answer);
    return true;
}

bool receivers_open(struct receiver_set *receivers, const struct trial_plan *plan, struct trial_dir *dir,
                    struct histogram *latency_ns, struct flowring_error *error) {
    receivers->plan = plan;
    receivers->latency_ns = latency_ns;
    while (receivers->count < plan->receiver_count) {
        size_t index = receivers->count++;
        struct control *control = &receivers->entries[index].control;
        char *id = receivers->destinations[index].id;
        control->fd = -1;
        snprintf(id, sizeof receivers->destinations[index].id, "receiver-%zu", index + 1);
        bool connected = plan->servers != NULL ? dial_server(receivers, index, error)
                                               : start_child(receivers, index, dir, error);
        if (!connected || !control_send(control, opening_request(plan, id), error))
            return blame(receivers, index, error);
    }
    for (size_t index = 0; index < receivers->count; index++)
        if (!await_port(receivers, index, error))
            return blame(receivers, index, error);
    return true;
}

bool receivers_order(struct receiver_set *receivers, size_t index, json_t *order,
                     struct flowring_error *error) {
    return control_send(&receivers->entries[index].control, json_pack("{so}", "ring", order), error) ||
           blame(receivers, index, error);
}

/* A server hangs up once it listens again, so the next trial can follow at once. */
static void close_servers(struct receiver_set *receivers, uint64_t deadline_ns) {
    for (size_t index = 0; index < receivers->count; index++)
        control_hang_up(&receivers->entries[index].control, deadline_ns);
}

bool receivers_close(struct receiver_set *receivers, bool gently, struct flowring_error *error) {
    bool ended_well = true;

    if (receivers->count > 0 && receivers->plan->servers != NULL) {
        close_servers(receivers, monotonic_ns() + (gently ? STALL_TIMEOUT_NS : SECOND_NS));
        return true;
    }
    for (size_t index = 0; index < receivers->count; index++)
        child_ask_to_stop(&receivers->entries[index].child);
    for (size_t index = 0; index < receivers->count; index++) {
        int wait_status = child_stop(&receivers->entries[index].child, gently ? STOP_GRACE_MS : 0);
        if (wait_status != 0 && gently)
            ended_well =
                FAIL(error, false, "%s %s", receivers->destinations[index].id, child_fate(wait_status).text);
    }
    return ended_well;
}

/* ---- Listening ---------------------------------------------------------------------------------- */

static bool absorb(struct receiver_set *receivers, struct receiver_handle *entry, json_t *message,
                   struct flowring_error *error) {
    json_t *samples = json_object_get(message, "samples");
    json_int_t flowfiles, bytes, cpu_ns;

    if (samples != NULL) {
        for (size_t index = 0; index < json_array_size(samples); index++) {
            uint64_t sample_ns = (uint64_t)json_integer_value(json_array_get(samples, index));
            histogram_add(receivers->latency_ns,
                          receivers->plan->servers != NULL ? monotonic_ns() - sample_ns : sample_ns);
        }
        return true;
    }
    if (json_unpack(message, "{sI sI sI}", "flowfiles", &flowfiles, "bytes", &bytes, "cpu_ns", &cpu_ns) != 0)
        return FAIL(error, false, "its report is malformed");
    entry->totals = (struct received_totals){(uint64_t)flowfiles, (uint64_t)bytes, (uint64_t)cpu_ns,
                                             count_field(message, "lock_held_ns")};
    thread_times_add_json(&receivers->threads, json_object_get(message, "threads"));
    entry->copy_stage = (enum copy_stage)MIN(count_field(message, "copy_stage"), COPY_WHOLE);
    entry->owes_answer = false;
    return true;
}

static bool absorb_all(struct receiver_set *receivers, struct receiver_handle *entry,
                       struct flowring_error *error) {
    json_t *message;

    while (control_try_receive(&entry->control, &message, error)) {
        if (message == NULL)
            return true;
        bool absorbed = absorb(receivers, entry, message, error);
        json_decref(message);
        if (!absorbed)
            break;
    }
    return false;
}

/* It watches every receiver at once, since an echo that waited its turn would count as latency. */
static bool listen_once(struct receiver_set *receivers, uint64_t deadline_ns, struct flowring_error *error) {
    struct pollfd fds[RECEIVERS_MAX];

    for (size_t index = 0; index < receivers->count; index++)
        fds[index] = (struct pollfd){.fd = receivers->entries[index].control.fd, .events = POLLIN};
    if (!poll_until(fds, receivers->count, deadline_ns, error))
        return false;
    for (size_t index = 0; index < receivers->count; index++)
        if (fds[index].revents != 0 && !absorb_all(receivers, &receivers->entries[index], error))
            return blame(receivers, index, error);
    return true;
}

bool receivers_listen(struct receiver_set *receivers, uint64_t deadline_ns, struct flowring_error *error) {
    while (monotonic_ns() < deadline_ns)
        if (!listen_once(receivers, deadline_ns, error))
            return false;
    return true;
}

static bool check_sender_copy(struct receiver_set *receivers, struct flowring_error *error) {
    return second_copy_check(&receivers->sender_copy, error) ||
           FAIL(error, false, "%s: %s", SENDER_ID, error->message);
}

static bool ask_all(struct receiver_set *receivers, bool wants_costs, uint64_t *flowfiles,
                    struct flowring_error *error) {
    uint64_t deadline_ns = monotonic_ns() + STALL_TIMEOUT_NS;

    /* A request that cannot be sent is left to the listening below, which finds out why. */
    for (size_t index = 0; index < receivers->count; index++) {
        receivers->entries[index].owes_answer = true;
        control_send(&receivers->entries[index].control, json_pack("{sb}", "costs", wants_costs), error);
    }
    *flowfiles = 0;
    for (size_t index = 0; index < receivers->count; index++) {
        while (receivers->entries[index].owes_answer) {
            if (monotonic_ns() >= deadline_ns) {
                error_write(error, "it did not answer for %s", format_duration(STALL_TIMEOUT_NS).text);
                return blame(receivers, index, error);
            }
            uint64_t check_ns = monotonic_ns() + TICK_NS;
            if (!listen_once(receivers, check_ns, error) ||
                (monotonic_ns() >= check_ns && !check_sender_copy(receivers, error)))
                return false;
        }
        *flowfiles += receivers->entries[index].totals.flowfiles;
    }
    return check_sender_copy(receivers, error);
}

bool receivers_count(struct receiver_set *receivers, uint64_t *flowfiles, struct flowring_error *error) {
    return ask_all(receivers, false, flowfiles, error);
}

bool receivers_count_costs(struct receiver_set *receivers, uint64_t *flowfiles,
                           struct flowring_error *error) {
    receivers->threads = (struct thread_times){0};
    return ask_all(receivers, true, flowfiles, error);
}
