#include "tests/page/operator.h"

#include <stdio.h>

void page_test_fini(void) {
    browser_stop();
    cluster_free();
}

void append_to_log(const char *text) {
    FILE *file = fopen(scratch_path("in.log"), "a");

    cr_assert(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void give_up(const char *wish) {
    cr_assert_fail("%s never came in:\n%s\n%s", wish, browser_text("body"), browser_errors());
}

void await_text(const char *selector, const char *part) {
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;

    while (strstr(browser_text(selector), part) == NULL)
        if (!pause_before(deadline_ms))
            give_up(scratch_text("\"%s\" in %s", part, selector));
}

void await_page(const char *condition) {
    uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;

    while (!browser_finds(condition))
        if (!pause_before(deadline_ms))
            give_up(condition);
}

void enter_token(const char *text) {
    await_text("#sign-in", "flowring secret token");
    cr_assert_str_eq(browser_focus(), "Token");
    browser_type(scratch_text("%s" KEY_ENTER, text));
}

void sign_in(const struct member *member) {
    browser_visit(member->url);
    enter_token(token());
    await_text("#viewpoint", scratch_text("As %s sees it", member->id));
}

static void press_when(const char *label, bool applies) {
    await_page(scratch_text(
        "[...([...document.querySelectorAll('dialog[open]')].at(-1) ?? document).querySelectorAll('button')]"
        ".some((button) => button.checkVisibility() && (button.ariaDisabled !== 'true') === %s && "
        "(button.ariaLabel ?? button.innerText).startsWith(String.raw`%s`))",
        applies ? "true" : "false", label));
    browser_tab_to(label);
    browser_type(KEY_ENTER);
}

/* On a busy machine a status may be late, and no button applies until the next. */
void press(const char *label) {
    do
        press_when(label, true);
    while (strstr(browser_text("#notice"), "Lost contact") != NULL);
}

void press_in_vain(const char *label, const char *reason) {
    press_when(label, false);
    await_text("#notice", reason);
}

void ask_to(const char *verb, const char *subject) {
    press(scratch_text("%s %s", verb, subject));
    await_text("#action-title", verb);
    cr_assert_str_eq(browser_focus(), "Cancel");
}

void act(const char *verb, const char *subject) {
    ask_to(verb, subject);
    press(verb);
}

void await_outcome(const char *text) {
    await_text("#action-outcome", text);
    press("Close");
}

void stop_refreshing(void) {
    browser_evaluate("window.wait = setTimeout, window.setTimeout = (refresh) => window.refresh = refresh");
    await_page("window.refresh !== undefined");
}

void resume_refreshing(void) {
    browser_evaluate("window.setTimeout = wait, refresh()");
}

bool fits_the_window(void) {
    return browser_finds("[...document.querySelectorAll('html, dialog, #flow')].every((box) => "
                         "box.scrollWidth <= box.clientWidth)");
}
