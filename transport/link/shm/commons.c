#include "transport/link/shm/commons.h"

#include "transport/base/error.h"
#include "transport/base/forks.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SIDES_BYTES (2 * sizeof(struct side))
#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)
#define REFUSE(error, ...) FAIL(error, false, __VA_ARGS__)
#define REFUSE_SYSTEM(error, ...) (error_write_system(error, errno, __VA_ARGS__), false)

enum file { ARENA_FILE, LOOKOUT_FILE, SIDES_FILE, FILE_COUNT };

static void close_if_open(int *fd) {
    if (*fd >= 0)
        (void)close(*fd);
    *fd = -1;
}

static bool derive(const struct commons *commons, const char *purpose, struct key *key,
                   struct flowring_error *error) {
    return key_derive((struct flowring_slice){&commons->key, sizeof commons->key}, flowring_text(purpose),
                      key) ||
           REFUSE(error, "out of memory");
}

/* ---- The socket ---- */

static int create_socket(void) {
    return keep_from_children(socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0));
}

static bool find_address(const struct commons *commons, struct sockaddr_un *address, socklen_t *size,
                         struct flowring_error *error) {
    struct key name;
    char digits[2 * KEY_BYTES + 1];
    if (!derive(commons, "name", &name, error))
        return false;
    key_format(&name, digits);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "flowring-%.32s", digits);
    *size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return true;
}

/* Whoever can write a batch after it was checked can crash its reader, as only its own user can anyway. */
static bool check_user(const struct commons *commons, struct flowring_error *error) {
    struct ucred peer;
    if (getsockopt(commons->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return REFUSE_SYSTEM(error, "cannot tell the other's user");
    return peer.uid == geteuid() ||
           REFUSE(error, "the two run as different users, %u and %u; run both as one", geteuid(), peer.uid);
}

static bool listen_for_dialler(struct commons *commons, struct flowring_error *error) {
    struct sockaddr_un address;
    socklen_t size;
    if (!find_address(commons, &address, &size, error))
        return false;
    return ((commons->listener = create_socket()) >= 0 &&
            bind(commons->listener, (struct sockaddr *)&address, size) == 0 &&
            listen(commons->listener, 1) == 0) ||
           REFUSE_SYSTEM(error, "cannot listen on a Unix socket");
}

static bool dial(struct commons *commons, struct flowring_error *error) {
    struct sockaddr_un address;
    socklen_t size;
    if (!find_address(commons, &address, &size, error))
        return false;
    if ((commons->socket = create_socket()) >= 0 &&
        connect(commons->socket, (struct sockaddr *)&address, size) == 0)
        return check_user(commons, error);
    return errno == ECONNREFUSED
               ? REFUSE(error,
                        "the two are in different network namespaces, as containers are; put both in one")
               : REFUSE_SYSTEM(error, "cannot connect a Unix socket");
}

static bool answer(struct commons *commons, struct flowring_error *error) {
    if ((commons->socket = keep_from_children(accept4(commons->listener, NULL, NULL, SOCKET_FLAGS))) < 0)
        return REFUSE_SYSTEM(error, "cannot accept on a Unix socket");
    close_if_open(&commons->listener);
    return check_user(commons, error);
}

/* ---- Parcels on it: a password, and some files ---- */

struct parcel {
    struct key password;
    struct iovec vector;
    alignas(struct cmsghdr) char control[CMSG_SPACE(FILE_COUNT * sizeof(int))];
    struct msghdr message;
};

static void parcel_init(struct parcel *parcel, size_t file_count) {
    *parcel = (struct parcel){
        .vector = {&parcel->password, sizeof parcel->password},
        .message = {.msg_iov = &parcel->vector,
                    .msg_iovlen = 1,
                    .msg_control = parcel->control,
                    .msg_controllen = file_count > 0 ? CMSG_SPACE(file_count * sizeof(int)) : 0}};
}

static bool give(const struct commons *commons, const int *files, size_t count,
                 struct flowring_error *error) {
    struct parcel parcel;
    parcel_init(&parcel, count);
    struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
    if (header != NULL) {
        *header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(count * sizeof *files), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), files, count * sizeof *files);
    }
    return derive(commons, commons->is_dialler ? "dialler" : "listener", &parcel.password, error) &&
           (sendmsg(commons->socket, &parcel.message, MSG_NOSIGNAL) == sizeof parcel.password ||
            REFUSE_SYSTEM(error, "cannot pass shared memory"));
}

