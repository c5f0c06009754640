#include "node/program/nifi/conf.h"

#include <dirent.h>
#include <unistd.h>

char *conf_text(struct conf *conf, const char *format, ...) {
    static char nothing[1];
    va_list values;
    char *text;

    va_start(values, format);
    bool is_made =
        ARRAY_RESERVE(&conf->strings, conf->strings.count + 1) && vasprintf(&text, format, values) >= 0;
    va_end(values);
    if (is_made)
        return conf->strings.items[conf->strings.count++] = text;
    fail(&conf->failure, "out of memory");
    return nothing;
}

void conf_add(struct conf *conf, enum conf_kind kind, const char *name, const char *value,
              const char *origin) {
    if (*value == '\0' || conf_find(conf, kind, name) != NULL)
        return;
    if (conf->count == CONF_ENTRIES_MAX)
        fail(&conf->failure, "%s: a node takes at most %d settings; remove some", origin, CONF_ENTRIES_MAX);
    else
        conf->entries[conf->count++] = (struct conf_entry){
            kind, conf_text(conf, "%s", name), conf_text(conf, "%s", value), conf_text(conf, "%s", origin)};
}

void conf_set(struct conf *conf, const char *option, const char *value, const char *origin) {
    conf_add(conf, CONF_OPTION, option, value, origin);
}

void conf_warn(struct conf *conf, const char *format, ...) {
    char warning[FAILURE_BYTES_MAX];

    FORMAT_ARGUMENTS(warning, format);
    conf_add(conf, CONF_WARNING, warning, warning, "a warning");
}

const struct conf_entry *conf_find(const struct conf *conf, enum conf_kind kind, const char *name) {
    for (const struct conf_entry *entry = conf->entries; entry < conf->entries + conf->count; entry++)
        if (entry->kind == kind && strcasecmp(entry->name, name) == 0)
            return entry;
    return NULL;
}

const char *conf_get(const struct conf *conf, const char *option) {
    const struct conf_entry *entry = conf_find(conf, CONF_OPTION, option);
    return entry != NULL ? entry->value : NULL;
}

bool conf_embeds_zookeeper(const struct conf *conf) {
    const char *zookeeper = conf_get(conf, "zookeeper");
    return zookeeper != NULL && strcasecmp(zookeeper, "embedded") == 0;
}

static const char *locate_entry(struct conf *conf, const char *directory, const char *name) {
    const char *slash = directory[0] != '\0' && directory[strlen(directory) - 1] == '/' ? "" : "/";
    const char *path = conf_text(conf, "%s%s%s", directory, slash, name);
    DIR *listing = access(path, F_OK) != 0 ? opendir(directory) : NULL;

    if (listing == NULL)
        return path;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;)
        if (strcasecmp(entry->d_name, name) == 0)
            path = conf_text(conf, "%s%s%s", directory, slash, entry->d_name);
    closedir(listing);
    return path;
}

const char *conf_locate(struct conf *conf, const char *directory, const char *path) {
    const char *found = *path == '/' ? "/" : directory;

    if (strlen(path) >= PATH_MAX) /* Opening it will say so. */
        return path;
    while (*(path += strspn(path, "/")) != '\0') {
        int size = (int)strcspn(path, "/");
        if (size != 1 || *path != '.')
            found = locate_entry(conf, found, conf_text(conf, "%.*s", size, path));
        path += size;
    }
    return found;
}

void conf_free(struct conf *conf) {
    ARRAY_EACH (text, &conf->strings)
        free(*text);
    ARRAY_FINI(&conf->strings);
}

const char *conf_file_origin(const struct conf_file *file, const struct property *property) {
    return conf_text(file->conf, "%s:%u", file->path, property->line);
}

const struct property *conf_file_get(const struct conf_file *file, const char *key) {
    const struct property *property = properties_find(&file->properties, key);
    if (property == NULL)
        return NULL;
    const struct property *rival = properties_find_rival(&file->properties, property);
    if (rival != NULL)
        fail(&file->conf->failure, "%s:%u: %s has another value on line %u; remove one of them", file->path,
             property->line, property->key, rival->line);
    return *property->value != '\0' ? property : NULL;
}
