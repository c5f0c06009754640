#include "node/program/base/clock.h"
#include "node/program/base/format.h"
#include "node/program/cli/manage/client.h"
#include "node/program/cli/manage/job.h"
#include "node/program/cli/manage/status_text.h"

enum { POLL_MS = 200 };

#define PROGRESS_PAUSE_NS SECOND_NS

static bool act(struct command_job *job) {
    json_t *reply = client_act(job, job->operand, job->verb);
    return reply != NULL && job_print_outcome(job, reply);
}

/* ---- Following an offload ---- */

struct offload_progress {
    struct long_text line; /* The last one printed. */
    uint64_t next_ns;
    bool is_takeover;
    bool lacks_buddy;     /* Its takeover is stuck, so a forced removal would strand what is left. */
    uint64_t stuck_count; /* Of flowfiles. */
};

/* Only fewer flowfiles show that the buddy is back. The note also changes as the member is being removed. */
static void watch_buddy(struct offload_progress *progress, const json_t *member) {
    const char *note = text_field(member, "note");

    if (ends_with(note, " is out of touch; start that node")) {
        progress->lacks_buddy = true;
        progress->stuck_count = count_field(member, "queued");
    } else if (strstr(note, " is taking it over") != NULL &&
               count_field(member, "queued") < progress->stuck_count) {
        progress->lacks_buddy = false;
    }
}

/* The line says itself what has become of the member, and a warning holds no offload up. */
static const char *find_hindrance(const json_t *status, const json_t *member) {
    JSON_EACH (trouble, json_object_get(status, "troubles"))
        if (field_is(trouble, "severity", "error") &&
            (flag_field(member, "in_touch") || !field_is(trouble, "node", text_field(member, "id"))))
            return text_field(trouble, "message");
    return "";
}

static void show_progress(struct offload_progress *progress, const json_t *status, const json_t *member) {
    const char *trouble = find_hindrance(status, member);
    const char *note = text_field(member, "note");
    struct long_text line =
        text_format("%s is %s: %s flowfiles (%s) left%s%s%s%s", text_field(member, "id"),
                    member_label(member), format_count(count_field(member, "queued")).text,
                    format_bytes(count_field(member, "queued_bytes")).text, *note != '\0' ? "; " : "", note,
                    *trouble != '\0' ? "; " : "", trouble);

    if (strcmp(line.text, progress->line.text) == 0 || monotonic_ns() < progress->next_ns)
        return;
    print_line(stderr, "%s", line.text);
    progress->line = line;
    progress->next_ns = monotonic_ns() + PROGRESS_PAUSE_NS;
}

/*
 * Returns the first status in which the member is not offloading. Gives NULL after an interrupt, or if `loss`
 * says why the status could not be had.
 */
static json_t *follow(const struct command_job *job, const char *id, struct offload_progress *progress,
                      struct failure *loss) {
    do {
        struct command_job poll = *job;
        json_t *status = client_get_status(&poll);
        *loss = poll.failure;
        const json_t *member = status_member(status, id);
        if (strcmp(text_field(member, "state"), "offloading") != 0)
            return status;
        progress->is_takeover = strcmp(text_field(member, "copy_state"), "taking-over") == 0;
        watch_buddy(progress, member);
        show_progress(progress, status, member);
        json_decref(status);
    } while (interrupt_pause(POLL_MS));
    return NULL;
}

static bool print_success(struct command_job *job, const char *state, const json_t *reply,
                          const char *message) {
    /* clang-format off */
    return job_print_outcome(job, json_pack("{so ss si si sb so so}",
        "id", text_to_json(job->operand),
        "state", state,
        "stranded", 0,
        "stranded_bytes", 0,
        "stranded_is_known", true,
        "zookeeper_note", optional_text_to_json(text_field(reply, "zookeeper_note")),
        "message", text_to_json(message)));
    /* clang-format on */
}

/* ---- Offload ---- */

