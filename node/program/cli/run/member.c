#include "node/program/cli/run/member.h"

#include "node/program/base/files.h"
#include "node/program/base/format.h"
#include "node/program/cli/run/display.h"
#include "node/program/cli/run/work_dir.h"
#include "node/program/processors/exec/exec.h"
#include "node/program/processors/read_inputs/read_inputs.h"
#include "node/program/processors/write/write.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PROCESSOR_GRACE_MS = 1000 };

struct member {
    const struct run *run;
    int channel;
    int output_lock;
    struct node_id id;
    struct work_path data_dir;
    struct flowring_queue *queue;
    struct processor_host host;
    struct processor source;
    struct processor sink;
    struct failure failure;
};

/* A report fails only if the parent is gone, and then this process is about to be killed. */
static void send_report(const struct member *member, struct report *report, const char *message) {
    snprintf(report->message, sizeof report->message, "%s", message);
    (void)channel_send(member->channel, report, offsetof(struct report, message) + strlen(report->message));
}

static void hear_processor(void *context, const struct processor *processor, enum processor_news news) {
    static const enum report_kind kinds[] = {[PROCESSOR_DELIVERED] = REPORT_DELIVERED,
                                             [PROCESSOR_DRAINED] = REPORT_DRAINED,
                                             [PROCESSOR_FAILED] = REPORT_FAILED};
    struct report report = {.kind = kinds[news],
                            .totals = processor->totals,
                            .pattern_gave_up = processor->pattern_gave_up,
                            .met_duplicate = processor->met_duplicate};

    send_report(context, &report, processor->failure.message);
}

/* In one piece, so that the lines of different nodes' commands never run into each other. */
static bool print_command_output(void *context, int fd) {
    const struct member *member = context;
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

static bool open_node(struct member *member) {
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
    return (flowring_open(settings.items, &member->host.node, &error) == FLOWRING_OK &&
            flowring_queue_open(member->host.node, "run", run->arguments.queue.items, &member->queue,
                                &error) == FLOWRING_OK) ||
           fail(&member->failure, "%s", error.message);
}

static bool send_pulse(struct member *member) {
    struct flowring_event event = {.size = sizeof event};
    struct flowring_node_status node = {.size = sizeof node};
    struct flowring_queue_status queue = {.size = sizeof queue};
    struct flowring_error error;

    while (flowring_event_next(member->host.node, &event, 0) == FLOWRING_OK)
        if (event.kind == FLOWRING_EVENT_BULLETIN)
            send_report(member, &(struct report){.kind = REPORT_BULLETIN}, event.message);
    if (flowring_node_status_get(member->host.node, &node, &error) != FLOWRING_OK)
        return fail(&member->failure, "%s", error.message);
    flowring_queue_status_get(member->queue, &queue);
    send_report(member,
                &(struct report){.kind = REPORT_PULSE,
                                 .holds_flowfiles = queue.queued_count + queue.outbound_count > 0,
                                 .disk_full = node.disk_full,
                                 .running_command = atomic_load(&member->sink.running_command)},
                "");
    return true;
}

static void pulse_until_told_to_stop(struct member *member) {
    char order;

    while (channel_receive(member->channel, &order, sizeof order, MEMBER_PULSE_MS) == CHANNEL_TIMEOUT)
        if (!send_pulse(member))
            return;
}

static void run_processors(struct member *member) {
    const struct run *run = member->run;
    const struct run_options *options = &run->options;
    char directory[PATH_MAX + sizeof member->id] = "";
    const struct read_inputs_config reading = {run->inputs.list_fd, options->split, run->extractor,
                                               member->queue};
    const struct write_config writing = {member->queue, directory};
    const struct exec_config feeding = {.from = member->queue,
                                        .split = options->split,
                                        .argv = (const char *[]){"/bin/sh", "-c", options->exec, NULL},
                                        .label = "the --exec command",
                                        .spool_directory = member->data_dir.text,
                                        .take_output = print_command_output};

    member->source =
        (struct processor){.host = &member->host, .name = "read", .main = read_inputs, .config = &reading};
    member->sink =
        (struct processor){.host = &member->host, .name = "deliver", .main = exec_sink, .config = &feeding};
    if (options->out != NULL) {
        snprintf(directory, sizeof directory, "%s/%s", options->out, member->id.text);
        member->sink.main = options->split == SPLIT_LINES ? write_lines : write_files;
        member->sink.config = &writing;
    }
    if (processor_start(&member->sink, &member->failure) &&
        processor_start(&member->source, &member->failure))
        pulse_until_told_to_stop(member);
    processor_ask_to_stop(&member->source);
    processor_join(&member->sink, PROCESSOR_GRACE_MS);
    processor_join(&member->source, PROCESSOR_GRACE_MS);
}

int member_main(int channel, void *context) {
    const struct member_brief *brief = context;
    struct member member = {.run = brief->run, .channel = channel, .output_lock = brief->output_lock};

    member.id = node_id_of(brief->index);
    member.data_dir = work_path(member.run, member.id.text);
    member.host = (struct processor_host){.node_id = member.id.text,
                                          .sync = run_has_durability(member.run, "sync"),
                                          .context = &member,
                                          .hear = hear_processor};
    if (open_node(&member))
        run_processors(&member);
    if (has_failed(&member.failure))
        send_report(&member, &(struct report){.kind = REPORT_FAILED}, member.failure.message);
    flowring_close(member.host.node);
    return has_failed(&member.failure) ? EXIT_FAILURE : EXIT_SUCCESS;
}
