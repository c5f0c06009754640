#include "tests/bench/bench_support.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

Test(crowd, more_slow_callers_than_a_server_holds_keep_no_sender_out) {
    const char *secret = scratch_path("secret");
    struct process server;
    int callers[150];

    file_write_text(secret, "0123456789abcdef0123456789abcdef\n");
    cr_assert_eq(chmod(secret, 0600), 0);
    bench_start(&server, ARGV("--serve", "--balance-port", "0", "--secret-file", secret));
    unsigned long port = strtoul(strchr(process_await_output(&server, "127.0.0.1:"), ':') + 1, NULL, 10);
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    for (size_t index = 0; index < sizeof callers / sizeof *callers; index++) {
        callers[index] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        cr_assert_eq(connect(callers[index], (struct sockaddr *)&address, sizeof address), 0);
        cr_assert_eq(send(callers[index], "{", 1, MSG_NOSIGNAL), 1);
    }
    json_decref(bench_report(ARGV("--to", scratch_text("127.0.0.1:%lu", port), "--secret-file", secret)));
    for (size_t index = 0; index < sizeof callers / sizeof *callers; index++)
        close(callers[index]);
    cr_assert_eq(kill(server.pid, SIGTERM), 0);
    cr_expect_eq(process_wait(&server), 0, "%s", server.err);
    process_free(&server);
}
