#include "transport/link/shm/loans.h"

#include "transport/base/bits.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* What one peer may keep, what it may have with those that it is to copy, and what all may keep together. */
#define KEPT_BYTES_MAX (16 * MIB)
#define LENT_BYTES_MAX (32 * MIB)
#define ALL_KEPT_BYTES_MAX (ARENA_BYTES / 2)

enum { KEPT_COUNT_MAX = LOAN_COUNT / 2, TOUCHED_MIB_MAX = 16 };

enum place { PLACE_NUMBER, PLACE_OFFSET, PLACE_MAY_KEEP };

/* ---- Lending ---- */

bool lender_lend(struct lender *lender, struct side *side, struct buffer *payload, struct aside *loan) {
    struct arena *arena = payload->pool->arena;
    if (!arena_holds(arena, payload->data) || lender->count == LOAN_COUNT ||
        lender->bytes + payload->capacity > LENT_BYTES_MAX)
        return false;
    uint32_t number = bits_find(lender->is_out, 0, LOAN_COUNT, false);
    bits_assign(lender->is_out, number, 1, true);
    lender->buffers[number] = buffer_retain(payload);
    lender->count++;
    lender->bytes += payload->capacity;
    arena->lent_bytes += payload->capacity;
    side->is_lent[number] = true;

    bool may_keep = lender->count <= KEPT_COUNT_MAX && lender->bytes <= KEPT_BYTES_MAX &&
                    arena->lent_bytes <= ALL_KEPT_BYTES_MAX;
    *loan = (struct aside){payload->size,
                           {[PLACE_NUMBER] = number,
                            [PLACE_OFFSET] = (uint64_t)(payload->data - arena->bytes),
                            [PLACE_MAY_KEEP] = may_keep}};
    return true;
}

void lender_collect(struct lender *lender, const struct side *side) {
    for (uint32_t number = 0; (number = bits_find(lender->is_out, number, LOAN_COUNT, true)) < LOAN_COUNT;
         number++) {
        if (side != NULL && side->is_lent[number])
            continue;
        struct buffer *buffer = lender->buffers[number];
        bits_assign(lender->is_out, number, 1, false);
        lender->count--;
        lender->bytes -= buffer->capacity;
        buffer->pool->arena->lent_bytes -= buffer->capacity;
        buffer_release(buffer);
    }
}

/* ---- Borrowing ---- */

struct borrower *borrower_create(const struct key *key, bool is_dialler) {
    struct borrower *borrower = calloc(1, sizeof *borrower);
    if (borrower == NULL)
        return NULL;
    commons_init(&borrower->commons, key, is_dialler);
    borrower->references = 1;
    return borrower;
}

void borrower_release(struct borrower *borrower) {
    if (--borrower->references > 0)
        return;
    commons_fini(&borrower->commons);
    free(borrower);
}

/* Or else one batch that a queue keeps would keep the copies of all. A buffer may have been lent twice. */
static void free_copy(const struct borrower *borrower, const struct buffer *buffer) {
    for (const struct borrowed *loan = borrower->loans; loan < borrower->loans + LOAN_COUNT; loan++)
        if (loan->is_held && loan->buffer.data == buffer->data)
            return;
    size_t whole_pages_bytes = buffer->size - buffer->size % (size_t)getpagesize();
    (void)madvise(buffer->data, whole_pages_bytes, MADV_DONTNEED); /* Or else they go with the last. */
}

/* Any thread may be the last holder. */
static void give_back(struct buffer *buffer) {
    struct borrowed *loan = CONTAINER_OF(buffer, struct borrowed, buffer);
    struct borrower *borrower = loan->borrower;
    loan->is_held = false;
    if (borrower->has_copy)
        free_copy(borrower, buffer);
    commons_peer(&borrower->commons)->is_lent[loan - borrower->loans] = false;
    borrower_release(borrower);
}

static struct buffer *copy_out(struct pump *pump, struct buffer *lent) {
    struct buffer *copy = buffer_create(lent->pool, lent->size);
    if (copy != NULL)
        memcpy(copy->data, lent->data, copy->size = lent->size);
    else
        pump_fail(pump, "out of memory");
    pump->gauges.counts[COUNT_COPIED_BYTES] += lent->size;
    buffer_release(lent);
    return copy;
}

/* What was ever read would count as this process's memory too. Whatever is still needed is mapped again. */
static void limit_resident(struct borrower *borrower, uint64_t offset, uint64_t size) {
    uint32_t first = (uint32_t)(offset / MIB), count = (uint32_t)((offset + size - 1) / MIB) - first + 1;
    borrower->touched_count += bits_assign(borrower->is_touched, first, count, true);
    if (borrower->touched_count <= TOUCHED_MIB_MAX)
        return;
    (void)madvise(borrower->commons.peer_arena, ARENA_BYTES, MADV_DONTNEED); /* Or else they stay. */
    memset(borrower->is_touched, 0, sizeof borrower->is_touched);
    borrower->touched_count = bits_assign(borrower->is_touched, first, count, true);
}

struct buffer *borrower_take(struct borrower *borrower, struct pump *pump, const struct aside *loan) {
    uint64_t number = loan->place[PLACE_NUMBER];
    if (number >= LOAN_COUNT || borrower->loans[number].is_held ||
        loan->place[PLACE_OFFSET] > ARENA_BYTES - loan->size) {
        pump_reject(pump, "it lent what it cannot have");
        return NULL;
    }
    limit_resident(borrower, loan->place[PLACE_OFFSET], loan->size);
    struct borrowed *borrowed = &borrower->loans[number];
    borrowed->buffer = (struct buffer){.data = borrower->commons.peer_arena + loan->place[PLACE_OFFSET],
                                       .capacity = loan->size,
                                       .size = loan->size,
                                       .references = 1,
                                       .pool = pump->wire.pool,
                                       .give_back = give_back};
    borrowed->borrower = borrower;
    borrowed->is_held = true;
    borrower->references++;
    return loan->place[PLACE_MAY_KEEP] ? &borrowed->buffer : copy_out(pump, &borrowed->buffer);
}

bool borrower_let_go(struct borrower *borrower) {
    uint8_t *arena = borrower->commons.peer_arena;
    if (borrower->references == 1)
        return true;
    uint8_t *copy =
        mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (copy == MAP_FAILED)
        return false;
    bool is_copied[LOAN_COUNT];
    for (size_t i = 0; i < LOAN_COUNT; i++) {
        const struct buffer *buffer = &borrower->loans[i].buffer;
        is_copied[i] = borrower->loans[i].is_held;
        if (is_copied[i])
            memcpy(copy + (buffer->data - arena), buffer->data, buffer->size);
    }
    if (mremap(copy, ARENA_BYTES, ARENA_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, arena) == MAP_FAILED) {
        ASSERT(munmap(copy, ARENA_BYTES) == 0);
        return false;
    }
    borrower->has_copy = true;
    for (size_t i = 0; i < LOAN_COUNT; i++)
        if (is_copied[i] && !borrower->loans[i].is_held) /* It was given back meanwhile. */
            free_copy(borrower, &borrower->loans[i].buffer);
    return true;
}
