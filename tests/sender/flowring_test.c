/* One flowring sends to a cluster of two others. */
#include "tests/flow/flow_support.h"
#include "tests/support/zookeeper.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#define FILES_PORT_ID "3f2b8c1e-0a4d-4e7b-9c55-7d1f6a2b9e10"

#define RECEIVING_PORTS                                   \
    "- {name: lines, type: site-to-site-in, to: lines}\n" \
    "- {name: files, type: site-to-site-in, port-id: " FILES_PORT_ID ", to: files}\n"

#define RECEIVING_FLOW                                                                            \
    "queues: {lines: {strategy: local}, files: {strategy: local}}\n"                              \
    "processors:\n" RECEIVING_PORTS                                                               \
    "- {name: keep-lines, type: write, from: lines, directory: 'lines-${node}', format: jsonl}\n" \
    "- {name: keep-files, type: write, from: files, directory: 'files-${node}', format: files}\n"

#define SENDING_FLOW                                                                               \
    "queues: {lines: {}, files: {}}\n"                                                             \
    "processors:\n"                                                                                \
    "- {name: follow, type: tail, path: app.log, extract: {größe: '\\d+ (.*)'}, to: lines}\n"    \
    "- {name: pick-up, type: directory, path: inbox, settle: 0s, to: files}\n"                     \
    "- {name: push-lines, type: site-to-site-out, from: lines, url: '%s', port-name: lines, %s}\n" \
    "- {name: push-files, type: site-to-site-out, from: files, url: '%s', port-id: " FILES_PORT_ID ", %s}\n"

/* More than one transaction holds, so that both receivers get a turn. */
enum { BURST_LINES = 10500, LARGE_BYTES = 5 * 1024 * 1024 + 3 };

static struct member one, two, sender;
static const char *site_url;
static size_t line_count;

static void free_members(void) {
    struct member *members[] = {&one, &two, &sender};

    for (size_t index = 0; index < 3; index++)
        if (members[index]->id != NULL)
            member_free(members[index]);
}

TestSuite(flowring_to_flowring, .fini = free_members);

static void make_certificates(void) {
    const char *script =
        "for name in root other; do openssl req -x509 -newkey ed25519 -noenc -subj /CN=$name"
        "  -keyout $name.key -out $name.pem; done;"
        "openssl req -x509 -newkey ed25519 -noenc -subj /CN=node -keyout node.key -out node.pem"
        "  -CA root.pem -CAkey root.key -addext subjectAltName=IP:127.0.0.1";
    struct process shell;

    cr_assert_eq(
        process_run(&shell, ARGV("sh", "-ec", script), &(struct process_options){.directory = scratch_dir()}),
        0, "%s", shell.err);
    process_free(&shell);
}

static size_t count_listed_peers(void) {
    struct curl_slist version = {"x-nifi-site-to-site-protocol-version: 1", NULL};
    char text[1024] = "";
    FILE *answer = fmemopen(text, sizeof text, "w");
    CURL *curl = curl_easy_init();

    cr_assert(!curl_easy_setopt(curl, CURLOPT_URL, scratch_text("%s-api/site-to-site/peers", site_url)) &&
              !curl_easy_setopt(curl, CURLOPT_PROXY, "") &&
              !curl_easy_setopt(curl, CURLOPT_HTTPHEADER, &version) &&
              !curl_easy_setopt(curl, CURLOPT_CAINFO, scratch_path("root.pem")) &&
              !curl_easy_setopt(curl, CURLOPT_SSLCERT, scratch_path("node.pem")) &&
              !curl_easy_setopt(curl, CURLOPT_SSLKEY, scratch_path("node.key")) &&
              !curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer));
    (void)curl_easy_perform(curl); /* Without an answer there are none. */
    curl_easy_cleanup(curl);
    cr_assert_eq(fclose(answer), 0);
    json_t *list = json_loads(text, 0, NULL);
    size_t count = json_array_size(json_object_get(list, "peers"));
    json_decref(list);
    return count;
}

#define USUAL_OPTIONS \
    "--heartbeat-interval", "100ms", "--heartbeat-misses", "600", "--segment-bytes", "1M", "--web-tls", "off"
#define CERTIFICATE "--certificate", "node.pem", "--private-key", "node.key"

