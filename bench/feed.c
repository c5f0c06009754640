#include "bench/feed.h"

#include "bench/wait.h"
#include "transport/base/error.h"

#include <time.h>

enum { SAMPLES_PER_SECOND = 10000, BYTES_PER_SAMPLE = 128 << 10, SAMPLE_GAP_MAX = 1024 };

bool feed_init(struct feed *feed, const struct trial_plan *plan, size_t thread_index,
               struct flowring_error *error) {
    const struct corpus *corpus = plan->corpus;
    size_t size = (size_t)plan->size_bytes;
    size_t capacity = corpus->size + size + sizeof(struct stamp);

    *feed = (struct feed){
        .bytes = malloc(capacity),
        .offset = corpus->size / (size_t)plan->thread_count * thread_index,
        .step = size % corpus->size,
        .corpus_size = corpus->size,
        .size = size,
        .plan = plan,
        .thread_index = thread_index,
        .seed = {1, (unsigned short)thread_index, 3},
    };
    if (feed->bytes == NULL)
        return FAIL(error, false, "out of memory; use fewer --threads or a smaller --size");
    for (size_t filled = 0; filled < capacity; filled += corpus->size)
        memcpy(feed->bytes + filled, corpus->bytes, MIN(capacity - filled, corpus->size));
    return true;
}

void feed_fini(struct feed *feed) {
    free(feed->bytes);
}

void feed_start(struct feed *feed, uint64_t start_ns, uint64_t end_ns) {
    feed->start_ns = start_ns;
    feed->end_ns = end_ns;
    feed->sent_at_start = feed->sent;
    feed->detour_at = feed->plan->sample_latency ? feed->sent : UINT64_MAX;
}

/* When a flowfile is due at a fixed rate. The threads take turns along one schedule. */
static uint64_t due_ns(const struct feed *feed, uint64_t index) {
    const struct trial_plan *plan = feed->plan;
    uint64_t turn = (index - feed->sent_at_start) * plan->thread_count + feed->thread_index + 1;

    return feed->start_ns + (uint64_t)((double)turn * (double)SECOND_NS / (double)plan->rate);
}

size_t feed_wait(struct feed *feed) {
    size_t count_max = plan_count_in(feed->plan, feed->plan->commit_bytes);
    uint64_t now = monotonic_ns();

    if (now >= feed->end_ns || feed->stopped)
        return 0;
    if (feed->plan->rate == 0)
        return count_max;

    uint64_t first_ns = due_ns(feed, feed->sent);
    for (; now < first_ns; now = monotonic_ns()) {
        if (first_ns > feed->end_ns || feed->stopped)
            return 0;
        /* If it ends early, the loop sleeps again. */
        nanosleep(&(struct timespec){.tv_nsec = (long)MIN(first_ns - now, TICK_NS)}, NULL);
    }
    uint64_t until_ns = MIN(now, feed->end_ns);
    size_t count = 1;
    while (count < count_max && due_ns(feed, feed->sent + count) <= until_ns)
        count++;
    return count;
}

/* Random, since a fixed gap could fall in step with the commits or with the turns of the receivers. */
static uint64_t draw_sample_gap(struct feed *feed) {
    const struct trial_plan *plan = feed->plan;
    uint64_t mean = plan->rate > 0 ? plan->rate / SAMPLES_PER_SECOND : BYTES_PER_SAMPLE / (feed->size + 1);

    mean = MIN(MAX(mean, 1), SAMPLE_GAP_MAX);
    return 1 + (uint64_t)nrand48(feed->seed) % (2 * mean - 1);
}

void feed_detour(struct feed *feed, struct flowring_slice *content) {
    if (feed->stamped != NULL) {
        memcpy(feed->stamped, feed->covered, sizeof feed->covered);
        feed->stamped = NULL;
        /* The first flowfile of a period is always a sample. */
        if (feed->sent > feed->sent_at_start)
            feed->detour_at += draw_sample_gap(feed) - 1;
        if (feed->detour_at > feed->sent)
            return;
    }
    /* Timing from the schedule charges a producer's own delays to the flowfiles that they held up. */
    struct stamp stamp = {STAMP_MARK,
                          htole64(feed->plan->rate > 0 ? due_ns(feed, feed->sent) : monotonic_ns())};
    feed->stamped = feed->bytes + feed->offset;
    memcpy(feed->covered, feed->stamped, sizeof stamp);
    memcpy(feed->stamped, &stamp, sizeof stamp);
    feed->detour_at++;
    content->size = MAX(content->size, sizeof stamp);
}
