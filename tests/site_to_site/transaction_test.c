#include "tests/site_to_site/client.h"

TestSuite(transactions, .fini = receivers_free);

Test(transactions, a_connection_is_reused_and_only_what_was_confirmed_is_kept) {
    receiver_start(&a, "a", USUAL_FLOW, NULL);
    struct call call = raw_open(&a, false);

    cr_expect_eq(raw_send(&call, "one"), RESPONSE_FINISHED);
    raw_offer(&call, packet_of("cancelled"), RESPONSE_CANCEL);
    cr_expect_eq(raw_send(&call, "two"), RESPONSE_FINISHED);
    cr_expect_eq(raw_offer(&call, packet_of("damaged"), RESPONSE_FINISH), RESPONSE_CONFIRM);
    call_write(&call, flowring_text("RC\x13"));
    cr_expect_eq(raw_response(&call), 0);
    call_close(&call);

    cr_expect_eq(reply_code(http_end(&a, http_offer(&a, packet_of("cancelled")), 15)), RESPONSE_CANCEL);
    cr_expect_eq(reply_code(http_end(&a, http_offer(&a, packet_of("damaged")), 19)), RESPONSE_CANCEL);
    cr_expect_eq(http_end(&a, http_offer(&a, packet_of("given up")), 254).status, 400);
    cr_expect_eq(http_end(&a, http_offer(&a, NO_BODY), 12).status, 400);
    const char *path = http_offer(&a, packet_of("three"));
    cr_expect_eq(reply_code(ask(a.http_port, scratch_text("PUT %s", path), NO_BODY)), RESPONSE_CONTINUE);
    cr_expect_eq(ask(a.http_port, scratch_text("POST %s/flow-files", path), packet_of("again")).status, 400);
    cr_expect_eq(reply_code(http_end(&a, path, 12)), RESPONSE_FINISHED);
    cr_expect_eq(http_end(&a, path, 12).status, 404);
    expect_delivered(&a, 3);
}

Test(transactions, a_later_version_is_talked_down_and_an_unknown_port_is_refused) {
    static const char offer[] = "NiFi\0\x16SocketFlowFileProtocol\0\0\0\x09";
    char answer[5];

    receiver_start(&a, "a", USUAL_FLOW, NULL);
    struct call call = call_open(a.raw_port);
    call_write(&call, (struct flowring_slice){offer, sizeof offer - 1});
    cr_assert(call_read(&call, answer, 5));
    cr_expect_arr_eq(answer, "\x15\0\0\0\x06", 5);
    call_write(&call, (struct flowring_slice){offer + 4, sizeof offer - 6});
    call_write(&call, flowring_text("\x06"));
    cr_expect(call_read(&call, answer, 1) && answer[0] == OFFER_ACCEPTED);
    call_close(&call);

    cr_expect_eq(raw_state(&a, "another"), RESPONSE_UNKNOWN_PORT);
    struct reply reply =
        ask(a.http_port, "POST /nifi-api/data-transfer/input-ports/another/transactions", NO_BODY);
    cr_expect(reply.status == 404 && reply_code(reply) == RESPONSE_UNKNOWN_PORT);
}

Test(transactions, a_full_queue_pushes_back_and_a_kill_loses_nothing_that_was_confirmed) {
    receiver_start(&a, "a", FLOW(", max-count: 3", PORT_STEP), NULL);
    struct call call = raw_open(&a, false), unconfirmed = raw_open(&a, false);

    cr_expect_eq(raw_offer(&unconfirmed, packet_of("never"), RESPONSE_FINISH), RESPONSE_CONFIRM);
    cr_expect_eq(raw_send(&call, "one"), RESPONSE_FINISHED);
    const char *path = http_offer(&a, packet_of("four")), *late = http_offer(&a, NO_BODY);
    cr_expect_eq(raw_send(&call, "two"), RESPONSE_FINISHED);
    cr_expect_eq(raw_send(&call, "three"), RESPONSE_FINISHED_BUT_FULL);
    cr_expect_eq(raw_state(&a, PORT_ID), RESPONSE_DESTINATION_FULL);
    struct reply reply = ask(a.http_port, "POST " TRANSACTIONS, NO_BODY);
    cr_expect(reply.status == 503 && reply_code(reply) == RESPONSE_DESTINATION_FULL);
    cr_expect_eq(ask(a.http_port, scratch_text("POST %s/flow-files", late), packet_of("late")).status, 503);
    cr_expect_eq(reply_code(http_end(&a, path, 12)), RESPONSE_FINISHED_BUT_FULL);

    member_kill(&a.member);
    call_close(&call);
    call_close(&unconfirmed);
    member_restart(&a.member);
    receiver_apply(&a, USUAL_FLOW);
    receiver_await_port(&a);
    expect_delivered(&a, 4);
}

