#include "transport/io/workers.h"

#include "transport/base/error.h"
#include "transport/base/forks.h"
#include "transport/base/threads.h"
#include "transport/io/linux.h"
#include "transport/io/thread_pool.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Less takes no longer than handing it to another thread and back. */
#define SHARED_WORK_BYTES_MIN (128 * KIB)

enum { SUITABLE_THREAD_COUNT_MAX = 8, FAILED_PAUSE_US = 10000 };

struct worker {
    struct workers *workers;
    struct io *back_end;
    pthread_t thread;
    atomic_size_t job_count;
    bool must_be_woken;  /* The owner's thread's. */
    struct list watched; /* The worker's own. */

    pthread_mutex_t lock; /* For what follows. */
    struct list ready;
    struct list lingering;
    bool is_draining;
    bool is_idle; /* It has found nothing ready, and will not look again unless it is woken. */
    bool must_stop;
};

struct workers {
    struct io io;
    struct list calls;    /* Submitted, and not yet begun. */
    struct list finished; /* The owner's requests, with their outcomes. */
    struct list put_off;  /* A guest's requests. */
    bool welcomes_guests;
    sem_t baton; /* The owner's thread posts it while it sleeps, and takes it back before it goes on. */
    bool has_guest;
    bool has_news_for_guest;
    atomic_bool has_lookout;
    atomic_int lookout_fd;
    struct thread_pool pool;
    bool is_inline;
    bool has_put_off_kernel;
    atomic_bool has_news; /* The owner is due a turn. While it is set, no wake needs a system call. */
    atomic_int failure;   /* Of a further worker's back end. */

    struct io_config config;
    sem_t launched;
    enum flowring_status launch_status;
    struct flowring_error *launch_error;

    size_t count;
    struct worker items[]; /* The first works on the owner's thread. */
};

static struct workers *workers_of(struct io *io) {
    return CONTAINER_OF(io, struct workers, io);
}

static struct io *own_back_end(struct io *io) {
    return workers_of(io)->items[0].back_end;
}

static void wake(struct io *io) {
    if (!atomic_exchange(&workers_of(io)->has_news, true))
        own_back_end(io)->wake(own_back_end(io));
}

/* ---- Jobs ---- */

void job_lock(struct job *job) {
    mutex_lock(&job->worker->lock);
}

void job_unlock(struct job *job) {
    mutex_unlock(&job->worker->lock);
}

void job_wake(struct job *job) {
    struct worker *worker = job->worker;
    list_remove(&job->entry);
    list_append(&worker->ready, &job->entry);
    if (worker->is_idle)
        worker->must_be_woken = true;
    worker->is_idle = false;
}

void job_start(struct job *job, struct io *io, void (*run)(struct job *job), bool is_light) {
    struct workers *workers = workers_of(io);
    struct worker *chosen = &workers->items[workers->count > 1 && !is_light];
    for (struct worker *other = chosen; !is_light && other < workers->items + workers->count; other++)
        if (other->job_count < chosen->job_count)
            chosen = other;
    chosen->job_count++;
    *job = (struct job){.worker = chosen, .io = chosen->back_end, .run = run};
    list_init(&job->entry);
    list_init(&job->watch_entry);
    job_lock(job);
    job_wake(job);
    job_unlock(job);
}

void job_watch(struct job *job, bool (*look)(struct job *job, bool will_sleep)) {
    list_remove(&job->watch_entry);
    job->look = look;
    if (look != NULL)
        list_append(&job->worker->watched, &job->watch_entry);
}

bool job_may_linger(struct job *job) {
    job_lock(job);
    bool may_linger = !job->worker->is_draining;
    if (may_linger && list_is_empty(&job->entry))
        list_append(&job->worker->lingering, &job->entry);
    job_unlock(job);
    return may_linger;
}

void job_report(struct job *job) {
    struct workers *workers = job->worker->workers;
    if (job->worker != workers->items)
        wake(&workers->io);
    else if (workers->has_guest)
        workers->has_news_for_guest = true;
    else
        workers->has_news = true;
}

void job_end(struct job *job) {
    job_lock(job);
    list_remove(&job->entry);
    job_unlock(job);
    job->worker->job_count--;
    job_report(job);
}

