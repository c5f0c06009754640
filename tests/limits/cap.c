#include "tests/limits/cap.h"

#include <stdlib.h>
#include <sys/resource.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { IS_SANITIZED = true };
#else
enum { IS_SANITIZED = false };
#endif

enum { SANITIZER_FACTOR = 4, TEST_DESCRIPTORS = 4096 };

static void set_limit(int resource, rlim_t value) {
    struct rlimit limit;

    cr_assert_eq(getrlimit(resource, &limit), 0);
    limit.rlim_cur = value;
    cr_assert_eq(setrlimit(resource, &limit), 0, "the hard limit %d is below %lu", resource, value);
}

static void cap(unsigned memory_mib, unsigned cpu_seconds) {
    const char *options = getenv("ASAN_OPTIONS");

    home_isolate();
    set_limit(RLIMIT_CORE, 0);
    set_limit(RLIMIT_NOFILE, TEST_DESCRIPTORS);
    set_limit(RLIMIT_CPU, cpu_seconds * (IS_SANITIZED ? SANITIZER_FACTOR : 1));
    if (IS_SANITIZED) {
        /* A sanitizer maps terabytes, so it must watch the programs itself. */
        options = scratch_text("%s:quarantine_size_mb=16:hard_rss_limit_mb=%u",
                               options != NULL ? options : "", memory_mib * SANITIZER_FACTOR);
        cr_assert_eq(setenv("ASAN_OPTIONS", options, true), 0);
    } else {
        set_limit(RLIMIT_STACK, 1 << 20); /* Each thread's counts as data, touched or not. */
        set_limit(RLIMIT_DATA, (rlim_t)memory_mib << 20);
    }
}

void cap_for_commands(void) {
    cap(64, 3);
}

void cap_for_nodes(void) {
    cap(384, 10);
}

void cap_for_full_state(void) {
    cap(384 + 512, 10);
}

void member_start_within(unsigned descriptor_count, struct member *member, const char *id,
                         const char *const *extra) {
    set_limit(RLIMIT_NOFILE, descriptor_count);
    member_start(member, id, extra);
    set_limit(RLIMIT_NOFILE, TEST_DESCRIPTORS);
}

const char *repeated(const char *unit, size_t count) {
    size_t size = strlen(unit);
    char *text = scratch_text("%*s", (int)(size * count), "");

    for (size_t index = 0; index < count; index++)
        memcpy(text + index * size, unit, size);
    return text;
}
