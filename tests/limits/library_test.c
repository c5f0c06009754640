/* The limits of the library's calls. */
#include "tests/limits/cap.h"

#include <flowring/flowring.h>

#include <stdio.h>
#include <sys/stat.h>

static struct flowring_node *node;
static struct flowring_queue *queue;
static struct flowring_session *session;
static struct flowring_error error;

static void open_node(void) {
    const struct flowring_setting settings[] = {
        {"id", "node"},           {"data-dir", scratch_path("data")},       {"balance-port", "0"},
        {"durability", "memory"}, {"cluster-dir", scratch_path("cluster")}, {NULL, NULL}};

    cap_for_nodes();
    cr_assert_eq(flowring_open(settings, &node, &error), FLOWRING_OK, "%s", error.message);
    cr_assert_eq(flowring_queue_open(node, "events", NULL, &queue, NULL), FLOWRING_OK);
    cr_assert_eq(flowring_session_create(node, &session, NULL), FLOWRING_OK);
}

static void close_node(void) {
    flowring_session_destroy(session);
    flowring_close(node);
}

TestSuite(library, .init = open_node, .fini = close_node);

static enum flowring_status put(const struct flowring_attribute *attributes, size_t count) {
    return flowring_put(session, queue, attributes, count, flowring_text("content"), PATIENCE_MS);
}

static const struct flowring_flowfile *commit_and_take(void) {
    cr_assert_eq(flowring_commit(session, PATIENCE_MS), FLOWRING_OK);
    cr_assert_eq(flowring_take(session, queue, 1, PATIENCE_MS), FLOWRING_OK);
    return flowring_next(session);
}

Test(library, takes_4096_attributes_of_a_flowfile_and_as_many_common_ones) {
    static struct flowring_attribute attributes[2 * 4096 + 1];
    struct flowring_attribute attribute;
    size_t count = 0;

    for (size_t index = 0; index <= 2 * 4096; index++)
        attributes[index] = (struct flowring_attribute){flowring_text(scratch_text("%zu", index)), {"v", 1}};
    cr_assert_eq(flowring_set_common_attributes(session, attributes, 4097), FLOWRING_TOO_LARGE);
    cr_assert_eq(flowring_set_common_attributes(session, attributes, 4096), FLOWRING_OK);
    cr_assert_eq(put(attributes + 4096, 4096), FLOWRING_OK);
    cr_assert_eq(put(attributes + 4096, 4097), FLOWRING_TOO_LARGE);
    ASSERT_CONTAINS(flowring_session_error(session), "at most 4096 attributes");

    const struct flowring_flowfile *flowfile = commit_and_take();
    for (size_t cursor = 0; flowring_attribute_next(flowfile, &cursor, &attribute);)
        count++;
    cr_assert_eq(count, 2 * 4096 + 1, "with the uuid");
}

Test(library, takes_a_mebibyte_of_attributes_with_their_lengths) {
    const size_t largest = 1024 * 1024 - sizeof "k" - 3;
    struct flowring_attribute attribute = {flowring_text("k"), {repeated("v", largest + 1), largest + 1}};
    struct flowring_slice value;

    cr_assert_eq(put(&attribute, 1), FLOWRING_TOO_LARGE);
    ASSERT_CONTAINS(flowring_session_error(session), "1024 KiB");
    attribute.value.size = SIZE_MAX;
    cr_assert_eq(put(&attribute, 1), FLOWRING_TOO_LARGE);
    attribute.value.size = largest;
    cr_assert_eq(put(&attribute, 1), FLOWRING_OK);
    cr_assert(flowring_attribute_find(commit_and_take(), "k", &value) && value.size == largest);
}

Test(library, opens_4096_queues) {
    enum flowring_status status = FLOWRING_OK;
    size_t count = 0;

    while (status == FLOWRING_OK && ++count < 5000)
        status = flowring_queue_open(node, scratch_text("%zu", count), NULL, &queue, &error);
    cr_assert(status == FLOWRING_TOO_LARGE && count == 4096, "%d after %zu", status, count);
    ASSERT_CONTAINS(error.message, "at most 4096 queues");
}

/* Commits one key after another, and returns how many fitted. */
static size_t fill_state(struct flowring_slice value, size_t keys_per_commit) {
    enum flowring_status status = FLOWRING_OK;
    size_t count = 0;
    char key[32];

    for (; status == FLOWRING_OK && count < 100000; count += keys_per_commit) {
        for (size_t index = count; status == FLOWRING_OK && index < count + keys_per_commit; index++) {
            snprintf(key, sizeof key, "%zu", index);
            status = flowring_state_set(session, FLOWRING_LOCAL_STATE, key, value);
        }
        if (status == FLOWRING_OK)
            status = flowring_commit(session, PATIENCE_MS);
    }
    cr_assert_eq(status, FLOWRING_TOO_LARGE);
    ASSERT_CONTAINS(flowring_session_error(session), "512 MiB");
    return count - keys_per_commit;
}

Test(library, holds_65536_keys_of_state) {
    cr_assert_eq(fill_state(flowring_text("v"), 256), 65536);
}

Test(library, holds_512_mebibytes_of_state_with_its_keys_and_a_removed_value_frees_its_room) {
    struct flowring_slice value = flowring_text(repeated("v", FLOWRING_STATE_BYTES_MAX));

    cap_for_full_state();
    cr_assert_eq(fill_state(value, 1), 1023);
    flowring_rollback(session);
    cr_assert_eq(flowring_state_set(session, FLOWRING_LOCAL_STATE, "0", (struct flowring_slice){0}),
                 FLOWRING_OK);
    cr_assert_eq(flowring_commit(session, PATIENCE_MS), FLOWRING_OK);
    cr_assert_eq(flowring_state_set(session, FLOWRING_LOCAL_STATE, "another", value), FLOWRING_OK);
    cr_assert_eq(flowring_commit(session, PATIENCE_MS), FLOWRING_OK);
}

static enum flowring_status use_secret_of(size_t size) {
    char token[FLOWRING_TOKEN_SIZE];

    file_write_text(scratch_path("secret"), repeated("s", size));
    cr_assert_eq(chmod(scratch_path("secret"), 0600), 0);
    return flowring_secret_token(scratch_path("secret"), token, &error);
}

Test(library, takes_a_secret_of_16_to_4096_bytes) {
    cr_assert(use_secret_of(16) == FLOWRING_OK && use_secret_of(4096) == FLOWRING_OK);
    cr_assert(use_secret_of(15) == FLOWRING_INVALID && use_secret_of(4097) == FLOWRING_INVALID);
    ASSERT_CONTAINS(error.message, "4096");
}
