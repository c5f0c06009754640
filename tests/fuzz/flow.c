/* The flow file. Reading one starts nothing and touches no file. */
#include "node/program/flow/flow.h"
#include "tests/fuzz/fuzz.h"

bool fuzz_try(struct flowring_slice input) {
    struct failure failure = {""};
    struct flow *flow;

    if (!flow_parse(input, "flow", &flow, &failure)) {
        REQUIRE(strncmp(failure.message, "flow:", strlen("flow:")) == 0);
        return false;
    }
    REQUIRE(!has_failed(&failure));
    for (size_t index = 0; flow_warning(flow, index) != NULL; index++)
        fuzz_touch(flowring_text(flow_warning(flow, index)));
    flow_destroy(flow);
    return true;
}

/* People write these, so there is no encoder. */
void fuzz_make_seeds(void) {
    fuzz_plant(
        flowring_text("queues:\n  a: {strategy: 'hash:host', compress: lz4, max-bytes: 1 GB}\n"
                      "processors:\n"
                      "  - name: t\n    type: tail\n    run-on: all\n    path: /a.log\n"
                      "    rotated: /a.log.*\n    extract: {host: '^(\\S+)'}\n    to: a\n"
                      "  - {name: h, type: listen-http, to: a, port: 81, path: /in, max-body-bytes: 1M}\n"
                      "  - {name: w, type: write, from: a, directory: '/out/${node}', format: jsonl,\n"
                      "     roll-bytes: 1M, roll-interval: 5 min}\n"));
    fuzz_plant(flowring_text(
        "queues: {a: &q {when-down: wait}, b: *q}\n"
        "processors:\n"
        "  - {name: d, type: directory, path: /in, split: lines, settle: 1s, after: delete, to: a}\n"
        "  - {name: g, type: generate, size: 1K, rate: 0.5, count: 9, to: a}\n"
        "  - {name: e, type: exec, from: a, to: b, command: [gzip, -d], timeout: 1s, retries: 1}\n"
        "  - {name: r, type: route, from: e.failed, otherwise: drop,\n"
        "     routes: [{attribute: k, matches: x, to: [b]}]}\n"
        "  - {name: x, type: discard, from: b}\n"));
}
