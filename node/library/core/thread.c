#include "node/library/core/thread.h"

#include "transport/base/threads.h"
#include "transport/io/workers.h"

enum flowring_status thread_start(struct node_thread *thread, void *(*run)(void *), void *argument,
                                  const char *name, struct flowring_error *error) {
    int code = thread_spawn(&thread->id, run, argument, name);
    if (code != 0)
        return FAIL_SYSTEM(error, code, "cannot start a thread");
    thread->is_started = true;
    return FLOWRING_OK;
}

enum flowring_status thread_launch(struct node_thread *thread, struct monitor *monitor, void *(*run)(void *),
                                   void *argument, const char *name, struct flowring_error *error) {
    enum flowring_status status = thread_start(thread, run, argument, name, error);
    if (status != FLOWRING_OK)
        return status;
    monitor_lock(monitor);
    monitor_sleep_until_set(monitor, &thread->has_launched);
    monitor_unlock(monitor);
    return thread->launch_status == FLOWRING_OK
               ? FLOWRING_OK
               : FAIL(error, thread->launch_status, "%s", thread->launch_error.message);
}

void thread_stop(struct node_thread *thread, struct monitor *monitor) {
    if (!thread->is_started)
        return;
    monitor_lock(monitor);
    thread->must_stop = true;
    monitor->guest_turn = NULL;
    runtime_wake(monitor->runtime);
    monitor_unlock(monitor);
    ASSERT(pthread_join(thread->id, NULL) == 0);
    thread->is_started = false;
}

void thread_serve(struct node_thread *thread, struct monitor *monitor, void (*turn)(void *context),
                  void *context) {
    struct runtime *runtime = monitor->runtime;
    struct io *io = runtime->io;
    thread->has_launched = true;
    for (;;) {
        runtime->now_ns = io->system->now_ns(io);
        runtime->deadline_ns = NEVER;
        io->complete(io);
        turn(context);
        if (thread->must_stop || runtime->failure != FLOWRING_OK)
            return;

        int result = workers_wait_for_guests(io, monitor_unlock_to_sleep(monitor));
        monitor_lock_on_waking(monitor);
        struct flowring_error error;
        if (result < 0)
            runtime_fail(runtime, FAIL_SYSTEM(&error, -result, "cannot wait for I/O"), &error);
    }
}
