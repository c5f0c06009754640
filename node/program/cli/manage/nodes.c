#include "node/program/base/clock.h"
#include "node/program/base/format.h"
#include "node/program/cli/manage/client.h"
#include "node/program/cli/manage/job.h"
#include "node/program/cli/manage/status_text.h"

enum { POLL_MS = 200 };

#define PROGRESS_PAUSE_NS SECOND_NS

/* An id as one word of a command that the operator may paste into a shell. */
static struct long_text shell_word(const char *id) {
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.:@";
    const char *quote = id[strspn(id, plain)] == '\0' ? "" : "'";
    struct long_text word;
    char *out = stpcpy(word.text, quote);

    for (size_t index = 0; index < FLOWRING_NAME_BYTES_MAX && id[index] != '\0'; index++)
        out = *quote != '\0' && id[index] == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, &id[index], 1);
    stpcpy(out, quote);
    return word;
}

static bool act(struct command_job *job) {
    json_t *reply = client_act(job, job->operand, job->verb);
    return reply != NULL && job_print_outcome(job, reply);
}

/* ---- Offload ------------------------------------------------------------------------------------ */

struct offload_progress {
    struct long_text line; /* The last one printed. */
    uint64_t next_ns;
};

static void show_progress(struct offload_progress *progress, const json_t *status, const json_t *member) {
    const char *trouble = text_field(status, "trouble");
    const char *note = text_field(member, "note");
    struct long_text line =
        text_format("%s is offloading: %s flowfiles (%s) left%s%s%s%s", text_field(member, "id"),
                    format_count(count_field(member, "queued")).text,
                    format_bytes(count_field(member, "queued_bytes")).text, *note != '\0' ? "; " : "", note,
                    *trouble != '\0' ? "; " : "", trouble);

    if (strcmp(line.text, progress->line.text) == 0 || monotonic_ns() < progress->next_ns)
        return;
    print_line(stderr, "%s", line.text);
    progress->line = line;
    progress->next_ns = monotonic_ns() + PROGRESS_PAUSE_NS;
}

static bool fail_as_dropped(struct command_job *job, const json_t *member) {
    const char *note = text_field(member, "note");

    if (member == NULL)
        return fail(&job->failure, "%s was removed before its offload was seen to end; see the bulletins",
                    job->operand);
    return fail(
        &job->failure,
        "%s dropped out of the offload with %s flowfiles left, and is %s%s%s; offload it again to go on",
        job->operand, format_count(count_field(member, "queued")).text, text_field(member, "state"),
        *note != '\0' ? ": " : "", note);
}

/* Returns whether the member is offloaded. `loss` says why the status could not be had. */
static bool follow_offload(struct command_job *job, const char *id, struct failure *loss) {
    struct offload_progress progress = {0};
    bool is_offloading, is_offloaded;

    do {
        struct command_job poll = *job;
        json_t *status = client_get_status(&poll);
        if (status == NULL)
            return fail(loss, "%s", poll.failure.message);
        const json_t *member = status_member(status, id);
        is_offloading = strcmp(text_field(member, "state"), "offloading") == 0;
        is_offloaded = strcmp(text_field(member, "state"), "offloaded") == 0;
        if (is_offloading)
            show_progress(&progress, status, member);
        else if (!is_offloaded)
            fail_as_dropped(job, member);
        json_decref(status);
    } while (is_offloading && interrupt_pause(POLL_MS));
    return is_offloaded;
}

static bool explain_refused_offload(struct command_job *job) {
    struct failure refusal = job->failure;

    if (strstr(refusal.message, " is not running; ") == NULL)
        return false;
    job->failure.message[0] = '\0';
    return fail(&job->failure,
                "%s: on a machine that can read it, run flowring node --offload --id %s --data-dir DIR with "
                "the cluster's options",
                refusal.message, shell_word(job->operand).text);
}

static bool offload(struct command_job *job) {
    struct failure loss = {""};

    if (!interrupt_catch(&job->failure))
        return false;
    json_t *reply = client_act(job, job->operand, job->verb);
    if (reply == NULL)
        return explain_refused_offload(job);
    bool is_done = follow_offload(job, text_field(reply, "id"), &loss);
    json_decref(reply);

    if (is_done) {
        struct long_text message =
            text_format("%s is offloaded; remove it, or connect it to rejoin", job->operand);
        return job_print_outcome(job, json_pack("{so ss si si so}", "id", text_to_json(job->operand), "state",
                                                "offloaded", "stranded", 0, "stranded_bytes", 0, "message",
                                                text_to_json(message.text)));
    }
    struct long_text id = shell_word(job->operand);
    if (interrupt_has_come())
        return fail(&job->failure,
                    "the offload goes on; follow it with flowring nodes offload %s, or interrupt it with "
                    "flowring nodes disconnect %s",
                    id.text, id.text);
    return fail(&job->failure, "%s. The offload may go on: follow it with flowring nodes offload %s",
                loss.message, id.text);
}

static const struct flag flags[] = {
    {"force", FLAG_SWITCH, offsetof(struct command_job, force),
     .help = "Remove a node that is not offloaded, which strands the flowfiles that it holds, "
             "or one whose embedded ZooKeeper the ensemble cannot do without."},
    {NULL},
};

static const struct verb verbs[] = {
    {"disconnect", act, .operand = "ID"},
    {"connect", act, .operand = "ID"},
    {"offload", offload, .operand = "ID"},
    {"remove", act, "ID", .may_be_forced = true},
    {NULL},
};

const struct command_syntax NODES_SYNTAX = {
    .name = "nodes",
    .operands = "disconnect|connect|offload|remove ID",
    .description =
        "Changes a node's part in the cluster. 'flowring status' lists the ids.\n"
        "\n"
        "  disconnect   Keep it out, across restarts, until it is told to connect. It keeps its data.\n"
        "  connect      Let a disconnected or offloaded node rejoin.\n"
        "  offload      Move its flowfiles to the other nodes, and wait until that is done.\n"
        "  remove       Forget an offloaded node. It stops, and so does its embedded ZooKeeper.",
    .flags = flags,
    .shared_flags = JOB_FLAGS,
};

int nodes_main(int argc, char **argv) {
    return job_main(&NODES_SYNTAX, verbs, argc, argv);
}
