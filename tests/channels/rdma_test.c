/* What RDMA needs, and what is said where that is missing. */
#include "tests/channels/channel.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

TestSuite(rdma, .fini = cluster_stop);

#define RDMA            \
    {"link", "rdma"}, { \
        "tls", "off"    \
    }

static bool has_device(void) {
    return path_exists("/dev/infiniband");
}

static void require_device(void) {
    if (strcmp(channel_under_test(), "rdma") != 0)
        cr_skip_test("it needs an RDMA device, which scripts/check-rdma has");
}

static void expect_refusal_to_open(enum flowring_status status, const struct flowring_setting *settings,
                                   const char *cause, const char *remedy) {
    struct flowring_error error, checked;
    ANSWERS(status, node_try_open(node_define("node", HOSTED, settings), &error));
    assert_mentions(error.message, cause);
    assert_mentions(error.message, remedy);
    ANSWERS(status, flowring_link_check(settings, &checked));
    cr_assert_str_eq(checked.message, error.message);
}

Test(rdma, needs_tls_to_be_turned_off_by_name) {
    expect_refusal_to_open(FLOWRING_INVALID, SETTINGS({"link", "rdma"}), "not encrypted", "set tls to off");
}

Test(rdma, without_a_device_is_refused_with_the_remedy) {
    if (has_device())
        cr_skip_test("this machine has an RDMA device");
    expect_refusal_to_open(FLOWRING_SYSTEM, SETTINGS(RDMA), "no RDMA device", "ibv_devices");
}

/* For this thread, and those that it starts. Root could lock any amount. */
static void limit_lockable_memory(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    cr_assert_eq(syscall(SYS_capget, &header, sets), 0);
    sets[0].effective &= ~(1U << CAP_IPC_LOCK);
    cr_assert(syscall(SYS_capset, &header, sets) == 0 &&
              setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 * MIB, 8 * MIB}) == 0);
}

Test(rdma, with_too_little_lockable_memory_is_refused_with_the_remedy) {
    require_device();
    limit_lockable_memory();
    expect_refusal_to_open(FLOWRING_SYSTEM, SETTINGS(RDMA), "only 8 MiB", "ulimit -l");
}

Test(rdma, tells_both_ends_why_a_peer_cannot_have_it) {
    require_device();
    sender = start_sender("sender", SETTINGS(RDMA));
    limit_lockable_memory();
    receiver = start_hosted("receiver", SETTINGS({"link", "auto"}, {"tls", "off"}, {"io", "epoll"}));
    cluster_announce();
    await_refusal("receiver says: cannot register", "ulimit -l");
    assert_mentions(await_event(receiver, FLOWRING_EVENT_BULLETIN), "ulimit -l");
}

Test(rdma, is_not_taken_up_by_a_peer_that_has_not_turned_tls_off) {
    require_device();
    start_pair(SETTINGS(RDMA), SETTINGS({"link", "auto"}));
    await_refusal("not encrypted, which receiver has not agreed to", "set tls to off");
}
