/* The cluster page under ZooKeeper. */
#include "tests/page/operator.h"
#include "tests/support/zookeeper.h"

TestSuite(page_zookeeper, .init = home_isolate, .fini = page_test_fini);

static void make_certificate(void) {
    struct process openssl;

    process_start(&openssl,
                  ARGV("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                       "-noenc", "-subj", "/CN=node", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
                       "node.key", "-out", "node.pem"),
                  &(struct process_options){.directory = scratch_dir()});
    finish(&openssl, 0);
}

Test(page_zookeeper, over_https_it_warns_of_a_removal_that_would_halt_it_and_works_through_its_outage) {
    const char *server = scratch_text("127.0.0.1:%u", port_reserve());
    const char *flow = flow_file("queues:\n  events: {}\nprocessors:\n"
                                 "  - {name: make, type: generate, run-on: primary, count: 3, to: events}\n");

    browser_start();
    make_certificate();
    /* One copy, because b would soon stop using its data once it has lost both its buddy and ZooKeeper. */
    member_start(&a, "a", ARGV("--zookeeper", "embedded", "--zookeeper-servers", server, "--copies", "1"));
    member_start(&b, "b",
                 ARGV("--zookeeper", server, "--copies", "1", "--certificate", "node.pem", "--private-key",
                      "node.key"));
    b.url = scratch_text("https://127.0.0.1:%u", b.web_port);
    sign_in(&b);
    await_text("#connected", "2 of 2");
    EVENTUALLY(member_command(&b, ARGV("nodes", "offload", "a", "--truststore", "node.pem")) == 0);
    EVENTUALLY(member_command(&b, ARGV("flow", "apply", flow, "--truststore", "node.pem")) == 0);

    await_text("#servers", "standalone");
    await_text("#servers .node", "a");
    await_text("#zookeeper-note", "1 of 1 servers serving");
    await_text("#queues .count", "3");
    ask_to("Remove", "a");
    await_text("#action-waiver", "Halt ZooKeeper");
    press("Cancel");

    member_kill(&a);
    await_text("#first-line", "ZooKeeper");
    await_page("$('#servers .state').dataset.tone === 'bad' && document.title.startsWith('(!)')");
    browser_screenshot("outage");
    press("List events");
    await_text("#listing-notes", "Found 3 flowfiles");
    press("Close");

    member_restart(&a);
    await_page("$('#servers .state').dataset.tone === 'good' && $('#health').dataset.tone !== 'bad'");
    await_text(NODE_B ".roles", "primary");
    act("Purge", "events");
    await_outcome("Destroyed 3 flowfiles");
    cr_expect_str_empty(browser_errors());
}
