#include "bench/steered.h"

#include "bench/report.h"
#include "bench/wait.h"
#include "bench/work.h"
#include "node/program/base/json.h"
#include "transport/base/error.h"

#include <errno.h>
#include <signal.h>

enum { STOP_GRACE_MS = 30000 };

static json_t *failure(const char *text) {
    return json_pack("{so}", "failure", text_to_json(text));
}

/* The trial runs in a child, so that the server can hear its caller meanwhile. SIGTERM ends it tidily. */
static int run_trial(int channel, void *plan) {
    struct control parent = {.fd = channel};
    struct trial_outcome outcome;
    struct flowring_error error;

    interrupts_hold();
    json_t *verdict = trial_run(plan, &outcome, &error)
                          ? json_pack("{so}", "report", report_json(plan, &outcome))
                          : failure(error.message);
    return control_send(&parent, verdict, NULL) ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Answers the caller until the child has a verdict, and gives that. */
static bool await_verdict(struct control *caller, struct child *child, json_t **verdict,
                          struct flowring_error *error) {
    struct control channel = {.fd = child->channel};
    json_t *question;

    while (control_receive(caller, STALL_TIMEOUT_NS, &question, error)) {
        json_decref(question);
        if (!control_try_receive(&channel, verdict, NULL)) {
            *verdict =
                failure(text_format("the sender %s", child_fate(child_stop(child, STOP_GRACE_MS)).text).text);
            return true;
        }
        if (*verdict != NULL)
            return true;
        if (!control_send(caller, json_object(), error))
            break;
    }
    return false;
}

static bool send_to(struct control *caller, const struct trial_plan *work, const json_t *order,
                    struct flowring_error *error) {
    struct host_port destination = {.port = (uint16_t)count_field(order, "port")};
    struct trial_plan plan = *work;
    struct child child;
    json_t *verdict;

    snprintf(destination.host, sizeof destination.host, "%s", text_field(order, "host"));
    plan.servers = &destination;
    plan.receiver_count = 1;
    complain("sending to %s", host_port_format(destination.host, destination.port).text);
    if (!child_start(&child, run_trial, &plan))
        return FAIL(error, false, "cannot start a sender: %s", strerror(errno));
    bool has_verdict = await_verdict(caller, &child, &verdict, error);
    bool is_ending = has_verdict || kill(child.pid, SIGTERM) == 0;
    child_stop(&child, is_ending ? STOP_GRACE_MS : 0);
    return has_verdict && control_send(caller, verdict, error);
}

static bool follow_orders(struct control *caller, const struct trial_plan *plan,
                          struct flowring_error *error) {
    bool ok = control_send(caller, json_object(), error);
    json_t *order;

    while (ok && control_receive(caller, STALL_TIMEOUT_NS, &order, error)) {
        ok = send_to(caller, plan, order, error);
        json_decref(order);
    }
    return caller->ended;
}

/* The corpus borrows the request's strings. */
static bool receive_corpus(struct control *caller, const json_t *request, struct corpus *corpus,
                           struct flowring_error *error) {
    uint64_t size = count_field(request, "corpus_bytes");

    if (size == 0 || size > CORPUS_BYTES_MAX)
        return FAIL(error, false, "a corpus must have from 1 B to %s", format_bytes(CORPUS_BYTES_MAX).text);
    *corpus = (struct corpus){.bytes = malloc(size), .size = size, .origin = text_field(request, "corpus")};
    if (corpus->bytes == NULL)
        return FAIL(error, false, "out of memory for the corpus");
    return control_receive_bytes(caller, corpus->bytes, size, error);
}

bool steered_run(struct control *caller, const struct trial_plan *own, struct flowring_error *error) {
    struct trial_plan plan = *own;
    struct corpus corpus = {0};
    json_t *request;

    if (!control_receive(caller, STALL_TIMEOUT_NS, &request, error))
        return caller->ended;
    plan.corpus = &corpus;
    plan.intervals = (struct interval_watcher){0};
    bool ok = receive_corpus(caller, request, &corpus, error) &&
              work_from_json(&plan, json_object_get(request, "work"), error);
    if (ok)
        trial_dir_warn_if_in_memory(plan.work_dir, settings_get(&plan.node, "durability"));
    ok = ok && follow_orders(caller, &plan, error);
    if (!ok)
        control_send_error(caller, error);
    corpus_fini(&corpus);
    json_decref(request);
    return ok;
}
