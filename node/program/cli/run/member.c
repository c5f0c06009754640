#include "node/program/cli/run/member.h"

#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/base/format.h"
#include "node/program/cli/run/display.h"
#include "node/program/cli/run/work_dir.h"
#include "node/program/flow/contents.h"
#include "node/program/flow/engine.h"
#include "node/program/processors/exec/exec.h"
#include "node/program/processors/read_inputs/read_inputs.h"
#include "node/program/processors/write/write.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define QUEUE_NAME "run"
#define FAILURE_QUEUE_NAME "run.failed"
#define FAILURE_SINK_NAME "set-aside"

enum { REVIEW_INTERVAL_MS = 50, SHOWN_BYTES_MAX = 200 };

struct run_member {
    const struct run *run;
    int channel;
    int output_lock;
    struct node_id id;
    struct work_path data_dir;
    struct flowring_queue *queue;
    struct processor_host host;
    struct engine *engine;
    struct long_text out_directory;
    const char *command[4];
    struct failure failure;
};

/* A report fails only if the parent is gone, and then this process is about to be killed. */
static void send_report(const struct run_member *member, struct report *report, const char *message) {
    snprintf(report->message, sizeof report->message, "%.*s", FAILURE_BYTES_MAX - 1, message);
    (void)channel_send(member->channel, report, offsetof(struct report, message) + strlen(report->message));
}

static void hear_processor(void *context, const struct processor *processor, enum processor_news news) {
    static const enum report_kind kinds[] = {[PROCESSOR_DELIVERED] = REPORT_DELIVERED,
                                             [PROCESSOR_DRAINED] = REPORT_DRAINED,
                                             [PROCESSOR_FAILED] = REPORT_FAILED};
    struct report report = {.kind = kinds[news],
                            .totals = processor->totals,
                            .has_misread = processor->has_misread,
                            .met_duplicate = processor->met_duplicate};

    if (news == PROCESSOR_DELIVERED && strcmp(processor->name, FAILURE_SINK_NAME) == 0)
        report.kind = REPORT_SET_ASIDE;
    send_report(context, &report, processor->failure.message);
}

/* A file has many lines, so a line is shown. */
static void hear_set_aside(void *context, const struct flowring_flowfile *flowfile, const char *reason) {
    const struct run_member *member = context;
    bool is_line = member->run->options.split != RUN_FILES;

    send_report(member, &(struct report){.kind = REPORT_BULLETIN},
                text_format("set aside: %s%s%.*s", reason, is_line ? ": " : "",
                            is_line ? (int)MIN(flowfile->content.size, SHOWN_BYTES_MAX) : 0,
                            (const char *)flowfile->content.data)
                    .text);
}

/* In one piece, so that the lines of different nodes' commands never run into each other. */
static bool print_command_output(void *context, int fd) {
    const struct run_member *member = context;
    int destination = member->run->options.json ? STDERR_FILENO : STDOUT_FILENO;

    if (lockf(member->output_lock, F_LOCK, 0) != 0)
        return false;
    if (isatty(destination))
        display_erase_progress();
    bool printed = copy_all(fd, destination);
    int cause = errno;
    if (lockf(member->output_lock, F_ULOCK, 0) != 0)
        return false;
    errno = cause;
    return printed;
}

/* A killed run's node may let go of the work directory a moment before it lets go of its id. */
static enum flowring_status open_patiently(struct run_member *member, const struct setting_list *settings,
                                           struct flowring_error *error) {
    enum flowring_status status;

    for (int waited_ms = 0;
         (status = flowring_open(settings->items, &member->host.node, error)) == FLOWRING_IN_USE &&
         waited_ms < LOCK_TIMEOUT_MS;
         waited_ms += LOCK_POLL_MS)
        usleep(LOCK_POLL_MS * 1000);
    return status;
}

