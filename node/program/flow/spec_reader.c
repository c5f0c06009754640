#include "node/program/flow/spec_reader.h"

#include "node/program/base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stddef.h>
#include <strings.h>
#include <xxhash.h>

#define NODE_VARIABLE "${node}"
#define STEP_EXAMPLE "- {name: drop, type: discard, from: events}"
#define DURATION_NS_MAX (SECOND_NS * 86400 * 3650)

enum {
    ARGUMENTS_MAX = 1024,
    PATH_BYTES_MAX = 1024,
    STEP_TEXT_BYTES_MAX = 128 * 1024, /* Through aliases, a step could hold far more than the file does. */
};

struct reading {
    struct document *document;
    const char *node_id;
    struct step *step;
    size_t text_bytes;
    const struct entry *entry;
    const struct key *key;
    const char *text; /* The entry's value, if the key takes a single one. */
};

struct key {
    const char *name;
    bool (*read)(struct reading *reading, void *field);
    size_t offset;
    const char *example;
    const char *const *choices;
    bool is_compound;
};

static bool refuse_value(const struct reading *reading, const char *cause) {
    return refuse(reading->document, reading->entry->line, "%s: \"%.100s\" %s; write it like %s: %s",
                  reading->key->name, reading->text, cause, reading->key->name, reading->key->example);
}

/* ---- Texts -------------------------------------------------------------------------------------- */

/* Gives the memory to the step. Returns NULL on failure. */
static void *own(const struct reading *reading, void *memory) {
    struct encoder *allocations = &reading->step->allocations;

    encode_raw(allocations, &memory, sizeof memory);
    if (memory != NULL && !allocations->failed)
        return memory;
    free(memory);
    fail(reading->document->failure, "out of memory");
    return NULL;
}

static bool take_in(struct reading *reading, const char *text) {
    size_t size = strlen(text) + 1;

    reading->step->digest = XXH3_64bits_withSeed(text, size, reading->step->digest);
    return (reading->text_bytes += size) <= STEP_TEXT_BYTES_MAX ||
           refuse(reading->document, reading->entry->line,
                  "a processor takes at most %d KiB of text; move a long script to a file of its own",
                  STEP_TEXT_BYTES_MAX / 1024);
}

/* Puts the node's id in place of ${node}, with a backslash before each of its characters in `special`. */
static bool expand(const struct reading *reading, const char *text, const char *special, const char **field) {
    struct encoder expanded = {0};

    for (const char *variable; (variable = strstr(text, NODE_VARIABLE)) != NULL;
         text = variable + strlen(NODE_VARIABLE)) {
        encode_raw(&expanded, text, (size_t)(variable - text));
        for (const char *letter = reading->node_id; *letter != '\0'; letter++) {
            encode_raw(&expanded, "\\", strchr(special, *letter) != NULL);
            encode_raw(&expanded, letter, 1);
        }
    }
    record_add_text(&expanded, text);
    if (expanded.failed)
        encoder_fini(&expanded);
    return (*field = own(reading, expanded.data)) != NULL;
}

static bool read_name(struct reading *reading, void *field) {
    return check_name(reading->document, reading->entry->line, reading->text) &&
           (*(const char **)field = own(reading, strdup(reading->text))) != NULL;
}

static bool check_path(const struct reading *reading) {
    const struct document *document = reading->document;
    size_t line = reading->entry->line;

    if (strlen(reading->text) > PATH_BYTES_MAX)
        return refuse(document, line, "%s is longer than %d bytes; choose a shorter one", reading->key->name,
                      PATH_BYTES_MAX);
    if (strncmp(reading->text, "~/", 2) == 0)
        return refuse(document, line, "only a shell knows what ~ stands for; write the path in full");
    if (strpbrk(reading->text, "\r\n") != NULL)
        return refuse(document, line, "%s holds a line break; write it on one line", reading->key->name);
    for (const char *variable = reading->text; (variable = strstr(variable, "${")) != NULL; variable++)
        if (strncmp(variable, NODE_VARIABLE, strlen(NODE_VARIABLE)) != 0)
            return refuse(document, line, "unknown variable at \"%.40s\"; the only one is " NODE_VARIABLE,
                          variable);
    return true;
}

static bool read_path(struct reading *reading, void *field) {
    return check_path(reading) && expand(reading, reading->text, "", field);
}

