#include "balancer/deal.h"

static uint64_t served_count(const struct deal_share *share) {
    return share->lead + share->dealt;
}

/* A target that is ahead still gets one, so that nobody's turn is passed over. */
void deal_begin_run(struct deal *deal) {
    if (deal->turn == 0 || deal->level == 0) {
        uint64_t least = UINT64_MAX;
        for (size_t i = 0; i < deal->target_count; i++)
            least = MIN(least, served_count(&deal->shares[i]));
        deal->level = least + deal->run_count;
    }
    struct deal_share *share = &deal->shares[deal->turn];
    deal->left_count = MAX(deal->level - MIN(deal->level, served_count(share)), 1);
    deal->full_batch_count = 0;
    share->dealt += deal->left_count;
}

static void shorten_run(struct deal *deal, uint64_t left_count) {
    if (deal->run_count == 1)
        return;
    deal->shares[deal->turn].dealt -= deal->left_count - left_count;
    deal->left_count = left_count;
}

void deal_cut_run(struct deal *deal) {
    shorten_run(deal, 1);
}

void deal_begin(struct deal *deal, size_t target_count, size_t turn, uint64_t run_count) {
    *deal = (struct deal){turn, .target_count = target_count, .first_turn = turn, .run_count = run_count,
                          .shares = deal->shares};
    if (run_count > 1)
        deal_begin_run(deal);
}

void deal_end(struct deal *deal) {
    shorten_run(deal, 0);
    for (size_t i = deal->first_turn; deal->run_count == 1 && i != deal->turn;
         i = (i + 1) % deal->target_count)
        deal->shares[i].dealt = 1;
}
