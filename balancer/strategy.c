#include "balancer/internal.h"
#include "transport/base/text.h"

enum { STRATEGY_BITS = 4, ATTRIBUTE_BITS = 24 };

/* Their places are on the wire. */
static const struct strategy STRATEGIES[] = {
    {.name = "round-robin", .lay_out = lay_out_in_turn, .adopt = adopt_in_turn},
    {.name = "least-loaded", .lay_out = lay_out_unrouted, .adopt = adopt_soonest},
    {.name = "hash", .takes_attribute = true, .lay_out = lay_out_by_hash},
    {.name = "single-node", .lay_out = lay_out_single},
    {.name = "local", .stays_here = true, .lay_out = lay_out_in_turn, .adopt = adopt_in_turn},
    {.name = "node", .takes_attribute = true, .names_nodes = true, .lay_out = lay_out_by_node},
};

bool rule_parse(struct flowring_slice text, struct rule *rule) {
    const char *colon = memchr(text.data, ':', text.size);
    struct flowring_slice name = {text.data,
                                  colon != NULL ? (size_t)(colon - (const char *)text.data) : text.size};
    struct flowring_slice attribute = {"", 0};
    if (colon != NULL)
        attribute = slice_trim((struct flowring_slice){colon + 1, text.size - name.size - 1});

    for (const struct strategy *strategy = STRATEGIES; strategy < STRATEGIES + COUNT_OF(STRATEGIES);
         strategy++) {
        if (!slice_is_word(slice_trim(name), strategy->name))
            continue;
        if (attribute.size >= NAME_SIZE || (strategy->takes_attribute ? attribute.size == 0 : colon != NULL))
            return false;
        *rule = (struct rule){.strategy = strategy};
        bytes_copy((uint8_t *)rule->attribute, attribute);
        return true;
    }
    return false;
}

struct rule_text rule_format(const struct rule *rule) {
    struct rule_text spelled;
    (void)snprintf(spelled.text, sizeof spelled.text, "%s%s%s", rule->strategy->name,
                   rule->strategy->takes_attribute ? ":" : "", rule->attribute);
    return spelled;
}

uint64_t rule_code(const struct rule *rule) {
    uint64_t attribute = checksum(rule->attribute, strlen(rule->attribute), 0) % (1 << ATTRIBUTE_BITS);
    return attribute << STRATEGY_BITS | (uint64_t)(rule->strategy - STRATEGIES + 1);
}

const char *rule_code_strategy(uint64_t code) {
    size_t index = code % (1 << STRATEGY_BITS) - 1;
    return index < COUNT_OF(STRATEGIES) ? STRATEGIES[index].name : "of a later release";
}
