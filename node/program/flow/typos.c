/*
 * Finds slips in values that are valid as they stand: characters that pass for others, and false variables.
 */
#include "node/program/flow/lookalikes.h"
#include "node/program/flow/review.h"

#include <ctype.h>
#include <strings.h>

#define WORD_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

enum { SHOWN_BYTES_MAX = 60 };

/* What a value is for decides what it can mean. */
enum role {
    ROLE_NAME,
    ROLE_PATH,
    ROLE_PROGRAM,
    ROLE_ARGUMENT,
    ROLE_SCRIPT, /* An argument after an option like -c. */
    ROLE_DATA,   /* A pattern, or anything else in which any character may be meant. */
};

struct typed_value {
    struct flow *flow;
    enum role role;
    const char *text;
    size_t line;
    bool is_bare; /* It has no quotes around it. */
};

static bool is_of_command(enum role role) {
    return role == ROLE_PROGRAM || role == ROLE_ARGUMENT || role == ROLE_SCRIPT;
}

/* ---- Characters --------------------------------------------------------------------------------- */

static bool note_lookalike(const struct typed_value *value, enum finding finding,
                           const struct lookalike *found) {
    return found != NULL &&
           note(value->flow, finding, value->line, "\"%.100s\" holds %s, which is taken as part of it; %s%s",
                value->text, found->name, found->remedy,
                value->is_bare && !is_of_command(value->role)
                    ? ", or put straight quotes around a value that needs it"
                    : "");
}

/* A pattern or an argument may be about curly quotes, but nothing matches one that stands before ^. */
static bool review_quotes(const struct typed_value *value) {
    struct flowring_slice text = flowring_text(value->text);
    const struct lookalike *first = lookalike_at_start(text, LOOKALIKE_QUOTE);

    if (first == NULL)
        return note_lookalike(value, DOUBT, lookalike_at_end(text, LOOKALIKE_QUOTE));
    bool may_be_meant = value->role == ROLE_ARGUMENT ||
                        (value->role == ROLE_DATA && value->text[strlen(first->bytes)] != '^');
    return note_lookalike(value, may_be_meant ? DOUBT : MISTAKE, first);
}

static bool review_characters(const struct typed_value *value) {
    struct flowring_slice text = flowring_text(value->text);
    enum finding finding = value->role <= ROLE_PROGRAM ? MISTAKE : DOUBT;

    if (value->is_bare && (review_quotes(value) ||
                           note_lookalike(value, finding, lookalike_within(text, LOOKALIKE_INVISIBLE)) ||
                           note_lookalike(value, finding, lookalike_at_start(text, LOOKALIKE_SPACE)) ||
                           note_lookalike(value, finding, lookalike_at_end(text, LOOKALIKE_SPACE))))
        return true;
    return note_lookalike(
        value, DOUBT,
        lookalike_within(text, is_of_command(value->role) ? LOOKALIKE_ANY : LOOKALIKE_INVISIBLE));
}

/* ---- Variables ---------------------------------------------------------------------------------- */

/*
 * Something that is written as variables are elsewhere: $NAME, ${ NAME }, $(NAME), {NAME}, %NAME% or <NAME>.
 */
struct false_variable {
    const char *start;
    size_t size;
    char name[SHOWN_BYTES_MAX];
};

/* Finds the next after the one in `found`, which begins with `start` alone. It passes over ${node}. */
static bool next_variable(struct false_variable *found) {
    for (const char *at = found->start + found->size; (at = strpbrk(at, "${%<")) != NULL;) {
        const char *name = at + 1 + (*at == '$' || *at == '{' ? strspn(at + 1, "{(") : 0);
        bool is_enclosed = *at != '$' || name > at + 1;
        name += is_enclosed ? strspn(name, " ") : 0;
        size_t size = strspn(name, WORD_BYTES);
        const char *end = name + size + (is_enclosed ? strspn(name + size, " ") : 0);
        size_t closing_size = is_enclosed ? strspn(end, *at == '%' ? "%" : "})>") : 0;
        if (isalpha((unsigned char)*name) && (*at == '$' || closing_size > 0) &&
            strncmp(at, NODE_VARIABLE, strlen(NODE_VARIABLE)) != 0) {
            found->start = at;
            found->size = (size_t)(end - at) + closing_size;
            snprintf(found->name, sizeof found->name, "%.*s", (int)size, name);
            return true;
        }
        at = name + size;
    }
    return false;
}

