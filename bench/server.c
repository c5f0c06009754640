#include "bench/server.h"

#include "bench/net.h"
#include "bench/receiver.h"
#include "bench/report.h"
#include "bench/trial_dir.h"
#include "bench/wait.h"
#include "node/program/base/files.h"
#include "node/program/base/hex.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define PROOF_TIMEOUT_NS (5 * SECOND_NS)
#define GREETING_TIMEOUT_NS (2 * PROOF_TIMEOUT_NS)

enum { CALLERS_MAX = 128, SECRET_BYTES_MAX = 4096 };

/* A sender that has been challenged, and has yet to prove the secret. */
struct caller {
    struct control control; /* Its fd is -1 while the place is free. */
    struct host_port address;
    struct hex challenge;
    uint64_t due_ns;
};

struct server {
    const struct trial_plan *plan;
    struct encoder secret;
    struct host_port address;
    int listener;
    struct caller callers[CALLERS_MAX]; /* All are heard at once, so that a silent one holds up nobody. */
};

/* ---- The secret ---- */

#define NO_SECRET_REMEDY "; run flowring secret create on one machine, and copy that file to the others"

/* The proof is keyed by the file's own bytes in every release, so the library's token cannot stand in. */
static bool read_secret(struct encoder *secret, const char *path, struct flowring_error *error) {
    int result = file_read_whole(AT_FDCWD, path, SECRET_BYTES_MAX, secret, NULL);

    if (result < 0 && result != -EFBIG)
        return FAIL(error, false, "cannot read the secret %s: %s" NO_SECRET_REMEDY, path, strerror(-result));
    secret->size = MIN(secret->size, SECRET_BYTES_MAX);
    while (secret->size > 0 && isspace(secret->data[secret->size - 1]))
        secret->size--;
    return secret->size > 0 || FAIL(error, false, "the secret %s is empty" NO_SECRET_REMEDY, path);
}

/* The prefix keeps a false server from asking for a proof that is good for anything else. */
static struct hex prove(const struct encoder *secret, const char *challenge) {
    return hex_sign(encoder_slice(secret),
                    flowring_text(text_format("flowring bench %.64s", challenge).text));
}

/* ---- The sender's end ---- */

static bool answer_greeting(struct control *control, const struct encoder *secret, json_t *greeting,
                            struct flowring_error *error) {
    const char *challenge;
    int protocol;

    if (json_unpack(greeting, "{si ss}", "protocol", &protocol, "challenge", &challenge) != 0 ||
        protocol != CONTROL_PROTOCOL)
        return FAIL(error, false, "it speaks another version of the benchmark; run one release on both ends");
    return control_send(control, json_pack("{ss}", "proof", prove(secret, challenge).text), error);
}

static bool dial(struct control *control, const struct host_port *address, const struct encoder *secret,
                 struct flowring_error *error) {
    json_t *greeting;
    json_t *welcome = NULL;

    control->fd = net_connect(address, error);
    if (control->fd < 0 || !control_receive(control, GREETING_TIMEOUT_NS, &greeting, error))
        return FAIL(error, false,
                    "%s; is 'flowring bench --serve' running there, and not busy with another sender?",
                    error->message);
    bool admitted = answer_greeting(control, secret, greeting, error) &&
                    control_receive(control, GREETING_TIMEOUT_NS, &welcome, error);
    json_decref(greeting);
    json_decref(welcome);
    return admitted;
}

bool server_dial(struct control *control, const struct host_port *address, const char *secret_path,
                 struct flowring_error *error) {
    struct encoder secret = {0};
    bool admitted = read_secret(&secret, secret_path, error) && dial(control, address, &secret, error);

    encoder_fini(&secret);
    return admitted;
}

/* ---- Callers ---- */

static void hang_up(struct caller *caller) {
    close_fd(&caller->control.fd);
    caller->due_ns = 0;
}

static void hang_up_on_others(struct server *server, const struct caller *kept) {
    for (struct caller *caller = server->callers; caller < server->callers + CALLERS_MAX; caller++)
        if (caller != kept)
            hang_up(caller);
}

static void turn_away(struct caller *caller, const char *why) {
    complain("turned %s away: %s", caller->address.host, why);
    hang_up(caller);
}

/* The new caller takes a free place, or else the oldest caller's. Returns false if accepting failed. */
static bool challenge_newcomer(struct server *server) {
    struct caller *place = server->callers;
    struct flowring_error trouble;

    for (struct caller *caller = server->callers; caller < server->callers + CALLERS_MAX; caller++)
        if (caller->due_ns < place->due_ns)
            place = caller;
    if (place->control.fd >= 0)
        turn_away(place, "too many others are calling");
    place->control = (struct control){.fd = net_accept(server->listener, &place->address, &trouble)};
    if (place->control.fd < 0) {
        complain("%s", trouble.message);
        return false;
    }
    place->due_ns = monotonic_ns() + PROOF_TIMEOUT_NS;
    place->challenge = hex_draw();
    if (place->challenge.text[0] == '\0')
        turn_away(place, "the system gives no random numbers");
    else if (!control_send(
                 &place->control,
                 json_pack("{si ss}", "protocol", CONTROL_PROTOCOL, "challenge", place->challenge.text),
                 &trouble))
        turn_away(place, trouble.message);
    return true;
}