/* Returns whether any of the watched jobs has work, and is now ready. */
static bool look_around(struct worker *worker, bool will_sleep) {
    bool has_work = false;
    LIST_EACH (job, &worker->watched, struct job, watch_entry) {
        if (!job->look(job, will_sleep && !has_work))
            continue;
        has_work = true;
        job_lock(job);
        worker->is_idle = false;
        job_wake(job);
        job_unlock(job);
    }
    return has_work;
}

static int wait_watchfully(struct worker *worker, uint64_t deadline_ns) {
    bool may_sleep = deadline_ns != 0 && !look_around(worker, true);
    struct workers *workers = worker->workers;
    bool lends_baton =
        may_sleep && worker == workers->items && workers->welcomes_guests && !list_is_empty(&worker->watched);
    if (lends_baton)
        ASSERT(sem_post(&workers->baton) == 0);
    int result = worker->back_end->wait(worker->back_end, may_sleep ? deadline_ns : 0);
    if (lends_baton)
        semaphore_await(&workers->baton);
    look_around(worker, false);
    return result;
}

/* Returns whether to go on. */
static bool run_jobs(struct worker *worker) {
    mutex_lock(&worker->lock);
    for (struct job *job; (job = LIST_FIRST(&worker->ready, struct job, entry)) != NULL;) {
        list_remove(&job->entry);
        mutex_unlock(&worker->lock);
        job->run(job);
        mutex_lock(&worker->lock);
    }
    worker->is_idle = worker != worker->workers->items;
    bool goes_on = !worker->must_stop;
    mutex_unlock(&worker->lock);
    return goes_on;
}

/* ---- A further worker's thread ---- */

static void *work(void *argument) {
    struct worker *worker = argument;
    struct workers *workers = worker->workers;
    enum flowring_status status = workers->launch_status =
        io_create(&workers->config, &worker->back_end, workers->launch_error);
    ASSERT(sem_post(&workers->launched) == 0);
    if (status != FLOWRING_OK)
        return NULL;

    struct io *back_end = worker->back_end;
    while (run_jobs(worker)) {
        int result = wait_watchfully(worker, NEVER);
        /* The node fails with it, but its jobs must still be ended, and nothing can wake it any more. */
        if (result < 0 && atomic_exchange(&workers->failure, result) < 0)
            (void)usleep(FAILED_PAUSE_US);
        else if (result < 0)
            wake(&workers->io);
        mutex_lock(&worker->lock);
        worker->is_idle = false;
        mutex_unlock(&worker->lock);
        back_end->complete(back_end);
    }
    back_end->stop(back_end);
    return NULL;
}

/* ---- The owner's thread ---- */

static bool is_call(const struct io_request *request) {
    return request->kind == IO_CALL || request->kind == IO_COMPUTE;
}

static int perform_call(struct io *io, struct io_request *request) {
    (void)io;
    return request->call(request);
}

static void submit(struct io *io, struct io_request *request) {
    if (is_call(request)) {
        list_append(&workers_of(io)->calls, &request->entry);
    } else if (workers_of(io)->has_guest) {
        list_append(&workers_of(io)->put_off, &request->entry);
    } else {
        request->finished = &workers_of(io)->finished;
        own_back_end(io)->submit(own_back_end(io), request);
    }
}

static void cancel(struct io *io, struct io_request *request) {
    ASSERT(!workers_of(io)->has_guest);
    if (request->finished != NULL)
        own_back_end(io)->cancel(own_back_end(io), request);
}

static void wake_workers(struct workers *workers) {
    for (struct worker *worker = workers->items + 1; worker < workers->items + workers->count; worker++) {
        if (worker->must_be_woken)
            worker->back_end->wake(worker->back_end);
        worker->must_be_woken = false;
    }
}

static bool goes_to_pool(const struct workers *workers, const struct io_request *request) {
    if (request->kind == IO_CALL)
        return !workers->is_inline;
    return workers->count > 1 && request->work_bytes >= SHARED_WORK_BYTES_MIN;
}

static void start_calls(struct workers *workers) {
    LIST_EACH_SAFE (request, &workers->calls, struct io_request, entry) {
        list_remove(&request->entry);
        if (goes_to_pool(workers, request)) {
            thread_pool_give(&workers->pool, request);
        } else {
            request->outcome = request->call(request);
            list_append(&workers->finished, &request->entry);
        }
    }
}

