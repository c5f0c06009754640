#include "tests/library/traffic.h"

#include <sys/stat.h>

TestSuite(settings, .fini = cluster_stop);
TestSuite(opening, .fini = cluster_stop);

struct spelling {
    const char *text;
    uint64_t value;
};

typedef enum flowring_status parser(const char *text, uint64_t *value, struct flowring_error *error);

static void assert_parses(parser *parse, const struct spelling *spellings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t value = 1;
        cr_expect_eq(parse(spellings[i].text, &value, NULL), FLOWRING_OK, "\"%s\"", spellings[i].text);
        cr_expect_eq(value, spellings[i].value, "\"%s\"", spellings[i].text);
    }
}

static void assert_rejects(parser *parse, const char *const *texts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t value;
        struct flowring_error error;
        cr_assert_lt(parse(texts[i], &value, &error), 0, "\"%s\"", texts[i]);
        assert_mentions(error.message, texts[i]);
    }
}

Test(settings, sizes_take_the_usual_spellings) {
    const struct spelling sizes[] = {
        {"0", 0},
        {"4096", 4096},
        {"10 B", 10},
        {"64K", 64 * KIB},
        {"64kb", 64 * KIB},
        {"1 MiB", MIB},
        {"100 MB", 100 * MIB},
        {"1.5 GB", 1536 * MIB},
        {"2TB", 2ULL << 40},
    };
    assert_parses(flowring_parse_size, sizes, COUNT_OF(sizes));
}

Test(settings, what_is_not_a_size_is_quoted_in_the_refusal) {
    const char *texts[] = {"",    "K",   "-1",   "1 parsec", "1.2.3M",       "5 MB extra",
                           "nan", "inf", "0x10", "1e3",      "99999999999T", "18446744073709551616"};
    assert_rejects(flowring_parse_size, texts, COUNT_OF(texts));
}

Test(settings, durations_take_the_usual_spellings) {
    const uint64_t ms = 1000000;
    const struct spelling durations[] = {
        {"0s", 0},
        {"7 ns", 7},
        {"500ms", 500 * ms},
        {"100 millis", 100 * ms},
        {"0.1s", 100 * ms},
        {"5 sec", 5000 * ms},
        {"30 SECONDS", 30000 * ms},
        {"1.5 min", 90000 * ms},
        {"5 mins", 300000 * ms},
        {"2 hours", 7200000 * ms},
        {"1 day", 86400000 * ms},
    };
    assert_parses(flowring_parse_duration, durations, COUNT_OF(durations));
}

Test(settings, what_is_not_a_duration_is_quoted_in_the_refusal) {
    const char *texts[] = {"", "5", "ms", "-1s", "1 fortnight", "5 sec later", "nan s", "999999999 days"};
    assert_rejects(flowring_parse_duration, texts, COUNT_OF(texts));
}

static void assert_each_is_named_in_its_refusal(enum flowring_option_scope scope,
                                                const struct flowring_setting *wrong) {
    for (; wrong->name; wrong++) {
        struct flowring_error error;
        cr_assert_lt(flowring_settings_check(scope, SETTINGS(*wrong), &error), 0, "%s: %s", wrong->name,
                     wrong->value);
        assert_mentions(error.message, wrong->name);
    }
}

Test(settings, a_wrong_node_setting_is_named) {
    assert_each_is_named_in_its_refusal(
        FLOWRING_NODE_OPTIONS,
        SETTINGS({"durabilty", "sync"}, {"strategy", "local"}, {"durability", "safe"}, {"durability", NULL},
                 {"id", ""}, {"id", "../escape"}, {"id", scratch_text("%0256d", 0)}, {"data-dir", ""},
                 {"send-only", "perhaps"}, {"balance-port", "65536"}, {"balance-port", "-1"},
                 {"links-per-peer", "0"}, {"link-timeout", "30"}, {"segment-bytes", "63K"}, {"tls", "1.2"},
                 {"io", "select"}, {"io-threads", "0"}, {"io-threads", "many"}, {"cipher-library", "fast"},
                 {"cpus", "many"}, {"min-nodes", "two"}));
}

Test(settings, the_number_of_io_threads_may_be_left_to_the_node_in_any_letter_case) {
    MUST(flowring_settings_check(FLOWRING_NODE_OPTIONS,
                                 SETTINGS({"io-threads", " Auto "}, {"io-threads", "64"}), NULL));
}

Test(settings, a_wrong_queue_setting_is_named) {
    assert_each_is_named_in_its_refusal(
        FLOWRING_QUEUE_OPTIONS,
        SETTINGS({"id", "node"}, {"strategy", "random"}, {"strategy", "hash"}, {"strategy", "hash:"},
                 {"strategy", "local:key"}, {"compress", "zip"}, {"max-bytes", "lots"}, {"max-bytes", "0"},
                 {"max-count", "-5"}, {"when-down", "panic"}, {"in-doubt-timeout", "soon"}));
}

Test(settings, a_wrong_choice_is_told_the_right_ones) {
    struct flowring_error error;
    ANSWERS(FLOWRING_INVALID,
            flowring_settings_check(FLOWRING_NODE_OPTIONS, SETTINGS({"durability", "safe"}), &error));
    assert_mentions(error.message, "buffered");
    ANSWERS(FLOWRING_INVALID,
            flowring_settings_check(FLOWRING_QUEUE_OPTIONS, SETTINGS({"strategy", "random"}), &error));
    assert_mentions(error.message, "round-robin");
}

