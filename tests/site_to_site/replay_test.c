/* Plays the client's side of what was recorded from NiFi's own code against a real node. */
#include "tests/site_to_site/client.h"

#include <openssl/evp.h>

enum {
    TURNS_MAX = 16,
    RAW_CONFIRMATION_TURN = 8,
    HTTP_BEGIN_TURN = 4,
    HTTP_UPLOAD_TURN = 6,
    HTTP_COMMIT_TURN = 8
};

/* The client has the even turns. */
struct recording {
    const char *name;
    struct flowring_slice turns[TURNS_MAX];
    size_t count;
};

static const char *const RAW_RECORDINGS[] = {"s2s-raw-plain", "s2s-raw-compressed"};
static const char *const HTTP_RECORDINGS[] = {"s2s-http-plain", "s2s-http-plain-nifi1"};

static void start(void) {
    receiver_start(&a, "a", USUAL_FLOW, NULL);
}

TestSuite(replay, .init = start, .fini = receivers_free);

static struct recording load(const char *name) {
    struct recording recording = {.name = name};
    char *text = file_read(scratch_text(RECORDINGS "/%s.jsonl", name), NULL);

    for (const char *line; text != NULL && *(line = strsep(&text, "\n")) != '\0';) {
        json_t *turn = json_loads(line, 0, NULL);
        const char *hex = json_string_value(json_object_get(turn, "hex"));
        size_t size = strlen(hex) / 2;
        char *bytes = scratch_text("%*s", (int)size, "");
        cr_assert_eq(OPENSSL_hexstr2buf_ex((unsigned char *)bytes, size, NULL, hex, '\0'), 1);
        recording.turns[recording.count++] = (struct flowring_slice){bytes, size};
        json_decref(turn);
    }
    return recording;
}

/* ---- What arrived ---- */

static struct flowring_slice content_of(const json_t *line) {
    const json_t *plain = json_object_get(line, "content");
    const char *encoded = json_string_value(json_object_get(line, "content_base64"));

    if (plain != NULL)
        return (struct flowring_slice){json_string_value(plain), json_string_length(plain)};
    char *bytes = scratch_text("%s", encoded);
    int size = EVP_DecodeBlock((unsigned char *)bytes, (const unsigned char *)encoded, (int)strlen(encoded));
    return (struct flowring_slice){bytes, (size_t)size - strlen(encoded + strcspn(encoded, "="))};
}

static void expect_flowfile(const json_t *line, const json_t *expected) {
    json_t *attributes = json_object_get(line, "attributes");
    struct flowring_slice content = content_of(line);
    unsigned char digest[32], wanted[32];

    cr_expect_str_eq(json_string_value(json_object_get(attributes, "s2s.host")), "127.0.0.1");
    cr_expect(json_object_del(attributes, "s2s.host") == 0 &&
              json_object_del(attributes, "s2s.address") == 0);
    cr_expect(json_equal(attributes, json_object_get(expected, "attributes")));
    cr_expect_eq((json_int_t)content.size, json_integer_value(json_object_get(expected, "content_length")));
    cr_assert(EVP_Digest(content.data, content.size, digest, NULL, EVP_sha256(), NULL) == 1 &&
              OPENSSL_hexstr2buf_ex(wanted, sizeof wanted, NULL,
                                    json_string_value(json_object_get(expected, "content_sha256")),
                                    '\0') == 1);
    cr_expect_arr_eq(digest, wanted, sizeof digest);
}

static void expect_flowfiles_of(const char *const names[2]) {
    json_t *lines = delivered(&a);
    size_t count = 0;

    for (size_t index = 0; index < 2; index++) {
        json_t *expected = json_load_file(scratch_text(RECORDINGS "/%s.expect.json", names[index]), 0, NULL);
        const json_t *flowfiles = json_object_get(expected, "flowfiles");
        for (size_t next = 0; next < json_array_size(flowfiles); next++) {
            cr_assert_lt(count, json_array_size(lines));
            expect_flowfile(json_array_get(lines, count++), json_array_get(flowfiles, next));
        }
        json_decref(expected);
    }
    cr_expect(count == 6 && json_array_size(lines) == count);
    json_decref(lines);
}

/* ---- RAW ---- */

static void replay_raw(const struct recording *recording, bool trickles) {
    struct call call = call_open(a.raw_port);

    call.trickles = trickles;
    for (size_t turn = 0; turn < recording->count; turn++) {
        struct flowring_slice bytes = recording->turns[turn];
        char heard[256];
        if (turn % 2 == 0)
            call_write(&call, bytes);
        else
            cr_assert(bytes.size <= sizeof heard && call_read(&call, heard, bytes.size) &&
                          memcmp(heard, bytes.data, bytes.size) == 0,
                      "%s, turn %zu", recording->name, turn);
    }
    cr_expect(!call_read(&call, &(char){0}, 1));
    call_close(&call);
}

static void replay_all_raw(bool trickles) {
    struct recording peers = load("s2s-raw-peer-list");
    struct encoder list = {0};

    for (size_t index = 0; index < 2; index++) {
        struct recording recording = load(RAW_RECORDINGS[index]);
        if (index == 0) { /* The recorded list has three peers. This is its first, with our port. */
            wire_add_i32(&list, 1);
            encode_raw(&list, (const char *)peers.turns[5].data + 4, 2 + strlen("127.0.0.1"));
            wire_add_i32(&list, a.raw_port);
            encode_raw(&list, (const char *)peers.turns[5].data + list.size, 5);
            peers.turns[5] = encoder_slice(&list);
            replay_raw(&peers, trickles);
        }
        replay_raw(&recording, trickles);
    }
    encoder_fini(&list);
    expect_flowfiles_of(RAW_RECORDINGS);
}

