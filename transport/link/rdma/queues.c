#include "transport/link/rdma/queues.h"

#include "transport/base/forks.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* In the specification's codes. */
enum {
    ACK_TIMEOUT = 17,           /* Half a second. */
    RETRY_COUNT = 7,            /* The most. */
    UNREADY_PAUSE = 12,         /* 0.64 ms, before a send that found no receive posted is tried again, */
    UNREADY_RETRY_COUNT = 7,    /* which is for ever. So a peer that does not read pushes back. */
    NUMBER_MAX = (1 << 24) - 1, /* Of a queue pair, and of a packet. */
    HOP_COUNT_MAX = 64,
};

/* ---- Setting up ---- */

static bool create_pair(struct queues *queues, enum lane lane, struct flowring_error *error) {
    const struct card *card = queues->card;
    struct ibv_qp_init_attr wanted = {
        .send_cq = queues->completions,
        .recv_cq = queues->completions,
        .cap = {.max_send_wr = QUEUE_DEPTH, .max_recv_wr = QUEUE_DEPTH, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = true,
    };
    if ((queues->pairs[lane] = card->ibv_create_qp(card->domain, &wanted)) == NULL)
        return card_fail(error, errno, "make a queue pair");
    struct ibv_qp_attr first = {
        .qp_state = IBV_QPS_INIT, .port_num = (uint8_t)queues->outlet.gid.port_num, .qp_access_flags = 0};
    int code = card->ibv_modify_qp(queues->pairs[lane], &first,
                                   IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    return code == 0 || card_fail(error, code, "set up a queue pair");
}

bool queues_create(struct queues *queues, const struct card *card, struct flowring_error *error) {
    queues->card = card;
    if (!card_find_outlet(card, &queues->outlet, error))
        return false;
    if (getentropy(&queues->first_packet_number, sizeof queues->first_packet_number) < 0 ||
        (queues->events = card->ibv_create_comp_channel(card->device)) == NULL ||
        fcntl(keep_from_children(queues->events->fd), F_SETFL, O_NONBLOCK) < 0 ||
        (queues->completions = card->ibv_create_cq(card->device, LANE_COUNT * DIRECTION_COUNT * QUEUE_DEPTH,
                                                   NULL, queues->events, 0)) == NULL)
        return card_fail(error, errno, "make a completion queue");
    queues->first_packet_number &= NUMBER_MAX;
    return create_pair(queues, FRAME_LANE, error) && create_pair(queues, PAYLOAD_LANE, error);
}

void queues_describe(const struct queues *queues, struct encoder *endpoint) {
    encode_number(endpoint, queues->outlet.port.link_layer == IBV_LINK_LAYER_ETHERNET);
    encode_raw(endpoint, queues->outlet.gid.gid.raw, sizeof queues->outlet.gid.gid.raw);
    encode_number(endpoint, queues->outlet.port.lid);
    encode_number(endpoint, queues->outlet.port.active_mtu);
    encode_number(endpoint, queues->first_packet_number);
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        encode_number(endpoint, queues->pairs[lane]->qp_num);
}

static int connect_pair(const struct queues *queues, struct ibv_qp *pair, struct ibv_qp_attr *path) {
    struct ibv_qp_attr sending = {.qp_state = IBV_QPS_RTS,
                                  .timeout = ACK_TIMEOUT,
                                  .retry_cnt = RETRY_COUNT,
                                  .rnr_retry = UNREADY_RETRY_COUNT,
                                  .sq_psn = queues->first_packet_number};
    int code =
        queues->card->ibv_modify_qp(pair, path,
                                    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                        IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    return code != 0
               ? code
               : queues->card->ibv_modify_qp(pair, &sending,
                                             IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                                 IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

bool queues_connect(struct queues *queues, struct decoder *endpoint, struct flowring_error *error) {
    struct ibv_qp_attr path = {
        .qp_state = IBV_QPS_RTR,
        .min_rnr_timer = UNREADY_PAUSE,
        .ah_attr = {.grh = {.sgid_index = (uint8_t)queues->outlet.gid.gid_index, .hop_limit = HOP_COUNT_MAX},
                    .is_global = true, /* RoCE needs that header, and so do virtual InfiniBand ports. */
                    .port_num = (uint8_t)queues->outlet.gid.port_num},
    };
    uint32_t pair_numbers[LANE_COUNT];
    bool is_roce = decode_u32(endpoint, 1);
    bytes_copy(path.ah_attr.grh.dgid.raw, decode_raw(endpoint, sizeof path.ah_attr.grh.dgid.raw));
    path.ah_attr.dlid = (uint16_t)decode_u32(endpoint, UINT16_MAX);
    uint32_t mtu = decode_u32(endpoint, IBV_MTU_4096);
    path.path_mtu = MIN(mtu, queues->outlet.port.active_mtu);
    path.rq_psn = decode_u32(endpoint, NUMBER_MAX);
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        pair_numbers[lane] = decode_u32(endpoint, NUMBER_MAX);
    if (endpoint->failed)
        return FAIL(error, false, "the other's RDMA address cannot be read");
    if (is_roce != (queues->outlet.port.link_layer == IBV_LINK_LAYER_ETHERNET))
        return FAIL(error, false, "one card is on InfiniBand and the other on RoCE; put both on one fabric");

    for (size_t lane = 0; lane < LANE_COUNT; lane++) {
        path.dest_qp_num = pair_numbers[lane];
        int code = connect_pair(queues, queues->pairs[lane], &path);
        if (code != 0)
            return card_fail(error, code, "find a route to the other's card");
    }
    return true;
}

/* These fail only if the card is gone. */
void queues_fini(struct queues *queues) {
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        if (queues->pairs[lane] != NULL)
            (void)queues->card->ibv_destroy_qp(queues->pairs[lane]);
    if (queues->completions != NULL)
        (void)queues->card->ibv_destroy_cq(queues->completions);
    if (queues->events != NULL)
        (void)queues->card->ibv_destroy_comp_channel(queues->events);
}

/* ---- Working. With a card, only taking an event is a system call. ---- */

bool queues_post(struct queues *queues, enum lane lane, enum direction direction, struct ibv_sge bytes,
                 struct flowring_error *error) {
    uint64_t id = lane * DIRECTION_COUNT + direction;
    struct ibv_send_wr send = {.wr_id = id, .sg_list = &bytes, .num_sge = 1, .opcode = IBV_WR_SEND},
                       *bad_send;
    struct ibv_recv_wr receive = {.wr_id = id, .sg_list = &bytes, .num_sge = 1}, *bad_receive;
    int code = direction == OUTWARD ? ibv_post_send(queues->pairs[lane], &send, &bad_send)
                                    : ibv_post_recv(queues->pairs[lane], &receive, &bad_receive);
    queues->flows[lane][direction].posted_count += code == 0;
    return code == 0 || card_fail(error, code, "post a request");
}

int queues_reap(struct queues *queues, struct flowring_error *error) {
    struct ibv_wc all[LANE_COUNT * DIRECTION_COUNT * QUEUE_DEPTH];
    int count = ibv_poll_cq(queues->completions, (int)COUNT_OF(all), all);
    if (count < 0)
        return FAIL(error, -1, "the RDMA card has failed");
    for (const struct ibv_wc *one = all; one < all + count; one++) {
        if (one->status == IBV_WC_RETRY_EXC_ERR)
            return FAIL(error, -1, "its RDMA card does not answer; check that both cards are on one fabric");
        if (one->status != IBV_WC_SUCCESS)
            return FAIL(error, -1, "RDMA has failed: %s", queues->card->ibv_wc_status_str(one->status));
        struct flow *flow = &queues->flows[one->wr_id / DIRECTION_COUNT][one->wr_id % DIRECTION_COUNT];
        flow->done_bytes[flow->done_count++ % QUEUE_DEPTH] = one->byte_len;
    }
    return count;
}

bool queues_arm(struct queues *queues, struct flowring_error *error) {
    int code = queues->is_armed ? 0 : ibv_req_notify_cq(queues->completions, false);
    queues->is_armed = true;
    return code == 0 || card_fail(error, code, "ask for an event");
}

bool queues_take_event(struct queues *queues, struct flowring_error *error) {
    struct ibv_cq *completions;
    void *context;
    if (queues->card->ibv_get_cq_event(queues->events, &completions, &context) < 0)
        return errno == EAGAIN || card_fail(error, errno, "take an event");
    queues->card->ibv_ack_cq_events(completions, 1);
    queues->is_armed = false;
    return true;
}
