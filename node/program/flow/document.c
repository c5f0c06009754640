#include "node/program/flow/document.h"

#include "node/program/base/spelling.h"
#include "node/program/flow/lookalikes.h"

#include <ctype.h>
#include <strings.h>

/* libyaml's time grows with the square of both. */
enum { DEPTH_MAX = 16, ANCHORS_AND_ALIASES_MAX = 1000 };

enum { KEYS_MAX = 64, VALUES_MAX = 100000 };

/* ---- Refusing ----------------------------------------------------------------------------------- */

/* Takes the first line off the text, and gives it without its comment. */
static struct flowring_slice take_line(struct flowring_slice *text) {
    const char *start = text->data;
    const char *end = memchr(start, '\n', text->size);
    size_t size = end != NULL ? (size_t)(end - start) + 1 : text->size;

    *text = (struct flowring_slice){start + size, text->size - size};
    for (size_t index = 0; index < size; index++)
        if (start[index] == '#' && (index == 0 || isblank((unsigned char)start[index - 1])))
            return (struct flowring_slice){start, index};
    return (struct flowring_slice){start, size};
}

static struct flowring_slice line_at(struct flowring_slice text, size_t line) {
    while (--line > 0 && text.size > 0)
        take_line(&text);
    return text.size > 0 ? take_line(&text) : text;
}

static bool is_indented_with_tab(struct flowring_slice line) {
    const char *bytes = line.data;
    size_t index = 0;

    while (index < line.size && (bytes[index] == ' ' || bytes[index] == '-'))
        index++;
    return index < line.size && bytes[index] == '\t';
}

/* Fails with the cause, and with the last lookalike in the lines from `first` to `last`. */
static bool refuse_with_hint(const struct document *document, size_t line, const char *cause, size_t first,
                             size_t last) {
    struct flowring_slice text = document->text;
    const struct lookalike *suspect = NULL;
    size_t suspect_line = 0;

    for (size_t number = 1; number <= last && text.size > 0; number++) {
        const struct lookalike *found = lookalike_within(take_line(&text), LOOKALIKE_ANY);
        if (found != NULL && number >= first) {
            suspect = found;
            suspect_line = number;
        }
    }
    if (suspect == NULL)
        return fail(document->failure, "%s:%zu: %s", document->file_name, line, cause);
    return fail(document->failure, "%s:%zu: %s (line %zu holds %s; if that is the cause, %s)",
                document->file_name, line, cause, suspect_line, suspect->name, suspect->remedy);
}

bool refuse(const struct document *document, size_t line, const char *format, ...) {
    char cause[FAILURE_BYTES_MAX];

    FORMAT_ARGUMENTS(cause, format);
    return refuse_with_hint(document, line, cause, line, line);
}

/* ---- Loading ------------------------------------------------------------------------------------ */

static bool refuse_syntax(const struct document *document, const yaml_parser_t *parser,
                          struct flowring_slice text) {
    const char *bytes = text.data;

    if (parser->error == YAML_MEMORY_ERROR)
        return fail(document->failure, "out of memory");
    if (parser->error == YAML_READER_ERROR) {
        size_t line = 1;
        for (size_t index = 0; index < parser->problem_offset && index < text.size; index++)
            line += bytes[index] == '\n';
        return refuse(document, line, "%s; save the file as plain UTF-8 text", parser->problem);
    }
    size_t line = parser->problem_mark.line + 1;
    if (parser->error == YAML_SCANNER_ERROR && is_indented_with_tab(line_at(text, line)))
        return refuse(document, line,
                      "this line is indented with a tab, which YAML forbids; indent with spaces, "
                      "not tabs, two for each level");
    if (parser->problem_mark.column == 0 && memmem(bytes, text.size, "```", 3) != NULL &&
        parser->error == YAML_SCANNER_ERROR)
        return refuse(document, line,
                      "this is not valid YAML: %s; remove the ``` lines that were copied with the flow",
                      parser->problem);
    char context[200] = "";
    if (parser->context != NULL)
        snprintf(context, sizeof context, " (%s, line %zu)", parser->context, parser->context_mark.line + 1);
    struct failure cause = {""};
    fail(&cause, "this is not valid YAML: %s%s; %s", parser->problem, context,
         parser->error == YAML_COMPOSER_ERROR
             ? "define each &anchor once, before its use"
             : "indent with spaces, not tabs, line keys up, and put 'single quotes' around a value "
               "that holds any of : # \\ * { } [ ]");
    /* A lookalike makes a value run on, so the parser stumbles only on a later line. */
    return refuse_with_hint(document, line, cause.message, parser->error == YAML_COMPOSER_ERROR ? line : 1,
                            line);
}

