/* Threads for requests that block or take long. They start as they are needed, so an idle pool has none. */
#pragma once

#include "transport/io/io.h"

#include <pthread.h>
#include <semaphore.h>

enum { POOL_THREAD_COUNT_MAX = 8 };

struct thread_pool {
    struct io *io; /* Woken when a request has finished. */
    int (*perform)(struct io *io, struct io_request *request);
    const char *name;
    pthread_t threads[POOL_THREAD_COUNT_MAX];
    size_t thread_count;
    sem_t has_news; /* Posted for each waiting request, and for each thread that is to stop. */

    pthread_mutex_t lock; /* For what follows. */
    struct list waiting;
    struct list finished;
    size_t unfinished_count;
};

void thread_pool_init(struct thread_pool *pool, struct io *io, const char *name,
                      int (*perform)(struct io *io, struct io_request *request));

/* No request may be pending. */
void thread_pool_fini(struct thread_pool *pool);

/* If no thread is to be had, this performs the request itself. */
void thread_pool_give(struct thread_pool *pool, struct io_request *request);

/* Appends the requests that have their `outcome` to `finished`. */
void thread_pool_collect(struct thread_pool *pool, struct list *finished);
