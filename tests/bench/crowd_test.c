#include "tests/bench/bench_support.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

Test(crowd, more_slow_callers_than_a_server_holds_keep_no_sender_out) {
    const char *secret = secret_create("secret");
    struct process server;
    int callers[150];
    unsigned long port = strtoul(strchr(server_start(&server, secret), ':') + 1, NULL, 10);
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};

    for (size_t index = 0; index < sizeof callers / sizeof *callers; index++) {
        callers[index] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        cr_assert_eq(connect(callers[index], (struct sockaddr *)&address, sizeof address), 0);
        cr_assert_eq(send(callers[index], "{", 1, MSG_NOSIGNAL), 1);
    }
    json_decref(bench_report(ARGV("--to", scratch_text("127.0.0.1:%lu", port), "--secret-file", secret)));
    for (size_t index = 0; index < sizeof callers / sizeof *callers; index++)
        close(callers[index]);
    server_stop(&server);
}
