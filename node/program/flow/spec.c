#include "node/program/flow/spec_reader.h"

#include "node/program/base/record.h"
#include "node/program/flow/types.h"
#include "node/program/processors/records/extract.h"

#include <errno.h>
#include <fnmatch.h>
#include <strings.h>
#include <xxhash.h>

#define DURATION_NS_MAX (SECOND_NS * 86400 * 3650)

enum {
    ALL_KEYS_MAX = 256, /* Different ones, of all types together. */
    ARGUMENTS_MAX = 1024,
    GLOBS_MAX = 256,
    PATH_BYTES_MAX = 1024,
    SPEC_TEXT_BYTES_MAX = 128 * 1024, /* Through aliases, a spec could hold far more than the file does. */
};

static bool refuse_value(const struct spec_reader *reader, const char *cause) {
    return refuse(reader->document, reader->entry->line, "%s: \"%.100s\" %s; write it like %s: %s",
                  reader->key->name, reader->text, cause, reader->key->name, reader->key->example);
}

/* ---- Texts -------------------------------------------------------------------------------------- */

void *own_with(const struct spec_reader *reader, void *memory, void (*release)(void *memory)) {
    if (memory != NULL && ARRAY_APPEND(&reader->spec->allocations, (struct allocation){memory, release}))
        return memory;
    release(memory);
    fail(reader->document->failure, "out of memory");
    return NULL;
}

void *own(const struct spec_reader *reader, void *memory) {
    return own_with(reader, memory, free);
}

bool take_in(struct spec_reader *reader, const char *text) {
    size_t size = strlen(text) + 1;

    reader->spec->digest = XXH3_64bits_withSeed(text, size, reader->spec->digest);
    return (reader->text_bytes += size) <= SPEC_TEXT_BYTES_MAX ||
           refuse(reader->document, reader->entry->line,
                  "a processor takes at most %d KiB of text; move a long script to a file of its own",
                  SPEC_TEXT_BYTES_MAX / 1024);
}

/* Puts the node's id in place of ${node}, with a backslash before each of its characters in `special`. */
static bool expand(const struct spec_reader *reader, const char *text, const char *special,
                   const char **field) {
    struct encoder expanded = {0};

    for (const char *variable; (variable = strstr(text, NODE_VARIABLE)) != NULL;
         text = variable + strlen(NODE_VARIABLE)) {
        encode_raw(&expanded, text, (size_t)(variable - text));
        for (const char *letter = reader->node_id; *letter != '\0'; letter++) {
            encode_raw(&expanded, "\\", strchr(special, *letter) != NULL);
            encode_raw(&expanded, letter, 1);
        }
    }
    record_add_text(&expanded, text);
    if (expanded.failed)
        encoder_fini(&expanded);
    return (*field = own(reader, expanded.data)) != NULL;
}

static bool read_text(struct spec_reader *reader, void *field) {
    return (*(const char **)field = own(reader, strdup(reader->text))) != NULL;
}

static bool read_name(struct spec_reader *reader, void *field) {
    return check_name(reader->document, reader->entry->line, reader->text) && read_text(reader, field);
}

static bool check_path(const struct spec_reader *reader) {
    const struct document *document = reader->document;
    size_t line = reader->entry->line;

    if (strlen(reader->text) > PATH_BYTES_MAX)
        return refuse(document, line, "%s is longer than %d bytes; choose a shorter one", reader->key->name,
                      PATH_BYTES_MAX);
    if (strncmp(reader->text, "~/", 2) == 0)
        return refuse(document, line, "only a shell knows what ~ stands for; write the path in full");
    if (strpbrk(reader->text, "\r\n") != NULL)
        return refuse(document, line, "%s holds a line break; write it on one line", reader->key->name);
    for (const char *variable = reader->text; (variable = strstr(variable, "${")) != NULL; variable++)
        if (strncmp(variable, NODE_VARIABLE, strlen(NODE_VARIABLE)) != 0)
            return refuse(document, line, "unknown variable at \"%.40s\"; the only one is " NODE_VARIABLE,
                          variable);
    return true;
}

