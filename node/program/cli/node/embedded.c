#include "node/program/cli/node/embedded.h"

#include "node/program/admin/ensemble_monitor.h"
#include "node/program/base/clock.h"
#include "node/program/base/files.h"
#include "transport/base/backoff.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEBIAN_JAR "/usr/share/java/zookeeper.jar"
#define DEBIAN_CLASS_PATH DEBIAN_JAR ":/usr/share/java/slf4j-simple.jar"
#define CONFIG_NAME "zoo.cfg"
#define LOG_NAME "zookeeper.log"

#define PAUSE_NS_MIN (500 * MILLISECOND_NS)
#define PAUSE_NS_MAX (30 * SECOND_NS)
#define PORT_TIMEOUT_NS (2 * SECOND_NS)
#define SILENCE_NS_MAX (30 * SECOND_NS)

/* Java's arguments, up to the class. */
#define JAVA(embedded)                                                                   \
    (embedded)->java, "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", \
        "-XX:+ExitOnOutOfMemoryError", "-Dorg.slf4j.simpleLogger.showDateTime=true",     \
        "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "-cp",   \
        (embedded)->class_path

enum { LOG_BYTES_MAX = 16 * 1024 * 1024, STOP_GRACE_MS = 3000, PORT_STEP_US = 20000 };

/* ---- What it needs ---- */

static bool try_java(struct embedded *embedded, const char *directory, int size, const char *rest) {
    struct long_text path = text_format("%.*s/%s", size, directory, rest);

    return size > 0 && access(path.text, X_OK) == 0 && realpath(path.text, embedded->java) != NULL;
}

static bool find_java(struct embedded *embedded) {
    const char *home = getenv("JAVA_HOME");
    const char *search = getenv("PATH");

    if (home != NULL && try_java(embedded, home, (int)strlen(home), "bin/java"))
        return true;
    for (search = search != NULL ? search : "/usr/bin"; *search != '\0'; search += *search == ':') {
        int size = (int)strcspn(search, ":");
        if (try_java(embedded, search, size, "java"))
            return true;
        search += size;
    }
    return false;
}

static bool find_zookeeper(struct embedded *embedded, struct failure *failure) {
    const char *named = getenv("ZOOKEEPER_HOME");
    char home[PATH_MAX];
    glob_t jars;

    if (named == NULL || *named == '\0') {
        memcpy(embedded->class_path, DEBIAN_CLASS_PATH, sizeof DEBIAN_CLASS_PATH);
        return access(DEBIAN_JAR, R_OK) == 0 || fail(failure, "the embedded ZooKeeper needs " DEBIAN_JAR
                                                              "; install the package zookeeper, or set "
                                                              "ZOOKEEPER_HOME to an unpacked Apache release");
    }
    if (realpath(named, home) != NULL) {
        snprintf(embedded->class_path, sizeof embedded->class_path, "%s/lib/*", home);
        int result = glob(text_format("%s/lib/zookeeper*.jar", home).text, GLOB_NOSORT, NULL, &jars);
        globfree(&jars);
        if (result == 0)
            return true;
    }
    return fail(failure,
                "ZOOKEEPER_HOME is %s, which has no lib/zookeeper*.jar; unpack an Apache release there, or "
                "unset it and install the package zookeeper",
                named);
}

static bool check_port(const char *host, unsigned port, struct failure *failure) {
    return address_check(
        (struct listen_address){host, (uint16_t)port, "the embedded ZooKeeper", "zookeeper-servers"},
        failure);
}

static bool check_ports(const struct ensemble *ensemble, struct failure *failure) {
    const struct ensemble_server *own = ensemble->own;

    return check_port(own->client_host, own->client_port, failure) &&
           (ensemble->count == 1 || (check_port(own->host, own->quorum_port, failure) &&
                                     check_port(own->host, own->election_port, failure)));
}

/* The server of a node that was killed a moment ago may still be dying. */
static bool await_ports(const struct ensemble *ensemble, struct failure *failure) {
    for (uint64_t deadline_ns = monotonic_ns() + PORT_TIMEOUT_NS; monotonic_ns() < deadline_ns;
         usleep(PORT_STEP_US))
        if (check_ports(ensemble, &(struct failure){{0}}))
            return true;
    return check_ports(ensemble, failure);
}

