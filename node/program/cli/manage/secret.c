#include "node/program/base/secret_path.h"
#include "node/program/cli/manage/job.h"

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

static bool write_file(struct command_job *job,
                       enum flowring_status (*write)(const char *, struct flowring_error *), const char *done,
                       const char *next_step) {
    char room[PATH_MAX];
    const char *path = job_secret_path(job, room);
    struct flowring_error error;

    if (path == NULL)
        return false;
    if (write(path, &error) != FLOWRING_OK)
        return fail(&job->failure, "%s", error.message);
    if (job->json)
        return job_print_json(job, json_pack("{so}", "secret_file", text_to_json(path)));
    print_line(stdout, "%s %s; copy it to every node of the cluster, %s", done, path, next_step);
    return true;
}

static bool create(struct command_job *job) {
    return write_file(job, flowring_secret_create, "created", "and keep its mode at 600");
}

static bool rotate(struct command_job *job) {
    return write_file(job, flowring_secret_rotate, "added a new secret to",
                      "then run flowring secret retire");
}

static bool retire(struct command_job *job) {
    return write_file(job, flowring_secret_retire, "dropped the old secret from", "which ends the rotation");
}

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
        "A cluster has one secret, which every node needs a copy of. No action asks a node.\n"
        "\n"
        "  create   Write a new secret. An existing one is never replaced.\n"
        "  token    Print the token for the HTTP API: \"Authorization: Bearer TOKEN\".\n"
        "  rotate   Add a new secret beside the old. Running nodes accept both once they have the file.\n"
        "  retire   Drop the old secret, once every node has the new. Then copy the file again.",
    .flags = flags,
    .shared_flags = JOB_FLAGS,
};

int secret_main(int argc, char **argv) {
    return job_main(&SECRET_SYNTAX, verbs, argc, argv);
}
