#include "tests/sender/stage.h"

#include "node/program/processors/site_to_site/out/peer_picker.h"
#include "tests/support/zookeeper.h"

#include <unistd.h>

#define BY_NAME "port-name: ingest"
#define BY_ID "port-id: " RECORDED_PORT_ID

/* Both transports have their packets and their confirmation in the same turns. */
enum { PACKETS = RAW_PACKETS, CONFIRM = RAW_CONFIRM, END = RAW_SHUTDOWN, RECORDED_FLOWFILES = 3 };

TestSuite(the_sender, .fini = stage_free);

static void deliver_as_recorded(void) {
    int fd = play_until(END);

    await_drained(&stage.node);
    member_stop(&stage.node);
    if (stage.is_raw)
        expect_turn(fd, RAW_SHUTDOWN);
    cr_assert_eq(read(fd, &(char){0}, 1), 0);
}

Test(the_sender, says_what_nifi_said_over_raw) {
    stage_start("s2s-raw-plain", BY_NAME);
    deliver_as_recorded();
}

Test(the_sender, says_what_nifi_said_over_raw_with_compression) {
    stage_start("s2s-raw-compressed", BY_ID ", compress: zlib");
    deliver_as_recorded();
}

Test(the_sender, says_what_nifi_2_said_over_http) {
    stage_start("s2s-http-plain", BY_NAME);
    deliver_as_recorded();
}

Test(the_sender, says_what_nifi_1_said_over_http) {
    stage_start("s2s-http-plain-nifi1", BY_ID);
    deliver_as_recorded();
}

Test(the_sender, steps_down_to_the_version_that_a_server_offers) {
    stage_start("s2s-raw-plain", BY_NAME);
    int fd = play_until(RAW_OFFER);
    expect_turn(fd, RAW_OFFER);
    tell(fd, BYTES("\x15\0\0\0\5"));
    expect_bytes(fd, BYTES("\0\x16SocketFlowFileProtocol\0\0\0\5"));
    tell(fd, BYTES("\x14"));
    play(fd, RAW_HANDSHAKE, END);
    await_drained(&stage.node);
}

Test(the_sender, tells_of_a_possible_duplicate_in_an_attribute) {
    const struct flowring_slice attribute = BYTES("flowring.possible.duplicate\0\0\0\4true");
    char start[512];
    uint64_t count;
    stage_start("s2s-raw-plain", BY_NAME);
    play_until(PACKETS);
    member_stop(&stage.node);
    struct flowring_node *store = stage_open_store();
    cr_assert_eq(flowring_mark_possible_duplicates(store, "q", &count, NULL), FLOWRING_OK);
    flowring_close(store);

    member_restart(&stage.node);
    hear(play_until(PACKETS), start, sizeof start);
    cr_assert_not_null(memmem(start, sizeof start, attribute.data, attribute.size));
}

/* ---- Transactions that go wrong ----------------------------------------------------------------- */

static void expect_all_again_after(const char *complaint) {
    member_await_log(&stage.node, complaint);
    cr_assert_eq(queued_on(&stage.node, "a"), RECORDED_FLOWFILES);
    deliver_as_recorded();
}

Test(the_sender, rejects_a_wrong_checksum_over_raw_and_sends_again) {
    stage_start("s2s-raw-plain", BY_NAME);
    int fd = play_until(PACKETS);
    expect_turn(fd, PACKETS);
    tell(fd, BYTES("RC\x0c\0\x09"
                   "679504108"));
    expect_bytes(fd, BYTES("RC\x13"));
    expect_all_again_after("its checksum is not that of what was sent");
}

Test(the_sender, rejects_a_wrong_checksum_over_http_and_sends_again) {
    stage_start("s2s-http-plain", BY_NAME);
    int fd = play_until(PACKETS);
    expect_turn(fd, PACKETS);
    tell_http(fd, 202, "679504108");
    cr_assert_not_null(strstr(hear_request(fd), "?responseCode=19 "));
    tell_http(fd, 200, "{\"flowFileSent\":0,\"responseCode\":15}");
    expect_all_again_after("its checksum is not that of what was sent");
}

Test(the_sender, keeps_what_a_raw_server_hung_up_on_before_confirming) {
    stage_start("s2s-raw-plain", BY_NAME);
    int fd = play_until(CONFIRM);
    expect_turn(fd, CONFIRM);
    cr_assert_eq(close(fd), 0);
    expect_all_again_after("it hung up");
}

