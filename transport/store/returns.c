/* How often each flowfile of a parcel has been given back. Neighbours mostly agree, so it is kept in runs. */
#include "transport/store/internal.h"

/* How many runs begin at or before the index. */
static size_t runs_through(const struct parcel *parcel, uint32_t index) {
    size_t low = 0;
    for (size_t high = parcel->returns.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (parcel->returns.items[middle].first <= index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint32_t count_before(const struct parcel *parcel, size_t position) {
    return position > 0 ? parcel->returns.items[position - 1].return_count : 0;
}

uint32_t claim_return_count(struct claim claim) {
    return count_before(claim.parcel, runs_through(claim.parcel, claim.first));
}

uint32_t parcel_run_end(const struct parcel *parcel, uint32_t index) {
    size_t next = runs_through(parcel, index);
    return next < parcel->returns.count ? parcel->returns.items[next].first : parcel->count;
}

/* Has a run begin at the index, and returns its position. There must be room for one more. */
static size_t cut(struct parcel *parcel, uint32_t index) {
    struct return_run *runs = parcel->returns.items;
    size_t position = runs_through(parcel, index);
    if (position > 0 && runs[position - 1].first == index)
        return position - 1;
    memmove(runs + position + 1, runs + position, (parcel->returns.count++ - position) * sizeof *runs);
    runs[position] = (struct return_run){index, count_before(parcel, position)};
    return position;
}

static void join_if_alike(struct parcel *parcel, size_t position) {
    struct return_run *run = &parcel->returns.items[position];
    if (run->return_count == count_before(parcel, position))
        memmove(run, run + 1, (--parcel->returns.count - position) * sizeof *run);
}

/* Giving back cannot fail, so without memory this return goes uncounted. */
void claim_count_return(struct claim claim) {
    struct parcel *parcel = claim.parcel;
    if (!ARRAY_RESERVE(&parcel->returns, parcel->returns.count + 2))
        return;
    size_t first = cut(parcel, claim.first);
    size_t end = cut(parcel, claim.first + claim.count);
    for (struct return_run *run = parcel->returns.items + first; run < parcel->returns.items + end; run++)
        run->return_count += run->return_count < UINT32_MAX - 1;
    join_if_alike(parcel, end);
    join_if_alike(parcel, first);
}
