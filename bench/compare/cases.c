#include "bench/compare/cases.h"

static const struct figure_unit RATE = {.name = "flowfiles a second"};
static const struct figure_unit TIME = {.name = "seconds", .less_is_better = true, .is_time = true};
static const struct figure_unit PER_CALL = {.name = "flowfiles a system call"};
static const struct figure_unit CALLS = {.name = "system calls a second", .less_is_better = true};
static const struct figure_unit SHARE = {.name = "of the time", .less_is_better = true, .is_share = true};

/* clang-format off */
#define SYNC            .node = {"durability", "sync"}
#define OPENSSL         .node = {"cipher-library", "openssl"}
#define ENCRYPTED       .variation = {.node = {"tls", "on"}}
#define TWO_COPIES      .variation = {.node = {"copies", "2"}}
#define FLOWRING        {"flowring", .measure = measure_rate}
#define FLOWRING_TLS    {"flowring", measure_rate, ENCRYPTED}
#define ZEROMQ          {"zeromq", measure_rate, .peer = &peer_zeromq}, \
                        {"zeromq-copy", measure_rate, .peer = &peer_zeromq_copy}
#define SHARED          .variation = {.link = "shm"}
#define ONE_HOST        {"shm", measure_rate, SHARED}, {"own-tcp", .measure = measure_rate}, \
                        {"zeromq", measure_rate, .peer = &peer_zeromq, SHARED}, \
                        {"zeromq-copy", measure_rate, .peer = &peer_zeromq_copy, SHARED}
#define TCP             {"tcp", measure_rate, .peer = &peer_tcp}
#define COMPRESSIONS    {"auto", .measure = measure_rate}, \
                        {"lz4", measure_rate, .variation = {.queue = {"compress", "lz4"}}}, \
                        {"none", measure_rate, .variation = {.queue = {"compress", "none"}}}
#define TLS             {"tls", measure_rate, ENCRYPTED}, \
                        {"clear", .measure = measure_rate}
#define BACK_ENDS       {"uring", measure_back_end_rate, .variation = {.node = {"io", "uring"}}}, \
                        {"epoll", measure_back_end_rate, .variation = {.node = {"io", "epoll"}}}
#define SMALL_SYNC      {"flowring", .measure = measure_p50}, \
                        {"small-sync", measure_small_sync, .description = "the median of a 4 KiB write and its fdatasync"}