static bool has_work_for_owner(struct workers *workers) {
    return workers->has_news || !list_is_empty(&workers->finished);
}

/* What concerns only jobs, such as a part of a frame, is dealt with here, and costs the owner no turn. */
static int wait_for_news(struct workers *workers, uint64_t deadline_ns) {
    struct io *back_end = workers->items[0].back_end;
    int result;
    do {
        result = wait_watchfully(workers->items, has_work_for_owner(workers) ? 0 : deadline_ns);
        back_end->complete(back_end);
        run_jobs(workers->items);
    } while (result >= 0 && !has_work_for_owner(workers) && back_end->system->now_ns(back_end) < deadline_ns);
    return result;
}

static int wait_until(struct io *io, uint64_t deadline_ns) {
    struct workers *workers = workers_of(io);
    wake_workers(workers);
    start_calls(workers);

    /* What was just computed is about to be written, so one system call can start that with the rest. */
    workers->has_put_off_kernel = !workers->has_put_off_kernel && !list_is_empty(&workers->finished);
    if (workers->has_put_off_kernel)
        return 0;

    run_jobs(workers->items);
    int result = wait_for_news(workers, deadline_ns);
    (void)atomic_exchange(&workers->has_news, false);
    LIST_EACH_SAFE (request, &workers->put_off, struct io_request, entry) {
        list_remove(&request->entry);
        submit(io, request);
    }
    thread_pool_collect(&workers->pool, &workers->finished);
    return workers->failure < 0 ? workers->failure : result;
}

static void complete(struct io *io) {
    io_finish_all(&workers_of(io)->finished);
}

static void end_lingering(struct worker *worker) {
    mutex_lock(&worker->lock);
    worker->is_draining = true;
    LIST_EACH_SAFE (job, &worker->lingering, struct job, entry)
        job_wake(job);
    mutex_unlock(&worker->lock);
}

void workers_drain(struct io *io) {
    struct workers *workers = workers_of(io);
    for (struct worker *worker = workers->items; worker < workers->items + workers->count; worker++) {
        end_lingering(worker);
        while (worker->job_count > 0) {
            (void)wait_until(io, NEVER); /* Even a back end that has failed completes what is cancelled. */
            complete(io);
        }
    }
}

static void stop(struct io *io) {
    struct workers *workers = workers_of(io);
    workers_drain(io);
    for (struct worker *worker = workers->items + 1; worker < workers->items + workers->count; worker++) {
        mutex_lock(&worker->lock);
        worker->must_stop = true;
        mutex_unlock(&worker->lock);
        worker->back_end->wake(worker->back_end);
        ASSERT(pthread_join(worker->thread, NULL) == 0);
    }
    thread_pool_fini(&workers->pool);
    own_back_end(io)->stop(own_back_end(io));
}

static void destroy(struct io *io) {
    struct workers *workers = workers_of(io);
    for (struct worker *worker = workers->items; worker < workers->items + workers->count; worker++) {
        worker->back_end->destroy(worker->back_end);
        ASSERT(pthread_mutex_destroy(&worker->lock) == 0);
    }
    ASSERT(sem_destroy(&workers->launched) == 0 && sem_destroy(&workers->baton) == 0);
    if (workers->lookout_fd >= 0)
        (void)close(workers->lookout_fd);
    free(workers);
}

/* ---- A guest ---- */

int workers_wait_for_guests(struct io *io, uint64_t deadline_ns) {
    workers_of(io)->welcomes_guests = true;
    int result = wait_until(io, deadline_ns);
    workers_of(io)->welcomes_guests = false;
    return result;
}

bool workers_admit_guest(struct io *io) {
    struct workers *workers = workers_of(io);
    if (sem_trywait(&workers->baton) != 0)
        return false;
    workers->has_guest = true;
    return true;
}

static struct job *take_job_for_guest(struct worker *worker) {
    mutex_lock(&worker->lock);
    struct job *job = LIST_FIRST(&worker->ready, struct job, entry);
    while (job != NULL && !job->admits_guest)
        job = LIST_NEXT(&worker->ready, job, struct job, entry);
    if (job != NULL)
        list_remove(&job->entry);
    mutex_unlock(&worker->lock);
    return job;
}

