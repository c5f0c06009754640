/* A runtime whose I/O turns a test takes itself. */
#pragma once

#include "transport/base/runtime.h"
#include "transport/io/workers.h"

#include <criterion/criterion.h>

static inline void runtime_start(struct runtime *runtime, enum io_back_end back_end) {
    buffer_pool_init(&runtime->buffers, MIB);
    cr_assert_eq(workers_create(&(struct io_config){.back_end = back_end}, 1, &runtime->io, NULL),
                 FLOWRING_OK);
}

static inline void runtime_stop(struct runtime *runtime) {
    runtime->io->stop(runtime->io);
    runtime->io->destroy(runtime->io);
    buffer_pool_fini(&runtime->buffers);
}
