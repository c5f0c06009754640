/* A YAML document of bounded size and depth, read with messages that name the line. */
#pragma once

#include "node/program/base/failure.h"

#include <flowring/flowring.h>

#include <yaml.h>

struct document {
    const char *file_name;
    struct failure *failure;
    struct flowring_slice text; /* Borrowed for as long as something may be refused. */
    yaml_document_t yaml;
};

/* Set the first two fields. Free it only after a success. */
bool document_load(struct document *document, struct flowring_slice text);
void document_free(struct document *document);

static inline size_t line_of(const yaml_node_t *node) {
    return node->start_mark.line + 1;
}

/* Fails with "FILE:LINE: " in front, and returns false. Names any lookalike in that line. */
bool refuse(const struct document *document, size_t line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Refuses a word that is not among `words`, which end with NULL, and says which was probably meant. */
bool refuse_word(const struct document *document, size_t line, const char *what, const char *typed,
                 const char *const *words);

/* Where the word is among `words` in any letter case, or -1. */
int find_word(const char *typed, const char *const *words);

struct yaml_entry {
    const char *key;
    size_t line;
    const yaml_node_t *value; /* NULL for a key that was looked for and is not there. */
    const yaml_node_t *key_node;
};

/*
 * These check the node's kind and count its items; a node with nothing in it has none. `what` names it in
 * messages, and `example` shows one.
 */
bool open_mapping(const struct document *document, const yaml_node_t *node, const char *what,
                  const char *example, size_t count_max, size_t *count);
bool open_list(const struct document *document, const yaml_node_t *node, const char *what,
               const char *example, size_t count_max, size_t *count);

bool mapping_entry(struct document *document, const yaml_node_t *mapping, size_t index,
                   struct yaml_entry *entry);
const yaml_node_t *sequence_item(struct document *document, const yaml_node_t *list, size_t index);

/* For nodes that have been read without a refusal. What is NULL or no mapping has no entries. */
size_t entry_count_of(const yaml_node_t *mapping);
const yaml_node_t *mapping_value(struct document *document, const yaml_node_t *mapping, const char *key);

static inline const char *scalar_text(const yaml_node_t *scalar) {
    return (const char *)scalar->data.scalar.value;
}

/* Puts a mapping's entries at the places of their `keys`. Refuses other keys, and repeated ones. */
bool sort_entries(struct document *document, const yaml_node_t *mapping, const char *what,
                  const char *example, const char *const *keys, struct yaml_entry *entries);

/* The text of a single value, which may be empty. It lasts as long as the document. */
bool read_scalar(const struct document *document, const yaml_node_t *node, const char *what,
                 const char **text);

/* Likewise, and refuses an empty one. */
bool read_value(const struct document *document, const struct yaml_entry *entry, const char **text);

/* The name of a queue or a processor. */
enum { FLOW_NAME_BYTES_MAX = 100 };
bool check_name(const struct document *document, size_t line, const char *name);
