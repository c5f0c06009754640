/*
 * What one producer thread sends, and when: consecutive slices of the corpus, in bursts.
 *
 *     while ((count = feed_wait(feed)) > 0) { send feed_next(feed), `count` times; commit; }
 */
#pragma once

#include "bench/plan.h"

#include <endian.h>
#include <stdatomic.h>

/*
 * A flowfile whose latency is sampled starts with this in place of the corpus's bytes, and is lengthened
 * if it is shorter. The others cost the producer a counter and the consumer one comparison.
 */
struct stamp {
    char mark[8];
    uint64_t sent_ns; /* Little-endian. */
};
#define STAMP_MARK "\xf7stamp\xf7"

/* Returns when the content was sent, or 0 if it is not a sample. */
static inline uint64_t stamp_read_ns(struct flowring_slice content) {
    struct stamp stamp;

    if (content.size < sizeof stamp || memcmp(content.data, STAMP_MARK, sizeof stamp.mark) != 0)
        return 0;
    memcpy(&stamp, content.data, sizeof stamp);
    return le64toh(stamp.sent_ns);
}

struct feed {
    unsigned char *bytes; /* A copy of the corpus, continued in a circle for one more slice. */
    size_t offset;
    size_t step;
    size_t corpus_size;
    size_t size;
    uint64_t sent;      /* Since feed_init(). */
    uint64_t detour_at; /* The value of `sent` at which a stamp is next written or removed. */

    const struct trial_plan *plan;
    size_t thread_index;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t sent_at_start;
    unsigned char *stamped; /* Where a stamp now covers `covered`, or NULL. */
    unsigned char covered[sizeof(struct stamp)];
    unsigned short seed[3];
    atomic_bool stopped; /* Any thread may set it. */
};

bool feed_init(struct feed *feed, const struct trial_plan *plan, size_t thread_index,
               struct flowring_error *error);
void feed_fini(struct feed *feed);

/* Begins a period of sending. */
void feed_start(struct feed *feed, uint64_t start_ns, uint64_t end_ns);

/* Waits until flowfiles are due, and returns how many, or 0 when the period is over. */
size_t feed_wait(struct feed *feed);

void feed_detour(struct feed *feed, struct flowring_slice *content);

/* The slice lasts until feed_fini(), but if latency is sampled only until the next call. */
static inline struct flowring_slice feed_next(struct feed *feed) {
    struct flowring_slice content = {feed->bytes + feed->offset, feed->size};

    if (feed->sent == feed->detour_at)
        feed_detour(feed, &content);
    feed->sent++;
    feed->offset += feed->step;
    if (feed->offset >= feed->corpus_size)
        feed->offset -= feed->corpus_size;
    return content;
}
