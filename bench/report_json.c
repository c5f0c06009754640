#include "bench/report.h"

#include "node/program/base/json.h"
#include "transport/base/error.h"

bool print_json_report(json_t *report, struct flowring_error *error) {
    bool printed =
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12)) == 0 &&
        putchar('\n') != EOF;

    json_decref(report);
    return printed || FAIL(error, false, "cannot print the report as JSON");
}

json_t *plan_json(const struct trial_plan *plan) {
    json_t *object = json_object();

    object = object_with(object, "receivers", count_to_json(plan->receiver_count));
    object = object_with(object, "threads", count_to_json(plan->thread_count));
    object = object_with(object, "commit_bytes", count_to_json(plan->commit_bytes));
    object = object_with(object, "seconds", json_real((double)plan->duration_ns / 1e9));
    object = object_with(object, "warmup", json_real((double)plan->warmup_ns / 1e9));
    object = object_with(object, "corpus", json_string(plan->corpus->origin));
    return object_with(object, "corpus_bytes", count_to_json(plan->corpus->size));
}

static json_t *settings_json(const struct trial_plan *plan) {
    struct setting_list settings = settings_in_effect(plan);
    json_t *object = plan_json(plan);

    object = object_with(object, "size", count_to_json(plan->size_bytes));
    object = object_with(object, "queues", count_to_json(plan->queue_count));
    object = object_with(object, "rate", count_to_json(plan->rate));
    for (const struct flowring_setting *setting = settings.items; setting->name != NULL; setting++)
        object = object_with(object, setting->name, json_string(setting->value));
    return object;
}

static json_t *shares_json(const struct trial_plan *plan, const struct trial_outcome *outcome) {
    json_t *shares = json_array();

    for (size_t index = 0; index < plan->receiver_count; index++) {
        const struct received_totals *share = &outcome->shares[index];
        const struct receiver_address *destination = &outcome->destinations[index];
        shares = list_with(
            shares,
            json_pack("{ss ss ss sI sI sf sf}", "id", destination->id, "link", outcome->links[index].text,
                      "address", host_port_format(destination->address.host, destination->address.port).text,
                      "flowfiles", (json_int_t)share->flowfiles, "bytes", (json_int_t)share->bytes,
                      "cpu_cores", outcome_share(outcome, share->cpu_ns), "lock_held_share",
                      outcome_share(outcome, share->lock_held_ns)));
    }
    return shares;
}

static json_t *threads_json(const struct trial_outcome *outcome, const struct thread_times *times) {
    json_t *object = json_object();

    for (size_t index = 0; index < times->count && outcome->received.bytes > 0; index++)
        object = object_with(object, times->items[index].name,
                             json_real(outcome_seconds_per_gb(outcome, times->items[index].cpu_ns)));
    return object;
}

static json_t *quantile_json(const struct histogram *latency, unsigned thousandths) {
    return latency->count == 0 ? json_null()
                               : json_real((double)histogram_quantile(latency, thousandths) / 1e3);
}

static json_t *intervals_json(const interval_list *intervals) {
    json_t *list = json_array();

    ARRAY_EACH (interval, intervals)
        list =
            list_with(list, json_pack("{sf sf sf sf sf sI}", "start", (double)interval->start_ns / 1e9, "end",
                                      (double)interval->end_ns / 1e9, "flowfiles_per_second",
                                      interval_per_second(interval, interval->flowfiles), "bytes_per_second",
                                      interval_per_second(interval, interval->bytes), "wire_bits_per_second",
                                      8 * interval_per_second(interval, interval->wire_bytes_sent),
                                      "retransmits", (json_int_t)interval->retransmits));
    return list;
}

json_t *report_json(const struct trial_plan *plan, const struct trial_outcome *outcome) {
    const struct received_totals *received = &outcome->received;
    const struct end_counters *sender = &outcome->sender;
    const struct histogram *latency = &outcome->latency_ns;
    json_t *report = json_object();

    report = object_with(report, "flowfiles_per_second",
                         json_real(outcome_per_second(outcome, received->flowfiles)));
    report = object_with(report, "bytes_per_second", json_real(outcome_per_second(outcome, received->bytes)));
    report = object_with(report, "link", json_string(outcome->link.text));
    report = object_with(report, "sender_bytes_copied", count_to_json(sender->copied_bytes));
    report = object_with(report, "sender_wakeups", count_to_json(sender->wakeups));
    report = object_with(report, "sent", count_to_json(outcome->sent));
    report = object_with(report, "received", count_to_json(received->flowfiles));
    report = object_with(report, "latency_us",
                         json_pack("{so so so}", "p50", quantile_json(latency, 500), "p99",
                                   quantile_json(latency, 990), "p999", quantile_json(latency, 999)));
    report = object_with(report, "latency_samples", count_to_json(latency->count));
    report = object_with(report, "seconds", json_real((double)outcome->elapsed_ns / 1e9));
    report = object_with(report, "wire_bytes_sent", count_to_json(sender->wire_bytes_sent));
    report = object_with(report, "wire_bytes_received", count_to_json(sender->wire_bytes_received));
    report = object_with(report, "wire_bits_per_second",
                         json_real(8 * outcome_per_second(outcome, sender->wire_bytes_sent)));
    report = object_with(report, "retransmits", count_to_json(sender->retransmits));
    report =
        object_with(report, "sender_cpu_cores", json_real(outcome_share(outcome, outcome->sender_cpu_ns)));
    report = object_with(report, "sender_lock_held_share",
                         json_real(outcome_share(outcome, sender->lock_held_ns)));
    report = object_with(report, "cpu_seconds_per_gb",
                         json_pack("{so so}", "sender", threads_json(outcome, &outcome->sender_threads),
                                   "receivers", threads_json(outcome, &outcome->receiver_threads)));
    report = object_with(report, "receivers", shares_json(plan, outcome));
    return object_with(report, "settings", settings_json(plan));
}

bool report_print_json(const struct trial_plan *plan, const struct trial_outcome *outcome,
                       const interval_list *intervals, struct flowring_error *error) {
    return print_json_report(object_with(report_json(plan, outcome), "intervals", intervals_json(intervals)),
                             error);
}
