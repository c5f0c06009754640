#include "node/program/cli/node/ensemble.h"

#include "node/program/net/address.h"

#include <ctype.h>
#include <inttypes.h>

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

enum { CLIENT_PORT = 2181, QUORUM_PORT = 2888, ELECTION_PORT = 3888, SERVER_ID_MAX = 255 };

enum { SNAPSHOTS_KEPT_MIN = 3 };

/* A session ends at the tick after its timeout, so a short tick makes for a prompt new primary. */
enum { TICK_MS = 500, INIT_LIMIT_MS = 20000, SYNC_LIMIT_MS = 10000, SESSION_MS_MAX = 60000 };

/* ---- The list of servers ---- */

/* Each take_ function moves past what it reads, and stays put otherwise. */
static bool take_word(const char **at, const char *word) {
    const char *start = *at + strspn(*at, " \t");
    bool matches = strncasecmp(start, word, strlen(word)) == 0;

    if (matches)
        *at = start + strlen(word);
    return matches;
}

static bool take_host(const char **at, char host[HOST_SIZE]) {
    const char *start = *at + strspn(*at, " \t");
    size_t size = strspn(start, HOST_CHARACTERS);

    if (size == 0 || size >= HOST_SIZE)
        return false;
    *(char *)mempcpy(host, start, size) = '\0';
    *at = start + size;
    return true;
}

static bool take_number(const char **at, const char *before, unsigned max, unsigned *number) {
    const char *rest = *at;
    char word[HOST_SIZE];
    char *end;

    if (!take_word(&rest, before) || !take_host(&rest, word) || !isdigit((unsigned char)word[0]))
        return false;
    unsigned long value = strtoul(word, &end, 10);
    if (*end != '\0' || value == 0 || value > max)
        return false;
    *number = (unsigned)value;
    *at = rest;
    return true;
}

/* [N=]HOST[:CLIENT] or [N=]HOST:QUORUM:ELECTION[:ROLE][;[ADDRESS:]CLIENT] */
static bool take_server(const char **at, struct ensemble_server *server) {
    const char *numbered = *at;
    unsigned number;

    if (take_number(&numbered, "", SERVER_ID_MAX, &number) && take_word(&numbered, "=")) {
        server->id = number;
        *at = numbered;
    }
    if (!take_host(at, server->host))
        return false;
    if (take_number(at, ":", UINT16_MAX, &number))
        *(take_number(at, ":", UINT16_MAX, &server->election_port) ? &server->quorum_port
                                                                   : &server->client_port) = number;
    server->is_observer = !take_word(at, ":participant") && take_word(at, ":observer");
    if (!take_number(at, ";", UINT16_MAX, &server->client_port) && take_word(at, ";") &&
        !(take_host(at, server->client_host) && take_number(at, ":", UINT16_MAX, &server->client_port)))
        return false;
    *at += strspn(*at, " \t");
    return **at == ',' || **at == '\0';
}

static bool check_distinct(const struct ensemble *ensemble, const struct ensemble_server *server,
                           const char *origin, struct failure *failure) {
    for (const struct ensemble_server *other = ensemble->servers; other < server; other++) {
        if (other->id == server->id)
            return fail(failure, "%s: two ZooKeeper servers have the number %u; remove one", origin,
                        server->id);
        if (strcasecmp(other->host, server->host) == 0 &&
            (other->quorum_port == server->quorum_port || other->election_port == server->election_port))
            return fail(failure,
                        "%s: the ZooKeeper servers %u and %u share a host and ports; give each its own, as "
                        "in %s:2889:3889;2182",
                        origin, other->id, server->id, server->host);
    }
    return true;
}

static bool parse_servers(struct ensemble *ensemble, const struct conf_entry *list, struct failure *failure) {
    const char *at = list->value;

    do {
        if (ensemble->count == ENSEMBLE_SERVERS_MAX)
            return fail(failure, "%s: an ensemble has at most %d servers; 3 or 5 is usual", list->origin,
                        ENSEMBLE_SERVERS_MAX);
        struct ensemble_server *server = &ensemble->servers[ensemble->count++];
        const char *start = at;
        *server = (struct ensemble_server){
            .id = (unsigned)ensemble->count, .quorum_port = QUORUM_PORT, .election_port = ELECTION_PORT};
        if (!take_server(&at, server))
            return fail(failure, "%s: \"%.*s\" is not a ZooKeeper server; write one like zk1:2888:3888;2181",
                        list->origin, (int)strcspn(start, ","), start);
        if (!check_distinct(ensemble, server, list->origin, failure))
            return false;
    } while (take_word(&at, ","));
    return true;
}

/* ---- The plan ---- */

