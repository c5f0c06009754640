/*
 * Crowds of strangers on the three ports of a node, and the peers and operators that must still get through.
 */
#include "tests/limits/caller.h"
#include "tests/support/zookeeper.h"
#include "transport/link/frame.h"

#include <unistd.h>

enum port { BALANCE, CLUSTER, WEB, PORT_COUNT };
enum manner { SILENT, SLOW, GARBLED };

/* A crowd outnumbers the places of any port, and three of them the descriptors of the node. */
enum { CROWD_SIZE = 300, FLOWFILE_COUNT = 2000 };
enum { MANY_DESCRIPTORS = 4096, LINK_PLACES = 256, WEB_PLACES = 128 };
enum { FEW_DESCRIPTORS = 256, FEW_PLACES = FEW_DESCRIPTORS / 8 };

#define OPTIONS "--heartbeat-interval", "100ms", "--heartbeat-misses", "1000", "--segment-bytes", "64K"

static struct member node;
static struct member peer;
static int crowds[PORT_COUNT][CROWD_SIZE];

static void stop_node(void) {
    member_free(&node);
}

TestSuite(ports, .init = cap_for_nodes, .fini = stop_node);

static unsigned number_of(enum port port) {
    return port == BALANCE ? node.balance_port : port == CLUSTER ? node.cluster_port : node.web_port;
}

/* The start of something that the node must wait for the rest of. */
static void begin_slowly(int fd, enum port port) {
    static const char request[] = "GET /healthz HTTP/1.1\r\nSlow: ";
    static const struct frame_header hello = {.type = FRAME_HELLO, .field_bytes = FRAME_FIELD_BYTES_MAX};

    if (port == WEB)
        say(fd, request, strlen(request));
    else
        say(fd, &hello, sizeof hello);
}

static void garble(int fd, struct generator *generator) {
    char garbage[2048];
    size_t size = sizeof(struct frame_header) + generator_below(generator, 2000);

    generator_fill(generator, garbage, size);
    memcpy(garbage + size, "\r\n\r\n", 4);
    say(fd, garbage, size + 4);
}

static void gather_crowds(enum host from, enum manner manner) {
    struct generator generator = {.state = 1};

    for (enum port port = 0; port < PORT_COUNT; port++) {
        for (size_t index = 0; index < CROWD_SIZE; index++) {
            int fd = crowds[port][index] = call(from, number_of(port));
            if (manner == SLOW)
                begin_slowly(fd, port);
            if (manner == GARBLED)
                garble(fd, &generator);
        }
    }
}

static size_t still_connected(enum port port) {
    size_t count = 0;

    for (size_t index = 0; index < CROWD_SIZE; index++)
        count += !is_hung_up(crowds[port][index]);
    return count;
}

static void await_crowds_of(size_t link_count, size_t web_count) {
    EVENTUALLY(still_connected(BALANCE) == link_count && still_connected(CLUSTER) == link_count &&
               still_connected(WEB) == web_count);
}

static void drip(enum manner manner) {
    for (enum port port = 0; manner == SLOW && port < PORT_COUNT; port++)
        for (size_t index = 0; index < CROWD_SIZE; index++)
            say(crowds[port][index], "x", 1);
}

static json_int_t queued_on_node(void) {
    return json_integer_value(json_object_get(member_row(&node, "node"), "queued"));
}

/* An operator applies a flow at the first try. A peer joins, and sends enough for many new segments. */
static void assert_all_are_served(enum manner manner) {
    file_write_text(
        scratch_path("flow.yaml"),
        scratch_text("queues: {events: {compress: none}}\n"
                     "processors: [{name: g, type: generate, size: 500, count: %d, to: events}]\n",
                     FLOWFILE_COUNT));
    drip(manner);
    cr_assert_eq(member_command(&node, ARGV("flow", "apply", "flow.yaml")), 0, "%s", node.command.err);
    member_start(&peer, "peer", ARGV(OPTIONS, "--send-only"));
    EVENTUALLY((drip(manner), queued_on_node() == 2 * FLOWFILE_COUNT));
    cr_assert(member_sees(&node, "peer", "connected"));
    member_stop(&peer);
    member_free(&peer);
    member_stop(&node);
}

static void start_node(unsigned descriptor_count) {
    member_start_within(descriptor_count, &node, "node", ARGV(OPTIONS));
    EVENTUALLY(member_sees(&node, "node", "connected"));
}

Test(ports, serve_peers_and_operators_beside_more_silent_callers_than_they_hold) {
    start_node(MANY_DESCRIPTORS);
    gather_crowds(THIS_HOST, SILENT);
    await_crowds_of(LINK_PLACES, WEB_PLACES);
    assert_all_are_served(SILENT);
}

Test(ports, serve_peers_and_operators_beside_more_slow_senders_than_they_hold) {
    start_node(MANY_DESCRIPTORS);
    gather_crowds(THIS_HOST, SLOW);
    await_crowds_of(LINK_PLACES, WEB_PLACES);
    assert_all_are_served(SLOW);
}