static void start_receiver(struct member *member, const char *id, bool is_secure) {
    unsigned port = port_reserve();

    member_start(member, id,
                 ARGV(USUAL_OPTIONS, CERTIFICATE, "--truststore", "root.pem", "--flow", "receiving.yaml",
                      "--remote-input-secure", is_secure ? "on" : "off", "--remote-input-port",
                      scratch_text("%u", port_reserve()), "--remote-input-http-port",
                      scratch_text("%u", port)));
    site_url = scratch_text("%s://127.0.0.1:%u/nifi", is_secure ? "https" : "http", port);
}

static void start_receivers(const char *flow, bool is_secure) {
    make_certificates();
    file_write_text(scratch_path("receiving.yaml"), flow);
    start_receiver(&one, "one", is_secure);
    start_receiver(&two, "two", is_secure);
    EVENTUALLY(count_listed_peers() == 2);
}

static void write_sending_flow(const char *urls, const char *keys) {
    directory_create(scratch_path("inbox"));
    append_text("app.log", "");
    file_write_text(scratch_path("sending.yaml"), scratch_text(SENDING_FLOW, urls, keys, urls, keys));
}

#define SENDER_OPTIONS USUAL_OPTIONS, "--cluster-dir", "senders", "--flow", "sending.yaml"

static void log_lines(size_t count) {
    char *text = scratch_text("%*s", (int)count * 32, "");

    for (char *end = text; count > 0; count--, line_count++)
        end += sprintf(end, "%zu ü%zu\n", line_count, line_count);
    append_text("app.log", text);
}

/* Repeats are the protocol's right. */
static void expect_every_line(void) {
    char *is_missing = scratch_text("%*s", (int)line_count, "");

    for (char *rest = scratch_text("%s", read_files("lines-*/*")), *line;
         *(line = strsep(&rest, "\n")) != '\0';) {
        const char *filename, *extracted, *content;
        json_t *flowfile = json_loads(line, 0, NULL);
        char *end;
        if (json_unpack(flowfile, "{s{ssss}ss}", "attributes", "filename", &filename, "größe", &extracted,
                        "content", &content) != 0)
            cr_assert_fail("attributes are missing: %s", line);
        size_t number = strtoul(content, &end, 10);
        if (number >= line_count || strcmp(filename, "app.log") != 0 || strcmp(extracted, end + 1) != 0)
            cr_assert_fail("changed: %s", line);
        is_missing[number] = '\0';
        json_decref(flowfile);
    }
    cr_assert_null(memchr(is_missing, ' ', line_count), "a line was lost");
}

static void send_large_file(void) {
    char *content = scratch_text("%*s", LARGE_BYTES, "");
    size_t size;

    generator_fill(&(struct generator){7}, content, LARGE_BYTES / 2);
    file_write(scratch_path("large"), content, LARGE_BYTES);
    cr_assert_eq(rename(scratch_path("large"), scratch_path("inbox/large")), 0);
    EVENTUALLY(count_files("files-*/large") == 1);
    const char *received =
        file_read(scratch_path("files-%s/large", count_files("files-one/large") ? "one" : "two"), &size);
    cr_assert(size == LARGE_BYTES && memcmp(received, content, size) == 0);
}

static void deliver_through_a_kill(bool is_secure, const char *keys) {
    start_receivers(RECEIVING_FLOW, is_secure);
    write_sending_flow(
        scratch_text("%s://127.0.0.1:%u, %s", is_secure ? "https" : "http", port_reserve(), site_url), keys);
    member_start(&sender, "sender", ARGV(SENDER_OPTIONS, CERTIFICATE, "--truststore", "root.pem"));
    send_large_file();
    while (count_lines("lines-one/*") == 0 || count_lines("lines-two/*") == 0) {
        cr_assert_lt(line_count, 100, "one of the two is given nothing:\n%s", member_log(&sender));
        log_lines(1);
        EVENTUALLY(count_lines("lines-*/*") == line_count);
    }

    await_drained(&sender);
    member_freeze(&one);
    log_lines(BURST_LINES);
    EVENTUALLY(queued_on(&sender, "sender") > 0);
    member_kill(&one);
    EVENTUALLY(count_lines("lines-*/*") >= line_count);
    await_drained(&sender);
    member_restart(&one);
    await_drained(&one);
    await_drained(&two);
    member_stop(&sender);
    expect_every_line();
}

