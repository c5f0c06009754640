/* What a program gains that has taken a node's web port. */
#include "tests/admin/cluster.h"
#include "tests/admin/http.h"

#include <unistd.h>

#define OK "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"

static struct stranger impostor;
static struct process process;

static void set_up(void) {
    home_isolate();
    cluster_start(1, PATIENT);
    impostor = stranger_start();
}

TestSuite(impostor, .init = set_up, .fini = cluster_free);

static void call_impostor(const char *const *words) {
    launch(&process, &(struct member){.url = impostor.url}, words);
}

static char *forward(const struct member *member, const char *request) {
    int fd = http_connect(member->web_port);

    http_write(fd, request);
    char *reply = http_read(fd);
    close(fd);
    return reply;
}

/* Has `a` prove itself to the command, and gives the command's connection. */
static int relay_proof(const char *const *words) {
    call_impostor(words);
    int fd = stranger_accept(&impostor);
    http_write(fd, forward(&a, http_read(fd)));
    return fd;
}

static char *replaced(const char *text, const char *old, const char *new) {
    const char *place = strstr(text, old);

    cr_assert_not_null(place, "no %s in %s", old, text);
    return scratch_text("%.*s%s%s", (int)(place - text), text, new, place + strlen(old));
}

Test(impostor, is_told_nothing_by_any_command_even_if_it_claims_to_be_old) {
    const char *old_node = "HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Bearer\r\n\r\n"
                           "{\"error\": \"the token is missing\"}";
    const char *const *commands[] = {ARGV("status"), ARGV("status", "--watch"), ARGV("flow", "show"),
                                     ARGV("flow", "apply", flow_file(IDLE_FLOW)),
                                     ARGV("nodes", "remove", "a")};

    for (size_t index = 0; index < sizeof commands / sizeof *commands; index++) {
        call_impostor(commands[index]);
        const char *request = stranger_serve(&impostor, old_node);
        cr_expect(strstr(request, token()) == NULL && strstr(request, "Authorization") == NULL);
        expect_text(finish(&process, 1).err, "a node of 0.1.0, upgrade it");
        cr_expect_not(stranger_was_called(&impostor));
    }
}

Test(impostor, cannot_use_a_proof_that_it_fetched_earlier) {
    const char *nonce = scratch_text("Flowring-Nonce: %064d\r\n", 0);
    struct answer proof = http_ask(&a, "GET /api/proof", nonce, NULL);

    cr_assert_eq(proof.status, 200);
    call_impostor(ARGV("status"));
    stranger_serve(&impostor, scratch_text(OK "%s", proof.body));
    expect_text(finish(&process, 1).err, "cannot prove");
    cr_expect_not(stranger_was_called(&impostor));
}

Test(impostor, that_relays_can_neither_repeat_nor_change_nor_divert_a_request) {
    member_start(&b, "b", PATIENT);
    int fd = relay_proof(ARGV("nodes", "connect", "a"));
    const char *request = http_read(fd);

    cr_expect_null(strstr(request, token()));
    expect_text(forward(&a, replaced(request, "/connect", "/disconnect")), "HTTP/1.1 401");
    expect_text(forward(&a, replaced(request, "/connect", "/connect?force=true")), "HTTP/1.1 401");
    expect_text(forward(&a, replaced(request, "POST", "PUT")), "HTTP/1.1 401");
    expect_text(forward(&b, request), "HTTP/1.1 401");
    http_write(fd, forward(&a, request));
    finish(&process, 0);
    expect_text(forward(&a, request), "HTTP/1.1 401");
    close(fd);
}

Test(impostor, that_relays_cannot_change_a_flow) {
    int fd = relay_proof(ARGV("flow", "apply", flow_file(IDLE_FLOW)));

    http_write(fd, forward(&a, http_read(fd))); /* The command first asks for the running flow. */
    close(fd);
    fd = stranger_accept(&impostor);
    http_write(fd, forward(&a, http_read(fd)));
    const char *request = replaced(http_read(fd), "Expect: 100-continue\r\n", "");

    http_write(fd, forward(&a, replaced(request, "events", "stolen")));
    expect_text(finish(&process, 1).err, "the body was changed");
    cr_expect_eq(api(&a, "GET /api/flow", NULL).status, 404);
    close(fd);
}

Test(impostor, that_relays_cannot_change_a_reply) {
    int fd = relay_proof(ARGV("status", "--json"));

    http_write(fd, replaced(forward(&a, http_read(fd)), "\"node\":\"a\"", "\"node\":\"z\""));
    expect_text(finish(&process, 1).err, "without the node's signature");
    close(fd);
}

/* Gives the node's whole reply to a command that shows the one flowfile, and the command's connection. */
static char *relay_show(int *fd) {
    struct answer list;

    EVENTUALLY(strstr((list = api(&a, "GET /api/queues/events/flowfiles", NULL)).body, "uuid") != NULL);
    *fd = relay_proof(ARGV("queues", "show", "events", scratch_text("%.36s", strstr(list.body, "uuid") + 7)));
    int node = http_connect(a.web_port);
    http_write(node, replaced(http_read(*fd), "HTTP/1.1", "HTTP/1.0"));
    return scratch_text(OK "%s", http_finish(node).body);
}

Test(impostor, that_relays_can_neither_change_nor_shorten_content) {
    int fd;

    file_write_text(scratch_path("in.log"), "pay alice\n");
    command(&a, 0, ARGV("flow", "apply", flow_file(tail_flow(""))));
    const char *reply = relay_show(&fd);
    http_write(fd, reply);
    close(fd);
    cr_expect_str_eq(finish(&process, 0).out, "pay alice");

    reply = relay_show(&fd);
    http_write(fd, replaced(reply, "alice", "carol"));
    close(fd);
    struct printed printed = finish(&process, 1);
    cr_expect_str_empty(printed.out);
    expect_text(printed.err, "the content was changed");

    reply = relay_show(&fd);
    http_write(fd, scratch_text("%.*s", (int)(strstr(reply, "E 00000000") - reply), reply));
    close(fd);
    expect_text(finish(&process, 1).err, "broke off");
}

Test(impostor, that_takes_the_port_after_the_proof_is_sent_nothing) {
    close(relay_proof(ARGV("flow", "apply", flow_file(IDLE_FLOW))));
    cr_expect_str_empty(http_read(stranger_accept(&impostor)));
    expect_text(finish(&process, 1).err, "it hung up");
}

Test(impostor, that_swallows_a_change_leaves_its_outcome_open) {
    int fd = relay_proof(ARGV("nodes", "connect", "a"));

    http_read(fd);
    close(fd);
    expect_text(finish(&process, 1).err, "whether the change was made");
}

Test(impostor, a_proxy_that_closes_each_connection_still_serves) {
    call_impostor(ARGV("status"));
    for (int round = 0; round < 2; round++) {
        int fd = stranger_accept(&impostor);
        http_write(fd, replaced(forward(&a, http_read(fd)), "\r\n", "\r\nConnection: close\r\n"));
        close(fd);
    }
    expect_text(finish(&process, 0).out, "connected");
}
