/* The cluster page, in a real browser, on a real cluster. Everything is done by keyboard. */
#include "tests/admin/cluster.h"
#include "tests/admin/http.h"
#include "tests/page/browser.h"

#define NODE_A "#nodes tr:nth-child(1) "
#define NODE_B "#nodes tr:nth-child(2) "
#define NODE_C "#nodes tr:nth-child(3) "

/* Death is noticed soon, but not so soon that a browser at work on the same cores could feign it. */
#define WATCHFUL ARGV("--heartbeat-interval", "100ms", "--heartbeat-misses", "30")

#define HOSTILE "<img src=x onerror=document.title=1>&amp;'?#%2F"

static void stop(void) {
    browser_stop();
    cluster_free();
}

TestSuite(page, .init = home_isolate, .fini = stop);

static void await_text(const char *selector, const char *part) {
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;

    while (strstr(browser_text(selector), part) == NULL)
        if (!pause_before(deadline_ms))
            cr_assert_fail("no \"%s\" in %s of:\n%s\n%s", part, selector, browser_text("body"),
                           browser_errors());
}

static void enter_token(const char *text) {
    await_text("#sign-in", "flowring secret token");
    cr_assert_str_eq(browser_focus(), "Token");
    browser_type(scratch_text("%s" KEY_ENTER, text));
}

static void sign_in(const struct member *member) {
    browser_visit(member->url);
    enter_token(token());
    await_text("#viewpoint", scratch_text("As %s sees it", member->id));
}

static void press(const char *label) {
    browser_tab_to(label);
    browser_type(KEY_ENTER);
}

/* Goes through the dialog, and leaves it open. */
static void act(const char *action, const char *id) {
    press(scratch_text("%s %s", action, id));
    await_text("dialog h2", scratch_text("%s %s?", action, id));
    cr_assert_str_eq(browser_focus(), "Cancel");
    press(action);
}

static void await_outcome(const char *text) {
    await_text("#action-outcome", text);
    press("Close");
}

static bool fits_the_window(void) {
    return browser_finds(
        "[document.documentElement, $('dialog')].every((box) => box.scrollWidth <= box.clientWidth)");
}

Test(page, reports_a_killed_node_and_offloads_another) {
    browser_start();
    cluster_start(3, WATCHFUL);
    cluster_fill("max-count: 460"); /* So the offload needs both of the others. */
    sign_in(&a);
    await_text("#health", "Every node is connected");
    await_text(NODE_A ".roles", "primary, coordinator");
    await_text(NODE_C ".count", "300");
    await_text(NODE_A ".links", "shm to b, c");
    cr_expect_null(strstr(browser_text("main"), "copy"), "this cluster keeps no second copies");
    await_text("#queues .count", "900");
    expect_text(browser_text("#queues .strategy"), "round-robin");
    expect_text(browser_text("#queues .pressure"), "none");

    browser_tab_to("Offload b");
    member_kill(&c);
    await_text(NODE_C ".state", "disconnected");
    await_text(NODE_C ".note", "300 flowfiles stranded");
    await_text(NODE_C ".heartbeat", " s ago");
    await_text("#health", "c is disconnected");
    await_text("#bulletins", "c is disconnected: it missed 30 heartbeats");
    cr_expect_str_eq(browser_focus(), "Offload b");

    act("Offload", "c");
    await_outcome("c is not running");
    act("Offload", "b");
    await_text("#action-outcome", "b is offloading, with ");
    await_text("#queues .pressure", "applied");
    EVENTUALLY(browser_finds("$('#action-progress').value > 0 && $('#action-progress').value < 1"));
    browser_screenshot("offload");
    member_restart(&c);
    await_outcome("b is offloaded");
    cr_expect_str_eq(browser_focus(), "Offload b");
    await_text(NODE_B ".state", "offloaded");
    EVENTUALLY(count_of("b", "queued") == 0 && total_queued() == LINE_COUNT);

    act("Remove", "b");
    await_outcome("b is removed");
    await_text("#connected", "2 of 2");
    cr_expect_null(member_row(&a, "b"));
}

