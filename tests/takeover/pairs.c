#include "tests/takeover/pairs.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MEMBER_COUNT = 3, EXTRA_WORDS_MAX = 24 };

static struct member *const MEMBERS[MEMBER_COUNT] = {&a, &b, &c};

/* ---- The load ---- */

static pthread_t writer;
static atomic_bool is_writing;

static void *write_lines(void *unused) {
    (void)unused;
    while (is_writing) {
        log_lines(6);
        if (usleep(10000) != 0)
            abort();
    }
    return NULL;
}

void load_start(void) {
    is_writing = true;
    cr_assert_eq(pthread_create(&writer, NULL, write_lines, NULL), 0);
}

static void load_stop(void) {
    if (atomic_exchange(&is_writing, false))
        cr_assert_eq(pthread_join(writer, NULL), 0);
}

const char *output_of(const struct member *member) {
    return scratch_path("out/%s/flowfiles.jsonl", member->id);
}

static off_t size_of(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 ? file.st_size : 0;
}

/* Twice, since the first growth may be a write that was under way. */
void await_fresh_output(const struct member *member) {
    const char *path = output_of(member);
    for (int i = 0; i < 2; i++) {
        off_t size = size_of(path);
        EVENTUALLY(size_of(path) > size);
    }
}

struct audit finish_audit(void) {
    load_stop();
    return await_every_line();
}

void assert_each_line_once_and_unmarked(void) {
    size_t marked_count = finish_audit().marked;
    cr_assert_eq(marked_count, 0, "%zu lines are marked", marked_count);
}

void backlog_add(size_t count) {
    json_int_t queued_count = total_queued();
    for (size_t added = 0; added < count; added += count / 10) {
        log_lines(count / 10);
        queued_count += (json_int_t)(count / 10);
        EVENTUALLY(total_queued() == queued_count);
    }
    EVENTUALLY(queued_on(&a, "a") > 0 && queued_on(&a, "b") > 0 && queued_on(&a, "c") > 0);
}

/* ---- The nodes ---- */

static bool is_running(struct member *member) {
    return member->id != NULL && !process_poll(&member->process);
}

void pairs_end(void) {
    load_stop();
    scene_end();
}

void pair_join(struct member *member, const char *id, const char *takeover_after, const char *const *extra) {
    const char *words[EXTRA_WORDS_MAX] = {BRISK, "--takeover-after", takeover_after};
    size_t count = 0;
    while (words[count] != NULL)
        count++;
    if (zookeeper.count == 0)
        words[count++] = "--copies=2";
    for (; extra != NULL && *extra != NULL; extra++) {
        cr_assert_lt(count + 1, EXTRA_WORDS_MAX);
        words[count++] = *extra;
    }
    join(member, id, words);
}

void pairs_start(const char *takeover_after, const char *flow) {
    log_lines(0);
    pair_join(&a, "a", takeover_after, NULL);
    await_primary(&a, "a");
    pair_join(&b, "b", takeover_after, NULL);
    pair_join(&c, "c", takeover_after, NULL);
    apply_flow(&a, flow);
    await_pairs();
}

const char *buddy_id_of(struct member *member) {
    const json_t *row = member_row(member, member->id);
    const char *state = json_string_value(json_object_get(row, "copy_state"));
    bool is_whole = state != NULL && strcmp(state, "whole") == 0;
    return scratch_text("%s", is_whole ? json_string_value(json_object_get(row, "buddy")) : "");
}

static struct member *running_member_named(const char *id) {
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        if (is_running(MEMBERS[i]) && strcmp(MEMBERS[i]->id, id) == 0)
            return MEMBERS[i];
    return NULL;
}

struct member *buddy_of(struct member *member) {
    struct member *buddy;
    EVENTUALLY((buddy = running_member_named(buddy_id_of(member))) != NULL);
    return buddy;
}

void await_pairs(void) {
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        if (is_running(MEMBERS[i]))
            buddy_of(MEMBERS[i]);
}

void destroy(struct member *member) {
    member_kill(member);
    tree_remove(member->data_dir);
}

void await_takeover(struct member *witness, const struct member *lost) {
    EVENTUALLY(member_sees(witness, lost->id, "offloaded"));
}

/* ---- Traps ---- */

void traps_install(void) {
    const char *options = getenv("ASAN_OPTIONS");
    options = scratch_text("%s:verify_asan_link_order=0", options != NULL ? options : "");
    cr_assert(setenv("LD_PRELOAD", WRITE_TRAP_LIBRARY, true) == 0 &&
              setenv("ASAN_OPTIONS", options, true) == 0);
}

static bool is_frozen(const struct member *member) {
    siginfo_t stopped = {0};
    cr_assert_eq(waitid(P_PID, (id_t)member->process.pid, &stopped, WSTOPPED | WNOHANG), 0);
    return stopped.si_pid != 0;
}

void freeze_at_write(struct member *member, const char *moment) {
    await_fresh_output(member);
    file_write_text(scratch_text("%s.freeze-%s", output_of(member), moment), "");
    EVENTUALLY(is_frozen(member));
}