static bool read_path(struct spec_reader *reader, void *field) {
    return check_path(reader) && expand(reader, reader->text, "", field);
}

static bool read_input_path(struct spec_reader *reader, void *field) {
    return read_path(reader, field) &&
           (reader->spec->place = reader->spec->input_path = *(const char **)field) != NULL;
}

static bool read_output_path(struct spec_reader *reader, void *field) {
    return read_path(reader, field) &&
           (reader->spec->place = reader->spec->output_path = *(const char **)field) != NULL;
}

static bool read_glob(struct spec_reader *reader, void *field) {
    return check_path(reader) && expand(reader, reader->text, "*?[\\", field);
}

static bool read_custom(struct spec_reader *reader, void *field) {
    struct failure cause = {""};

    return reader->key->parse == NULL || reader->key->parse(reader->text, field, &cause) ||
           refuse(reader->document, reader->entry->line, "%s: %s", reader->key->name, cause.message);
}

static bool read_choice(struct spec_reader *reader, void *field) {
    int index = find_word(reader->text, reader->key->choices);

    memcpy(field, &index, sizeof index);
    return index >= 0 || refuse_word(reader->document, reader->entry->line, reader->key->name, reader->text,
                                     reader->key->choices);
}

static bool read_switch(struct spec_reader *reader, void *field) {
    int index;
    bool is_read = read_choice(reader, &index);

    *(bool *)field = index == 1;
    return is_read;
}

/* ---- Numbers ------------------------------------------------------------------------------------ */

static bool check_parsed(const struct spec_reader *reader, enum flowring_status status,
                         const struct flowring_error *error) {
    return status == FLOWRING_OK ||
           refuse(reader->document, reader->entry->line, "%s: %s", reader->key->name, error->message);
}

static bool read_size(struct spec_reader *reader, void *field) {
    struct flowring_error error;
    return check_parsed(reader, flowring_parse_size(reader->text, field, &error), &error);
}

static bool read_duration(struct spec_reader *reader, void *field) {
    struct flowring_error error;
    return check_parsed(reader, flowring_parse_duration(reader->text, field, &error), &error) &&
           (*(uint64_t *)field <= DURATION_NS_MAX || refuse_value(reader, "is more than ten years"));
}

static bool check_positive(const struct spec_reader *reader, const uint64_t *number) {
    return *number > 0 || refuse_value(reader, "must be more than 0");
}

static bool read_positive_size(struct spec_reader *reader, void *field) {
    return read_size(reader, field) && check_positive(reader, field);
}

static bool read_period(struct spec_reader *reader, void *field) {
    return read_duration(reader, field) && check_positive(reader, field);
}

static bool read_count(struct spec_reader *reader, void *field) {
    if (reader->text[strspn(reader->text, "0123456789")] != '\0')
        return refuse_value(reader, "is not a whole number in plain digits");
    errno = 0;
    *(uint64_t *)field = strtoull(reader->text, NULL, 10);
    return errno == 0 ? check_positive(reader, field) : refuse_value(reader, "is too large");
}

static bool read_port(struct spec_reader *reader, void *field) {
    uint64_t number = 0;

    if (!read_count(reader, &number))
        return false;
    reader->spec->port = *(uint16_t *)field = (uint16_t)number;
    return number <= UINT16_MAX || refuse_value(reader, "is above 65535");
}

static bool read_rate(struct spec_reader *reader, void *field) {
    static const char *const units[] = {"", "/s", "/sec", "/second", NULL};
    char *end;
    double rate = *(double *)field = strtod(reader->text, &end);

    return (rate >= 1e-6 && rate <= 1e9 && find_word(end + strspn(end, " "), units) >= 0) ||
           refuse_value(reader, "is not a number of flowfiles a second, above 0");
}

/* ---- Lists and mappings ------------------------------------------------------------------------- */

