#include "tests/cluster/ingest.h"

#include <string.h>
#include <sys/stat.h>

TestSuite(rotation, .fini = ingest_stop);

static void change_secret(const char *action) {
    struct process process;
    const char *url = scratch_text("http://127.0.0.1:%u", nodes[0].web_port);

    cr_assert_eq(process_run(&process,
                             ARGV((FLOWRING_PROGRAM), "secret", action, "--secret-file", member_secret_path(),
                                  "--url", url),
                             NULL),
                 0, "%s", process.err);
    process_free(&process);
}

/* Lines go on flowing between nodes that are a step apart. */
static void spread_secret(const char *logged) {
    for (size_t i = 0; i < NODE_COUNT; i++) {
        secret_copy_to(i);
        member_await_log(&nodes[i], logged);
        await_fresh_lines_everywhere();
    }
}

Test(rotation, under_load_loses_nothing_and_shuts_the_old_secret_out_of_zookeeper) {
    const char *old = scratch_path("old-secret");
    change_secret("create");
    file_write_text(old, file_read(member_secret_path(), NULL));
    cr_assert_eq(chmod(old, 0600), 0);
    ingest_start_guarded();

    change_secret("rotate");
    spread_secret("accepts both the old secret and the new");
    change_secret("retire");
    spread_secret("accepts only the secret that it holds");

    /* Its next session has never had the old secret, and another node takes over. */
    struct member *coordinator = await_holder("coordinator");
    member_stop(coordinator);
    member_restart(coordinator);
    await_fresh_lines_everywhere();

    struct member late;
    member_start(
        &late, "late",
        ARGV("--zookeeper", zookeeper.address, "--zookeeper-access", "creator-only", "--secret-file", old));
    member_await_log(&late, "denies access");
    member_free(&late);
    assert_every_line_arrives_once();
}
