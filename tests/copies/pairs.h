/* Nodes with second copies that meet in a cluster directory. */
#pragma once

#include "tests/library/child.h"
#include "tests/library/managing.h"

/* Each suite's .init. Only an order begins a takeover, so that a slow machine cannot. */
void use_copies(void);

/* Waits until the node's whole copy is on that member, and is not moving. A child may call it. */
void await_copy_on(const struct node *owner, const char *buddy_id);

/* The zones put the copies of "doomed" and "bystander" on "buddy". Nobody's is on "doomed". */
struct trio {
    struct node *doomed, *buddy, *bystander;
    pid_t child;
};

/* "doomed" runs `life` in a child once it is resumed, and its copy is whole. Nothing is started yet. */
struct trio trio_define(void (*life)(struct node *node));
void trio_start_survivors(const struct trio *trio);
void trio_resume_doomed(const struct trio *trio);

/* Waits for the child's end, and removes its data directory. */
void trio_await_loss(const struct trio *trio);

/* Waits until the member is seen to be out of touch, and has its takeover begin. */
void order_takeover(struct node *via, const struct node *member);
