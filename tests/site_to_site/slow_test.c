/* More slow clients than an input has places, and the senders and operators that must still get through. */
#include "tests/site_to_site/client.h"
#include "tests/support/zookeeper.h"

#include <sys/socket.h>
#include <unistd.h>

#define VERSION "x-nifi-site-to-site-protocol-version: 1\r\n"

enum { CROWD_SIZE = 300, PIECE_BYTES = 4096 };

static struct call crowd[CROWD_SIZE];
static unsigned listen_port;

static void start(void) {
    listen_port = port_reserve();
    receiver_start(
        &a, "a",
        scratch_text(USUAL_FLOW "  - {name: posts, type: listen-http, port: %u, to: in}\n", listen_port),
        ARGV("--durability", "buffered"));
    member_await_log(&a.member, "posts takes HTTP");
}

TestSuite(slow, .init = start, .fini = receivers_free);

static void say(struct call *call, const char *text) {
    call_write(call, flowring_text(text));
}

/* Returns once the node has taken the head. */
static struct call begin_post(unsigned port, const char *path, size_t size) {
    struct call call = call_open(port);
    char go_on[sizeof "HTTP/1.1 100 Continue\r\n\r\n" - 1];

    say(&call, scratch_text("POST %s HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n" VERSION
                            "Content-Length: %zu\r\n\r\n",
                            path, size));
    cr_assert(call_read(&call, go_on, sizeof go_on));
    return call;
}

static void expect_post_to_succeed(void) {
    cr_expect_eq(ask(listen_port, "POST /contentListener", flowring_text("honest")).status, 200);
}

static void expect_transaction_to_succeed(void) {
    cr_expect_eq(http_end(&a, http_offer(&a, packet_of("honest")), 12).status, 200);
}

Test(slow, dripped_posts_give_way_before_a_slow_sender_that_gets_on) {
    const char *piece = scratch_text("%*s", PIECE_BYTES, "");
    struct call steady = begin_post(listen_port, "/contentListener", (size_t)CROWD_SIZE * PIECE_BYTES);

    for (size_t index = 0; index < CROWD_SIZE; index++) {
        say(&steady, piece);
        crowd[index] = begin_post(listen_port, "/contentListener", 1000);
        say(&crowd[index], "x");
    }
    cr_expect_eq(reply_read(&steady).status, 200);
    expect_post_to_succeed();
    expect_delivered(&a, 2);
}

Test(slow, idle_connections_give_way) {
    for (size_t index = 0; index < CROWD_SIZE; index++) {
        crowd[index] = begin_post(listen_port, "/contentListener", 1);
        say(&crowd[index], "x");
        cr_assert_eq(reply_read(&crowd[index]).status, 200);
    }
    expect_delivered(&a, CROWD_SIZE);
}

Test(slow, readers_of_the_web_port_give_way) {
    for (size_t index = 0; index < CROWD_SIZE; index++) {
        crowd[index] = call_open(a.http_port);
        cr_assert_eq(setsockopt(crowd[index].fd, SOL_SOCKET, SO_RCVBUF, &(int){1}, sizeof(int)), 0);
        for (int count = 0; count < 20; count++)
            say(&crowd[index], "GET /page/api.js HTTP/1.1\r\nHost: a\r\n\r\n");
    }
    cr_expect_not_null(member_status(&a.member));
    expect_transaction_to_succeed();
}

Test(slow, dripped_uploads_leave_the_web_port_to_senders_and_operators) {
    for (size_t index = 0; index < CROWD_SIZE; index++) {
        crowd[index] = begin_post(a.http_port, scratch_text("%s/flow-files", http_offer(&a, NO_BODY)), 1000);
        call_write(&crowd[index], (struct flowring_slice){"", 1});
    }
    cr_expect_not_null(member_status(&a.member));
    cr_expect_eq(ask(a.http_port, "GET /metrics", NO_BODY).status, 200);
    expect_transaction_to_succeed();
    expect_delivered(&a, 1);
}

Test(slow, transactions_that_are_only_kept_alive_give_way) {
    const char *paths[128];
    struct reply reply;

    for (size_t index = 0; index < sizeof paths / sizeof *paths; index++)
        paths[index] = http_offer(&a, packet_of("held"));
    for (unsigned round = 0; (reply = ask(a.http_port, "POST " TRANSACTIONS, NO_BODY)).status != 201;
         round++) {
        cr_assert(reply.status == 503 && round < 100);
        for (size_t index = 0; index < sizeof paths / sizeof *paths; index++)
            ask(a.http_port, scratch_text("PUT %s", paths[index]), NO_BODY);
        usleep(100000);
    }
    cr_expect_eq(http_end(&a, paths[0], 12).status, 400);
    cr_expect_eq(http_end(&a, paths[127], 12).status, 200);
    expect_delivered(&a, 1);
}

Test(slow, open_raw_transactions_give_way) {
    for (size_t index = 0; index < CROWD_SIZE; index++) {
        crowd[index] = raw_open(&a, false);
        if (index % 2 == 0)
            cr_assert_eq(raw_offer(&crowd[index], packet_of("held"), RESPONSE_FINISH), RESPONSE_CONFIRM);
    }
    expect_delivered(&a, 0);
}

Test(slow, a_sender_may_be_silent_for_as_long_as_nifi_allows_itself) {
    struct flowring_slice packet = packet_of("patient");
    const char *path = http_offer(&a, NO_BODY);
    struct call upload = begin_post(a.http_port, scratch_text("%s/flow-files", path), packet.size);

    call_write(&upload, (struct flowring_slice){packet.data, 1});
    sleep(31);
    call_write(&upload, (struct flowring_slice){(const char *)packet.data + 1, packet.size - 1});
    cr_expect_eq(reply_read(&upload).status, 202);
    cr_expect_eq(http_end(&a, path, 12).status, 200);
    expect_delivered(&a, 1);
}