/*
 * libyaml compares each %TAG with every other before it gives an event, and copies its text into each value
 * that uses it. Whatever else is wrong is left to the next pass, which will not get further than this one.
 */
static bool check_directives(struct document *document, yaml_parser_t *parser) {
    size_t depth = 0;

    for (yaml_token_t token; depth <= DEPTH_MAX && yaml_parser_scan(parser, &token);) {
        yaml_token_type_t type = token.type;
        size_t line = token.start_mark.line + 1;
        yaml_token_delete(&token);
        if (type == YAML_TAG_DIRECTIVE_TOKEN)
            return refuse(document, line, "a flow has no use for %%TAG; remove this line");
        if (type == YAML_STREAM_END_TOKEN)
            break;
        depth += type == YAML_FLOW_SEQUENCE_START_TOKEN || type == YAML_FLOW_MAPPING_START_TOKEN;
        depth -= depth > 0 && (type == YAML_FLOW_SEQUENCE_END_TOKEN || type == YAML_FLOW_MAPPING_END_TOKEN);
    }
    parser->error = YAML_NO_ERROR;
    return true;
}

struct shape {
    size_t depth;
    size_t value_count;
    size_t reference_count;
    bool has_ended; /* The first document. */
};

static bool check_event(const struct document *document, const yaml_event_t *event, struct shape *shape) {
    size_t line = event->start_mark.line + 1;

    switch (event->type) {
    case YAML_DOCUMENT_END_EVENT:
        shape->has_ended = true;
        return true;
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT:
        shape->depth--;
        return true;
    case YAML_MAPPING_START_EVENT:
        shape->depth++;
        shape->reference_count += event->data.mapping_start.anchor != NULL;
        break;
    case YAML_SEQUENCE_START_EVENT:
        shape->depth++;
        shape->reference_count += event->data.sequence_start.anchor != NULL;
        break;
    case YAML_SCALAR_EVENT:
        if (shape->has_ended && event->data.scalar.length == 0)
            return true; /* A closing "---". */
        if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
            strstr((const char *)event->data.scalar.value, NO_BREAK_SPACE) != NULL)
            return fail(document->failure,
                        "%s:%zu: this holds a no-break space; replace it with a plain space, or put "
                        "quotes around a value that needs it",
                        document->file_name, line);
        shape->reference_count += event->data.scalar.anchor != NULL;
        break;
    case YAML_ALIAS_EVENT:
        shape->reference_count++;
        break;
    default:
        return true;
    }
    if (shape->has_ended)
        return refuse(document, line, "a second YAML document begins; remove the \"---\" and join the two");
    if (shape->depth > DEPTH_MAX)
        return refuse(document, line, "this is nested more than %d deep; look for a missing bracket",
                      DEPTH_MAX);
    if (++shape->value_count > VALUES_MAX)
        return refuse(document, line,
                      "there are more than %d keys and values; check that it is the right file", VALUES_MAX);
    return shape->reference_count <= ANCHORS_AND_ALIASES_MAX ||
           refuse(document, line, "there are more than %d anchors and aliases; write the values out",
                  ANCHORS_AND_ALIASES_MAX);
}

