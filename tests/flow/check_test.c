#include "tests/flow/flow_support.h"

#include <string.h>

#define HEAD "queues:\n  events:\nprocessors:\n"
#define STEP(keys) HEAD "  - {name: p, " keys "}\n"
#define LOCAL_TAIL \
    "queues:\n  events: {strategy: Local}\nprocessors:\n  - {name: p, type: tail, path: l, to: events"

static int check(struct process *process, const char *flow) {
    home_isolate();
    file_write_text(scratch_path("f.yaml"), flow);
    return process_run(process, ARGV((FLOWRING_PROGRAM), "flow", "check", "f.yaml"),
                       &(struct process_options){.directory = scratch_dir()});
}

static void expect(const char *flow, int status, int line, const char *words) {
    struct process process;

    cr_expect_eq(check(&process, flow), status, "%.300s\n%s", flow, process.err);
    cr_expect(strstr(process.err, scratch_text("f.yaml:%d: ", line)) != NULL &&
                  strstr(process.err, words) != NULL,
              "wanted line %d and \"%s\", got: %s", line, words, process.err);
    process_free(&process);
}

static void expect_refusal(const char *flow, int line, const char *words) {
    expect(flow, 1, line, words);
}

static void expect_clean(const char *flow) {
    struct process process;

    cr_expect_eq(check(&process, flow), 0, "%s\n%s", flow, process.err);
    cr_expect_null(strstr(process.err, "f.yaml:"), "%s", process.err);
    process_free(&process);
}

static const char *repeat(const char *text, size_t count) {
    size_t size = strlen(text);
    char *all = scratch_text("%*s", (int)(size * count), "");

    for (size_t index = 0; index < count; index++)
        memcpy(all + index * size, text, size);
    return all;
}

Test(check, every_type_and_key_is_accepted) {
    expect_clean("queues:\n"
                 "  a: {strategy: \"hash:host\", compress: auto, max-bytes: 1 GB, max-count: 5,\n"
                 "      when-down: reroute, in-doubt-timeout: never}\n"
                 "  b: {}\n  c:\n  unconsumed:\n"
                 "processors:\n"
                 "  - {name: 1, type: tail, path: /l, rotated: /l.*, extract: {host: '^(\\S+)'}, to: a}\n"
                 "  - {name: 2, type: directory, path: /d, split: lines, settle: 0s, after: delete, to: a}\n"
                 "  - {name: 3, type: generate, size: 1K, rate: 0.5/s, count: 3, to: unconsumed}\n"
                 "  - {name: 4, type: exec, command: [sh, -c, 'echo ${HOME}'], from: a, to: b, feed: files}\n"
                 "  - {name: 5, type: exec, command: [date], every: 5 min, timeout: 1s, to: c}\n"
                 "  - {name: 6, type: write, from: b, directory: '/o/${node}', roll-bytes: 1M}\n"
                 "  - {name: 7, type: discard, from: c, run-on: all}\n");
    expect_clean("processors: []\n");
}

Test(check, a_file_is_read_as_people_type_it) {
    expect_clean("\xef\xbb\xbf---\r\n# note\r\nQueues:  \r\n\r\n  events: {Strategy: Round-Robin}\r\n"
                 "PROCESSORS:\r\n- Name: p\r\n  Type: Write  \r\n  From: events\r\n  Directory: out\r\n"
                 "  Format: JSONL # note\r\n---\r\n");
    expect_clean("queues:\n  a: &same {max-count: 5}\n  b: *same\n");
}

