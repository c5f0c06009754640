#include "tests/support/member.h"

#include "tests/support/scratch.h"
#include "tests/support/zookeeper.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { WORDS_MAX = 96, LOG_END_BYTES = 3000 };

struct words {
    const char *items[WORDS_MAX];
    size_t count;
};

static void add(struct words *words, const char *const *more) {
    for (; more != NULL && *more != NULL; more++) {
        cr_assert_lt(words->count + 1, WORDS_MAX);
        words->items[words->count++] = scratch_text("%s", *more);
    }
}

static bool names_a_provider(const char *const *words) {
    for (; words != NULL && *words != NULL; words++)
        if (strcmp(*words, "--zookeeper") == 0 || strcmp(*words, "--cluster-dir") == 0 ||
            strcmp(*words, "--conf") == 0)
            return true;
    return false;
}

void home_isolate(void) {
    cr_assert(setenv("HOME", scratch_path("home"), true) == 0 && unsetenv("XDG_CONFIG_HOME") == 0 &&
              unsetenv("XDG_STATE_HOME") == 0);
}

const char *member_secret_path(void) {
    return scratch_path("secret");
}

static void spawn(struct member *member) {
    home_isolate();
    process_start(&member->process, member->argv, &(struct process_options){.directory = scratch_dir()});
}

static void await_service(struct member *member) {
    member_await_log(member, "administration is at ");
}

void member_launch(struct member *member, const char *id, const char *const *extra) {
    /* Blank text of the right size, so that it lasts as long as the test does. */
    struct words *words = memset(scratch_text("%*s", (int)sizeof *words, ""), 0, sizeof *words);

    *member = (struct member){.id = scratch_text("%s", id),
                              .data_dir = scratch_path("data-%s", id),
                              .web_port = port_reserve(),
                              .balance_port = port_reserve(),
                              .cluster_port = port_reserve(),
                              .argv = words->items};
    member->url = scratch_text("http://127.0.0.1:%u", member->web_port);
    add(words, ARGV((FLOWRING_PROGRAM), "node", "--id", id, "--data-dir", member->data_dir, "--secret-file",
                    member_secret_path(), "--web-port", scratch_text("%u", member->web_port),
                    "--balance-port", scratch_text("%u", member->balance_port), "--cluster-port",
                    scratch_text("%u", member->cluster_port)));
    if (!names_a_provider(extra))
        add(words, ARGV("--cluster-dir", scratch_path("cluster")));
    add(words, extra);
    spawn(member);
}

void member_start(struct member *member, const char *id, const char *const *extra) {
    member_launch(member, id, extra);
    await_service(member);
}

void member_restart(struct member *member) {
    cr_assert(process_poll(&member->process), "%s is still running", member->id);
    process_free(&member->process);
    spawn(member);
    await_service(member);
}

void member_restart_speaking(struct member *member, unsigned version_min, unsigned version_max) {
    member->argv[0] = BIN_DIR "/flowring-later";
    cr_assert_eq(setenv("PROTOCOL_VERSIONS", scratch_text("%u %u", version_min, version_max), true), 0);
    member_restart(member);
    member->argv[0] = FLOWRING_PROGRAM;
}

static void send_signal(struct member *member, int number) {
    cr_assert(!process_poll(&member->process), "%s has ended with status %d:\n%s", member->id,
              member->process.status, member->process.err);
    cr_assert_eq(kill(member->process.pid, number), 0);
}

void member_stop(struct member *member) {
    send_signal(member, SIGTERM);
    int status = process_wait(&member->process);
    cr_assert_eq(status, 0, "%s stopped with status %d:\n%s", member->id, status, member->process.err);
}

void member_kill(struct member *member) {
    send_signal(member, SIGKILL);
    process_wait(&member->process);
}

void member_freeze(struct member *member) {
    siginfo_t stopped;

    send_signal(member, SIGSTOP);
    cr_assert_eq(waitid(P_PID, (id_t)member->process.pid, &stopped, WSTOPPED), 0);
}

void member_thaw(struct member *member) {
    send_signal(member, SIGCONT);
}

const char *member_log(struct member *member) {
    process_poll(&member->process);
    return member->process.err;
}

void member_await_log(struct member *member, const char *text) {
    for (uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;;) {
        bool ended = process_poll(&member->process);
        if (strstr(member->process.err, text) != NULL)
            return;
        if (ended || gives_up_at(deadline_ms))
            cr_assert_fail("%s %s \"%s\":\n%s", member->id, ended ? "ended without logging" : "never logged",
                           text, member->process.err);
    }
}

int member_command(struct member *member, const char *const *words) {
    struct words command = {0};

    add(&command, ARGV(FLOWRING_PROGRAM));
    add(&command, words);
    add(&command, ARGV("--url", member->url, "--secret-file", member_secret_path()));
    if (member->command.pid != 0)
        process_free(&member->command);
    return process_run(&member->command, command.items,
                       &(struct process_options){.directory = scratch_dir()});
}

json_t *member_status(struct member *member) {
    json_decref(member->status);
    member->status = NULL;
    if (member_command(member, ARGV("status", "--json")) != 0)
        return NULL;
    member->status = json_loads(member->command.out, 0, NULL);
    cr_assert_not_null(member->status, "the status is not JSON:\n%s", member->command.out);
    return member->status;
}

static const char *text_of(const json_t *row, const char *key) {
    const char *text = json_string_value(json_object_get(row, key));
    return text != NULL ? text : "";
}

json_t *member_row(struct member *member, const char *id) {
    json_t *rows = json_object_get(member_status(member), "nodes");

    for (size_t index = 0; index < json_array_size(rows); index++)
        if (strcmp(text_of(json_array_get(rows, index), "id"), id) == 0)
            return json_array_get(rows, index);
    return NULL;
}

bool member_sees(struct member *member, const char *id, const char *state) {
    return strcmp(text_of(member_row(member, id), "state"), state) == 0;
}

const char *member_leader(struct member *member, const char *role) {
    json_t *rows = json_object_get(member_status(member), "nodes");

    for (size_t index = 0; index < json_array_size(rows); index++)
        if (json_is_true(json_object_get(json_array_get(rows, index), role)))
            return scratch_text("%s", text_of(json_array_get(rows, index), "id"));
    return "";
}

static void tell_last_words(struct member *member) {
    const char *log = member_log(member);
    size_t size = strlen(log);

    cr_log_warn("%s last had the trouble \"%s\", and its log ends:\n%s", member->id,
                text_of(member->status, "trouble"), log + (size > LOG_END_BYTES ? size - LOG_END_BYTES : 0));
}

void member_free(struct member *member) {
    if (has_given_up())
        tell_last_words(member);
    process_free(&member->process);
    if (member->command.pid != 0)
        process_free(&member->command);
    json_decref(member->status);
}
