/* The cluster page, in a real browser, on a real cluster. */
#include "tests/page/operator.h"

#include <stdlib.h>

/* Death is noticed soon, but not so soon that a browser at work on the same cores could feign it. */
#define WATCHFUL ARGV("--heartbeat-interval", "100ms", "--heartbeat-misses", "30")

#define HOSTILE "<img src=x onerror=document.title=1>&amp;'?#%2F"
#define LONG_HOST "ip-10-120-33-247.eu-central-1.example.org"
#define REVERSER "\xe2\x80\xae" /* U+202E */

TestSuite(page, .init = home_isolate, .fini = page_test_fini);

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
    cr_expect_str_empty(browser_text("#queues .condition"));
    press_in_vain("Remove b", "Offload or disconnect b");

    browser_tab_to("Offload b");
    member_kill(&c);
    await_text(NODE_C ".state", "disconnected");
    await_text(NODE_C ".note", "300 flowfiles stranded");
    await_text(NODE_C ".heartbeat", " s ago");
    await_text("#first-line", "c is out of touch");
    await_text("#bulletins", "c is disconnected: it missed 30 heartbeats");
    cr_expect_str_eq(browser_focus(), "Offload b");

    act("Offload", "c");
    await_outcome("c is not running");
    act("Offload", "b");
    await_text("#action-outcome", "b is offloading, with ");
    await_text("#queues .condition", "full");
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

/* Every node reads the whole log into its own share. */
static const char LOCAL_FLOW[] = "queues:\n  events: {strategy: local, max-count: 900}\nprocessors:\n"
                                 "  - {name: read, type: tail, run-on: all, path: \"%s\", to: events}\n";

static void fill_b_to(int total) {
    for (json_int_t count = count_of("b", "queued"); count < total; count++)
        append_to_log("line\n");
    if (!member_sees(&a, "b", "connected"))
        command(&a, 0, ARGV("nodes", "connect", "b"));
    EVENTUALLY(count_of("b", "queued") == total);
    command(&a, 0, ARGV("nodes", "disconnect", "b"));
}

static void agree_to_strand(const char *count) {
    await_text("#action-waiver", scratch_text("strand the %s flowfiles", count));
    await_page("$('#action-confirm').ariaDisabled === 'false'");
    cr_expect(browser_finds("!$('#action-waiver input').checked"));
    browser_tab_to("Give up on it");
    browser_type(" ");
}

/* First the page sees b fill up. Then it is kept from asking, so that only the node can know. */
static void leave_removal_open_while_b_fills(void) {
    fill_b_to(41);
    ask_to("Remove", "b");
    agree_to_strand("41");
    fill_b_to(100);
    await_text("#action-outcome", "grown from 41 flowfiles");
    agree_to_strand("100");

    stop_refreshing();
    fill_b_to(900);
    press("Remove");
    await_text("#action-outcome", "grown from 100 flowfiles to 900");
    agree_to_strand("900");
    cr_expect(member_sees(&a, "b", "disconnected"));
    resume_refreshing();
    press("Cancel");
}

