#include "tests/page/browser.h"

#include "tests/support/member.h"
#include "tests/support/scratch.h"
#include "tests/support/zookeeper.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DRIVER "/usr/bin/chromedriver"

enum { TAB_STOPS_MAX = 80 };

static struct process driver;
static const char *base_url; /* The driver's, and then the session's. */
static json_t *reply;

/* Takes over `body`. The value lasts until the next call. */
static json_t *call(const char *method, const char *path, json_t *body) {
    char *request = json_dumps(body, JSON_COMPACT), *answer = NULL;
    size_t size = 0;
    FILE *sink = open_memstream(&answer, &size);
    CURL *curl = curl_easy_init();

    cr_assert(sink != NULL && curl != NULL && (request != NULL || strcmp(method, "POST") != 0));
    curl_easy_setopt(curl, CURLOPT_URL, scratch_text("%s%s", base_url, path));
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, 2L * PATIENCE_MS);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, sink);
    if (request != NULL)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request);
    CURLcode result = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    cr_assert(fclose(sink) == 0 && result == CURLE_OK, "%s: %s", path, curl_easy_strerror(result));

    json_decref(reply);
    reply = json_loads(answer, 0, NULL);
    json_t *value = json_object_get(reply, "value");
    cr_assert(value != NULL && json_object_get(value, "error") == NULL, "%s %s: %s", path,
              request != NULL ? request : "", answer);
    json_decref(body);
    free(request);
    free(answer);
    return value;
}

static void emulate(const char *command, json_t *parameters) {
    call("POST", "/goog/cdp/execute", json_pack("{ss so}", "cmd", command, "params", parameters));
}

static const char *text_of(const json_t *object, const char *name) {
    return scratch_text("%s", json_string_value(json_object_get(object, name)));
}

/* It reaches nothing but loopback, and with a pipe to the driver it ends when the driver does. */
static json_t *chromium_arguments(void) {
    json_t *arguments = json_array();
    const char *const *words =
        ARGV("--headless", "--disable-gpu", "--disable-lcd-text", "--disable-quic", "--no-first-run",
             "--disable-sync", "--disable-background-networking", "--disable-component-update",
             "--disable-dev-shm-usage", "--no-proxy-server",
             "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe",
             geteuid() == 0 ? "--no-sandbox" : NULL);

    for (; *words != NULL; words++)
        json_array_append_new(arguments, json_string(*words));
    return arguments;
}

void browser_start(void) {
    require_ci_package(DRIVER);
    unsigned port = port_reserve();

    home_isolate();
    process_start(
        &driver,
        ARGV("env", scratch_text("TMPDIR=%s", scratch_dir()), DRIVER, scratch_text("--port=%u", port)), NULL);
    process_await_output(&driver, "started successfully");
    base_url = scratch_text("http://127.0.0.1:%u/session", port);
    json_t *session = call("POST", "",
                           json_pack("{s{s{sb s{so} s{ss}}}}", "capabilities", "alwaysMatch",
                                     "acceptInsecureCerts", true, "goog:chromeOptions", "args",
                                     chromium_arguments(), "goog:loggingPrefs", "browser", "SEVERE"));
    base_url = scratch_text("%s/%s", base_url, text_of(session, "sessionId"));
    browser_resize(1200, 900);
    if (browser_takes_screenshots())
        emulate("Emulation.setScrollbarsHidden", json_pack("{sb}", "hidden", true));
    emulate("Browser.setDownloadBehavior",
            json_pack("{ss ss}", "behavior", "allow", "downloadPath", scratch_path("downloads")));
}

void browser_stop(void) {
    if (base_url == NULL)
        return;
    call("DELETE", "", NULL);
    json_decref(reply);
    process_free(&driver);
}

void browser_visit(const char *url) {
    call("POST", "/url", json_pack("{ss}", "url", url));
}

void browser_open_tab(void) {
    const char *handle = text_of(call("POST", "/window/new", json_pack("{ss}", "type", "tab")), "handle");
    call("POST", "/window", json_pack("{ss}", "handle", handle));
}