static bool is_assigned(const char *script, const char *name) {
    static const char *const forms[][2] = {{"", "="}, {"for ", " "}, {"read ", ""}, {"read -r ", ""}};
    char phrase[2 * SHOWN_BYTES_MAX];

    for (size_t index = 0; index < COUNT_OF(forms); index++) {
        snprintf(phrase, sizeof phrase, "%s%s%s", forms[index][0], name, forms[index][1]);
        if (strstr(script, phrase) != NULL)
            return true;
    }
    return false;
}

static bool review_variables(const struct typed_value *value) {
    static const char *const node_names[] = {"node", "node_id", "nodeid", NULL};
    static const char *const shell_names[] = {"home", "host", "hostname", "user", "pwd", "tmpdir", NULL};

    for (struct false_variable found = {.start = value->text}; next_variable(&found);) {
        int size = (int)MIN(found.size, SHOWN_BYTES_MAX);
        bool is_node = find_word(found.name, node_names) >= 0;
        bool has_dollar = *found.start == '$';
        if (value->role == ROLE_SCRIPT) {
            /* One that the script sets ends the search, which keeps it linear. */
            if (is_node || (has_dollar && found.start[1] != '(' && strcmp(found.name, "hostname") == 0))
                return !is_assigned(value->text, found.name) &&
                       note(value->flow, DOUBT, value->line,
                            "\"%.*s\" is left to the script, which does not seem to set it; for the node's "
                            "id, "
                            "write " NODE_VARIABLE,
                            size, found.start);
        } else if (value->role == ROLE_ARGUMENT) {
            if (is_node || (has_dollar && strchr(value->text, ' ') == NULL))
                return note(
                    value->flow, DOUBT, value->line,
                    "the program gets \"%.*s\" as it is written; for the node's id write " NODE_VARIABLE
                    ", and for a shell's variables [sh, -c, 'SCRIPT']",
                    size, found.start);
        } else if (is_node || has_dollar || find_word(found.name, shell_names) >= 0) {
            bool is_sure =
                is_node || (has_dollar && (found.start[1] == '{' || find_word(found.name, shell_names) >= 0));
            return note(
                value->flow, is_sure ? MISTAKE : DOUBT, value->line,
                "\"%.*s\" is not replaced, so every node takes it as it is written; the only variable "
                "is " NODE_VARIABLE ", the node's id",
                size, found.start);
        }
    }
    return false;
}

/* ~ and ~USER, but not a name like ~$report.xlsx. */
static bool review_tilde(const struct typed_value *value) {
    const char *text = value->text;

    return value->role != ROLE_SCRIPT && text[0] == '~' &&
           (text[1] == '\0' || text[1 + strspn(text + 1, WORD_BYTES ".-")] == '/') &&
           note(value->flow, value->role == ROLE_ARGUMENT ? DOUBT : MISTAKE, value->line,
                "only a shell knows what ~ stands for; write the path in full");
}

/* ---- Values ------------------------------------------------------------------------------------- */

static bool review_scalar(struct flow *flow, const yaml_node_t *node, enum role role) {
    if (node == NULL || node->type != YAML_SCALAR_NODE)
        return false;
    const struct typed_value value = {flow, role, scalar_text(node), line_of(node),
                                      node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE};
    if (review_characters(&value))
        return true;
    if (role == ROLE_NAME)
        return strstr(value.text, NODE_VARIABLE) != NULL &&
               note(flow, DOUBT, value.line,
                    NODE_VARIABLE " is replaced only in paths and commands; leave it out of \"%.100s\"",
                    value.text);
    return role != ROLE_DATA && (review_tilde(&value) || review_variables(&value));
}

