/*
 * flowring carries flowfiles (attributes plus content) to the nodes of a cluster, exactly once.
 *
 * A node owns queues. A session puts flowfiles into queues, takes others out and sets state, then
 * commits or rolls back all of that as one. Read node.h and then session.h.
 *
 * Unless a function says otherwise:
 *   - Any thread may call it. A session belongs to one thread at a time, and may change hands.
 *   - It blocks only if it has a timeout: 0 never waits, and FLOWRING_FOREVER waits without limit.
 *   - It copies what it keeps, so every argument is still the caller's afterwards.
 *   - `error` may be NULL. A session keeps its own message: see flowring_session_error().
 *   - In a child of fork(), it does nothing with the parent's nodes, and answers FLOWRING_CLOSED if it can.
 *
 * A program goes on working with later releases, which only add:
 *   - Where a struct starts with `size`, the caller sets that to its sizeof and zeroes the rest. The library
 *     touches only the fields that both know, and takes zero for any that the caller lacks. A size that
 *     was not set gets FLOWRING_INVALID, or from a call that returns a bool, false and an event.
 *   - An enum may gain values. Treat a negative status that you do not know as an error.
 */
#ifndef FLOWRING_FLOWRING_H
#define FLOWRING_FLOWRING_H

#include <flowring/base.h>       /* Results, errors and borrowed bytes. */
#include <flowring/cluster.h>    /* Disconnecting and offloading members, and changing the flow. */
#include <flowring/copies.h>     /* The second copy, and takeover. */
#include <flowring/flowfile.h>   /* A flowfile and its attributes. */
#include <flowring/hosted.h>     /* For a host with its own membership and leadership. */
#include <flowring/journal.h>    /* Checking, repairing and reading out a stopped node's data. */
#include <flowring/node.h>       /* Opening and closing a node and its queues. */
#include <flowring/processors.h> /* What the host's processors are doing, and pausing them. */
#include <flowring/queues.h>     /* Looking into any member's queues, and dropping or moving flowfiles. */
#include <flowring/secret.h>     /* The cluster's secret, and the token for administration. */
#include <flowring/session.h>    /* The unit of work: put, take, set state, commit. */
#include <flowring/settings.h>   /* Settings by name, and the table that describes them. */
#include <flowring/watch.h>      /* Status, counters, events and bulletins. */

#endif
