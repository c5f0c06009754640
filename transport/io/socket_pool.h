/*
 * A back end made of several. Most of an I/O thread's time is the kernel copying to and from sockets, so each
 * worker does that for some of them, on a thread and a back end of its own. Everything else, and
 * every `done`, stays with the caller's thread.
 */
#pragma once

#include "transport/io/back_end.h"

enum { IO_THREAD_COUNT_MAX = 64 };

/*
 * Like io_create(). `thread_count` includes the caller's, so one is a plain back end. The workers inherit its
 * processors.
 */
enum flowring_status socket_pool_create(struct io_config *config, size_t thread_count, struct io **io,
                                        struct flowring_error *error);