Test(page, shows_second_copies_and_has_dead_nodes_taken_over) {
    browser_start();
    cluster_start(3, MIRRORED("30"));
    cluster_fill("");
    await_whole_copies();
    sign_in(&a);
    await_text(NODE_C ".copy-state", "whole");
    await_text(NODE_C ".buddy", scratch_text("on %s", text_of("c", "buddy")));
    await_text(NODE_C ".address", "zone rack <1>");
    await_text("#health", "Every node is connected");
    browser_screenshot("copies");

    member_kill(&c);
    await_text(NODE_C ".state", "disconnected");
    act("Offload", "c");
    expect_text(browser_text("#action-effect"), "takes its second copy over");
    await_outcome("c is offloaded");
    await_text(NODE_C ".copy-state", "taken-over");

    EVENTUALLY(strcmp(text_of("b", "copy_state"), "whole") == 0 && strcmp(text_of("b", "buddy"), "a") == 0);
    command(&a, 0, ARGV("nodes", "remove", "c"));
    member_kill(&b);
    await_text(NODE_B ".state", "disconnected");
    await_text("#health", "The data of a has only one copy: ");
    await_text(NODE_A ".copy-note", "no other member");
    browser_screenshot("one-copy");
    act("Remove", "b"); /* It stops at the box that has not been ticked. */
    expect_text(browser_text("dialog"), "First a takes its second copy over");
    cr_expect_null(strstr(browser_text("dialog"), "strand"));
    browser_type(" ");
    press("Remove");
    await_text("#action-outcome", "b has been removed");
    await_text("#health", "no queue is full. A cluster of one node keeps one copy: 900 flowfiles");
    cr_expect(browser_finds(
        "$('#health').dataset.tone === 'good' && $('#action-outcome').dataset.tone === 'good'"));
    cr_expect_str_empty(browser_errors());
}

Test(page, keeps_the_token_for_its_tab_and_says_when_contact_is_lost) {
    browser_start();
    cluster_start(1, PATIENT);
    browser_visit(a.url);
    enter_token(scratch_text("%064d", 0));
    await_text("#token-error", "not this cluster's token");
    browser_screenshot("token");
    cr_expect_str_empty(browser_text("main"));
    enter_token(token());
    await_text("#queues-note", "no flow yet");

    member_freeze(&a);
    await_text("#lost", "Lost contact with a");
    browser_screenshot("lost");
    member_thaw(&a);
    EVENTUALLY(*browser_text("#lost") == '\0');

    browser_visit(a.url);
    await_text("#viewpoint", "As a sees it");
    cr_expect(browser_finds("localStorage.length === 0 && document.cookie === '' && location.search === ''"));
    cr_expect_null(strstr(browser_evaluate("JSON.stringify(sessionStorage)"), token()));
    browser_open_tab();
    sign_in(&a);
    press("Forget the token");
    await_text("#sign-in", "flowring secret token");
    cr_expect(browser_finds("sessionStorage.length === 0"));
    member_kill(&a);
    enter_token(token());
    await_text("#lost", "Lost contact with a");
}