Test(settings, every_option_has_help_and_accepts_its_own_preset) {
    for (enum flowring_option_scope scope = FLOWRING_NODE_OPTIONS; scope <= FLOWRING_QUEUE_OPTIONS; scope++) {
        MUST(flowring_settings_check(scope, NULL, NULL));
        cr_assert_not_null(flowring_option_at(scope, 0));
        const struct flowring_option *option;
        for (size_t i = 0; (option = flowring_option_at(scope, i)); i++) {
            cr_assert(*option->help && *option->group, "%s", option->name);
            if (option->preset)
                MUST(flowring_settings_check(scope, SETTINGS({option->name, option->preset}), NULL));
        }
    }
}

Test(settings, the_last_of_a_name_wins) {
    struct node *node = start_alone(NULL);
    struct flowring_queue *queue =
        node_queue(node, "small", SETTINGS({"max-count", "1"}, {"max-count", "3"}));
    cr_assert_eq(produce_until_full(node, (struct load){.count = 9, .per_commit = 1, .queue = queue}), 3);
}

Test(settings, a_refused_reopening_leaves_the_queue_as_it_was) {
    every_queue_has("max-count", "2");
    struct node *node = start_alone(NULL);
    struct flowring_queue *queue;
    ANSWERS(FLOWRING_INVALID,
            flowring_queue_open(node->handle, "events", SETTINGS({"max-count", "5"}, {"compress", "zip"}),
                                &queue, NULL));
    cr_assert_eq(produce_until_full(node, (struct load){.count = 9, .per_commit = 1}), 2);
}

static void assert_open_fails(struct node *node, enum flowring_status expected, const char *mention) {
    struct flowring_error error = {""};
    enum flowring_status status = node_try_open(node, &error);
    CHECK(status == expected, "opening answered \"%s\": %s", flowring_status_name(status), error.message);
    assert_mentions(error.message, mention);
}

Test(opening, a_wrong_setting_is_refused_before_anything_is_made) {
    assert_open_fails(node_define("node", LOCAL, SETTINGS({"durability", "safe"})), FLOWRING_INVALID, "safe");
    cr_assert_eq(entry_count(scratch_dir()), 0);
}

Test(opening, a_data_directory_serves_one_node_at_a_time) {
    struct node *first = start_alone(NULL);
    struct node *second = node_define(first->id, ALONE, NULL);
    assert_open_fails(second, FLOWRING_IN_USE, first->data_dir);

    commit_words(first, "handed over");
    node_stop(first);
    node_start(second);
    assert_queue_holds(second, second->queue, "handed over");
}

Test(opening, an_id_serves_one_member_at_a_time) {
    start_local("twin", NULL);
    assert_open_fails(node_define("twin", LOCAL, SETTINGS({"data-dir", scratch_path("other")})),
                      FLOWRING_IN_USE, "twin");
}

Test(opening, a_port_in_use_is_named) {
    const char *port = scratch_text("%u", node_status(start_local("first", NULL)).balance_port);
    assert_open_fails(node_define("second", LOCAL, SETTINGS({"balance-port", port})), FLOWRING_IN_USE, port);
}

Test(opening, a_data_directory_that_cannot_be_made_is_named) {
    file_write_text(scratch_path("file"), "");
    struct node *node = node_define("node", ALONE, SETTINGS({"data-dir", scratch_path("file/data")}));
    assert_open_fails(node, FLOWRING_SYSTEM, scratch_path("file"));
}

Test(opening, a_secret_is_made_private_and_must_stay_so) {
    struct node *node = start_hosted("node", NULL);
    node_stop(node);
    struct stat status;
    cr_assert_eq(stat(scratch_path("secret"), &status), 0);
    cr_assert_eq(status.st_mode & 0777, 0600);

    cr_assert_eq(chmod(scratch_path("secret"), 0644), 0);
    assert_open_fails(node, FLOWRING_INVALID, "600");
}

Test(opening, an_empty_secret_is_refused) {
    file_write_text(scratch_path("secret"), "");
    cr_assert_eq(chmod(scratch_path("secret"), 0600), 0);
    assert_open_fails(node_define("node", HOSTED, NULL), FLOWRING_INVALID, scratch_path("secret"));
}

Test(opening, a_hosted_node_must_be_given_a_secret) {
    struct flowring_node *node;
    struct flowring_error error;
    ANSWERS(FLOWRING_INVALID,
            flowring_open_hosted(SETTINGS({"data-dir", scratch_path("node")}, {"balance-port", "0"}), NULL,
                                 &node, &error));
    assert_mentions(error.message, "secret-file");
}

Test(opening, stored_flowfiles_are_not_lost_to_a_start_in_memory_mode) {
    struct node *node = start_alone(NULL);
    commit_words(node, "stored");
    node_stop(node);

    node_set(node, "durability", "memory");
    if (node_try_open(node, NULL) == FLOWRING_OK)
        node_stop(node);
    node_set(node, "durability", "sync");
    node_start(node);
    assert_queue_holds(node, node->queue, "stored");
}
