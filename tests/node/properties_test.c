/* flowring.properties, and the syntax that it shares with NiFi's files. */
#include "tests/node/node_support.h"

static const char *id_from(const char *text) {
    put("conf/flowring.properties", text);
    return value_of(config_print(NULL), "id");
}

static const char *refusal_of(const char *text) {
    put("conf/flowring.properties", text);
    return config_refusal();
}

Test(properties, every_spelling_of_a_line_gives_the_same_value) {
    static const char *const spellings[] = {
        "id=abc",
        "id = abc  \r\n",
        "\xef\xbb\xbfid=abc\n",
        "\r\r\t ID : abc\r",
        "id abc\n",
        "id=abc // this node\n",
        "id=abc\t# this node\n",
        "id=\"abc\"\n",
        "id='abc' // 'quoted'\n",
        "id=\"abc // this node\"\n",
        "\xa0id\xa0= abc\n",
        "id=\u00a0abc\u00a0\n",
        "id=a\\\r\n    b\\\n\tc\n",
        "i\\d=\\u0061b\\c\n",
        "# id=x \\\nid=abc\n! id=y\n// id=z\n",
        "id=\nid=abc\nid=abc\n",
        "id=abc\\",
    };
    for (size_t index = 0; index < sizeof spellings / sizeof *spellings; index++)
        cr_assert_str_eq(id_from(spellings[index]), "abc", "spelling %zu", index);
}

Test(properties, other_alphabets_arrive_as_utf8) {
    cr_assert_str_eq(id_from("id=caf\xe9\n"), "café");
    cr_assert_str_eq(id_from("id=café\n"), "café");
    cr_assert_str_eq(id_from("id=caf\\u00E9-\\ud83d\\ude00\n"), "café-😀");
    cr_assert_str_eq(id_from("id=a#b\\\\\n"), "a#b\\");
}

Test(properties, a_value_may_begin_like_a_remark) {
    put("conf/flowring.properties", "data-dir = //srv//data // remark\nid=#1\nhost= // none\n");
    struct outcome printed = config_print(NULL);

    cr_assert_str_eq(value_of(printed, "data-dir"), "//srv//data");
    cr_assert_str_eq(value_of(printed, "id"), "#1");
    cr_assert_str_eq(origin_of(printed, "host"), "default");
}

Test(properties, a_malformed_file_is_refused_with_its_line) {
    ASSERT_CONTAINS(refusal_of("\nid=a\\u12\n"), "conf/flowring.properties:2: \\u needs four");
    ASSERT_CONTAINS(refusal_of("id=a\\\nb\nweb-prot=1\n"),
                    ":3: there is no setting \"web-prot\"; did you mean web-port?");
    ASSERT_CONTAINS(refusal_of("balance-port=many\n"), ":1: balance-port: \"many\" is not a whole number");
    ASSERT_CONTAINS(refusal_of("web-port=70000\n"), ":1: web-port must be at most");
    ASSERT_CONTAINS(refusal_of("id=a\nid=b\n"), ":2: id has another value on line 1");
    ASSERT_CONTAINS(refusal_of("id=a web-port=1\n"), ":1: several settings have run together");
    ASSERT_CONTAINS(refusal_of("offload=true\n"), "there is no setting \"offload\"");
    file_write(scratch_path("conf/flowring.properties"), "\xff\xfei\0d\0=\0a\0", 10);
    ASSERT_CONTAINS(config_refusal(), "save it as UTF-8");
}

Test(properties, a_directory_without_settings_is_refused) {
    ASSERT_CONTAINS(config_refusal(), "cannot read conf");
    directory_create(scratch_path("conf"));
    ASSERT_CONTAINS(config_refusal(), "holds neither flowring.properties nor nifi.properties");
}

Test(properties, flags_beat_flowring_properties_which_beats_nifis_files) {
    put("conf/nifi.properties",
        "nifi.web.http.port=1\nnifi.cluster.load.balance.port=1\nnifi.cluster.node.protocol.port=1\n");
    put("conf/flowring.properties", "web-port=2\nbalance-port=2\n");
    struct outcome printed = config_print(ARGV("--web-port", "3"));

    cr_assert_str_eq(value_of(printed, "web-port"), "3");
    cr_assert_str_eq(origin_of(printed, "web-port"), "command line");
    cr_assert_str_eq(value_of(printed, "balance-port"), "2");
    cr_assert_str_eq(origin_of(printed, "balance-port"), "conf/flowring.properties:2");
    cr_assert_str_eq(origin_of(printed, "cluster-port"), "conf/nifi.properties:3");
    cr_assert_str_eq(origin_of(printed, "heartbeat-misses"), "default");
}

Test(properties, a_provider_given_as_a_flag_displaces_the_files) {
    put("conf/flowring.properties", "zookeeper=zk.example\n");
    cr_assert_str_empty(value_of(config_print(ARGV("--cluster-dir", "here")), "zookeeper"));
    put("conf/flowring.properties", "cluster-dir=/there\n");
    cr_assert_str_empty(value_of(config_print(ARGV("--zookeeper", "zk.example")), "cluster-dir"));
}

Test(properties, what_is_printed_reads_back_the_same) {
    struct outcome first =
        node_run(ARGV("--print-config", "--id", "a", "--data-dir", "/var/my data", "--send-only"));

    put("conf/flowring.properties", first.out);
    struct outcome second = config_print(NULL);
    cr_assert_str_eq(value_of(second, "data-dir"), "/var/my data");
    cr_assert_str_eq(value_of(second, "send-only"), "true");
    cr_assert_str_empty(value_of(second, "zookeeper"));
}

Test(properties, a_node_runs_from_a_file_whose_paths_start_beside_it) {
    struct member a;

    filling_flow("conf/flow.yaml", 7, "local");
    put("conf/flowring.properties", "flow = flow.yaml\ncluster-dir = meeting\n");
    member_start(&a, "a", ARGV("--conf", "conf"));
    EVENTUALLY(queued_on(&a, "a") == 7);
    cr_assert(path_exists(scratch_path("conf/meeting")));
    member_free(&a);
}
