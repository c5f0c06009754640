#include "bench/report.h"

#include "node/program/base/json.h"
#include "transport/base/error.h"

enum { LABEL_WIDTH = 12, LINE_WIDTH = 100 };

static void add_settings(struct setting_list *shown, const struct setting_list *given,
                         enum flowring_option_scope scope, const char *name_or_group) {
    const struct flowring_option *option;

    for (size_t index = 0; (option = flowring_option_at(scope, index)) != NULL; index++) {
        const char *value = settings_get(given, option->name);
        if (value != NULL &&
            (strcmp(option->name, name_or_group) == 0 || strcmp(option->group, name_or_group) == 0))
            settings_set(shown, option->name, value);
    }
}

/* The library's settings that bear on a figure, whether given or preset. */
static struct setting_list settings_in_effect(const struct trial_plan *plan) {
    struct setting_list shown = {0};

    add_settings(&shown, &plan->node, FLOWRING_NODE_OPTIONS, "durability");
    add_settings(&shown, &plan->queue, FLOWRING_QUEUE_OPTIONS, "strategy");
    add_settings(&shown, &plan->queue, FLOWRING_QUEUE_OPTIONS, "compress");
    add_settings(&shown, &plan->queue, FLOWRING_QUEUE_OPTIONS, "max-bytes");
    add_settings(&shown, &plan->node, FLOWRING_NODE_OPTIONS, "tls");
    add_settings(&shown, &plan->node, FLOWRING_NODE_OPTIONS, "tuning");
    return shown;
}

static double cores(const struct trial_outcome *outcome, uint64_t cpu_ns) {
    return (double)cpu_ns / (double)outcome->elapsed_ns;
}

static double percent(uint64_t part, uint64_t whole) {
    return whole == 0 ? 0 : 100 * (double)part / (double)whole;
}

/* ---- For people --------------------------------------------------------------------------------- */

static void print_settings(const struct trial_plan *plan) {
    struct setting_list settings = settings_in_effect(plan);

    printf("Work         flowfiles of %s, cut from %s of %s, in %s queue%s\n",
           format_bytes(plan->size_bytes).text, format_bytes(plan->corpus->size).text, plan->corpus->origin,
           format_count(plan->queue_count).text, plan->queue_count == 1 ? "" : "s");
    printf("             %s producer thread%s at %s%s, in commits of %s, for %s after %s of warm-up\n",
           format_count(plan->thread_count).text, plan->thread_count == 1 ? "" : "s",
           plan->rate > 0 ? format_count(plan->rate).text : "full speed", plan->rate > 0 ? " a second" : "",
           format_bytes(plan->commit_bytes).text, format_duration(plan->duration_ns).text,
           format_duration(plan->warmup_ns).text);
    int column = printf("%-*s", LABEL_WIDTH, "Settings");
    for (const struct flowring_setting *setting = settings.items; setting->name != NULL; setting++) {
        if (column > LABEL_WIDTH &&
            column + snprintf(NULL, 0, " %s=%s", setting->name, setting->value) > LINE_WIDTH)
            column = printf("\n%*s", LABEL_WIDTH, "") - 1;
        column += printf(" %s=%s", setting->name, setting->value);
    }
    printf("\n\n");
}

static void print_shares(const struct trial_plan *plan, const struct trial_outcome *outcome) {
    printf("%-12s %15s %7s %6s  %s\n", "Receiver", "Flowfiles", "Share", "Cores", "Address");
    for (size_t index = 0; index < plan->receiver_count; index++) {
        const struct received_totals *share = &outcome->shares[index];
        const struct receiver_address *destination = &outcome->destinations[index];
        printf("%-12s %15s %6.1f%% %6.2f  %s\n", destination->id, format_count(share->flowfiles).text,
               percent(share->flowfiles, outcome->received.flowfiles), cores(outcome, share->cpu_ns),
               host_port_format(destination->address.host, destination->address.port).text);
    }
    printf("\n");
}

void report_print_text(const struct trial_plan *plan, const struct trial_outcome *outcome) {
    const struct histogram *latency = &outcome->latency_ns;

    print_settings(plan);
    print_shares(plan, outcome);
    printf("Throughput   %s flowfiles/s, %s/s\n",
           format_count((uint64_t)outcome_per_second(outcome, outcome->received.flowfiles)).text,
           format_bytes((uint64_t)outcome_per_second(outcome, outcome->received.bytes)).text);
    printf("Delivered    %s sent, %s received, in %s\n", format_count(outcome->sent).text,
           format_count(outcome->received.flowfiles).text, format_duration(outcome->elapsed_ns).text);
    if (latency->count > 0)
        printf("Latency      p50 %s, p99 %s, p99.9 %s, from %s samples%s\n",
               format_duration(histogram_quantile(latency, 500)).text,
               format_duration(histogram_quantile(latency, 990)).text,
               format_duration(histogram_quantile(latency, 999)).text, format_count(latency->count).text,
               plan->servers != NULL ? ", with the trip back" : "");
    printf("On the wire  %s out, which is %.1f%% of the content, and %s back\n",
           format_bytes(outcome->wire.sent).text, percent(outcome->wire.sent, outcome->received.bytes),
           format_bytes(outcome->wire.received).text);
    printf("CPU          %.2f cores in the sender, %.2f in the receivers\n",
           cores(outcome, outcome->sender_cpu_ns), cores(outcome, outcome->received.cpu_ns));
}

/* ---- For scripts -------------------------------------------------------------------------------- */

bool print_json_report(json_t *report, struct flowring_error *error) {
    bool printed =
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(12)) == 0 && putchar('\n') != EOF;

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
            shares, json_pack("{ss ss sI sI sf}", "id", destination->id, "address",
                              host_port_format(destination->address.host, destination->address.port).text,
                              "flowfiles", (json_int_t)share->flowfiles, "bytes", (json_int_t)share->bytes,
                              "cpu_cores", cores(outcome, share->cpu_ns)));
    }
    return shares;
}

static json_t *quantile_json(const struct histogram *latency, unsigned thousandths) {
    return latency->count == 0 ? json_null()
                               : json_real((double)histogram_quantile(latency, thousandths) / 1e3);
}

bool report_print_json(const struct trial_plan *plan, const struct trial_outcome *outcome,
                       struct flowring_error *error) {
    const struct received_totals *received = &outcome->received;
    const struct histogram *latency = &outcome->latency_ns;
    json_t *report = json_object();

    report = object_with(report, "flowfiles_per_second",
                         json_real(outcome_per_second(outcome, received->flowfiles)));
    report = object_with(report, "bytes_per_second", json_real(outcome_per_second(outcome, received->bytes)));
    report = object_with(report, "sent", count_to_json(outcome->sent));
    report = object_with(report, "received", count_to_json(received->flowfiles));
    report = object_with(report, "latency_us",
                         json_pack("{so so so}", "p50", quantile_json(latency, 500), "p99",
                                   quantile_json(latency, 990), "p999", quantile_json(latency, 999)));
    report = object_with(report, "latency_samples", count_to_json(latency->count));
    report = object_with(report, "seconds", json_real((double)outcome->elapsed_ns / 1e9));
    report = object_with(report, "wire_bytes_sent", count_to_json(outcome->wire.sent));
    report = object_with(report, "wire_bytes_received", count_to_json(outcome->wire.received));
    report = object_with(report, "sender_cpu_cores", json_real(cores(outcome, outcome->sender_cpu_ns)));
    report = object_with(report, "receivers", shares_json(plan, outcome));
    return print_json_report(object_with(report, "settings", settings_json(plan)), error);
}
