/* The listen-http processor. */
#include "node/program/base/files.h"
#include "tests/admin/http.h"
#include "tests/packages/sample.h"
#include "tests/support/zookeeper.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <unistd.h>

#define POST "POST /contentListener"
#define AS_PACKAGE "Content-Type: application/flowfile-v3\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"

/* In 127.0.0.0/8, but spelt so that a node cannot tell. */
#define ELSEWHERE "127.1"

static unsigned port;

static void choose_port(void) {
    port = port_reserve();
}

TestSuite(listen, .init = choose_port, .fini = cluster_free);

static const char *listening(const char *queue, const char *keys) {
    return scratch_text(
        "queues: {q: {%s}}\nprocessors:\n- {name: in, type: listen-http, to: q, port: %u, %s}\n", queue, port,
        keys);
}

/* Returns -1 if the port is closed. */
static int dial(void) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        close_fd(&fd);
    return fd;
}

static bool is_open(void) {
    int fd = dial();
    return fd >= 0 && close(fd) == 0;
}

static void start_second_node(void) {
    member_start(
        &b, "b",
        ARGV("--input-host", "127.0.0.2", "--heartbeat-interval", "100ms", "--heartbeat-misses", "600"));
    member_await_log(&b, "takes HTTP on 127.0.0.2");
}

static void start_listening(const char *queue, const char *keys) {
    start_node(&a, "a", listening(queue, keys));
    EVENTUALLY(is_open());
}

static void send_bytes(int fd, struct flowring_slice bytes) {
    if (bytes.size > 0) /* Even an empty send fails once the server has hung up. */
        cr_assert_eq(send(fd, bytes.data, bytes.size, MSG_NOSIGNAL), (ssize_t)bytes.size);
}

static int begin(const char *request, const char *headers) {
    int fd = http_connect(port);

    http_write(fd,
               scratch_text("%s HTTP/1.1\r\nHost: test\r\nConnection: close\r\n%s\r\n", request, headers));
    return fd;
}

static int begin_sized(const char *request, const char *headers, size_t size) {
    return begin(request, scratch_text("%sContent-Length: %zu\r\n", headers, size));
}

static struct answer ask(const char *request, const char *headers, struct flowring_slice body) {
    int fd = begin_sized(request, headers, body.size);

    send_bytes(fd, body);
    return http_finish(fd);
}

static int post_text(const char *headers, const char *text) {
    return ask(POST, headers, flowring_text(text)).status;
}

/* A chunk for each byte, so that the processor gets them one by one. */
static int post_bytewise(const char *headers, struct flowring_slice body) {
    int fd = begin(POST, scratch_text("%s" CHUNKED, headers));
    struct encoder chunks = {0};

    for (size_t index = 0; index < body.size; index++)
        encode_raw(&chunks, (char[]){'1', '\r', '\n', ((const char *)body.data)[index], '\r', '\n'}, 6);
    send_bytes(fd, encoder_slice(&chunks));
    http_write(fd, "0\r\n\r\n");
    encoder_fini(&chunks);
    return http_finish(fd).status;
}

/* Kills the node, and gives what it had stored, less the attributes that tell of the request. */
static json_t *stored_flowfiles(void) {
    member_kill(&a);
    json_t *flowfiles = unpack(export_package(&a), SIZE_MAX, NULL);

    for (size_t index = 0; index < json_array_size(flowfiles); index++) {
        json_t *attributes = json_object_get(json_array_get(flowfiles, index), "attributes");
        cr_assert(json_object_del(attributes, "restlistener.remote.source.host") == 0 &&
                  json_object_del(attributes, "restlistener.request.uri") == 0 &&
                  json_object_del(attributes, "restlistener.remote.user.dn") == 0);
    }
    return flowfiles;
}

static const char *stored_jsonl(void) {
    member_kill(&a);
    return run(0, ARGV("journal", "export", a.data_dir)).out;
}

static struct flowring_slice gzipped(const char *path) {
    run_script(scratch_text("gzip -1 <'%s' >body.gz", path));
    return read_slice(scratch_path("body.gz"));
}

/* ---- Bodies ---- */

