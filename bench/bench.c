#include "bench/bench.h"

#include "bench/net.h"
#include "bench/pairs.h"
#include "bench/report.h"
#include "bench/server.h"
#include "bench/wait.h"
#include "transport/base/error.h"

#define INTERVAL_NS_MIN (100 * MILLISECOND_NS)

enum { RECEIVERS_PRESET = 3 };

struct bench_options {
    struct trial_plan plan;
    text_list corpus_paths;
    const char *to;
    struct host_port servers[RECEIVERS_MAX];
    bool random;
    bool serve;
    bool pairs;
    bool json;
};

#define FIELD(name) offsetof(struct bench_options, name)

static const struct flag flags[] = {
    {"receivers", FLAG_COUNT, FIELD(plan.receiver_count), "N", NULL, 1, RECEIVERS_MAX,
     .help = "Receiver processes to start on this machine, each with one consumer thread. Default: 3."},
    {"size", FLAG_SIZE, FIELD(plan.size_bytes), "BYTES", "100", 0, SIZE_BYTES_MAX,
     .help = "The content of each flowfile. At most 64 MiB."},
    {"commit-bytes", FLAG_SIZE, FIELD(plan.commit_bytes), "SIZE", "1M", 1, COMMIT_BYTES_MAX,
     .help = "What a producer puts in one commit, however many receivers there are. It is rounded up to "
             "whole flowfiles. At most 64 MiB."},
    {"seconds", FLAG_DURATION, FIELD(plan.duration_ns), "S", "5", MILLISECOND_NS, DURATION_NS_MAX,
     .help = "How long to send for. The clock runs on until all of it has been received."},
    {"warmup", FLAG_DURATION, FIELD(plan.warmup_ns), "S", "1", 0, DURATION_NS_MAX,
     .help = "How long to send for first, unmeasured."},
    {"interval", FLAG_DURATION, FIELD(plan.intervals.every_ns), "S", "1", 0, DURATION_NS_MAX,
     .help =
         "How often to print a line while it runs, at least 0.1 s apart. With 0 there is only the summary."},
    {"threads", FLAG_COUNT, FIELD(plan.thread_count), "N", "1", 1, THREADS_MAX,
     .help = "Producer threads in the sender."},
    {"queues", FLAG_COUNT, FIELD(plan.queue_count), "N", "1", 1, QUEUES_MAX,
     .help =
         "The number of queues. A producer's commits go to each in turn, and one consumer serves them all."},
    {"rate", FLAG_COUNT, FIELD(plan.rate), "N", NULL, 0, RATE_MAX,
     .help = "Flowfiles a second, on a fixed schedule that the threads share. Without it, or with 0, as many "
             "as will go."},
    {"corpus", FLAG_LIST, FIELD(corpus_paths), CORPUS_FLAG},
    {"random", FLAG_SWITCH, FIELD(random), RANDOM_FLAG},
    {"serve", FLAG_SWITCH, FIELD(serve),
     .help = "Be a receiver on --host and --balance-port for one sender after another, until stopped."},
    {"to", FLAG_TEXT, FIELD(to), "HOST:PORT,...", .help = "Send to these servers, and start no receivers."},
    {"pairs", FLAG_SWITCH, FIELD(pairs),
     .help = "Have each server of --to send to each of the others, one pair at a time, and print a table. It "
             "takes 2 to 64 servers."},
    {"work-dir", FLAG_TEXT, FIELD(plan.work_dir), WORK_DIR_FLAG},
    {"json", FLAG_SWITCH, FIELD(json), .help = "Print the result as JSON."},
    {0},
};

static const struct borrowed_flag borrowed[] = {
    {FLOWRING_QUEUE_OPTIONS, "strategy", NULL},    {FLOWRING_QUEUE_OPTIONS, "compress", NULL},
    {FLOWRING_QUEUE_OPTIONS, "max-bytes", NULL},   {FLOWRING_NODE_OPTIONS, "durability", "memory"},
    {FLOWRING_NODE_OPTIONS, "copies", NULL},       {FLOWRING_NODE_OPTIONS, "secret-file", NULL},
    {FLOWRING_NODE_OPTIONS, "balance-port", NULL}, {FLOWRING_NODE_OPTIONS, "network", NULL},
    {FLOWRING_NODE_OPTIONS, "tuning", NULL},       {0},
};

