#include "bench/interval.h"

#include "transport/base/error.h"

enum { INTERVALS_KEPT_MAX = 100000 };

bool interval_keep(void *list, const struct interval *interval, struct flowring_error *error) {
    interval_list *kept = list;

    if (kept->count < INTERVALS_KEPT_MAX)
        return ARRAY_APPEND(kept, *interval) || FAIL(error, false, "out of memory");
    struct interval *last = ARRAY_LAST(kept);
    last->end_ns = interval->end_ns;
    last->flowfiles += interval->flowfiles;
    last->bytes += interval->bytes;
    last->wire_bytes_sent += interval->wire_bytes_sent;
    last->retransmits += interval->retransmits;
    return true;
}