Test(listen, a_plain_body_is_one_flowfile_and_outlasts_a_kill_after_its_answer) {
    start_listening("", "path: /events/");
    cr_assert_eq(ask("POST /events", "", flowring_text("")).status, 200);
    cr_assert_eq(ask("POST /events/?a=b", "filename: a.txt\r\n", flowring_text("one\ntwo")).status, 200);

    const char *stored = stored_jsonl();
    expect_text(stored,
                "\"filename\":\"in\",\"path\":\"./\",\"restlistener.remote.source.host\":\"127.0.0.1\","
                "\"restlistener.request.uri\":\"/events\",\"restlistener.remote.user.dn\":\"none\"");
    expect_text(stored, "\"content\":\"\"}\n");
    expect_text(stored, "\"filename\":\"a.txt\"");
    expect_text(stored, "\"content\":\"one\\ntwo\"}\n");
}

Test(listen, a_batch_of_lines_is_split_and_is_all_or_nothing) {
    start_listening("", "split: lines, extract: {id: '\"id\":(\\d+)'}");
    file_write_text(scratch_path("batch"), "{\"id\":4}\n{\"id\":5}\n");
    struct flowring_slice compressed = gzipped("batch");
    cr_assert_eq(post_text("", "\xef\xbb\xbf{\"id\":1}\r\n{\"id\":2}"), 200);
    cr_assert_eq(post_bytewise("", flowring_text("{\"id\":3}\n")), 200);
    cr_assert_eq(post_text("", ""), 200);
    cr_assert_eq(ask(POST, "Content-Encoding: gzip\r\n", compressed).status, 200);
    cr_assert_eq(ask(POST, "", compressed).status, 400);
    compressed.size--;
    cr_assert_eq(ask(POST, "Content-Encoding: gzip\r\n", compressed).status, 400);
    struct answer refusal = ask(POST, "", flowring_text("{\"id\":6}\r{\"id\":7}\r"));
    cr_assert_eq(refusal.status, 400);
    expect_text(refusal.body, "set delimiter");

    json_t *flowfiles = stored_flowfiles();
    cr_assert_eq(json_array_size(flowfiles), 5);
    for (size_t index = 0; index < 5; index++) {
        json_t *flowfile = json_array_get(flowfiles, index);
        cr_expect_eq(json_integer_value(json_object_get(flowfile, "content_length")), 8);
        cr_expect_str_eq(json_string_value(json_object_get(json_object_get(flowfile, "attributes"), "id")),
                         scratch_text("%zu", index + 1));
    }
    json_decref(flowfiles);
}

Test(listen, csv_records_have_the_header_and_the_facts_of_their_request) {
    start_listening("", "split: csv");
    cr_assert_eq(post_bytewise("filename: a.csv\r\n", flowring_text("a,b\n1,\"x\ny\"\n")), 200);

    const char *stored = stored_jsonl();
    expect_text(stored, "\"csv.header\":\"a,b\"");
    expect_text(stored, "\"filename\":\"a.csv\"");
    expect_text(stored, "\"restlistener.request.uri\":\"/contentListener\"");
    expect_text(stored, "\"content\":\"1,\\\"x\\ny\\\"\"}\n");
}

Test(listen, a_package_keeps_its_flowfiles_whole_where_bodies_are_split) {
    start_listening("", "split: lines, extract: {never: 'no such text'}");
    cr_assert_eq(ask(POST, AS_PACKAGE, (struct flowring_slice){recording("several").data, 50}).status, 400);
    cr_assert_eq(ask(POST, AS_PACKAGE, recording("several")).status, 200);
    expect_flowfiles(stored_flowfiles(), recorded_flowfiles("several"));
}

Test(listen, recorded_packages_arrive_intact_whole_bytewise_and_as_posthttp_sends_them) {
    static const char as_posthttp[] =
        AS_PACKAGE "flowfile-gzipped: true\r\nx-prefer-acknowledge-uri: true\r\n"
                   "x-nifi-transfer-protocol-version: 3\r\n";
    json_t *expected = json_array();

    start_listening("", "");
    struct answer offer = http_finish(begin("HEAD /contentListener", ""));
    cr_assert_eq(offer.status, 200);
    expect_text(offer.head, "Accept: application/flowfile-v3,");
    expect_text(offer.head, "Accept-Encoding: gzip\r\n");
    expect_text(offer.head, "x-nifi-transfer-protocol-version: 3\r\n");

    for (const char *const *name = RECORDINGS; *name != NULL; name++) {
        struct flowring_slice compressed = gzipped(scratch_text(RECORDED "/%s.flowfile", *name));
        json_t *flowfiles = recorded_flowfiles(*name);
        cr_assert_eq(ask(POST, AS_PACKAGE, recording(*name)).status, 200);
        cr_assert_eq(post_bytewise(AS_PACKAGE, recording(*name)), 200);
        cr_assert_eq(ask(POST, AS_PACKAGE "Content-Encoding: gzip\r\n", compressed).status, 200);
        cr_assert_eq(post_bytewise(as_posthttp, compressed), 200);
        for (int way = 0; way < 4; way++)
            json_array_extend(expected, flowfiles);
        json_decref(flowfiles);
    }
    expect_flowfiles(stored_flowfiles(), expected);
}