Test(replay, raw_recordings_get_nifis_replies_and_deliver_their_flowfiles) {
    replay_all_raw(false);
}

Test(replay, raw_recordings_work_one_byte_at_a_time) {
    replay_all_raw(true);
}

Test(replay, raw_recordings_broken_off_leave_nothing) {
    for (size_t index = 0; index < 3; index++) {
        struct recording recording = load(index < 2 ? RAW_RECORDINGS[index] : "s2s-raw-peer-list");
        struct encoder said = {0};
        for (size_t turn = 0; turn <= RAW_CONFIRMATION_TURN; turn += 2)
            encode_raw(&said, recording.turns[turn].data, recording.turns[turn].size);
        for (size_t size = 0; size < said.size; size += size + 40 < said.size ? 23 : 1) {
            struct call call = call_open(a.raw_port);
            call_write(&call, (struct flowring_slice){said.data, size});
            call_finish(&call);
        }
        encoder_fini(&said);
    }
    expect_delivered(&a, 0);
}

/* ---- HTTP ---- */

/* Puts the id that the node handed out in place of the recorded one. */
static struct flowring_slice with_id(struct flowring_slice request, const char *path) {
    char *id = memmem(request.data, request.size, "/transactions/", strlen("/transactions/"));

    if (id != NULL)
        memcpy(id + strlen("/transactions/"), strrchr(path, '/') + 1, strlen(PORT_ID));
    return request;
}

/* Every recorded field is there with its type. Texts and ports are the node's own. */
static void expect_shape(const json_t *ours, json_t *recorded) {
    const char *name;
    json_t *value;

    json_object_foreach(recorded, name, value) {
        const json_t *own = json_object_get(ours, name);
        cr_expect(own != NULL && json_typeof(own) == json_typeof(value), "%s", name);
    }
}

static void expect_like(struct reply ours, struct reply recorded) {
    static const char *const headers[] = {"Content-Type", "x-location-uri-intent",
                                          SITE_HEADER("protocol-version"),
                                          SITE_HEADER("server-transaction-ttl")};
    json_t *own = json_loads(ours.body, 0, NULL), *theirs = json_loads(recorded.body, 0, NULL);
    json_t *site = json_object_get(own, "controller"),
           *peer = json_array_get(json_object_get(own, "peers"), 0);

    cr_assert_eq(ours.status, recorded.status, "%s", ours.body);
    for (size_t index = 0; index < sizeof headers / sizeof *headers; index++)
        cr_expect_str_eq(reply_header(ours, headers[index]), reply_header(recorded, headers[index]));
    if (json_object_get(theirs, "controller") != NULL) {
        json_t *their_site = json_object_get(theirs, "controller");
        json_t *port = json_array_get(json_object_get(site, "inputPorts"), 0);
        json_t *their_port = json_array_get(json_object_get(their_site, "inputPorts"), 0);
        expect_shape(site, their_site);
        cr_expect(json_equal(port, their_port));
        cr_expect_eq(json_integer_value(json_object_get(site, "remoteSiteListeningPort")), a.raw_port);
        cr_expect_eq(json_integer_value(json_object_get(site, "remoteSiteHttpListeningPort")), a.http_port);
    } else if (json_object_get(theirs, "peers") != NULL) {
        expect_shape(peer, json_array_get(json_object_get(theirs, "peers"), 0));
        cr_expect_eq(json_integer_value(json_object_get(peer, "port")), a.http_port);
    } else if (theirs != NULL) {
        json_object_del(theirs, "message");
        cr_expect(json_equal(own, theirs), "%s", ours.body);
    } else {
        cr_expect_str_eq(ours.body, recorded.body);
    }
    json_decref(own);
    json_decref(theirs);
}

static struct reply say(struct flowring_slice request, bool trickles) {
    struct call call = call_open(a.http_port);

    call.trickles = trickles;
    call_write(&call, request);
    struct reply reply = reply_read(&call);
    call_close(&call);
    return reply;
}

static void replay_all_http(bool trickles) {
    for (size_t index = 0; index < 2; index++) {
        struct recording recording = load(HTTP_RECORDINGS[index]);
        const char *location = "";
        for (size_t turn = 0; turn < recording.count; turn += 2) {
            struct reply reply = say(with_id(recording.turns[turn], location), trickles);
            struct reply recorded = reply_parse(recording.turns[turn + 1].data);
            expect_like(reply, recorded);
            if (turn == HTTP_BEGIN_TURN) {
                location = reply_header(reply, "Location");
                const char *theirs = reply_header(recorded, "Location");
                cr_assert(strlen(location) == strlen(theirs) &&
                          strncmp(location, theirs, strlen(theirs) - strlen(PORT_ID)) == 0);
            }
        }
    }
    expect_flowfiles_of(HTTP_RECORDINGS);
}

Test(replay, http_recordings_get_nifis_replies_and_deliver_their_flowfiles) {
    replay_all_http(false);
}

Test(replay, http_recordings_work_one_byte_at_a_time) {
    replay_all_http(true);
}

Test(replay, http_recordings_broken_off_leave_nothing) {
    for (size_t index = 0; index < 2; index++) {
        struct recording recording = load(HTTP_RECORDINGS[index]);
        struct flowring_slice upload = recording.turns[HTTP_UPLOAD_TURN];
        for (size_t size = 0; size < upload.size - strlen("0\r\n\r\n"); size += 97) {
            const char *path = http_offer(&a, NO_BODY);
            struct call call = call_open(a.http_port);
            call_write(&call, (struct flowring_slice){with_id(upload, path).data, size});
            call_finish(&call);
            cr_assert_eq(say(with_id(recording.turns[HTTP_COMMIT_TURN], path), false).status / 100, 4);
        }
    }
    expect_delivered(&a, 0);
}
