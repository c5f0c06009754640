/* Who is kept out: a node with another secret, an old token, and another site's page. */
#include "tests/admin/cluster.h"
#include "tests/admin/http.h"
#include "tests/support/zookeeper.h"

#include <stdio.h>
#include <sys/stat.h>

#define SHUT_OUT "neither joins nor stands for election"

TestSuite(trust, .init = home_isolate, .fini = cluster_free);

static const char *copy_secret(const char *name) {
    file_write_text(scratch_path("%s", name), file_read(member_secret_path(), NULL));
    cr_assert_eq(chmod(scratch_path("%s", name), 0600), 0);
    return scratch_path("%s", name);
}

static struct printed change_secret(const char *action, int status) {
    return command(&a, status, ARGV("secret", action));
}

static const char *status_with(const char *secret_path, const struct member *member) {
    return run(0, ARGV("status", "--json", "--url", member->url, "--secret-file", secret_path)).out;
}

Test(trust, a_node_with_another_secret_gets_nothing_and_stands_for_nothing_until_it_has_the_right_one) {
    const char *other = scratch_path("other");
    cluster_start(2, PATIENT);
    cluster_fill("strategy: round-robin");
    member_start(&c, "c", ARGV("--secret-file", other));
    member_await_log(&a, "refused a link from c at 127.0.0.1: it has another secret");
    cr_expect_null(member_row(&a, "c"));
    cr_expect_eq(total_queued(), LINE_COUNT);

    /* Now both roles are there for the taking. */
    member_stop(&a);
    member_stop(&b);
    member_await_log(&c, SHUT_OUT);
    expect_field(status_with(other, &c), "flow_version", "0");
    expect_text(field(status_with(other, &c), "trouble"), SHUT_OUT);
    member_restart(&b);
    EVENTUALLY(strcmp(member_leader(&b, "coordinator"), "b") == 0);
    cr_expect_null(strstr(member_log(&c), "c is the"), "%s", member_log(&c));

    copy_secret("other");
    EVENTUALLY(member_sees(&b, "c", "connected"));
}

Test(trust, a_retired_secret_keeps_no_link_opens_none_and_gives_no_token) {
    cluster_start(2, PATIENT);
    const char *old_header = authorization();
    member_start(&c, "c",
                 ARGV("--secret-file", copy_secret("left-behind"), "--heartbeat-interval", "100ms",
                      "--heartbeat-misses", "1000"));
    EVENTUALLY(json_is_true(json_object_get(member_row(&a, "c"), "reachable")));

    change_secret("retire", 1);
    change_secret("rotate", 0);
    change_secret("rotate", 1);
    member_await_log(&a, "info: bulletin: the secret file has changed: this node now accepts both");
    member_await_log(&b, "accepts both");
    cr_expect_eq(http_ask(&a, "GET /api/status", old_header, NULL).status, 200);

    EVENTUALLY(strcmp(text_of("b", "secret_id"), text_of("a", "secret_id")) == 0 &&
               *text_of("c", "secret_id") != '\0' &&
               strcmp(text_of("a", "secret_id"), text_of("c", "secret_id")) != 0);
    const char *warnings = change_secret("retire", 0).err;
    expect_text(warnings, "warning: c lacks the new secret");
    cr_expect_null(strstr(warnings, "b lacks"), "%s", warnings);
    member_await_log(&a, "the secret that opened it has been retired");
    member_await_log(&a, "refused a link from c");
    member_await_log(&c, "cannot link to the coordinator a");
    expect_error(http_ask(&a, "POST /api/nodes/b/disconnect", old_header, NULL), 401, "wrong");
    EVENTUALLY(json_is_true(json_object_get(member_row(&a, "b"), "reachable")));
    cr_expect(json_is_false(json_object_get(member_row(&a, "c"), "reachable")));
}

Test(trust, both_steps_of_a_rotation_at_once_shut_nobody_out) {
    cluster_start(2, PATIENT);
    member_freeze(&a);
    change_secret("rotate", 0);
    const struct member absent = {.url = scratch_text("http://127.0.0.1:%u", port_reserve())};
    expect_text(command(&absent, 0, ARGV("secret", "retire")).err, "warning: could not check");
    member_thaw(&a);
    member_await_log(&a, "accepts only");
    EVENTUALLY(member_command(&b, ARGV("flow", "apply", flow_file(IDLE_FLOW))) == 0);
    member_stop(&a);
    EVENTUALLY(strcmp(member_leader(&b, "coordinator"), "b") == 0);
}

Test(trust, a_spoilt_secret_file_is_reported_and_changes_nothing) {
    cluster_start(1, PATIENT);
    const char *header = authorization();
    file_write_text(member_secret_path(), "short");
    member_await_log(&a, "keeps the secret that it had");
    cr_expect_eq(http_ask(&a, "GET /api/status", header, NULL).status, 200);
}