static unsigned number_in_file(const struct conf *conf, const char *key, unsigned otherwise) {
    const struct conf_entry *entry = conf_find(conf, CONF_ZOOKEEPER, key);
    return entry != NULL ? (unsigned)strtoul(entry->value, NULL, 10) : otherwise;
}

/* NULL if there is none, or several. */
static const struct ensemble_server *only_server_on(const struct ensemble *ensemble, const char *host) {
    const struct ensemble_server *found = NULL;

    for (size_t index = 0; host != NULL && index < ensemble->count; index++) {
        if (strcasecmp(ensemble->servers[index].host, host) != 0)
            continue;
        if (found != NULL)
            return NULL;
        found = &ensemble->servers[index];
    }
    return found;
}

static bool find_own(struct ensemble *ensemble, struct conf *conf, uint64_t own_id) {
    const char *advertised = conf_get(conf, "advertise-host");

    if (own_id == 0)
        ensemble->own = only_server_on(ensemble, advertised != NULL ? advertised : conf_get(conf, "host"));
    for (size_t index = 0; index < ensemble->count; index++)
        if (ensemble->servers[index].id == own_id || (own_id == 0 && ensemble->count == 1))
            ensemble->own = &ensemble->servers[index];
    if (ensemble->own != NULL && own_id == 0)
        conf_set(conf, "zookeeper-id", conf_text(conf, "%u", ensemble->own->id), "the zookeeper-servers");
    if (ensemble->own != NULL)
        return true;
    if (own_id == 0)
        return fail(&conf->failure,
                    "say which of the %zu ZooKeeper servers this node runs, with --zookeeper-id",
                    ensemble->count);
    return fail(
        &conf->failure, "%s: there is no ZooKeeper server %" PRIu64 " in %s; correct the number or the list",
        conf_find(conf, CONF_OPTION, "zookeeper-id")->origin, own_id, conf_get(conf, "zookeeper-servers"));
}

static const char *host_to_dial(const struct ensemble_server *server) {
    return host_is_wildcard(server->client_host) ? server->host : server->client_host;
}

static bool settle_client_ports(struct ensemble *ensemble, struct conf *conf) {
    const struct conf_entry *address = conf_find(conf, CONF_ZOOKEEPER, "clientPortAddress");
    const struct conf_entry *port = conf_find(conf, CONF_ZOOKEEPER, "clientPort");
    unsigned usual_port = number_in_file(conf, "clientPort", CLIENT_PORT);
    const char *connect = "";

    if (port != NULL && (usual_port == 0 || usual_port > UINT16_MAX))
        return fail(&conf->failure, "%s: clientPort is out of range; give 1 to 65535", port->origin);
    for (struct ensemble_server *server = ensemble->servers; server < ensemble->servers + ensemble->count;
         server++) {
        bool is_own = server == ensemble->own;
        if (server->client_port == 0)
            server->client_port = usual_port;
        if (is_own && port != NULL && server->client_port != usual_port)
            return fail(&conf->failure, "%s: clientPort is %u, but server.%u says %u; remove one of them",
                        port->origin, usual_port, server->id, server->client_port);
        if (server->client_host[0] == '\0')
            strncat(server->client_host, is_own && address != NULL ? address->value : server->host,
                    HOST_SIZE - 1);
        connect = conf_text(conf, "%s%s%s:%u", connect, *connect != '\0' ? "," : "", host_to_dial(server),
                            server->client_port);
    }
    conf_set(conf, "zookeeper-connect", connect, "the zookeeper-servers");
    return true;
}

static void warn_of_size(const struct ensemble *ensemble, struct conf *conf) {
    size_t voters = 0;

    for (size_t index = 0; index < ensemble->count; index++)
        voters += !ensemble->servers[index].is_observer;
    if (voters < 3)
        conf_warn(conf,
                  "the ZooKeeper ensemble has fewer than three servers (%zu), so losing one stops "
                  "elections and primary-only sources; use 3 or 5",
                  voters);
    if (voters % 2 == 0 && voters > 0)
        conf_warn(conf,
                  "the ZooKeeper ensemble has an even number of servers (%zu), which survives no more "
                  "losses than %zu would; use an odd number",
                  voters, voters - 1);
}