static bool open_node(struct run_member *member) {
    const struct run *run = member->run;
    struct setting_list settings = run->arguments.node;
    struct work_path cluster_dir = work_path(run, WORK_CLUSTER);
    struct formatted node_count = format_count(run->options.nodes);
    struct flowring_error error;

    settings_set(&settings, "id", member->id.text);
    settings_set(&settings, "data-dir", member->data_dir.text);
    settings_set(&settings, "cluster-dir", cluster_dir.text);
    settings_set(&settings, "balance-port", "0");
    settings_set(&settings, "min-nodes", node_count.text); /* So shares are equal from the first flowfile. */
    return (open_patiently(member, &settings, &error) == FLOWRING_OK &&
            flowring_queue_open(member->host.node, QUEUE_NAME, run->arguments.queue.items, &member->queue,
                                &error) == FLOWRING_OK) ||
           fail(&member->failure, "%s", error.message);
}

/* ---- The flow ----------------------------------------------------------------------------------- */

/* Returns the config to fill in, or NULL without memory. The name is also the key of the stored state. */
static void *add_processor(struct flow *flow, const struct processor_type *type, const char *name) {
    struct processor_spec *spec = spec_create(type);

    if (spec == NULL)
        return NULL;
    flow->specs[flow->spec_count++] = spec;
    spec->name = name;
    name_copy(spec->state_key, name);
    return spec->config;
}

static bool use_queue(struct flow *flow, struct named_queue *field, enum key_kind kind, const char *name) {
    return spec_use_queue(flow->specs[flow->spec_count - 1], (struct queue_use){name, kind, 0, field});
}

static bool add_source(const struct run *run, struct flow *flow) {
    struct read_inputs_config *config = add_processor(flow, &READ_INPUTS_TYPE, "read");

    if (config == NULL)
        return false;
    config->list_fd = run->inputs.list_fd;
    config->format = run->format;
    return use_queue(flow, &config->to, KEY_TO, QUEUE_NAME);
}

/* The spec has no `output_path`, so the sink keeps its state under its name, and recovers by itself. */
static bool add_write_sink(struct run_member *member, struct flow *flow, const char *name,
                           const char *queue_name, const char *directory) {
    struct write_config *config = add_processor(flow, &WRITE_TYPE, name);

    if (config == NULL)
        return false;
    member->out_directory = text_format("%s/%s", directory, member->id.text);
    config->directory = member->out_directory.text;
    config->format = member->run->options.split == RUN_FILES ? WRITE_FILES : WRITE_LINES;
    return use_queue(flow, &config->from, KEY_FROM, queue_name);
}

/* The sink for failures is there without --keep-going too, since a run that is resumed may have had it. */
static bool add_exec_sink(struct run_member *member, struct flow *flow) {
    const struct run_options *options = &member->run->options;
    struct exec_config *config = add_processor(flow, &EXEC_TYPE, "deliver");

    if (config == NULL)
        return false;
    memcpy(member->command, (const char *[]){"/bin/sh", "-c", options->exec, NULL}, sizeof member->command);
    config->input_split = options->split == RUN_FILES ? SPLIT_FILES : SPLIT_LINES;
    config->argv = member->command;
    config->label = "the --exec command";
    config->retries = 0;
    config->print = print_command_output;
    config->print_context = member;
    flow->queues[flow->queue_count].settings[0] = (struct flowring_setting){"strategy", "local"};
    flow->queue_names[flow->queue_count++] = FAILURE_QUEUE_NAME;
    return use_queue(flow, &config->from, KEY_FROM, QUEUE_NAME) &&
           (!options->keeps_going || use_queue(flow, &config->failure, KEY_FAILURE, FAILURE_QUEUE_NAME)) &&
           add_write_sink(member, flow, FAILURE_SINK_NAME, FAILURE_QUEUE_NAME,
                          work_path(member->run, WORK_FAILED).text);
}

