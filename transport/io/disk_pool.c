#include "transport/io/disk_pool.h"

#include "transport/base/threads.h"

#include <errno.h>
#include <unistd.h>

static ssize_t call(const struct io_request *request) {
    int count = (int)request->vector_count;
    off_t offset = (off_t)request->offset;
    if (request->kind == IO_VERIFY)
        return 0;
    if (request->kind == IO_SYNC)
        return fsync(request->fd);
    if (request->kind == IO_READ)
        return preadv(request->fd, request->vectors, count, offset);
    return pwritev2(request->fd, request->vectors, count, offset,
                    request->kind == IO_WRITE_SYNCED ? RWF_DSYNC : 0);
}

static void perform(struct disk_pool *pool, struct io_request *request) {
    if (io_is_astray(pool->io, request)) {
        request->outcome = -ESTALE;
    } else {
        ssize_t result = TEMP_FAILURE_RETRY(call(request));
        request->outcome = result < 0 ? -errno : (int)result;
    }
    mutex_lock(&pool->lock);
    list_append(&pool->finished, &request->entry);
    pool->unfinished_count--;
    mutex_unlock(&pool->lock);
    pool->io->wake(pool->io);
}

/* Returns NULL when it is time to stop. */
static struct io_request *await_request(struct disk_pool *pool) {
    mutex_lock(&pool->lock);
    while (!pool->must_stop && list_is_empty(&pool->waiting))
        ASSERT(pthread_cond_wait(&pool->has_news, &pool->lock) == 0);
    struct io_request *request =
        pool->must_stop ? NULL : LIST_FIRST(&pool->waiting, struct io_request, entry);
    if (request != NULL)
        list_remove(&request->entry);
    mutex_unlock(&pool->lock);
    return request;
}

static void *work(void *pool) {
    for (struct io_request *request; (request = await_request(pool)) != NULL;)
        perform(pool, request);
    return NULL;
}

void disk_pool_give(struct disk_pool *pool, struct io_request *request) {
    mutex_lock(&pool->lock);
    if (++pool->unfinished_count > pool->thread_count && pool->thread_count < DISK_THREAD_COUNT_MAX &&
        thread_spawn(&pool->threads[pool->thread_count], work, pool, "flowring-disk") == 0)
        pool->thread_count++;
    if (pool->thread_count > 0)
        list_append(&pool->waiting, &request->entry);
    mutex_unlock(&pool->lock);

    if (pool->thread_count > 0)
        ASSERT(pthread_cond_signal(&pool->has_news) == 0);
    else /* No thread is to be had just now. Waiting here is better than calling it a failed disk. */
        perform(pool, request);
}

void disk_pool_collect(struct disk_pool *pool, struct list *finished) {
    mutex_lock(&pool->lock);
    LIST_EACH_SAFE (request, &pool->finished, struct io_request, entry) {
        list_remove(&request->entry);
        list_append(finished, &request->entry);
    }
    mutex_unlock(&pool->lock);
}

void disk_pool_init(struct disk_pool *pool, struct io *io) {
    *pool =
        (struct disk_pool){.io = io, .lock = PTHREAD_MUTEX_INITIALIZER, .has_news = PTHREAD_COND_INITIALIZER};
    list_init(&pool->waiting);
    list_init(&pool->finished);
}

void disk_pool_fini(struct disk_pool *pool) {
    mutex_lock(&pool->lock);
    pool->must_stop = true;
    mutex_unlock(&pool->lock);
    ASSERT(pthread_cond_broadcast(&pool->has_news) == 0);
    for (size_t i = 0; i < pool->thread_count; i++)
        ASSERT(pthread_join(pool->threads[i], NULL) == 0);
    ASSERT(pthread_cond_destroy(&pool->has_news) == 0 && pthread_mutex_destroy(&pool->lock) == 0);
}
