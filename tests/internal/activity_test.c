/* What members report of their work, as it travels. */
#include "node/library/cluster/activity.h"
#include "tests/support/scratch.h"

static const char SHARE[] = "\6events\5local\1\2\3\4\5\6\7";

enum { SHARE_BYTES = sizeof SHARE }; /* With its length, and without the NUL. */

static struct activity activity_with(size_t share_count) {
    struct activity activity = {.uptime_ms = 9, .put = {3, 300}, .queue_count = share_count};

    for (size_t index = 0; index < share_count; index++)
        encode_name(&activity.lists[LIST_OF_SHARES], SHARE);
    return activity;
}

Test(activity, keeps_as_many_whole_shares_as_fit) {
    struct activity sent = activity_with(3), heard = {0};
    struct encoder message = {0};
    struct share share;

    for (size_t bytes_max = 0; bytes_max < 4 * (size_t)SHARE_BYTES; bytes_max++) {
        activity_encode(encoder_reset(&message), &sent, bytes_max);
        struct decoder decoder = decoder_of(encoder_slice(&message));
        activity_decode(&decoder, &heard);
        cr_assert(!decoder.failed && heard.queue_count == 3 && heard.put.bytes == 300);
        size_t count = 0;
        for (; activity_share_at(&heard, count, &share); count++)
            cr_assert(strcmp(share.name, "events") == 0 && share.outbound.count == 3 &&
                      share.limit.bytes == 6);
        cr_assert_eq(count, bytes_max / SHARE_BYTES);
    }
    encoder_fini(&message);
    activity_fini(&heard);
    activity_fini(&sent);
}

Test(activity, may_be_missing_from_a_message) {
    struct activity activity = activity_with(1);
    struct decoder ended = {0};

    activity_decode(&ended, &activity);
    cr_expect(!ended.failed && activity.queue_count == 0 && activity.lists[LIST_OF_SHARES].size == 0);
}

Test(activity, is_news_when_work_is_done_and_not_when_time_passes) {
    struct activity activity = activity_with(1);
    const struct activity before = activity;

    activity.uptime_ms++;
    cr_expect(activity_equal(&activity, &before));
    activity.acked.count++;
    cr_expect(!activity_equal(&activity, &before));
    activity_fini(&activity);
}
