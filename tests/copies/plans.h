/* The test as the host of its hosted nodes: it keeps their plans by the rules of the embedding guide. */
#pragma once

#include "tests/library/fixture.h"

/* Hears every running node once, and tells them all if that changes a plan. */
void plans_review(void);

/* A host goes on hearing its nodes while it waits. */
#define PLANS_UNTIL(condition) EVENTUALLY((plans_review(), (condition)))

/* Makes that the owner's whole buddy, and waits until it is. */
void plan_fill(struct node *owner, const struct node *buddy);

void plan_begin_takeover(struct node *owner);
void plan_await_takeover(struct node *owner);

/* How that node's takeover of the owner stands. Its id is empty if there is none. */
struct flowring_takeover_status takeover_by(const struct node *buddy, const struct node *owner);

struct flowring_copy_report report_of(const struct node *node);
const char *mirror_path(const struct node *owner, const struct node *buddy);
