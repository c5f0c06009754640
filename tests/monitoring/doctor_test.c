#include "tests/admin/cluster.h"
#include "tests/node/node_support.h"
#include "tests/support/seccomp.h"
#include "tests/support/zookeeper.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

TestSuite(doctor, .init = home_isolate, .fini = cluster_free);

/* Runs flowring from a shell, between those words. */
static struct printed run_after(const char *before, const char *words, int status) {
    const char *script = scratch_text("%s \"$0\" %s", before, words);
    struct process process;

    process_start(&process, ARGV("/bin/sh", "-c", script, (FLOWRING_PROGRAM)),
                  &(struct process_options){.directory = scratch_dir()});
    return finish(&process, status);
}

#define FREE_PORTS "--balance-port 0 --web-port 0 "

/* Expects that exit status, and a finding that begins with "VERDICT CHECK" and holds `text`. */
static void expect_finding(const char *before, const char *options, int status, const char *finding,
                           const char *text) {
    const char *printed =
        run_after(before, scratch_text("doctor --json " FREE_PORTS "%s", options), status).out;
    json_t *report = json_loads(printed, 0, NULL);
    const json_t *findings = json_object_get(report, "findings");
    bool is_found = false;

    for (size_t index = 0; index < json_array_size(findings); index++) {
        const char *verdict, *check, *message;
        cr_assert_eq(json_unpack(json_array_get(findings, index), "{ss ss ss}", "verdict", &verdict, "check",
                                 &check, "message", &message),
                     0);
        cr_expect(strcmp(verdict, "ok") == 0 || strstr(message, "; ") != NULL, "no remedy in: %s", message);
        is_found |=
            strcmp(scratch_text("%s %s", verdict, check), finding) == 0 && strstr(message, text) != NULL;
    }
    json_decref(report);
    expect_field(printed, "ok", status == 0 ? "true" : "false");
    cr_expect(is_found, "no %s with \"%s\" in:\n%s", finding, text, printed);
}

/* A failure is the doctor's word that a node would stop, so a real one has to. */
static void expect_failure(const char *before, const char *options, const char *check, const char *text) {
    expect_finding(before, options, 1, scratch_text("failure %s", check), text);
    run_after(before, scratch_text("node " FREE_PORTS "%s", options), 1);
}

Test(doctor, a_first_run_passes_and_leaves_nothing_behind) {
    struct stat before, after;

    cr_assert_eq(stat(scratch_dir(), &before), 0);
    const char *printed = run_after("", "doctor " FREE_PORTS, 0).out;
    cr_assert_eq(stat(scratch_dir(), &after), 0);
    cr_expect_eq(entry_count(scratch_dir()), 0);
    cr_expect_arr_eq(&before.st_mtim, &after.st_mtim, sizeof after.st_mtim);
    expect_text(printed, "ok       data-dir         ./flowring-data can be created\n");
    expect_text(printed, "\nA node can run with these settings");
}

Test(doctor, forbidden_io_uring_is_a_failure_only_if_it_is_insisted_on) {
    expect_finding("", "--io uring", 0, "ok kernel", "io_uring");
    cr_assert(forbid_io_uring());
    expect_finding("", "", 0, "warning kernel", "seccomp");
    expect_finding("", "--io epoll", 0, "ok kernel", "epoll");
    expect_failure("", "--io uring", "kernel", "seccomp");
}

Test(doctor, low_limits_are_named_with_the_way_to_raise_them) {
    expect_finding("ulimit -l 2048;", "", 0, "ok lockable-memory", "2.00 MiB");
    expect_finding("ulimit -l 2048;", "--zero-copy", 0, "warning lockable-memory", "ulimit -l");
    expect_finding("ulimit -l 64;", "", 0, "warning lockable-memory", "64.0 KiB");
    expect_finding("ulimit -n 1024;", "", 0, "ok descriptors", "1,024");
    expect_finding("ulimit -n 256;", "", 0, "warning descriptors", "ulimit -n");
    expect_failure("ulimit -n 19;", "--io uring", "descriptors", "ulimit -n");
    expect_failure("ulimit -n 19;", "--io epoll", "descriptors", "ulimit -n");
}

