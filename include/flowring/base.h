/* Results, errors and borrowed bytes. */
#ifndef FLOWRING_BASE_H
#define FLOWRING_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Positive values are answers, and negative ones are errors. */
enum flowring_status {
    FLOWRING_OK = 0,
    FLOWRING_AGAIN = 1, /* What was waited for has not happened yet. */
    FLOWRING_FULL = 2,  /* Back pressure. Nothing was added. */
    FLOWRING_END = 3,   /* There is no more to read. */

    FLOWRING_INVALID = -1,     /* A wrong argument or setting, or a call out of turn. */
    FLOWRING_TOO_LARGE = -2,   /* Past one of the limits. */
    FLOWRING_NO_MEMORY = -3,   /* An allocation failed. */
    FLOWRING_SYSTEM = -4,      /* The disk, the network or the kernel refused. */
    FLOWRING_DAMAGED = -5,     /* Stored bytes are not what was written. */
    FLOWRING_IN_USE = -6,      /* Another node has the data directory, the id or the port. */
    FLOWRING_NOT_PRIMARY = -7, /* This node does not hold the role, or its state has moved on. */
    FLOWRING_CLOSED = -8,      /* The node is shut down or is the parent process's, or the queue is closed. */
    FLOWRING_TAKEN_OVER = -9,  /* A buddy has taken this node over. Close it and open it again, to rejoin. */
};

/* A sentence for a person: the cause and, where there is one, the remedy. */
struct flowring_error {
    char message[512];
};

/* Of these headers. flowring_version() gives that of the library which is loaded. */
#define FLOWRING_VERSION "0.2.0"
#define FLOWRING_VERSION_MAJOR 0
#define FLOWRING_VERSION_MINOR 2
#define FLOWRING_VERSION_PATCH 0

/* Both return static text. */
const char *flowring_status_name(enum flowring_status status);
const char *flowring_version(void);

/* Frees what the library has allocated for the caller, whatever allocator the host has. NULL is allowed. */
void flowring_free(void *memory);

#define FLOWRING_FOREVER (-1) /* As a timeout. */

#define FLOWRING_NAME_BYTES_MAX 255 /* A node's id, a queue's name, a state's key. */

/* Borrowed bytes, not terminated. */
struct flowring_slice {
    const void *data;
    size_t size;
};

static inline struct flowring_slice flowring_text(const char *text) {
    struct flowring_slice slice = {text, strlen(text)};
    return slice;
}

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
