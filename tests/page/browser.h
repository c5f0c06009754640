/* One headless Chromium, driven through chromedriver. Whatever it refuses fails the test. */
#pragma once

#include <stdbool.h>

/* WebDriver's codes, in UTF-8. */
#define KEY_TAB "\xee\x80\x84"
#define KEY_ENTER "\xee\x80\x87"
#define KEY_ESCAPE "\xee\x80\x8c"
#define KEY_RIGHT "\xee\x80\x94"

/* Skips the test if Chromium is not installed. It takes any certificate, and saves into downloads/. */
void browser_start(void);
void browser_stop(void);

void browser_visit(const char *url);
void browser_open_tab(void);
void browser_resize(int width, int height);
void browser_prefer(const char *colour_scheme);

/* The value of a JavaScript expression, as a string. In it, $ is document.querySelector(). */
const char *browser_evaluate(const char *expression);
bool browser_finds(const char *condition);

/* What a person can read in the first element that matches: nothing, if it is hidden or missing. */
const char *browser_text(const char *selector);

/* Presses real keys, wherever the focus is. */
void browser_type(const char *keys);

/* Taps the middle of an element with a finger. */
void browser_touch(const char *selector);

/* The label, or else the text, of what has the focus. */
const char *browser_focus(void);
void browser_tab_to(const char *label); /* Or to one that starts so. */

/* The errors in the console since the last call, those of the Content-Security-Policy included. */
const char *browser_errors(void);

/* Where $FLOWRING_SCREENSHOTS names a directory, saves NAME.png there. */
bool browser_takes_screenshots(void);
void browser_screenshot(const char *name);
