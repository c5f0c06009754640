#include "node/program/admin/metrics.h"

#include "node/program/base/json.h"
#include "transport/base/error.h"

/* The names are public: add metrics, and never change one. A help has no backslash and no line break. */
const struct metric METRICS[METRICS_MAX] = {
    {"node_info",
     {"node", "version", "io"},
     .help = "Always 1. Its labels are this node's id, release and I/O back end.",
     .group = "This node"},
    {"node_state", {"state"}, .help = "1 for the state that this node is in, and 0 for the others."},
    {"node_role", {"role"}, .help = "1 for each role that this node holds."},
    {"role_filled", {"role"}, .help = "1 while this node knows who holds the role."},
    {"role_epoch", {"role"}, .help = "A number that grows with each election of the role."},
    {"node_trouble",
     {NULL},
     .help =
         "1 while this node is out of touch with the election or the coordinator, or waits for min-nodes."},
    {"node_disk_full", {NULL}, .help = "1 while the journal cannot grow, so that this node pushes back."},
    {"node_mirrors",
     {NULL},
     .help = "The other members' second copies that this node keeps, whole or filling."},
    {"flow_version", {NULL}, .help = "The version of the flow that this node has, or 0."},
    {"zookeeper_voters",
     {NULL},
     .help = "The ensemble's servers, without its observers.",
     .group = "ZooKeeper"},
    {"zookeeper_voters_serving", {NULL}, .help = "The voters that serve."},
    {"zookeeper_voters_spare", {NULL}, .help = "How many more voters may fail before the ensemble halts."},
    {"member_state",
     {"member", "state"},
     .help = "1 for the state that this node sees a member in, and 0 for the others.",
     .group = "Members, as this node sees them"},
    {"member_reachable",
     {"member"},
     .help = "1 while this node has a working link to a member, or is it. Absent for one that is send-only."},
    {"member_in_touch",
     {"member"},
     .help = "1 while a member answers. It falls as soon as one is gone, and before its state follows."},
    {"member_heartbeat_age_seconds",
     {"member"},
     .help = "The time since a member's last heartbeat. Absent until this coordinator has heard it."},
    {"member_trouble",
     {"member"},
     .help = "1 while a member reports something that keeps it, or its sources, from working."},
    {"member_held_flowfiles",
     {"member"},
     .help = "What a member last said that it holds, in all queues. It is stranded while the member is "
             "disconnected. Absent if no running member saw it end."},
    {"member_held_bytes",
     {"member"},
     .help = "The bytes of the flowfiles that a member last said that it holds."},
    {"member_copies", {"member"}, .help = "2 while a member's second copy is whole, and otherwise 1."},
    {"member_copy_state",
     {"member", "state"},
     .help = "1 for the state of a member's second copy, and 0 for the others: off, missing, filling, whole, "
             "taking-over and taken-over."},
    {"member_one_copy_flowfiles",
     {"member"},
     .help = "What a member holds while it has one copy, and 0 while it has two. Absent if that is unknown."},
    {"member_one_copy_bytes", {"member"}, .help = "The bytes of a member's flowfiles that have one copy."},
    {"queue_queued_flowfiles",
     {"queue"},
     .help = "What awaits this node's consumers, or was taken and is not yet acknowledged.",
     .group = "This node's share of each queue"},
    {"queue_queued_bytes",
     {"queue"},
     .help = "The bytes of the queued flowfiles: content and attributes, before compression."},
    {"queue_outbound_flowfiles",
     {"queue"},
     .help = "What waits here for room at its destination, or for that node's acknowledgement."},
    {"queue_outbound_bytes", {"queue"}, .help = "The bytes of the outbound flowfiles."},
    {"queue_in_doubt_flowfiles",
     {"queue"},
     .help = "Those of the outbound that are assigned to a node that is now out of reach."},
    {"queue_limit_flowfiles", {"queue"}, .help = "The queue's max-count. Absent if it has none."},
    {"queue_limit_bytes", {"queue"}, .help = "The queue's max-bytes."},
    {"queue_fullness_ratio",
     {"queue"},
     .help = "The queued or the outbound, whichever is nearer a limit, as a fraction of that limit."},
    {"queue_back_pressure", {"queue"}, .help = "1 while the queue is at a limit on this node."},
    {"queue_oldest_age_seconds",
     {"queue"},
     .help = "The time since the oldest flowfile came to this node's share, or 0 if that is empty."},
    {"queue_stalled_seconds",
     {"queue"},
     .help = "For how long this node's consumers have finished nothing, once that is past stall-timeout, and "
             "otherwise 0. Absent unless a processor is to take from the queue here."},
    {"queue_failed_flowfiles",
     {"queue"},
     .help = "What this node holds of a failure queue. Absent for any other queue."},
    {"processor_running",
     {"processor", "type"},
     .help =
         "1 while it runs here, and 0 while it waits out a failure, has finished or belongs on the primary.",
     .group = "Processors"},
    {"processor_state",
     {"processor", "type", "state"},
     .help = "1 for the state that it is in here, and 0 for the others: standby, running, paused, finished, "
             "failing and hung."},
    {"processor_flowfiles_total",
     {"processor", "type"},
     .help = "The flowfiles that it has finished with here."},
    {"processor_set_aside_total",
     {"processor", "type"},
     .help = "The flowfiles that it has moved to its failure queue here."},
    {"processor_failures_total",
     {"processor", "type"},
     .help = "Times that the processor has failed here, since its settings last changed."},
    {"processor_flawed_records_total",
     {"processor", "type"},
     .help = "Times that a record went on although a pattern gave up on it, it held bytes that are no "
             "character, or its quote was not closed."},
};