bool workers_run_as_guest(struct io *io) {
    struct workers *workers = workers_of(io);
    look_around(workers->items, true);
    for (struct job *job; (job = take_job_for_guest(workers->items)) != NULL;)
        job->run(job);
    wake_workers(workers);
    bool has_news = workers->has_news_for_guest;
    workers->has_news_for_guest = false;
    return has_news;
}

bool workers_dismiss_guest(struct io *io) {
    struct workers *workers = workers_of(io);
    look_around(workers->items, true);
    mutex_lock(&workers->items->lock);
    bool has_left_work = !list_is_empty(&workers->items->ready) || !list_is_empty(&workers->calls) ||
                         !list_is_empty(&workers->put_off);
    mutex_unlock(&workers->items->lock);
    workers->has_guest = false;
    ASSERT(sem_post(&workers->baton) == 0);
    return has_left_work;
}

void workers_set_lookout(struct io *io, bool has_lookout) {
    workers_of(io)->has_lookout = has_lookout;
}

int workers_lookout_fd(struct io *io) {
    return workers_of(io)->lookout_fd;
}

int job_lookout_fd(struct job *job) {
    struct workers *workers = job->worker->workers;
    if (workers->lookout_fd < 0)
        workers->lookout_fd = keep_from_children(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    return workers->lookout_fd >= 0 ? workers->lookout_fd : -errno;
}

bool job_has_lookout(const struct job *job) {
    return job->worker->workers->has_lookout;
}

/* ---- Setting up ---- */

static struct workers *workers_allocate(struct io *back_end, size_t count) {
    struct workers *workers = calloc(1, sizeof *workers + count * sizeof(struct worker));
    if (workers == NULL) {
        back_end->stop(back_end);
        back_end->destroy(back_end);
        return NULL;
    }
    workers->io = (struct io){back_end->system, submit, cancel, wait_until, complete, wake, stop, destroy};
    list_init(&workers->calls);
    list_init(&workers->finished);
    list_init(&workers->put_off);
    workers->lookout_fd = -1;
    thread_pool_init(&workers->pool, &workers->io, "flowring-call", perform_call);
    ASSERT(sem_init(&workers->launched, 0, 0) == 0 && sem_init(&workers->baton, 0, 0) == 0);
    for (struct worker *worker = workers->items; worker < workers->items + count; worker++) {
        *worker = (struct worker){.workers = workers, .lock = PTHREAD_MUTEX_INITIALIZER};
        list_init(&worker->watched);
        list_init(&worker->ready);
        list_init(&worker->lingering);
    }
    workers->items[workers->count++].back_end = back_end;
    return workers;
}

static enum flowring_status hire(struct workers *workers) {
    struct worker *worker = &workers->items[workers->count];
    int code = thread_spawn(&worker->thread, work, worker, "flowring-link");
    if (code != 0)
        return FAIL_SYSTEM(workers->launch_error, code, "cannot start a thread");
    semaphore_await(&workers->launched);
    if (workers->launch_status != FLOWRING_OK)
        ASSERT(pthread_join(worker->thread, NULL) == 0);
    else
        workers->count++;
    return workers->launch_status;
}

/* Producers and consumers need processors too, and with sqpoll each thread takes two. */
static size_t suitable_thread_count(const struct io_config *config) {
    return config->sqpoll ? 1 : MIN(MAX(linux_processor_count() / 2, 1), SUITABLE_THREAD_COUNT_MAX);
}

enum flowring_status workers_create(struct io_config *config, size_t thread_count, struct io **io,
                                    struct flowring_error *error) {
    struct io *back_end;
    enum flowring_status status = io_create(config, &back_end, error);
    if (status != FLOWRING_OK)
        return status;
    size_t wanted_count = thread_count > 0 ? thread_count : suitable_thread_count(config);
    struct workers *workers = workers_allocate(back_end, wanted_count);
    if (workers == NULL)
        return FAIL_NO_MEMORY(error);
    workers->config = *config;
    workers->launch_error = error;

    while (status == FLOWRING_OK && workers->count < wanted_count)
        status = hire(workers);
    if (workers->count >= thread_count) {
        *io = &workers->io;
        return FLOWRING_OK;
    }
    stop(&workers->io);
    destroy(&workers->io);
    return status;
}

struct io *workers_create_inline(struct io *back_end) {
    struct workers *workers = workers_allocate(back_end, 1);
    if (workers == NULL)
        return NULL;
    workers->is_inline = true;
    return &workers->io;
}