static bool read_pattern(struct reading *reading, void *field) {
    return check_path(reading) && expand(reading, reading->text, "*?[\\", field);
}

static bool read_text(struct reading *reading, void *field) {
    return (*(const char **)field = own(reading, strdup(reading->text))) != NULL;
}

static bool read_port_id(struct reading *reading, void *field) {
    return site_id_parse(reading->text, &(struct site_id){""}) ? read_text(reading, field)
                                                               : refuse_value(reading, "is not a port's id");
}

static bool read_urls(struct reading *reading, void *field) {
    struct site_urls *urls = *(struct site_urls **)field = own(reading, malloc(sizeof *urls));
    struct failure cause = {""};

    return urls != NULL && (site_urls_parse(reading->text, urls, &cause) ||
                            refuse(reading->document, reading->entry->line, "url: %s", cause.message));
}

static bool read_choice(struct reading *reading, void *field) {
    int index = find_word(reading->text, reading->key->choices);

    memcpy(field, &index, sizeof index);
    return index >= 0 || refuse_word(reading->document, reading->entry->line, reading->key->name,
                                     reading->text, reading->key->choices);
}

/* ---- Numbers ------------------------------------------------------------------------------------ */

static bool check_parsed(const struct reading *reading, enum flowring_status status,
                         const struct flowring_error *error) {
    return status == FLOWRING_OK ||
           refuse(reading->document, reading->entry->line, "%s: %s", reading->key->name, error->message);
}

static bool read_size(struct reading *reading, void *field) {
    struct flowring_error error;
    return check_parsed(reading, flowring_parse_size(reading->text, field, &error), &error);
}

static bool read_duration(struct reading *reading, void *field) {
    struct flowring_error error;
    return check_parsed(reading, flowring_parse_duration(reading->text, field, &error), &error) &&
           (*(uint64_t *)field <= DURATION_NS_MAX || refuse_value(reading, "is more than ten years"));
}

static bool check_positive(const struct reading *reading, const uint64_t *number) {
    return *number > 0 || refuse_value(reading, "must be more than 0");
}

static bool read_positive_size(struct reading *reading, void *field) {
    return read_size(reading, field) && check_positive(reading, field);
}

static bool read_period(struct reading *reading, void *field) {
    return read_duration(reading, field) && check_positive(reading, field);
}

static bool read_count(struct reading *reading, void *field) {
    if (reading->text[strspn(reading->text, "0123456789")] != '\0')
        return refuse_value(reading, "is not a whole number in plain digits");
    errno = 0;
    *(uint64_t *)field = strtoull(reading->text, NULL, 10);
    return errno == 0 ? check_positive(reading, field) : refuse_value(reading, "is too large");
}

static bool read_port(struct reading *reading, void *field) {
    return read_count(reading, field) &&
           (*(uint64_t *)field <= UINT16_MAX || refuse_value(reading, "is above 65535"));
}

static bool read_rate(struct reading *reading, void *field) {
    static const char *const units[] = {"", "/s", "/sec", "/second", NULL};
    char *end;
    double rate = *(double *)field = strtod(reading->text, &end);

    return (rate >= 1e-6 && rate <= 1e9 && find_word(end + strspn(end, " "), units) >= 0) ||
           refuse_value(reading, "is not a number of flowfiles a second, above 0");
}

/* ---- Lists and mappings ------------------------------------------------------------------------- */

static bool read_command(struct reading *reading, void *field) {
    struct document *document = reading->document;
    const yaml_node_t *list = reading->entry->value;
    size_t count;

    if (!open_list(document, list, "command", "[gzip, -d], or [sh, -c, 'SCRIPT'] for a shell", ARGUMENTS_MAX,
                   &count))
        return false;
    const char **argv = *(const char ***)field = own(reading, calloc(count + 1, sizeof *argv));
    if (argv == NULL)
        return false;
    for (size_t index = 0; index < count; index++) {
        const char *text;
        if (!read_scalar(document, list_item(document, list, index), "an argument", &text) ||
            !take_in(reading, text) || !expand(reading, text, "", &argv[index]))
            return false;
    }
    return (count > 0 && argv[0][0] != '\0') ||
           refuse(document, reading->entry->line, "command names no program; write it like [gzip, -d]");
}