Test(listen, a_request_that_is_broken_off_or_damaged_leaves_nothing) {
    struct flowring_slice compressed = gzipped(RECORDED "/several.flowfile");
    struct encoder large = {0};

    start_listening("", "");
    for (const char *const *name = RECORDINGS; *name != NULL; name++) {
        struct flowring_slice half = {recording(*name).data, recording(*name).size / 2};
        struct answer refusal = ask(POST, AS_PACKAGE, half);
        cr_assert_eq(refusal.status, 400);
        expect_text(refusal.body, "is cut short");
        int fd = begin_sized(POST, AS_PACKAGE, recording(*name).size);
        send_bytes(fd, half);
        close(fd);
    }
    append_record(&large, 1, 3 << 20);
    int fd = begin_sized(POST, "", large.size + 1);
    send_bytes(fd, encoder_slice(&large));
    close(fd);
    encode_raw(&large, "junk", 4);
    cr_assert_eq(ask(POST, AS_PACKAGE, encoder_slice(&large)).status, 400);
    encoder_fini(&large);
    cr_assert_eq(post_text(AS_PACKAGE, ""), 400);
    cr_assert_eq(post_text("Content-Encoding: gzip\r\n", "plain"), 400);
    compressed.size--;
    cr_assert_eq(ask(POST, AS_PACKAGE "Content-Encoding: gzip\r\n", compressed).status, 400);

    cr_assert_eq(ask(POST, AS_PACKAGE, recording("one")).status, 200);
    expect_flowfiles(stored_flowfiles(), recorded_flowfiles("one"));
}

Test(listen, a_body_far_larger_than_the_node_s_memory_streams_through) {
    enum { BODY_MIB = 256 };
    static char mebibyte[1 << 20];

    start_listening("compress: none", "");
    int fd = begin_sized(POST, "", BODY_MIB * sizeof mebibyte);
    for (int count = 0; count < BODY_MIB; count++)
        send_bytes(fd, (struct flowring_slice){mebibyte, sizeof mebibyte});
    cr_assert_eq(http_finish(fd).status, 200);
    member_stop(&a);
    const char *findings = run(0, ARGV("journal", "check", "--json", a.data_dir)).out;
    expect_field(findings, "flowfiles", "1");
    cr_expect_eq(strtoull(strstr(findings, "\"bytes\":") + strlen("\"bytes\":"), NULL, 10) >> 20, BODY_MIB);
#ifndef __SANITIZE_ADDRESS__ /* It holds on to what is freed. */
    cr_expect_lt(a.process.resident_kib_peak, BODY_MIB * 1024 / 2, "%ld KiB", a.process.resident_kib_peak);
#endif
}

/* ---- Refusals ---- */

Test(listen, a_full_queue_answers_503_until_it_has_room) {
    static char large[20 << 20];

    start_listening("max-count: 2", "");
    cr_assert_eq(post_text("", "1"), 200);
    cr_assert_eq(post_text("", "2"), 200);
    struct answer refusal = ask(POST, "", (struct flowring_slice){large, sizeof large});
    cr_assert_eq(refusal.status, 503);
    expect_text(refusal.head, "Retry-After: 1");
    cr_assert_eq(http_finish(begin_sized(POST, "Expect: 100-continue\r\n", 1)).status, 503);

    apply_flow(&a, scratch_text("%s- {name: store, type: write, from: q, directory: out}\n",
                                listening("max-count: 2", "")));
    EVENTUALLY(post_text("", "3") == 200);
    await_numbers("out/in", 3);
}