Test(doctor, a_link_that_cannot_be_had_is_a_failure_only_if_it_is_named) {
    expect_finding("", "", 0, "ok links", "can share memory");
    expect_finding("ulimit -f 20000;", "--durability memory", 0, "warning links", "would fall back to TCP");
    expect_failure("ulimit -f 20000;", "--durability memory --link shm", "links", "ulimit -f");
    expect_failure("", "--link rdma", "links", "set tls to off");
}

Test(doctor, a_disk_is_judged_by_its_room_and_by_whether_it_is_one) {
    const char *disk = small_disk_create("disk", 20 << 20);

    expect_failure("", "--data-dir disk/data", "disk-space", "--segment-bytes");
    tree_remove(path_join(disk, "data"));
    expect_finding("", "--data-dir disk/data --segment-bytes 1M", 0, "warning disk-space", "20.0 MiB");
    expect_finding("", "--data-dir disk/data --durability memory", 0, "ok data-dir", "can be created");
    small_disk_resize(disk, UINT64_C(3) << 30);
    expect_finding("", "--data-dir disk/data", 0, "ok disk-space", "3.00 GiB");
    expect_finding("", "--data-dir disk/data", 0, "warning sync-time", "in memory");
}

Test(doctor, a_buddy_needs_room_for_a_mirror_too) {
    const char *disk = small_disk_create("disk", 20 << 20);

    expect_finding("", "--data-dir disk/data --copies 2 --segment-bytes 4M", 0, "warning mirror-space",
                   "a buddy needs over 32.0 MiB");
    small_disk_resize(disk, UINT64_C(3) << 30);
    expect_finding("", "--data-dir disk/data --copies 2", 0, "warning mirror-space", "as well as");
    cr_expect_null(strstr(run_after("", "doctor --data-dir disk/data " FREE_PORTS, 0).out, "mirror"));
    small_disk_resize(disk, UINT64_C(6) << 30);
    expect_finding("", "--data-dir disk/data --copies 2", 0, "ok mirror-space", "there is room");
}

Test(doctor, settings_that_rule_out_a_second_copy_are_a_failure) {
    expect_finding("", "--copies 2 --min-copies 2", 0, "ok copies", "after 5min");
    expect_finding("", "--copies 2 --takeover-after never", 0, "ok copies", "only when an operator asks");
    expect_failure("", "--copies 2 --durability memory", "copies", "--copies 1");
    expect_failure("", "--min-copies 2", "copies", "--copies 2");
}

#define BUDDY "--data-dir data-a --secret-file secret "

Test(doctor, mirrors_and_a_journal_that_was_set_aside_are_pointed_out) {
    cluster_start(2, MIRRORED("1000"));
    await_whole_copies();
    expect_finding("", BUDDY "--copies 2", 0, "ok mirrors", "data-a/mirrors/b is the mirror of b");
    member_kill(&b);
    member_kill(&a);
    expect_finding("", BUDDY, 0, "warning mirrors", "nobody's buddy");
    expect_finding("", "--data-dir data-a/mirrors/b", 0, "warning mirrors", "not a node's own");
    cr_assert_eq(rename(scratch_path("data-a/mirrors/b/mirror"), scratch_path("data-a/mirrors/b/partial")),
                 0);
    expect_finding("", BUDDY "--copies 2", 0, "warning mirrors", "a partial mirror of b");
    expect_failure("", "--id b --data-dir data-a/mirrors/b", "mirrors", "a partial mirror of b");
    cr_assert_eq(rename(b.data_dir, scratch_path("data-a/set-aside")), 0);
    expect_finding("", BUDDY, 0, "warning set-aside", "delete it");
}

/* A sanitizer's search for leaks cannot run under a tracer. */
#define WITH_SYNCS(change)                                                          \
    "ASAN_OPTIONS=detect_leaks=0 strace -o /dev/null -e trace=fdatasync,statfs -e " \
    "inject=statfs:poke_exit=@arg2=00000000 -e inject=fdatasync:" change

/* strace also blanks the filesystem's type, in case the tests run on a tmpfs. */
Test(doctor, slow_and_failing_syncs_are_warned_of) {
    expect_finding(WITH_SYNCS("delay_enter=20ms"), "", 0, "warning sync-time", "faster disk");
    expect_finding(WITH_SYNCS("error=EIO"), "", 0, "warning sync-time", "Input/output error");
    expect_finding(WITH_SYNCS("retval=0"), "", 0, "ok sync-time", "a sync takes");
}

