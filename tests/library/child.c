#include "tests/library/child.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_child;

bool running_as_child(void) {
    return is_child;
}

void die_now(void) {
    raise(SIGKILL);
    abort();
}

static pid_t fork_node(struct node *node, void (*life)(struct node *node), bool waits) {
    for (size_t i = 0; cluster_node(i); i++)
        cr_assert_null(cluster_node(i)->handle, "stop %s before forking", cluster_node(i)->id);
    pid_t child = fork();
    cr_assert_geq(child, 0);
    if (child > 0)
        return child;

    is_child = true;
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "cannot tie the child's life to the test's");
    for (size_t i = 0; cluster_node(i); i++)
        cluster_node(i)->proxy = NULL; /* Their threads stayed behind. */
    if (waits)
        raise(SIGSTOP);
    node_start(node);
    life(node);
    die_now();
}

pid_t child_start(struct node *node, void (*life)(struct node *node)) {
    return fork_node(node, life, false);
}

pid_t child_start_later(struct node *node, void (*life)(struct node *node)) {
    pid_t child = fork_node(node, life, true);
    cr_assert_eq(waitpid(child, NULL, WUNTRACED), child);
    return child;
}

void child_await_death(pid_t child) {
    int status = 0;
    EVENTUALLY(waitpid(child, &status, WNOHANG) == child);
    cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "the child ended with status %#x", status);
}

void child_kill(pid_t child) {
    cr_assert_eq(kill(child, SIGKILL), 0);
    child_await_death(child);
}

void child_freeze(pid_t child) {
    cr_assert_eq(kill(child, SIGSTOP), 0);
    cr_assert_eq(waitpid(child, NULL, WUNTRACED), child);
}

void live_and_be_killed(struct node *node, void (*life)(struct node *node)) {
    child_await_death(child_start(node, life));
}

void *shared_memory(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(memory, MAP_FAILED);
    return memory;
}
