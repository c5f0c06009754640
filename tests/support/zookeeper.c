#include "tests/support/zookeeper.h"

#include "tests/support/scratch.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#define CLASS_PATH "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar"

static struct sockaddr_in loopback(unsigned port) {
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
}

static bool can_bind(int family, const void *address, socklen_t size, bool keeps) {
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert_geq(fd, 0);
    bool bound = bind(fd, address, size) == 0;
    if (!bound || !keeps)
        close(fd);
    return bound;
}

/* An abstract socket named after the port is the reservation, which dies with this process. */
unsigned port_reserve(void) {
    for (unsigned tries = 0; tries < 10000; tries++) {
        unsigned port = 20000 + ((unsigned)getpid() * 37 + tries) % 10000;
        struct sockaddr_un token = {AF_UNIX, ""};
        struct sockaddr_in address = loopback(port);
        snprintf(token.sun_path + 1, sizeof token.sun_path - 1, "flowring-test-port-%u", port);
        if (can_bind(AF_UNIX, &token, sizeof token, true) &&
            can_bind(AF_INET, &address, sizeof address, false))
            return port;
    }
    cr_assert_fail("there is no free port");
    return 0;
}

const char *zookeeper_ask(const struct zookeeper *zookeeper, size_t index, const char *command) {
    static char answer[65536];
    struct sockaddr_in address = loopback(zookeeper->ports[index]);
    size_t size = 0;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert(fd >= 0 &&
              setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1, 0}, sizeof(struct timeval)) == 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        send(fd, command, 4, MSG_NOSIGNAL) == 4)
        for (ssize_t more; (more = read(fd, answer + size, sizeof answer - 1 - size)) > 0;)
            size += (size_t)more;
    close(fd);
    answer[size] = '\0';
    return answer;
}

static void launch(struct zookeeper *zookeeper, size_t index) {
    const char *main_class = zookeeper->count == 1 ? "org.apache.zookeeper.server.ZooKeeperServerMain"
                                                   : "org.apache.zookeeper.server.quorum.QuorumPeerMain";
    process_start(
        &zookeeper->servers[index],
        ARGV("java", "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
             scratch_text("-Dorg.slf4j.simpleLogger.logFile=%s/zookeeper-%zu/log", scratch_dir(), index),
             "-cp", CLASS_PATH, main_class, scratch_path("zookeeper-%zu/zoo.cfg", index)),
        NULL);
    zookeeper->running[index] = true;
}

static void await_service(struct zookeeper *zookeeper, size_t index) {
    EVENTUALLY(strstr(zookeeper_ask(zookeeper, index, "srvr"), "Mode:") != NULL);
}

void zookeeper_start(struct zookeeper *zookeeper, size_t count) {
    zookeeper_start_with(zookeeper, count, (struct zookeeper_options){0});
}

void zookeeper_start_with(struct zookeeper *zookeeper, size_t count, struct zookeeper_options options) {
    unsigned quorum_ports[ZOOKEEPER_SERVERS_MAX], election_ports[ZOOKEEPER_SERVERS_MAX];
    *zookeeper = (struct zookeeper){.count = count, .address = ""};
    for (size_t i = 0; count > 1 && i < count; i++) {
        quorum_ports[i] = port_reserve();
        election_ports[i] = port_reserve();
    }
    for (size_t i = 0; i < count; i++) {
        const char *ensemble = options.settings != NULL ? options.settings : "";
        for (size_t peer = 0; count > 1 && peer < count; peer++)
            ensemble =
                scratch_text("%sserver.%zu=127.0.0.1:%u:%u\n", ensemble, peer + 1,
                             options.detour != NULL && peer != i ? options.detour(i, quorum_ports[peer])
                                                                 : quorum_ports[peer],
                             election_ports[peer]);
        zookeeper->ports[i] = port_reserve();
        zookeeper->address =
            scratch_text("%s%s127.0.0.1:%u", zookeeper->address, i > 0 ? "," : "", zookeeper->ports[i]);
        file_write_text(scratch_path("zookeeper-%zu/data/myid", i), scratch_text("%zu\n", i + 1));
        file_write_text(
            scratch_path("zookeeper-%zu/zoo.cfg", i),
            scratch_text("tickTime=100\ninitLimit=300\nsyncLimit=100\nmaxSessionTimeout=60000\n"
                         "preAllocSize=1024\nclientPortAddress=127.0.0.1\nadmin.enableServer=false\n"
                         "4lw.commands.whitelist=*\nclientPort=%u\ndataDir=%s/zookeeper-%zu/data\n%s",
                         zookeeper->ports[i], scratch_dir(), i, ensemble));
        launch(zookeeper, i);
    }
    for (size_t i = 0; i < count; i++)
        await_service(zookeeper, i);
}

void zookeeper_kill(struct zookeeper *zookeeper, size_t index) {
    cr_assert_eq(kill(zookeeper->servers[index].pid, SIGKILL), 0);
    process_wait(&zookeeper->servers[index]);
    process_free(&zookeeper->servers[index]);
    zookeeper->running[index] = false;
}

void zookeeper_revive(struct zookeeper *zookeeper, size_t index) {
    launch(zookeeper, index);
    await_service(zookeeper, index);
}

void zookeeper_stop(struct zookeeper *zookeeper) {
    for (size_t i = 0; i < zookeeper->count; i++)
        if (zookeeper->running[i])
            zookeeper_kill(zookeeper, i);
}

const char *zookeeper_shell(const struct zookeeper *zookeeper, const char *lines) {
    struct process shell;
    file_write_text(scratch_path("shell-input"), scratch_text("%s\nquit\n", lines));
    process_start(
        &shell,
        ARGV("sh", "-c",
             scratch_text("exec java -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData "
                          "-Dorg.slf4j.simpleLogger.defaultLogLevel=off -cp " CLASS_PATH
                          ":/usr/share/java/commons-cli.jar"
                          " org.apache.zookeeper.ZooKeeperMain -server %s <shell-input >shell-output 2>&1",
                          zookeeper->address)),
        &(struct process_options){.directory = scratch_dir()});
    process_wait(&shell);
    process_free(&shell);
    return file_read(scratch_path("shell-output"), NULL);
}
