#include "tests/admin/cluster.h"
#include "tests/admin/http.h"

enum { MIB = 1024 * 1024 };

TestSuite(web, .init = home_isolate, .fini = cluster_free);

Test(web, nothing_under_api_is_served_without_the_token) {
    cluster_start(1, PATIENT);
    const char *right = token();
    const char *const *headers =
        ARGV("", "Authorization: Bearer \r\n", scratch_text("Authorization: Bearer %.63s\r\n", right),
             scratch_text("Authorization: Bearer %.63sx\r\n", right),
             scratch_text("Authorization: Bearer x%s\r\n", right + 1),
             scratch_text("Authorization: Bearer %s0\r\n", right),
             scratch_text("Authorization: Basic %s\r\n", right));
    const char *const *requests = ARGV("GET /api/status", "GET /api/flow", "PUT /api/flow", "GET /api/other",
                                       "POST /api/nodes/a/disconnect", "GET /%61pi/status");

    for (; *headers != NULL; headers++) {
        for (const char *const *request = requests; *request != NULL; request++) {
            struct answer answer = http_ask(&a, *request, *headers, NULL);
            expect_error(answer, 401, "flowring secret token");
            expect_text(answer.head, "WWW-Authenticate: Bearer");
        }
    }
    cr_expect(member_sees(&a, "a", "connected"));
    cr_expect_eq(
        http_ask(&a, "GET /api/status", scratch_text("authorization: bearer  %s\r\n", right), NULL).status,
        200);
}

Test(web, health_needs_no_token_and_is_good_only_while_connected) {
    cluster_start(2, PATIENT);
    struct answer answer = http_ask(&b, "GET /healthz", "", NULL);
    cr_expect_eq(answer.status, 200);
    cr_expect_str_eq(answer.body, "{\"state\":\"connected\"}\n");
    cr_expect_eq(http_ask(&b, "HEAD /healthz", "", NULL).status, 200);

    expect_field(api(&b, "POST /api/nodes/b/disconnect", NULL).body, "state", "disconnected");
    answer = http_ask(&b, "GET /healthz", "", NULL);
    cr_expect_eq(answer.status, 503);
    cr_expect_str_eq(answer.body, "{\"state\":\"disconnected\"}\n");

    cr_expect_eq(api(&a, "POST /api/nodes/b/connect", NULL).status, 200);
    EVENTUALLY(http_ask(&b, "GET /healthz", "", NULL).status == 200);
}

Test(web, a_flow_is_checked_and_then_served_byte_for_byte) {
    static const char flow[] = "# caf\xc3\xa9 \r\nqueues:\r\n  events: {strategy: round-robin}";

    cluster_start(1, PATIENT);
    expect_error(api(&a, "GET /api/flow", NULL), 404, "flowring flow apply");
    expect_field(api(&a, "PUT /api/flow", flow).body, "flow_version", "1");
    expect_error(api(&a, "PUT /api/flow", "queues:\n  events: {strategy: sideways}\n"), 400, "flow:2:");
    expect_error(api(&a, "PUT /api/flow", "\xff\x1b"), 400, "flow:");
    expect_error(api(&a, "PUT /api/flow", "queues:\n  \u201cevents\u201d:\n"), 400, "a curly quote");
    expect_error(api(&a, "PUT /api/flow", ""), 400, "flow:");

    struct answer answer = api(&a, "GET /api/flow", NULL);
    cr_expect_str_eq(answer.body, flow);
    expect_text(answer.head, "Flowring-Flow-Version: 1\r\n");
}

