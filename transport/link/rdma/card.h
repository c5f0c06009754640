/* An RDMA device, with the arena registered. libibverbs is loaded only here, so nobody else depends on it. */
#pragma once

#include "transport/link/rdma/rdma.h"

#include <infiniband/verbs.h>

/* Those that are not inline in the header. */
/* clang-format off */
#define VERB_TABLE(ROW)                                                                           \
    ROW(ibv_get_device_list) ROW(ibv_free_device_list) ROW(ibv_open_device) ROW(ibv_close_device) \
    ROW(ibv_query_port) ROW(_ibv_query_gid_table) ROW(ibv_alloc_pd) ROW(ibv_dealloc_pd)           \
    ROW(ibv_reg_mr) ROW(ibv_dereg_mr) ROW(ibv_create_comp_channel) ROW(ibv_destroy_comp_channel)  \
    ROW(ibv_create_cq) ROW(ibv_destroy_cq) ROW(ibv_get_cq_event) ROW(ibv_ack_cq_events)           \
    ROW(ibv_create_qp) ROW(ibv_modify_qp) ROW(ibv_destroy_qp) ROW(ibv_wc_status_str)
/* clang-format on */

/* The header has macros of these names, which call the functions directly. */
#undef ibv_query_port
#undef ibv_reg_mr

/* An address on the fabric, and the port that has it. */
struct outlet {
    struct ibv_gid_entry gid;
    struct ibv_port_attr port;
};

struct card {
#define VERB_FIELD(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses): it is declared. */
    VERB_TABLE(VERB_FIELD)
#undef VERB_FIELD

    struct ibv_context *device;
    struct address own; /* The node's. */
    struct ibv_pd *domain;
    struct ibv_mr *arena;
};

/* Asked anew for each channel, since a card may be given other addresses while it is open. */
bool card_find_outlet(const struct card *card, struct outlet *outlet, struct flowring_error *error);

/* No region can be read or written from afar: a peer can only send into what was posted for it. */
struct ibv_mr *card_register(const struct card *card, void *start, size_t bytes, bool is_received_into,
                             struct flowring_error *error);
void card_deregister(const struct card *card, struct ibv_mr *region); /* NULL is allowed. */

/* For a failure of the card's, with the remedy if lockable memory is what it lacks. Returns false. */
bool card_fail(struct flowring_error *error, int code, const char *attempt);