Test(check, a_misspelling_gets_a_suggestion) {
    expect_refusal("queus:\n", 1, "did you mean \"queues\"");
    expect_refusal("queues:\n  a:\n    stratgy: local\n", 3, "did you mean \"strategy\"");
    expect_refusal("queues:\n  a:\n    strategy: node:to\n", 3, "only for the library");
    expect_refusal("queues:\n  a:\n    consume: false\n", 3, "consume");
    expect_refusal(STEP("type: tial"), 4, "did you mean \"tail\"");
    expect_refusal(STEP("typ: tail"), 4, "did you mean \"type\"");
    expect_refusal(STEP("type: discard, from: events,\n     run_on: all"), 5, "did you mean \"run-on\"");
    expect_refusal(STEP("type: discard, from: evnets"), 4, "did you mean \"events\"");
    expect_refusal(STEP("type: discard, from: other"), 4, "add \"other: {}\" under queues");
    expect_refusal(STEP("type: discard, from: events, path: x"), 4, "use name, type, run-on or from");
    expect_refusal(STEP("type: listen_http"), 4, "did you mean \"listen-http\"");
    expect_refusal(STEP("type: write, from: events, directory: o, format: avro"), 4, "or flowfile-v3");
}

Test(check, a_listener_needs_a_port_of_its_own_and_a_plain_path) {
    expect_refusal(STEP("type: listen-http, to: events"), 4, "has no \"port\"");
    expect_refusal(STEP("type: listen-http, to: events, port: 0"), 4, "more than 0");
    expect_refusal(STEP("type: listen-http, to: events, port: 65536"), 4, "above 65535");
    expect_refusal(STEP("type: listen-http, to: events, port: 81, path: 'http://a/b'"), 4, "path alone");
    expect_refusal(STEP("type: listen-http, to: events, port: 81") "  - {name: q, type: listen-http, to: "
                                                                   "events, port: 81}\n",
                   5, "already listens on this port");
}

Test(check, a_command_cannot_be_split_into_packages) {
    expect_refusal(STEP("type: exec, command: [cat], from: events, split: flowfile-v3"), 4,
                   "only a directory");
}

Test(check, whatever_is_given_twice_is_refused) {
    expect_refusal("queues:\n  a:\n  a:\n", 3, "already defined on line 2");
    expect_refusal("queues:\nQueues:\n", 2, "already given on line 1");
    expect_refusal(STEP("type: discard, from: events,\n     from: events"), 5, "already given on line 4");
    expect_refusal(STEP("type: discard, from: events") "  - {name: p, type: generate, to: events}\n", 5,
                   "already used on line 4");
    expect_refusal(STEP("type: tail, path: l, to: events, extract: {a: x, a: y}"), 4,
                   "already has a pattern");
    expect_refusal(STEP("type: write, from: events, directory: /o/x") "  - {name: q, type: write, from: "
                                                                      "events, directory: /o//./x/}\n",
                   5, "already writes to this directory");
    expect_refusal("queues:\n---\nprocessors:\n", 3, "second YAML document");
}

Test(check, what_is_missing_is_named) {
    expect_refusal("# nothing\n", 1, "the flow is empty");
    expect_refusal(STEP("from: events"), 4, "no \"type\"");
    expect_refusal(HEAD "  - {type: discard, from: events}\n", 4, "no \"name\"");
    expect_refusal(STEP("type: tail, to: events"), 4, "no \"path\"");
    expect_refusal(STEP("type: tail, to: events, path: ~"), 4, "has no value");
    expect_refusal(STEP("type: route, from: events, routes: []"), 4, "no \"otherwise\"");
    expect_refusal(STEP("type: route, from: events, otherwise: drop, routes: [{to: drop}]"), 4,
                   "no \"matches\"");
    expect_refusal(STEP("type: exec, command: [date]"), 4, "neither");
    expect_refusal(STEP("type: exec, command: [], from: events"), 4, "names no program");
}

