#include "node/program/processors/records/extract.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <assert.h>
#include <stdlib.h>

/* Memory for backtracking, which is touched only as far as a match needs it. */
enum { BACKTRACK_BYTES_MIN = 32 * 1024, BACKTRACK_BYTES_MAX = 32 * 1024 * 1024 };

/* The limit for all patterns once they are compiled. A count such as {1000} makes that far more than their
 * text. */
enum { COMPILED_BYTES_MAX = 128 * 1024 };

static_assert(EXTRACT_RULES_MAX * (EXTRACT_VALUE_BYTES_MAX + 2 * FLOWRING_NAME_BYTES_MAX) <
                  FLOWRING_ATTRIBUTE_BYTES_MAX,
              "extraction must never make a flowfile too large to put");

struct extract_rule {
    struct flowring_slice name;
    pcre2_code *code;
    size_t group;
};

struct extractor {
    struct extract_rule rules[EXTRACT_RULES_MAX];
    size_t rule_count;
    size_t compiled_bytes;
    bool is_warm;
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
};

struct explanation {
    PCRE2_UCHAR text[160];
};

static struct explanation explain(int code) {
    struct explanation explanation = {{0}};
    pcre2_get_error_message(code, explanation.text, sizeof explanation.text);
    return explanation;
}

static struct extractor *extractor_create(void) {
    struct extractor *extractor = calloc(1, sizeof *extractor);

    if (extractor == NULL)
        return NULL;
    extractor->match = pcre2_match_data_create(2, NULL);
    extractor->context = pcre2_match_context_create(NULL);
    if (extractor->match == NULL || extractor->context == NULL) {
        extractor_destroy(extractor);
        return NULL;
    }
    pcre2_set_heap_limit(extractor->context, BACKTRACK_BYTES_MAX / 1024);
    return extractor;
}

void extractor_destroy(struct extractor *extractor) {
    if (extractor == NULL)
        return;
    for (size_t index = 0; index < extractor->rule_count; index++)
        pcre2_code_free(extractor->rules[index].code);
    pcre2_jit_stack_free(extractor->stack);
    pcre2_match_context_free(extractor->context);
    pcre2_match_data_free(extractor->match);
    free(extractor);
}

bool extractor_sets(const struct extractor *extractor, struct flowring_slice name) {
    for (size_t index = 0; extractor != NULL && index < extractor->rule_count; index++) {
        struct flowring_slice known = extractor->rules[index].name;
        if (known.size == name.size && memcmp(known.data, name.data, name.size) == 0)
            return true;
    }
    return false;
}

bool extractor_add(struct extractor **extractor, struct flowring_slice name, const char *pattern,
                   struct failure *failure) {
    int code;
    PCRE2_SIZE offset;
    uint32_t group_count = 0;
    size_t compiled_bytes = 0;

    if (*extractor == NULL && (*extractor = extractor_create()) == NULL)
        return fail(failure, "out of memory");
    if (name.size == 0 || name.size > FLOWRING_NAME_BYTES_MAX)
        return fail(failure, "an attribute needs a name of 1 to %d bytes", FLOWRING_NAME_BYTES_MAX);
    if (extractor_sets(*extractor, name))
        return fail(failure, "that attribute already has a pattern; join the two as (?|FIRST|SECOND)");
    if ((*extractor)->rule_count == EXTRACT_RULES_MAX)
        return fail(failure, "at most %d attributes can be extracted", EXTRACT_RULES_MAX);

    pcre2_code *compiled = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, 0, &code, &offset, NULL);
    if (compiled == NULL)
        return fail(failure, "%s at offset %zu of the regular expression; the syntax is PCRE2's",
                    (const char *)explain(code).text, offset);
    pcre2_pattern_info(compiled, PCRE2_INFO_SIZE, &compiled_bytes);
    pcre2_pattern_info(compiled, PCRE2_INFO_CAPTURECOUNT, &group_count);
    (*extractor)->rules[(*extractor)->rule_count++] = (struct extract_rule){name, compiled, group_count > 0};
    return ((*extractor)->compiled_bytes += compiled_bytes) <= COMPILED_BYTES_MAX ||
           fail(failure, "the patterns compile to more than %d KiB together; use fewer, or smaller counts",
                COMPILED_BYTES_MAX / 1024);
}

bool extractor_add_test(struct extractor **extractor, const char *name, const char *pattern,
                        struct failure *failure) {
    if (!extractor_add(extractor, flowring_text(name), pattern, failure))
        return false;
    (*extractor)->rules[(*extractor)->rule_count - 1].group = 0;
    return true;
}

/* The JIT is left until the first match, so that checking a flow stays cheap. Where it fails, PCRE2
 * interprets. */
static void warm_up(struct extractor *extractor) {
    for (size_t index = 0; index < extractor->rule_count; index++)
        pcre2_jit_compile(extractor->rules[index].code, PCRE2_JIT_COMPLETE);
    extractor->stack = pcre2_jit_stack_create(BACKTRACK_BYTES_MIN, BACKTRACK_BYTES_MAX, NULL);
    pcre2_jit_stack_assign(extractor->context, NULL, extractor->stack);
    extractor->is_warm = true;
}

bool extract(struct extractor *extractor, struct flowring_slice content, bool whole, struct extracted *found,
             struct failure *failure) {
    static const char byte_order_mark[] = {'\xef', '\xbb', '\xbf'};
    const size_t mark_size = sizeof byte_order_mark;
    bool is_decided = true;

    if (!extractor->is_warm)
        warm_up(extractor);
    if (content.size >= mark_size && memcmp(content.data, byte_order_mark, mark_size) == 0)
        content = (struct flowring_slice){(const char *)content.data + mark_size, content.size - mark_size};
    found->count = 0;
    for (size_t index = 0; index < extractor->rule_count; index++) {
        const struct extract_rule *rule = &extractor->rules[index];
        int result = pcre2_match(rule->code, content.data, content.size, 0, whole ? 0 : PCRE2_NOTEOL,
                                 extractor->match, extractor->context);
        if (result < 0 && result != PCRE2_ERROR_NOMATCH)
            is_decided = fail(
                failure, "the pattern for \"%.*s\" gave up, which counts as no match: %s; make it simpler",
                (int)rule->name.size, (const char *)rule->name.data, (const char *)explain(result).text);
        if (result < 0)
            continue;

        const PCRE2_SIZE *span = pcre2_get_ovector_pointer(extractor->match) + 2 * rule->group;
        if (span[0] != PCRE2_UNSET)
            found->attributes[found->count++] = (struct flowring_attribute){
                rule->name,
                {(const char *)content.data + span[0], MIN(span[1] - span[0], EXTRACT_VALUE_BYTES_MAX)}};
    }
    return is_decided;
}
