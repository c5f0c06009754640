/*
 * flowring run: a whole cluster on this machine, until the input is drained.
 *
 *     run.c          options, and the order of things
 *     inputs.c       turns the operands into a list of inputs
 *     plan.c         what a run is, so that only the same one resumes it
 *     work_dir.c     where the plan and the journals live
 *     supervisor.c   the parent: starts and restarts nodes, and decides when the run is complete
 *     member.c       a child: one node, whose engine runs a flow of a source and a sink
 *     display.c      the progress bar and the closing table
 */
#pragma once

#include "node/program/base/flags.h"
#include "node/program/processors/records/splitter.h"

#include <limits.h>

enum { RUN_NODES_MAX = 64 };

/* In the order of the choices of --split. */
enum run_split { RUN_LINES, RUN_FILES, RUN_CSV };

struct run_options {
    uint64_t nodes;
    enum run_split split;
    const char *record_start;
    const char *encoding;
    const char *delimiter;
    text_list extract;
    const char *out;
    const char *exec;
    const char *work_dir;
    bool keeps_going;
    bool json;
};

struct inputs {
    int list_fd;         /* See input_list.h. */
    uint64_t file_bytes; /* Once they are decompressed. */
    bool any_stream;
    bool is_typed; /* At the terminal, where a progress bar would draw over it. */
};

struct work_dir {
    char path[PATH_MAX];       /* --work-dir, which may hold the user's files too. */
    char own[PATH_MAX];        /* The folder in it that is ours alone. */
    const char *name_for_user; /* Whichever of the two the user may safely remove. */
    int fd;                    /* Of `own`, locked. The nodes inherit the lock. */
    bool has_claimed_output;
    char failures[PATH_MAX + NAME_MAX]; /* Where what was set aside has been moved to, or empty. */
};

/* The nodes inherit all of this when they are forked. */
struct run {
    struct run_options options;
    struct arguments arguments;
    struct record_format format;
    struct inputs inputs;
    struct work_dir work;
    bool is_recorded_as_complete; /* In the stored plan. */
    struct failure failure;
};

struct run_outcome {
    struct totals shares[RUN_NODES_MAX];
    struct totals failed;  /* Set aside, and in no share. */
    struct totals resumed; /* What had been delivered before this process started. */
    uint64_t elapsed_ns;
    bool any_node_started;
    const char *obstacle; /* What came up that resuming cannot cure, to follow "because". Or NULL. */
};

struct node_id {
    char text[32];
};

/* node-1 for 0. */
struct node_id node_id_of(size_t index);

bool run_has_durability(const struct run *run, const char *durability);
