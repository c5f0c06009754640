#include "transport/io/back_end.h"

#include "transport/base/error.h"

/* `refusal` is NULL if epoll was asked for. */
static void settle_for_epoll(struct io_config *config, const struct flowring_error *refusal) {
    const char *lost = config->sqpoll && config->zero_copy ? ", without sqpoll and zero-copy"
                       : config->sqpoll                    ? ", without sqpoll"
                       : config->zero_copy                 ? ", without zero-copy"
                                                           : "";
    if (refusal != NULL)
        error_write(&config->note, "using epoll%s: %s", lost, refusal->message);
    else if (*lost != '\0')
        error_write(&config->note, "using epoll%s, which only io_uring has", lost);
    config->back_end = IO_EPOLL;
    config->sqpoll = config->zero_copy = false;
}

enum flowring_status io_create(struct io_config *config, struct io **io, struct flowring_error *error) {
    if (config->back_end == IO_EPOLL) {
        settle_for_epoll(config, NULL);
        return epoll_io_create(io, error);
    }
    struct flowring_error refusal;
    enum flowring_status status = uring_create(config, io, &refusal);
    if (status == FLOWRING_OK) {
        config->back_end = IO_URING;
        return FLOWRING_OK;
    }
    if (status != FLOWRING_SYSTEM)
        return FAIL(error, status, "%s", refusal.message);
    if (config->back_end == IO_URING)
        return FAIL(error, status, "%s; to do without it, set io to epoll", refusal.message);
    settle_for_epoll(config, &refusal);
    return epoll_io_create(io, error);
}
