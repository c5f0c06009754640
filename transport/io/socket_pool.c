/*
 * A back end made of several. Most of an I/O thread's time is the kernel copying to and from sockets, so each
 * worker does that for some of them, on a thread and a back end of its own. Everything else, and
 * every `done`, stays with the caller's thread.
 */
#include "transport/io/back_end.h"

#include "transport/base/error.h"
#include "transport/base/threads.h"

#include <semaphore.h>
#include <stdlib.h>

/* A worker works on a copy, since the original's owner may look at that whenever it has the node's lock. */
struct job {
    struct list entry;      /* Among its worker's orders, or the pool's finished. */
    struct list away_entry; /* Only the caller's thread touches this. */
    struct socket_worker *worker;
    struct io_request *original;
    struct io_request copy;
    bool is_started;
    bool is_cancelled;
};

struct socket_worker {
    struct socket_pool *pool;
    pthread_t thread;
    struct io *io;
    struct list orders; /* Jobs to start, or to cancel. */
    bool must_be_woken; /* The caller's thread's. */
    bool has_finished;  /* Only the worker touches this. */
};

struct socket_pool {
    struct io io;
    struct io *own;
    struct io_config config;
    struct list away;

    pthread_mutex_t lock; /* For orders, a job's flags, and what follows. */
    struct list finished;
    int failure;
    pthread_cond_t has_orders; /* For a worker whose back end has failed, and so cannot sleep in that. */
    bool must_stop;

    sem_t launched;
    enum flowring_status launch_status;
    struct flowring_error *launch_error;
    size_t worker_count;
    struct socket_worker workers[];
};

static struct socket_pool *socket_pool_of(struct io *io) {
    return CONTAINER_OF(io, struct socket_pool, io);
}

/* ---- A worker's thread ---- */

static void on_done(struct io_request *copy) {
    struct job *job = CONTAINER_OF(copy, struct job, copy);
    struct socket_worker *worker = job->worker;
    mutex_lock(&worker->pool->lock);
    list_remove(&job->entry);
    list_append(&worker->pool->finished, &job->entry);
    mutex_unlock(&worker->pool->lock);
    worker->has_finished = true;
}

/* Returns whether to go on. */
static bool take_orders(struct socket_worker *worker) {
    mutex_lock(&worker->pool->lock);
    LIST_EACH_SAFE (job, &worker->orders, struct job, entry) {
        list_remove(&job->entry);
        if (!job->is_started)
            io_submit(worker->io, &job->copy);
        if (job->is_cancelled)
            io_cancel(worker->io, &job->copy);
        job->is_started = true;
    }
    bool goes_on = !worker->pool->must_stop;
    mutex_unlock(&worker->pool->lock);
    return goes_on;
}

/* A failed worker still takes orders, since the owner of a request keeps its memory until it has completed.
 */
static void rest_after_failure(struct socket_worker *worker, int result) {
    struct socket_pool *pool = worker->pool;
    mutex_lock(&pool->lock);
    pool->failure = result;
    pool->own->wake(pool->own);
    while (!pool->must_stop && list_is_empty(&worker->orders))
        ASSERT(pthread_cond_wait(&pool->has_orders, &pool->lock) == 0);
    mutex_unlock(&pool->lock);
}

static void *work(void *argument) {
    struct socket_worker *worker = argument;
    struct socket_pool *pool = worker->pool;
    enum flowring_status status = pool->launch_status =
        io_create(&pool->config, &worker->io, pool->launch_error);
    ASSERT(sem_post(&pool->launched) == 0);
    if (status != FLOWRING_OK)
        return NULL;

    while (take_orders(worker)) {
        int result = worker->io->wait(worker->io, NEVER);
        worker->has_finished = false;
        worker->io->complete(worker->io);
        if (result < 0)
            rest_after_failure(worker, result);
        else if (worker->has_finished)
            pool->own->wake(pool->own);
    }
    worker->io->stop(worker->io);
    return NULL;
}

/* ---- The caller's thread ---- */

static void order(struct socket_pool *pool, struct job *job, bool cancels) {
    mutex_lock(&pool->lock);
    job->is_cancelled = cancels;
    if (list_is_empty(&job->entry))
        list_append(&job->worker->orders, &job->entry);
    if (pool->failure < 0)
        ASSERT(pthread_cond_broadcast(&pool->has_orders) == 0);
    mutex_unlock(&pool->lock);
    job->worker->must_be_woken = true;
}

/* A socket has one send and one receive at a time, so either may go to any thread if memory is short. */
static void submit(struct io *io, struct io_request *request) {
    struct socket_pool *pool = socket_pool_of(io);
    struct job *job = request->kind == IO_SEND || request->kind == IO_RECEIVE ? malloc(sizeof *job) : NULL;
    if (job == NULL) {
        pool->own->submit(pool->own, request);
        return;
    }
    *job = (struct job){.worker = &pool->workers[(size_t)request->fd % pool->worker_count],
                        .original = request,
                        .copy = *request};
    job->copy.pending = false;
    job->copy.done = on_done;
    list_init(&job->entry);
    list_append(&pool->away, &job->away_entry);
    order(pool, job, false);
}

