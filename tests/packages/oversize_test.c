/* A request that is larger than the node's disk. */
#include "tests/admin/http.h"
#include "tests/packages/sample.h"
#include "tests/support/zookeeper.h"

#include <sys/socket.h>

TestSuite(oversize, .fini = cluster_free);

static struct answer post(unsigned port, size_t size) {
    char *body = scratch_text("%*s", (int)size, "");
    int fd = http_connect(port);

    http_write(fd, scratch_text("POST /contentListener HTTP/1.1\r\nHost: test\r\nConnection: close\r\n"
                                "Content-Length: %zu\r\n\r\n",
                                size));
    cr_assert_eq(send(fd, body, size, MSG_NOSIGNAL), (ssize_t)size);
    return http_finish(fd);
}

Test(oversize, a_body_is_refused_with_413_and_the_next_is_stored) {
    const char *disk = small_disk_create("disk", 4 << 20);
    unsigned port = port_reserve();

    file_write_text(scratch_path("flow.yaml"),
                    scratch_text("queues: {q: {compress: none}}\nprocessors:\n"
                                 "- {name: in, type: listen-http, to: q, port: %u}\n",
                                 port));
    member_start(
        &a, "a",
        ARGV("--flow", "flow.yaml", "--data-dir", path_join(disk, "data"), "--segment-bytes", "128K"));
    member_await_log(&a, "takes HTTP on");
    cr_assert_eq(post(port, 8 << 20).status, 413);
    EVENTUALLY(post(port, 100).status == 200);
    EVENTUALLY(queued_on(&a, "a") == 1);
}