Test(check, a_bad_value_is_refused_with_its_line) {
    expect_refusal("queues:\n  a:\n    max-bytes: lots\n", 3, "max-bytes");
    expect_refusal(STEP("type: generate, to: events, size: 5 apples"), 4, "size: ");
    expect_refusal(STEP("type: generate, to: events, count: '1,000'"), 4, "whole number");
    expect_refusal(STEP("type: generate, to: events, count: 99999999999999999999"), 4, "too large");
    expect_refusal(STEP("type: generate, to: events, rate: nan"), 4, "flowfiles a second");
    expect_refusal(STEP("type: tail, path: l, to: events,\n     extract: {host: '(a'}"), 5, "parenthesis");
    expect_refusal(STEP("type: tail, path: '/${host}', to: events"), 4, "the only one is ${node}");
    expect_refusal(STEP("type: tail, path: ~/l, to: events"), 4, "write the path in full");
    expect_refusal(STEP("type: tail, path: \"a\\0b\", to: events"), 4, "NUL");
    expect_refusal(STEP("type: write, from: events, directory: o, roll-interval: 5"), 4, "roll-interval: ");
    expect_refusal(STEP("type: write, from: events, directory: o, roll-bytes: 0"), 4, "more than 0");
    expect_refusal(STEP("type: exec, command: gzip -d, from: events"), 4, "must be a list");
    expect_refusal("queues: [a]\n", 1, "keys with values");
}

Test(check, keys_that_contradict_each_other_are_refused) {
    expect_refusal(STEP("type: write, from: events, directory: o, format: files, roll-bytes: 1M"), 4,
                   "none rolls");
    expect_refusal(STEP("type: exec, command: [cat], from: events, to: events"), 4, "its own output");
    expect_refusal(STEP("type: exec, command: [cat], from: events, every: 1s"), 4, "remove every");
    expect_refusal(STEP("type: exec, command: [date], to: events, every: 1s, run-on: all"), 4,
                   "only on the primary");
}

Test(check, broken_yaml_is_refused_with_its_line) {
    expect_refusal("queues:\n\ta:\n", 2, "not tabs");
    expect_refusal("queues:\n  a:\n  caf\xe9 b:\n", 3, "UTF-8");
    expect_refusal("```yaml\nqueues: {}\n```\n", 1, "remove the ``` lines");
    expect_refusal("queues:\n  a: *nowhere\n", 2, "anchor");
    expect_refusal("queues:\n  a: &a {}\n  b: {<<: *a}\n", 3, "write the keys out");
    expect_refusal("queues: &loop\n  a: *loop\n", 2, "unknown key");
}

Test(check, a_no_break_space_is_named_and_never_becomes_part_of_a_path) {
    expect_refusal("queues:\n  a:\n    strategy:\u00a0local\n    max-count: 5\n", 3, "no-break space");
    expect_refusal("queues:\n  a: {}\n\u00a0\n  b: {}\n", 4, "line 3 holds a no-break space");
    expect_refusal("queues:\n\u00a0\u00a0events:\n", 2, "no-break space");
    expect_refusal(STEP("type: write, from: events, directory: out\u00a0"), 4, "no-break space");
    expect_clean("# a\u00a0note\n" STEP("type: write, from: events, directory: 'o\u00a0t'"));
}

Test(check, size_nesting_and_aliases_are_limited) {
    expect_refusal(scratch_text("queues: %s", repeat("[", 500000)), 1, "nested more than");
    expect_refusal(scratch_text("queues: [&a x%s]", repeat(", *a", 1000)), 1, "anchors and aliases");
    expect_refusal(scratch_text("processors: [x%s]", repeat(", x", 256)), 1, "keep it to 256");
    expect_refusal(scratch_text(STEP("type: exec, from: events, command: [&a %s%s]"), repeat("x", 1000),
                                repeat(", *a", 200)),
                   4, "128 KiB");
    expect_refusal(scratch_text("queues:\n  %s:\n", repeat("q", 101)), 2, "1 to 100 bytes");
}

