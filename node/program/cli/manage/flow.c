#include "node/program/flow/flow.h"
#include "node/program/base/files.h"
#include "node/program/base/format.h"
#include "node/program/cli/manage/client.h"

#include <stdlib.h>
#include <unistd.h>

/* Reads and parses the job's file, and prints its warnings. The caller frees *text either way. */
static struct flow *load(struct command_job *job, char **text, size_t *size) {
    const char *path = strcmp(job->operand, "-") == 0 ? "/dev/stdin" : job->operand;
    struct flow *flow;

    if ((*text = text_file_read(path, size, &job->failure)) == NULL ||
        !flow_parse((struct flowring_slice){*text, *size}, path, &flow, &job->failure))
        return NULL;
    for (size_t index = 0; flow_warning(flow, index) != NULL; index++)
        complain("warning: %s", flow_warning(flow, index));
    return flow;
}

static json_t *describe(const struct flow *flow) {
    json_t *queues = json_array();
    json_t *warnings = json_array();

    for (const char *const *name = flow_queue_names(flow); *name != NULL; name++)
        queues = list_with(queues, text_to_json(*name));
    for (size_t index = 0; flow_warning(flow, index) != NULL; index++)
        warnings = list_with(warnings, text_to_json(flow_warning(flow, index)));
    return json_pack("{so so}", "queues", queues, "warnings", warnings);
}

static bool check(struct command_job *job) {
    char *text;
    size_t size;
    struct flow *flow = load(job, &text, &size);

    if (flow != NULL && job->json)
        job_print_json(job, describe(flow));
    else if (flow != NULL)
        puts("the flow is valid");
    flow_destroy(flow);
    free(text);
    return !has_failed(&job->failure);
}

/* The node checks it too, but only here can a mistake be given with the name of its file. */
static bool apply(struct command_job *job) {
    char *text;
    size_t size;
    struct flow *flow = load(job, &text, &size);
    json_t *reply = flow != NULL ? client_put_flow(job, (struct flowring_slice){text, size}) : NULL;

    flow_destroy(flow);
    free(text);
    return reply != NULL && job_print_outcome(job, reply);
}

static bool show(struct command_job *job) {
    struct encoder flow;
    uint64_t version;

    if (!client_get_flow(job, &flow, &version))
        return false;
    struct flowring_slice text = flow.size > 0 ? encoder_slice(&flow) : flowring_text("");
    if (job->json) {
        json_t *string = json_stringn(text.data, text.size);
        if (string == NULL)
            fail(&job->failure, "the flow is not UTF-8, so JSON cannot hold it; leave --json out");
        else
            job_print_json(job, json_pack("{so so}", "flow_version", count_to_json(version), "flow", string));
    } else if (!write_all(STDOUT_FILENO, text)) {
        fail_errno(&job->failure, "cannot write to standard output");
    }
    encoder_fini(&flow);
    return !has_failed(&job->failure);
}

static const struct flag flags[] = {
    {"force", FLAG_SWITCH, offsetof(struct command_job, force),
     .help = "Apply although a member is disconnected. It gets the flow when it rejoins."},
    {NULL},
};

static const struct verb verbs[] = {
    {"show", .run = show},
    {"apply", apply, "FILE", .may_be_forced = true},
    {"check", check, .operand = "FILE"},
    {NULL},
};

const struct command_syntax FLOW_SYNTAX = {
    .name = "flow",
    .operands = "show|apply FILE|check FILE",
    .description = "Every node of a cluster runs the same flow. A FILE of - is standard input.\n"
                   "\n"
                   "  show         Print the cluster's flow, byte for byte as it was applied.\n"
                   "  apply FILE   Check a flow, then change it on every node, without a restart.\n"
                   "  check FILE   Only check it. No node is needed.",
    .flags = flags,
    .shared_flags = JOB_FLAGS,
};

int flow_main(int argc, char **argv) {
    return job_main(&FLOW_SYNTAX, verbs, argc, argv);
}
