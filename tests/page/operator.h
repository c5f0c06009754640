/* What an operator does on the cluster page, by keyboard. */
#pragma once

#include "tests/admin/cluster.h"
#include "tests/admin/http.h"
#include "tests/page/browser.h"

#define NODE_A "#nodes tr:nth-child(1) "
#define NODE_B "#nodes tr:nth-child(2) "
#define NODE_C "#nodes tr:nth-child(3) "

/* Stops the browser and the cluster. */
void page_test_fini(void);

/* Adds to in.log in the scratch directory. */
void append_to_log(const char *text);

void await_text(const char *selector, const char *part);

/* Waits until a JavaScript condition holds. Like await_text(), it fails with all that the page says. */
void await_page(const char *condition);

void enter_token(const char *text);
void sign_in(const struct member *member);

/* Waits for a button whose label starts so, and that applies. */
void press(const char *label);

/* Presses one that does not apply, and waits for the reason. */
void press_in_vain(const char *label, const char *reason);

/* Presses "VERB SUBJECT", and waits for the question. */
void ask_to(const char *verb, const char *subject);

/* Likewise, and confirms. The dialog stays open. */
void act(const char *verb, const char *subject);

/* Closes the dialog once it says that. */
void await_outcome(const char *text);

/* The page then goes on showing the status that it has, as it does between two. */
void stop_refreshing(void);
void resume_refreshing(void);

/* Nothing needs scrolling sideways, in the page or in a dialog. */
bool fits_the_window(void);