static const struct flowring_setting rewordings[] = {
    {"secret-file",
     "The secret that --serve and --to need, the same on every machine. flowring secret create makes one."},
    {"copies",
     "With 2, every node has a buddy that keeps a second copy of its journal, and the run fails if one is "
     "lost. It needs --durability sync or buffered. auto is 1."},
    {NULL, NULL},
};

const struct command_syntax BENCH_SYNTAX = {
    .name = "bench",
    .operands = "[--corpus FILE...]",
    .description =
        "Measures throughput and latency from one sender to several receivers. A flowfile counts once a\n"
        "consumer has taken it and its commit has completed.",
    .epilogue =
        "On one machine the receivers take free ports, or those from --balance-port up. Across machines:\n"
        "  flowring secret create --secret-file secret                    once; copy it to each machine\n"
        "  flowring bench --serve --host 0.0.0.0 --secret-file secret     on each receiver\n"
        "  flowring bench --to a:6342,b:6342 --secret-file secret         on the sender\n"
        "  flowring bench --to a,b,c --pairs --secret-file secret         anywhere, to find a slow link\n"
        "The sender chooses the work, the durability, the copies and the queue. Each end has its own tuning.",
    .flags = flags,
    .borrowed = borrowed,
    .rewordings = rewordings,
};

static bool parse_servers(struct bench_options *config, struct flowring_error *error) {
    struct trial_plan *plan = &config->plan;
    const char *text = config->to;

    if (plan->receiver_count > 0)
        return FAIL(error, false, "--to names the receivers, so leave out --receivers");
    plan->servers = config->servers;
    do {
        if (plan->receiver_count == RECEIVERS_MAX)
            return FAIL(error, false, "--to takes at most %d addresses", RECEIVERS_MAX);
        struct host_port *server = &config->servers[plan->receiver_count++];
        size_t size = strcspn(text, ",");
        server->port = plan_balance_port(plan);
        if (!host_port_parse(server, text, size, error))
            return FAIL(error, false, "--to: %s", error->message);
        text += size;
    } while (*text++ == ',');
    return true;
}

static bool is_for_one_end(const struct flowring_option *option) {
    return strcmp(option->name, "balance-port") != 0 &&
           (strcmp(option->group, "network") == 0 || strcmp(option->group, "tuning") == 0);
}

static bool check_pairs(const struct trial_plan *plan, const struct setting_list *given,
                        struct flowring_error *error) {
    const struct host_port *end = plan->servers + plan->receiver_count;
    const struct flowring_option *option;

    if (plan->receiver_count < 2 || plan->receiver_count > PAIRED_SERVERS_MAX)
        return FAIL(error, false, "--pairs needs 2 to %d servers in --to", PAIRED_SERVERS_MAX);
    for (const struct host_port *server = plan->servers; server < end; server++)
        for (const struct host_port *other = server + 1; other < end; other++)
            if (other->port == server->port && strcmp(other->host, server->host) == 0)
                return FAIL(error, false, "--to names %s twice; give each server once",
                            host_port_format(server->host, server->port).text);
    if (settings_find(given->items, "interval") != NULL)
        return FAIL(error, false, "--pairs prints a line for each pair, so leave out --interval");
    for (size_t index = 0; (option = flowring_option_at(FLOWRING_NODE_OPTIONS, index)) != NULL; index++)
        if (is_for_one_end(option) && settings_find(given->items, option->name) != NULL)
            return FAIL(error, false, "--pairs starts no node here, so give --%s to the servers",
                        option->name);
    return true;
}

