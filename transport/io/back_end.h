/* Choosing a back end for the seam, and making one. */
#pragma once

#include "transport/io/io.h"

/* With `sqpoll`, threads poll for so long after the last work, and only then sleep. */
#define POLL_NS (10 * MILLISECOND_NS)

/* In the order of the option's words. */
enum io_back_end { IO_AUTO, IO_URING, IO_EPOLL };

struct io_config {
    enum io_back_end back_end;
    bool sqpoll;
    bool zero_copy;
    struct flowring_error note; /* Why the three above are not what was asked for, or empty. */
};

/*
 * Call it on the thread that will drive the back end. It leaves in `config` what is in effect, so that a
 * node's other back ends can be made to match the first.
 */
enum flowring_status io_create(struct io_config *config, struct io **io, struct flowring_error *error);

/* For io_create(). */
enum flowring_status epoll_io_create(struct io **io, struct flowring_error *error);

/* For io_create(). FLOWRING_SYSTEM means that the kernel will not give a ring, and the message says why. */
enum flowring_status uring_create(const struct io_config *config, struct io **io,
                                  struct flowring_error *error);

static inline const char *io_back_end_name(enum io_back_end back_end) {
    return back_end == IO_URING ? "uring" : back_end == IO_EPOLL ? "epoll" : "auto";
}
