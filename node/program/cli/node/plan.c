#include "node/program/cli/node/plan.h"

#include "node/program/base/secret_path.h"
#include "node/program/base/spelling.h"
#include "node/program/nifi/nifi.h"

#include <sys/stat.h>
#include <unistd.h>

#define COMMAND_LINE "command line"
#define DEFAULT "default"

/* ---- Files ---- */

static bool find_option(const char *key, struct flag *flag, struct suggestion *suggestion) {
    for (size_t index = 0; flags_at(&NODE_SETTINGS, index, flag); index++) {
        if (strcasecmp(flag->name, key) == 0)
            return true;
        suggestion_consider(suggestion, flag->name);
    }
    return false;
}

static bool takes_a_path(const struct flag *flag) {
    return flag->argument != NULL &&
           (strcmp(flag->argument, "FILE") == 0 || strcmp(flag->argument, "DIR") == 0);
}

static bool is_provider(const char *option) {
    return strcmp(option, "zookeeper") == 0 || strcmp(option, "cluster-dir") == 0;
}

static void read_own_settings(const struct conf_file *file, const char *directory) {
    struct conf *conf = file->conf;
    bool has_provider = conf_get(conf, "zookeeper") != NULL || conf_get(conf, "cluster-dir") != NULL;
    struct flag flag;

    for (size_t index = 0; index < file->properties.count; index++) {
        const struct property *property = &file->properties.items[index];
        struct suggestion suggestion = {.typed = property->key};
        if (!find_option(property->key, &flag, &suggestion)) {
            fail(&conf->failure, "%s: there is no setting \"%.200s\"; %s", conf_file_origin(file, property),
                 property->key,
                 suggestion.best != NULL ? conf_text(conf, "did you mean %s?", suggestion.best)
                                         : "flowring node --print-config lists them");
            return;
        }
    }
    for (size_t index = 0; flags_at(&NODE_SETTINGS, index, &flag); index++) {
        const struct property *property = conf_file_get(file, flag.name);
        if (property == NULL || (has_provider && is_provider(flag.name)))
            continue;
        bool is_relative = takes_a_path(&flag) && property->value[0] != '/';
        conf_set(conf, flag.name,
                 is_relative ? conf_text(conf, "%s/%s", directory, property->value) : property->value,
                 conf_file_origin(file, property));
    }
}

static void read_nifi(struct conf *conf, const char *directory) {
    struct nifi_key keys[SETTINGS_MAX + 1] = {{0}};
    size_t count = 0;
    struct flag flag;

    for (size_t index = 0; count < SETTINGS_MAX && flags_at(&NODE_SETTINGS, index, &flag); index++)
        if (flag.nifi_key != NULL)
            keys[count++] = (struct nifi_key){flag.name, flag.nifi_key};
    nifi_read(conf, directory, keys);
}

static bool read_files(struct conf *conf, const char *directory) {
    struct conf_file own = {.conf = conf, .path = conf_locate(conf, directory, "flowring.properties")};
    bool has_own = access(own.path, F_OK) == 0;
    bool has_nifi = access(conf_locate(conf, directory, "nifi.properties"), F_OK) == 0;
    struct stat status;

    if (stat(directory, &status) != 0 || (S_ISDIR(status.st_mode) && access(directory, X_OK) != 0))
        return fail_errno(&conf->failure, "cannot read %s", directory);
    if (!has_own && !has_nifi)
        return fail(
            &conf->failure,
            "%s holds neither flowring.properties nor nifi.properties; give --conf the directory that does",
            directory);
    if (has_own && properties_read(&own.properties, own.path, NULL, &conf->failure))
        read_own_settings(&own, directory);
    properties_free(&own.properties);
    if (has_nifi && !has_failed(&conf->failure))
        read_nifi(conf, directory);
    return !has_failed(&conf->failure);
}

/* ---- Defaults ---- */

static const char *in_effect(const struct node_plan *plan, const char *option) {
    const char *value = conf_get(&plan->conf, option);
    return value != NULL ? value : settings_get(&plan->arguments.node, option);
}

static void default_cluster_dir(struct node_plan *plan) {
    struct conf *conf = &plan->conf;
    const char *state_home = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");

    if (conf->alone_origin != NULL)
        conf_set(conf, "cluster-dir", conf_text(conf, "%s/cluster", in_effect(plan, "data-dir")),
                 conf_text(conf, "not a cluster node, %s", conf->alone_origin));
    else if (!host_is_loopback(in_effect(plan, "host")))
        fail(&conf->failure,
             "--host %s is off loopback, so say where the cluster meets: --zookeeper for several "
             "machines, or --cluster-dir for one",
             in_effect(plan, "host"));
    else if (state_home != NULL && state_home[0] == '/')
        conf_set(conf, "cluster-dir", conf_text(conf, "%s/flowring/cluster", state_home), DEFAULT);
    else if (home != NULL && home[0] != '\0')
        conf_set(conf, "cluster-dir", conf_text(conf, "%s/.local/state/flowring/cluster", home), DEFAULT);
    else
        fail(&conf->failure,
             "there is no $HOME for the cluster to meet in; give --cluster-dir or --zookeeper");
}

