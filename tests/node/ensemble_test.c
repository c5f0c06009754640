/* The ensemble's health, and the ways of changing its servers that the manual gives. */
#include "tests/node/node_support.h"

#include "tests/support/zookeeper.h"

static const char *new_server(void) {
    return scratch_text("127.0.0.1:%u:%u;%u", port_reserve(), port_reserve(), port_reserve());
}

static const char *connect_string(const char *const *servers) {
    const char *text = "";
    for (; *servers != NULL; servers++)
        text = scratch_text("%s%s127.0.0.1:%s", text, *text != '\0' ? "," : "", strchr(*servers, ';') + 1);
    return text;
}

/* For the next start of that node. */
static void configure(const char *id, unsigned number, const char *const *servers) {
    const char *list = *servers;
    while (*++servers != NULL)
        list = scratch_text("%s,%s", list, *servers);
    put(scratch_text("conf-%s/flowring.properties", id),
        scratch_text(
            "session-timeout = 4s\nzookeeper = embedded\nzookeeper-id = %u\nzookeeper-servers = %s\n", number,
            list));
}

static void start_with_server(struct member *member, const char *id, unsigned number,
                              const char *const *servers) {
    configure(id, number, servers);
    member_start(member, id, ARGV("--conf", scratch_text("conf-%s", id)));
}

static json_t *ensemble_of(struct member *member) {
    return json_object_get(member_status(member), "zookeeper");
}

static bool says(struct member *member, const char *text) {
    const char *summary = json_string_value(json_object_get(ensemble_of(member), "summary"));
    return summary != NULL && strstr(summary, text) != NULL;
}

/* That field of the server which the node runs, or "". */
static const char *server_field(struct member *member, const char *id, const char *field) {
    json_t *servers = json_object_get(ensemble_of(member), "servers");
    for (size_t index = 0; index < json_array_size(servers); index++) {
        json_t *server = json_array_get(servers, index);
        const char *node = json_string_value(json_object_get(server, "node"));
        if (node != NULL && strcmp(node, id) == 0)
            return json_string_value(json_object_get(server, field));
    }
    return "";
}

static void offload(struct member *via, const char *id) {
    EVENTUALLY(member_command(via, ARGV("nodes", "offload", id)) == 0);
}

static bool serves(struct member *member) {
    const char *mode = server_field(member, member->id, "mode");
    return strcmp(mode, "leader") == 0 || strcmp(mode, "follower") == 0;
}

static void restart_with(struct member *member, unsigned number, const char *const *servers) {
    member_stop(member);
    configure(member->id, number, servers);
    member_restart(member);
    EVENTUALLY(serves(member));
}

/* Gives the nodes of the first so many servers the new list, the leader's last. */
static void roll(struct member *const *members, unsigned count, const char *const *servers) {
    unsigned leader = 0;

    for (unsigned index = 0; count > 1 && index < count; index++) {
        EVENTUALLY(serves(members[index]));
        if (strcmp(server_field(members[index], members[index]->id, "mode"), "leader") == 0)
            leader = index;
    }
    for (unsigned step = 1; step <= count; step++) {
        unsigned index = (leader + step) % count;
        restart_with(members[index], index + 1, servers);
    }
}

Test(ensemble, a_removal_says_what_it_does_to_the_ensemble_and_the_server_can_be_replaced) {
    const char *const *old = ARGV(new_server(), new_server(), new_server());
    const char *const *new = ARGV(old[0], old[1], new_server());
    struct member a, b, c, d, plain;

    start_with_server(&a, "a", 1, old);
    start_with_server(&b, "b", 2, old);
    start_with_server(&c, "c", 3, old);
    member_start(&plain, "plain", ARGV("--zookeeper", connect_string(old)));
    EVENTUALLY(says(&plain, "3 of 3 servers serving, so the ensemble can lose 1") &&
               *server_field(&plain, "b", "mode") != '\0' && *server_field(&plain, "c", "mode") != '\0');
    EVENTUALLY(member_command(&a, ARGV("flow", "apply", filling_flow("flow.yaml", 5, "local"))) == 0);

    offload(&plain, "b");
    offload(&plain, "c");
    cr_assert_eq(member_command(&plain, ARGV("nodes", "remove", "c")), 0, "%s", plain.command.err);
    ASSERT_CONTAINS(plain.command.out, "2 of 3 servers serving, so one more failure halts the ensemble");
    cr_assert_eq(member_command(&plain, ARGV("nodes", "remove", "b")), 1);
    ASSERT_CONTAINS(plain.command.err, "removing b would halt ZooKeeper");
    cr_assert_eq(process_wait(&c.process), 0);
    EVENTUALLY(member_command(&plain, ARGV("nodes", "connect", "b")) == 0);
    member_await_log(&a, "bulletin: ZooKeeper has 2 of 3 servers serving");
    EVENTUALLY(member_command(&a, ARGV("status")) == 0 &&
               strstr(a.command.out, "\nZooKeeper has 2 of 3") != NULL);

    start_with_server(&d, "d", 3, new);
    EVENTUALLY(serves(&d));
    roll((struct member *[]){&a, &b}, 2, new);
    EVENTUALLY(says(&a, "3 of 3"));
    EVENTUALLY(member_sees(&plain, "d", "connected") && flow_version_of(&d) == 1);
    for (struct member **member = (struct member *[]){&a, &b, &c, &d, &plain, NULL}; *member != NULL;
         member++)
        member_free(*member);
}

Test(ensemble, a_lone_server_grows_to_three_a_node_at_a_time) {
    const char *const *three = ARGV(new_server(), new_server(), new_server());
    const char *const *two = ARGV(three[0], three[1]);
    struct member a, b, c;

    start_with_server(&a, "a", 1, ARGV(three[0]));
    EVENTUALLY(member_command(&a, ARGV("flow", "apply", filling_flow("flow.yaml", 5, "local"))) == 0);
    struct zookeeper first = {.address = connect_string(ARGV(three[0]))};
    zookeeper_shell(&first, "create /witness kept");

    start_with_server(&b, "b", 2, two);
    roll((struct member *[]){&a}, 1, two);
    start_with_server(&c, "c", 3, three);
    EVENTUALLY(serves(&c));
    roll((struct member *[]){&a, &b}, 2, three);
    EVENTUALLY(says(&a, "3 of 3"));
    EVENTUALLY(member_sees(&a, "c", "connected") && flow_version_of(&c) == 1);
    ASSERT_CONTAINS(
        zookeeper_shell(&(struct zookeeper){.address = connect_string(ARGV(three[2]))}, "get /witness"),
        "\nkept\n");
    member_free(&a);
    member_free(&b);
    member_free(&c);
}

Test(ensemble, a_leader_that_allows_it_tells_of_servers_that_the_node_was_not_given) {
    struct zookeeper zookeeper;
    struct member a;
    size_t leader = 0;

    zookeeper_start(&zookeeper, 3);
    EVENTUALLY(strstr(zookeeper_ask(&zookeeper, leader = (leader + 1) % 3, "srvr"), "Mode: leader") != NULL);
    member_start(&a, "a", ARGV("--zookeeper", scratch_text("127.0.0.1:%u", zookeeper.ports[leader])));
    EVENTUALLY(says(&a, "3 of 3"));
    zookeeper_kill(&zookeeper, (leader + 1) % 3);
    EVENTUALLY(says(&a, "2 of 3"));
    cr_assert_str_eq(json_string_value(json_object_get(ensemble_of(&a), "state")), "degraded");
    zookeeper_stop(&zookeeper);
    EVENTUALLY(says(&a, "halted"));
    member_free(&a);
}