/* Files under /proc have no size, and arguments are parted by NULs. */
static const char *arguments_of(pid_t pid) {
    char text[8192] = "";
    FILE *file = fopen(scratch_text("/proc/%d/cmdline", pid), "re");
    cr_assert_not_null(file);
    size_t size = fread(text, 1, sizeof text - 1, file);
    fclose(file);
    for (char *end = text; (end = memchr(text, '\0', size)) != NULL;)
        *end = ' ';
    return scratch_text("%s", text);
}

Test(trust, neither_secret_nor_token_shows_in_logs_status_or_arguments) {
    const char *hidden[4];
    cluster_start(2, PATIENT);
    hidden[0] = scratch_text("%.16s", file_read(member_secret_path(), NULL));
    hidden[1] = scratch_text("%.16s", token());
    change_secret("rotate", 0);
    member_await_log(&a, "accepts both");
    change_secret("retire", 0);
    member_await_log(&a, "accepts only");
    hidden[2] = scratch_text("%.16s", file_read(member_secret_path(), NULL));
    hidden[3] = scratch_text("%.16s", token());

    struct process watcher;
    launch(&watcher, &a, ARGV("status", "--watch"));
    process_await_output(&watcher, "connected");
    const char *const *shown =
        ARGV(arguments_of(a.process.pid), arguments_of(watcher.pid), command(&a, 0, ARGV("status")).out,
             api(&a, "GET /api/status", NULL).body, api(&a, "GET /metrics", NULL).body,
             run(0, ARGV("node", "--print-config", "--secret-file", member_secret_path())).out,
             member_log(&a), member_log(&b));
    expect_text(shown[1], "--watch");
    for (; *shown != NULL; shown++)
        for (size_t i = 0; i < 4; i++)
            cr_expect_null(strstr(*shown, hidden[i]), "%s", *shown);
    process_free(&watcher);
}

Test(trust, another_sites_page_changes_nothing_and_is_granted_nothing) {
    static const char from_afar[] = "Origin: https://other.example\r\n";
    static const char change[] = "POST /api/nodes/a/disconnect";
    cluster_start(1, PATIENT);
    const char *header = authorization();

    /* A form can set no header, and a script only after a preflight. */
    const char *form = scratch_text(
        "%sContent-Type: application/x-www-form-urlencoded\r\nCookie: token=%s\r\n", from_afar, token());
    expect_error(http_ask(&a, scratch_text("%s?access_token=%s", change, token()), form, ""), 401, "missing");
    struct answer preflight = http_ask(
        &a, "OPTIONS /api/nodes/a/disconnect",
        scratch_text(
            "%sAccess-Control-Request-Method: POST\r\nAccess-Control-Request-Headers: authorization\r\n",
            from_afar),
        NULL);
    cr_expect_eq(preflight.status, 401);
    cr_expect_null(strcasestr(preflight.head, "Access-Control"));
    cr_expect_null(strcasestr(http_ask(&a, "GET /healthz", from_afar, NULL).head, "Access-Control"));

    /* Even if a proxy in front adds the token. */
    for (const char *const *sign = ARGV(from_afar, "Origin: null\r\n", "Origin: http://test:81\r\n",
                                        "Sec-Fetch-Site: same-site\r\n");
         *sign != NULL; sign++)
        expect_error(http_ask(&a, change, scratch_text("%s%s", header, *sign), NULL), 403, "another site");
    cr_expect(member_sees(&a, "a", "connected"));

    for (const char *const *sign = ARGV("Origin: http://test\r\n",
                                        "Origin: https://proxy.example\r\nSec-Fetch-Site: same-origin\r\n");
         *sign != NULL; sign++)
        cr_expect_eq(http_ask(&a, "PUT /api/flow", scratch_text("%s%s", header, *sign), IDLE_FLOW).status,
                     200);
}

static int status_under(const char *host, const char *request) {
    int fd = http_connect(a.web_port);
    http_write(fd, scratch_text("%s HTTP/1.1\r\nHost: %s\r\nOrigin: http://%s\r\nConnection: close\r\n\r\n",
                                request, host, host));
    return http_finish(fd).status;
}

Test(trust, a_name_that_was_pointed_at_loopback_reads_and_changes_nothing) {
    cluster_start(1, PATIENT);
    cr_expect_eq(status_under("rebound.example:8080", "POST /api/nodes/a/disconnect"), 401);
    cr_expect_eq(status_under("rebound.example:8080", "GET /"), 403);
    cr_expect_eq(status_under("127.0.0.1.example", "GET /metrics"), 403);
    for (const char *const *host = ARGV("localhost:8080", "127.0.0.1:8080", "[::1]:8080"); *host != NULL;
         host++)
        cr_expect_eq(status_under(*host, "GET /nothing"), 404);
}