Test(the_sender, keeps_what_an_http_server_hung_up_on_before_confirming) {
    stage_start("s2s-http-plain", BY_NAME);
    int fd = play_until(CONFIRM);
    expect_turn(fd, CONFIRM);
    tell(fd, BYTES("HTTP/1.1 200 OK\r\nContent-Length: 36\r\n\r\n{\"flowFileSent\":3,"));
    cr_assert_eq(close(fd), 0);
    expect_all_again_after("cannot send to");
}

Test(the_sender, keeps_what_an_http_server_answered_with_success_but_did_not_commit) {
    stage_start("s2s-http-plain", BY_NAME);
    int fd = play_until(CONFIRM);
    expect_turn(fd, CONFIRM);
    tell_http(fd, 200, "{\"flowFileSent\":0,\"responseCode\":15}");
    expect_all_again_after("it answers with code 15");
}

Test(the_sender, gives_up_on_a_silent_server_at_its_timeout) {
    stage_start("s2s-raw-plain", BY_NAME ", timeout: 100ms");
    member_await_log(&stage.node, "it did not answer in time");
}

static void stop_while_awaiting(const char *recording_name, size_t turn) {
    stage_start(recording_name, BY_NAME);
    expect_turn(play_until(turn), turn);
    member_stop(&stage.node);
    cr_assert_null(strstr(member_log(&stage.node), "failed"), "%s", member_log(&stage.node));
    member_restart(&stage.node);
    deliver_as_recorded();
}

Test(the_sender, stops_amid_a_raw_transaction_and_keeps_it) {
    stop_while_awaiting("s2s-raw-plain", PACKETS);
}

Test(the_sender, stops_amid_an_http_confirmation_and_keeps_it) {
    stop_while_awaiting("s2s-http-plain", CONFIRM);
}

/* ---- Peers -------------------------------------------------------------------------------------- */

Test(the_sender, passes_over_raw_peers_that_are_down_or_full) {
    stage_start("s2s-raw-plain", BY_NAME);
    struct door full = door_open(), willing = door_open();
    unsigned down_port = port_reserve();
    play_raw_discovery((unsigned[]){full.port, down_port, willing.port});

    int fd = door_accept(&full);
    play(fd, RAW_OFFER, RAW_HANDSHAKE);
    expect_turn(fd, RAW_HANDSHAKE);
    cr_assert(close(full.listener) == 0 && close(stage.raw.listener) == 0);
    tell(fd, BYTES("RC\xca"));
    expect_turn(fd, RAW_SHUTDOWN);

    play(fd = door_accept(&willing), RAW_OFFER, CONFIRM);
    expect_turn(fd, CONFIRM);
    tell(fd, BYTES("RC\x0e")); /* It has them, and is now full too. */
    await_drained(&stage.node);
    member_await_log(&stage.node, scratch_text("push: cannot send to 127.0.0.1:%u", down_port));
}

Test(the_sender, waits_for_an_http_peer_that_is_full_and_calls_that_no_failure) {
    const char *full = "{\"flowFileSent\":0,\"responseCode\":202}";
    stage_start("s2s-http-plain", BY_NAME);
    int fd = play_until(HTTP_CREATE);
    expect_turn(fd, HTTP_CREATE);
    tell_http(fd, 503, full);
    play(fd, HTTP_CREATE, PACKETS);
    expect_turn(fd, PACKETS);
    tell_http(fd, 503, full);
    play(fd, HTTP_CREATE, END);
    await_drained(&stage.node);
    cr_assert_null(strstr(member_log(&stage.node), "cannot send"));
}

Test(the_sender, asks_for_a_new_list_when_a_peer_is_down) {
    const char *list =
        "{\"peers\":[{\"hostname\":\"127.0.0.1\",\"port\":%u},{\"hostname\":\"127.0.0.1\",\"port\":%u}]}";
    stage_start("s2s-http-plain", BY_NAME);
    struct door newcomer = door_open();
    int fd = play_until(HTTP_PEERS);
    expect_turn(fd, HTTP_PEERS);
    tell_http(fd, 200, scratch_text(list, port_reserve(), stage.web.port));
    while (strstr(hear_request(fd), "/peers ") == NULL)
        tell_http(fd, 503, "{\"flowFileSent\":0,\"responseCode\":202}");
    tell_http(fd, 200, scratch_text(list, newcomer.port, newcomer.port));
    play(door_accept(&newcomer), HTTP_CREATE, END);
    await_drained(&stage.node);
}

