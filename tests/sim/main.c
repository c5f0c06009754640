/* Runs seeds, each in a child of its own, and reports those that fail and what all of them reached. */
#include "tests/sim/run.h"
#include "tests/sim/story/story.h"
#include "transport/link/key.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define USAGE                                                                  \
    "Usage: flowring-sim [OPTION...] FIRST_SEED [LAST_SEED]\n"                 \
    "  --jobs N        Run so many seeds at once (1)\n"                        \
    "  --trace         Print what happens\n"                                   \
    "  --twice         Run each seed again, and fail if the two runs differ\n" \
    "  --keep-going    Do not stop at the first seed that fails\n"             \
    "  --report        List how often each fault and path was reached, and fail if one was not\n"

enum { JOB_COUNT_MAX = 64, CPU_SECONDS_MAX = 120, FEAT_COUNT = sizeof(struct feats) / sizeof(uint64_t) };

static const char *const FEAT_NAMES[FEAT_COUNT] = {
#define FEAT_NAME(name, ...) #name,
    FEAT_TABLE(FEAT_NAME) COUNTER_TABLE(FEAT_NAME)
#undef FEAT_NAME
};

/* In memory that is shared with the child. */
struct job {
    pid_t pid; /* 0 while it is free. */
    uint64_t seed;
    bool is_replay;
    uint64_t fingerprints[2];
    uint64_t feats[FEAT_COUNT];
};

static struct {
    uint64_t job_count;
    int traces, runs_twice, keeps_going, reports;
    uint64_t first_seed, last_seed;
} options = {.job_count = 1};

static struct {
    uint64_t passed_count, failed_count;
    uint64_t times[FEAT_COUNT], seeds[FEAT_COUNT];
} totals;

static uint64_t parse_number(const char *text) {
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end != '\0' || number == UINT64_MAX)
        errx(2, "\"%s\" is not a number\n" USAGE, text);
    return number;
}

static void parse_options(int argc, char **argv) {
    const struct option table[] = {{"jobs", required_argument, NULL, 'j'},
                                   {"trace", no_argument, &options.traces, true},
                                   {"twice", no_argument, &options.runs_twice, true},
                                   {"keep-going", no_argument, &options.keeps_going, true},
                                   {"report", no_argument, &options.reports, true},
                                   {NULL, 0, NULL, 0}};
    for (int option; (option = getopt_long(argc, argv, "", table, NULL)) != -1;) {
        if (option == 'j')
            options.job_count = parse_number(optarg);
        if (option == '?' || options.job_count == 0 || options.job_count > JOB_COUNT_MAX)
            errx(2, "check the options; there may be 1 to %d jobs\n" USAGE, JOB_COUNT_MAX);
    }
    if (optind == argc || argc - optind > 2 ||
        (options.first_seed = parse_number(argv[optind])) >
            (options.last_seed = parse_number(argv[argc - 1])))
        errx(2, "give a seed, or the first and the last\n" USAGE);
}

static void start(struct job *job, uint64_t seed, bool is_replay) {
    job->seed = seed;
    job->is_replay = is_replay;
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (pid > 0) {
        job->pid = pid;
        return;
    }
    if (setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS_MAX, CPU_SECONDS_MAX}) < 0)
        err(1, "setrlimit");
    run_begin(seed, options.traces);
    story_tell();
    job->fingerprints[is_replay] = run_fingerprint();
    memcpy(job->feats, &feats, sizeof feats);
    _exit(0);
}

static void finish(struct job *job, int status) {
    job->pid = 0;
    if (status == 0 && options.runs_twice && !job->is_replay) {
        start(job, job->seed, true);
        return;
    }
    bool differs = status == 0 && job->is_replay && job->fingerprints[0] != job->fingerprints[1];
    if (differs || WIFSIGNALED(status))
        printf("seed %" PRIu64 " %s\n", job->seed, differs ? "ran differently" : strsignal(WTERMSIG(status)));
    if (differs || status != 0) {
        if (totals.failed_count++ == 0)
            printf("to replay it: flowring-sim --trace %" PRIu64 "\n", job->seed);
        return;
    }
    totals.passed_count++;
    for (size_t i = 0; i < FEAT_COUNT; i++) {
        totals.times[i] += job->feats[i];
        totals.seeds[i] += job->feats[i] > 0;
    }
}

static void run_all(struct job *jobs) {
    for (uint64_t seed = options.first_seed;;) {
        for (struct job *job = jobs; job < jobs + options.job_count; job++)
            if (job->pid == 0 && seed <= options.last_seed &&
                (totals.failed_count == 0 || options.keeps_going))
                start(job, seed++, false);
        int status;
        pid_t pid = wait(&status);
        if (pid < 0)
            return;
        for (struct job *job = jobs; job < jobs + options.job_count; job++)
            if (job->pid == pid)
                finish(job, status);
    }
}

static bool report(void) {
    bool all_were_reached = true;
    printf("%-32s %14s %10s\n", "reached", "times", "in seeds");
    for (size_t i = 0; i < FEAT_COUNT; i++) {
        /*
         * The simulated network is TCP without packets, and disks are damaged only while their node is down.
         */
        if (strstr("link_retransmits link_bytes_copied link_wakeups batches_mended", FEAT_NAMES[i]) != NULL)
            continue;
        printf("%-32s %14" PRIu64 " %10" PRIu64 "%s\n", FEAT_NAMES[i], totals.times[i], totals.seeds[i],
               totals.times[i] == 0 ? "  never" : "");
        all_were_reached &= totals.times[i] > 0;
    }
    return all_were_reached;
}

/* What every child would otherwise pay for: OpenSSL's tables, and memory that goes back to the kernel. */
static void warm_up(void) {
    struct key key;
    (void)key_derive(flowring_text("any"), flowring_text("thing"), &key);
    (void)mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    (void)mallopt(M_TRIM_THRESHOLD, 1024 * MIB);
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    struct job *jobs =
        mmap(NULL, JOB_COUNT_MAX * sizeof *jobs, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (jobs == MAP_FAILED || setvbuf(stdout, NULL, _IOLBF, 0) != 0)
        err(1, "cannot start");
    warm_up();
    run_all(jobs);
    bool is_thorough = !options.reports || report();
    printf("%" PRIu64 " seeds passed, %" PRIu64 " failed\n", totals.passed_count, totals.failed_count);
    return totals.failed_count == 0 && is_thorough ? 0 : 1;
}