const struct compare_case compare_cases[] = {
    {"memory-100",      &RATE, {.size_bytes = 100},      {FLOWRING, ZEROMQ, TCP}},
    {"memory-100-hash", &RATE, {.size_bytes = 100, .queue = {"strategy", "hash:host"}}, {FLOWRING, ZEROMQ}},
    {"memory-1k",       &RATE, {.size_bytes = 1 << 10},  {FLOWRING, ZEROMQ, TCP}},
    {"memory-64k",      &RATE, {.size_bytes = 64 << 10}, {FLOWRING, ZEROMQ, TCP}},
    {"memory-1m",       &RATE, {.size_bytes = 1 << 20},  {FLOWRING, ZEROMQ, TCP}},

    {"sync-100", &RATE, {.size_bytes = 100, SYNC}, {FLOWRING, ZEROMQ}},
    {"sync-1k",  &RATE, {.size_bytes = 1 << 10, SYNC},
     {FLOWRING, ZEROMQ, {"jetstream", measure_jetstream_rate, .peer = &peer_jetstream}}},
    {"sync-64k-random", &RATE, {.size_bytes = 64 << 10, .is_random = true, SYNC},
     {FLOWRING, {"disk", measure_disk_rate,
                 .description = "4 threads that write 4 MiB with O_DIRECT and sync; halved, for the two journals"}}},
    {"sync-tls-100", &RATE, {.size_bytes = 100, SYNC},     {FLOWRING_TLS, ZEROMQ}},
    {"sync-tls-1k",  &RATE, {.size_bytes = 1 << 10, SYNC}, {FLOWRING_TLS, ZEROMQ}},

    {"latency-memory-p99", &TIME, {.size_bytes = 100, .rate = 10000},
     {{"flowring", .measure = measure_p99}, {"zeromq-copy", measure_p99, .peer = &peer_zeromq_copy}}},
    {"latency-sync-p50",     &TIME, {.size_bytes = 100, .rate = 10000, SYNC},                      {SMALL_SYNC}},
    {"latency-one-sync-p50", &TIME, {.size_bytes = 100, .rate = 10000, .receiver_count = 1, SYNC}, {SMALL_SYNC}},

    {"copies-sync-1k", &RATE, {.size_bytes = 1 << 10, SYNC},
     {{"two", measure_rate, TWO_COPIES}, {"one", .measure = measure_rate},
      {"jetstream-r3", measure_jetstream_rate, .peer = &peer_jetstream_replicated}}},
    {"copies-sync-100", &RATE, {.size_bytes = 100, SYNC}, {{"two", measure_rate, TWO_COPIES}, ZEROMQ}},
    {"copies-latency-p50", &TIME, {.size_bytes = 100, .rate = 10000, SYNC},
     {{"two", measure_p50, TWO_COPIES}, {"one", .measure = measure_p50}}},

    {"shm-100",     &RATE, {.size_bytes = 100},           {ONE_HOST}},
    {"shm-1k",      &RATE, {.size_bytes = 1 << 10},       {ONE_HOST}},
    {"shm-64k",     &RATE, {.size_bytes = 64 << 10},      {ONE_HOST}},
    {"shm-1m",      &RATE, {.size_bytes = 1 << 20},       {ONE_HOST}},
    {"shm-sync-1k", &RATE, {.size_bytes = 1 << 10, SYNC}, {{"shm", measure_rate, SHARED}, {"own-tcp", .measure = measure_rate}}},
    {"shm-latency-p50", &TIME, {.size_bytes = 100, .rate = 10000},
     {{"shm", measure_p50, SHARED}, {"own-tcp", .measure = measure_p50},
      {"zeromq-copy", measure_p50, .peer = &peer_zeromq_copy, SHARED}}},
    {"shm-calls", &PER_CALL, {.size_bytes = 100},
     {{"shm", measure_flowfiles_per_call, SHARED}, {"own-tcp", .measure = measure_flowfiles_per_call}}},

    {"calls", &PER_CALL, {.size_bytes = 100}, {{"flowring", .measure = measure_flowfiles_per_call}}},
    {"calls-sqpoll", &CALLS, {.size_bytes = 100, .receiver_count = 1, .node = {"sqpoll", "true"}},
     {{"flowring", .measure = measure_io_thread_calls}}},

    {"run", &TIME, {0},
     {{"flowring", measure_run, SHARED}, {"own-tcp", .measure = measure_run},
      {"split", measure_split, .description = "split -n r/3"}}},
    {"restart", &TIME, {.size_bytes = 100}, {{"flowring", .measure = measure_restart}}},

    {"scale-receivers", &RATE, {.size_bytes = 100, .warms_up_long = true},
     {{"32", measure_rate, .variation = {.receiver_count = 32}}, {"3", .measure = measure_rate}}},
    {"scale-queues", &RATE, {.size_bytes = 100},
     {{"100", measure_rate, .variation = {.queue_count = 100}}, {"1", .measure = measure_rate}}},

    {"compress-memory-text",   &RATE, {.size_bytes = 1 << 10},                          {COMPRESSIONS}},
    {"compress-memory-random", &RATE, {.size_bytes = 1 << 10, .is_random = true},       {COMPRESSIONS}},
    {"compress-sync-text",     &RATE, {.size_bytes = 1 << 10, SYNC},                    {COMPRESSIONS}},
    {"compress-sync-random",   &RATE, {.size_bytes = 1 << 10, .is_random = true, SYNC}, {COMPRESSIONS}},

    {"tls-1k",      &RATE, {.size_bytes = 1 << 10},       {TLS}},
    {"tls-64k",     &RATE, {.size_bytes = 64 << 10},      {TLS}},
    {"tls-sync-1k", &RATE, {.size_bytes = 1 << 10, SYNC}, {TLS}},

    {"tls-openssl-1k",  &RATE, {.size_bytes = 1 << 10, OPENSSL},  {TLS}},
    {"tls-openssl-64k", &RATE, {.size_bytes = 64 << 10, OPENSSL}, {TLS}},

    {"io-memory-100",   &RATE, {.size_bytes = 100},                       {BACK_ENDS}},
    {"io-sync-1k",      &RATE, {.size_bytes = 1 << 10, SYNC},             {BACK_ENDS}},
    {"io-32-receivers", &RATE, {.size_bytes = 100, .receiver_count = 32, .warms_up_long = true}, {BACK_ENDS}},

    {"lock-sync-tls-1k", &SHARE, {.size_bytes = 1 << 10, SYNC}, {{"flowring", measure_lock_share, ENCRYPTED}}},
    {0},
};
/* clang-format on */