Test(a_picker, favours_the_peers_that_hold_least_and_rests_one_for_longer_each_time) {
    static struct peer_picker picker;
    static const struct peer_list list = {
        3, {{{"a", 1, false}, 0}, {{"b", 1, false}, 0}, {{"c", 1, false}, 900}}};
    size_t turns[3] = {0};

    picker_adopt(&picker, &list);
    for (size_t turn = 0; turn < 110; turn++)
        turns[picker_choose(&picker, 0) - picker.remotes]++;
    cr_assert(turns[0] == 50 && turns[1] == 50 && turns[2] == 10);

    static const uint64_t full_ms[] = {100, 200, 400, 800, 1600, 3000, 3000};
    static const uint64_t down_ms[] = {500, 1000, 2000, 4000, 8000, 16000, 30000};
    for (size_t time = 0; time < 7; time++) {
        remote_note(&picker.remotes[0], DELIVERY_REFUSED_AS_FULL, 0);
        remote_note(&picker.remotes[1], DELIVERY_FAILED, 0);
        picker_adopt(&picker, &list);
        cr_assert(picker.remotes[0].ready_ns == full_ms[time] * 1000000 &&
                  picker.remotes[1].ready_ns == down_ms[time] * 1000000);
        cr_assert_eq(picker_choose(&picker, 0), &picker.remotes[2]);
    }
}

/* ---- Sites that will not do --------------------------------------------------------------------- */

static void expect_complaint(size_t turn, int status, const char *body, const char *complaint) {
    stage_start("s2s-http-plain", BY_NAME);
    int fd = play_until(turn);
    expect_turn(fd, turn);
    tell_http(fd, status, body);
    member_await_log(&stage.node, complaint);
    cr_assert_eq(queued_on(&stage.node, "a"), RECORDED_FLOWFILES);
    member_free(&stage.node);
    stage.node.id = NULL;
    tree_remove(scratch_path("data-a"));
    tree_remove(scratch_path("cluster"));
}

Test(the_sender, says_what_is_wrong_with_a_site) {
    expect_complaint(HTTP_DISCOVERY, 200, "<html>", "does not answer like NiFi");
    expect_complaint(HTTP_DISCOVERY, 200, scratch_text("%*s", 4 * 1024 * 1024 + 1, ""), "larger than 4 MiB");
    expect_complaint(HTTP_DISCOVERY, 403, "Unknown user", "does not authorize this node (Unknown user)");
    expect_complaint(HTTP_DISCOVERY, 200, "{\"controller\":{}}", "nifi.remote.input.http.enabled");
    expect_complaint(
        HTTP_DISCOVERY, 200,
        "{\"controller\":{\"remoteSiteHttpListeningPort\":1,\"inputPorts\":[{\"name\":\"logs\"}]}}",
        "no input port named \"ingest\", but \"logs\"");
    expect_complaint(HTTP_PEERS, 200, "{\"peers\":[]}", "lists no peers");
    expect_complaint(HTTP_PEERS, 200, "{\"peers\":[{\"hostname\":\"a/b\",\"port\":1}]}", "no host and port");
    expect_complaint(HTTP_CREATE, 503, "{\"responseCode\":201}", "start that port");
    expect_complaint(HTTP_CREATE, 201, "", "names no transaction");
}

Test(a_sender_in_a_flow, is_refused_without_one_port_and_plain_urls) {
    static const char *const cases[][2] = {
        {"url: 'http://a'", "add port-name or port-id"},
        {"url: 'http://a', " BY_NAME ", " BY_ID, "remove one of the two"},
        {"url: 'a:8080', " BY_NAME, "write it like https://"},
        {"url: 'http://me:secret@a', " BY_NAME, "not a plain http or https URL"},
        {"url: 'http://a, https://b', " BY_NAME, "choose one"},
        {"url: 'http://a', port-id: ../x", "port-id"},
    };

    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        struct process check;
        file_write_text(
            scratch_path("flow.yaml"),
            scratch_text("queues: {q: {}}\nprocessors: [{name: p, type: site-to-site-out, from: q, %s}]\n",
                         cases[index][0]));
        cr_expect_eq(
            process_run(&check, ARGV((FLOWRING_PROGRAM), "flow", "check", scratch_path("flow.yaml")), NULL),
            1);
        cr_expect_not_null(strstr(check.err, cases[index][1]), "%s", check.err);
        process_free(&check);
    }
}

Test(a_site_url, leads_to_the_api_however_it_is_spelt) {
    static struct site_urls urls;

    cr_assert(site_urls_parse("HTTPS://a, https://b:8443/nifi/,https://[::1]:1/proxy/nifi-api", &urls,
                              &(struct failure){""}));
    cr_assert_eq(urls.count, 3);
    cr_expect(urls.items[0].endpoint.port == 443 && urls.items[0].endpoint.is_secure);
    cr_expect(urls.items[0].prefix[0] == '\0' && urls.items[1].prefix[0] == '\0');
    cr_expect_str_eq(urls.items[2].endpoint.host, "[::1]");
    cr_expect_str_eq(urls.items[2].prefix, "/proxy");
}