static void cancel(struct io *io, struct io_request *request) {
    struct socket_pool *pool = socket_pool_of(io);
    LIST_EACH (job, &pool->away, struct job, away_entry) {
        if (job->original == request) {
            order(pool, job, true);
            return;
        }
    }
    pool->own->cancel(pool->own, request);
}

static int wait_until(struct io *io, uint64_t deadline_ns) {
    struct socket_pool *pool = socket_pool_of(io);
    for (struct socket_worker *worker = pool->workers; worker < pool->workers + pool->worker_count;
         worker++) {
        if (worker->must_be_woken)
            worker->io->wake(worker->io);
        worker->must_be_woken = false;
    }
    int result = pool->own->wait(pool->own, deadline_ns);
    mutex_lock(&pool->lock);
    int failure = pool->failure;
    mutex_unlock(&pool->lock);
    return failure < 0 ? failure : result;
}

static struct job *take_finished(struct socket_pool *pool) {
    mutex_lock(&pool->lock);
    struct job *job = LIST_FIRST(&pool->finished, struct job, entry);
    if (job != NULL)
        list_remove(&job->entry);
    mutex_unlock(&pool->lock);
    return job;
}

static void complete(struct io *io) {
    struct socket_pool *pool = socket_pool_of(io);
    pool->own->complete(pool->own);
    for (struct job *job; (job = take_finished(pool)) != NULL; free(job)) {
        list_remove(&job->away_entry);
        io_finish(job->original, job->copy.result);
    }
}

static void wake(struct io *io) {
    struct io *own = socket_pool_of(io)->own;
    own->wake(own);
}

static void stop(struct io *io) {
    struct socket_pool *pool = socket_pool_of(io);
    mutex_lock(&pool->lock);
    pool->must_stop = true;
    ASSERT(pthread_cond_broadcast(&pool->has_orders) == 0);
    mutex_unlock(&pool->lock);
    for (struct socket_worker *worker = pool->workers; worker < pool->workers + pool->worker_count;
         worker++) {
        worker->io->wake(worker->io);
        ASSERT(pthread_join(worker->thread, NULL) == 0);
        worker->io->destroy(worker->io);
    }
    pool->own->stop(pool->own);
}

static void destroy(struct io *io) {
    struct socket_pool *pool = socket_pool_of(io);
    pool->own->destroy(pool->own);
    ASSERT(sem_destroy(&pool->launched) == 0 && pthread_cond_destroy(&pool->has_orders) == 0 &&
           pthread_mutex_destroy(&pool->lock) == 0);
    free(pool);
}

static enum flowring_status hire(struct socket_pool *pool) {
    struct socket_worker *worker = &pool->workers[pool->worker_count];
    worker->pool = pool;
    list_init(&worker->orders);
    int code = thread_spawn(&worker->thread, work, worker, "flowring-socket");
    if (code != 0)
        return FAIL_SYSTEM(pool->launch_error, code, "cannot start a thread");
    while (sem_wait(&pool->launched) != 0)
        continue;
    if (pool->launch_status != FLOWRING_OK)
        ASSERT(pthread_join(worker->thread, NULL) == 0);
    else
        pool->worker_count++;
    return pool->launch_status;
}

enum flowring_status socket_pool_create(struct io_config *config, size_t thread_count, struct io **io,
                                        struct flowring_error *error) {
    if (thread_count == 1)
        return io_create(config, io, error);
    struct socket_pool *pool = calloc(1, sizeof *pool + (thread_count - 1) * sizeof(struct socket_worker));
    if (pool == NULL)
        return FAIL_NO_MEMORY(error);
    *pool = (struct socket_pool){
        .lock = PTHREAD_MUTEX_INITIALIZER, .has_orders = PTHREAD_COND_INITIALIZER, .launch_error = error};
    enum flowring_status status = io_create(config, &pool->own, error);
    if (status != FLOWRING_OK) {
        free(pool);
        return status;
    }
    pool->config = *config;
    pool->io = (struct io){pool->own->system, submit, cancel, wait_until, complete, wake, stop, destroy};
    list_init(&pool->away);
    list_init(&pool->finished);
    ASSERT(sem_init(&pool->launched, 0, 0) == 0);

    while (status == FLOWRING_OK && pool->worker_count < thread_count - 1)
        status = hire(pool);
    if (status == FLOWRING_OK) {
        *io = &pool->io;
    } else {
        stop(&pool->io);
        destroy(&pool->io);
    }
    return status;
}