static bool read_command(struct spec_reader *reader, void *field) {
    struct document *document = reader->document;
    const yaml_node_t *list = reader->entry->value;
    size_t count;

    if (!open_list(document, list, "command", "[gzip, -d], or [sh, -c, 'SCRIPT'] for a shell", ARGUMENTS_MAX,
                   &count))
        return false;
    const char **argv = *(const char ***)field = own(reader, calloc(count + 1, sizeof *argv));
    if (argv == NULL)
        return false;
    for (size_t index = 0; index < count; index++) {
        const char *text;
        if (!read_scalar(document, sequence_item(document, list, index), "an argument", &text) ||
            !take_in(reader, text) || !expand(reader, text, "", &argv[index]))
            return false;
    }
    return (count > 0 && argv[0][0] != '\0') ||
           refuse(document, reader->entry->line, "command names no program; write it like [gzip, -d]");
}

static bool read_globs(struct spec_reader *reader, void *field) {
    struct document *document = reader->document;
    const yaml_node_t *value = reader->entry->value;
    bool is_list = value->type != YAML_SCALAR_NODE;
    size_t count = 1;

    if (is_list && !open_list(document, value, reader->key->name, reader->key->example, GLOBS_MAX, &count))
        return false;
    const char **globs = *(const char ***)field = own(reader, calloc(count + 1, sizeof *globs));
    for (size_t index = 0; globs != NULL && index < count; index++) {
        if (!(is_list ? read_scalar(document, sequence_item(document, value, index), "a glob", &reader->text)
                      : read_value(document, reader->entry, &reader->text)))
            return false;
        size_t length = strlen(reader->text);
        if (length == 0 || reader->text[0] == '/' || reader->text[length - 1] == '/' ||
            strncmp(reader->text, "./", 2) == 0)
            return refuse_value(
                reader, "is neither a name nor a path below `path`, without a slash or ./ at either end");
        if (strstr(reader->text, "**") != NULL)
            return refuse_value(reader, "has **, but a glob without a slash already matches at any depth");
        if (strstr(reader->text, ", ") != NULL || fnmatch("*{*,*}*", reader->text, 0) == 0)
            return refuse_value(reader,
                                "looks like several globs; list each by itself, and for a comma use ?");
        if (!take_in(reader, reader->text) || !read_glob(reader, &globs[index]))
            return false;
    }
    return globs != NULL;
}

static bool read_rules(struct spec_reader *reader, void *field) {
    struct document *document = reader->document;
    const yaml_node_t *mapping = reader->entry->value;
    size_t count;

    if (!open_mapping(document, mapping, "extract", reader->key->example, EXTRACT_RULES_MAX, &count))
        return false;
    for (size_t index = 0; index < count; index++) {
        struct yaml_entry rule;
        struct failure cause = {""};
        const char *pattern;
        const char *name;
        if (!mapping_entry(document, mapping, index, &rule) || !read_value(document, &rule, &pattern) ||
            !take_in(reader, rule.key) || !take_in(reader, pattern) ||
            (name = own(reader, strdup(rule.key))) == NULL)
            return false;
        if (!extractor_add(field, flowring_text(name), pattern, &cause))
            return refuse(document, rule.line, "extract \"%.100s\": %s", name, cause.message);
    }
    return true;
}

static void release_extractor(void *extractor) {
    extractor_destroy(extractor);
}

static bool own_extractor(const struct spec_reader *reader, struct extractor **extractor) {
    return *extractor == NULL || own_with(reader, *extractor, release_extractor) != NULL;
}

static bool read_extract(struct spec_reader *reader, void *field) {
    bool is_read = read_rules(reader, field);

    return own_extractor(reader, field) && is_read;
}

bool read_pattern(struct spec_reader *reader, void *field) {
    struct failure cause = {""};
    bool is_read = extractor_add_test(field, reader->key->name, reader->text, &cause) ||
                   refuse(reader->document, reader->entry->line, "%s: %s", reader->key->name, cause.message);

    return own_extractor(reader, field) && is_read;
}

/* ---- Keys --------------------------------------------------------------------------------------- */

