/* A machine: one disk, one address, and at most one process. */
#pragma once

#include "tests/sim/world/disk.h"
#include "tests/sim/world/fiber.h"

enum { MACHINE_COUNT_MAX = 9, DESCRIPTOR_COUNT = 1024 };

/* In a path through the network, the election provider comes after the machines. */
enum { ENSEMBLE = MACHINE_COUNT_MAX };

/* What a machine may suffer from for a while. */
enum ailment {
    FROZEN,
    DISK_FAILING,
    DISK_FULL,
    DISK_HUNG,
    DISK_SLOW,
    LINKS_FLAKY,
    PROVIDER_FLAKY,
    AILMENT_COUNT
};

struct descriptor {
    enum { DESCRIBES_NOTHING, DESCRIBES_DIRECTORY, DESCRIBES_FILE, DESCRIBES_SOCKET } kind;
    struct file *file;
    const char *prefix; /* Of a directory: what the names in it start with. */
    struct socket *socket;
};

struct machine {
    size_t index;
    char id[4];
    char host[16];
    uint64_t until_ns[AILMENT_COUNT];
    struct disk disk;

    /* Of its process. */
    struct descriptor descriptors[DESCRIPTOR_COUNT];
    struct list rings;
};

/* The longest that each takes on a good day. */
struct latencies {
    uint64_t write_ns;
    uint64_t sync_ns;
    uint64_t directory_sync_ns;
    uint64_t network_ns;
    uint64_t provider_ns;
};

extern struct machine machines[MACHINE_COUNT_MAX];
extern struct latencies latencies;

static inline bool suffers(const struct machine *machine, enum ailment ailment) {
    return now_ns < machine->until_ns[ailment];
}

void machine_init(size_t index);
void machine_kill_process(struct machine *machine);
void machine_cut_power(struct machine *machine);

/* Gives the lowest free number, so that one used after its close is soon somebody else's. */
int descriptor_open(struct descriptor descriptor);
const struct descriptor *descriptor_at(int fd);
void descriptor_close(int fd);
