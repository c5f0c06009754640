#include "node/program/base/clock.h"
#include "node/program/base/secret_path.h"
#include "node/program/cli/manage/client.h"

/* A node that has just been given the file needs a moment to read it, and to tell the others. */
#define SPREAD_PATIENCE_NS (2 * SECOND_NS)

enum { POLL_MS = 100 };

const char *job_secret_path(struct command_job *job, char room[PATH_MAX]) {
    if (job->secret_file != NULL)
        return job->secret_file;
    if (default_secret_path(room))
        return room;
    fail(&job->failure, "neither XDG_CONFIG_HOME nor HOME says where the secret is; give --secret-file");
    return NULL;
}

bool job_read_token(struct command_job *job, char token[FLOWRING_TOKEN_SIZE]) {
    char room[PATH_MAX];
    const char *path = job_secret_path(job, room);
    struct flowring_error error;

    return path != NULL && (flowring_secret_token(path, token, &error) == FLOWRING_OK ||
                            fail(&job->failure, "%s%s", error.message,
                                 job->secret_file == NULL ? default_secret_hint() : ""));
}

/* `result` is for --json, and is borrowed. It may be NULL. */
static bool write_file(struct command_job *job,
                       enum flowring_status (*write)(const char *, struct flowring_error *), const char *done,
                       const char *next_step, const json_t *result) {
    char room[PATH_MAX];
    const char *path = job_secret_path(job, room);
    struct flowring_error error;

    if (path == NULL)
        return false;
    if (write(path, &error) != FLOWRING_OK)
        return fail(&job->failure, "%s", error.message);
    if (job->json)
        return job_print_json(job, object_with(result != NULL ? json_deep_copy(result) : json_object(),
                                               "secret_file", text_to_json(path)));
    print_line(stdout, "%s %s; copy it to every node of the cluster, %s", done, path, next_step);
    return true;
}

static bool create(struct command_job *job) {
    return write_file(job, flowring_secret_create, "created", "and keep its mode at 600", NULL);
}

static bool rotate(struct command_job *job) {
    return write_file(job, flowring_secret_rotate, "added a new secret to", "then run flowring secret retire",
                      NULL);
}

/* ---- Retiring ---- */

/* Sorts out the members that do not say that they hold that secret. NULL without memory. */
static json_t *sort_members(const json_t *status, const char *secret_id) {
    json_t *lacking = json_array(), *unknown = json_array();

    JSON_EACH (member, json_object_get(status, "nodes")) {
        bool has_told = flag_field(member, "in_touch") && *text_field(member, "secret_id") != '\0';
        json_t **list = has_told ? &lacking : &unknown;
        if (!has_told || !field_is(member, "secret_id", secret_id))
            *list = list_with(*list, text_to_json(text_field(member, "id")));
    }
    return json_pack("{sb so so}", "checked", status != NULL, "lacking", lacking, "unknown", unknown);
}

/* It works on a copy of the job, which gets the failure if no node answers. */
static json_t *check_members(struct command_job *check) {
    uint64_t deadline_ns = monotonic_ns() + SPREAD_PATIENCE_NS;
    char room[PATH_MAX], secret_id[FLOWRING_SECRET_ID_SIZE];
    const char *path = job_secret_path(check, room);
    struct flowring_error error;
    json_t *result = NULL;

    if (path != NULL && flowring_secret_id(path, secret_id, &error) != FLOWRING_OK)
        fail(&check->failure, "%s", error.message);
    check->has_short_timeout = true;
    do {
        json_t *status = has_failed(&check->failure) ? NULL : client_get_status(check);
        json_decref(result);
        result = sort_members(status, secret_id);
        json_decref(status);
    } while (json_array_size(json_object_get(result, "lacking")) > 0 && monotonic_ns() < deadline_ns &&
             interrupt_pause(POLL_MS));
    return result;
}

/* It warns and does not refuse: copying the file, which is the next step anyway, lets such a member back in.
 */
static bool retire(struct command_job *job) {
    struct command_job check = *job;
    json_t *result = check_members(&check);
    bool is_done = result != NULL ? write_file(job, flowring_secret_retire, "dropped the old secret from",
                                               "which ends the rotation", result)
                                  : fail(&job->failure, "out of memory");

    if (is_done) {
        if (has_failed(&check.failure))
            complain("warning: could not check that every member has the new secret: %s",
                     check.failure.message);
        JSON_EACH (id, json_object_get(result, "lacking"))
            complain("warning: %s lacks the new secret, and is shut out by every node that gets this file; "
                     "copy it "
                     "there first",
                     json_string_value(id));
        JSON_EACH (id, json_object_get(result, "unknown"))
            complain(
                "warning: it is unknown whether %s has the new secret, as it is down or of release 0.1.0; "
                "copy this file there too",
                json_string_value(id));
    }
    json_decref(result);
    return is_done;
}

/* ---- The command ---- */

static bool print_token(struct command_job *job) {
    char token[FLOWRING_TOKEN_SIZE];

    if (!job_read_token(job, token))
        return false;
    if (job->json)
        return job_print_json(job, json_pack("{ss}", "token", token));
    puts(token);
    return true;
}

static const struct flag flags[] = {{NULL}};

static const struct verb verbs[] = {{"create", .run = create},
                                    {"token", .run = print_token},
                                    {"rotate", .run = rotate},
                                    {"retire", .run = retire},
                                    {NULL}};

const struct command_syntax SECRET_SYNTAX = {
    .name = "secret",
    .operands = "create|token|rotate|retire",
    .description =
        "A cluster has one secret, which every node needs a copy of. Only retire asks a node.\n"
        "\n"
        "  create   Write a new secret. An existing one is never replaced.\n"
        "  token    Print the token for the HTTP API: \"Authorization: Bearer TOKEN\".\n"
        "  rotate   Add a new secret beside the old. Running nodes accept both once they have the file.\n"
        "  retire   Drop the old secret, once every node has the new. Then copy the file again.\n"
        "           It warns of members that lack the new one.",
    .flags = flags,
    .shared_flags = JOB_FLAGS,
};

int secret_main(int argc, char **argv) {
    return job_main(&SECRET_SYNTAX, verbs, argc, argv);
}