static const struct {
    bool (*read)(struct spec_reader *reader, void *field);
    bool is_compound; /* A list or a mapping, which has no `text`. */
} KINDS[] = {
    [KEY_FROM] = {.read = read_queue},
    [KEY_TO] = {.read = read_destinations, .is_compound = true},
    [KEY_TO_OR_DROP] = {.read = read_destinations, .is_compound = true},
    [KEY_FAILURE] = {.read = read_queue},
    [KEY_ROUTES] = {.read = read_routes, .is_compound = true},
    [KEY_NAME] = {.read = read_name},
    [KEY_TEXT] = {.read = read_text},
    [KEY_PATH] = {.read = read_path},
    [KEY_INPUT_PATH] = {.read = read_input_path},
    [KEY_OUTPUT_PATH] = {.read = read_output_path},
    [KEY_GLOB] = {.read = read_glob},
    [KEY_GLOBS] = {.read = read_globs, .is_compound = true},
    [KEY_CHOICE] = {.read = read_choice},
    [KEY_SWITCH] = {.read = read_switch},
    [KEY_SIZE] = {.read = read_size},
    [KEY_POSITIVE_SIZE] = {.read = read_positive_size},
    [KEY_DURATION] = {.read = read_duration},
    [KEY_PERIOD] = {.read = read_period},
    [KEY_COUNT] = {.read = read_count},
    [KEY_RATE] = {.read = read_rate},
    [KEY_PORT] = {.read = read_port},
    [KEY_COMMAND] = {.read = read_command, .is_compound = true},
    [KEY_EXTRACT] = {.read = read_extract, .is_compound = true},
    [KEY_PATTERN] = {.read = read_pattern},
    [KEY_CUSTOM] = {.read = read_custom},
};

/* Adds to a list that ends with NULL the names that it lacks. */
static void add_names(const char **names, size_t capacity, const struct processor_key *keys) {
    for (const struct processor_key *key = keys; key->name != NULL; key++) {
        size_t index = 0;
        while (names[index] != NULL && strcmp(names[index], key->name) != 0)
            index++;
        ASSERT(index + 1 < capacity, "the list has room for every key");
        names[index] = key->name;
    }
}

/* Looks for an unknown key first, since that is probably a misspelt "type". */
static void refuse_for_lack_of_type(struct document *document, const yaml_node_t *mapping) {
    const char *names[ALL_KEYS_MAX] = {0};
    struct yaml_entry entries[ALL_KEYS_MAX];

    add_names(names, COUNT_OF(names), COMMON_KEYS);
    for (const struct processor_type *const *type = PROCESSOR_TYPES; *type != NULL; type++)
        add_names(names, COUNT_OF(names), (*type)->keys);
    if (sort_entries(document, mapping, "a processor", SPEC_EXAMPLE, names, entries))
        refuse(document, line_of(mapping), "this processor has no \"type\"; add one, like type: tail");
}

static const struct processor_type *read_type(struct document *document, const yaml_node_t *mapping) {
    const char *names[PROCESSOR_TYPES_MAX] = {0};
    struct yaml_entry entry;
    size_t count;

    for (size_t index = 0; PROCESSOR_TYPES[index] != NULL; index++)
        names[index] = PROCESSOR_TYPES[index]->name;
    if (!open_mapping(document, mapping, "a processor", SPEC_EXAMPLE, SIZE_MAX, &count))
        return NULL;
    for (size_t index = 0; index < count; index++) {
        const char *text;
        if (!mapping_entry(document, mapping, index, &entry))
            return NULL;
        if (strcasecmp(entry.key, "type") != 0)
            continue;
        if (!read_value(document, &entry, &text))
            return NULL;
        int found = find_word(text, names);
        if (found >= 0)
            return PROCESSOR_TYPES[found];
        refuse_word(document, entry.line, "type", text, names);
        return NULL;
    }
    refuse_for_lack_of_type(document, mapping);
    return NULL;
}

