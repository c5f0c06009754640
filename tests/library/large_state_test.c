/* State of many large values, such as a source's record of a great many files. */
#include "tests/library/traffic.h"

TestSuite(large_state, .fini = cluster_stop);

enum { PAGE_BYTES = 256 * 1024 };

static struct flowring_slice get_page(struct node *node, unsigned number) {
    struct flowring_slice value;
    MUST(flowring_state_get(node->session, FLOWRING_CLUSTER_STATE, scratch_text("page-%u", number), &value,
                            PATIENCE_MS));
    return value;
}

static void set_page(struct node *node, unsigned number) {
    static char page[PAGE_BYTES];
    get_page(node, number);
    memset(page, (int)number, sizeof page);
    MUST(flowring_state_set(node->session, FLOWRING_CLUSTER_STATE, scratch_text("page-%u", number),
                            (struct flowring_slice){page, sizeof page}));
    commit(node->session);
}

Test(large_state, is_told_to_a_new_member_in_full) {
    enum { PAGE_COUNT = 96 };
    struct node *first = start_local("first", NULL);
    await_leader(FLOWRING_PRIMARY);
    for (unsigned number = 0; number < PAGE_COUNT; number++)
        set_page(first, number);

    struct node *second = start_local("second", NULL);
    EVENTUALLY(node_counter(second, "journal_bytes_written") > PAGE_COUNT * PAGE_BYTES);
    node_restart(second);
    node_stop(first);
    await_leader(FLOWRING_PRIMARY);
    for (unsigned number = 0; number < PAGE_COUNT; number++) {
        struct flowring_slice page = get_page(second, number);
        cr_assert_eq(page.size, PAGE_BYTES);
        cr_assert_eq(((const uint8_t *)page.data)[PAGE_BYTES - 1], number);
    }
}

Test(large_state, keeps_a_journal_that_is_in_proportion_to_it_however_small_the_segments) {
    struct node *node = start_alone(SETTINGS({"segment-bytes", "64K"}, {"durability", "buffered"}));
    for (int count = 0; count < 300; count++) {
        set_page(node, 0);
        cr_assert_lt(bytes_under(node->data_dir), 128 * PAGE_BYTES);
    }
}
