/* Sizes and durations as people write them, NiFi's spellings included. */
#include "transport/base/error.h"
#include "transport/base/text.h"

struct unit {
    const char *spellings;
    uint64_t scale;
};

static const struct unit SIZE_UNITS[] = {
    {"|b|byte|bytes", 1},     {"k|kb|kib", KIB},      {"m|mb|mib", MIB},
    {"g|gb|gib", 1024 * MIB}, {"t|tb|tib", MIB *MIB}, {NULL, 0},
};

static const struct unit DURATION_UNITS[] = {
    {"ns|nano|nanos|nanosecond|nanoseconds", 1},
    {"us|micro|micros|microsecond|microseconds", 1000},
    {"ms|milli|millis|millisecond|milliseconds", MILLISECOND_NS},
    {"s|sec|secs|second|seconds", SECOND_NS},
    {"m|min|mins|minute|minutes", 60 * SECOND_NS},
    {"h|hr|hrs|hour|hours", 3600 * SECOND_NS},
    {"d|day|days", 86400 * SECOND_NS},
    {"w|wk|wks|week|weeks", 604800 * SECOND_NS},
    {NULL, 0},
};

/* By hand, because strtod() follows the host's locale and takes "nan", "0x10" and "1e3". */
static bool parse_quantity(const char *text, const struct unit *unit, uint64_t *value) {
    uint64_t digits = 0;
    uint64_t divisor = 1;
    bool has_digit = false;
    bool has_point = false;

    for (text = slice_trim(flowring_text(text)).data;
         (*text >= '0' && *text <= '9') || (*text == '.' && !has_point); text++) {
        if (*text == '.') {
            has_point = true;
            continue;
        }
        has_digit = true;
        if (__builtin_mul_overflow(digits, 10, &digits) ||
            __builtin_add_overflow(digits, *text - '0', &digits) ||
            __builtin_mul_overflow(divisor, has_point ? 10 : 1, &divisor))
            return false;
    }
    while (unit->spellings != NULL && word_index(slice_trim(flowring_text(text)), unit->spellings) < 0)
        unit++;

    __uint128_t scaled = (__uint128_t)digits * unit->scale / divisor;
    if (!has_digit || unit->spellings == NULL || scaled > UINT64_MAX)
        return false;
    *value = (uint64_t)scaled;
    return true;
}

enum flowring_status flowring_parse_size(const char *text, uint64_t *bytes, struct flowring_error *error) {
    if (!parse_quantity(text, SIZE_UNITS, bytes))
        return FAIL(error, FLOWRING_INVALID, "\"%.200s\" is not a size; write one like 4096, 64K or 1.5 GB",
                    text);
    return FLOWRING_OK;
}

enum flowring_status flowring_parse_duration(const char *text, uint64_t *nanoseconds,
                                             struct flowring_error *error) {
    if (!parse_quantity(text, DURATION_UNITS, nanoseconds))
        return FAIL(error, FLOWRING_INVALID,
                    "\"%.200s\" is not a duration; write one like 500ms, 5 sec or 2 min", text);
    return FLOWRING_OK;
}