static bool check_shape(struct document *document, yaml_parser_t *parser) {
    struct shape shape = {0};

    for (yaml_event_t event; yaml_parser_parse(parser, &event);) {
        bool is_last = event.type == YAML_STREAM_END_EVENT;
        bool is_fine = check_event(document, &event, &shape);
        yaml_event_delete(&event);
        if (is_last || !is_fine)
            return is_fine;
    }
    return false;
}

static bool build_tree(struct document *document, yaml_parser_t *parser) {
    return yaml_parser_load(parser, &document->yaml);
}

static bool run_pass(struct document *document, struct flowring_slice text,
                     bool (*pass)(struct document *, yaml_parser_t *)) {
    yaml_parser_t parser;

    if (!yaml_parser_initialize(&parser))
        return fail(document->failure, "out of memory");
    yaml_parser_set_input_string(&parser, text.size > 0 ? text.data : "", text.size);
    bool passed = pass(document, &parser);
    if (parser.error != YAML_NO_ERROR)
        refuse_syntax(document, &parser, text);
    yaml_parser_delete(&parser);
    return passed;
}

bool document_load(struct document *document, struct flowring_slice text) {
    if (text.size > (size_t)FLOWRING_FLOW_BYTES_MAX)
        return refuse(document, 1, "a flow takes at most %d KiB; move long scripts to files of their own",
                      FLOWRING_FLOW_BYTES_MAX / 1024);
    size_t mark_size = strlen(BYTE_ORDER_MARK);
    document->text = text;
    if (text.size >= mark_size && memcmp(text.data, BYTE_ORDER_MARK, mark_size) == 0)
        document->text = (struct flowring_slice){(const char *)text.data + mark_size, text.size - mark_size};
    return run_pass(document, text, check_directives) && run_pass(document, text, check_shape) &&
           run_pass(document, text, build_tree);
}

void document_free(struct document *document) {
    yaml_document_delete(&document->yaml);
}

/* ---- Words -------------------------------------------------------------------------------------- */

int find_word(const char *typed, const char *const *words) {
    for (int index = 0; words[index] != NULL; index++)
        if (strcasecmp(typed, words[index]) == 0)
            return index;
    return -1;
}

bool refuse_word(const struct document *document, size_t line, const char *what, const char *typed,
                 const char *const *words) {
    struct suggestion suggestion = {.typed = typed};
    char choices[400] = "";

    for (const char *const *word = words; *word != NULL; word++) {
        size_t size = strlen(choices);
        suggestion_consider(&suggestion, *word);
        snprintf(choices + size, sizeof choices - size, "%s%s",
                 word == words ? "" : (word[1] == NULL ? " or " : ", "), *word);
    }
    if (suggestion.best != NULL)
        return refuse(document, line, "unknown %s \"%.100s\"; did you mean \"%s\"?", what, typed,
                      suggestion.best);
    return refuse(document, line, "unknown %s \"%.100s\"; use %s", what, typed, choices);
}

bool check_name(const struct document *document, size_t line, const char *name) {
    size_t size = strlen(name);
    bool is_valid = size > 0 && size <= FLOW_NAME_BYTES_MAX && name[0] != ' ' && name[size - 1] != ' ';

    for (size_t index = 0; is_valid && index < size; index++)
        is_valid = !iscntrl((unsigned char)name[index]);
    return is_valid || refuse(document, line,
                              "a name takes 1 to %d bytes, with no control character and no space at either "
                              "end; choose one like read-log",
                              FLOW_NAME_BYTES_MAX);
}

/* ---- Nodes -------------------------------------------------------------------------------------- */

static bool is_null(const yaml_node_t *node) {
    static const char *const spellings[] = {"", "~", "null", NULL};

    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           find_word((const char *)node->data.scalar.value, spellings) >= 0;
}

static bool check_count(const struct document *document, const yaml_node_t *node, const char *what,
                        size_t count, size_t count_max) {
    return count <= count_max ||
           refuse(document, line_of(node), "%s has %zu entries; keep it to %zu", what, count, count_max);
}