Test(page, hostile_names_stay_text_and_fit_a_narrow_window) {
    const char *id = scratch_text("%s%050d", HOSTILE, 0);

    browser_start();
    cluster_start(1, PATIENT);
    member_start(&b, id, ARGV("--data-dir", scratch_path("hostile")));
    EVENTUALLY(member_sees(&a, id, "connected"));
    command(&a, 0,
            ARGV("flow", "apply",
                 flow_file(scratch_text("queues:\n  \"%s\": {strategy: \"hash:%s\"}\n", id, id))));
    browser_resize(360, 740);
    sign_in(&a);
    await_text("#nodes", id);
    await_text("#legend", id);
    await_text("#queues .name", id);
    await_text("#queues .strategy", id);
    await_text("#queues .shares", id);
    cr_expect(fits_the_window());

    press(scratch_text("Disconnect %s", id));
    cr_expect(fits_the_window());
    browser_type(KEY_ESCAPE);
    cr_expect(member_sees(&a, id, "connected"));
    act("Disconnect", id);
    await_outcome(scratch_text("%s is disconnected", id));
    await_text("#health", id);
    act("Connect", id);
    await_outcome(scratch_text("%s is connected", id));

    member_stop(&b);
    await_text("#nodes", "it was stopped");
    act("Remove", id); /* It stops at the box that has not been ticked. */
    expect_text(browser_focus(), "Give up on it");
    cr_expect(member_sees(&a, id, "disconnected"));
    browser_type(" ");
    press("Remove");
    await_text("#bulletins", scratch_text("%s is removed", id));
    await_outcome("is removed");
    EVENTUALLY(strcmp(browser_focus(), "Nodes") == 0);
    cr_expect(fits_the_window());
    cr_expect(browser_finds("$('main img, dialog img') === null"));
    cr_expect_str_empty(browser_errors());
}

static const char BUSY_FLOW[] =
    "queues:\n"
    "  events: {strategy: round-robin}\n"
    "  archive: {strategy: \"hash:uuid\", max-count: 2000}\n"
    "processors:\n"
    "  - {name: make, type: generate, run-on: primary, size: 1K, rate: 3000, to: events}\n"
    "  - {name: use, type: discard, from: events}\n"
    "  - {name: keep, type: generate, run-on: primary, size: 2K, count: 3600, to: archive}\n";

static void await_chart_width(int thousandths) {
    EVENTUALLY(browser_finds(scratch_text("$('#bands').getBBox().width >= %d", thousandths)));
}

/* Fills the chart with a restart in it, for the README. */
static void pose(void) {
    await_chart_width(300);
    member_kill(&c);
    await_chart_width(620);
    member_restart(&c);
    await_chart_width(1000);
    browser_resize(1200, 985);
    browser_screenshot("page");
    browser_prefer("dark");
    browser_resize(360, 1700);
    browser_screenshot("narrow");
}

Test(page, charts_every_nodes_throughput_and_loads_nothing_from_outside) {
    browser_start();
    const char *const *options =
        ARGV("--flow", flow_file(BUSY_FLOW), "--min-nodes", "3", "--heartbeat-interval", "5s",
             "--heartbeat-misses", browser_takes_screenshots() ? "2" : "8");
    member_start(&a, "node-1", options);
    EVENTUALLY(strcmp(member_leader(&a, "primary"), a.id) == 0);
    member_start(&b, "node-2", options);
    member_start(&c, "node-3", options);
    sign_in(&b);
    EVENTUALLY(
        browser_finds("[...$('#bands').children].filter((band) => band.getBBox().height > 0).length === 3 && "
                      "[...$('#legend').querySelectorAll('b')].every((rate) => rate.innerText !== '0/s')"));
    if (browser_takes_screenshots())
        pose();

    browser_tab_to("Acknowledged");
    browser_type(KEY_RIGHT KEY_TAB KEY_RIGHT);
    cr_expect_str_eq(browser_text("#legend li:nth-child(2) b"), "0 B/s", "only the primary puts");
    EVENTUALLY(strcmp(browser_text("#legend li:nth-child(1) b"), "0 B/s") != 0);

    browser_prefer("light");
    const char *light = browser_evaluate("getComputedStyle(document.body).backgroundColor");
    browser_prefer("dark");
    cr_expect_str_neq(browser_evaluate("getComputedStyle(document.body).backgroundColor"), light);
    cr_expect(
        browser_finds("performance.getEntriesByType('resource').every(({name}) => name.startsWith(origin))"));
    cr_expect_str_empty(browser_errors());
}