Test(check, a_flow_that_is_probably_not_meant_gets_a_warning) {
    expect(LOCAL_TAIL "}\n", 0, 4, "one node does all the work");
    expect_clean(LOCAL_TAIL ", run-on: all}\n");
    expect(STEP("type: discard, from: events, run-on: primary"), 0, 4, "waits there");
    expect(STEP("type: tail, path: '/${node}', to: events"), 0, 4, "differs by node");
    expect(STEP("type: discard, from: events") "  - {name: q, type: discard, from: events}\n", 0, 5,
           "only one of them");
}

#define HASHED(key, keys) \
    "queues:\n  events:\n    strategy: hash:" key "\nprocessors:\n  - {name: p, to: events, " keys "}\n"
#define TAIL_HOST "type: tail, path: l, extract: {host: '^\\S+'}"
#define WRITE_TO(directory) STEP("type: write, from: events, directory: " directory)
#define RUN(command) STEP("type: exec, from: events, command: " command)

Test(check, a_hash_key_that_nearly_matches_an_attribute_is_refused) {
    expect_refusal(HASHED("Host", TAIL_HOST), 3, "did you mean \"host\"?");
    expect_refusal(HASHED("hots", TAIL_HOST), 3, "did you mean \"host\"?");
    expect_refusal(HASHED("host", "type: tail, path: l, extract: {HOST: x}"), 3, "did you mean \"HOST\"?");
    expect_refusal(HASHED("file_name", "type: directory, path: d"), 3, "did you mean \"filename\"?");
    expect_refusal(HASHED("UUID", "type: generate"), 3, "did you mean \"uuid\"?");
    expect_refusal(HASHED("${host}", TAIL_HOST), 3, "the attribute's name alone");
    expect_refusal(HASHED("\u201chost\u201d", TAIL_HOST), 3, "a curly quote");
}

Test(check, a_hash_key_that_a_processor_does_not_set_gets_a_warning) {
    expect(HASHED("user", TAIL_HOST), 0, 3, "set it with extract");
    expect(HASHED("hostname", TAIL_HOST), 0, 3, "did you mean \"host\"?");
    expect(HASHED("host", TAIL_HOST) "  - {name: q, type: tail, path: m, to: events, extract: {Host: x}}\n",
           0, 3, "which \"q\" does not set");
    expect(HASHED("Host", TAIL_HOST) "  - {name: q, type: listen-http, port: 81, to: events}\n", 0, 3,
           "did you mean \"host\"?");
    expect("queues:\n  a:\n  b: {strategy: 'hash:host'}\nprocessors:\n  - {name: p, to: a, " TAIL_HOST "}\n"
           "  - {name: q, type: exec, command: [cat], from: a, to: b}\n",
           0, 3, "passes on only if all the lines of a run share it");
}

Test(check, a_hash_key_that_can_arrive_is_accepted) {
    expect_clean(HASHED("host", TAIL_HOST));
    expect_clean(HASHED("path", TAIL_HOST));
    expect_clean(HASHED("uuid", "type: generate"));
    expect_clean(HASHED("Host", "type: listen-http, port: 81"));
    expect_clean(HASHED("Host", "type: directory, path: d, split: flowfile-v3"));
    expect_clean("queues:\n  for-the-library: {strategy: ' Hash : HOST '}\n");
}

Test(check, curly_quotes_are_refused_unless_they_may_be_data) {
    expect_refusal(WRITE_TO("\u201c/srv/out\u201d"), 4, "a curly quote");
    expect_refusal(WRITE_TO("\u2018/srv/out'"), 4, "a curly quote");
    expect_refusal("queues:\n  \u201ea\u201c:\n", 2, "a curly quote");
    expect_refusal("queues:\n  a: {strategy: \u201chash:host\u201d}\n", 2, "a curly quote");
    expect_refusal(STEP("type: \u2018tail\u2019"), 4, "a curly quote");
    expect_refusal(STEP("type: tail, path: l, to: events, extract: {a: \u2018^(\\S+)\u2019}"), 4,
                   "a curly quote");
    expect_refusal(RUN("[sh, -c, \u2018wc -l\u2019]"), 4, "a curly quote");
    expect_refusal(WRITE_TO("\"/srv/out\u201d"), 5, "line 4 holds a curly quote");
    expect(STEP("type: tail, path: l, to: events, extract: {a: \u201c(.*)\u201d}"), 0, 4, "a curly quote");
    expect(RUN("[sh, -c, 'grep \u201ca b\u201d']"), 0, 4, "a curly quote");
    expect_clean(STEP("type: tail, path: /Ann\u2019s/l, to: events, extract: {a: '\u201c(.*)\u201d'}"));
    expect_clean("# \u201cnote\u201d \u2013 x\n" WRITE_TO("'\u201cout\u201d'"));
}