static bool end_offload(struct command_job *job, const json_t *reply, const json_t *member,
                        bool was_takeover) {
    const char *state = text_field(member, "state");
    const char *note = text_field(member, "note");

    if (member == NULL)
        return fail(&job->failure, "%s was removed before its offload was seen to end; see the bulletins",
                    job->operand);
    if (strcmp(text_field(member, "copy_state"), "taken-over") == 0)
        return print_success(job, state, reply,
                             text_format("%s is offloaded, as %s; remove it, or start it to rejoin empty",
                                         job->operand, *note != '\0' ? note : "it was taken over")
                                 .text);
    if (strcmp(state, "offloaded") == 0)
        return print_success(
            job, state, reply,
            text_format("%s is offloaded; remove it, or connect it to rejoin", job->operand).text);
    if (was_takeover && strcmp(state, "disconnected") != 0)
        return fail(&job->failure, "%s has returned, and is %s; offload it again to keep it out",
                    job->operand, state);
    if (was_takeover)
        return fail(&job->failure,
                    "the takeover of %s was called off; flowring status has the bulletin that says why, "
                    "and only that node's own data directory has its flowfiles now",
                    job->operand);
    return fail(
        &job->failure,
        "%s dropped out of the offload with %s flowfiles left, and is %s%s%s; offload it again to go on",
        job->operand, format_count(count_field(member, "queued")).text, state, *note != '\0' ? ": " : "",
        note);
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

static bool leave_offload(struct command_job *job, bool is_takeover, const struct failure *loss) {
    struct long_text id = shell_word(job->operand);

    if (!interrupt_has_come())
        return fail(&job->failure, "%s. The offload may go on: follow it with flowring nodes offload %s",
                    loss->message, id.text);
    if (is_takeover)
        return fail(&job->failure, "the takeover goes on; follow it with flowring nodes offload %s", id.text);
    return fail(&job->failure,
                "the offload goes on; follow it with flowring nodes offload %s, or interrupt it with "
                "flowring nodes disconnect %s",
                id.text, id.text);
}

static bool offload(struct command_job *job) {
    struct offload_progress progress = {0};
    struct failure loss;

    if (!interrupt_catch(&job->failure))
        return false;
    json_t *reply = client_act(job, job->operand, job->verb);
    if (reply == NULL)
        return explain_refused_offload(job);
    const char *id = text_field(reply, "id");
    json_t *status = follow(job, id, &progress, &loss);
    bool is_done = status != NULL ? end_offload(job, reply, status_member(status, id), progress.is_takeover)
                                  : leave_offload(job, progress.is_takeover, &loss);
    json_decref(status);
    json_decref(reply);
    return is_done;
}

/* ---- Removal, which waits for the takeover of a member that has a whole copy ---- */

static bool end_removal(struct command_job *job, const json_t *reply, const json_t *member,
                        bool lacked_buddy) {
    const char *note = text_field(member, "note");
    const char *zookeeper = text_field(reply, "zookeeper_note");

    if (member != NULL)
        return fail(&job->failure, "the removal of %s was called off, and it is %s%s%s; see the bulletins",
                    job->operand, text_field(member, "state"), *note != '\0' ? ": " : "", note);
    if (lacked_buddy)
        return fail(&job->failure, "%s was removed before its takeover was seen to end; see the bulletins",
                    job->operand);
    return print_success(job, "removed", reply,
                         text_format("%s is removed, and all its flowfiles are with other nodes%s%s",
                                     job->operand, *zookeeper != '\0' ? "; " : "", zookeeper)
                             .text);
}

/* It is not to be followed by forcing it again, which gives up on a takeover that is stuck. */
static bool leave_removal(struct command_job *job, const struct failure *loss) {
    if (interrupt_has_come())
        return fail(&job->failure,
                    "the takeover goes on, and %s is removed once it is done; follow it with "
                    "flowring status --watch",
                    job->operand);
    return fail(&job->failure, "%s. The removal may go on: follow it with flowring status --watch",
                loss->message);
}

static bool follow_removal(struct command_job *job, const json_t *reply) {
    const char *id = text_field(reply, "id");
    struct offload_progress progress = {0};
    struct failure loss;

    if (!interrupt_catch(&job->failure))
        return false;
    print_line(stderr, "%s", text_field(reply, "message"));
    json_t *status = follow(job, id, &progress, &loss);
    bool is_done = status != NULL ? end_removal(job, reply, status_member(status, id), progress.lacks_buddy)
                                  : leave_removal(job, &loss);
    json_decref(status);
    return is_done;
}

static bool remove_member(struct command_job *job) {
    json_t *reply = client_act(job, job->operand, job->verb);

    if (strcmp(text_field(reply, "state"), "offloading") != 0)
        return reply != NULL && job_print_outcome(job, reply);
    bool is_done = follow_removal(job, reply);
    json_decref(reply);
    return is_done;
}

static const struct flag flags[] = {
    {"force", FLAG_SWITCH, offsetof(struct command_job, force),
     .help = "Remove a node that is not offloaded, or one whose embedded ZooKeeper the ensemble cannot do "
             "without. A whole second copy in reach is taken over first, and the command waits for that. "
             "Without one, the node's flowfiles are stranded."},
    {NULL},
};

static const struct verb verbs[] = {
    {"disconnect", act, .operand = "ID"},
    {"connect", act, .operand = "ID"},
    {"offload", offload, .operand = "ID"},
    {"remove", remove_member, "ID", .may_be_forced = true},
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
        "               If it is dead, its buddy takes its second copy over and does so.\n"
        "  remove       Forget an offloaded node. It stops, and so does its embedded ZooKeeper.",
    .flags = flags,
    .shared_flags = JOB_FLAGS,
};

int nodes_main(int argc, char **argv) {
    return job_main(&NODES_SYNTAX, verbs, argc, argv);
}