Test(page, dialogs_follow_their_node_and_a_page_without_its_node_links_to_the_others) {
    browser_start();
    cluster_start(2, PATIENT);
    command(&a, 0, ARGV("flow", "apply", flow_file(scratch_text(LOCAL_FLOW, scratch_path("in.log")))));
    sign_in(&a);
    leave_removal_open_while_b_fills();

    ask_to("Disconnect", "a");
    await_text("#action-warning", "a is the last working node");
    press("Disconnect");
    expect_text(browser_focus(), "Stop the whole flow");
    press("Cancel");

    act("Connect", "b");
    await_outcome("b is connected");
    EVENTUALLY(count_of("a", "queued") == 900); /* It is full, so the offload cannot end. */
    act("Offload", "b");
    await_text("#action-outcome", "b is offloading");
    member_kill(&b);
    await_text("#action-outcome", "b is out of touch");
    await_text(NODE_B ".state", "out of touch");
    await_text("#connected", "1 of 2");
    cr_expect(member_sees(&a, "b", "offloading"), "its state has yet to follow");
    press("Close");

    ask_to("Purge", "events");
    member_kill(&a);
    await_text("#action-warning", "Lost contact with a");
    press_in_vain("Purge", "Lost contact with a");
    press("Cancel");
    cr_expect_str_eq(browser_evaluate("$('#lost a').getAttribute('href')"), b.url);
    cr_expect(browser_finds(
        "[...$('main').querySelectorAll('tbody button')].every((button) => button.ariaDisabled === 'true')"));
    browser_touch(NODE_A "button");
    await_text("#notice", "Lost contact with a");
    browser_screenshot("lost");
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
    ask_to("Offload", "c");
    expect_text(browser_text("#action-effect"), "takes its second copy over");
    press("Offload");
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
    expect_text(browser_text("#action"), "First a takes its second copy over");
    cr_expect_null(strstr(browser_text("#action"), "strand"));
    browser_type(" ");
    press("Remove");
    await_text("#action-outcome", "b has been removed");
    await_text("#remarks", "A cluster of one node keeps one copy: 900 flowfiles");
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

/* Within each line of each element under those, Latin letters and digits stand from left to right. */
static bool reads_forwards(const char *selector) {
    return browser_finds(scratch_text(
        "[...document.querySelectorAll(`:is(%s) *`)].every((element) => {"
        "  const places = [...element.childNodes].flatMap((text) => [...text.data?.matchAll(/\\w/g) ?? "
        "[]].flatMap("
        "    ({index}) => {"
        "      const range = new Range(); range.setStart(text, index); range.setEnd(text, index + 1);"
        "      return [...range.getClientRects()].filter(({width}) => width > 0).slice(0, 1);"
        "    }));"
        "  return places.every((place, at) => place.top !== places[at - 1]?.top || place.left > places[at - "
        "1].left);"
        "})",
        selector));
}

static long line_count(const char *selector) {
    return strtol(browser_evaluate(
                      scratch_text("Math.max(...[...document.querySelectorAll(`%s`)].map((element) => {"
                                   "  const range = new Range(); range.selectNodeContents(element);"
                                   "  return new Set([...range.getClientRects()].map(({top}) => top)).size;"
                                   "}))",
                                   selector)),
                  NULL, 10);
}

Test(page, hostile_names_stay_text_reverse_nothing_and_fit_a_narrow_window) {
    const char *id = scratch_text("%s" REVERSER "%050d", HOSTILE, 0);
    const char *label = scratch_text("%s<U+202E>%050d", HOSTILE, 0);

    browser_start();
    member_start(&a, LONG_HOST, PATIENT);
    EVENTUALLY(strcmp(member_leader(&a, "coordinator"), a.id) == 0);
    command(&a, 0,
            ARGV("flow", "apply",
                 flow_file(scratch_text("queues:\n  \"%s\": {strategy: \"hash:%s\"}\nprocessors:\n"
                                        "  - {name: \"%s\", type: discard, from: \"%s\"}\n",
                                        id, id, id, id))));
    browser_resize(360, 740);
    sign_in(&a);
    await_text("#queues .member", LONG_HOST);
    await_text("#processors .member", LONG_HOST);
    cr_expect_leq(line_count("#nodes .name, #legend .name, .member"), 2);

    member_start(&b, id,
                 ARGV("--data-dir", scratch_path("hostile"), "--heartbeat-interval", "100ms",
                      "--heartbeat-misses", "1000"));
    await_text("#connected", "2 of 2");
    for (const char *const *part = ARGV("#nodes", "#legend", "#flow", "#processors .name", "#queues .name",
                                        "#queues .strategy", "#queues .shares");
         *part != NULL; part++)
        await_text(*part, id);
    cr_expect(fits_the_window());
    press(scratch_text("List %s", label));
    await_text("#listing-notes", "Found 0 flowfiles");
    cr_expect(fits_the_window());
    press("Close");
    press(scratch_text("Pause %s", label));
    await_text("#first-line", scratch_text("%s is paused", id));

    press(scratch_text("Disconnect %s", label));
    cr_expect(fits_the_window());
    browser_type(KEY_ESCAPE);
    cr_expect(member_sees(&a, id, "connected"));
    act("Disconnect", label);
    await_outcome(scratch_text("%s is disconnected", id));
    await_text("#first-line", scratch_text("%s is disconnected", id));
    act("Connect", label);
    await_outcome(scratch_text("%s is connected", id));

    member_stop(&b);
    await_text("#nodes", "it was stopped");
    act("Remove", label); /* It stops at the box that has not been ticked. */
    expect_text(browser_focus(), "Give up on it");
    cr_expect(member_sees(&a, id, "disconnected"));
    browser_type(" ");
    press("Remove");
    await_text("#bulletins", scratch_text("%s is removed", id));
    await_text("#action-outcome", "is removed");
    cr_expect(reads_forwards("main, #action"));
    browser_evaluate("$('#action-outcome').textContent += ''");
    cr_expect_not(reads_forwards("#action"), "as plain text, the name turns the rest of its line round");
    press("Close");
    EVENTUALLY(strcmp(browser_focus(), "Nodes") == 0);
    cr_expect(fits_the_window());
    cr_expect(browser_finds("$('main img, dialog img') === null"));
    cr_expect_str_empty(browser_errors());
}

static const char BUSY_FLOW[] =
    "queues:\n  events: {strategy: round-robin}\nprocessors:\n"
    "  - {name: make, type: generate, run-on: primary, size: 1K, rate: 3000, to: events}\n"
    "  - {name: use, type: discard, from: events}\n";

static const char POSED_FLOW[] =
    "queues: {events: {}, archive: {}, orders: {}, clicks: {}}\n"
    "processors:\n"
    "  - {name: make, type: generate, run-on: primary, size: 500, rate: 1000, to: [archive, events]}\n"
    "  - {name: keep, type: discard, from: archive}\n"
    "  - {name: sort, type: route, from: events, routes: [{matches: '[0-2]x', to: orders}], otherwise: "
    "clicks}\n"
    "  - {name: load, type: exec, from: orders, retries: 0, command: [sh, -c, '! grep -q 0[234]0000x']}\n"
    "  - {name: count, type: discard, from: clicks}\n";

static void await_chart_width(int thousandths) {
    EVENTUALLY(browser_finds(scratch_text("$('#bands').getBBox().width >= %d", thousandths)));
}

/* Shows a fuller flow, and fills the chart with a restart in it, for the README. */
static void pose(void) {
    command(&a, 0, ARGV("flow", "apply", flow_file(POSED_FLOW)));
    await_text("#flow", "clicks");
    browser_prefer("light");
    browser_visit(b.url);
    await_chart_width(300);
    member_kill(&c);
    await_chart_width(620);
    member_restart(&c);
    await_chart_width(1000);
    browser_resize(1200, (int)strtol(browser_evaluate("$('#processors-card').offsetTop"), NULL, 10));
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

    browser_tab_to("Acknowledged");
    browser_type(KEY_RIGHT KEY_TAB KEY_RIGHT);
    cr_expect_str_eq(browser_text("#legend li:nth-child(2) b"), "0 B/s", "only the primary puts");
    EVENTUALLY(strcmp(browser_text("#legend li:nth-child(1) b"), "0 B/s") != 0);
    browser_tab_to("Put");
    browser_type(KEY_RIGHT);
    await_page("/^[1-9][\\d,.]*\\/s$/.test($('#legend li:nth-child(2) b').innerText)");

    browser_prefer("light");
    const char *light = browser_evaluate("getComputedStyle(document.body).backgroundColor");
    browser_prefer("dark");
    cr_expect_str_neq(browser_evaluate("getComputedStyle(document.body).backgroundColor"), light);
    cr_expect(
        browser_finds("performance.getEntriesByType('resource').every(({name}) => name.startsWith(origin))"));
    cr_expect_str_empty(browser_errors());
    if (browser_takes_screenshots())
        pose();
}
