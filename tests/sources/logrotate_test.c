/* The real logrotate, in its usual configurations. */
#include "tests/sources/logs.h"

#define TAIL "type: tail, settle: 200ms, path: logs/app.log"
#define GLOB "type: tail, settle: 200ms, path: 'logs/*.log'"

enum { BATCH = 100 };

static struct member a;
static size_t line_count;
static bool lends_names;

static void tear_down(void) {
    member_free(&a);
}

TestSuite(logrotate, .fini = tear_down);

static void write_batch(void) {
    append("logs/app.log", numbered(line_count, line_count + BATCH));
    line_count += BATCH;
}

/* Under `dateext` each call is another day. */
static void rotate(const char *directives) {
    static unsigned day;
    struct process process;

    put("rotate.conf", scratch_text("%s {\nrotate 9\ndateformat -%%Y%%m%02u\n%s\n}\n",
                                    scratch_path("logs/app.log"), ++day, directives));
    set_mode("rotate.conf", 0644);
    set_mode("logs", 0755);
    cr_assert_eq(process_run(&process,
                             ARGV("/usr/sbin/logrotate", "--force", "--state", scratch_path("rotate.state"),
                                  scratch_path("rotate.conf")),
                             NULL),
                 0, "%s", process.err);
    process_free(&process);
}

/* A part that the glob matches, or whose log cannot be told, lends its lines its own name. */
static void catch_up(void) {
    write_batch();
    await_each_line_once(line_count);
    if (!lends_names)
        await_output("a", "app.log", numbered(0, line_count));
}

static void follow(const char *source, const char *directives) {
    flow_write(source, "lines");
    directory_create(scratch_path("logs/old"));
    site_start(&a, "a");
    catch_up();

    rotate(directives);
    catch_up();
    write_batch();
    rotate(directives);
    catch_up();

    member_freeze(&a);
    write_batch();
    rotate(directives);
    member_thaw(&a);
    catch_up();

    member_kill(&a);
    for (unsigned round = 0; round < 2; round++) {
        write_batch();
        rotate(directives);
    }
    member_restart(&a);
    catch_up();

    rotate(directives);
    catch_up();
    outwait_doubts();
    catch_up();
}

Test(logrotate, create) {
    follow(TAIL, "create");
}

Test(logrotate, nocreate) {
    follow(TAIL, "nocreate");
}

Test(logrotate, compress) {
    follow(TAIL, "create\ncompress");
}

Test(logrotate, delaycompress) {
    follow(GLOB, "create\ncompress\ndelaycompress");
}

Test(logrotate, dateext) {
    follow(TAIL, "create\ndateext");
}

Test(logrotate, dateext_and_zstd_under_a_glob_that_matches_the_parts) {
    lends_names = true;
    follow("type: tail, settle: 200ms, path: 'logs/app.*'",
           "create\ndateext\ncompress\ncompresscmd /usr/bin/zstd\ncompressext .zst");
}

Test(logrotate, olddir) {
    follow(TAIL ", rotated: 'logs/old/*'", "create\nolddir old\ncompress\ndelaycompress");
}

Test(logrotate, olddir_and_compress_under_a_glob) {
    lends_names = true;
    follow("type: tail, settle: 3s, path: 'logs/*.log', rotated: 'logs/old/*'",
           "create\nolddir old\ncompress");
}

Test(logrotate, copytruncate) {
    follow(TAIL, "copytruncate");
}

Test(logrotate, copytruncate_and_compress) {
    follow(GLOB, "copytruncate\ncompress");
}