static bool read_extract(struct reading *reading, void *field) {
    struct document *document = reading->document;
    const yaml_node_t *mapping = reading->entry->value;
    size_t count;

    if (!open_mapping(document, mapping, "extract", reading->key->example, EXTRACT_RULES_MAX, &count))
        return false;
    for (size_t index = 0; index < count; index++) {
        struct entry rule;
        struct failure cause = {""};
        const char *pattern;
        const char *name;
        if (!mapping_entry(document, mapping, index, &rule) || !read_value(document, &rule, &pattern) ||
            !take_in(reading, rule.key) || !take_in(reading, pattern) ||
            (name = own(reading, strdup(rule.key))) == NULL)
            return false;
        if (!extractor_add(field, flowring_text(name), pattern, &cause))
            return refuse(document, rule.line, "extract \"%.100s\": %s", name, cause.message);
    }
    return true;
}

/* ---- The keys ----------------------------------------------------------------------------------- */

#define FIELD(name) offsetof(struct step, name)
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Choices are in the order of their enum. */
static const struct key KEYS[STEP_KEY_COUNT] = {
    [KEY_NAME] = {"name", read_name, FIELD(name), "read-log", NULL, false},
    [KEY_TYPE] = {"type", NULL, 0, "tail", NULL, false},
    [KEY_RUN_ON] = {"run-on", read_choice, FIELD(run_on), "all", CHOICES("all", "primary"), false},
    [KEY_FROM] = {"from", read_name, FIELD(from), "QUEUE", NULL, false},
    [KEY_TO] = {"to", read_name, FIELD(to), "QUEUE", NULL, false},
    [KEY_PATH] = {"path", read_path, FIELD(path), "/mnt/shared/NAME", NULL, false},
    [KEY_ROTATED] = {"rotated", read_pattern, FIELD(rotated), "/mnt/shared/app.log.*", NULL, false},
    [KEY_EXTRACT] = {"extract", read_extract, FIELD(extractor), "{host: '^(\\S+)'}", NULL, true},
    [KEY_SPLIT] = {"split", read_choice, FIELD(split), "lines", CHOICES("lines", "files", "flowfile-v3"),
                   false},
    [KEY_SETTLE] = {"settle", read_duration, FIELD(settle_ns), "5s", NULL, false},
    [KEY_AFTER] = {"after", read_choice, FIELD(after), "keep", CHOICES("keep", "delete"), false},
    [KEY_LINKS] = {"links", read_choice, FIELD(links), "inside", CHOICES("inside", "follow"), false},
    [KEY_SIZE] = {"size", read_size, FIELD(size), "1K", NULL, false},
    [KEY_RATE] = {"rate", read_rate, FIELD(rate), "1000", NULL, false},
    [KEY_COUNT] = {"count", read_count, FIELD(count), "1000000", NULL, false},
    [KEY_DIRECTORY] = {"directory", read_path, FIELD(directory), "/srv/out/" NODE_VARIABLE, NULL, false},
    [KEY_FORMAT] = {"format", read_choice, FIELD(format), "lines",
                    CHOICES("lines", "files", "jsonl", "flowfile-v3"), false},
    [KEY_ROLL_BYTES] = {"roll-bytes", read_positive_size, FIELD(roll_bytes), "100 MB", NULL, false},
    [KEY_ROLL_INTERVAL] = {"roll-interval", read_period, FIELD(roll_interval_ns), "5 min", NULL, false},
    [KEY_COMMAND] = {"command", read_command, FIELD(command), "[gzip, -d]", NULL, true},
    [KEY_FEED] = {"feed", read_choice, FIELD(feed), "files", CHOICES("lines", "files"), false},
    [KEY_EVERY] = {"every", read_period, FIELD(every_ns), "5 min", NULL, false},
    [KEY_TIMEOUT] = {"timeout", read_period, FIELD(timeout_ns), "5 min", NULL, false},
    [KEY_PORT] = {"port", read_port, FIELD(port), "8081", NULL, false},
    [KEY_MAX_BODY_BYTES] = {"max-body-bytes", read_positive_size, FIELD(body_bytes_max), "1 GB", NULL, false},
    [KEY_URL] = {"url", read_urls, FIELD(urls), "https://nifi-1:8443/nifi", NULL, false},
    [KEY_PORT_NAME] = {"port-name", read_text, FIELD(port_name), "ingest", NULL, false},
    [KEY_PORT_ID] = {"port-id", read_port_id, FIELD(port_id), "3f2b8c1e-0a4d-4e7b-9c55-7d1f6a2b9e10", NULL,
                     false},
    [KEY_TRANSPORT] = {"transport", read_choice, FIELD(transport), "http", CHOICES("raw", "http"), false},
    [KEY_COMPRESS] = {"compress", read_choice, FIELD(compress), "zlib", CHOICES("none", "zlib"), false},
};

