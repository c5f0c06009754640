/*
 * One run of the command after another. Its standard input is a file that holds the whole chunk before it
 * starts, and its output is held until it ends. What fits neither memory nor the disk is streamed, so a full
 * disk stops no run.
 */
#pragma once

#include "node/program/processors/exec/chunk.h"
#include "node/program/processors/exec/command.h"
#include "node/program/processors/exec/exec.h"
#include "node/program/processors/exec/spool.h"

struct runner {
    struct processor *processor;
    const struct exec_config *config;
    struct chunk chunk;     /* The caller fills it before each run. */
    const char *state_path; /* Likewise, for a source. */

    struct ending ending;
    uint64_t took_ns;
    uint64_t slow_pace_ns; /* The longest that a good run has taken lately. */

    struct janitor janitor;
    struct spool output;
    bool is_putting;
    struct splitter *splitter; /* Made when there first is output for `to`. */
};

void runner_init(struct runner *runner, struct processor *processor, const struct exec_config *config);
void runner_fini(struct runner *runner);

/*
 * Returns whether the command ran to an ending. Its output is then put, if that was a success, and the runner
 * is busy until runner_rest().
 */
bool runner_run(struct runner *runner);

/* Says that the run is settled. Returns whether another may begin. */
bool runner_rest(struct runner *runner);

/* For a caller that takes the output itself. It sets those callbacks, whose context is the runner. */
bool runner_run_with(struct runner *runner, struct command command);
bool runner_put(struct runner *runner, struct flowring_slice bytes);

/* Such as "./load.sh exited with status 1 on lines of app.log: its last words". */
void runner_explain(const struct runner *runner, struct failure *reason);