static bool complete_plan(struct bench_options *config, const struct arguments *arguments,
                          struct flowring_error *error) {
    struct trial_plan *plan = &config->plan;

    plan->node = arguments->node;
    plan->queue = arguments->queue;
    if (!corpus_gather_paths(&config->corpus_paths, &arguments->operands, config->random, error))
        return false;
    if (strcmp(settings_get(&plan->queue, "strategy"), "local") == 0)
        return FAIL(error, false, "--strategy local would send nothing to the receivers; choose another");
    if (plan->intervals.every_ns > 0 && plan->intervals.every_ns < INTERVAL_NS_MIN)
        return FAIL(error, false, "--interval must be at least 0.1 s, or 0 for only the summary");
    if (config->serve && config->to != NULL)
        return FAIL(error, false, "--serve is for a receiver and --to for the sender; give one of them");
    if (config->pairs && config->to == NULL)
        return FAIL(error, false, "--pairs needs --to, with the servers to test");
    if ((config->serve || config->to != NULL) && settings_find(plan->node.items, "secret-file") == NULL)
        return FAIL(error, false,
                    "--%s needs --secret-file, with the same secret on every machine; flowring secret create "
                    "makes one",
                    config->serve ? "serve" : "to");
    if (config->serve)
        return true;
    if (plan_has_two_copies(plan) && strcmp(settings_get(&plan->node, "durability"), "memory") == 0)
        return FAIL(
            error, false,
            "--copies 2 copies the journal, and --durability memory has none; choose sync or buffered");
    if (config->to != NULL)
        return parse_servers(config, error) &&
               (!config->pairs || check_pairs(plan, &arguments->given, error));

    if (plan->receiver_count == 0)
        plan->receiver_count = RECEIVERS_PRESET;
    if (settings_find(plan->node.items, "balance-port") == NULL)
        settings_set(&plan->node, "balance-port", "0");
    return true;
}

static bool measure_and_report(const struct bench_options *config, struct flowring_error *error) {
    struct trial_plan plan = config->plan;
    struct corpus corpus;
    struct trial_outcome outcome;
    interval_list intervals = {0};

    if (!corpus_init(&corpus, &config->corpus_paths, config->random, error))
        return false;
    plan.corpus = &corpus;
    plan.intervals.watch = config->json ? interval_keep : report_print_interval;
    plan.intervals.context = config->json ? (void *)&intervals : &plan;
    trial_dir_warn_if_in_memory(plan.work_dir, settings_get(&plan.node, "durability"));
    interrupts_hold();
    bool ok = trial_run(&plan, &outcome, error);
    interrupts_release();
    if (ok && config->json)
        ok = report_print_json(&plan, &outcome, &intervals, error);
    else if (ok)
        report_print_summary(&plan, &outcome);
    ARRAY_FINI(&intervals);
    corpus_fini(&corpus);
    return ok;
}

static bool measure_pairs(const struct bench_options *config, struct flowring_error *error) {
    struct trial_plan plan = config->plan;
    struct corpus corpus;

    if (!corpus_init(&corpus, &config->corpus_paths, config->random, error))
        return false;
    plan.corpus = &corpus;
    interrupts_hold();
    bool ok = pairs_run(&plan, config->json, error);
    interrupts_release();
    corpus_fini(&corpus);
    return ok;
}

static bool serve(const struct bench_options *config, struct flowring_error *error) {
    /* For a server an interrupt is the way to stop, so it is never released. */
    interrupts_hold();
    return server_run(&config->plan, config->json, error);
}

static int run(struct bench_options *config, const struct arguments *arguments) {
    struct flowring_error error;

    if (!complete_plan(config, arguments, &error))
        return usage_error(&BENCH_SYNTAX, "%s", error.message);
    if (!config->pairs && !io_choice_settle(&config->plan.node))
        return EXIT_FAILURE;
    if ((config->serve ? serve : config->pairs ? measure_pairs : measure_and_report)(config, &error))
        return EXIT_SUCCESS;
    complain("%s", error.message);
    return EXIT_FAILURE;
}

int bench_main(int argc, char **argv) {
    struct bench_options config = {.plan = {.peer = &peer_flowring, .sample_latency = true}};
    struct arguments arguments;
    int exit_status;

    if (flags_parse(&BENCH_SYNTAX, argc, argv, &config, &arguments, &exit_status))
        exit_status = run(&config, &arguments);
    flags_free(&BENCH_SYNTAX, &config, &arguments);
    return exit_status;
}
