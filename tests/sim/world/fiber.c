/* Fortified longjmp refuses to change stacks. swapcontext would, but for a system call each time. */
#undef _FORTIFY_SOURCE

#include "tests/sim/world/machine.h"

#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(fake_stack, bottom, size) ((void)0)  /* NOLINT */
#define __sanitizer_finish_switch_fiber(fake_stack, bottom, size) ((void)0) /* NOLINT */
#endif

#define STACK_BYTES (256 * KIB)
#define WAKE_NS_MAX (30 * MICROSECOND_NS)

enum { FIBER_COUNT_MAX = 256, SWITCH_COUNT_MAX = 20 * 1000 * 1000 };

struct fiber {
    uint64_t due_ns;
    const void *subject;
    struct machine *machine;
    bool has_begun;
    bool has_ended;
    void *(*run)(void *);
    void *argument;
    const void *stack;
    size_t stack_bytes;
    jmp_buf place;
};

uint64_t now_ns = SECOND_NS;

static struct fiber *fibers[FIBER_COUNT_MAX];
static size_t fiber_count;
static struct fiber *running;
static struct fiber *previous;
static uint64_t switch_count;

struct machine *this_machine(void) {
    return running->machine;
}

static uint64_t due_ns(const struct fiber *fiber) {
    return fiber->machine != NULL ? MAX(fiber->due_ns, fiber->machine->until_ns[FROZEN]) : fiber->due_ns;
}

static void forget(size_t index) {
    fibers[index] = fibers[--fiber_count];
}

static void arrive(void) {
    __sanitizer_finish_switch_fiber(NULL, &previous->stack, &previous->stack_bytes);
    if (previous->has_ended)
        free((void *)previous->stack);
}

static void enter(void);

static _Noreturn void jump_to(struct fiber *fiber) {
    static ucontext_t context;
    static void *fake_stack;
    previous = running;
    running = fiber;
    (void)fake_stack;
    __sanitizer_start_switch_fiber(&fake_stack, fiber->stack, fiber->stack_bytes);
    if (fiber->has_begun)
        _longjmp(fiber->place, 1);

    fiber->has_begun = true;
    ASSERT(getcontext(&context) == 0);
    context.uc_stack = (stack_t){.ss_sp = (void *)fiber->stack, .ss_size = fiber->stack_bytes};
    makecontext(&context, enter, 0);
    setcontext(&context);
    fail("cannot start a fiber");
}

static struct fiber *advance(void) {
    struct fiber *next = fibers[0];
    for (size_t i = 1; i < fiber_count; i++)
        if (fibers[i]->due_ns < due_ns(next) && due_ns(fibers[i]) < due_ns(next))
            next = fibers[i];
    if (++switch_count == SWITCH_COUNT_MAX)
        fail("a thread spins");
    now_ns = MAX(now_ns, due_ns(next));
    return next;
}

static void enter(void) {
    arrive();
    running->run(running->argument);
    running->has_ended = true;
    fiber_notify(running, now_ns);
    for (size_t i = 0; i < fiber_count; i++)
        if (fibers[i] == running)
            forget(i);
    jump_to(advance());
}

static uint64_t soon_after(uint64_t time_ns) {
    return time_ns == NEVER ? NEVER : MAX(time_ns, now_ns) + roll_between(1, WAKE_NS_MAX);
}

static struct fiber *enlist(struct fiber fiber) {
    ASSERT(fiber_count < FIBER_COUNT_MAX);
    return fibers[fiber_count++] = memcpy(allocate(sizeof fiber), &fiber, sizeof fiber);
}

void fibers_begin(void) {
    running = enlist((struct fiber){.has_begun = true});
}

struct fiber *fiber_start(struct machine *machine, void *(*run)(void *), void *argument) {
    return enlist((struct fiber){.due_ns = soon_after(now_ns),
                                 .machine = machine,
                                 .run = run,
                                 .argument = argument,
                                 .stack = reallocate(NULL, STACK_BYTES),
                                 .stack_bytes = STACK_BYTES});
}

void fiber_await(const void *subject, uint64_t deadline_ns) {
    running->subject = subject;
    running->due_ns = soon_after(deadline_ns);
    struct fiber *volatile next = advance();
    if (next == running)
        return;
    if (_setjmp(running->place) == 0)
        jump_to(next);
    arrive();
}

void fiber_notify(const void *subject, uint64_t time_ns) {
    for (size_t i = 0; i < fiber_count; i++) {
        if (fibers[i]->subject != subject || subject == NULL)
            continue;
        uint64_t woken_ns = soon_after(time_ns);
        fibers[i]->due_ns = MIN(fibers[i]->due_ns, woken_ns);
    }
}

void fiber_sleep(uint64_t duration_ns) {
    fiber_await(NULL, now_ns + duration_ns);
}

void fiber_join(struct fiber *fiber) {
    while (!fiber->has_ended)
        fiber_await(fiber, NEVER);
}

void fibers_kill(const struct machine *machine) {
    ASSERT(running->machine != machine);
    for (size_t i = fiber_count; i-- > 0;) {
        if (fibers[i]->machine != machine)
            continue;
        free((void *)fibers[i]->stack);
        forget(i);
    }
}