/* Like -c, -ec and perl's -e. */
static bool brings_script(const char *argument) {
    return argument[0] == '-' && argument[1] != '-' && strchr("ce", argument[strlen(argument) - 1]) != NULL;
}

static void review_value(struct flow *flow, const yaml_node_t *node, enum role role) {
    yaml_document_t *yaml = &flow->document.yaml;

    if (node == NULL)
        return;
    review_scalar(flow, node, role);
    for (size_t index = 0; index < entry_count_of(node); index++) {
        review_scalar(flow, yaml_document_get_node(yaml, node->data.mapping.pairs.start[index].key),
                      ROLE_NAME);
        review_scalar(flow, yaml_document_get_node(yaml, node->data.mapping.pairs.start[index].value), role);
    }
    if (node->type != YAML_SEQUENCE_NODE)
        return;
    for (const yaml_node_item_t *item = node->data.sequence.items.start; item < node->data.sequence.items.top;
         item++) {
        const yaml_node_t *scalar = yaml_document_get_node(yaml, *item);
        review_scalar(flow, scalar, role);
        if (is_of_command(role))
            role = brings_script(scalar_text(scalar)) ? ROLE_SCRIPT : ROLE_ARGUMENT;
    }
}

static enum role role_of(enum key_kind kind) {
    switch (kind) {
    case KEY_NAME:
    case KEY_TEXT:
        return ROLE_NAME;
    case KEY_PATH:
    case KEY_INPUT_PATH:
    case KEY_OUTPUT_PATH:
    case KEY_GLOB:
    case KEY_GLOBS:
        return ROLE_PATH;
    case KEY_COMMAND:
        return ROLE_PROGRAM;
    default:
        return ROLE_DATA;
    }
}

/* All of it but the attribute's name has been checked. */
static void review_strategy(struct flow *flow, const yaml_node_t *node) {
    const char *key = scalar_text(node) + strcspn(scalar_text(node), ":");
    bool is_bare = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;

    key += strspn(key, ": \t");
    if (strncmp(key, "${", 2) == 0)
        note(flow, MISTAKE, line_of(node),
             "\"%.100s\" is not replaced; give the attribute's name alone, like hash:host", key);
    else
        review_characters(&(struct typed_value){flow, ROLE_NAME, key, line_of(node), is_bare});
}

static void review_routes(struct flow *flow, const yaml_node_t *list) {
    struct document *document = &flow->document;
    size_t count = 0;

    (void)open_list(document, list, "routes", "", SIZE_MAX, &count); /* It has been read. */
    for (size_t index = 0; index < count; index++) {
        const yaml_node_t *route = sequence_item(document, list, index);
        review_value(flow, mapping_value(document, route, "attribute"), ROLE_NAME);
        review_value(flow, mapping_value(document, route, "matches"), role_of(KEY_PATTERN));
    }
}

void find_typos(struct flow *flow) {
    struct document *document = &flow->document;

    for (const struct flow_queue *queue = flow->queues; queue < flow->queues + flow->queue_count; queue++) {
        if (queue->name != NULL)
            review_scalar(flow, queue->name, ROLE_NAME);
        if (queue->strategy != NULL)
            review_strategy(flow, queue->strategy);
    }
    for (size_t index = 0; index < flow->spec_count; index++) {
        const yaml_node_t *mapping = sequence_item(document, flow->processors, index);
        review_scalar(flow, mapping_value(document, mapping, "name"), ROLE_NAME);
        for (const struct processor_key *key = flow->specs[index]->type->keys; key->name != NULL; key++)
            if (key->kind == KEY_ROUTES)
                review_routes(flow, mapping_value(document, mapping, key->name));
            else if (!key_names_queues(key)) /* A queue's name is reviewed where it is defined. */
                review_value(flow, mapping_value(document, mapping, key->name), role_of(key->kind));
    }
}