bool embedded_init(struct embedded *embedded, const struct node_plan *plan, struct failure *failure) {
    *embedded = (struct embedded){.plan = plan, .directory = -1, .log = -1};
    if (!find_java(embedded))
        return fail(failure, "the embedded ZooKeeper needs Java; install the packages default-jre-headless "
                             "and zookeeper, or set JAVA_HOME");
    return find_zookeeper(embedded, failure) && await_ports(&plan->ensemble, failure);
}

/* ---- Its directory ---- */

static bool lock_directory(const struct embedded *embedded, struct failure *failure) {
    const char *path = embedded->plan->options.zookeeper_dir;

    if (flock(embedded->directory, LOCK_EX | LOCK_NB) == 0)
        return true;
    return errno == EWOULDBLOCK
               ? fail(failure, "another node's ZooKeeper uses %s; choose another zookeeper-dir", path)
               : fail_errno(failure, "cannot lock %s", path);
}

static void print_myid(const struct node_plan *plan, FILE *file) {
    fprintf(file, "%u\n", plan->ensemble.own->id);
}

static void print_config(const struct node_plan *plan, FILE *file) {
    ensemble_print_config(&plan->ensemble, &plan->conf, plan->session_timeout_ns / MILLISECOND_NS, file);
}

static bool write_file(const struct embedded *embedded, const char *name,
                       void (*print)(const struct node_plan *, FILE *), struct failure *failure) {
    int fd = openat(embedded->directory, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    FILE *file = fd >= 0 ? fdopen(fd, "w") : NULL;

    if (file != NULL) {
        print(embedded->plan, file);
        bool is_whole = !ferror(file);
        if (fclose(file) == 0 && is_whole)
            return true;
    } else {
        close_fd(&fd);
    }
    return fail_errno(failure, "cannot write %s/%s", embedded->plan->options.zookeeper_dir, name);
}

/* ---- Running it ---- */

/*
 * A server keeps three copies of each of its last 500 writes, and cannot be told to keep fewer. For the
 * largest state that is 0.8 GB, beside the znodes themselves. So the heap may grow far, but starts small,
 * stays close to what is in use, and shrinks again.
 */
static bool launch(struct embedded *embedded, struct failure *failure) {
    const struct node_plan *plan = embedded->plan;
    const char *const argv[] = {JAVA(embedded),
                                "-Xmx4g",
                                "-Xms64m",
                                "-Xmn32m",
                                "-XX:MinHeapFreeRatio=20",
                                "-XX:MaxHeapFreeRatio=40",
                                "-Dzookeeper.jmx.log4j.disable=true",
                                plan->ensemble.count > 1 ? "org.apache.zookeeper.server.quorum.QuorumPeerMain"
                                                         : "org.apache.zookeeper.server.ZooKeeperServerMain",
                                CONFIG_NAME,
                                NULL};

    embedded->started_ns = monotonic_ns();
    if (!child_execute(&embedded->server, argv, embedded->directory, embedded->log))
        return fail_errno(failure, "cannot start the embedded ZooKeeper");
    log_info("started ZooKeeper server %u on %s:%u as process %d; its log is %s/" LOG_NAME,
             plan->ensemble.own->id, plan->ensemble.own->client_host, plan->ensemble.own->client_port,
             embedded->server.pid, plan->options.zookeeper_dir);
    return true;
}

bool embedded_start(struct embedded *embedded, struct failure *failure) {
    if (embedded->plan == NULL)
        return true;
    const char *path = embedded->plan->options.zookeeper_dir;

    if ((embedded->directory = open_directory_creating(path, true)) < 0 ||
        (fchmod(embedded->directory, 0700) != 0 && errno != EPERM))
        return fail_errno(failure, "cannot make the directory %s", path);
    if (!lock_directory(embedded, failure) || !write_file(embedded, "myid", print_myid, failure) ||
        !write_file(embedded, CONFIG_NAME, print_config, failure))
        return false;
    if ((embedded->log =
             openat(embedded->directory, LOG_NAME, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) < 0)
        return fail_errno(failure, "cannot write %s/" LOG_NAME, path);
    return launch(embedded, failure);
}

/* It logs without end while a peer is down. The older part is kept if the disk allows. */
static void limit_log(const struct embedded *embedded) {
    struct stat status;

    if (fstat(embedded->log, &status) != 0 || status.st_size < LOG_BYTES_MAX)
        return;
    int older = openat(embedded->directory, LOG_NAME ".1", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool is_kept = older >= 0 && copy_all(embedded->log, older);
    close_fd(&older);
    if (ftruncate(embedded->log, 0) != 0 || !is_kept)
        log_warning("cannot rotate %s/" LOG_NAME ": %s", embedded->plan->options.zookeeper_dir,
                    strerror(errno));
}

static unsigned count_snapshots(const struct embedded *embedded) {
    glob_t found = {0};
    struct long_text pattern = text_format("/proc/self/fd/%d/version-2/snapshot.*", embedded->directory);
    size_t count = glob(pattern.text, GLOB_NOSORT, NULL, &found) == 0 ? found.gl_pathc : 0;

    globfree(&found);
    return (unsigned)count;
}

/*
 * A server deletes its old snapshots and transaction logs hourly at best, and large writes fill a disk
 * sooner. Its own tool knows which are safe to delete, and runs whenever there is a snapshot too many.
 */
static void limit_snapshots(struct embedded *embedded) {
    unsigned kept_count = ensemble_snapshots_kept(&embedded->plan->conf);
    int wait_status;

    if (kept_count == 0 || (embedded->purge.pid != 0 && !child_reap(&embedded->purge, &wait_status)))
        return;
    unsigned count = count_snapshots(embedded);
    bool is_due = count > kept_count && count != embedded->snapshot_count;
    embedded->snapshot_count = count;
    if (!is_due)
        return;
    struct long_text kept = text_format("%u", kept_count);
    const char *const argv[] = {
        JAVA(embedded), "-Xmx64m", "org.apache.zookeeper.server.PurgeTxnLog", "/proc/self/cwd", "-n",
        kept.text,      NULL};
    if (!child_execute(&embedded->purge, argv, embedded->directory, embedded->log))
        log_warning("cannot delete the old snapshots in %s: %s", embedded->plan->options.zookeeper_dir,
                    strerror(errno));
}

/* Some faults, such as a lack of memory outside the heap, end only one of a server's threads. */
static bool has_hung(const struct embedded *embedded) {
    return ensemble_monitor_own_silence_ns(embedded->started_ns) > SILENCE_NS_MAX;
}

static void plan_restart(struct embedded *embedded, struct flowring_node *node, const char *cause) {
    bool ran_well = monotonic_ns() - embedded->started_ns > PAUSE_NS_MAX;

    embedded->pause_ns = backoff_next(ran_well ? 0 : embedded->pause_ns, PAUSE_NS_MIN, PAUSE_NS_MAX);
    embedded->restart_ns = monotonic_ns() + embedded->pause_ns;
    flowring_bulletin_post(
        node,
        text_format("%s; starting it again in %s", cause, format_duration(embedded->pause_ns).text).text);
}

void embedded_review(struct embedded *embedded, struct flowring_node *node) {
    struct failure cause = {{0}};
    int wait_status = 0;

    if (embedded->plan == NULL)
        return;
    limit_log(embedded);
    limit_snapshots(embedded);
    if (embedded->server.pid == 0) {
        if (monotonic_ns() >= embedded->restart_ns)
            launch(embedded, &cause);
    } else if (child_reap(&embedded->server, &wait_status)) {
        fail(&cause, "the embedded ZooKeeper %s%s (see %s/" LOG_NAME ")",
             has_hung(embedded) ? "stopped answering, and " : "", child_fate(wait_status).text,
             embedded->plan->options.zookeeper_dir);
    } else if (has_hung(embedded) && kill(embedded->server.pid, SIGKILL) != 0) {
        log_warning("cannot end the embedded ZooKeeper, which has stopped answering: %s", strerror(errno));
    }
    if (has_failed(&cause))
        plan_restart(embedded, node, cause.message);
}

void embedded_fini(struct embedded *embedded) {
    child_stop(&embedded->purge, STOP_GRACE_MS);
    child_stop(&embedded->server, STOP_GRACE_MS);
    if (embedded->plan != NULL) {
        close_fd(&embedded->log);
        close_fd(&embedded->directory);
    }
}