/* The type comes first, wherever it stands, since it decides which keys there are. */
static const struct step_type *read_type(struct document *document, const yaml_node_t *mapping) {
    const char *names[STEP_TYPES_MAX];
    struct entry entry;
    size_t count;

    for (size_t index = 0; index < STEP_TYPES_MAX; index++)
        names[index] = STEP_TYPES[index].name;
    if (!open_mapping(document, mapping, "a processor", STEP_EXAMPLE, SIZE_MAX, &count))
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
            return &STEP_TYPES[found];
        refuse_word(document, entry.line, "type", text, names);
        return NULL;
    }

    /* A misspelt "type" gets the better message. */
    const char *keys[STEP_KEY_COUNT + 1] = {0};
    struct entry entries[STEP_KEY_COUNT];
    for (size_t key = 0; key < STEP_KEY_COUNT; key++)
        keys[key] = KEYS[key].name;
    if (sort_entries(document, mapping, "a processor", STEP_EXAMPLE, keys, entries))
        refuse(document, line_of(mapping), "this processor has no \"type\"; add one, like type: tail");
    return NULL;
}

static bool read_keys(struct reading reading, const yaml_node_t *mapping) {
    struct step *step = reading.step;
    unsigned required = step->type->required | KEY_BIT(NAME) | KEY_BIT(TYPE);
    unsigned allowed = required | step->type->optional | KEY_BIT(RUN_ON);
    const char *names[STEP_KEY_COUNT + 1] = {0};
    struct entry entries[STEP_KEY_COUNT];
    size_t count = 0;

    for (unsigned key = 0; key < STEP_KEY_COUNT; key++)
        if (allowed & 1U << key)
            names[count++] = KEYS[key].name;
    if (!sort_entries(reading.document, mapping, "a processor", STEP_EXAMPLE, names, entries))
        return false;
    for (unsigned key = 0, next = 0; key < STEP_KEY_COUNT; key++) {
        if (!(allowed & 1U << key))
            continue;
        reading.key = &KEYS[key];
        reading.entry = &entries[next++];
        reading.text = "";
        if (reading.entry->value == NULL && required & 1U << key)
            return refuse(reading.document, step->line,
                          "this %s processor has no \"%s\"; add one, like %s: %s", step->type->name,
                          KEYS[key].name, KEYS[key].name, KEYS[key].example);
        if (reading.entry->value == NULL)
            continue;
        step->key_lines[key] = reading.entry->line;
        if ((!KEYS[key].is_compound && !read_value(reading.document, reading.entry, &reading.text)) ||
            !take_in(&reading, KEYS[key].name) || !take_in(&reading, reading.text) ||
            (KEYS[key].read != NULL && !KEYS[key].read(&reading, (char *)step + KEYS[key].offset)))
            return false;
    }
    return true;
}

struct step *step_read(struct document *document, const yaml_node_t *mapping, const char *node_id) {
    const struct step_type *type = read_type(document, mapping);
    struct step *step = type != NULL ? calloc(1, sizeof *step) : NULL;

    if (step == NULL) {
        fail(document->failure, "out of memory");
        return NULL;
    }
    *step = (struct step){.type = type, .line = line_of(mapping), .run_on = type->run_on};
    if (read_keys((struct reading){.document = document, .node_id = node_id, .step = step}, mapping) &&
        (type->complete == NULL || type->complete(document, step)))
        return step;
    step_destroy(step);
    return NULL;
}

void step_destroy(struct step *step) {
    if (step == NULL)
        return;
    void **allocations = (void *)step->allocations.data;
    for (size_t index = 0; index < step->allocations.size / sizeof *allocations; index++)
        free(allocations[index]);
    encoder_fini(&step->allocations);
    extractor_destroy(step->extractor);
    free(step);
}
