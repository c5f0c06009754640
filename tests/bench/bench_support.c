#include "tests/bench/bench_support.h"

#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

enum { WORDS_MAX = 40 };

void bench_start(struct process *bench, const char *const *options) {
    const char *program = FLOWRING_PROGRAM;
    const char *argv[WORDS_MAX] = {program,    "bench", "--seconds",  "0.15",
                                   "--warmup", "0",     "--work-dir", scratch_path("work")};
    size_t count = 0;

    while (argv[count] != NULL)
        count++;
    for (; *options != NULL; options++) {
        cr_assert_lt(count, WORDS_MAX - 1);
        argv[count++] = *options;
    }
    directory_create(scratch_path("work"));
    process_start(bench, argv, NULL);
}

double number(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);

    cr_assert(json_is_number(value), "\"%s\" is not a number", key);
    return json_number_value(value);
}

double share(const json_t *report, size_t index) {
    return number(json_array_get(json_object_get(report, "receivers"), index), "flowfiles");
}

json_t *bench_report(const char *const *options) {
    const char *with_json[WORDS_MAX] = {"--json"};
    struct process bench;
    double shares = 0;

    for (size_t index = 0; options[index] != NULL; index++)
        with_json[index + 1] = options[index];
    bench_start(&bench, with_json);
    cr_assert_eq(process_wait(&bench), 0, "%s", bench.err);
    json_t *report = json_loads(bench.out, 0, NULL);
    cr_assert_not_null(report, "not JSON: %s", bench.out);
    process_free(&bench);

    for (size_t index = 0; index < json_array_size(json_object_get(report, "receivers")); index++)
        shares += share(report, index);
    cr_assert_gt(number(report, "sent"), 0);
    cr_assert_eq(number(report, "received"), number(report, "sent"));
    cr_assert_eq(shares, number(report, "sent"));
    return report;
}

void bench_expect_failure(const char *const *options, int status, const char *text) {
    struct process bench;

    bench_start(&bench, options);
    cr_expect_eq(process_wait(&bench), status, "for \"%s\" it said: %s", text, bench.err);
    cr_expect_not_null(strstr(bench.err, text), "\"%s\" is not in: %s", text, bench.err);
    cr_expect_str_empty(bench.out);
    process_free(&bench);
}

bool work_dir_holds(const char *pattern) {
    glob_t found;
    int result = glob(scratch_path("work/%s", pattern), 0, NULL, &found);

    globfree(&found);
    return result != GLOB_NOMATCH;
}

const char *secret_create(const char *name) {
    const char *path = scratch_path("%s", name);

    file_write_text(path, scratch_text("%s 0123456789abcdef0123456789abcdef\n", name));
    cr_assert_eq(chmod(path, 0600), 0);
    return path;
}

const char *server_start(struct process *server, const char *secret) {
    bench_start(server, ARGV("--serve", "--balance-port", "0", "--secret-file", secret));
    const char *address = process_await_output(server, "127.0.0.1:");
    return scratch_text("%.*s", (int)strcspn(address, "\n"), address);
}

void server_stop(struct process *server) {
    cr_assert_eq(kill(server->pid, SIGTERM), 0);
    cr_expect_eq(process_wait(server), 0, "%s", server->err);
    process_free(server);
}
