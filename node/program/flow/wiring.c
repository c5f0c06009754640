/* Reads the keys of a processor that name queues. */
#include "node/program/flow/spec_reader.h"
#include "node/program/processors/route/route.h"
#include "transport/base/text.h"

#include <stdlib.h>
#include <strings.h>

#define ROUTE_EXAMPLE "{attribute: level, matches: '^ERROR$', to: errors}"

bool spec_use_queue(struct processor_spec *spec, struct queue_use use) {
    if (use.field->name == NULL)
        use.field->name = use.name;
    return ARRAY_APPEND(&spec->uses, use);
}

const char *spec_queue_name(const struct processor_spec *spec, enum key_kind kind) {
    ARRAY_EACH (use, &spec->uses)
        if (use->kind == kind)
            return use->name;
    return NULL;
}

/* Returns the spec's own copy of the name, or NULL. */
static const char *use_queue(struct spec_reader *reader, struct queue_use use) {
    if ((use.name = own(reader, strdup(use.name))) == NULL)
        return NULL;
    return spec_use_queue(reader->spec, use) || fail(reader->document->failure, "out of memory") ? use.name
                                                                                                 : NULL;
}

/* The default failure queue of a processor with a long name is longer than a name that a user may give. */
static bool check_queue_name(const struct spec_reader *reader, const char *name) {
    return ends_with(name, FAILURE_QUEUE_SUFFIX) || check_name(reader->document, reader->entry->line, name);
}

bool read_queue(struct spec_reader *reader, void *field) {
    return check_queue_name(reader, reader->text) &&
           use_queue(reader,
                     (struct queue_use){reader->text, reader->key->kind, reader->entry->line, field}) != NULL;
}

static bool read_destination_list(struct spec_reader *reader, struct named_queue *field) {
    struct document *document = reader->document;
    const struct yaml_entry *entry = reader->entry;
    size_t count;

    if (!open_list(document, entry->value, entry->key, "[archive, events]", FLOWRING_FAN_OUT_MAX, &count))
        return false;
    if (count == 0)
        return refuse(document, entry->line, "%s names no queue; write it like [archive, events]",
                      entry->key);
    const char **names = own(reader, calloc(count + 1, sizeof *names));
    for (size_t index = 0; names != NULL && index < count; index++) {
        const yaml_node_t *item = sequence_item(document, entry->value, index);
        const char *name;
        if (!read_scalar(document, item, "a queue's name", &name) || !check_queue_name(reader, name) ||
            !take_in(reader, name))
            return false;
        for (size_t earlier = 0; earlier < index; earlier++)
            if (strcmp(names[earlier], name) == 0)
                return refuse(document, line_of(item), "the queue \"%s\" is in this list twice; remove one",
                              name);
        if ((names[index] = use_queue(reader, (struct queue_use){name, KEY_TO, line_of(item), field})) ==
            NULL)
            return false;
    }
    field->others = names != NULL && count > 1 ? names + 1 : NULL;
    return names != NULL;
}

bool read_destinations(struct spec_reader *reader, void *field) {
    const struct yaml_entry *entry = reader->entry;
    const char *name;

    if (entry->value->type == YAML_SEQUENCE_NODE)
        return read_destination_list(reader, field);
    if (!read_value(reader->document, entry, &name) || !take_in(reader, name))
        return false;
    if (reader->key->kind == KEY_TO_OR_DROP && strcasecmp(name, "drop") == 0) {
        reader->spec->drop_line = entry->line;
        return true;
    }
    return check_queue_name(reader, name) &&
           use_queue(reader, (struct queue_use){name, KEY_TO, entry->line, field}) != NULL;
}

static bool read_route(struct spec_reader *reader, const yaml_node_t *mapping, struct route_rule *rule) {
    enum { ATTRIBUTE, MATCHES, TO, KEY_COUNT_OF_ROUTE };
    static const char *const names[] = {"attribute", "matches", "to", NULL};
    struct document *document = reader->document;
    struct yaml_entry entries[KEY_COUNT_OF_ROUTE];
    const char *attribute = "";

    if (!sort_entries(document, mapping, "a route", ROUTE_EXAMPLE, names, entries))
        return false;
    for (int key = MATCHES; key <= TO; key++)
        if (entries[key].value == NULL)
            return refuse(document, line_of(mapping),
                          "this route has no \"%s\"; write it like " ROUTE_EXAMPLE, names[key]);
    if (entries[ATTRIBUTE].value != NULL && (!read_value(document, &entries[ATTRIBUTE], &attribute) ||
                                             (rule->attribute = own(reader, strdup(attribute))) == NULL))
        return false;

    rule->line = line_of(mapping);
    reader->key = &(const struct processor_key){.name = "matches", .kind = KEY_TO_OR_DROP};
    reader->entry = &entries[MATCHES];
    if (!take_in(reader, attribute) || !read_value(document, reader->entry, &reader->text) ||
        !take_in(reader, reader->text) || !read_pattern(reader, (void *)&rule->pattern))
        return false;
    reader->entry = &entries[TO];
    return read_destinations(reader, &rule->to);
}

bool read_routes(struct spec_reader *reader, void *field) {
    const struct spec_reader outer = *reader;
    const yaml_node_t *list = reader->entry->value;
    struct routes *routes = field;

    if (!open_list(reader->document, list, "routes", "[" ROUTE_EXAMPLE "]", ROUTES_MAX, &routes->count) ||
        (routes->items = own(reader, calloc(routes->count + 1, sizeof *routes->items))) == NULL)
        return false;
    bool is_read = true;
    for (size_t index = 0; is_read && index < routes->count; index++)
        is_read = read_route(reader, sequence_item(reader->document, list, index), &routes->items[index]);
    reader->key = outer.key;
    reader->entry = outer.entry;
    return is_read;
}

bool add_default_failure_queue(struct spec_reader *reader) {
    struct processor_spec *spec = reader->spec;

    for (const struct processor_key *key = spec->type->keys; key->name != NULL; key++) {
        struct named_queue *field = (void *)((char *)spec->config + key->offset);
        if (key->kind == KEY_FAILURE && field->name == NULL && spec_queue_name(spec, KEY_FROM) != NULL)
            return use_queue(reader,
                             (struct queue_use){text_format("%s" FAILURE_QUEUE_SUFFIX, spec->name).text,
                                                KEY_FAILURE, 0, field}) != NULL;
    }
    return true;
}