/* A window has a least width, which is more than a phone's. */
void browser_resize(int width, int height) {
    emulate("Emulation.setDeviceMetricsOverride", json_pack("{si si si sb}", "width", width, "height", height,
                                                            "deviceScaleFactor", 1, "mobile", false));
}

void browser_prefer(const char *colour_scheme) {
    emulate("Emulation.setEmulatedMedia",
            json_pack("{s[{ss ss}]}", "features", "name", "prefers-color-scheme", "value", colour_scheme));
}

static const char *evaluate(const char *expression) {
    const char *script = scratch_text(
        "const $ = (selector) => document.querySelector(selector); return String(%s);", expression);
    json_t *value = call("POST", "/execute/sync", json_pack("{ss s[]}", "script", script, "args"));

    return scratch_text("%s", json_string_value(value));
}

const char *browser_evaluate(const char *expression) {
    usleep(20000); /* Callers poll, and the browser needs the processor more than they do. */
    return evaluate(expression);
}

bool browser_finds(const char *condition) {
    return strcmp(browser_evaluate(condition), "true") == 0;
}

const char *browser_text(const char *selector) {
    return browser_evaluate(
        scratch_text("$(`%s`)?.checkVisibility() ? $(`%s`).innerText : ''", selector, selector));
}

void browser_type(const char *keys) {
    json_t *strokes = json_array();

    for (size_t size; *keys != '\0'; keys += size) {
        size = *keys == *KEY_TAB ? strlen(KEY_TAB) : 1;
        json_array_append_new(strokes, json_pack("{ss ss%}", "type", "keyDown", "value", keys, size));
        json_array_append_new(strokes, json_pack("{ss ss%}", "type", "keyUp", "value", keys, size));
    }
    call("POST", "/actions",
         json_pack("{s[{ss ss so}]}", "actions", "type", "key", "id", "keys", "actions", strokes));
}

void browser_touch(const char *selector) {
    const char *script = scratch_text(
        "const found = document.querySelector(`%s`); found.scrollIntoView({block: 'center'}); return found;",
        selector);
    json_t *element = call("POST", "/execute/sync", json_pack("{ss s[]}", "script", script, "args"));

    call("POST", "/actions",
         json_pack("{s[{ss ss s{ss} s[{ss sO si si} {ss si} {ss si}]}]}", "actions", "type", "pointer", "id",
                   "finger", "parameters", "pointerType", "touch", "actions", "type", "pointerMove", "origin",
                   element, "x", 0, "y", 0, "type", "pointerDown", "button", 0, "type", "pointerUp", "button",
                   0));
}

const char *browser_focus(void) {
    return evaluate("document.activeElement.ariaLabel ?? "
                    "(document.activeElement.labels?.[0] ?? document.activeElement).innerText.trim()");
}

void browser_tab_to(const char *label) {
    for (int count = 0; strncmp(browser_focus(), label, strlen(label)) != 0; count++) {
        cr_assert_lt(count, TAB_STOPS_MAX, "the Tab key does not reach \"%s\"", label);
        browser_type(KEY_TAB);
    }
}

const char *browser_errors(void) {
    json_t *entries = call("POST", "/se/log", json_pack("{ss}", "type", "browser"));
    const char *errors = "";

    for (size_t index = 0; index < json_array_size(entries); index++)
        errors = scratch_text("%s%s\n", errors, text_of(json_array_get(entries, index), "message"));
    return errors;
}

bool browser_takes_screenshots(void) {
    return getenv("FLOWRING_SCREENSHOTS") != NULL;
}

void browser_screenshot(const char *name) {
    struct process decoder;

    if (!browser_takes_screenshots())
        return;
    file_write_text(scratch_path("screenshot"), json_string_value(call("GET", "/screenshot", NULL)));
    int status = process_run(&decoder,
                             ARGV("sh", "-c", "base64 -d \"$0\" >\"$FLOWRING_SCREENSHOTS/$1.png\"",
                                  scratch_path("screenshot"), name),
                             NULL);
    cr_assert_eq(status, 0, "%s", decoder.err);
    process_free(&decoder);
}
