#include "transport/link/rdma/card.h"

#include "transport/base/forks.h"
#include "transport/base/threads.h"

#include <dlfcn.h>
#include <errno.h>
#include <ifaddrs.h>
#include <linux/if_infiniband.h>
#include <netpacket/packet.h>
#include <stdlib.h>
#include <sys/resource.h>

#define LIBRARY_NAME "libibverbs.so.1"
#define NO_PORT "no port of an RDMA device is active; see \"rdma link\", and check the cable"

/* The hardware address is longer than its field, and getifaddrs() leaves room for that. */
#define GID_OFFSET (offsetof(struct sockaddr_ll, sll_addr) + INFINIBAND_ALEN - sizeof(struct in6_addr))

enum { GID_COUNT_MAX = 256 };

bool card_fail(struct flowring_error *error, int code, const char *attempt) {
    struct rlimit limit;
    if ((code == ENOMEM || code == EPERM) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
        limit.rlim_cur != RLIM_INFINITY)
        error_write(
            error,
            "cannot %s for RDMA, as only %zu MiB of memory may be locked; raise that to %zu MiB or more, "
            "with ulimit -l or systemd's LimitMEMLOCK",
            attempt, (size_t)limit.rlim_cur / MIB, MAX(RDMA_LOCKED_BYTES, 2 * (size_t)limit.rlim_cur) / MIB);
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

/* Under RoCE a GID is an IP address. On InfiniBand it ends the hardware address of that IP's interface. */
static struct in6_addr gid_of(const struct address *own) {
    struct in6_addr gid = own->v6.sin6_addr;
    if (own->any.sa_family == AF_INET)
        gid = (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), own->v4.sin_addr.s_addr}};
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return gid;
    const char *name = "";
    for (const struct ifaddrs *one = all; one != NULL; one = one->ifa_next)
        if (one->ifa_addr != NULL && one->ifa_addr->sa_family == own->any.sa_family &&
            address_same_host(own, (const void *)one->ifa_addr))
            name = one->ifa_name;
    for (const struct ifaddrs *one = all; one != NULL; one = one->ifa_next) {
        const struct sockaddr_ll *hardware = (const void *)one->ifa_addr;
        if (hardware != NULL && hardware->sll_family == AF_PACKET && hardware->sll_halen == INFINIBAND_ALEN &&
            strcmp(one->ifa_name, name) == 0)
            memcpy(&gid, (const uint8_t *)hardware + GID_OFFSET, sizeof gid);
    }
    freeifaddrs(all);
    return gid;
}

/* Only version 2 of RoCE crosses routers. */
static int merit_of(const struct ibv_gid_entry *entry, const struct in6_addr *own_gid) {
    struct in6_addr gid;
    memcpy(&gid, entry->gid.raw, sizeof gid);
    bool is_routable = entry->gid_type == IBV_GID_TYPE_IB || !IN6_IS_ADDR_LINKLOCAL(&gid);
    return 1 + (entry->gid_type != IBV_GID_TYPE_ROCE_V1) + 2 * is_routable +
           4 * IN6_ARE_ADDR_EQUAL(&gid, own_gid);
}

/* Returns the merit of the device's best outlet, or 0 if no port is active. */
static int choose_outlet(const struct card *card, struct ibv_context *device, struct outlet *best) {
    struct ibv_gid_entry entries[GID_COUNT_MAX];
    struct in6_addr own_gid = gid_of(&card->own);
    int best_merit = 0;
    ssize_t count = card->_ibv_query_gid_table(device, entries, COUNT_OF(entries), 0, sizeof *entries);
    for (ssize_t i = 0; i < count; i++) {
        struct outlet outlet = {.gid = entries[i]};
        int merit = merit_of(&outlet.gid, &own_gid);
        if (merit > best_merit &&
            card->ibv_query_port(device, (uint8_t)outlet.gid.port_num,
                                 (struct _compat_ibv_port_attr *)&outlet.port) == 0 &&
            outlet.port.state == IBV_PORT_ACTIVE) {
            best_merit = merit;
            *best = outlet;
        }
    }
    return best_merit;
}

bool card_find_outlet(const struct card *card, struct outlet *outlet, struct flowring_error *error) {
    return choose_outlet(card, card->device, outlet) > 0 || FAIL(error, false, NO_PORT);
}

static bool find_device(struct card *card, struct flowring_error *error) {
    int count = 0, best_merit = 0, refusal = 0;
    struct ibv_device **devices = card->ibv_get_device_list(&count);
    for (int i = 0; devices != NULL && i < count; i++) {
        struct ibv_context *device = card->ibv_open_device(devices[i]);
        if (device == NULL) {
            refusal = errno;
            continue;
        }
        (void)keep_from_children(device->cmd_fd);
        (void)keep_from_children(device->async_fd);
        int merit = choose_outlet(card, device, &(struct outlet){0});
        struct ibv_context *unwanted = merit > best_merit ? card->device : device;
        if (merit > best_merit)
            card->device = device;
        best_merit = MAX(merit, best_merit);
        if (unwanted != NULL)
            (void)card->ibv_close_device(unwanted);
    }
    if (devices != NULL)
        card->ibv_free_device_list(devices);

    if (card->device != NULL)
        return true;
    if (refusal != 0)
        error_write_system(error, refusal, "cannot open the RDMA device in /dev/infiniband");
    else if (count > 0)
        error_write(error, NO_PORT);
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
    card->own = *own;
    if (!load_verbs(card, error) || !find_device(card, error) ||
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
