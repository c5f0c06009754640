#include "transport/io/crew.h"

#include "transport/base/error.h"
#include "transport/base/threads.h"

#include <semaphore.h>
#include <stdlib.h>

/* A hand works on a copy, since the original's owner may look at that whenever it has the node's lock. */
struct job {
    struct list link;      /* Among its hand's orders, or the crew's finished. */
    struct list away_link; /* Only the caller's thread touches this. */
    struct hand *hand;
    struct io_request *original;
    struct io_request copy;
    bool is_started;
    bool is_cancelled;
};

struct hand {
    struct crew *crew;
    pthread_t thread;
    struct io *io;
    struct list orders; /* Jobs to start, or to cancel. */
    bool must_be_woken; /* The caller's thread's. */
    bool has_finished;  /* Its own. */
};

struct crew {
    struct io io;
    struct io *own;
    struct io_config config;
    struct list away;

    pthread_mutex_t lock; /* For orders, a job's flags, and what follows. */
    struct list finished;
    int failure;
    pthread_cond_t has_orders; /* For a hand whose back end has failed, and so cannot sleep in that. */
    bool must_stop;

    sem_t launched;
    enum flowring_status launch_status;
    struct flowring_error *launch_error;
    size_t hand_count;
    struct hand hands[];
};

static struct crew *crew_of(struct io *io) {
    return CONTAINER_OF(io, struct crew, io);
}

/* ---- A hand's thread ---- */

static void on_done(struct io_request *copy) {
    struct job *job = CONTAINER_OF(copy, struct job, copy);
    struct hand *hand = job->hand;
    mutex_lock(&hand->crew->lock);
    list_remove(&job->link);
    list_append(&hand->crew->finished, &job->link);
    mutex_unlock(&hand->crew->lock);
    hand->has_finished = true;
}

/* Returns whether to go on. */
static bool take_orders(struct hand *hand) {
    mutex_lock(&hand->crew->lock);
    LIST_EACH_SAFE (job, &hand->orders, struct job, link) {
        list_remove(&job->link);
        if (!job->is_started)
            io_submit(hand->io, &job->copy);
        if (job->is_cancelled)
            io_cancel(hand->io, &job->copy);
        job->is_started = true;
    }
    bool goes_on = !hand->crew->must_stop;
    mutex_unlock(&hand->crew->lock);
    return goes_on;
}

/* It goes on taking orders, since the owner of a request keeps its memory until it has completed. */
static void rest_after_failure(struct hand *hand, int result) {
    struct crew *crew = hand->crew;
    mutex_lock(&crew->lock);
    crew->failure = result;
    crew->own->wake(crew->own);
    while (!crew->must_stop && list_is_empty(&hand->orders))
        INVARIANT(pthread_cond_wait(&crew->has_orders, &crew->lock) == 0);
    mutex_unlock(&crew->lock);
}

static void *work(void *argument) {
    struct hand *hand = argument;
    struct crew *crew = hand->crew;
    enum flowring_status status = crew->launch_status =
        io_create(&crew->config, &hand->io, crew->launch_error);
    INVARIANT(sem_post(&crew->launched) == 0);
    if (status != FLOWRING_OK)
        return NULL;

    while (take_orders(hand)) {
        int result = hand->io->wait(hand->io, NEVER);
        hand->has_finished = false;
        hand->io->complete(hand->io);
        if (result < 0)
            rest_after_failure(hand, result);
        else if (hand->has_finished)
            crew->own->wake(crew->own);
    }
    hand->io->stop(hand->io);
    return NULL;
}

/* ---- The caller's thread ---- */

static void order(struct crew *crew, struct job *job, bool cancels) {
    mutex_lock(&crew->lock);
    job->is_cancelled = cancels;
    if (list_is_empty(&job->link))
        list_append(&job->hand->orders, &job->link);
    if (crew->failure < 0)
        INVARIANT(pthread_cond_broadcast(&crew->has_orders) == 0);
    mutex_unlock(&crew->lock);
    job->hand->must_be_woken = true;
}

/* A socket has one send and one receive at a time, so either may go to any thread if memory is short. */
static void submit(struct io *io, struct io_request *request) {
    struct crew *crew = crew_of(io);
    struct job *job = request->kind == IO_SEND || request->kind == IO_RECEIVE ? malloc(sizeof *job) : NULL;
    if (job == NULL) {
        crew->own->submit(crew->own, request);
        return;
    }
    *job = (struct job){
        .hand = &crew->hands[(size_t)request->fd % crew->hand_count], .original = request, .copy = *request};
    job->copy.pending = false;
    job->copy.done = on_done;
    list_init(&job->link);
    list_append(&crew->away, &job->away_link);
    order(crew, job, false);
}