bool ensemble_plan(struct ensemble *ensemble, struct conf *conf, uint64_t own_id, bool runs_server) {
    const struct conf_entry *connect = conf_find(conf, CONF_OPTION, "zookeeper-connect");

    /* A lone server needs no list: it is where its clients look for it. */
    if (connect != NULL && strchr(connect->value, ',') == NULL)
        conf_set(conf, "zookeeper-servers", conf_text(conf, "%" PRIu64 "=%s", MAX(own_id, 1), connect->value),
                 connect->origin);
    else if (connect == NULL)
        conf_set(conf, "zookeeper-servers", "127.0.0.1", "default");
    const struct conf_entry *list = conf_find(conf, CONF_OPTION, "zookeeper-servers");
    if (list == NULL)
        return fail(&conf->failure,
                    "%s names several ZooKeeper servers, but the ensemble is not listed; add the "
                    "server.N lines to zookeeper.properties, or give --zookeeper-servers",
                    connect != NULL ? connect->origin : "zookeeper-connect");
    if (!parse_servers(ensemble, list, &conf->failure) || (runs_server && !find_own(ensemble, conf, own_id)))
        return false;
    if (runs_server)
        warn_of_size(ensemble, conf);
    return settle_client_ports(ensemble, conf);
}

const struct host_port *ensemble_list(const struct ensemble *ensemble, const char *connect,
                                      struct quorum *quorum) {
    const struct host_port *own = NULL;

    *quorum = (struct quorum){.count = ensemble->count};
    for (size_t index = 0; index < ensemble->count; index++) {
        const struct ensemble_server *server = &ensemble->servers[index];
        struct quorum_server *watched = &quorum->servers[index];
        *watched = (struct quorum_server){.target.port = (uint16_t)server->client_port,
                                          .is_observer = server->is_observer};
        memcpy(watched->target.host, host_to_dial(server), HOST_SIZE);
        if (server == ensemble->own)
            own = &watched->target;
    }
    while (ensemble->count == 0 && connect != NULL && quorum->count < ENSEMBLE_SERVERS_MAX &&
           server_list_next(&connect, &quorum->servers[quorum->count].target))
        quorum->count++;
    return own;
}

/* ---- The server's file ---- */

unsigned ensemble_snapshots_kept(const struct conf *conf) {
    unsigned count = number_in_file(conf, "autopurge.snapRetainCount", SNAPSHOTS_KEPT_MIN);
    return number_in_file(conf, "autopurge.purgeInterval", 1) == 0 ? 0 : MAX(count, SNAPSHOTS_KEPT_MIN);
}

static void print_escaped(const char *text, FILE *file) {
    for (; *text != '\0'; text++)
        if (iscntrl((unsigned char)*text) || strchr("\\=: #!", *text) != NULL)
            fprintf(file, "\\u%04x", (unsigned)*text);
        else
            fputc(*text, file);
}

static void print_setting(const char *key, const char *value, FILE *file) {
    print_escaped(key, file);
    fputc('=', file);
    print_escaped(value, file);
    fputc('\n', file);
}

/* A key's last value wins: the defaults, then zookeeper.properties, then what the node relies on. */
void ensemble_print_config(const struct ensemble *ensemble, const struct conf *conf,
                           uint64_t session_timeout_ms, FILE *file) {
    uint64_t tick_ms = MAX(number_in_file(conf, "tickTime", TICK_MS), 1);

    fprintf(file, "# flowring writes this file anew at each start.\ntickTime=%" PRIu64 "\n", tick_ms);
    fprintf(file, "initLimit=%" PRIu64 "\nsyncLimit=%" PRIu64 "\n", (INIT_LIMIT_MS + tick_ms - 1) / tick_ms,
            (SYNC_LIMIT_MS + tick_ms - 1) / tick_ms);
    fprintf(file, "minSessionTimeout=%" PRIu64 "\nmaxSessionTimeout=%" PRIu64 "\n",
            MIN(2 * tick_ms, session_timeout_ms), MAX(session_timeout_ms, SESSION_MS_MAX));
    fprintf(file, "autopurge.purgeInterval=1\nautopurge.snapRetainCount=%d\n", SNAPSHOTS_KEPT_MIN);
    /* By itself it would write 4 GB of log for each snapshot, and cache 400 answers of any size. */
    fputs("snapSizeLimitInKb=32768\npreAllocSize=4096\nmaxResponseCacheSize=0\n", file);

    for (const struct conf_entry *entry = conf->entries; entry < conf->entries + conf->count; entry++)
        if (entry->kind == CONF_ZOOKEEPER)
            print_setting(entry->name, entry->value, file);

    /* Java would garble a path that is not in its locale's encoding. */
    fprintf(file, "dataDir=/proc/self/cwd\nadmin.enableServer=false\nclientPort=%u\n",
            ensemble->own->client_port);
    print_setting("clientPortAddress", ensemble->own->client_host, file);
    for (size_t index = 0; ensemble->count > 1 && index < ensemble->count; index++) {
        const struct ensemble_server *server = &ensemble->servers[index];
        fprintf(file, "server.%u=%s:%u:%u%s\n", server->id, server->host, server->quorum_port,
                server->election_port, server->is_observer ? ":observer" : "");
    }
}
