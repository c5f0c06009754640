/* The flow on the cluster page: its drawing, its processors, and the flowfiles in its queues. */
#include "tests/page/operator.h"

#define BOX(label) "#flow [aria-label^='" label ",']"
#define EVENTS_ROW "#queues tr:nth-child(2) "

TestSuite(page_flow, .init = home_isolate, .fini = page_test_fini);

/* No box covers another, and each edge starts and ends at the rim of its own two boxes. */
static void await_drawing(int box_count, int edge_count) {
    await_page(
        scratch_text("$('#flow-boxes').children.length === %d && $('#flow-edges').children.length === %d",
                     box_count, edge_count));
    await_page(
        "[...$('#flow-boxes').children].map((box) => box.getBoundingClientRect()).every((one, _, all) => "
        "all.filter((other) => one.left < other.right && other.left < one.right && "
        "one.top < other.bottom && other.top < one.bottom).length === 1)");
    await_page(
        "[...$('#flow-edges').children].every((edge) => edge.dataset.ends.split(' ').every((index, end) => {"
        "const {x, y} = edge.getPointAtLength(end * "
        "edge.getTotalLength()).matrixTransform(edge.getScreenCTM());"
        "const box = $(`[data-index='${index}']`).getBoundingClientRect();"
        "return Math.abs(Math.max(box.left - x, x - box.right, box.top - y, y - box.bottom)) < 2;}))");
}

/* The sink refuses lines that say "bad", until there is a file named lenient. */
static const char FUSSY_FLOW[] = "queues:\n"
                                 "  events: {strategy: local}\n"
                                 "  \"..\": {strategy: round-robin}\n"
                                 "processors:\n"
                                 "  - {name: read, type: tail, path: \"%s\", to: [events, \"..\"]}\n"
                                 "  - name: load\n"
                                 "    type: exec\n"
                                 "    from: events\n"
                                 "    feed: files\n"
                                 "    retries: 0\n"
                                 "    command: [sh, -c, '! grep -qa bad || test -e \"%s\"']\n";

static void look_into_a_failure(void) {
    browser_tab_to("Processor read");
    browser_type(KEY_RIGHT KEY_RIGHT KEY_RIGHT);
    expect_text(browser_focus(), "Queue load.failed");
    browser_type(KEY_ENTER);
    await_text("#listing-notes", "Found 2 flowfiles");
    await_text("#flowfiles .reason", "status 1");
    press_in_vain("Drop", "Select the flowfiles");
    browser_screenshot("listing");

    const char *uuid = browser_text("#flowfiles button");
    press(uuid);
    await_text("#preview", "<b>bad</b>");
    expect_text(browser_text("#attributes"), "failure.processor\nload");
    browser_tab_to("Text");
    browser_type(KEY_RIGHT);
    await_text("#preview", "0000  3c 62 3e 62 61 64");
    browser_screenshot("flowfile");
    press("Download");
    const char *saved = scratch_path("downloads/in.log");
    EVENTUALLY(path_exists(saved) && strcmp(file_read(saved, NULL), "<b>bad</b>") == 0);
    press("Close");

    browser_tab_to(scratch_text("Select %s", uuid));
    browser_type(" ");
    ask_to("Drop", "1");
    expect_text(browser_text("#action-effect"), uuid);
    press("Drop");
    await_outcome("Destroyed 1 flowfile in load.failed");
    await_text("#listing-notes", "Found 1 flowfile ");
    cr_expect_null(strstr(browser_text("#flowfiles"), uuid));
    press("Close");
}

Test(page_flow, failures_are_drawn_looked_into_and_retried_and_a_purge_asks_again_if_its_queue_grows) {
    browser_start();
    cluster_start(2, PATIENT);
    EVENTUALLY(json_is_true(json_object_get(member_row(&a, "b"), "reachable")));
    append_to_log("");
    command(&a, 0,
            ARGV("flow", "apply",
                 flow_file(scratch_text(FUSSY_FLOW, scratch_path("in.log"), scratch_path("lenient")))));
    sign_in(&a);
    await_drawing(4, 3);
    await_text("#queues-note", "One failure queue is empty");
    press_in_vain("Purge events", "events is empty");

    press("Pause load");
    await_text(BOX("Processor load"), "paused");
    await_page("[...document.querySelectorAll('#processors .work')].filter((state) => state.innerText === "
               "'paused').length === 2");
    append_to_log("<b>bad</b>\n<b>bad</b>\ngood\ngood\ngood\ngood\n");
    await_text(BOX("Queue events"), "6 queued");
    press("Resume load");
    await_text(BOX("Queue load.failed"), "2 queued");
    await_drawing(5, 4);
    await_text("#first-line", "load.failed");
    await_text("#processors tr:nth-child(2) .error", "2 set aside");
    look_into_a_failure();

    file_write_text(scratch_path("lenient"), "");
    ask_to("Retry", "load.failed");
    cr_expect_str_eq(browser_evaluate("$('#action select').value"), "events");
    press("Retry");
    await_outcome("Moved 1 flowfile to events");
    await_drawing(4, 3);
    await_text("#first-line", "nothing is wrong");
    await_page("document.activeElement.matches('#queues-heading')");

    press("List ..");
    await_page("new Set([...document.querySelectorAll('#flowfiles .node')].map((node) => "
               "node.innerText)).size === 2");
    ask_to("Purge", "..");
    await_text("#action-effect", "now 6 flowfiles");
    append_to_log("good\ngood\n");
    await_text("#action-effect", "now 8 flowfiles");
    press("Purge");
    await_text("#action-outcome", "grown from 6 flowfiles");
    member_kill(&b);
    await_text(NODE_B ".state", "out of touch");
    await_text("#action-warning", "What is on b");
    press("Purge");
    await_text("#action-details", "b could not be reached");
    await_outcome("Destroyed ");
    cr_expect_str_empty(browser_errors());
}

