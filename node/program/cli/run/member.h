/* One node of a run, in a process of its own. It reports to the parent, and stops on any message from it. */
#pragma once

#include "node/program/base/child.h"
#include "node/program/cli/run/run.h"

enum { MEMBER_PULSE_MS = 250 };

enum report_kind {
    REPORT_DELIVERED, /* With the sink's totals. */
    REPORT_SET_ASIDE, /* With those of the sink for failures. */
    REPORT_DRAINED,   /* With the source's totals. */
    REPORT_PULSE,     /* With the three flags, every MEMBER_PULSE_MS. */
    REPORT_BULLETIN,  /* With a message. */
    REPORT_FAILED,    /* With a message, `has_misread` and `met_duplicate`. */
};

struct report {
    enum report_kind kind;
    struct totals totals;
    bool holds_flowfiles;
    bool disk_full;
    bool running_command;
    bool has_misread;
    bool met_duplicate;
    char message[FAILURE_BYTES_MAX];
};

struct member_brief {
    const struct run *run;
    size_t index;
    int output_lock; /* An empty file. Whoever prints a command's output holds a lock on it. */
};

/* Its context is a struct member_brief. */
child_main member_main;