Test(doctor, a_place_that_cannot_be_a_directory_is_a_failure) {
    put("file", "");
    expect_failure("", "--data-dir file/data", "data-dir", "Not a directory");
    expect_failure("", "--cluster-dir file", "cluster-dir", "--cluster-dir");
}

Test(doctor, a_secret_must_be_private_and_off_loopback_must_exist) {
    expect_finding("", "--secret-file secret", 0, "ok secret", "will create");
    expect_finding("", "--secret-file secret --host 0.0.0.0 --cluster-dir cluster", 1, "failure secret",
                   "flowring secret create");
    run(0, ARGV("secret", "create", "--secret-file", "secret"));
    expect_finding("", "--secret-file secret", 0, "ok secret", "only its owner");
    cr_assert_eq(chmod(scratch_path("secret"), 0640), 0);
    expect_failure("", "--secret-file secret", "secret", "chmod 600 secret");
}

Test(doctor, a_certificate_needs_its_key) {
    const char *making =
        "openssl req -x509 -newkey ed25519 -noenc -subj /CN=localhost -out certificate -keyout key &&";

    expect_finding(making, "--certificate certificate --private-key key", 0, "ok certificate",
                   "can be loaded");
    expect_failure("", "--certificate certificate", "certificate", "key");
}

Test(doctor, a_taken_port_is_a_failure_unless_the_node_itself_runs) {
    const char *taken = scratch_text("%u", port_occupy());
    unsigned free_port = port_reserve();

    expect_failure("", scratch_text("--balance-port %s --cluster-port 0", taken), "ports", "balance-port");
    expect_failure("", scratch_text("--cluster-port %s", taken), "ports", "cluster-port");
    expect_failure("", scratch_text("--web-port %s", taken), "ports", "web-port");
    expect_finding("", scratch_text("--web-port %u --cluster-port %u", free_port, free_port), 1,
                   "failure ports", "both want");
    expect_finding("", scratch_text("--web-port %u", free_port), 0, "ok ports",
                   scratch_text(":%u", free_port));

    cluster_start(1, NULL);
    size_t file_count = entry_count(a.data_dir);
    expect_finding(
        "",
        scratch_text(
            "--data-dir data-a --secret-file secret --web-port %u --balance-port %u --cluster-port %u",
            a.web_port, a.balance_port, a.cluster_port),
        0, "ok ports", "while the node runs");
    cr_expect_eq(entry_count(a.data_dir), file_count);
    cr_expect(member_sees(&a, "a", "connected"));
}

Test(doctor, it_reads_the_files_that_a_node_would) {
    put("conf/flowring.properties", "flow = flow.yaml\n");
    put("conf/flow.yaml", IDLE_FLOW);
    expect_finding("", "--conf conf", 0, "ok flow", "conf/flow.yaml");
    put("conf/flow.yaml", "queus: {}\n");
    expect_failure("", "--conf conf", "flow", "conf/flow.yaml:1");
    put("conf/flowring.properties", "flw = flow.yaml\n");
    expect_text(field(run(1, ARGV("doctor", "--json", "--conf", "conf")).out, "error"), "did you mean flow?");
    run(2, ARGV("doctor", "--offload"));
}

Test(doctor, zookeeper_is_a_failure_only_if_no_server_serves) {
    const char *absent = scratch_text("127.0.0.1:%u", port_reserve());
    struct zookeeper zookeeper;

    expect_finding("", scratch_text("--zookeeper %s", absent), 1, "failure zookeeper", "--zookeeper");
    cluster_start(1, NULL);
    expect_finding("", scratch_text("--zookeeper 127.0.0.1:%u", a.web_port), 1, "warning zookeeper",
                   "does not answer like");
    zookeeper_start(&zookeeper, 1);
    expect_finding("", scratch_text("--zookeeper %s", zookeeper.address), 0, "ok zookeeper",
                   zookeeper.address);
    expect_finding("", scratch_text("--zookeeper '%s , %s'", zookeeper.address, absent), 0,
                   "warning zookeeper", absent);
    zookeeper_stop(&zookeeper);
}

Test(doctor, an_embedded_zookeeper_needs_java) {
    const char *options =
        scratch_text("--zookeeper embedded --zookeeper-servers 127.0.0.1:%u", port_reserve());

    expect_finding("", options, 0, "ok zookeeper", "java");
    expect_failure("JAVA_HOME= PATH=/absent", options, "zookeeper", "default-jre-headless");
}