Test(flowring_to_flowring, over_raw_spreads_and_loses_nothing_to_a_killed_receiver) {
    deliver_through_a_kill(false, "transport: raw");
}

Test(flowring_to_flowring, over_http_with_compression_spreads_and_loses_nothing_to_a_killed_receiver) {
    deliver_through_a_kill(false, "transport: http, compress: zlib");
}

Test(flowring_to_flowring,
     over_raw_with_mutual_tls_and_compression_spreads_and_loses_nothing_to_a_killed_receiver) {
    deliver_through_a_kill(true, "transport: raw, compress: zlib");
}

Test(flowring_to_flowring, over_http_with_mutual_tls_spreads_and_loses_nothing_to_a_killed_receiver) {
    deliver_through_a_kill(true, "transport: http");
}

static void outlast_back_pressure(const char *keys) {
    start_receivers("queues: {lines: {strategy: local, max-count: 1}, files: {}}\n"
                    "processors:\n" RECEIVING_PORTS,
                    false);
    write_sending_flow(site_url, keys);
    member_start(&sender, "sender", ARGV(SENDER_OPTIONS));
    while (line_count < 2) {
        log_lines(1);
        EVENTUALLY(queued_on(&one, "one") + queued_on(&two, "two") == (long long)line_count);
    }
    log_lines(100);
    EVENTUALLY(queued_on(&sender, "sender") >= 100);

    apply_flow(&one, RECEIVING_FLOW);
    EVENTUALLY(count_lines("lines-*/*") >= line_count);
    await_drained(&sender);
    expect_every_line();
    cr_assert_eq(count_lines("lines-*/*"), line_count);
}

Test(flowring_to_flowring, over_raw_keeps_its_flowfiles_while_all_peers_are_full) {
    outlast_back_pressure("transport: raw");
}

Test(flowring_to_flowring, over_http_keeps_its_flowfiles_while_all_peers_are_full) {
    outlast_back_pressure("transport: http");
}

static void pass_what_is_refused(const char *transport) {
    const struct text name = {"name", 4};

    start_receivers(RECEIVING_FLOW, false);
    for (int number = 1; number <= 100; number++)
        pack(number, name, name, number == 1 || number == 60 || number == 61 ? 4094 : 0);
    directory_create(scratch_path("inbox"));
    cr_assert_eq(rename(scratch_path("packed"), scratch_path("inbox/packed")), 0);
    file_write_text(
        scratch_path("sending.yaml"),
        scratch_text("queues: {q: {}}\nprocessors:\n"
                     "- {name: read, type: directory, path: inbox, split: flowfile-v3, settle: 0s, to: q}\n"
                     "- {name: push, type: site-to-site-out, from: q, url: '%s', port-name: lines, %s}\n",
                     site_url, transport));
    member_start(&sender, "sender", ARGV(SENDER_OPTIONS));
    EVENTUALLY(count_lines("lines-*/*") >= 97 && queued_on(&sender, "sender") == 3);
    member_await_log(&sender, "push: the site refuses the flowfile");
    member_stop(&sender);
    cr_assert_eq(count_lines("lines-*/*"), 97);
}

Test(flowring_to_flowring, over_raw_keeps_flowfiles_that_the_site_refuses_and_sends_the_rest) {
    pass_what_is_refused("transport: raw");
}

Test(flowring_to_flowring, over_http_keeps_flowfiles_that_the_site_refuses_and_sends_the_rest) {
    pass_what_is_refused("transport: http");
}

static void expect_refusal(const char *const *options, const char *complaint) {
    member_start(&sender, "sender", options);
    member_await_log(&sender, complaint);
    EVENTUALLY(queued_on(&sender, "sender") == 1);
    member_stop(&sender);
    member_free(&sender);
    sender.id = NULL;
}

Test(flowring_to_flowring, sends_nothing_unless_each_trusts_the_other) {
    start_receivers(RECEIVING_FLOW, true);
    write_sending_flow(site_url, "transport: raw");
    log_lines(1);
    expect_refusal(ARGV(SENDER_OPTIONS, CERTIFICATE, "--truststore", "other.pem"), "cannot verify it");
    expect_refusal(ARGV(SENDER_OPTIONS, "--truststore", "root.pem"), "must trust the node's --certificate");
    cr_assert_eq(count_lines("lines-*/*"), 0);
}
