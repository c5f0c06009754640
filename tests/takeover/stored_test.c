/*
 * What a cluster with two copies stored, as tests/release/store-mirrors tells it, opened by today's program.
 */
#include "tests/release/fixture.h"
#include "tests/takeover/pairs.h"

enum { STORED_LINES = 90 };

TestSuite(a_cluster_stored_in_format_2, .fini = pairs_end);

Test(a_cluster_stored_in_format_2, takes_its_lost_primary_over_from_the_mirror_and_its_source_goes_on) {
    isolate_network();
    log_lines(STORED_LINES);
    const char *log = file_read(scratch_path("app.log"), NULL);
    copy_fixture(RELEASE_DIR "/format-2");
    cr_assert_str_eq(file_read(scratch_path("app.log"), NULL), log);
    cr_assert(!path_exists(scratch_path("data-a")) && count_files("data-[bc]/mirrors/a/mirror") == 1);

    zookeeper_start(&zookeeper, 1);
    const char *const *options = ARGV(BRISK, "--zookeeper", zookeeper.address, "--takeover-after", SOON);
    member_start(&b, "b", options);
    member_start(&c, "c", options);
    await_takeover(&b, &(struct member){.id = "a"});
    EVENTUALLY(queued_on(&b, "b") + queued_on(&b, "c") == STORED_LINES);
    apply_flow(&b, WHOLE_FLOW);
    assert_each_line_once_and_unmarked();
}
