/* What the kernel offers this process, and the limits that it sets. */
#include "node/program/cli/doctor/checks.h"
#include "transport/base/arena.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/utsname.h>

enum {
    RING_BYTES_ADVISED = 1024 * 1024,           /* Some kernels count the rings themselves as locked. */
    ZERO_COPY_BYTES_ADVISED = 64 * 1024 * 1024, /* A full window to each of eight peers. */
    DESCRIPTORS_NEEDED = 20,                    /* Before it has a peer or a client. */
    DESCRIPTORS_ADVISED = 1024,
};

/* A node that is alone and in memory starts the real I/O threads, but makes no file and opens no port. */
static bool try_back_end(const struct doctor *doctor, const char *io, struct flowring_error *error) {
    static const char *const kept[] = {"data-dir", "io-threads", "sqpoll", "zero-copy", "cpus"};
    struct setting_list settings = {{{"durability", "memory"}, {"io", io}}};
    struct flowring_node *node;

    for (size_t index = 0; index < COUNT_OF(kept); index++)
        if (doctor_setting(doctor, kept[index]) != NULL)
            settings_set(&settings, kept[index], doctor_setting(doctor, kept[index]));
    if (flowring_open(settings.items, &node, error) != FLOWRING_OK)
        return false;
    flowring_close(node);
    return true;
}

void check_kernel(struct doctor *doctor) {
    struct flowring_error error;
    struct utsname system;
    const char *release = uname(&system) == 0 ? system.release : "of an unknown release";

    if (!try_back_end(doctor, doctor_setting(doctor, "io"), &error))
        report(doctor, VERDICT_FAILURE, "%s", error.message);
    else if (doctor_setting_is(doctor, "io", "epoll"))
        report(doctor, VERDICT_OK, "Linux %s, with epoll as --io asks", release);
    else if (try_back_end(doctor, "uring", &error))
        report(doctor, VERDICT_OK, "Linux %s, with all that a node needs of io_uring", release);
    else
        report(doctor, VERDICT_WARNING, "a node would fall back to epoll: %s", error.message);
}

static bool read_limit(struct doctor *doctor, int resource, uint64_t *soft) {
    struct rlimit limit;

    if (getrlimit(resource, &limit) != 0) {
        report(doctor, VERDICT_WARNING, "cannot read the limit: %s; see ulimit -a", strerror(errno));
        return false;
    }
    *soft = limit.rlim_cur;
    return true;
}

void check_lockable_memory(struct doctor *doctor) {
    bool lends = doctor_setting_is(doctor, "zero-copy", "true|yes|on");
    bool has_card = doctor_setting_is(doctor, "link", "rdma");
    uint64_t advised = has_card ? RDMA_LOCKED_BYTES : lends ? ZERO_COPY_BYTES_ADVISED : RING_BYTES_ADVISED;
    uint64_t limit;

    if (!read_limit(doctor, RLIMIT_MEMLOCK, &limit))
        return;
    if (limit >= advised || (!has_card && doctor_setting_is(doctor, "io", "epoll")))
        report(doctor, VERDICT_OK, "%s is enough",
               limit == RLIM_INFINITY ? "no limit, which" : format_bytes(limit).text);
    else
        report(doctor, VERDICT_WARNING,
               "with only %s, %s; raise it to %s with ulimit -l, or LimitMEMLOCK= in systemd",
               format_bytes(limit).text,
               has_card ? "RDMA may lack room to take over a lost member"
               : lends  ? "zero-copy sends fall back to copying"
                        : "some kernels refuse io_uring",
               format_bytes(advised).text);
}

void check_descriptors(struct doctor *doctor) {
    uint64_t limit;

    if (!read_limit(doctor, RLIMIT_NOFILE, &limit))
        return;
    if (limit >= DESCRIPTORS_ADVISED)
        report(doctor, VERDICT_OK, "a node may have %s files open", format_count(limit).text);
    else
        report(doctor, limit < DESCRIPTORS_NEEDED ? VERDICT_FAILURE : VERDICT_WARNING,
               "a node may have only %s files open, for its journal, links, clients and outputs; raise that "
               "to %d or more with ulimit -n, or LimitNOFILE= in systemd",
               format_count(limit).text, DESCRIPTORS_ADVISED);
}
