#include "tests/bench/bench_support.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TLS_HANDSHAKE_RECORD = 22 };

static int patient_socket(void) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};

    cr_assert_eq(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), 0);
    return fd;
}

static void say(int fd, const char *text) {
    cr_assert_eq(send(fd, text, strlen(text), MSG_NOSIGNAL), (ssize_t)strlen(text));
}

/* Starts a sender, plays its server as far as the greeting, and returns the connection. */
static int greet_sender(struct process *sender, const char *greeting) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = patient_socket();

    cr_assert_eq(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    cr_assert_eq(listen(listener, 1), 0);
    cr_assert_eq(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    bench_start(sender, ARGV("--to", scratch_text("127.0.0.1:%u", ntohs(address.sin_port)), "--secret-file",
                             secret_create("secret"), "--tls", "off"));
    int fd = accept(listener, NULL, NULL);
    close(listener);
    say(fd, greeting);
    return fd;
}

/* Returns the connection, once the server has greeted it. */
static int call_server(const char *to) {
    uint16_t port = (uint16_t)strtoul(strchr(to, ':') + 1, NULL, 10);
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = patient_socket();
    char greeting[64] = "";

    cr_assert_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    cr_assert_gt(recv(fd, greeting, sizeof greeting - 1, 0), 0);
    cr_expect_str_eq(greeting, "{\"protocol\":2}\n");
    return fd;
}

Test(handshake, a_sender_speaks_tls_even_when_its_links_do_not) {
    struct process sender;
    int fd = greet_sender(&sender, "{\"protocol\":2}\n");
    char first_byte;

    cr_assert_eq(recv(fd, &first_byte, 1, 0), 1);
    cr_expect_eq(first_byte, TLS_HANDSHAKE_RECORD);
    close(fd);
    cr_expect_eq(process_wait(&sender), 1);
    process_free(&sender);
}

Test(handshake, a_server_of_the_first_release_is_named_with_the_remedy) {
    struct process sender;
    int fd = greet_sender(&sender, "{\"protocol\":1,\"challenge\":\"00\"}\n");

    cr_expect_eq(process_wait(&sender), 1);
    cr_expect_not_null(strstr(sender.err, "release 0.1.0"), "%s", sender.err);
    cr_expect_not_null(strstr(sender.err, "run one release on both ends"), "%s", sender.err);
    close(fd);
    process_free(&sender);
}

Test(handshake, a_server_does_nothing_for_a_caller_that_leaves_or_speaks_in_clear_text) {
    struct process server;
    const char *to = server_start(&server, secret_create("secret"));

    close(call_server(to));
    process_await_output(&server, "if it is of release 0.1.0");
    int fd = call_server(to);
    say(fd, "{\"role\":\"receive\"}\n");
    process_await_output(&server, "turned 127.0.0.1 away: TLS failed");
    cr_expect_not(work_dir_holds("*"));
    close(fd);
    server_stop(&server);
}
