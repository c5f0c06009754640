#include "node/program/nifi/nifi.h"

#include "node/program/base/files.h"

#include <expat.h>

enum field { ID, CLASS, CONNECT_STRING, ROOT_NODE, SESSION_TIMEOUT, ACCESS_CONTROL, FIELD_COUNT };
enum { PROVIDER_DEPTH = 2, FIELD_DEPTH = 3, DEPTH_MAX = 16, VALUE_BYTES_MAX = 4096 };

/* The first two are elements, and the rest are names of <property> elements. */
static const char *const field_names[FIELD_COUNT] = {"id",        "class",           "Connect String",
                                                     "Root Node", "Session Timeout", "Access Control"};

struct provider {
    struct {
        char text[VALUE_BYTES_MAX];
        size_t size;
        unsigned long line; /* 0 if it is absent. */
    } fields[FIELD_COUNT];
};

struct scan {
    struct conf *conf;
    const char *path;
    const char *wanted_id;
    XML_Parser parser;
    unsigned depth;
    bool is_in_provider;
    enum field field; /* The one being read, or FIELD_COUNT. */
    struct provider current;
    struct provider chosen;
    bool has_chosen;
};

static const char *value_of(struct conf *conf, const struct provider *provider, enum field field) {
    return value_tidy(conf_text(conf, "%s", provider->fields[field].text));
}

static enum field field_named(char *name) {
    enum field field = 0;
    for (name = value_tidy(name); field < FIELD_COUNT && strcasecmp(field_names[field], name) != 0;)
        field++;
    return field;
}

static void give_up(struct scan *scan, const char *why) {
    fail(&scan->conf->failure, "%s:%lu: %s", scan->path, XML_GetCurrentLineNumber(scan->parser), why);
    XML_StopParser(scan->parser, false);
}

/* Its entities and default attributes can make a small file stand for a huge one. */
static void on_doctype(void *context, const char *name, const char *system_id, const char *public_id,
                       int has_definitions) {
    (void)name, (void)system_id, (void)public_id;
    if (has_definitions)
        give_up(context, "flowring does not read the definitions in a DOCTYPE; write the values out");
}

static void on_start(void *context, const char *element, const char **attributes) {
    struct scan *scan = context;

    if (++scan->depth == PROVIDER_DEPTH &&
        (scan->is_in_provider = strcasecmp(element, "cluster-provider") == 0))
        memset(&scan->current, 0, sizeof scan->current);
    if (scan->depth > DEPTH_MAX)
        give_up(scan, conf_text(scan->conf, "this is nested more than %d deep; look for a missing end tag",
                                DEPTH_MAX));
    if (scan->depth != FIELD_DEPTH || !scan->is_in_provider)
        return;
    for (; *attributes != NULL; attributes += 2)
        if (strcasecmp(attributes[0], "name") == 0)
            element = attributes[1];
    struct long_text name = text_format("%.63s", element);
    if ((scan->field = field_named(name.text)) == FIELD_COUNT)
        return;
    unsigned long line = XML_GetCurrentLineNumber(scan->parser);
    if (scan->current.fields[scan->field].line != 0)
        fail(&scan->conf->failure, "%s:%lu: this provider has \"%s\" twice; remove one", scan->path, line,
             field_names[scan->field]);
    scan->current.fields[scan->field].line = line;
}

static void on_text(void *context, const char *text, int size) {
    struct scan *scan = context;

    if (scan->field == FIELD_COUNT)
        return;
    size_t *used = &scan->current.fields[scan->field].size;
    if (*used + (size_t)size >= VALUE_BYTES_MAX) {
        fail(&scan->conf->failure, "%s:%lu: \"%s\" takes at most %d bytes; shorten it", scan->path,
             scan->current.fields[scan->field].line, field_names[scan->field], VALUE_BYTES_MAX - 1);
        return;
    }
    memcpy(scan->current.fields[scan->field].text + *used, text, (size_t)size);
    *used += (size_t)size;
}

