#include "transport/io/thread_pool.h"

#include "transport/base/threads.h"

static void perform_and_tell(struct thread_pool *pool, struct io_request *request) {
    request->outcome = pool->perform(pool->io, request);
    mutex_lock(&pool->lock);
    list_append(&pool->finished, &request->entry);
    pool->unfinished_count--;
    mutex_unlock(&pool->lock);
    pool->io->wake(pool->io);
}

/* Returns NULL when it is time to stop. */
static struct io_request *await_request(struct thread_pool *pool) {
    semaphore_await(&pool->has_news);
    mutex_lock(&pool->lock);
    struct io_request *request = LIST_FIRST(&pool->waiting, struct io_request, entry);
    if (request != NULL)
        list_remove(&request->entry);
    mutex_unlock(&pool->lock);
    return request;
}

static void *work(void *pool) {
    for (struct io_request *request; (request = await_request(pool)) != NULL;)
        perform_and_tell(pool, request);
    return NULL;
}

void thread_pool_give(struct thread_pool *pool, struct io_request *request) {
    mutex_lock(&pool->lock);
    if (++pool->unfinished_count > pool->thread_count && pool->thread_count < POOL_THREAD_COUNT_MAX &&
        thread_spawn(&pool->threads[pool->thread_count], work, pool, pool->name) == 0)
        pool->thread_count++;
    if (pool->thread_count > 0)
        list_append(&pool->waiting, &request->entry);
    mutex_unlock(&pool->lock);

    if (pool->thread_count > 0)
        ASSERT(sem_post(&pool->has_news) == 0);
    else /* Waiting here is better than calling it a failed disk. */
        perform_and_tell(pool, request);
}

void thread_pool_collect(struct thread_pool *pool, struct list *finished) {
    mutex_lock(&pool->lock);
    list_splice(finished, &pool->finished);
    mutex_unlock(&pool->lock);
}

void thread_pool_init(struct thread_pool *pool, struct io *io, const char *name,
                      int (*perform)(struct io *io, struct io_request *request)) {
    *pool =
        (struct thread_pool){.io = io, .perform = perform, .name = name, .lock = PTHREAD_MUTEX_INITIALIZER};
    ASSERT(sem_init(&pool->has_news, 0, 0) == 0);
    list_init(&pool->waiting);
    list_init(&pool->finished);
}

void thread_pool_fini(struct thread_pool *pool) {
    for (size_t i = 0; i < pool->thread_count; i++)
        ASSERT(sem_post(&pool->has_news) == 0);
    for (size_t i = 0; i < pool->thread_count; i++)
        ASSERT(pthread_join(pool->threads[i], NULL) == 0);
    ASSERT(sem_destroy(&pool->has_news) == 0 && pthread_mutex_destroy(&pool->lock) == 0);
}