/* Whether its proof has come, and is right. */
static bool admit(const struct server *server, struct caller *caller) {
    struct flowring_error trouble;
    json_t *answer;

    if (!control_try_receive(&caller->control, &answer, &trouble)) {
        turn_away(caller, trouble.message);
        return false;
    }
    if (answer == NULL) {
        if (monotonic_ns() >= caller->due_ns)
            turn_away(caller, "it has not proved the secret in time");
        return false;
    }
    bool proved =
        hex_is(prove(&server->secret, caller->challenge.text),
               json_string_value(json_object_get(answer, "proof"))) ||
        FAIL(&trouble, false, "the secrets differ; give both ends a copy of the same --secret-file");
    json_decref(answer);
    if (!proved)
        control_send_error(&caller->control, &trouble);
    else if (control_send(&caller->control, json_object(), &trouble))
        return true;
    turn_away(caller, trouble.message);
    return false;
}

/* ---- Serving ---- */

static bool serve_trial(const struct server *server, struct control *control, struct flowring_error *error) {
    struct trial_plan plan = *server->plan;
    struct trial_dir dir;
    struct long_text port = text_format("%u", server->address.port);

    if (!trial_dir_create(&dir, plan.work_dir, error)) {
        control_send_error(control, error);
        return false;
    }
    settings_set(&plan.node, "balance-port", port.text);
    trial_dir_set_data_dir(&dir, "receiver", &plan.node);
    bool served = receiver_run(control, &plan, error);
    trial_dir_remove(&dir);
    return served;
}

/* A failed trial is only logged. False means that the server cannot go on. */
static bool serve_sender(struct server *server, struct caller *sender, struct flowring_error *error) {
    struct flowring_error trouble;

    complain("receiving from %s", sender->address.host);
    hang_up_on_others(server, sender);
    close(server->listener);
    if (!serve_trial(server, &sender->control, &trouble) && !interrupted())
        complain("the trial with %s failed: %s", sender->address.host, trouble.message);
    server->listener = net_listen(&server->address, error);
    if (server->listener >= 0 && !interrupted())
        complain("ready for the next sender");
    hang_up(sender);
    return server->listener >= 0;
}

static bool attend(struct server *server, struct flowring_error *error) {
    struct pollfd watched[CALLERS_MAX + 1] = {[CALLERS_MAX] = {.fd = server->listener, .events = POLLIN}};

    for (size_t index = 0; index < CALLERS_MAX; index++)
        watched[index] = (struct pollfd){.fd = server->callers[index].control.fd, .events = POLLIN};
    if (!poll_until(watched, CALLERS_MAX + 1, monotonic_ns() + SECOND_NS, error))
        return false;
    for (size_t index = 0; index < CALLERS_MAX; index++) {
        struct caller *caller = &server->callers[index];
        if (caller->control.fd >= 0 && (watched[index].revents != 0 || monotonic_ns() >= caller->due_ns) &&
            admit(server, caller))
            return serve_sender(server, caller, error);
    }
    return watched[CALLERS_MAX].revents == 0 || challenge_newcomer(server) ||
           poll_until(NULL, 0, monotonic_ns() + SECOND_NS, error);
}

static bool announce(const struct host_port *address, bool json, struct flowring_error *error) {
    if (json)
        printf("{\"host\": \"%s\", \"port\": %u}\n", address->host, address->port);
    else
        printf("Listening on %s\n", host_port_format(address->host, address->port).text);
    return report_flush(error);
}

bool server_run(const struct trial_plan *plan, bool json, struct flowring_error *error) {
    static struct server server; /* It is too large for a stack. */

    server.plan = plan;
    if (!read_secret(&server.secret, settings_get(&plan->node, "secret-file"), error))
        return false;
    snprintf(server.address.host, sizeof server.address.host, "%s", settings_get(&plan->node, "host"));
    server.address.port = plan_balance_port(plan);
    server.listener = net_listen(&server.address, error);
    if (server.listener < 0)
        return FAIL(error, false, "%s; choose another --host or --balance-port", error->message);

    for (size_t index = 0; index < CALLERS_MAX; index++)
        server.callers[index].control.fd = -1;
    for (bool serving = announce(&server.address, json, error); serving;)
        serving = attend(&server, error);
    hang_up_on_others(&server, NULL);
    close_fd(&server.listener);
    return interrupted();
}
