/* Packages through `directory`, `write` and `journal export`. */
#include "tests/packages/sample.h"

#include <stdio.h>
#include <sys/stat.h>

#define OUTPUT "out/flowfiles.flowfile"
#define READ(keys) \
    "- {name: read, type: directory, path: in, split: flowfile-v3, settle: 50ms, to: q" keys "}\n"
#define STORE "- {name: store, type: write, from: q, directory: out, format: flowfile-v3}\n"
#define FLOW(queue, processors) "queues: {q: {" queue "}}\nprocessors:\n" processors

static struct encoder sent;

static void clean_up(void) {
    member_free(&a);
    encoder_fini(&sent);
}

TestSuite(files, .fini = clean_up);

static void drop_in(const char *name, struct flowring_slice package) {
    file_write(scratch_path("in/.new"), package.data, package.size);
    cr_assert_eq(rename(scratch_path("in/.new"), scratch_path("in/%s", name)), 0);
}

static void drop_in_recordings(void) {
    for (const char *const *name = RECORDINGS; *name != NULL; name++) {
        struct flowring_slice package = recording(*name);
        drop_in(*name, package);
        encode_raw(&sent, package.data, package.size);
    }
}

static size_t output_size(void) {
    struct stat status;
    return stat(scratch_path(OUTPUT), &status) == 0 ? (size_t)status.st_size : 0;
}

static void expect_output_as_sent(void) {
    EVENTUALLY(output_size() >= sent.size);
    await_drained(&a);
    member_stop(&a);
    expect_bytes(read_slice(scratch_path(OUTPUT)), encoder_slice(&sent));
}

Test(files, recorded_packages_are_written_back_byte_for_byte) {
    drop_in_recordings();
    start_node(&a, "a", FLOW("", READ("") STORE));
    expect_output_as_sent();
}

Test(files, recorded_packages_and_large_content_are_exported_byte_for_byte) {
    drop_in_recordings();
    size_t recorded_size = sent.size;
    append_record(&sent, 1, (3 << 20) + 1);
    drop_in("zoom", (struct flowring_slice){sent.data + recorded_size, sent.size - recorded_size});
    start_node(&a, "a", FLOW("", READ("")));
    EVENTUALLY(queued_on(&a, "a") == 10);
    member_stop(&a);
    expect_bytes(export_package(&a), encoder_slice(&sent));
}

Test(files, a_package_larger_than_its_queue_comes_once_across_kills) {
    static const size_t sizes[] = {0, 100, 70000, (1 << 20) - 1, 3, 1 << 20, 5000, (1 << 20) + 1, 2500000};

    for (unsigned number = 0; number < 45; number++)
        append_record(&sent, number, sizes[number % (sizeof sizes / sizeof *sizes)]);
    drop_in("large", encoder_slice(&sent));
    start_node(&a, "a", FLOW("max-bytes: 1M", READ(", after: delete")));
    EVENTUALLY(queued_on(&a, "a") > 0);
    member_kill(&a);
    cr_assert(path_exists(scratch_path("in/large")));
    member_restart(&a);
    EVENTUALLY(member_sees(&a, "a", "connected"));
    apply_flow(&a, FLOW("max-bytes: 1M", READ(", after: delete") STORE));
    EVENTUALLY(output_size() > sent.size / 3);
    member_kill(&a);
    member_restart(&a);
    EVENTUALLY(!path_exists(scratch_path("in/large")));
    expect_output_as_sent();
}

Test(files, a_package_that_is_broken_off_is_reported_and_kept_until_it_is_whole) {
    for (const char *const *name = RECORDINGS; *name != NULL; name++)
        drop_in(*name, (struct flowring_slice){recording(*name).data, recording(*name).size / 2});
    drop_in("text", flowring_text("no package"));
    drop_in("void", flowring_text(""));
    start_node(&a, "a", FLOW("", READ(", after: delete") STORE));
    member_await_log(&a, "in/one is no whole FlowFile v3 package: the flowfile at byte 0 is cut short");
    member_await_log(&a, "in/several is no whole");
    member_await_log(&a, "does not begin with NiFiFF3");
    member_await_log(&a, "in/void is no whole");
    cr_assert_eq(entry_count(scratch_path("in")), 7);

    for (const char *const *name = RECORDINGS; *name != NULL; name++) {
        drop_in(*name, recording(*name));
        encode_raw(&sent, recording(*name).data, recording(*name).size);
        EVENTUALLY(!path_exists(scratch_path("in/%s", *name)));
    }
    expect_output_as_sent();
    cr_assert_eq(entry_count(scratch_path("in")), 2);
}

Test(files, a_kept_package_that_is_completed_comes_once) {
    struct flowring_slice package = recording("several");

    drop_in("several", (struct flowring_slice){package.data, package.size - 1});
    start_node(&a, "a", FLOW("", READ("") STORE));
    member_await_log(&a, "is cut short");
    drop_in("several", package);
    encode_raw(&sent, package.data, package.size);
    expect_output_as_sent();
}

Test(files, a_pattern_sees_the_content_and_wins_over_the_package) {
    static const char package[] = "NiFiFF3\0\1\0\4host\0\3old\0\0\0\0\0\0\0\10new line";

    drop_in("bare", (struct flowring_slice){package, sizeof package - 1});
    start_node(&a, "a", FLOW("", READ(", extract: {host: '^(\\S+)'}")));
    EVENTUALLY(queued_on(&a, "a") == 1);
    member_stop(&a);
    json_t *found = unpack(export_package(&a), SIZE_MAX, NULL);
    json_t *attributes = json_object_get(json_array_get(found, 0), "attributes");
    cr_expect_eq(json_object_del(attributes, "uuid"), 0);
    expect_flowfiles(json_incref(attributes),
                     json_pack("{ss ss ss}", "host", "new", "filename", "bare", "path", "./"));
    json_decref(found);
}

Test(files, nothing_is_appended_to_a_package_that_ends_in_half_a_flowfile) {
    struct flowring_slice package = recording("one");

    file_write(scratch_path(OUTPUT), package.data, package.size - 1);
    drop_in("one", package);
    start_node(&a, "a", FLOW("", READ("") STORE));
    member_await_log(&a, "is cut short; move it away");
    cr_assert_eq(output_size(), package.size - 1);

    file_write(scratch_path("whole"), package.data, package.size);
    cr_assert_eq(rename(scratch_path("whole"), scratch_path(OUTPUT)), 0);
    encode_raw(&sent, package.data, package.size);
    encode_raw(&sent, package.data, package.size);
    expect_output_as_sent();
}
