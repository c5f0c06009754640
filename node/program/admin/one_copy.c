/* Which data lacks its second copy, in figures and in the sentence that the command and the page show. */
#include "node/program/admin/api.h"

enum { NAMED_COUNT_MAX = 4 };

struct shortfall {
    json_t *ids;
    uint64_t count;
    uint64_t bytes;
    bool is_known;
    bool is_alone;
};

static bool lacks_second_copy(const struct flowring_member_status *member) {
    return member->copy_state == FLOWRING_COPY_MISSING || member->copy_state == FLOWRING_COPY_FILLING ||
           member->copy_state == FLOWRING_COPY_TAKING_OVER;
}

/* "a", "a and b", or "a, b, c and 2 more". */
static struct long_text name_some(const json_t *ids) {
    size_t count = json_array_size(ids);
    size_t named_count = count > NAMED_COUNT_MAX ? NAMED_COUNT_MAX - 1 : count;
    struct long_text names = {""};

    for (size_t index = 0; index < named_count; index++) {
        const char *separator = index + 1 == count ? " and " : ", ";
        names = text_format("%s%s%s", names.text, index > 0 ? separator : "",
                            json_string_value(json_array_get(ids, index)));
    }
    return named_count < count ? text_format("%s and %zu more", names.text, count - named_count) : names;
}

static struct long_text summarize(const struct shortfall *shortfall) {
    struct long_text amount =
        shortfall->is_known
            ? text_format("%s flowfile%s (%s)", format_count(shortfall->count).text,
                          shortfall->count == 1 ? "" : "s", format_bytes(shortfall->bytes).text)
            : text_format("an unknown number of flowfiles");

    if (shortfall->is_alone)
        return text_format("A cluster of one node keeps one copy: %s on %s", amount.text,
                           name_some(shortfall->ids).text);
    return text_format("The data of %s has only one copy: %s", name_some(shortfall->ids).text, amount.text);
}

json_t *describe_one_copy(struct flowring_node *node) {
    struct flowring_member_status member = {.size = sizeof member};
    struct shortfall shortfall = {.ids = json_array(), .is_known = true};

    for (size_t index = 0; flowring_member_status_at(node, index, &member); index++) {
        shortfall.is_alone = index == 0;
        if (!lacks_second_copy(&member))
            continue;
        shortfall.ids = list_with(shortfall.ids, text_to_json(member.id));
        shortfall.count += member.held_count;
        shortfall.bytes += member.held_bytes;
        shortfall.is_known &= member.held_is_known;
    }
    if (shortfall.ids == NULL)
        return NULL;
    if (json_array_size(shortfall.ids) == 0) {
        json_decref(shortfall.ids);
        return json_null();
    }

    /* clang-format off */
    return json_pack("{so so so sb so}",
        "nodes", shortfall.ids,
        "queued", count_to_json(shortfall.count),
        "queued_bytes", count_to_json(shortfall.bytes),
        "queued_is_known", shortfall.is_known,
        "summary", text_to_json(summarize(&shortfall).text));
    /* clang-format on */
}
