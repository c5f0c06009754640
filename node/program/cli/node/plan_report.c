/* Shows a plan to people. */
#include "node/program/cli/node/plan.h"

#include <unistd.h>

enum { ORIGIN_COLUMN = 48 };

static bool is_secret(const char *name) {
    return (strcasestr(name, "passw") != NULL && strstr(name, "store-password-file") == NULL) ||
           strcasestr(name, "digest") != NULL;
}

static void print_setting(const char *name, const char *value, const char *origin, bool is_in_effect) {
    int padding = ORIGIN_COLUMN - (int)(strlen(name) + strlen(" = ") + strlen(value));

    print_line(stdout, "%s = %s%*s  # %s%s", name, value, padding > 0 ? padding : 0, "", origin,
               is_in_effect ? "" : ", not in effect");
}

static void print_entry(const struct conf_entry *entry) {
    print_setting(entry->name, is_secret(entry->name) ? "********" : entry->value, entry->origin,
                  entry->kind != CONF_UNUSED);
}

/* Two of the library's defaults are rules, not values. */
static const char *preset_of(const struct node_plan *plan, const struct flag *flag) {
    static char host_name[HOST_NAME_MAX + 1];

    if (strcmp(flag->name, "id") == 0 && gethostname(host_name, sizeof host_name) == 0)
        return host_name;
    if (strcmp(flag->name, "cluster-port") == 0)
        return plan_cluster_port(plan);
    return flag->preset;
}

static void print_section(const struct conf *conf, enum conf_kind kind, const char *title) {
    for (const struct conf_entry *entry = conf->entries; entry < conf->entries + conf->count; entry++) {
        if (entry->kind != kind)
            continue;
        if (title != NULL)
            printf("\n# %s\n", title);
        title = NULL;
        print_entry(entry);
    }
}

void plan_print(const struct node_plan *plan) {
    struct flag flag;

    for (size_t index = 0; flags_at(&NODE_SETTINGS, index, &flag); index++) {
        const struct conf_entry *entry = conf_find(&plan->conf, CONF_OPTION, flag.name);
        const char *preset = preset_of(plan, &flag);
        if (entry != NULL)
            print_entry(entry);
        else
            print_setting(flag.name, preset != NULL ? preset : "", preset != NULL ? "default" : "not set",
                          true);
    }
    print_section(&plan->conf, CONF_ZOOKEEPER, "For the embedded ZooKeeper");
    print_section(&plan->conf, CONF_UNUSED, "Accepted, but not in effect");
}

static void log_not_in_effect(const struct conf *conf) {
    char names[2048] = "";
    size_t size = 0;

    for (const struct conf_entry *entry = conf->entries; entry < conf->entries + conf->count; entry++)
        if (entry->kind == CONF_UNUSED && size < sizeof names)
            size += (size_t)snprintf(names + size, sizeof names - size, "%s%s", size > 0 ? ", " : "",
                                     entry->name);
    if (size > 0)
        log_warning("these are accepted, but not in effect in this release: %s", names);
}

void plan_log_warnings(const struct node_plan *plan) {
    const struct conf *conf = &plan->conf;

    for (const struct conf_entry *entry = conf->entries; entry < conf->entries + conf->count; entry++)
        if (entry->kind == CONF_WARNING)
            log_warning("%s", entry->value);
    log_not_in_effect(conf);
}
