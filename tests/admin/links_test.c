/* What the status and the doctor say of links. */
#include "tests/admin/cluster.h"

TestSuite(links, .init = home_isolate, .fini = cluster_free);

/* Those of `a`, as `b` has heard of them. */
static const char *link_to(const char *peer, const char *name) {
    const json_t *links = json_object_get(member_row(&b, "a"), "links");
    for (size_t index = 0; index < json_array_size(links); index++) {
        const json_t *link = json_array_get(links, index);
        const char *value = json_string_value(json_object_get(link, name));
        if (value != NULL && strcmp(json_string_value(json_object_get(link, "peer")), peer) == 0)
            return value;
    }
    return "";
}

static bool status_says(const char *text) {
    return strstr(command(&b, 0, ARGV("status")).out, text) != NULL;
}

static void start(struct member *member, const char *id, const char *name, const char *value) {
    member_start(member, id,
                 ARGV("--heartbeat-interval", "100ms", "--heartbeat-misses", "1000", name, value));
    EVENTUALLY(member_sees(&a, id, "connected"));
}

static struct printed examine_a(int status) {
    return run(status, ARGV("doctor", "--data-dir", a.data_dir, "--secret-file", member_secret_path(),
                            "--web-port", scratch_text("%u", a.web_port)));
}

Test(links, of_one_kind_are_named_once_and_mixed_ones_each) {
    start(&a, "a", "--link", "auto");
    start(&b, "b", "--link", "auto");
    cluster_fill("strategy: round-robin");
    EVENTUALLY(status_says("\nLinks run on shm.\n"));
    expect_text(examine_a(0).out, "the node's links are open");

    start(&c, "c", "--tls", "on");
    EVENTUALLY(status_says("\na links to b on shm, to c on tcp with TLS\n"));
    cr_expect_str_eq(link_to("b", "link"), "shm");
    cr_expect_str_eq(link_to("c", "link"), "tcp");
}

Test(links, that_are_refused_are_told_with_the_remedy) {
    start(&a, "a", "--link", "shm");
    start(&b, "b", "--link", "tcp");
    command(&a, 0, ARGV("flow", "apply", flow_file(IDLE_FLOW)));

    EVENTUALLY(strstr(link_to("b", "refusal"), "give both the same link") != NULL);
    cr_expect_str_empty(link_to("b", "link"));
    cr_expect(status_says("a cannot link to b: "));
    expect_text(examine_a(1).out, "the node cannot link to b: ");
}