Test(check, other_characters_that_pass_for_plain_ones_are_named) {
    expect_refusal(WRITE_TO("/srv/\u200bout"), 4, "a zero-width space");
    expect_refusal(WRITE_TO("out\u3000"), 4, "a full-width space");
    expect_refusal("queues:\n\u2003\u2003events:\n", 2, "an em space");
    expect_refusal(HEAD "  \u2013 name: p\n    type: discard\n", 5, "line 4 holds an en dash");
    expect_refusal(HEAD "  \u2022 name: p\n", 4, "a bullet");
    expect_refusal("queues:\n  a:\n    strategy\uff1alocal\n", 3, "a full-width colon");
    expect_refusal("queues:\n  a:\n    strategy\uff1alocal\n    max-count: 5\n", 4,
                   "line 3 holds a full-width colon");
    expect(RUN("[gzip, \u2013d]"), 0, 4, "an en dash");
    expect_clean(WRITE_TO("/srv/2024\u20132025/a\u3000b"));
}

Test(check, a_variable_that_is_not_replaced_is_refused_in_a_path) {
    for (const char *const *typed =
             ARGV("$node", "$NODE", "${Node}", "${ node }", "{node}", "{{ node }}", "$(node)", "%NODE%",
                  "<node>", "${hostname}", "$HOSTNAME", "${node}/$HOME");
         *typed != NULL; typed++)
        expect_refusal(scratch_text(WRITE_TO("'/o/%s/x'"), *typed), 4, "${node}");
    expect_refusal(WRITE_TO("~ann/out"), 4, "write the path in full");
    expect_refusal(RUN("[~/load.sh]"), 4, "write the path in full");
    expect_refusal(RUN("['${JAVA_HOME}/bin/java']"), 4, "is not replaced");
    expect(WRITE_TO("/o/$RECYCLE.BIN"), 0, 4, "is not replaced");
    expect_clean(WRITE_TO("'/c$/100%/{a}/~x/${node}'"));
}

Test(check, a_variable_that_a_command_may_know_gets_a_warning) {
    expect(RUN("[sh, -c, 'cat > $node.log']"), 0, 4, "left to the script");
    expect(RUN("[./load, --id, $node]"), 0, 4, "as it is written");
    expect(RUN("[./load, ~/db]"), 0, 4, "write the path in full");
    expect_clean(RUN("[sh, -ec, 'node=$(hostname); cat > ~/$node.$FLOWRING_NODE.${node}']"));
    expect_clean(RUN("[awk, '{print $1, $NF}']"));
}

Test(check, a_tab_in_the_indent_is_named) {
    expect_refusal("queues:\n\ta:\n", 2, "indented with a tab");
    expect_refusal(HEAD "  - name: p\n  \ttype: discard\n", 5, "indented with a tab");
    expect_refusal(HEAD "  -\tname: p\n", 4, "indented with a tab");
    expect_clean("queues:\n  a:\t{max-count: 5,\n\tmax-bytes: 1M}\t# note\n");
}