/* Reads one entry for each of the keys, into the struct that has their fields. */
static bool read_keys(struct spec_reader *reader, const struct processor_key *keys, void *fields) {
    struct processor_spec *spec = reader->spec;

    for (const struct processor_key *key = keys; key->name != NULL; key++, reader->entry++) {
        if (reader->entry->value == NULL && key->is_required)
            return refuse(reader->document, spec->line,
                          "this %s processor has no \"%s\"; add one, like %s: %s", spec->type->name,
                          key->name, key->name, key->example);
        if (reader->entry->value == NULL)
            continue;
        reader->key = key;
        reader->text = "";
        spec->given[reader->given_count].name = key->name;
        spec->given[reader->given_count++].line = reader->entry->line;
        if ((!KINDS[key->kind].is_compound && !read_value(reader->document, reader->entry, &reader->text)) ||
            !take_in(reader, key->name) || !take_in(reader, reader->text) ||
            !KINDS[key->kind].read(reader, (char *)fields + key->offset))
            return false;
    }
    return true;
}

/* ---- Specs -------------------------------------------------------------------------------------- */

static bool read_presets(struct processor_spec *spec) {
    struct document none = {.file_name = spec->type->name, .failure = &(struct failure){""}};
    struct spec_reader reader = {
        .document = &none, .node_id = NODE_VARIABLE, .spec = spec, .entry = &(struct yaml_entry){0}};

    for (reader.key = spec->type->keys; reader.key->name != NULL; reader.key++)
        if ((reader.text = reader.key->preset) != NULL &&
            !KINDS[reader.key->kind].read(&reader, (char *)spec->config + reader.key->offset))
            return false;
    return true;
}

struct processor_spec *spec_create(const struct processor_type *type) {
    struct processor_spec *spec = calloc(1, sizeof *spec);

    if (spec == NULL)
        return NULL;
    spec->type = type;
    spec->run_on = type->run_on;
    if ((spec->config = calloc(1, type->config_size)) != NULL && read_presets(spec))
        return spec;
    spec_destroy(spec);
    return NULL;
}

static bool read_spec(struct spec_reader reader, const yaml_node_t *mapping) {
    struct processor_spec *spec = reader.spec;
    const struct processor_type *type = spec->type;
    const char *names[PROCESSOR_KEYS_MAX] = {0};
    struct yaml_entry entries[PROCESSOR_KEYS_MAX];
    struct objection objection = {0};

    spec->line = line_of(mapping);
    add_names(names, COUNT_OF(names), COMMON_KEYS);
    add_names(names, COUNT_OF(names), type->keys);
    reader.entry = entries;
    if (!sort_entries(reader.document, mapping, "a processor", SPEC_EXAMPLE, names, entries) ||
        !read_keys(&reader, COMMON_KEYS, spec) || !read_keys(&reader, type->keys, spec->config) ||
        !add_default_failure_queue(&reader))
        return false;
    /* The type is part of the key, so that no other type reads this state. */
    snprintf(spec->state_key, sizeof spec->state_key, "%s:%s", type->name, spec->name);
    return type->check == NULL || type->check(spec, &objection) ||
           refuse(reader.document, objection.line, "%s", objection.why.message);
}

struct processor_spec *spec_read(struct document *document, const yaml_node_t *mapping, const char *node_id) {
    const struct processor_type *type = read_type(document, mapping);
    struct processor_spec *spec = type != NULL ? spec_create(type) : NULL;

    if (spec == NULL)
        fail(document->failure, "out of memory");
    else if (read_spec((struct spec_reader){.document = document, .node_id = node_id, .spec = spec}, mapping))
        return spec;
    spec_destroy(spec);
    return NULL;
}

void spec_destroy(struct processor_spec *spec) {
    if (spec == NULL)
        return;
    ARRAY_EACH (use, &spec->uses)
        if (use->field->others != NULL && use->name == use->field->name)
            flowring_fan_out_destroy(use->field->handle);
    ARRAY_FINI(&spec->uses);
    ARRAY_EACH (allocation, &spec->allocations)
        allocation->release(allocation->memory);
    ARRAY_FINI(&spec->allocations);
    free(spec->config);
    free(spec);
}

size_t spec_line_of_kind(const struct processor_spec *spec, enum key_kind kind) {
    for (const struct processor_key *key = spec->type->keys; key->name != NULL; key++)
        if (key->kind == kind && spec_line(spec, key->name) != 0)
            return spec_line(spec, key->name);
    return 0;
}