#define NANOSECONDS "_nanoseconds"

/* Prometheus wants the unit last, so link_bytes_sent becomes link_sent_bytes_total. */
struct metric metric_of_counter(const char *name, const char *help) {
    struct metric metric = {.help = help};
    const char *unit = strstr(name, "bytes_");
    const char *time = strstr(name, NANOSECONDS);

    if (time != NULL)
        snprintf(metric.name, sizeof metric.name, "%.*s_seconds_total", (int)(time - name), name);
    else if (unit == NULL)
        snprintf(metric.name, sizeof metric.name, "%s_total", name);
    else
        snprintf(metric.name, sizeof metric.name, "%.*s%s_bytes_total", (int)(unit - name), name,
                 unit + strlen("bytes_"));
    return metric;
}

const char *metric_type(const struct metric *metric) {
    const char *suffix = strrchr(metric->name, '_');
    return suffix != NULL && strcmp(suffix, "_total") == 0 ? "counter" : "gauge";
}

PRINTF_LIKE(2) static void append(struct encoder *out, const char *format, ...) {
    char text[512];

    FORMAT_ARGUMENTS(text, format);
    encode_raw(out, text, strlen(text));
}

/* Prometheus drops a whole scrape for one byte that is not UTF-8, so those are spelt as in the status. */
static void append_label_value(struct encoder *out, const char *value) {
    json_t *text = text_to_json(value);

    out->failed |= text == NULL;
    for (const char *at = json_string_value(text); at != NULL && *at != '\0'; at++) {
        encode_raw(out, "\\", strchr("\\\"\n", *at) != NULL);
        encode_raw(out, *at == '\n' ? "n" : at, 1);
    }
    json_decref(text);
}

static void append_sample(struct encoder *out, const struct metric *metric, const char *const *labels,
                          double value) {
    append(out, METRIC_PREFIX "%s", metric->name);
    for (size_t index = 0; metric->labels[index] != NULL; index++) {
        ASSERT(labels != NULL && labels[index] != NULL, "a sample has a value for each label");
        append(out, "%s%s=\"", index == 0 ? "{" : "\",", metric->labels[index]);
        append_label_value(out, labels[index]);
    }
    append(out, "%s %.16g\n", metric->labels[0] != NULL ? "\"}" : "", value);
}

static void append_heading(struct encoder *out, const struct metric *metric) {
    append(out, "# HELP " METRIC_PREFIX "%s %s\n", metric->name, metric->help);
    append(out, "# TYPE " METRIC_PREFIX "%s %s\n", metric->name, metric_type(metric));
}

void expose(struct exposition *exposition, const char *name, const char *const *labels, double value) {
    size_t index = 0;

    for (; strcmp(METRICS[index].name, name) != 0; index++)
        ASSERT(METRICS[index].help != NULL, "every metric is in the table");
    if (exposition->samples[index].size == 0)
        append_heading(&exposition->samples[index], &METRICS[index]);
    append_sample(&exposition->samples[index], &METRICS[index], labels, value);
}

struct encoder exposition_finish(struct exposition *exposition, struct flowring_node *node) {
    struct flowring_counter counter = {.size = sizeof counter};
    struct encoder text = {0};

    for (struct encoder *samples = exposition->samples; samples < exposition->samples + METRICS_MAX;
         samples++) {
        encode_raw(&text, samples->data, samples->size);
        text.failed |= samples->failed;
        encoder_fini(samples);
    }
    for (size_t index = 0; flowring_counter_at(node, index, &counter); index++) {
        struct metric metric = metric_of_counter(counter.name, counter.help);
        append_heading(&text, &metric);
        append_sample(&text, &metric, NULL,
                      (double)counter.value / (strstr(counter.name, NANOSECONDS) != NULL ? 1e9 : 1));
    }
    return text;
}