Test(ports, hang_up_on_garbage_and_serve_peers_and_operators) {
    start_node(MANY_DESCRIPTORS);
    gather_crowds(THIS_HOST, GARBLED);
    await_crowds_of(0, 0);
    assert_all_are_served(GARBLED);
}

Test(ports, leave_the_journal_its_descriptors_when_there_are_few) {
    start_node(FEW_DESCRIPTORS);
    gather_crowds(THIS_HOST, SILENT);
    await_crowds_of(FEW_PLACES, FEW_PLACES);
    assert_all_are_served(SILENT);
}

Test(ports, of_inputs_share_one_allowance_of_descriptors) {
    const unsigned inputs[PORT_COUNT] = {port_reserve(), port_reserve(), port_reserve()};

    file_write_text(scratch_path("inputs.yaml"),
                    scratch_text("queues: {events: {}}\nprocessors:\n"
                                 "- {name: one, type: listen-http, port: %u, to: events}\n"
                                 "- {name: two, type: listen-http, port: %u, to: events}\n"
                                 "- {name: three, type: site-to-site-in, to: events}\n",
                                 inputs[0], inputs[1]));
    member_start_within(FEW_DESCRIPTORS, &node, "node",
                        ARGV("--flow", "inputs.yaml", "--remote-input-port", scratch_text("%u", inputs[2])));
    member_await_log(&node, "one takes HTTP");
    member_await_log(&node, "two takes HTTP");
    member_await_log(&node, "RAW Site-to-Site is on");
    for (enum port port = 0; port < PORT_COUNT; port++) {
        for (size_t index = 0; index < CROWD_SIZE; index++)
            crowds[port][index] = call(THIS_HOST, inputs[port]);
        EVENTUALLY(is_hung_up(crowds[port][0]) && still_connected(port) <= FEW_PLACES / PORT_COUNT);
        cr_expect_gt(still_connected(port), 0);
    }
    member_stop(&node);
}

Test(ports, let_a_crowd_from_one_host_displace_only_its_own) {
    int earlier[PORT_COUNT];

    start_node(FEW_DESCRIPTORS);
    for (enum port port = 0; port < PORT_COUNT; port++)
        earlier[port] = call(THIS_HOST, number_of(port));
    gather_crowds(OTHER_HOST, SILENT);
    await_crowds_of(FEW_PLACES - 1, FEW_PLACES - 1);
    cr_assert(!is_hung_up(earlier[BALANCE]) && !is_hung_up(earlier[CLUSTER]));
    cr_assert_eq(http_get(earlier[WEB], "/healthz", ""), 200);
}

Test(ports, end_a_handshake_in_time_although_bytes_keep_coming) {
    member_start(
        &node, "node",
        ARGV("--link-timeout", "200ms", "--heartbeat-interval", "100ms", "--heartbeat-misses", "10"));
    for (enum port port = BALANCE; port <= CLUSTER; port++) {
        int fd = call(THIS_HOST, number_of(port));
        int said_count = 0;
        for (begin_slowly(fd, port); !is_hung_up(fd); usleep(50000)) {
            cr_assert_lt(++said_count, FRAME_FIELD_BYTES_MAX / 2, "the hello will soon be whole");
            say(fd, "x", 1);
        }
    }
    member_stop(&node);
}

static const char *authorization(void) {
    char token[FLOWRING_TOKEN_SIZE];

    cr_assert_eq(flowring_secret_token(member_secret_path(), token, NULL), FLOWRING_OK);
    return scratch_text("Authorization: Bearer %s\r\n", token);
}

Test(ports, never_displace_a_connection_that_has_shown_the_token) {
    start_node(FEW_DESCRIPTORS);
    int operator_fd = call(THIS_HOST, node.web_port);
    cr_assert_eq(http_get(operator_fd, "/api/status", authorization()), 200);
    gather_crowds(THIS_HOST, SILENT);
    await_crowds_of(FEW_PLACES, FEW_PLACES);
    cr_assert_not(is_hung_up(operator_fd));
}

Test(ports, close_web_connections_past_the_limit_and_serve_again_after) {
    int operators[2 * FEW_PLACES];

    member_start_within(FEW_DESCRIPTORS, &node, "node", NULL);
    for (size_t index = 0; index < COUNT_OF(operators); index++) {
        operators[index] = call(THIS_HOST, node.web_port);
        cr_assert_eq(http_get(operators[index], "/api/status", authorization()), 200);
    }
    cr_assert_null(member_status(&node));
    cr_assert_eq(close(operators[0]), 0);
    EVENTUALLY(member_status(&node) != NULL);
    member_stop(&node);
}

Test(ports, refuse_a_request_whose_head_is_too_large) {
    start_node(MANY_DESCRIPTORS);
    const char *format = "Cookie: %s\r\n";
    cr_assert_eq(
        http_get(call(THIS_HOST, node.web_port), "/healthz", scratch_text(format, repeated("x", 16000))),
        200);
    cr_assert_eq(
        http_get(call(THIS_HOST, node.web_port), "/healthz", scratch_text(format, repeated("x", 32 * KIB))),
        431);
    cr_assert_eq(http_get(call(THIS_HOST, node.web_port), repeated("/", 32 * KIB), ""), 414);
}
