#include "tests/support/scratch.h"
#include "transport/base/buffer.h"

#include <sys/stat.h>

static uint64_t resident_bytes(const struct arena *arena) {
    struct stat file;
    cr_assert_eq(fstat(arena->fd, &file), 0);
    return (uint64_t)file.st_blocks * 512;
}

Test(arena, never_gives_a_page_twice_and_takes_no_memory_once_all_is_back) {
    struct generator generator = {.state = 3};
    struct flowring_slice held[64] = {0};
    struct arena *arena = arena_create(NULL);
    cr_assert_not_null(arena);
    for (size_t turn = 0; turn < 600 + COUNT_OF(held); turn++) {
        struct flowring_slice *one =
            &held[turn < 600 ? generator_below(&generator, COUNT_OF(held)) : turn - 600];
        if (one->data != NULL)
            arena_give_back(arena, (uint8_t *)one->data, one->size);
        *one = (struct flowring_slice){NULL, (1 + generator_below(&generator, 40)) * ARENA_PAGE_BYTES};
        if (turn >= 600)
            continue;
        const uint8_t *start = arena_carve(arena, one->size);
        cr_assert(arena_holds(arena, start) && arena_holds(arena, start + one->size - 1));
        for (const struct flowring_slice *other = held; other < held + COUNT_OF(held); other++)
            cr_assert(other->data == NULL || start + one->size <= (const uint8_t *)other->data ||
                      start >= (const uint8_t *)other->data + other->size);
        one->data = start;
    }
    cr_assert_eq(resident_bytes(arena), 0);
    arena_destroy(arena);
}

Test(arena, that_is_sealed_keeps_what_it_held_and_leaves_the_pool_the_heap) {
    struct buffer_pool pool;
    buffer_pool_init(&pool, MIB);
    struct arena *arena = buffer_pool_share(&pool, NULL);
    struct buffer *lent = buffer_create(&pool, 64 * KIB);
    const uint8_t *bytes = memset(lent->data, 'x', 64 * KIB);
    cr_assert(arena_holds(arena, bytes));

    arena->is_sealed = true;
    buffer_release(lent);
    struct buffer *next = buffer_create(&pool, 64 * KIB);
    cr_assert(!arena_holds(arena, next->data) && bytes[0] == 'x');
    buffer_release(next);
    buffer_pool_fini(&pool);
}