bool open_mapping(const struct document *document, const yaml_node_t *node, const char *what,
                  const char *example, size_t count_max, size_t *count) {
    *count = 0;
    if (node == NULL || is_null(node))
        return true;
    if (node->type != YAML_MAPPING_NODE)
        return refuse(document, line_of(node), "%s must be keys with values; write it like %s", what,
                      example);
    *count = entry_count_of(node);
    return check_count(document, node, what, *count, count_max);
}

bool open_list(const struct document *document, const yaml_node_t *node, const char *what,
               const char *example, size_t count_max, size_t *count) {
    *count = 0;
    if (node == NULL || is_null(node))
        return true;
    if (node->type != YAML_SEQUENCE_NODE)
        return refuse(document, line_of(node), "%s must be a list; write it like %s", what, example);
    *count = (size_t)(node->data.sequence.items.top - node->data.sequence.items.start);
    return check_count(document, node, what, *count, count_max);
}

bool mapping_entry(struct document *document, const yaml_node_t *mapping, size_t index,
                   struct yaml_entry *entry) {
    const yaml_node_pair_t *pair = &mapping->data.mapping.pairs.start[index];
    const yaml_node_t *key = yaml_document_get_node(&document->yaml, pair->key);

    *entry = (struct yaml_entry){"", line_of(key), yaml_document_get_node(&document->yaml, pair->value), key};
    return read_scalar(document, key, "a key", &entry->key) &&
           (strcmp(entry->key, "<<") != 0 ||
            refuse(document, entry->line, "merging with \"<<\" is not supported; write the keys out"));
}

const yaml_node_t *sequence_item(struct document *document, const yaml_node_t *list, size_t index) {
    return yaml_document_get_node(&document->yaml, list->data.sequence.items.start[index]);
}

size_t entry_count_of(const yaml_node_t *mapping) {
    return mapping != NULL && mapping->type == YAML_MAPPING_NODE
               ? (size_t)(mapping->data.mapping.pairs.top - mapping->data.mapping.pairs.start)
               : 0;
}

const yaml_node_t *mapping_value(struct document *document, const yaml_node_t *mapping, const char *key) {
    struct yaml_entry entry;

    for (size_t index = 0; index < entry_count_of(mapping); index++)
        if (mapping_entry(document, mapping, index, &entry) && strcasecmp(entry.key, key) == 0)
            return entry.value;
    return NULL;
}

bool sort_entries(struct document *document, const yaml_node_t *mapping, const char *what,
                  const char *example, const char *const *keys, struct yaml_entry *entries) {
    size_t count;
    struct yaml_entry entry;

    for (size_t index = 0; keys[index] != NULL; index++)
        entries[index] = (struct yaml_entry){.key = keys[index]};
    if (!open_mapping(document, mapping, what, example, KEYS_MAX, &count))
        return false;
    for (size_t index = 0; index < count; index++) {
        if (!mapping_entry(document, mapping, index, &entry))
            return false;
        int place = find_word(entry.key, keys);
        if (place < 0)
            return refuse_word(document, entry.line, "key", entry.key, keys);
        if (entries[place].value != NULL)
            return refuse(document, entry.line, "\"%s\" is already given on line %zu; keep one of the two",
                          keys[place], entries[place].line);
        entries[place] = (struct yaml_entry){keys[place], entry.line, entry.value, entry.key_node};
    }
    return true;
}

bool read_scalar(const struct document *document, const yaml_node_t *node, const char *what,
                 const char **text) {
    *text = "";
    if (node->type != YAML_SCALAR_NODE)
        return refuse(document, line_of(node),
                      "%s must be a single value; put 'single quotes' around it if it is one", what);
    *text = (const char *)node->data.scalar.value;
    return strlen(*text) == node->data.scalar.length ||
           refuse(document, line_of(node), "%s holds a NUL; remove it", what);
}

bool read_value(const struct document *document, const struct yaml_entry *entry, const char **text) {
    return read_scalar(document, entry->value, entry->key, text) &&
           ((**text != '\0' && !is_null(entry->value)) ||
            refuse(document, entry->line, "\"%.100s\" has no value; give one, or remove the key",
                   entry->key));
}