Test(transactions, the_last_of_a_name_wins_and_the_sender_cannot_say_where_it_is) {
    static const char *const texts[][2] = {
        {"k", "first"}, {"s2s.host", "elsewhere"}, {"k", "last"}, {"", ""}};
    struct flowring_attribute attributes[4];
    struct packet_encoder encoder = {.compresses = false};
    struct encoder packet = {0};

    for (size_t index = 0; index < 4; index++)
        attributes[index] =
            (struct flowring_attribute){flowring_text(texts[index][0]), flowring_text(texts[index][1])};
    packet_encode_begin(&encoder, attributes, 4, 0, &packet);
    receiver_start(&a, "a", USUAL_FLOW, NULL);
    cr_expect_eq(http_end(&a, http_offer(&a, encoder_slice(&packet)), 12).status, 200);

    json_t *lines = delivered(&a), *got = json_object_get(json_array_get(lines, 0), "attributes");
    cr_expect_str_eq(json_string_value(json_object_get(got, "k")), "last");
    cr_expect_str_eq(json_string_value(json_object_get(got, "s2s.host")), "127.0.0.1");
    cr_expect(json_object_get(got, "") != NULL && json_object_get(got, "uuid") != NULL);
    json_decref(lines);
    encoder_fini(&packet);
}

static enum response_code send_zeros(uint64_t size) {
    static const char zeros[CHUNK_BYTES];
    struct packet_encoder encoder = {.compresses = true};
    struct encoder packet = {0};
    struct call call = raw_open(&a, true);

    packet_encode_begin(&encoder, NULL, 0, size, &packet);
    for (uint64_t done = 0; done < size; done += sizeof zeros)
        packet_encode_content(&encoder, (struct flowring_slice){zeros, sizeof zeros}, &packet);
    packet_encode_end(&encoder, &packet);
    enum response_code code = raw_offer(&call, encoder_slice(&packet), RESPONSE_FINISH);
    if (code == RESPONSE_CONFIRM)
        code = raw_confirm(&call);
    call_close(&call);
    encoder_fini(&packet);
    packet_encoder_fini(&encoder);
    return code;
}

#ifndef __SANITIZE_ADDRESS__ /* It keeps freed memory. */
Test(transactions, large_content_streams_in_bounded_memory) {
    receiver_start(&a, "a", FLOW("", PORT_STEP), ARGV("--durability", "buffered"));
    cr_expect_eq(send_zeros(192 << 20), RESPONSE_FINISHED);
    cr_expect_eq(json_integer_value(json_object_get(member_row(&a.member, "a"), "queued")), 1);
    member_stop(&a.member);
    cr_expect_lt(a.member.process.resident_kib_peak, 128 << 10);
}
#endif

Test(transactions, what_is_past_a_limit_is_refused_and_leaves_nothing) {
    static const struct flowring_slice packets[] = {
        {"\0\0\x10\x01", 4},                              /* 4097 attributes. */
        {"\0\0\0\x01\0\x10\0\x01", 8},                    /* A name of over 1 MiB. */
        {"\0\0\0\0\xff\xff\xff\xff\xff\xff\xff\xff", 12}, /* A negative size. */
    };

    receiver_start(&a, "a", USUAL_FLOW, ARGV("--remote-input-max-bytes", "1M", "--remote-input-ttl", "2s"));
    const char *forgotten = http_offer(&a, packet_of("forgotten"));
    cr_expect_eq(send_zeros(2 << 20), RESPONSE_ABORT);
    for (size_t index = 0; index < sizeof packets / sizeof *packets; index++) {
        struct call call = raw_open(&a, false);
        cr_expect_eq(raw_offer(&call, packets[index], RESPONSE_FINISH), RESPONSE_ABORT);
        call_close(&call);
    }

    /* Once every ticket is out, the next comes only from one that has expired. */
    for (int count = 0; ask(a.http_port, "POST " TRANSACTIONS, NO_BODY).status == 201; count++)
        cr_assert_lt(count, 10000);
    EVENTUALLY(ask(a.http_port, "POST " TRANSACTIONS, NO_BODY).status == 201);
    cr_expect_eq(http_end(&a, forgotten, 12).status, 404);
    expect_delivered(&a, 0);
}

