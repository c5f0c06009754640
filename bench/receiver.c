#include "bench/receiver.h"

#include "bench/peer.h"
#include "bench/second_copy.h"
#include "bench/thread_times.h"
#include "bench/trial_dir.h"
#include "bench/wait.h"
#include "bench/work.h"
#include "node/program/base/json.h"
#include "transport/base/error.h"
#include "transport/base/threads.h"

struct receiver {
    struct trial_plan plan;
    void *state;
    struct receiver_tally tally;
    struct thread_meter meter;
    struct second_copy copy;
    atomic_bool stopped;
};

static bool send_samples(struct receiver_tally *tally, struct flowring_error *error) {
    if (tally->sample_count == 0)
        return true;
    json_t *samples = json_array();
    for (size_t index = 0; index < tally->sample_count; index++)
        samples = list_with(samples, count_to_json(tally->samples_ns[index]));
    tally->sample_count = 0;
    return control_send(tally->control, json_pack("{so}", "samples", samples), error);
}

bool tally_sample(struct receiver_tally *tally, uint64_t sent_ns, struct flowring_error *error) {
    uint64_t sample_ns = tally->echo ? sent_ns : monotonic_ns() - sent_ns;

    mutex_lock(&tally->lock);
    tally->samples_ns[tally->sample_count++] = sample_ns;
    bool due = tally->echo || tally->sample_count == COUNT_OF(tally->samples_ns);
    bool ok = !due || send_samples(tally, error);
    mutex_unlock(&tally->lock);
    return ok;
}

static json_t *with_costs(json_t *totals, struct receiver *receiver) {
    const struct bench_peer *peer = receiver->plan.peer;
    struct thread_times threads = thread_meter_read(&receiver->meter, (struct thread_time){0});

    if (peer->receiver_counters != NULL)
        totals = object_with(totals, "lock_held_ns",
                             count_to_json(peer->receiver_counters(receiver->state).lock_held_ns));
    return object_with(totals, "threads", thread_times_to_json(&threads));
}

/* Sends the totals, after the samples of every flowfile that they count. */
static bool report_totals(struct receiver *receiver, bool wants_costs, struct flowring_error *error) {
    struct receiver_tally *tally = &receiver->tally;
    json_int_t flowfiles = (json_int_t)tally->flowfiles;
    json_int_t bytes = (json_int_t)tally->bytes;
    json_int_t cpu_ns = (json_int_t)clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    json_t *totals = json_pack("{sIsIsIsi}", "flowfiles", flowfiles, "bytes", bytes, "cpu_ns", cpu_ns,
                               "copy_stage", (int)receiver->copy.stage);

    if (wants_costs)
        totals = with_costs(totals, receiver);
    mutex_lock(&tally->lock);
    bool ok = send_samples(tally, error) && control_send(tally->control, json_incref(totals), error);
    mutex_unlock(&tally->lock);
    json_decref(totals);
    return ok;
}

/* The plan borrows the request's strings. */
static bool read_request(struct receiver *receiver, json_t *request, struct flowring_error *error) {
    struct trial_plan *plan = &receiver->plan;

    if (!work_from_json(plan, json_object_get(request, "work"), error))
        return false;
    settings_set(&plan->node, "id", text_field(request, "id"));
    receiver->tally.echo = json_is_true(json_object_get(request, "echo"));
    if (receiver->tally.echo)
        trial_dir_warn_if_in_memory(plan->work_dir, settings_get(&plan->node, "durability"));
    return true;
}

static void *consume(void *argument) {
    struct receiver *receiver = argument;
    struct flowring_error error;

    while (!receiver->stopped) {
        if (!receiver->plan.peer->receive(receiver->state, &receiver->tally, &error) && !receiver->stopped) {
            mutex_lock(&receiver->tally.lock);
            control_send_error(receiver->tally.control, &error);
            mutex_unlock(&receiver->tally.lock);
            break;
        }
    }
    return NULL;
}

static bool answer(struct receiver *receiver, const json_t *request, struct flowring_error *error) {
    const json_t *order = json_object_get(request, "ring");

    if (order != NULL)
        return second_copy_obey(&receiver->copy, order, error);
    return second_copy_check(&receiver->copy, error) &&
           report_totals(receiver, json_is_true(json_object_get(request, "costs")), error);
}

static bool answer_until_hung_up(struct receiver *receiver, struct control *control,
                                 struct flowring_error *error) {
    pthread_t consumer;
    json_t *request;

    int cause = thread_spawn(&consumer, consume, receiver, "consumer");
    if (cause != 0)
        return FAIL(error, false, "cannot start a consumer: %s", strerror(cause));
    /* The sender is silent while its links come up, which may take a whole timeout. */
    while (control_receive(control, 2 * STALL_TIMEOUT_NS, &request, error)) {
        bool answered = answer(receiver, request, error);
        json_decref(request);
        if (!answered)
            break;
    }
    receiver->stopped = true;
    if (receiver->copy.node != NULL)
        flowring_shutdown(receiver->copy.node); /* A commit may be waiting for a buddy that has gone. */
    pthread_join(consumer, NULL);
    thread_meter_fini(&receiver->meter);
    return control->ended;
}

static bool open_and_answer(struct receiver *receiver, struct control *control,
                            struct flowring_error *error) {
    const struct bench_peer *peer = receiver->plan.peer;
    uint16_t port;

    receiver->state = calloc(1, peer->receiver_size);
    if (receiver->state == NULL)
        return FAIL(error, false, "out of memory");
    bool ok = peer->receiver_open(receiver->state, &receiver->plan, &port, error);
    if (ok && plan_has_two_copies(&receiver->plan))
        receiver->copy.node = peer->receiver_node(receiver->state);
    ok = ok && control_send(control, json_pack("{si}", "port", port), error) &&
         answer_until_hung_up(receiver, control, error);
    peer->receiver_close(receiver->state);
    free(receiver->state);
    return ok;
}

bool receiver_run(struct control *control, const struct trial_plan *own, struct flowring_error *error) {
    struct receiver receiver = {.plan = *own,
                                .tally = {.lock = PTHREAD_MUTEX_INITIALIZER, .control = control}};
    json_t *request;

    if (!control_receive(control, 2 * STALL_TIMEOUT_NS, &request, error))
        return control->ended;
    bool ok = read_request(&receiver, request, error) && open_and_answer(&receiver, control, error);
    json_decref(request);
    if (!ok)
        control_send_error(control, error);
    return ok;
}
