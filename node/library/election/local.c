/* The provider for nodes on one machine, which meet in a directory. A lock on a file there is the role. */
#include "node/library/election/election.h"
#include "node/library/election/local_files.h"
#include "transport/base/files.h"
#include "transport/base/forks.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Changes come in bursts, as when a cluster starts, so it looks often after one and seldom otherwise. */
#define PAUSE_NS_MIN (2 * MILLISECOND_NS)
#define PAUSE_NS_MAX (100 * MILLISECOND_NS)

static const char *const ROLE_LOCK_NAMES[ROLE_COUNT] = {"primary.lock", "coordinator.lock"};

/* The state that one role writes. */
struct local_state {
    struct local *local;
    enum flowring_role role;
    bool syncs;
};

struct local {
    const char *node_id;
    struct local_directory directory;
    struct local_state states[ROLE_COUNT];
    int id_lock;
    int role_locks[ROLE_COUNT];
    uint64_t held_epochs[ROLE_COUNT]; /* 0 for a role that this node does not hold. */

    struct encoder read_bytes;
    struct encoder written_bytes;
    uint64_t seen_epochs[ROLE_COUNT];
    uint64_t pause_ns;
};

static enum flowring_status read_file(struct local *local, const char *name, struct decoder *decoder,
                                      struct flowring_error *error) {
    struct flowring_slice content;
    enum flowring_status status =
        local_file_read(&local->directory, name, &local->read_bytes, &content, error);
    *decoder = decoder_of(content);
    return status;
}

/* ---- The directory ---- */

static enum flowring_status lock_open(const struct local_directory *directory, const char *name, int *fd,
                                      struct flowring_error *error) {
    *fd = open_privately(directory->fd, name, O_RDWR | O_CREAT);
    return *fd < 0 ? FAIL_SYSTEM(error, errno, "cannot open %s/%s", directory->path, name) : FLOWRING_OK;
}

/* Answers FLOWRING_AGAIN if another has it. */
static enum flowring_status lock_try(const struct local_directory *directory, int fd,
                                     struct flowring_error *error) {
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return FLOWRING_OK;
    return errno == EWOULDBLOCK ? FLOWRING_AGAIN
                                : FAIL_SYSTEM(error, errno, "cannot lock a file in %s", directory->path);
}

/* Closing alone would leave the lock with a child that was made without fork(), until its exec. */
static void lock_close(int fd) {
    if (fd < 0)
        return;
    (void)flock(fd, LOCK_UN);
    (void)close(fd);
}

static enum flowring_status open_locks(struct local *local, struct flowring_error *error) {
    struct local_directory *directory = &local->directory;
    int result = file_make_directory(directory->path);
    if (result < 0 ||
        (directory->fd = keep_from_children(open(directory->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC))) < 0)
        return FAIL_SYSTEM(error, result < 0 ? -result : errno, "cannot open the cluster directory %s",
                           directory->path);

    enum flowring_status status =
        lock_open(directory, local_name_for("node", local->node_id).text, &local->id_lock, error);
    if (status == FLOWRING_OK && (status = lock_try(directory, local->id_lock, error)) == FLOWRING_AGAIN)
        return FAIL(error, FLOWRING_IN_USE,
                    "a node with the id \"%s\" is running in %s; stop it, or choose another id",
                    local->node_id, directory->path);
    for (size_t role = 0; status == FLOWRING_OK && role < ROLE_COUNT; role++)
        status = lock_open(directory, ROLE_LOCK_NAMES[role], &local->role_locks[role], error);
    return status;
}

static void close_locks(struct local *local) {
    for (size_t role = 0; role < ROLE_COUNT; role++) {
        lock_close(local->role_locks[role]);
        local->role_locks[role] = -1;
        local->held_epochs[role] = 0;
    }
    lock_close(local->id_lock);
    if (local->directory.fd >= 0)
        (void)close(local->directory.fd);
    local->id_lock = local->directory.fd = -1;
}

