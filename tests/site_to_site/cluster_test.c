#include "tests/site_to_site/client.h"

#include "tests/support/zookeeper.h"

TestSuite(server, .fini = receivers_free);

static bool lists(const struct receiver *asked, const char *host, const struct receiver *peer, int count) {
    return strstr(ask(asked->http_port, "GET /nifi-api/site-to-site/peers", NO_BODY).body,
                  scratch_text("{\"hostname\":\"%s\",\"port\":%u,\"secure\":false,\"flowFileCount\":%d}",
                               host, peer->http_port, count)) != NULL;
}

Test(server, peers_are_the_connected_nodes_and_an_offload_drops_open_transactions) {
    receiver_start(&a, "a", FLOW("", PORT_STEP), NULL);
    receiver_start(&b, "b", FLOW("", PORT_STEP), ARGV("--remote-input-host", "localhost"));
    struct call call = raw_open(&b, false);

    cr_expect_eq(raw_send(&call, "one"), RESPONSE_FINISHED);
    EVENTUALLY(lists(&a, "localhost", &b, 1) && lists(&b, "127.0.0.1", &a, 0));

    const char *path = http_offer(&b, packet_of("never"));
    cr_expect_eq(raw_offer(&call, packet_of("never"), RESPONSE_FINISH), RESPONSE_CONFIRM);
    cr_assert_eq(member_command(&a.member, ARGV("nodes", "offload", "b")), 0);
    EVENTUALLY(raw_state(&b, PORT_ID) == RESPONSE_PORT_STOPPED);
    cr_expect_eq(raw_confirm(&call), RESPONSE_ABORT);
    cr_expect_eq(http_end(&b, path, 12).status, 400);
    call_close(&call);

    /* Senders that were given its URL still find the others. */
    EVENTUALLY(lists(&b, "127.0.0.1", &a, 1) && !lists(&b, "localhost", &b, 0));
    cr_expect_not_null(strstr(ask(b.http_port, "GET /nifi-api/site-to-site", NO_BODY).body, "RUNNING"));
    cr_assert_eq(member_command(&a.member, ARGV("nodes", "connect", "b")), 0);
    receiver_await_port(&b);
    EVENTUALLY(lists(&a, "localhost", &b, 0));
}

Test(server, it_listens_only_while_the_flow_names_it) {
    receiver_launch(&a, "a", FLOW("", SINK_STEP), NULL);
    EVENTUALLY(member_sees(&a.member, "a", "connected"));
    cr_expect_eq(call_open(a.raw_port).fd, -1);
    cr_expect_eq(ask(a.http_port, "GET /nifi-api/site-to-site", NO_BODY).status, 404);

    receiver_apply(&a, USUAL_FLOW);
    receiver_await_port(&a);
    struct call idle = raw_open(&a, false);
    receiver_apply(&a, FLOW("", SINK_STEP));
    cr_expect_eq(raw_response(&idle), 0);
    call_close(&idle);
    member_await_log(&a.member, "Site-to-Site is off");
    cr_expect_eq(call_open(a.raw_port).fd, -1);
    cr_expect_eq(ask(a.http_port, "GET /nifi-api/site-to-site", NO_BODY).status, 404);
    member_stop(&a.member);
}

Test(server, a_port_of_its_own_shows_senders_nothing_else) {
    a.http_port = port_reserve();
    receiver_start(&a, "a", USUAL_FLOW, ARGV("--remote-input-http-port", scratch_text("%u", a.http_port)));
    cr_expect_eq(http_end(&a, http_offer(&a, packet_of("one")), 12).status, 200);
    cr_expect_eq(ask(a.http_port, "GET /metrics", NO_BODY).status, 404);
    cr_expect_eq(ask(a.member.web_port, "GET /nifi-api/site-to-site", NO_BODY).status, 404);
    member_stop(&a.member);
}

Test(server, nifis_keys_take_effect) {
    file_write_text(scratch_path("conf/nifi.properties"),
                    "nifi.remote.input.host=localhost\nnifi.remote.input.secure=false\n"
                    "nifi.remote.input.http.enabled=true\nnifi.remote.input.http.transaction.ttl=45 sec\n");
    receiver_start(&a, "a", USUAL_FLOW, ARGV("--conf", "conf"));
    cr_expect(lists(&a, "localhost", &a, 0));
    cr_expect_str_eq(
        reply_header(ask(a.http_port, "POST " TRANSACTIONS, NO_BODY), SITE_HEADER("server-transaction-ttl")),
        "45");

    /* Unset, secure is true and HTTP is off. */
    member_stop(&a.member);
    file_write_text(scratch_path("conf/nifi.properties"), "nifi.remote.input.secure=false\n");
    member_restart(&a.member);
    receiver_await_port(&a);
    cr_expect_eq(ask(a.http_port, "POST " TRANSACTIONS, NO_BODY).status, 403);
    cr_expect_null(strstr(ask(a.http_port, "GET /nifi-api/site-to-site", NO_BODY).body, "HttpListeningPort"));
    member_stop(&a.member);
    file_write_text(scratch_path("conf/nifi.properties"), "nifi.remote.input.host=localhost\n");
    member_restart(&a.member);
    member_await_log(&a.member, "a secure input needs certificates");
}