Test(listen, what_it_does_not_take_is_refused_and_not_stored) {
    run_script("head -c 1025 /dev/zero >zeros");
    struct flowring_slice too_large = read_slice(scratch_path("zeros"));

    start_listening("", "max-body-bytes: 1K");
    cr_expect_eq(http_finish(begin("GET /contentListener/healthcheck", "")).status, 200);
    cr_expect_eq(ask("POST /contentListeners", "", flowring_text("x")).status, 404);
    cr_expect_eq(ask("POST /contentListener/healthcheck", "", flowring_text("x")).status, 405);
    cr_expect_eq(ask("PUT /contentListener", "", flowring_text("x")).status, 405);
    cr_expect_eq(post_text("Content-Type: application/flowfile-v2\r\n", "x"), 415);
    cr_expect_eq(post_text("Content-Type: multipart/form-data; boundary=x\r\n", "x"), 415);
    cr_expect_eq(post_text("Content-Encoding: br\r\n", "x"), 415);
    cr_expect_eq(ask(POST, "", too_large).status, 413);
    cr_expect_eq(post_bytewise("", too_large), 413);
    cr_expect_eq(ask(POST, "Content-Encoding: gzip\r\n", gzipped("zeros")).status, 413);
    cr_expect_str_empty(stored_jsonl());
}

Test(listen, a_web_page_cannot_post_even_from_a_name_rebound_to_loopback) {
    start_listening("", "");
    cr_expect_eq(post_text("Origin: https://example.com\r\n", ""), 403);
    cr_expect_eq(post_text("Origin: null\r\n", ""), 403);
    cr_expect_eq(post_text("Origin: http://test\r\n", ""), 403);
    cr_expect_eq(post_text("Sec-Fetch-Site: same-origin\r\n", ""), 403);
    cr_expect_str_empty(stored_jsonl());
}

Test(listen, silent_strangers_do_not_displace_a_request_that_has_begun) {
    enum { STRANGER_COUNT = 140 };
    int strangers[STRANGER_COUNT];
    char go_on[sizeof "HTTP/1.1 100 Continue\r\n\r\n" - 1];

    start_listening("", "");
    int fd = begin_sized(POST, "filename: patient\r\nExpect: 100-continue\r\n", 1);
    cr_assert_eq(recv(fd, go_on, sizeof go_on, MSG_WAITALL), (ssize_t)sizeof go_on);
    for (size_t index = 0; index < STRANGER_COUNT; index++)
        strangers[index] = dial();
    EVENTUALLY(recv(strangers[0], go_on, 1, MSG_DONTWAIT) == 0);
    http_write(fd, "x");
    cr_expect_eq(http_finish(fd).status, 200);
    expect_text(stored_jsonl(), "\"filename\":\"patient\"");
    for (size_t index = 0; index < STRANGER_COUNT; index++)
        close_fd(&strangers[index]);
}

/* ---- Its life ---- */

Test(listen, the_port_is_open_only_while_the_flow_names_it_and_the_node_is_connected) {
    start_node(&a, "a", "queues: {q: {}}\n");
    cr_assert_not(is_open());
    apply_flow(&a, listening("", ""));
    EVENTUALLY(is_open());
    int unfinished = begin_sized(POST, "", 2);
    http_write(unfinished, "x");
    cr_assert_eq(post_text("", "1"), 200);

    apply_flow(&a, listening("", "path: moved"));
    cr_assert_eq(http_finish(unfinished).status, 0);
    member_await_log(&a, "at /moved");
    cr_assert_eq(post_text("", "lost"), 404);

    start_second_node();
    act_on(&b, "disconnect", "a");
    EVENTUALLY(!is_open());
    act_on(&b, "connect", "a");
    EVENTUALLY(is_open());
    cr_assert_eq(ask("POST /moved", "", flowring_text("2")).status, 200);
}

Test(listen, an_offload_under_load_hands_on_every_request_that_was_accepted) {
    enum { SENDER_COUNT = 8, ROUNDS_MAX = 1000 };
    long long accepted_count = 0;
    long long unanswered_count = 0;
    struct process offload;
    int fds[SENDER_COUNT] = {0};

    start_listening("", "");
    start_second_node();
    for (int round = 0; round < ROUNDS_MAX && fds[0] >= 0; round++) {
        if (round == 1)
            launch(&offload, &b, ARGV("nodes", "offload", "a"));
        for (int *fd = fds; fd < fds + SENDER_COUNT; fd++)
            if ((*fd = dial()) >= 0)
                http_write(*fd, POST " HTTP/1.0\r\nContent-Length: 1\r\n\r\nx");
        for (int *fd = fds; fd < fds + SENDER_COUNT; fd++) {
            int status = *fd >= 0 ? http_finish(*fd).status : -1;
            accepted_count += status == 200;
            unanswered_count += status == 0;
        }
    }
    finish(&offload, 0);
    EVENTUALLY(!is_open() && queued_on(&b, "b") >= accepted_count);
    cr_expect_geq(accepted_count, SENDER_COUNT);
    cr_expect_leq(queued_on(&b, "b"), accepted_count + unanswered_count);
    cr_expect_eq(queued_on(&a, "a"), 0);
}

