#include "bench/report.h"

#include "transport/base/error.h"

#include <errno.h>

enum { LABEL_WIDTH = 12, LINE_WIDTH = 100 };

static double percent(uint64_t part, uint64_t whole) {
    return whole == 0 ? 0 : 100 * (double)part / (double)whole;
}

void report_print_work(const struct trial_plan *plan, struct setting_list settings) {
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

bool report_flush(struct flowring_error *error) {
    return fflush(stdout) == 0 || FAIL(error, false, "cannot write to standard output: %s", strerror(errno));
}

bool report_print_interval(void *plan, const struct interval *interval, struct flowring_error *error) {
    if (interval->start_ns == 0) {
        report_print_work(plan, settings_in_effect(plan));
        printf("%-15s %12s %13s %13s %12s\n", "Seconds", "Flowfiles/s", "Content", "On the wire",
               "Retransmits");
    }
    printf("%-15s %12s %11s/s %13s %12s\n",
           text_format("%.2f-%.2f", (double)interval->start_ns / 1e9, (double)interval->end_ns / 1e9).text,
           format_count((uint64_t)interval_per_second(interval, interval->flowfiles)).text,
           format_bytes((uint64_t)interval_per_second(interval, interval->bytes)).text,
           format_bit_rate(8 * interval_per_second(interval, interval->wire_bytes_sent)).text,
           format_count(interval->retransmits).text);
    return report_flush(error);
}

static void print_shares(const struct trial_plan *plan, const struct trial_outcome *outcome) {
    printf("%-12s %15s %7s %6s %10s  %-4s  %s\n", "Receiver", "Flowfiles", "Share", "Cores", "Lock held",
           "Link", "Address");
    for (size_t index = 0; index < plan->receiver_count; index++) {
        const struct received_totals *share = &outcome->shares[index];
        const struct receiver_address *destination = &outcome->destinations[index];
        printf("%-12s %15s %6.1f%% %6.2f %9.1f%%  %-4s  %s\n", destination->id,
               format_count(share->flowfiles).text, percent(share->flowfiles, outcome->received.flowfiles),
               outcome_share(outcome, share->cpu_ns), percent(share->lock_held_ns, outcome->elapsed_ns),
               outcome->links[index].text,
               host_port_format(destination->address.host, destination->address.port).text);
    }
    printf("\n");
}

/* Only those with a hundredth of the time or more. A server chooses its own names, so they are escaped. */
static void print_threads(const char *label, const struct trial_outcome *outcome,
                          const struct thread_times *times, uint64_t total_ns) {
    char name[THREAD_NAME_SIZE * ESCAPE_BYTES];

    printf("%-*s %.3g CPU s/GB", LABEL_WIDTH, label, outcome_seconds_per_gb(outcome, total_ns));
    for (size_t index = 0; index < times->count && times->items[index].cpu_ns >= total_ns / 100; index++) {
        escape_unprintable(times->items[index].name, name);
        printf("%s %s %.3g", index == 0 ? ":" : ",", name,
               outcome_seconds_per_gb(outcome, times->items[index].cpu_ns));
    }
    printf("\n");
}

static void print_link(const struct trial_plan *plan, const struct trial_outcome *outcome) {
    const char *link = outcome->link.text;

    printf("Link         %s%s\n", link,
           plan->servers == NULL || strcmp(link, "shm") == 0
               ? ", within one machine, which says little about a cluster"
               : "");
    if (strcmp(link, "shm") == 0 || strcmp(link, "rdma") == 0)
        printf("             the sender's links copied %s, and had %s wake-ups\n",
               format_bytes(outcome->sender.copied_bytes).text, format_count(outcome->sender.wakeups).text);
}

void report_print_summary(const struct trial_plan *plan, const struct trial_outcome *outcome) {
    const struct histogram *latency = &outcome->latency_ns;
    const struct end_counters *sender = &outcome->sender;

    if (plan->intervals.every_ns == 0)
        report_print_work(plan, settings_in_effect(plan));
    else
        printf("\n");
    print_shares(plan, outcome);
    printf("Throughput   %s flowfiles/s, %s/s of content, %s on the wire\n",
           format_count((uint64_t)outcome_per_second(outcome, outcome->received.flowfiles)).text,
           format_bytes((uint64_t)outcome_per_second(outcome, outcome->received.bytes)).text,
           format_bit_rate(8 * outcome_per_second(outcome, sender->wire_bytes_sent)).text);
    print_link(plan, outcome);
    printf("Delivered    %s sent, %s received, in %s\n", format_count(outcome->sent).text,
           format_count(outcome->received.flowfiles).text, format_duration(outcome->elapsed_ns).text);
    if (latency->count > 0)
        printf("Latency      p50 %s, p99 %s, p99.9 %s, from %s samples%s\n",
               format_duration(histogram_quantile(latency, 500)).text,
               format_duration(histogram_quantile(latency, 990)).text,
               format_duration(histogram_quantile(latency, 999)).text, format_count(latency->count).text,
               plan->servers != NULL ? ", with the trip back" : "");
    printf("On the wire  %s out, which is %.1f%% of the content, and %s back, with %s retransmit%s\n",
           format_bytes(sender->wire_bytes_sent).text,
           percent(sender->wire_bytes_sent, outcome->received.bytes),
           format_bytes(sender->wire_bytes_received).text, format_count(sender->retransmits).text,
           sender->retransmits == 1 ? "" : "s");
    printf("CPU          %.2f cores in the sender, %.2f in the receivers\n",
           outcome_share(outcome, outcome->sender_cpu_ns), outcome_share(outcome, outcome->received.cpu_ns));
    if (outcome->received.bytes > 0) {
        print_threads("  sender", outcome, &outcome->sender_threads, outcome->sender_cpu_ns);
        print_threads("  receivers", outcome, &outcome->receiver_threads, outcome->received.cpu_ns);
    }
    printf("Lock         held for %.1f%% of the time in the sender\n",
           percent(sender->lock_held_ns, outcome->elapsed_ns));
}
