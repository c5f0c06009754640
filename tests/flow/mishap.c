#include "tests/flow/mishap.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define DELIVERED                                                                                            \
    "find out* -type d -name .flowring-partial -prune -o -name '*.gz' -exec zcat {} + -o -type f -exec cat " \
    "{} + |"                                                                                                 \
    "grep -ao '<[0-9]*>'"

enum { WORDS_MAX = 64 };

const char *feeding_flow(const char *write_keys) {
    return scratch_text("queues: {q: {strategy: local}}\nprocessors:\n"
                        "- {name: read, type: tail, run-on: all, path: 'in-${node}/log', to: q}\n"
                        "- {name: store, type: write, from: q, directory: 'out/${node}', %s}\n",
                        write_keys);
}

const char *shell(const char *line) {
    struct process process;
    int status =
        process_run(&process, ARGV("sh", "-ec", line), &(struct process_options){.directory = scratch_dir()});
    const char *printed = scratch_text("%s", process.out);

    cr_assert_eq(status, 0, "%s: %s", line, process.err);
    process_free(&process);
    return printed;
}

void feed(const struct member *member, int first, int last) {
    shell(scratch_text("mkdir -p in-%s; seq -f '<%%.0f>' %d %d >fed; cat fed >>in-%s/log", member->id, first,
                       last, member->id));
}

int count_delivered(void) {
    return (int)strtol(shell(DELIVERED " | wc -l"), NULL, 10);
}

int count_distinct(void) {
    return (int)strtol(shell(DELIVERED " | sort -u | wc -l"), NULL, 10);
}

void await_delivered(struct member *member, int last) {
    EVENTUALLY(count_distinct() >= last);
    await_drained(member);
    cr_assert_eq(count_distinct(), last);
}

void await_delivered_once(struct member *member, int last) {
    await_delivered(member, last);
    cr_assert_eq(count_delivered(), last, "%d lines, not %d, after:\n%s", count_delivered(), last,
                 member_log(member));
}

void restart_trapped(struct member *member, const char *file, const char *call, const char *signal) {
    const char **plain = member->argv;
    const char *traced[WORDS_MAX] = {"strace",
                                     "-Df",
                                     "--quiet=all",
                                     "-o",
                                     scratch_path("trace"),
                                     "-E",
                                     "ASAN_OPTIONS=detect_leaks=0",
                                     "-P",
                                     scratch_path("%s", file),
                                     "-e",
                                     scratch_text("inject=%s:signal=%s:when=1", call, signal)};
    size_t count = 0;

    while (traced[count] != NULL)
        count++;
    for (const char **word = plain; *word != NULL; word++)
        traced[count++] = *word;
    member->argv = traced;
    member_restart(member);
    member->argv = plain;
}

void crash_while_writing(struct member *member, const char *file, int first, int last) {
    member_stop(member);
    restart_trapped(member, file, "fdatasync", "KILL");
    feed(member, first, last);
    process_wait(&member->process);
}

void forbid_extended_attributes(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fsetxattr, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fgetxattr, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
    };
    const struct sock_fprog program = {sizeof filter / sizeof *filter, filter};

    cr_assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}
