/* What a node reads from the election provider: the roster, a source's ledger and a role's leader. */
#include "node/library/election/election.h"
#include "node/library/cluster/roster.h"
#include "node/library/source/ledger.h"
#include "tests/fuzz/fuzz.h"

#define NOW_NS (1000 * SECOND_NS)

static const struct receipt OWN = {.store_id = {1, 2}, .commit_number = 77, .node_id = "self"};

/* Each of these decodes its input, and encodes what it understood. */
typedef bool rewriter(struct flowring_slice bytes, struct encoder *out);

static bool rewrite_roster(struct flowring_slice bytes, struct encoder *out) {
    struct decoder decoder = decoder_of(bytes);
    struct roster roster = {0};
    if (!roster_decode_whole(&decoder, &roster, NOW_NS)) {
        roster_fini(&roster);
        return false;
    }
    for (size_t i = 0; i < roster.rows.count; i++)
        REQUIRE(roster_find(&roster, roster.rows.items[i].member.id) == &roster.rows.items[i] &&
                roster.rows.items[i].heard_ns <= NOW_NS);
    roster_encode_whole(out, &roster, NOW_NS);
    roster_fini(&roster);
    return true;
}

static bool rewrite_ledger(struct flowring_slice bytes, struct encoder *out) {
    struct ledger before;
    struct ledger after;
    if (ledger_parse(bytes, &before, NULL) != FLOWRING_OK)
        return false;
    ledger_encode(out, &before, &OWN, (struct retired_stores){0});
    REQUIRE(ledger_parse(encoder_slice(out), &after, NULL) == FLOWRING_OK);
    REQUIRE(slice_equal(before.value, after.value) &&
            (before.value.data == NULL) == (after.value.data == NULL));
    REQUIRE(ledger_receipt(&after, OWN.store_id) == OWN.commit_number && after.serial == before.serial);
    return true;
}

static bool rewrite_leader(struct flowring_slice bytes, struct encoder *out) {
    struct leader leader = leader_decode(bytes);
    if (leader.epoch == 0)
        return false;
    fuzz_touch(flowring_text(address_format(&leader.address).text));
    leader_encode(out, &leader);
    return true;
}

enum { ROSTER, LEDGER, LEADER };

static rewriter *const REWRITERS[] = {
    [ROSTER] = rewrite_roster, [LEDGER] = rewrite_ledger, [LEADER] = rewrite_leader};

bool fuzz_try(struct flowring_slice input) {
    rewriter *rewrite = REWRITERS[fuzz_choose(&input, COUNT_OF(REWRITERS))];
    struct encoder once = {0};
    struct encoder twice = {0};
    bool is_taken = rewrite(input, &once);
    if (is_taken)
        REQUIRE(rewrite(encoder_slice(&once), &twice) &&
                slice_equal(encoder_slice(&once), encoder_slice(&twice)));
    encoder_fini(&once);
    encoder_fini(&twice);
    return is_taken;
}

void fuzz_make_seeds(void) {
    const struct address v6 = {.v6 = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT}};
    struct roster roster = {.lineage = 7, .serial = 3, .flow_version = 1};
    struct encoder seed = {0};

    roster_add(&roster, "a")->member.address = v6;
    roster_add(&roster, "b")->heard_ns = SECOND_NS;
    roster_encode_whole(&seed, &roster, NOW_NS);
    fuzz_plant_choice(ROSTER, encoder_slice(&seed));
    roster_fini(&roster);

    ledger_encode(encoder_reset(&seed), &(struct ledger){.value = flowring_text("position"), .serial = 9},
                  &(struct receipt){{3, 4}, 5, true, "self"}, (struct retired_stores){0});
    fuzz_plant_choice(LEDGER, encoder_slice(&seed));

    leader_encode(encoder_reset(&seed), &(struct leader){.epoch = 3, .id = "a", .address = v6});
    fuzz_plant_choice(LEADER, encoder_slice(&seed));
    encoder_fini(&seed);
}