/* ---- Who may send ---- */

static void make_certificates(void) {
    run_script(
        "new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
        "  -subj /CN=$name -keyout $name.key -out $name.crt \"$@\"; cat $name.crt $name.key >$name.pem; };"
        "signed() { new \"$@\" -CA root.crt -CAkey root.key -addext basicConstraints=CA:FALSE; };"
        "new root; new stranger; signed sender; signed server -addext extendedKeyUsage=serverAuth;"
        "signed node -addext subjectAltName=IP:127.0.0.1; echo secret >password;"
        "openssl pkcs12 -export -nokeys -in root.crt -passout file:password -out trust.p12");
}

static size_t drop_reply(const char *bytes, size_t size, size_t count, void *context) {
    (void)bytes, (void)context;
    return size * count;
}

/* `sender` names a certificate, or is NULL. */
static long post_securely(const char *sender, const char *headers, struct flowring_slice body) {
    struct curl_slist *list = curl_slist_append(NULL, headers);
    CURL *curl = curl_easy_init();
    long status = 0;

    curl_easy_setopt(curl, CURLOPT_URL, scratch_text("https://127.0.0.1:%u/contentListener", port));
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_CAINFO, scratch_path("root.crt"));
    curl_easy_setopt(curl, CURLOPT_SSLCERT, sender != NULL ? scratch_path("%s.pem", sender) : NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, list);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)body.size);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, drop_reply);
    cr_assert_eq(curl_easy_perform(curl), CURLE_OK);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(list);
    return status;
}

Test(listen, off_loopback_it_stays_closed_unless_anonymous_senders_are_allowed) {
    const char *flow = flow_file(listening("", ""));

    home_isolate();
    expect_text(run(1, ARGV("doctor", "--flow", flow, "--input-host", ELSEWHERE, "--balance-port", "0",
                            "--web-port", "0"))
                    .out,
                "in would not listen: 127.1 is off loopback");
    member_start(&a, "a", ARGV("--flow", flow, "--input-host", ELSEWHERE));
    member_await_log(&a, "--allow-anonymous-senders");
    cr_assert_not(is_open());
    member_stop(&a);
    member_free(&a);

    member_start(&a, "a", ARGV("--input-host", ELSEWHERE, "--allow-anonymous-senders"));
    EVENTUALLY(is_open());
    cr_assert_eq(post_text("", "x"), 200);
    expect_text(run(1, ARGV("doctor", "--flow", flow, "--balance-port", "0", "--web-port", "0")).out,
                "in cannot listen on");
}

Test(listen, with_a_trust_store_only_a_client_that_it_vouches_for_can_send) {
    static const char boast[] = "NiFiFF3\0\1\0\33restlistener.remote.user.dn\0\7CN=root\0\0\0\0\0\0\0\0";

    make_certificates();
    member_start(&a, "a",
                 ARGV("--flow", flow_file(listening("", "")), "--input-host", ELSEWHERE, "--certificate",
                      "node.pem", "--truststore", "trust.p12", "--truststore-password-file", "password"));
    EVENTUALLY(is_open());
    cr_expect_eq(post_securely(NULL, "filename: refused", flowring_text("")), 403);
    cr_expect_eq(post_securely("stranger", "filename: refused", flowring_text("")), 403);
    cr_expect_eq(post_securely("server", "filename: refused", flowring_text("")), 403);
    cr_expect_neq(post_text("filename: refused\r\n", ""), 200);
    cr_expect_eq(post_securely("sender", "Content-Type: application/flowfile-v3",
                               (struct flowring_slice){boast, sizeof boast - 1}),
                 200);

    const char *stored = stored_jsonl();
    expect_text(stored, "\"restlistener.remote.user.dn\":\"CN=sender\"");
    cr_expect(strstr(stored, "refused") == NULL && strstr(stored, "CN=root") == NULL);
}