/* Whether a node that starts now would find the file that this one locks. */
static bool is_in_place(const struct local *local, enum flowring_role role) {
    char path[PATH_MAX + NAME_SIZE];
    struct stat named;
    struct stat opened;
    (void)snprintf(path, sizeof path, "%s/%s", local->directory.path, ROLE_LOCK_NAMES[role]);
    return fstat(local->role_locks[role], &opened) == 0 && stat(path, &named) == 0 &&
           named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

/* Nobody leads for one look, since the epochs begin again. */
static enum flowring_status reopen_if_gone(struct local *local, struct flowring_error *error) {
    if (local->directory.fd < 0) {
        enum flowring_status status = open_locks(local, error);
        if (status != FLOWRING_OK)
            close_locks(local);
        return status;
    }
    if (is_in_place(local, FLOWRING_PRIMARY) && is_in_place(local, FLOWRING_COORDINATOR))
        return FLOWRING_OK;
    close_locks(local);
    return FAIL(error, FLOWRING_SYSTEM, "the cluster directory %s was removed or replaced",
                local->directory.path);
}

/* ---- Roles ---- */

static enum flowring_status take_role(struct local *local, enum flowring_role role,
                                      const struct candidacy *candidacy, struct leader *leader,
                                      struct flowring_error *error) {
    *leader = (struct leader){.epoch = leader->epoch + 1, .address = candidacy->address};
    name_copy(leader->id, local->node_id);
    leader_encode(encoder_reset(&local->written_bytes), leader);
    enum flowring_status status =
        local_file_replace(&local->directory, role_name(role), &local->written_bytes, true, error);
    local->held_epochs[role] = status == FLOWRING_OK ? leader->epoch : 0;
    return status;
}

/* The file names the last winner, so it counts only while someone has the lock. */
static enum flowring_status observe_role(struct local *local, enum flowring_role role,
                                         const struct candidacy *candidacy, struct leader *leader,
                                         struct flowring_error *error) {
    struct decoder file;
    int lock = local->role_locks[role];
    enum flowring_status won = lock_try(&local->directory, lock, error);
    enum flowring_status status = won < 0 ? won : read_file(local, role_name(role), &file, error);
    if (status != FLOWRING_OK)
        return status;
    *leader = leader_decode((struct flowring_slice){file.at, file.left});

    if (won == FLOWRING_OK && candidacy->stands[role])
        return local->held_epochs[role] != 0 && local->held_epochs[role] == leader->epoch
                   ? FLOWRING_OK
                   : take_role(local, role, candidacy, leader, error);
    if (won == FLOWRING_OK || strcmp(leader->id, local->node_id) == 0)
        leader->id[0] = '\0';
    local->held_epochs[role] = 0;
    if (won == FLOWRING_OK && flock(lock, LOCK_UN) < 0)
        return FAIL_SYSTEM(error, errno, "cannot unlock a file in %s", local->directory.path);
    return FLOWRING_OK;
}

static enum flowring_status observe(void *context, const struct candidacy *candidacy,
                                    struct election_news *news, struct flowring_error *error) {
    struct local *local = context;
    enum flowring_status status = reopen_if_gone(local, error);
    for (enum flowring_role role = 0; status == FLOWRING_OK && role <= FLOWRING_COORDINATOR; role++) {
        status = observe_role(local, role, candidacy, &news->leaders[role], error);
        if (news->leaders[role].epoch != local->seen_epochs[role])
            local->pause_ns = 0;
        local->seen_epochs[role] = news->leaders[role].epoch;
    }
    news->pause_ns = local->pause_ns = MIN(local->pause_ns * 3 / 2 + PAUSE_NS_MIN, PAUSE_NS_MAX);
    news->lease_ns = NEVER;
    return status;
}

/* ---- State ---- */

static struct local_name state_name(const struct local_state *state, const char *key) {
    return local_name_for(state->role == FLOWRING_PRIMARY ? "state" : "cluster", key);
}

static enum flowring_status load_state(const struct local_state *state, const char *key,
                                       struct flowring_slice *value, uint64_t *version,
                                       struct flowring_error *error) {
    struct decoder file;
    enum flowring_status status = read_file(state->local, state_name(state, key).text, &file, error);
    *version = decode_number(&file);
    decode_slice(&file); /* The key, for a person who looks. */
    *value = decode_slice(&file);
    return status;
}

/* A writer may have been killed between its rename and its sync. */
static enum flowring_status read_state(void *context, const char *key, struct flowring_slice *value,
                                       uint64_t *version, struct flowring_error *error) {
    const struct local_state *state = context;
    const struct local_directory *directory = &state->local->directory;
    enum flowring_status status = load_state(state, key, value, version, error);
    if (status == FLOWRING_OK && state->syncs && fsync(directory->fd) < 0)
        return FAIL_SYSTEM(error, errno, "cannot sync %s", directory->path);
    return status;
}

static enum flowring_status write_state(void *context, const char *key, struct flowring_slice value,
                                        uint64_t epoch, uint64_t *version, struct flowring_error *error) {
    const struct local_state *state = context;
    struct local *local = state->local;
    struct flowring_slice old_value;
    uint64_t old_version;
    enum flowring_status status = load_state(state, key, &old_value, &old_version, error);
    if (status != FLOWRING_OK)
        return status;
    if (epoch != local->held_epochs[state->role] || *version != old_version)
        return FLOWRING_NOT_PRIMARY;

    struct encoder *out = encoder_reset(&local->written_bytes);
    encode_number(out, ++*version);
    encode_name(out, key);
    encode_slice(out, value);
    return local_file_replace(&local->directory, state_name(state, key).text, out, state->syncs, error);
}

/* ---- Coming and going ---- */

static void leave(void *context) {
    struct local *local = context;
    close_locks(local);
    encoder_fini(&local->read_bytes);
    encoder_fini(&local->written_bytes);
    free(local);
}

enum flowring_status local_open(const char *directory, const char *node_id, bool syncs_state,
                                struct election *election, struct flowring_error *error) {
    struct local *local = malloc(sizeof *local);
    if (local == NULL)
        return FAIL_NO_MEMORY(error);
    *local = (struct local){
        .node_id = node_id, .directory = {directory, -1}, .id_lock = -1, .role_locks = {-1, -1}};

    enum flowring_status status = open_locks(local, error);
    if (status != FLOWRING_OK) {
        leave(local);
        return status;
    }
    *election = (struct election){.observe = observe, .leave = leave, .context = local};
    for (enum flowring_role role = 0; role <= FLOWRING_COORDINATOR; role++) {
        local->states[role] = (struct local_state){local, role, role == FLOWRING_COORDINATOR || syncs_state};
        election->state[role] = (struct flowring_provider){sizeof *election->state, &local->states[role],
                                                           read_state, write_state};
    }
    return FLOWRING_OK;
}