Test(check, keys_that_choose_or_move_files_must_mean_what_they_say) {
    static const char *const cases[][2] = {
        {"type: directory, path: in, after: move", "add move-to"},
        {"type: directory, path: in, move-to: done", "needs after: move"},
        {"type: directory, path: in, after: move, move-to: ./in/", "the same as path"},
        {"type: directory, path: in, split: names, after: delete", "use after: keep"},
        {"type: directory, path: in, include: []", "no file would be read"},
        {"type: directory, path: in, exclude: /in/old", "neither a name nor a path below"},
        {"type: directory, path: in, exclude: '*.a, *.b'", "several globs"},
        {"type: directory, path: in, exclude: ['*.{a,b}']", "several globs"},
        {"type: directory, path: in, include: ['**/*.a']", "any depth"},
        {"type: tail, path: 'logs/**/*.log'", "for each level"},
        {"type: tail, path: log, split: files", "type: directory"},
    };

    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++)
        expect_refusal(scratch_text(STEP("%s, to: events"), cases[index][0]), 4, cases[index][1]);
}

#define TWO_STEPS(first, second)                                                                             \
    "queues:\n  a:\n  b:\n  c: {strategy: 'hash:host'}\nprocessors:\n"                                       \
    "  - {name: p, to: a, " TAIL_HOST "}\n  - {name: q, from: a, " first "}\n  - {name: r, from: b, " second \
    "}\n"
#define CAT "type: exec, command: [cat]"
#define SORT(attribute, to) \
    "type: route, otherwise: drop, routes: [{attribute: " attribute ", matches: x, to: " to "}]"

Test(check, a_key_is_followed_through_routes_and_commands) {
    expect_clean(TWO_STEPS(SORT("host", "b"), CAT ", feed: files, to: c"));
    expect_clean(TWO_STEPS(CAT ", to: b", CAT ", extract: {host: x}, feed: files, to: c"));
    expect(TWO_STEPS(CAT ", to: b", SORT("filename", "c")), 0, 4, "which \"q\" passes on only if");
    expect(TWO_STEPS(CAT ", to: b", SORT("host", "drop")), 0, 8, "never take that route");
    expect_refusal(TWO_STEPS(SORT("Host", "b"), "type: discard"), 7, "did you mean \"host\"?");
}

Test(check, a_cycle_is_refused_even_through_a_failure_queue) {
    expect_refusal(TWO_STEPS(CAT ", to: b", SORT("filename", "[c, a]")), 8, "leads back to it");
    expect_refusal(TWO_STEPS(CAT ", failure: b", CAT ", to: a"), 8, "leads back to it");
    expect_refusal(STEP(CAT ", from: events, failure: events"), 4, "leads back to it");
}

Test(check, queues_are_checked_wherever_they_are_named) {
    expect_clean(
        STEP(CAT ", from: events, retries: Forever") "  - {name: q, type: discard, from: p.failed}\n");
    expect_refusal(STEP(CAT ", from: events, failure: rejects"), 4, "\"rejects\" is not defined");
    expect_refusal(STEP(CAT ", from: events, retries: -1"), 4, "nor forever");
    expect_refusal(STEP(CAT ", to: events, retries: 1"), 4, "nothing to feed");
    expect_refusal(STEP("type: generate, to: [events, evnets]"), 4, "did you mean \"events\"?");
    expect_refusal(STEP("type: generate, to: [events, events]"), 4, "in this list twice");
    expect_refusal(STEP("type: generate, to: 'events, more'"), 4, "for several, write [events, more]");
    expect_refusal(STEP("from: events, " SORT("x", "dorp")), 4, "did you mean \"drop\"?");
    expect_refusal(STEP("from: events, " SORT("x", "[drop]")), 4, "stands alone");
    expect_refusal(STEP("type: generate, to: []"), 4, "names no queue");
    expect_refusal("queues: {a: {}, drop: {}}\nprocessors:\n  - {name: p, from: a, " SORT("x", "drop") "}\n",
                   3, "there is also a queue \"drop\"");
}
