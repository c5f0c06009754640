/*
 * A long wire for kernels without netem: two TUN devices, and each gives out what the other took in, later.
 * With offloads a packet holds up to 64 KiB, so a gigabit is a few thousand system calls a second.
 */
#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "node/program/base/flags.h"
#include "transport/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/virtio_net.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* So many hold 10 ms of a gigabit several times over, even in packets of 1,500 bytes. */
enum { PACKETS_MAX = 4096 };

struct packet {
    uint64_t due_ns;
    size_t size;
    unsigned char bytes[sizeof(struct virtio_net_hdr) + UINT16_MAX];
};

/* One direction. While it is full, packets wait in the device's own queue, which drops what does not fit. */
struct lane {
    int from;
    int to;
    uint64_t taken; /* Since the start. Packets are in flight from `given` up to this. */
    uint64_t given;
    struct packet packets[PACKETS_MAX];
};

struct delay_options {
    uint64_t delay_ns;
};

static const struct flag flags[] = {
    {"delay", FLAG_DURATION, offsetof(struct delay_options, delay_ns), "TIME", "10ms", 0, SECOND_NS,
     .help = "How long a packet takes, each way."},
    {0},
};

static const struct command_syntax syntax = {
    .name = "delay-line",
    .operands = "DEVICE DEVICE",
    .description =
        "Makes two TUN devices and carries packets between them, late, until it is stopped. It needs root.",
    .flags = flags,
};

/* The device lasts as long as the descriptor, in whichever namespace it is moved to. */
static int device_create(const char *name, struct flowring_error *error) {
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR};

    if (snprintf(request.ifr_name, IFNAMSIZ, "%s", name) >= IFNAMSIZ)
        return FAIL(error, -1, "a device's name has at most %d bytes; shorten %s", IFNAMSIZ - 1, name);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) != 0 ||
        ioctl(fd, TUNSETOFFLOAD, (unsigned long)(TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6)) != 0) {
        error_write(error, "cannot make the device %s: %s; that takes root, /dev/net/tun and a free name",
                    name, strerror(errno));
        close_fd(&fd);
    }
    return fd;
}

static bool has_room(const struct lane *lane) {
    return lane->taken - lane->given < PACKETS_MAX;
}

static uint64_t next_due_ns(const struct lane *lane) {
    return lane->given < lane->taken ? lane->packets[lane->given % PACKETS_MAX].due_ns : NEVER;
}

static bool take_arrivals(struct lane *lane, uint64_t delay_ns, struct flowring_error *error) {
    for (; has_room(lane); lane->taken++) {
        struct packet *packet = &lane->packets[lane->taken % PACKETS_MAX];
        ssize_t size = read(lane->from, packet->bytes, sizeof packet->bytes);
        if (size < 0)
            return errno == EAGAIN || FAIL(error, false, "cannot read a packet: %s", strerror(errno));
        packet->size = (size_t)size;
        packet->due_ns = monotonic_ns() + delay_ns;
    }
    return true;
}

/* A device that is down answers EIO, and loses the packet as an unplugged one would. */
static bool give_due(struct lane *lane, struct flowring_error *error) {
    for (; next_due_ns(lane) <= monotonic_ns(); lane->given++) {
        const struct packet *packet = &lane->packets[lane->given % PACKETS_MAX];
        if (write(lane->to, packet->bytes, packet->size) < 0 && errno != EIO)
            return FAIL(error, false, "cannot write a packet: %s", strerror(errno));
    }
    return true;
}

static bool await_work(const struct lane lanes[2], struct flowring_error *error) {
    struct pollfd readable[2];
    uint64_t due_ns = MIN(next_due_ns(&lanes[0]), next_due_ns(&lanes[1]));
    uint64_t now = monotonic_ns();
    struct timespec timeout = {.tv_nsec = due_ns > now ? (long)MIN(due_ns - now, SECOND_NS - 1) : 0};

    for (size_t index = 0; index < 2; index++)
        readable[index] = (struct pollfd){has_room(&lanes[index]) ? lanes[index].from : -1, POLLIN, 0};
    return ppoll(readable, 2, &timeout, NULL) >= 0 || errno == EINTR ||
           FAIL(error, false, "cannot poll: %s", strerror(errno));
}

/* Returns only after a failure. */
static void carry(int near, int far, uint64_t delay_ns, struct flowring_error *error) {
    static struct lane lanes[2]; /* Only the pages that packets fill take memory. */

    lanes[0].from = lanes[1].to = near;
    lanes[0].to = lanes[1].from = far;
    while (await_work(lanes, error))
        for (struct lane *lane = lanes; lane < lanes + 2; lane++)
            if (!take_arrivals(lane, delay_ns, error) || !give_due(lane, error))
                return;
}

static int run(const struct delay_options *config, const text_list *names) {
    struct flowring_error error;

    if (names->count != 2)
        return usage_error(&syntax, "name the two devices to make");
    int near = device_create(names->items[0], &error);
    int far = near >= 0 ? device_create(names->items[1], &error) : -1;
    if (far >= 0)
        carry(near, far, config->delay_ns, &error);
    complain("%s", error.message);
    close_fd(&far);
    close_fd(&near);
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    struct delay_options config = {0};
    struct arguments arguments;
    int exit_status;

    if (flags_parse(&syntax, argc, argv, &config, &arguments, &exit_status))
        exit_status = run(&config, &arguments.operands);
    flags_free(&syntax, &config, &arguments);
    return exit_status;
}