Test(transactions, silent_strangers_give_way_to_senders) {
    struct call strangers[140];

    receiver_start(&a, "a", USUAL_FLOW, NULL);
    struct call early = raw_open(&a, false);
    for (size_t index = 0; index < 140; index++)
        strangers[index] = call_open(a.raw_port);
    cr_expect_eq(raw_send(&early, "one"), RESPONSE_FINISHED);
    expect_delivered(&a, 1);
    for (size_t index = 0; index < 140; index++)
        call_close(&strangers[index]);
    call_close(&early);
}

Test(transactions, silent_strangers_do_not_displace_a_connection_that_commits) {
    struct call strangers[140];

    receiver_start(&a, "a", USUAL_FLOW, NULL);
    const char *paths[] = {http_offer(&a, packet_of("one")), http_offer(&a, packet_of("two"))};
    struct call call = call_open(a.http_port);
    for (size_t round = 0; round < 2; round++) {
        call_write(&call, flowring_text(scratch_text("DELETE %s?responseCode=12 HTTP/1.1\r\nHost: a\r\n"
                                                     "X-NiFi-Site-to-Site-Protocol-Version: 1\r\n\r\n",
                                                     paths[round])));
        cr_assert_eq(reply_read(&call).status, 200);
        for (size_t index = 0; round == 0 && index < 140; index++)
            strangers[index] = call_open(a.http_port);
        cr_assert_not(call_read(&strangers[0], &(char){0}, 1));
    }
    expect_delivered(&a, 2);
    for (size_t index = 0; index < 140; index++)
        call_close(&strangers[index]);
    call_close(&call);
}

static int upload_compressed(struct flowring_slice body) {
    const char *path = http_offer(&a, NO_BODY);
    struct call call = call_open(a.http_port);

    call_write(&call,
               flowring_text(scratch_text("POST %s/flow-files HTTP/1.1\r\nHost: a\r\nContent-Length: %zu\r\n"
                                          "X-NiFi-Site-to-Site-Protocol-Version: 2\r\n"
                                          "X-NiFi-Site-to-Site-Use-Compression: true\r\n\r\n",
                                          path, body.size)));
    call_write(&call, body);
    int status = reply_read(&call).status;
    call_close(&call);
    cr_expect_eq(http_end(&a, path, 12).status, status == 202 ? 200 : 404);
    return status;
}

Test(transactions, http_takes_compression_and_refuses_a_chunk_with_any_byte_damaged) {
    struct packet_encoder encoder = {.compresses = true};
    struct encoder packet = {0};

    packet_encode_begin(&encoder, NULL, 0, strlen("content"), &packet);
    packet_encode_content(&encoder, flowring_text("content"), &packet);
    packet_encode_end(&encoder, &packet);
    receiver_start(&a, "a", USUAL_FLOW, NULL);
    cr_expect_eq(upload_compressed(encoder_slice(&packet)), 202);
    for (size_t index = 0; index < packet.size; index++) {
        packet.data[index] = (char)~packet.data[index];
        cr_expect_eq(upload_compressed(encoder_slice(&packet)), 400, "byte %zu", index);
        packet.data[index] = (char)~packet.data[index];
    }
    expect_delivered(&a, 1);
    encoder_fini(&packet);
    packet_encoder_fini(&encoder);
}

Test(transactions, a_commit_after_a_restart_gets_the_one_status_that_no_minifi_takes_for_success) {
    receiver_start(&a, "a", USUAL_FLOW, NULL);
    const char *path = http_offer(&a, packet_of("lost"));

    member_kill(&a.member);
    member_restart(&a.member);
    cr_expect_eq(http_end(&a, path, 12).status, 400);
    receiver_await_port(&a);
    cr_expect_eq(http_end(&a, http_offer(&a, packet_of("kept")), 12).status, 200);
    cr_expect_eq(http_end(&a, path, 12).status, 400);
}