static void on_end(void *context, const char *element) {
    struct scan *scan = context;

    (void)element;
    scan->field = FIELD_COUNT;
    if (scan->depth-- != PROVIDER_DEPTH || !scan->is_in_provider ||
        strcasecmp(value_of(scan->conf, &scan->current, ID), scan->wanted_id) != 0)
        return;
    if (scan->has_chosen)
        fail(&scan->conf->failure, "%s:%lu: two providers have the id %s; remove one", scan->path,
             scan->current.fields[ID].line, scan->wanted_id);
    scan->chosen = scan->current;
    scan->has_chosen = true;
}

static bool parse(struct scan *scan) {
    struct failure *failure = &scan->conf->failure;
    size_t size;
    char *text = text_file_read(scan->path, &size, failure);

    if (text == NULL)
        return false;
    if ((scan->parser = XML_ParserCreate(NULL)) == NULL) {
        fail(failure, "out of memory");
    } else {
        XML_SetUserData(scan->parser, scan);
        XML_SetStartDoctypeDeclHandler(scan->parser, on_doctype);
        XML_SetElementHandler(scan->parser, on_start, on_end);
        XML_SetCharacterDataHandler(scan->parser, on_text);
        if (XML_Parse(scan->parser, text, (int)size, true) != XML_STATUS_OK)
            fail(failure, "%s:%lu: %s; correct the XML there", scan->path,
                 XML_GetCurrentLineNumber(scan->parser), XML_ErrorString(XML_GetErrorCode(scan->parser)));
        XML_ParserFree(scan->parser);
    }
    free(text);
    return !has_failed(failure);
}

static const char *origin_of(const struct scan *scan, enum field field) {
    return conf_text(scan->conf, "%s:%lu", scan->path, scan->chosen.fields[field].line);
}

static bool differ_beyond_blanks(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || *a == '\0')
            return *a != *b;
    }
}

/*
 * NiFi can keep state apart from its elections. flowring fences each write with the election, so it cannot.
 */
static void take_place(struct scan *scan, enum field field, const char *option) {
    const char *value = value_of(scan->conf, &scan->chosen, field);
    const char *earlier = conf_get(scan->conf, option);

    if (earlier == NULL)
        conf_set(scan->conf, option, value, origin_of(scan, field));
    else if (differ_beyond_blanks(earlier, value))
        conf_add(scan->conf, CONF_UNUSED, field_names[field], value, origin_of(scan, field));
}

static void take_access(struct scan *scan) {
    const char *access = value_of(scan->conf, &scan->chosen, ACCESS_CONTROL);
    const char *origin = origin_of(scan, ACCESS_CONTROL);

    if (strcasecmp(access, "Open") == 0)
        conf_set(scan->conf, "zookeeper-access", "open", origin);
    else if (strcasecmp(access, "CreatorOnly") == 0)
        conf_set(scan->conf, "zookeeper-access", "creator-only", origin);
    else if (*access != '\0')
        fail(&scan->conf->failure, "%s: Access Control is Open or CreatorOnly, not \"%s\"", origin, access);
}

void state_management_read(struct conf *conf, const char *path, const char *provider_id,
                           const char *connect_option) {
    struct scan scan = {.conf = conf, .path = path, .wanted_id = provider_id, .field = FIELD_COUNT};

    if (!parse(&scan))
        return;
    if (!scan.has_chosen) {
        fail(&conf->failure,
             "%s has no <cluster-provider> with the id %s; add it, or set "
             "nifi.state.management.provider.cluster",
             path, provider_id);
        return;
    }
    const char *class = value_of(conf, &scan.chosen, CLASS);
    if (*class != '\0' && strcasestr(class, ".ZooKeeperStateProvider") == NULL)
        fail(&conf->failure, "%s: flowring cannot keep state with %s; use the ZooKeeperStateProvider",
             origin_of(&scan, CLASS), class);
    take_place(&scan, CONNECT_STRING, connect_option);
    take_place(&scan, ROOT_NODE, "zookeeper-root");
    conf_set(conf, "session-timeout", value_of(conf, &scan.chosen, SESSION_TIMEOUT),
             origin_of(&scan, SESSION_TIMEOUT));
    take_access(&scan);
}
