/* What the cluster page says of ZooKeeper. */
#include "tests/admin/cluster.h"
#include "tests/admin/http.h"
#include "tests/page/browser.h"
#include "tests/support/zookeeper.h"

static void stop(void) {
    browser_stop();
    cluster_free();
}

TestSuite(page_zookeeper, .init = home_isolate, .fini = stop);

static bool shows(const char *selector, const char *part) {
    return strstr(browser_text(selector), part) != NULL;
}

Test(page_zookeeper, it_lists_the_servers_and_warns_of_a_removal_that_would_halt_them) {
    const char *server = scratch_text("127.0.0.1:%u", port_reserve());

    browser_start();
    member_start(&a, "a", ARGV("--zookeeper", "embedded", "--zookeeper-servers", server));
    member_start(&b, "b", ARGV("--zookeeper", server));
    EVENTUALLY(member_command(&b, ARGV("nodes", "offload", "a")) == 0);
    browser_visit(b.url);
    EVENTUALLY(shows("#sign-in", "flowring secret token"));
    browser_type(scratch_text("%s" KEY_ENTER, token()));

    EVENTUALLY(shows("#servers", "standalone") && strcmp(browser_text("#servers .node"), "a") == 0 &&
               shows("#nodes", "offloaded"));
    cr_assert(shows("#zookeeper-note", "1 of 1 servers serving"));
    browser_tab_to("Remove a");
    browser_type(KEY_ENTER);
    EVENTUALLY(shows("#action-waiver", "Halt ZooKeeper"));
}
