/* A buddy on a real filesystem that is too small. */
#include "tests/copies/pairs.h"

#define DISK_BYTES (8 * MIB)
#define SEGMENT_BYTES (256 * KIB)

static const char *disk;
static struct node *owner;

TestSuite(full_buddy, .fini = cluster_stop);

static void start_pair(void) {
    use_copies();
    every_node_has("segment-bytes", "256K");
    every_queue_has("strategy", "local");
    disk = small_disk_create("disk", DISK_BYTES);
    owner = start_local("owner", NULL);
    start_local("small", SETTINGS({"data-dir", path_join(disk, "data")}));
    await_copy_on(owner, "small");
    cluster_form();
}

static bool is_tight(void) {
    return small_disk_used_bytes(disk) > DISK_BYTES - 8 * SEGMENT_BYTES;
}

/* Returns how many were committed before a put was refused for the buddy's sake. */
static uint32_t fill(void) {
    for (uint32_t count = 0;; count++) {
        enum flowring_status status;
        cr_assert_lt(count, DISK_BYTES / (32 * KIB), "the owner was never held back");
        EVENTUALLY((status = put_number(owner->session, owner->queue, count, 32 * KIB, 100)) == FLOWRING_OK ||
                   is_tight());
        if (status != FLOWRING_OK) {
            ANSWERS(FLOWRING_FULL, status);
            return count;
        }
        commit(owner->session);
    }
}

static void lose_owners_disk(void) {
    node_stop(owner);
    tree_remove(owner->data_dir);
    node_start(owner);
}

Test(full_buddy, pushes_back_with_a_whole_copy_until_consumers_make_room) {
    start_pair();
    uint32_t count = fill();
    cr_assert_gt(count * 32 * KIB, DISK_BYTES / 2, "less than half of the disk was used");
    cr_assert_eq(node_status(owner).copy_state, FLOWRING_COPY_WHOLE);

    lose_owners_disk();
    consume_until(count);
    produce(owner, (struct load){.first = count, .count = 64, .content_bytes = 32 * KIB, .per_commit = 1});
    assert_exactly_once(count + 64);
}

Test(full_buddy, hands_the_copy_to_a_member_that_has_room) {
    start_pair();
    uint32_t count = fill();
    start_local("large", NULL);
    produce(owner, (struct load){.first = count, .count = 300, .content_bytes = 32 * KIB, .per_commit = 10});
    await_copy_on(owner, "large");
    EVENTUALLY(!path_exists(path_join(disk, "data/mirrors/owner")));

    lose_owners_disk();
    consume_until(count + 300);
    assert_exactly_once(count + 300);
}

Test(full_buddy, is_given_up_aloud_when_another_program_takes_its_room_and_filled_again_later) {
    start_pair();
    small_disk_resize(disk, small_disk_used_bytes(disk));
    produce(owner, (struct load){.count = 100, .content_bytes = 32 * KIB, .per_commit = 10});
    await_bulletin(owner, "No space left");
    cr_assert_neq(node_status(owner).copy_state, FLOWRING_COPY_WHOLE);

    small_disk_resize(disk, 4 * DISK_BYTES);
    await_copy_on(owner, "small");
    lose_owners_disk();
    consume_until(100);
    assert_exactly_once(100);
}