static void cancel(struct io *io, struct io_request *request) {
    struct crew *crew = crew_of(io);
    LIST_EACH (job, &crew->away, struct job, away_link) {
        if (job->original == request) {
            order(crew, job, true);
            return;
        }
    }
    crew->own->cancel(crew->own, request);
}

static int wait_until(struct io *io, uint64_t deadline_ns) {
    struct crew *crew = crew_of(io);
    for (struct hand *hand = crew->hands; hand < crew->hands + crew->hand_count; hand++) {
        if (hand->must_be_woken)
            hand->io->wake(hand->io);
        hand->must_be_woken = false;
    }
    int result = crew->own->wait(crew->own, deadline_ns);
    mutex_lock(&crew->lock);
    int failure = crew->failure;
    mutex_unlock(&crew->lock);
    return failure < 0 ? failure : result;
}

static struct job *take_finished(struct crew *crew) {
    mutex_lock(&crew->lock);
    struct job *job = LIST_FIRST(&crew->finished, struct job, link);
    if (job != NULL)
        list_remove(&job->link);
    mutex_unlock(&crew->lock);
    return job;
}

static void complete(struct io *io) {
    struct crew *crew = crew_of(io);
    crew->own->complete(crew->own);
    for (struct job *job; (job = take_finished(crew)) != NULL; free(job)) {
        list_remove(&job->away_link);
        io_finish(job->original, job->copy.result);
    }
}

static void wake(struct io *io) {
    struct io *own = crew_of(io)->own;
    own->wake(own);
}

static void stop(struct io *io) {
    struct crew *crew = crew_of(io);
    mutex_lock(&crew->lock);
    crew->must_stop = true;
    INVARIANT(pthread_cond_broadcast(&crew->has_orders) == 0);
    mutex_unlock(&crew->lock);
    for (struct hand *hand = crew->hands; hand < crew->hands + crew->hand_count; hand++) {
        hand->io->wake(hand->io);
        INVARIANT(pthread_join(hand->thread, NULL) == 0);
        hand->io->destroy(hand->io);
    }
    crew->own->stop(crew->own);
}

static void destroy(struct io *io) {
    struct crew *crew = crew_of(io);
    crew->own->destroy(crew->own);
    INVARIANT(sem_destroy(&crew->launched) == 0 && pthread_cond_destroy(&crew->has_orders) == 0 &&
              pthread_mutex_destroy(&crew->lock) == 0);
    free(crew);
}

static enum flowring_status hire(struct crew *crew) {
    struct hand *hand = &crew->hands[crew->hand_count];
    hand->crew = crew;
    list_init(&hand->orders);
    int code = thread_spawn(&hand->thread, work, hand, "flowring-hand");
    if (code != 0)
        return FAIL_SYSTEM(crew->launch_error, code, "cannot start a thread");
    while (sem_wait(&crew->launched) != 0)
        continue;
    if (crew->launch_status != FLOWRING_OK)
        INVARIANT(pthread_join(hand->thread, NULL) == 0);
    else
        crew->hand_count++;
    return crew->launch_status;
}

enum flowring_status crew_create(struct io_config *config, size_t thread_count, struct io **io,
                                 struct flowring_error *error) {
    if (thread_count == 1)
        return io_create(config, io, error);
    struct crew *crew = calloc(1, sizeof *crew + (thread_count - 1) * sizeof(struct hand));
    if (crew == NULL)
        return FAIL_NO_MEMORY(error);
    *crew = (struct crew){
        .lock = PTHREAD_MUTEX_INITIALIZER, .has_orders = PTHREAD_COND_INITIALIZER, .launch_error = error};
    enum flowring_status status = io_create(config, &crew->own, error);
    if (status != FLOWRING_OK) {
        free(crew);
        return status;
    }
    crew->config = *config;
    crew->io = (struct io){crew->own->system, submit, cancel, wait_until, complete, wake, stop, destroy};
    list_init(&crew->away);
    list_init(&crew->finished);
    INVARIANT(sem_init(&crew->launched, 0, 0) == 0);

    while (status == FLOWRING_OK && crew->hand_count < thread_count - 1)
        status = hire(crew);
    if (status == FLOWRING_OK) {
        *io = &crew->io;
    } else {
        stop(&crew->io);
        destroy(&crew->io);
    }
    return status;
}
