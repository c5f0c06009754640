#include "node/program/flow/lookalikes.h"

#include "transport/base/basics.h"

#include <string.h>

#define QUOTE LOOKALIKE_QUOTE, "a curly quote", "type straight quotes, ' or \", in place of curly ones"
#define SPACE(name) LOOKALIKE_SPACE, name, "replace it with a plain space"
#define INVISIBLE(name) LOOKALIKE_INVISIBLE, name, "type the line again, since that cannot be seen"
#define DASH(name) LOOKALIKE_DASH, name, "type a plain - in its place"

static const struct lookalike LOOKALIKES[] = {
    {"\u2018", QUOTE},
    {"\u2019", QUOTE},
    {"\u201a", QUOTE},
    {"\u201c", QUOTE},
    {"\u201d", QUOTE},
    {"\u201e", QUOTE},
    {"\u00ab", QUOTE},
    {"\u00bb", QUOTE},
    {NO_BREAK_SPACE, SPACE("a no-break space")},
    {"\u202f", SPACE("a narrow no-break space")},
    {"\u2002", SPACE("an en space")},
    {"\u2003", SPACE("an em space")},
    {"\u2009", SPACE("a thin space")},
    {"\u3000", SPACE("a full-width space")},
    {"\u200b", INVISIBLE("a zero-width space")},
    {"\u2060", INVISIBLE("a zero-width word joiner")},
    {BYTE_ORDER_MARK, INVISIBLE("a byte order mark")},
    {"\u00ad", INVISIBLE("a soft hyphen")},
    {"\u200e", INVISIBLE("a left-to-right mark")},
    {"\u2010", DASH("a typographic hyphen")},
    {"\u2011", DASH("a no-break hyphen")},
    {"\u2013", DASH("an en dash")},
    {"\u2014", DASH("an em dash")},
    {"\u2212", DASH("a minus sign")},
    {"\u2022", DASH("a bullet")},
    {"\uff1a", LOOKALIKE_PUNCTUATION, "a full-width colon", "type a plain : in its place"},
    {"\uff0c", LOOKALIKE_PUNCTUATION, "a full-width comma", "type a plain , in its place"},
};

static const struct lookalike *at_edge(struct flowring_slice text, unsigned kinds, bool is_end) {
    for (const struct lookalike *each = LOOKALIKES; each < LOOKALIKES + COUNT_OF(LOOKALIKES); each++) {
        size_t size = strlen(each->bytes);
        if ((each->kind & kinds) != 0 && size <= text.size &&
            memcmp((const char *)text.data + (is_end ? text.size - size : 0), each->bytes, size) == 0)
            return each;
    }
    return NULL;
}

const struct lookalike *lookalike_at_start(struct flowring_slice text, unsigned kinds) {
    return at_edge(text, kinds, false);
}

const struct lookalike *lookalike_at_end(struct flowring_slice text, unsigned kinds) {
    return at_edge(text, kinds, true);
}

const struct lookalike *lookalike_within(struct flowring_slice text, unsigned kinds) {
    const unsigned char *bytes = text.data;
    const struct lookalike *found = NULL;

    for (size_t index = 0; found == NULL && index < text.size; index++)
        if (bytes[index] >= 0xc0) /* Only these begin a character of several bytes. */
            found = lookalike_at_start((struct flowring_slice){bytes + index, text.size - index}, kinds);
    return found;
}