/* The flow is made as structs, since a flow file cannot hold every path and command that a shell can. */
static bool start_engine(struct run_member *member) {
    const struct run *run = member->run;
    const struct flowring_setting *settings = run->arguments.queue.items;
    struct flow *flow = calloc(1, sizeof *flow);

    if (flow == NULL)
        return fail(&member->failure, "out of memory");
    flow->queue_names[flow->queue_count++] = QUEUE_NAME;
    for (size_t index = 0; index < QUEUE_SETTINGS_MAX && settings[index].name != NULL; index++)
        flow->queues[0].settings[index] = settings[index];
    if ((run->options.out != NULL ? add_write_sink(member, flow, "deliver", QUEUE_NAME, run->options.out)
                                  : add_exec_sink(member, flow)) &&
        add_source(run, flow))
        member->engine = engine_create_fixed(&member->host, flow);
    else
        flow_destroy(flow);
    return member->engine != NULL || fail(&member->failure, "out of memory");
}

/* ---- The loop ----------------------------------------------------------------------------------- */

static bool send_pulse(struct run_member *member) {
    struct flowring_node_status node = {.size = sizeof node};
    struct flowring_member_status own = {.size = sizeof own};
    struct flowring_error error;

    if (flowring_node_status_get(member->host.node, &node, &error) != FLOWRING_OK)
        return fail(&member->failure, "%s", error.message);
    for (size_t index = 0;
         flowring_member_status_at(member->host.node, index, &own) && strcmp(own.id, node.id) != 0;)
        index++;
    send_report(member,
                &(struct report){.kind = REPORT_PULSE,
                                 .holds_flowfiles = own.held_count > 0,
                                 .disk_full = node.disk_full,
                                 .running_command = engine_runs_command(member->engine)},
                "");
    return true;
}

static bool review(struct run_member *member) {
    struct flowring_event event = {.size = sizeof event};
    const struct failure *failure = engine_failure(member->engine);

    while (flowring_event_next(member->host.node, &event, 0) == FLOWRING_OK)
        if (event.kind == FLOWRING_EVENT_BULLETIN && event.severity != FLOWRING_SEVERITY_INFO)
            send_report(member, &(struct report){.kind = REPORT_BULLETIN}, event.message);
    engine_review(member->engine);
    return !has_failed(failure) || fail(&member->failure, "%s", failure->message);
}

static void serve_until_told_to_stop(struct run_member *member) {
    struct pollfd watched[] = {{.fd = member->channel, .events = POLLIN},
                               {.fd = flowring_event_fd(member->host.node), .events = POLLIN}};
    uint64_t pulsed_ns = monotonic_ns();
    eventfd_t count;
    char order;

    while (review(member)) {
        if (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), REVIEW_INTERVAL_MS)) < 0 ||
            (watched[1].revents != 0 && eventfd_read(watched[1].fd, &count) != 0)) {
            fail_errno(&member->failure, "cannot wait for the node's events");
            return;
        }
        /* The order is read, since closing a channel with a message unread would reset it for the parent. */
        if (watched[0].revents != 0 &&
            channel_receive(member->channel, &order, sizeof order, 0) != CHANNEL_TIMEOUT)
            return;
        if (monotonic_ns() - pulsed_ns >= MEMBER_PULSE_MS * MILLISECOND_NS) {
            pulsed_ns = monotonic_ns();
            if (!send_pulse(member))
                return;
        }
    }
}

int member_main(int channel, void *context) {
    const struct member_brief *brief = context;
    struct run_member member = {.run = brief->run, .channel = channel, .output_lock = brief->output_lock};

    member.id = node_id_of(brief->index);
    member.data_dir = work_path(member.run, member.id.text);
    member.host = (struct processor_host){.node_id = member.id.text,
                                          .data_dir = member.data_dir.text,
                                          .sync = run_has_durability(member.run, "sync"),
                                          .context = &member,
                                          .hear = hear_processor,
                                          .hear_set_aside = hear_set_aside};
    if (open_node(&member) && start_engine(&member))
        serve_until_told_to_stop(&member);
    engine_destroy(member.engine);
    if (has_failed(&member.failure))
        send_report(&member, &(struct report){.kind = REPORT_FAILED}, member.failure.message);
    flowring_close(member.host.node);
    return has_failed(&member.failure) ? EXIT_FAILURE : EXIT_SUCCESS;
}
