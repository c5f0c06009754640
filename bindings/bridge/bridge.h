/*
 * What Python and Java share: the library behind one call, which no order of calls can crash.
 *
 * A handle is a number, so one that is closed gets an error. Every argument and result is a number or a copy
 * of bytes, so nothing that a language holds points into the library, and none of its code runs within a
 * call.
 */
#pragma once

#include "bindings/bridge/handles.h"
#include "bindings/bridge/packing.h"

/* What its fields mean for each operation stands with that operation. */
struct call {
    uint64_t handle;
    uint64_t other;
    int64_t number;
    struct flowring_slice text;
    struct flowring_slice data; /* A NULL `data` is none at all. */
    int timeout_ms;

    struct use self; /* What the two handles name. They are in use for the call. */
    struct use second;

    uint64_t result;
    struct encoder out;          /* The caller's, to encoder_fini(). */
    struct flowring_error error; /* For any answer but FLOWRING_OK. */
};

/* Returns the index of the operation with that name, or -1. */
int bridge_find(const char *name);

/* False for the few that are quicker than letting other threads run. */
bool bridge_may_block(int operation);

enum flowring_status bridge_call(int operation, struct call *call);

/*
 * Each language defines this, and a thread of the node calls it. It asks the provider numbered `handle` about
 * the key `text`. For a read, `data` is none, and the value goes to `out`. For a write, `other` is the epoch
 * and `result` the version. Either leaves the key's version in `result`.
 */
enum flowring_status bridge_ask_provider(struct call *call);
