#include "tests/admin/cluster.h"
#include "tests/admin/http.h"
#include "tests/support/zookeeper.h"

#include <stdlib.h>
#include <sys/stat.h>

#define OK "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"

TestSuite(client, .init = home_isolate, .fini = cluster_free);

static void create_secret(void) {
    run(0, ARGV("secret", "create", "--secret-file", member_secret_path()));
}

static struct printed ask_stranger(const char *const *words, const char *reply, int status) {
    struct stranger stranger = stranger_start();
    struct process process;

    launch(&process, &(struct member){.url = stranger.url}, words);
    stranger_serve(&stranger, reply);
    return finish(&process, status);
}

Test(client, a_secret_is_private_never_replaced_and_not_its_own_token) {
    const char *path = scratch_path("home/.config/flowring/secret");
    struct stat status;

    expect_text(run(1, ARGV("secret", "token")).err, "flowring secret create");
    expect_field(run(0, ARGV("secret", "create", "--json")).out, "secret_file", path);
    cr_expect(stat(path, &status) == 0 && (status.st_mode & 0777) == 0600);
    const char *first = field(run(0, ARGV("secret", "token", "--json")).out, "token");
    cr_expect_eq(strspn(first, "0123456789abcdef"), 64);
    cr_expect_null(strstr(file_read(path, NULL), first));

    expect_text(run(1, ARGV("secret", "create")).err, "exists");
    expect_text(run(0, ARGV("secret", "token")).out, first);
    cr_assert_eq(setenv("XDG_CONFIG_HOME", scratch_path("config"), true), 0);
    expect_text(run(0, ARGV("secret", "create")).out, scratch_path("config/flowring/secret"));
    cr_assert(unsetenv("XDG_CONFIG_HOME") == 0 && unsetenv("HOME") == 0);
    expect_text(run(1, ARGV("secret", "token")).err, "give --secret-file");
}

Test(client, another_clusters_secret_is_named_as_the_cause) {
    cluster_start(1, PATIENT);
    run(0, ARGV("secret", "create", "--secret-file", "other"));
    expect_text(run(1, ARGV("status", "--url", a.url, "--secret-file", "other")).err,
                "does not accept the secret in other");
    flow_file(scratch_text("%s#%*s\n", IDLE_FLOW, 900000, ""));
    expect_text(run(1, ARGV("flow", "apply", "flow.yaml", "--url", a.url, "--secret-file", "other")).err,
                "does not accept the secret in other");
}

Test(client, wrong_usage_ends_with_2_before_anything_is_asked) {
    struct stranger stranger = stranger_start();
    const struct member member = {.url = stranger.url};

    create_secret();
    expect_text(command(&member, 2, ARGV("nodes")).err, "disconnect|connect|offload|remove ID");
    expect_text(command(&member, 2, ARGV("nodes", "ofload", "b")).err, "did you mean \"offload\"?");
    expect_text(command(&member, 2, ARGV("nodes", "offload")).err, "the ID is missing");
    expect_text(command(&member, 2, ARGV("nodes", "remove", "b", "c")).err, "unexpected argument \"c\"");
    expect_text(command(&member, 2, ARGV("nodes", "offload", "b", "--force")).err, "cannot be forced");
    expect_text(command(&member, 2, ARGV("flow", "apply")).err, "the FILE is missing");
    expect_text(command(&member, 2, ARGV("flow", "show", "x")).err, "unexpected argument");
    expect_text(command(&member, 2, ARGV("status", "x")).err, "unexpected argument");
    expect_text(command(&member, 2, ARGV("secret", "burn")).err, "create|token");
    expect_text(run(2, ARGV("status", "--url", scratch_text("ftp%s", stranger.url + 4))).err,
                "http://HOST:PORT");
    expect_text(run(2, ARGV("status", "--url", scratch_text("%s/?x", stranger.url))).err, "http://HOST:PORT");
    cr_expect_not(stranger_was_called(&stranger));
}

Test(client, a_url_may_lack_its_scheme_or_end_in_a_slash_and_loopback_takes_no_proxy) {
    struct stranger proxy = stranger_start();

    cluster_start(1, PATIENT);
    cr_assert(setenv("http_proxy", proxy.url, true) == 0 && setenv("ALL_PROXY", proxy.url, true) == 0 &&
              unsetenv("no_proxy") == 0 && unsetenv("NO_PROXY") == 0);
    const char *const *urls =
        ARGV(a.url, scratch_text("%s/", a.url), scratch_text("localhost:%u", a.web_port));
    for (; *urls != NULL; urls++)
        command(&(struct member){.url = *urls}, 0, ARGV("status"));
    cr_expect_not(stranger_was_called(&proxy));
}

Test(client, silence_is_explained) {
    const struct member absent = {.url = scratch_text("http://127.0.0.1:%u", port_reserve())};

    create_secret();
    expect_text(command(&absent, 1, ARGV("nodes", "connect", "b")).err, "start that node, or give --url");
    expect_text(ask_stranger(ARGV("nodes", "connect", "b"), "", 1).err, "no answer from");
}

Test(client, what_is_no_node_is_not_believed_or_followed) {
    struct stranger target = stranger_start();

    create_secret();
    expect_text(ask_stranger(ARGV("status"), OK "{}", 1).err, "like a flowring node");
    expect_text(ask_stranger(ARGV("nodes", "remove", "b"), OK "<html>", 1).err, "like a flowring node");
    expect_text(ask_stranger(ARGV("status"), "SSH-2.0\r\n", 1).err, "like a flowring node");
    cr_expect_str_empty(ask_stranger(ARGV("flow", "show"), OK "<html>", 1).out);
    const char *redirect = scratch_text("HTTP/1.1 307 Moved\r\nLocation: %s\r\n\r\n", target.url);
    expect_text(ask_stranger(ARGV("status"), redirect, 1).err, "HTTP status 307");
    cr_expect_not(stranger_was_called(&target));
}

Test(client, no_control_character_from_a_node_reaches_the_terminal) {
    cluster_start(1, PATIENT);
    command(
        &a, 0,
        ARGV("flow", "apply",
             flow_file(
                 "queues: {q: {}}\nprocessors:\n- {name: t, type: tail, to: q, path: \"\\e[2J\\u009b\"}\n")));
    EVENTUALLY(strstr(command(&a, 0, ARGV("status")).out, "does not exist") != NULL);
    const char *table = command(&a, 0, ARGV("status")).out;
    cr_expect(strchr(table, '\x1b') == NULL && strstr(table, "\xc2\x9b") == NULL);
    expect_text(table, "\\x1b[2J\\xc2\\x9b");
    expect_text(command(&a, 0, ARGV("status", "--json")).out, "\\u009B");
}