enum { BRANCH_COUNT = 12 };

/* The sink hangs on b once there is a file named hang. Beside it, an idle flow fans out and in again. */
static const char *hanging_flow(void) {
    const char *queues = "queues:\n  events: {strategy: \"hash:uuid\", max-count: 50, stall-timeout: 1s}\n"
                         "  all: {}\n  merged: {}\n";
    const char *names = "merged", *branches = "";

    for (int index = 0; index < BRANCH_COUNT; index++) {
        queues = scratch_text("%s  q%d: {}\n", queues, index);
        names = scratch_text("%s, q%d", names, index);
        branches = scratch_text("%s  - {name: p%d, type: exec, command: [cat], from: q%d, to: merged}\n",
                                branches, index, index);
    }
    return scratch_text(
        "%sprocessors:\n%s"
        "  - {name: copy, type: exec, command: [cat], from: all, to: [%s]}\n"
        "  - {name: read, type: tail, path: \"%s\", to: events}\n"
        "  - name: load\n"
        "    type: exec\n"
        "    from: events\n"
        "    command: [sh, -c, 'cat >/dev/null; test $FLOWRING_NODE = a -o ! -e \"%s\" || exec sleep 600']\n",
        queues, branches, names, scratch_path("in.log"), scratch_path("hang"));
}

static void append_lines(int count) {
    const char *lines = "";

    while (count-- > 0)
        lines = scratch_text("%s.\n", lines);
    append_to_log(lines);
}

/* A flow with a cycle is refused, unless it is from 0.1.0. So the page is handed one, and kept from asking.
 */
static void draw_a_cycle(void) {
    stop_refreshing();
    browser_evaluate("Promise.all([import('/page/cluster.js'), import('/page/graph.js')]).then(([{latest}, "
                     "{showFlow}]) => {"
                     "latest.status.processors[0].to.push('all', 'q0'); showFlow();})");
    await_drawing(2 * BRANCH_COUNT + 6, 3 * BRANCH_COUNT + 6);
}

Test(page_flow, a_frozen_node_and_a_hung_sink_are_blamed_and_a_wide_flow_is_drawn_at_any_width) {
    browser_start();
    cluster_start(2, PATIENT);
    append_lines(40);
    command(&a, 0, ARGV("flow", "apply", flow_file(hanging_flow())));
    sign_in(&a);
    await_drawing(2 * BRANCH_COUNT + 6, 3 * BRANCH_COUNT + 4);

    EVENTUALLY(count_of("a", "acked") + count_of("b", "acked") == 40 && total_queued() == 0);
    member_freeze(&b);
    append_lines(40);
    await_text(NODE_B ".doubt", "in doubt");
    await_text("#first-line", "in doubt");
    member_thaw(&b);

    file_write_text(scratch_path("hang"), "");
    append_lines(600);
    await_page("/load .* on b for \\d+ s/.test($('#first-line').innerText)");
    await_text(BOX("Processor load"), "on b");
    await_page("$('" NODE_B ".state').dataset.tone === 'bad' && $('" NODE_A
               ".state').dataset.tone === 'good' && "
               "[...document.querySelectorAll('" EVENTS_ROW
               ".depth')].map((depth) => depth.dataset.tone).join() === "
               "'idle,bad'");
    await_text(EVENTS_ROW ".shares", "held up");
    await_page("/^[1-9]\\d* s$/.test($('" EVENTS_ROW ".age').innerText)");
    browser_screenshot("hung");

    browser_resize(360, 740);
    EVENTUALLY(fits_the_window());
    draw_a_cycle();
    press("Show all");
    await_page("$('#flow').scrollHeight <= $('#flow').clientHeight");
    cr_expect_str_empty(browser_errors());
}