/* By its spelling 127.1 is off loopback, but nothing sent to it leaves the machine. */
Test(server, off_loopback_anonymous_senders_must_be_allowed_by_name) {
    struct process doctor;

    receiver_launch(&a, "a", USUAL_FLOW, ARGV("--input-host", "127.1"));
    member_await_log(&a.member, "--allow-anonymous-senders");
    cr_expect_eq(call_open(a.raw_port).fd, -1);
    cr_expect_eq(ask(a.http_port, "POST " TRANSACTIONS, NO_BODY).status, 404);
    cr_expect_eq(
        process_run(&doctor,
                    ARGV((FLOWRING_PROGRAM), "doctor", "--flow", "flow.yaml", "--input-host", "127.1",
                         "--remote-input-port", "0", "--balance-port", "0", "--web-port", "0"),
                    &(struct process_options){.directory = scratch_dir()}),
        1);
    cr_expect_not_null(strstr(doctor.out, "Site-to-Site would not listen"));
    process_free(&doctor);

    receiver_start(&b, "b", USUAL_FLOW, ARGV("--input-host", "127.1", "--allow-anonymous-senders"));
    expect_delivered(&b, 0);
}

Test(server, a_port_that_senders_could_not_use_is_refused_with_the_flow) {
    static const char *const cases[][2] = {{"port-id: short", "only a UUID"},
                                           {"run-on: primary", "remove run-on"},
                                           {"port-id: " PORT_ID, "already has this port-id"}};
    struct process check;

    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        file_write_text(
            scratch_path("flow.yaml"),
            scratch_text(USUAL_FLOW "  - {name: p, type: site-to-site-in, to: in, %s}\n", cases[index][0]));
        cr_expect_eq(
            process_run(&check, ARGV((FLOWRING_PROGRAM), "flow", "check", scratch_path("flow.yaml")), NULL),
            1);
        cr_expect_not_null(strstr(check.err, cases[index][1]), "%s", check.err);
        process_free(&check);
    }
}

static void be(const char *name) {
    SSL_CTX_free(client_tls);
    client_tls = SSL_CTX_new(TLS_client_method());
    SSL_CTX_set_verify(client_tls, SSL_VERIFY_PEER, NULL);
    cr_assert_eq(SSL_CTX_load_verify_file(client_tls, scratch_path("root.pem")), 1);
    if (name != NULL)
        cr_assert(SSL_CTX_use_certificate_chain_file(client_tls, scratch_path("%s.pem", name)) == 1 &&
                  SSL_CTX_use_PrivateKey_file(client_tls, scratch_path("%s.key", name), SSL_FILETYPE_PEM) ==
                      1);
}

Test(server, secure_takes_only_senders_that_the_truststore_vouches_for) {
    static const char script[] =
        "new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
        "  -subj /CN=$name -keyout $name.key -out $name.pem \"$@\"; };"
        "signed() { new \"$@\" -CA root.pem -CAkey root.key; };"
        "new root; new stranger; signed node; signed sender; signed server -addext "
        "extendedKeyUsage=serverAuth";
    static const char *const refused[] = {NULL, "stranger", "server"};
    struct process openssl;

    cr_assert_eq(process_run(&openssl, ARGV("sh", "-ec", script),
                             &(struct process_options){.directory = scratch_dir()}),
                 0);
    process_free(&openssl);
    be("sender");
    receiver_start(&a, "a", USUAL_FLOW,
                   ARGV("--remote-input-secure", "on", "--certificate", "node.pem", "--private-key",
                        "node.key", "--truststore", "root.pem"));
    cr_expect_not_null(
        strstr(ask(a.http_port, "GET /nifi-api/site-to-site", NO_BODY).body, "\"siteToSiteSecure\":true"));
    cr_expect_eq(http_end(&a, http_offer(&a, packet_of("one")), 12).status, 200);
    cr_expect_eq(ask(a.http_port, "GET /api/status", NO_BODY).status, 401);

    for (size_t index = 0; index < 3; index++) {
        be(refused[index]);
        cr_expect_eq(raw_state(&a, PORT_ID), 0);
        cr_expect_eq(ask(a.http_port, "POST " TRANSACTIONS, NO_BODY).status, 403);
        cr_expect_neq(ask(a.http_port, "GET /healthz", NO_BODY).status, 403);
    }
    SSL_CTX_free(client_tls);
    client_tls = NULL;
    cr_expect_eq(raw_state(&a, PORT_ID), 0);
    be("sender");
    expect_delivered(&a, 1);
    member_stop(&a.member);
}