Test(web, a_bad_request_gets_its_status_and_a_remedy) {
    cluster_start(1, PATIENT);
    expect_error(api(&a, "GET /api/statuses", NULL), 404, "use /api/status");
    expect_error(api(&a, "POST /api/nodes/", NULL), 404, "disconnect, connect, offload or remove");
    expect_error(api(&a, "POST /api/nodes/a/explode", NULL), 404, "disconnect, connect, offload or remove");
    expect_error(api(&a, "POST /api/nodes//connect", NULL), 404, "the status lists them");
    expect_error(api(&a, "POST /api/nodes/z%22%ff/connect", NULL), 404, "no member \"z\"\\xff\"");
    expect_error(api(&a, scratch_text("POST /api/nodes/%0300d/connect", 0), NULL), 404, "so long an id");
    expect_error(api(&a, "POST /api/nodes/a/remove", NULL), 409, "offload it first");
    expect_error(api(&a, "POST /api/nodes/a/disconnect?force=true", NULL), 400, "cannot be forced");
    expect_error(api(&a, "POST /api/nodes/a/remove?force=maybe", NULL), 400, "true or false");
    expect_error(api(&a, "POST /api/nodes/a/disconnect?dry-run", NULL), 400, "the only parameter");

    struct answer answer = api(&a, "GET /api/nodes/a/disconnect", NULL);
    expect_error(answer, 405, "only POST");
    expect_text(answer.head, "Allow: POST");
    expect_error(api(&a, "DELETE /api/flow", NULL), 405, "GET, HEAD, PUT");

    int fd = http_connect(a.web_port);
    http_write(fd, "\x16\x03\x01 not HTTP at all\r\n\r\n");
    cr_expect_neq(http_finish(fd).status, 200);
    cr_expect(member_sees(&a, "a", "connected"));
}

Test(web, a_body_may_reach_the_limit_but_not_pass_it) {
    const char *largest = scratch_text("%s#%*s\n", IDLE_FLOW, MIB - (int)strlen(IDLE_FLOW) - 2, "");

    cluster_start(1, PATIENT);
    expect_error(http_ask(&a, "PUT /api/flow",
                          scratch_text("%sContent-Length: %d\r\n", authorization(), MIB + 1), NULL),
                 413, "at most 1024 KiB");
    expect_error(http_ask(&a, "GET /healthz", "Content-Length: 1\r\n", NULL), 413, "takes no body");

    int fd = http_begin(&a, "PUT /api/flow",
                        scratch_text("%sTransfer-Encoding: chunked\r\n", authorization()), NULL);
    http_write(fd, scratch_text("%x\r\n%s\r\n1\r\n\n\r\n0\r\n\r\n", MIB, largest));
    expect_error(http_finish(fd), 413, "at most 1024 KiB");

    command(&a, 0, ARGV("flow", "apply", flow_file(largest)));
    cr_expect(strcmp(command(&a, 0, ARGV("flow", "show")).out, largest) == 0);
    expect_text(command(&a, 1, ARGV("flow", "apply", flow_file(scratch_text("%s\n", largest)))).err,
                "over 1024 KiB");
}

Test(web, a_request_that_waits_for_the_coordinator_holds_up_no_other) {
    cluster_start(2, PATIENT);
    member_freeze(&a);
    int waiting = http_begin(&b, "POST /api/nodes/b/disconnect", authorization(), NULL);
    expect_field(api(&b, "GET /api/status", NULL).body, "node", "b");

    /* Had the status waited its turn, this one would have timed out first. */
    member_thaw(&a);
    expect_field(http_finish(waiting).body, "state", "disconnected");
}

Test(web, a_node_stops_cleanly_while_a_request_waits_for_the_coordinator) {
    cluster_start(2, PATIENT);
    member_freeze(&a);
    int waiting = http_begin(&b, "POST /api/nodes/b/disconnect", authorization(), NULL);
    cr_expect_eq(api(&b, "GET /api/status", NULL).status, 200);
    member_stop(&b);
    cr_expect_neq(http_finish(waiting).status, 200);
}

Test(web, a_coordinator_that_does_not_answer_is_a_timeout_and_no_refusal) {
    cluster_start(2, PATIENT);
    member_freeze(&a);
    expect_error(api(&b, "POST /api/nodes/b/disconnect", NULL), 504, "whether the change was made");
}

Test(web, the_page_is_served_without_the_token_under_a_strict_policy) {
    cluster_start(1, PATIENT);
    struct answer page = http_ask(&a, "GET /", "", NULL);

    cr_expect_eq(page.status, 200);
    expect_text(page.head, "Content-Security-Policy: default-src 'none'; script-src 'self';");
    expect_text(page.head, "frame-ancestors 'none'");
    expect_text(http_ask(&a, "GET /page/main.js", "", NULL).head, "Content-Type: text/javascript");
    expect_error(http_ask(&a, "GET /page/../page.c", "", NULL), 404, "no such file");
    expect_error(http_ask(&a, "GET /main.js", "", NULL), 404, "no such path");
    expect_error(http_ask(&a, "POST /", "", NULL), 405, "GET");
}