static void add_defaults(struct node_plan *plan) {
    struct conf *conf = &plan->conf;
    const char *host = in_effect(plan, "host");
    char secret_path[PATH_MAX];

    if (default_secret_path(secret_path))
        conf_set(conf, "secret-file", secret_path, DEFAULT);
    else if (conf_get(conf, "secret-file") == NULL)
        fail(&conf->failure, "there is no $HOME to keep the secret in; give --secret-file");
    if (conf_get(conf, "zookeeper") == NULL && conf_get(conf, "cluster-dir") == NULL)
        default_cluster_dir(plan);
    conf_set(conf, "web-host", host_is_loopback(host) ? host : "127.0.0.1", DEFAULT);
    conf_set(conf, "input-host", host, DEFAULT);
    if (conf_embeds_zookeeper(conf))
        conf_set(conf, "zookeeper-dir", conf_text(conf, "%s/zookeeper", in_effect(plan, "data-dir")),
                 DEFAULT);
}

/* The files may be those of a living node on this machine, which has their ports. */
static void prepare_offload(struct conf *conf) {
    conf_set(conf, "start-disconnected", "true", "--offload");
    conf_set(conf, "balance-port", "0", "--offload");
    conf_set(conf, "cluster-port", "0", "--offload");
    conf_set(conf, "web-port", "0", "--offload");
}

/* ---- Checks ---- */

static bool store_option(struct node_plan *plan, const struct conf_entry *entry, const char *option) {
    struct flowring_error error;

    if (flags_set(plan->syntax, &plan->options, &plan->arguments, option, entry->value, &error))
        return true;
    return fail(&plan->conf.failure, "%s: %s", entry->origin, error.message + strspn(error.message, "-"));
}

static bool store_options(struct node_plan *plan) {
    const struct conf *conf = &plan->conf;

    for (const struct conf_entry *entry = conf->entries; entry < conf->entries + conf->count; entry++)
        if (entry->kind == CONF_OPTION && !store_option(plan, entry, entry->name))
            return false;
    return !has_failed(&conf->failure);
}

static bool check_combination(struct node_plan *plan) {
    static const char *const for_embedded[] = {"zookeeper-servers", "zookeeper-id", "zookeeper-connect",
                                               "zookeeper-dir"};
    struct conf *conf = &plan->conf;

    if (conf_get(conf, "zookeeper") != NULL && conf_get(conf, "cluster-dir") != NULL)
        return fail(&conf->failure,
                    "a cluster meets in one place; give --cluster-dir or --zookeeper, not both");
    for (size_t index = 0; index < COUNT_OF(for_embedded); index++) {
        const struct conf_entry *entry = conf_find(conf, CONF_OPTION, for_embedded[index]);
        if (entry == NULL || conf_embeds_zookeeper(conf))
            continue;
        if (strcmp(entry->origin, COMMAND_LINE) == 0)
            return fail(&conf->failure, "--%s needs --zookeeper embedded", entry->name);
        conf_warn(conf, "%s: %s is not in effect, since zookeeper is not \"embedded\"", entry->origin,
                  entry->name);
    }
    if (plan->options.remote_input_ttl_ns < 2 * SECOND_NS ||
        plan->options.remote_input_ttl_ns > 3600 * SECOND_NS)
        return fail(&conf->failure, "remote-input-ttl takes from 2s to 1 hour; give it one such as 30s");
    if (plan->options.offload && strcasecmp(in_effect(plan, "durability"), "memory") == 0)
        return fail(&conf->failure,
                    "a node in memory mode leaves nothing to offload; use flowring nodes remove --force");
    return true;
}

/* Whoever reads the token can run programs on every node, so it crosses a network bare only if asked to. */
static bool plan_https(struct node_plan *plan) {
    const struct node_options *options = &plan->options;
    struct conf *conf = &plan->conf;
    const char *store = options->keystore != NULL ? options->keystore : options->certificate;

    if (options->keystore != NULL && (options->certificate != NULL || options->private_key != NULL))
        return fail(&conf->failure, "give --keystore, or --certificate and --private-key, not both");
    if (store == NULL && (options->private_key != NULL || options->web_tls == WEB_TLS_ON))
        return fail(&conf->failure, "HTTPS needs a certificate; give --certificate or --keystore");
    plan->serves_https = store != NULL && options->web_tls != WEB_TLS_OFF;
    plan->identity = (struct identity_files){
        {store, conf->keystore_password, options->keystore_password_file}, options->private_key};
    plan->truststore = (struct store_file){options->truststore, conf->truststore_password,
                                           options->truststore_password_file};
    if (plan->serves_https || host_is_loopback(options->web_host))
        return true;
    if (options->web_tls != WEB_TLS_OFF)
        return fail(&conf->failure,
                    "web-host %s is off loopback, where plain HTTP would show the token to the network; give "
                    "--certificate or --keystore, or on a network that you trust --web-tls off",
                    options->web_host);
    conf_warn(conf, "the web port on %s is plain HTTP, so the token crosses the network in clear text",
              options->web_host);
    return true;
}

