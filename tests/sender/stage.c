#include "tests/sender/stage.h"

#include "node/program/processors/site_to_site/packet.h"
#include "tests/support/zookeeper.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct stage stage;

static char *room_for(size_t size) {
    return memset(scratch_text("%*s", (int)size, ""), 0, size);
}

/* ---- Sockets ------------------------------------------------------------------------------------ */

struct door door_open(void) {
    struct door door = {socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), port_reserve()};
    struct sockaddr_in address = {AF_INET, htons((uint16_t)door.port), {htonl(INADDR_LOOPBACK)}, {0}};
    struct timeval timeout = {PATIENCE_MS / 1000, 0}; /* Its connections inherit it. */

    cr_assert(setsockopt(door.listener, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
              setsockopt(door.listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
              bind(door.listener, (struct sockaddr *)&address, sizeof address) == 0 &&
              listen(door.listener, 16) == 0);
    return door;
}

int door_accept(const struct door *door) {
    int fd = accept4(door->listener, NULL, NULL, SOCK_CLOEXEC);

    cr_assert_geq(fd, 0, "nobody called:\n%s", member_log(&stage.node));
    return fd;
}

void hear(int fd, void *bytes, size_t size) {
    if (size > 0 && recv(fd, bytes, size, MSG_WAITALL) != (ssize_t)size)
        cr_assert_fail("the node said too little:\n%s", member_log(&stage.node));
}

/* The node may hang up on an answer that it has had enough of. */
void tell(int fd, struct flowring_slice bytes) {
    cr_assert_gt(send(fd, bytes.data, bytes.size, MSG_NOSIGNAL), 0);
}

void tell_http(int fd, int status, const char *body) {
    tell(fd, flowring_text(
                 scratch_text("HTTP/1.1 %d X\r\nContent-Length: %zu\r\n\r\n%s", status, strlen(body), body)));
}

void expect_bytes(int fd, struct flowring_slice expected) {
    char *heard = room_for(expected.size);

    hear(fd, heard, expected.size);
    cr_assert_arr_eq(heard, expected.data, expected.size);
}

/* ---- HTTP --------------------------------------------------------------------------------------- */

struct request {
    char *head;
    struct flowring_slice body;
};

static char *read_through(int fd, const char *end) {
    char text[4096] = "";

    for (size_t size = 0; strstr(text, end) == NULL; size++) {
        cr_assert_lt(size + 1, sizeof text);
        hear(fd, &text[size], 1);
    }
    return scratch_text("%s", text);
}

static struct request read_request(int fd) {
    enum { BODY_BYTES_MAX = 64 * 1024 };
    char *body = room_for(BODY_BYTES_MAX);
    struct request request = {read_through(fd, "\r\n\r\n"), {body, 0}};

    for (size_t size = strcasestr(request.head, "chunked") != NULL; size > 0; request.body.size += size) {
        size = strtoul(read_through(fd, "\r\n"), NULL, 16);
        cr_assert_leq(request.body.size + size, BODY_BYTES_MAX);
        hear(fd, body + request.body.size, size);
        expect_bytes(fd, BYTES("\r\n"));
    }
    return request;
}

const char *hear_request(int fd) {
    return read_request(fd).head;
}

static struct request recorded_request(struct flowring_slice turn) {
    int ends[2];

    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    tell(ends[0], turn);
    struct request request = read_request(ends[1]);
    cr_assert(close(ends[0]) == 0 && close(ends[1]) == 0);
    return request;
}

/* Clients differ in the headers that are not the protocol's own. */
static void expect_request(int fd, struct flowring_slice turn) {
    struct request heard = read_request(fd), recorded = recorded_request(turn);
    char *rest = recorded.head;
    const char *first = strsep(&rest, "\n");

    cr_assert(strncmp(heard.head, first, strlen(first)) == 0, "%s\nis not\n%s", heard.head, first);
    for (const char *line; (line = strsep(&rest, "\n")) != NULL;)
        if (strncasecmp(line, "x-nifi", 6) == 0 || strncasecmp(line, "accept:", 7) == 0 ||
            strncasecmp(line, "content-type:", 13) == 0)
            cr_assert_not_null(strcasestr(heard.head, line), "%s\nlacks %s", heard.head, line);
    cr_assert_eq(heard.body.size, recorded.body.size);
    cr_assert_arr_eq(heard.body.data, recorded.body.data, heard.body.size);
}

/* ---- RAW ---------------------------------------------------------------------------------------- */

static size_t text_size(const uint8_t *text) {
    return 2 + ((size_t)text[0] << 8 | text[1]);
}

/* The connection's id is random, the URL has the port, and the properties come in any order. */
static void expect_handshake(int fd, struct flowring_slice turn) {
    struct sockaddr_in own = {0};
    const uint8_t *recorded = turn.data, *end = recorded + turn.size;
    char *heard = room_for(turn.size);

    hear(fd, heard, turn.size);
    cr_assert_eq(getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}), 0);
    cr_assert_arr_eq(heard, recorded, 2);
    const uint8_t *url = recorded + text_size(recorded), *count = url + text_size(url);
    cr_assert_str_eq(heard + (url - recorded) + 2, scratch_text("nifi://127.0.0.1:%u", ntohs(own.sin_port)));
    cr_assert_arr_eq(heard + (count - recorded), count, 4);
    for (const uint8_t *property = count + 4, *next; property < end; property = next) {
        next = property + text_size(property);
        next += text_size(next);
        cr_assert_not_null(memmem(heard, turn.size, property, (size_t)(next - property)));
    }
}