/* The files are the caller's to close, even if it fails. */
static bool take(const struct commons *commons, int files[FILE_COUNT], size_t count,
                 struct flowring_error *error) {
    struct parcel parcel;
    struct key expected;
    parcel_init(&parcel, FILE_COUNT);
    ssize_t size = recvmsg(commons->socket, &parcel.message, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return REFUSE_SYSTEM(error, "cannot take shared memory");
    struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
    size_t file_bytes =
        header != NULL && header->cmsg_type == SCM_RIGHTS ? header->cmsg_len - CMSG_LEN(0) : 0;
    if (file_bytes > 0)
        memcpy(files, CMSG_DATA(header), MIN(file_bytes, FILE_COUNT * sizeof *files));

    if (!derive(commons, commons->is_dialler ? "listener" : "dialler", &expected, error))
        return false;
    if (!key_equal(&expected, (struct flowring_slice){&parcel.password, (size_t)size}))
        return REFUSE(error, "another process has answered on their Unix socket");
    return file_bytes == count * sizeof *files ||
           REFUSE(error, "cannot take shared memory%s", error_remedy(EMFILE));
}

/* ---- The steps ---- */

static bool map_sides(struct commons *commons, int fd, struct flowring_error *error) {
    if ((commons->sides = memory_file_map(fd, SIDES_BYTES, PROT_READ | PROT_WRITE, error)) == NULL)
        return false;
    return fallocate(fd, 0, 0, SIDES_BYTES) == 0 || REFUSE_SYSTEM(error, "cannot fill shared memory");
}

static bool adopt(struct commons *commons, int files[FILE_COUNT], struct flowring_error *error) {
    commons->peer_lookout = keep_from_children(files[LOOKOUT_FILE]);
    files[LOOKOUT_FILE] = -1;
    return (commons->peer_arena = memory_file_map(files[ARENA_FILE], ARENA_BYTES, PROT_READ, error)) != NULL;
}

static bool take_step(struct commons *commons, int own[FILE_COUNT], int files[FILE_COUNT],
                      struct flowring_error *error) {
    switch (2 * commons->step_count++ + commons->is_dialler) {
    case 0:
        return listen_for_dialler(commons, error);
    case 1:
        return dial(commons, error) && give(commons, NULL, 0, error);
    case 2:
        return answer(commons, error) && take(commons, files, 0, error) &&
               (own[SIDES_FILE] = files[SIDES_FILE] = memory_file_create(SIDES_BYTES, error)) >= 0 &&
               map_sides(commons, files[SIDES_FILE], error) && give(commons, own, FILE_COUNT, error);
    case 3:
        return take(commons, files, FILE_COUNT, error) && map_sides(commons, files[SIDES_FILE], error) &&
               give(commons, own, SIDES_FILE, error) && adopt(commons, files, error);
    case 4:
        return take(commons, files, SIDES_FILE, error) && adopt(commons, files, error);
    default:
        return REFUSE(error, "it has asked for a step too many");
    }
}

bool commons_step(struct commons *commons, struct buffer_pool *pool, int lookout,
                  struct flowring_error *error) {
    int files[FILE_COUNT] = {-1, -1, -1};
    /* The first steps show whether the two can meet at all, and so need no arena. */
    const struct arena *arena = commons->step_count > 0 ? buffer_pool_share(pool, error) : NULL;
    bool is_taken = (arena != NULL || commons->step_count == 0) &&
                    take_step(commons, (int[]){arena != NULL ? arena->fd : -1, lookout, -1}, files, error);
    for (size_t i = 0; i < FILE_COUNT; i++)
        close_if_open(&files[i]);
    return is_taken;
}

void commons_init(struct commons *commons, const struct key *key, bool is_dialler) {
    *commons = (struct commons){is_dialler, *key, .listener = -1, .socket = -1, .peer_lookout = -1};
}

void commons_close_sockets(struct commons *commons) {
    close_if_open(&commons->listener);
    close_if_open(&commons->socket);
    close_if_open(&commons->peer_lookout);
}

void commons_fini(struct commons *commons) {
    commons_close_sockets(commons);
    if (commons->sides != NULL)
        ASSERT(munmap(commons->sides, SIDES_BYTES) == 0);
    if (commons->peer_arena != NULL)
        ASSERT(munmap(commons->peer_arena, ARENA_BYTES) == 0);
    explicit_bzero(&commons->key, sizeof commons->key);
}