static bool plan_ensemble(struct node_plan *plan) {
    struct conf *conf = &plan->conf;

    if (!conf_embeds_zookeeper(conf))
        return true;
    return ensemble_plan(&plan->ensemble, conf, plan->options.zookeeper_id, !plan->options.offload) &&
           !has_failed(&conf->failure) &&
           store_option(plan, conf_find(conf, CONF_OPTION, "zookeeper-connect"), "zookeeper") &&
           flowring_parse_duration(in_effect(plan, "session-timeout"), &plan->session_timeout_ns, NULL) ==
               FLOWRING_OK;
}

bool plan_make(struct node_plan *plan, int argc, char **argv, int *exit_status) {
    struct conf *conf = &plan->conf;

    if (!flags_parse(plan->syntax, argc, argv, &plan->options, &plan->arguments, exit_status))
        return false;
    for (const struct flowring_setting *given = plan->arguments.given.items; given->name != NULL; given++)
        conf_set(conf, given->name, given->value, COMMAND_LINE);
    if (plan->options.offload)
        prepare_offload(conf);
    if (plan->options.conf == NULL || read_files(conf, plan->options.conf)) {
        add_defaults(plan);
        if (store_options(plan) && check_combination(plan) && plan_https(plan) && plan_ensemble(plan))
            return true;
    }
    if (plan->options.conf == NULL) {
        *exit_status = usage_error(plan->syntax, "%s", conf->failure.message);
    } else {
        complain("%s", conf->failure.message);
        *exit_status = EXIT_FAILURE;
    }
    return false;
}

const char *plan_cluster_port(const struct node_plan *plan) {
    const char *given = in_effect(plan, "cluster-port");

    if (given != NULL)
        return given;
    return strtoul(in_effect(plan, "balance-port"), NULL, 10) == 0 ? "0" : "7474";
}

struct listen_address plan_web_address(const struct node_plan *plan) {
    return (struct listen_address){plan->options.web_host, (uint16_t)plan->options.web_port, "administration",
                                   "web-host and web-port"};
}

struct tls_edition *plan_load_certificates(const struct node_plan *plan, struct failure *failure) {
    struct tls_identity identity = {0};
    char *authorities = NULL;

    if ((plan->identity.store.path == NULL || tls_identity_load(&identity, &plan->identity, failure)) &&
        (plan->truststore.path == NULL ||
         (authorities = authorities_load(&plan->truststore, failure)) != NULL))
        return tls_edition_create(identity, authorities, failure);
    tls_identity_free(&identity);
    return NULL;
}

bool plan_load_network(const struct node_plan *plan, struct network_config *network,
                       struct failure *failure) {
    const struct identity_files *files = &plan->identity;

    *network = (struct network_config){
        .input_host = plan->options.input_host,
        .private_paths = {files->key_path != NULL ? files->key_path : files->store.path,
                          files->store.password_path},
        .allows_anonymous_senders = plan->options.allow_anonymous_senders};
    if (files->store.path == NULL && plan->truststore.path == NULL)
        return true;
    struct tls_edition *edition = plan_load_certificates(plan, failure);
    if (edition == NULL || (network->certificates = certificates_create(edition)) == NULL)
        return fail(failure, "out of memory");
    network->has_identity = files->store.path != NULL;
    network->has_authorities = plan->truststore.path != NULL;
    return true;
}

static int port_if_set(const struct node_plan *plan, const char *option, uint64_t port) {
    if (conf_get(&plan->conf, option) == NULL)
        return NO_PORT;
    return plan->options.offload ? 0 : (int)port;
}

struct site_server_config plan_site_server(const struct node_plan *plan) {
    static char host_name[HOST_NAME_MAX + 1];
    const struct node_options *options = &plan->options;
    const char *machine_host = in_effect(plan, "advertise-host");

    if (machine_host == NULL)
        machine_host = gethostname(host_name, sizeof host_name) == 0 ? host_name : "localhost";
    return (struct site_server_config){
        .tls_mode = options->remote_input_secure,
        .public_host = options->remote_input_host,
        .machine_host = machine_host,
        .raw_port = port_if_set(plan, "remote-input-port", options->remote_input_port),
        .http_port = port_if_set(plan, "remote-input-http-port", options->remote_input_http_port),
        .web_host = options->web_host,
        .web_is_https = plan->serves_https,
        .has_http_transport = options->remote_input_http != 0,
        .transaction_ttl_ns = options->remote_input_ttl_ns,
        .transaction_bytes_max = options->remote_input_max_bytes,
    };
}

void plan_unload_network(struct network_config *network) {
    certificates_destroy(network->certificates);
}

void plan_free(struct node_plan *plan) {
    flags_free(plan->syntax, &plan->options, &plan->arguments);
    conf_free(&plan->conf);
}

/* ---- Showing it ---- */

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