/* ---- Recordings --------------------------------------------------------------------------------- */

static void replace_port(struct flowring_slice turn, const char *before, unsigned port) {
    char *found = memmem(turn.data, turn.size, before, strlen(before));

    if (found != NULL)
        memcpy(found + strlen(before), scratch_text("%05u", port), 5);
}

static struct recording recording_load(const char *name) {
    struct recording recording = {0};
    char *text = file_read(scratch_text(RECORDINGS "/%s.jsonl", name), NULL);

    for (const char *line; *(line = strsep(&text, "\n")) != '\0';) {
        json_t *json = json_loads(line, 0, NULL);
        const char *hex = json_string_value(json_object_get(json, "hex"));
        size_t size = strlen(hex) / 2;
        char *bytes = room_for(size);
        for (size_t index = 0; index < size; index++)
            bytes[index] = (char)strtoul((char[]){hex[2 * index], hex[2 * index + 1], '\0'}, NULL, 16);
        json_decref(json);
        struct flowring_slice turn = recording.turns[recording.count++] =
            (struct flowring_slice){bytes, size};
        replace_port(turn, "\"remoteSiteListeningPort\":", stage.raw.port);
        replace_port(turn, "\"remoteSiteHttpListeningPort\":", stage.web.port);
        replace_port(turn, "\"port\":", stage.web.port);
    }
    return recording;
}

static void skip(struct flowring_slice *bytes, size_t size) {
    *bytes = (struct flowring_slice){(const char *)bytes->data + size, bytes->size - size};
}

static void put_recorded(struct flowring_session *session, struct flowring_queue *queue, bool is_compressed) {
    struct packet_decoder decoder = {.is_compressed = is_compressed};
    struct flowring_slice packets = stage.is_raw ? stage.recording.turns[RAW_PACKETS]
                                                 : recorded_request(stage.recording.turns[HTTP_PACKETS]).body;

    skip(&packets, stage.is_raw ? text_size(packets.data) : 0);
    for (enum packet_event event; (event = packet_decode(&decoder, &packets)) != PACKET_STARVED;) {
        cr_assert_neq(event, PACKET_REFUSED);
        cr_assert_eq(event == PACKET_BEGIN     ? flowring_put_begin(session, queue, decoder.attributes.items,
                                                                    decoder.attributes.count, FLOWRING_FOREVER)
                     : event == PACKET_CONTENT ? flowring_put_write(session, decoder.piece, FLOWRING_FOREVER)
                                               : flowring_put_end(session),
                     FLOWRING_OK);
        skip(&packets, event == PACKET_END && stage.is_raw ? 3 : 0);
    }
    packet_decoder_fini(&decoder);
}

