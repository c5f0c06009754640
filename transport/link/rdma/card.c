#include "transport/link/rdma/card.h"

#include "transport/base/threads.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#define LIBRARY_NAME "libibverbs.so.1"

/* The arena, and what links register beside it. */
#define LOCKED_BYTES (2 * ARENA_BYTES)

enum { GID_COUNT_MAX = 256 };

bool card_fail(struct flowring_error *error, int code, const char *attempt) {
    struct rlimit limit;
    if ((code == ENOMEM || code == EPERM) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
        limit.rlim_cur != RLIM_INFINITY)
        error_write(
            error,
            "cannot %s for RDMA, as only %zu MiB of memory may be locked; raise that to %zu MiB or more, "
            "with ulimit -l or systemd's LimitMEMLOCK",
            attempt, (size_t)limit.rlim_cur / MIB, MAX(LOCKED_BYTES, 2 * (size_t)limit.rlim_cur) / MIB);
    else
        error_write_system(error, code, "cannot %s for RDMA", attempt);
    return false;
}

struct ibv_mr *card_register(const struct card *card, void *start, size_t bytes, bool is_received_into,
                             struct flowring_error *error) {
    struct ibv_mr *region =
        card->ibv_reg_mr(card->domain, start, bytes, is_received_into ? IBV_ACCESS_LOCAL_WRITE : 0);
    if (region == NULL)
        card_fail(error, errno, "register buffers");
    return region;
}

void card_deregister(const struct card *card, struct ibv_mr *region) {
    if (region != NULL) /* It fails only if the card is gone, and then nothing can use the region. */
        (void)card->ibv_dereg_mr(region);
}

/* ---- Finding one ---- */

/* It is never unloaded, since the drivers that it loads in turn cannot be. */
static bool load_verbs(struct card *card, struct flowring_error *error) {
    void *library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_NODELETE);
    if (library == NULL)
        return FAIL(error, false, "RDMA needs " LIBRARY_NAME "; install libibverbs1 and ibverbs-providers");
    bool has_all = true;
#define FIND_VERB(name) has_all &= (card->name = (__typeof__(card->name))dlsym(library, #name)) != NULL;
    VERB_TABLE(FIND_VERB)
#undef FIND_VERB
    (void)dlclose(library);
    return has_all || FAIL(error, false, LIBRARY_NAME " is too old for RDMA; install rdma-core 32 or later");
}

/* Under RoCE an address is the IP address of an interface, and only version 2 crosses routers. */
static int merit_of(const struct ibv_gid_entry *entry, const struct address *own) {
    struct in6_addr ip;
    memcpy(&ip, entry->gid.raw, sizeof ip);
    bool is_own = own->any.sa_family == AF_INET
                      ? IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr32[3] == own->v4.sin_addr.s_addr
                      : IN6_ARE_ADDR_EQUAL(&ip, &own->v6.sin6_addr);
    bool is_routable = entry->gid_type == IBV_GID_TYPE_IB || !IN6_IS_ADDR_LINKLOCAL(&ip);
    return 1 + (entry->gid_type != IBV_GID_TYPE_ROCE_V1) + 2 * is_routable + 4 * is_own;
}

/* Keeps the device if one of its active ports has more merit than any so far. */
static void consider(struct card *card, struct ibv_context *device, const struct address *own,
                     int *best_merit) {
    struct ibv_gid_entry entries[GID_COUNT_MAX];
    struct ibv_context *before = card->device;
    ssize_t count = card->_ibv_query_gid_table(device, entries, COUNT_OF(entries), 0, sizeof *entries);
    for (ssize_t i = 0; i < count; i++) {
        struct ibv_port_attr port = {0};
        if (merit_of(&entries[i], own) <= *best_merit ||
            card->ibv_query_port(device, (uint8_t)entries[i].port_num,
                                 (struct _compat_ibv_port_attr *)&port) != 0 ||
            port.state != IBV_PORT_ACTIVE)
            continue;
        *best_merit = merit_of(&entries[i], own);
        card->device = device;
        card->gid = entries[i];
        card->port = port;
    }
    struct ibv_context *unwanted = card->device == device ? before : device;
    if (unwanted != NULL)
        (void)card->ibv_close_device(unwanted);
}

static bool find_device(struct card *card, const struct address *own, struct flowring_error *error) {
    int count = 0, best_merit = 0, refusal = 0;
    struct ibv_device **devices = card->ibv_get_device_list(&count);
    for (int i = 0; devices != NULL && i < count; i++) {
        struct ibv_context *device = card->ibv_open_device(devices[i]);
        if (device != NULL)
            consider(card, device, own, &best_merit);
        else
            refusal = errno;
    }
    if (devices != NULL)
        card->ibv_free_device_list(devices);

    if (card->device != NULL)
        return true;
    if (refusal != 0)
        error_write_system(error, refusal, "cannot open the RDMA device in /dev/infiniband");
    else if (count > 0)
        error_write(error, "no port of an RDMA device is active; see \"rdma link\", and check the cable");
    else
        error_write(error,
                    "there is no RDMA device; load the card's driver and install ibverbs-providers, so that "
                    "\"ibv_devices\" lists it, or choose another link");
    return false;
}

/* ---- The life of a card ---- */

static void destroy(struct card *card) {
    if (card == NULL)
        return;
    card_deregister(card, card->arena);
    if (card->domain != NULL) /* Closing the device frees whatever is left. */
        (void)card->ibv_dealloc_pd(card->domain);
    if (card->device != NULL)
        (void)card->ibv_close_device(card->device);
    free(card);
}

static bool set_up(struct card *card, const struct address *own, struct buffer_pool *pool,
                   struct flowring_error *error) {
    struct arena *arena;
    if (!load_verbs(card, error) || !find_device(card, own, error) ||
        (arena = buffer_pool_share(pool, error)) == NULL)
        return false;
    if ((card->domain = card->ibv_alloc_pd(card->device)) == NULL)
        return card_fail(error, errno, "make a protection domain");
    arena_pin(arena);
    return (card->arena = card_register(card, arena->bytes, ARENA_BYTES, true, error)) != NULL;
}

bool rdma_prepare(struct rdma_context *context, struct buffer_pool *pool, struct flowring_error *error) {
    mutex_lock(&context->lock);
    if (context->card == NULL) {
        struct card *card = calloc(1, sizeof *card);
        if (card != NULL ? set_up(card, &context->address, pool, error) : FAIL(error, false, "out of memory"))
            context->card = card;
        else
            destroy(card);
    }
    bool is_ready = context->card != NULL;
    mutex_unlock(&context->lock);
    return is_ready;
}

void rdma_context_fini(struct rdma_context *context) {
    destroy(context->card);
    context->card = NULL;
}