struct flowring_node *stage_open_store(void) {
    const struct flowring_setting settings[] = {{"id", "a"},
                                                {"data-dir", scratch_path("data-a")},
                                                {"balance-port", "0"},
                                                {"segment-bytes", "1M"},
                                                {NULL, NULL}};
    struct flowring_node *node;
    struct flowring_error error;

    cr_assert_eq(flowring_open(settings, &node, &error), FLOWRING_OK, "%s", error.message);
    return node;
}

static void store_recorded(bool is_compressed) {
    struct flowring_node *node = stage_open_store();
    struct flowring_queue *queue;
    struct flowring_session *session;

    cr_assert(flowring_queue_open(node, "q", NULL, &queue, NULL) == FLOWRING_OK &&
              flowring_session_create(node, &session, NULL) == FLOWRING_OK);
    put_recorded(session, queue, is_compressed);
    cr_assert_eq(flowring_commit(session, FLOWRING_FOREVER), FLOWRING_OK);
    flowring_session_destroy(session);
    flowring_close(node);
}

/* ---- The play ----------------------------------------------------------------------------------- */

void stage_start(const char *recording_name, const char *keys) {
    stage = (struct stage){
        .web = door_open(), .raw = door_open(), .is_raw = strstr(recording_name, "raw") != NULL};
    stage.recording = recording_load(recording_name);
    store_recorded(strstr(recording_name, "compressed") != NULL);
    start_node(
        &stage.node, "a",
        scratch_text("queues: {q: {}}\nprocessors:\n"
                     "- {name: push, type: site-to-site-out, from: q, url: 'http://127.0.0.1:%u/nifi', "
                     "transport: %s, %s}\n",
                     stage.web.port, stage.is_raw ? "raw" : "http", keys));
}

void stage_free(void) {
    if (stage.node.id != NULL)
        member_free(&stage.node);
}

static void expect_raw_turn(int fd, const struct recording *recording, size_t turn) {
    (turn == RAW_HANDSHAKE ? expect_handshake : expect_bytes)(fd, recording->turns[turn]);
}

void expect_turn(int fd, size_t turn) {
    if (stage.is_raw)
        expect_raw_turn(fd, &stage.recording, turn);
    else
        expect_request(fd, stage.recording.turns[turn]);
}

void play(int fd, size_t first, size_t end) {
    for (size_t turn = first; turn < end; turn += 2) {
        expect_turn(fd, turn);
        tell(fd, stage.recording.turns[turn + 1]);
    }
}

void play_raw_discovery(const unsigned ports[3]) {
    enum { LIST_TURN = 5, FIRST_PORT_OFFSET = 15, PEER_BYTES = 20 };
    struct recording web = recording_load("s2s-http-plain"), list = recording_load("s2s-raw-peer-list");
    int fd = door_accept(&stage.web);

    expect_request(fd, web.turns[HTTP_DISCOVERY]);
    tell(fd, web.turns[HTTP_DISCOVERY + 1]);
    cr_assert_eq(close(fd), 0);
    for (size_t index = 0; index < 3; index++)
        memcpy((char *)list.turns[LIST_TURN].data + FIRST_PORT_OFFSET + index * PEER_BYTES,
               &(uint32_t){htonl(ports[index])}, 4);
    fd = door_accept(&stage.raw);
    for (size_t turn = 0; turn < list.count; turn++) {
        if (turn % 2 == 0)
            expect_raw_turn(fd, &list, turn);
        else
            tell(fd, list.turns[turn]);
    }
    cr_assert_eq(close(fd), 0);
}

int play_until(size_t end) {
    if (stage.is_raw)
        play_raw_discovery((unsigned[]){stage.raw.port, stage.raw.port, stage.raw.port});
    int fd = door_accept(stage.is_raw ? &stage.raw : &stage.web);
    play(fd, 0, end);
    return fd;
}
