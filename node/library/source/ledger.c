#include "node/library/source/ledger.h"

/* The store that wrote longest ago makes room. Should it return, it marks what it had prepared. */
enum { LEDGER_VERSION = 1, RECEIPT_LINES_MAX = 1000 };

static bool next_line(struct decoder *lines, struct receipt *line) {
    if (lines->left == 0)
        return false;
    line->store_id = decode_id(lines);
    line->commit_number = decode_number(lines);
    line->is_in_memory = decode_u32(lines, 1);
    decode_name(lines, line->node_id);
    return !lines->failed;
}

static void encode_line(struct encoder *out, const struct receipt *line) {
    encode_id(out, line->store_id);
    encode_number(out, line->commit_number);
    encode_number(out, line->is_in_memory);
    encode_name(out, line->node_id);
}

static bool is_of_no_store(const struct receipt *line) {
    return line->node_id[0] == '\0';
}

bool ledger_next_receipt(struct decoder *receipts, struct receipt *receipt) {
    while (next_line(receipts, receipt))
        if (!is_of_no_store(receipt))
            return true;
    return false;
}

enum flowring_status ledger_parse(struct flowring_slice bytes, struct ledger *ledger,
                                  struct flowring_error *error) {
    *ledger = (struct ledger){.serial = 0};
    if (bytes.size == 0)
        return FLOWRING_OK;
    struct decoder decoder = decoder_of(bytes);
    if (decode_number(&decoder) != LEDGER_VERSION)
        return FAIL(error, FLOWRING_DAMAGED,
                    "it is not in a format that this release reads; upgrade this node");
    if (decode_u32(&decoder, 1))
        ledger->value = decode_slice(&decoder);
    ledger->receipts = (struct flowring_slice){decoder.at, decoder.left};

    for (struct receipt line; next_line(&decoder, &line);) {
        if (is_of_no_store(&line)) {
            ledger->restoration = line.store_id.low;
            ledger->serial = line.commit_number;
            ledger->is_stale = line.is_in_memory;
        }
    }
    return decoder.failed
               ? FAIL(error, FLOWRING_DAMAGED, "it is damaged; delete it, and the members restore it")
               : FLOWRING_OK;
}

uint64_t ledger_receipt(const struct ledger *ledger, struct flowring_id store_id) {
    struct decoder receipts = decoder_of(ledger->receipts);
    for (struct receipt receipt; ledger_next_receipt(&receipts, &receipt);)
        if (id_equal(receipt.store_id, store_id))
            return receipt.commit_number;
    return 0;
}

bool is_retired(struct retired_stores retired, struct flowring_id store_id) {
    for (size_t i = 0; i < retired.count; i++)
        if (id_equal(retired.ids[i], store_id))
            return true;
    return false;
}

bool ledger_covers(const struct ledger *ledger, const struct ledger *earlier, struct retired_stores retired) {
    struct decoder receipts = decoder_of(earlier->receipts);
    for (struct receipt receipt; ledger_next_receipt(&receipts, &receipt);) {
        uint64_t number = ledger_receipt(ledger, receipt.store_id);
        bool was_pruned = number == 0 && (receipt.is_in_memory || is_retired(retired, receipt.store_id));
        if (number < receipt.commit_number && !was_pruned)
            return false;
    }
    return true;
}

/* A store in memory ended with its node's last run, so nobody will ask for its receipt again. */
static bool is_replaced_by(const struct receipt *receipt, const struct receipt *own) {
    return own != NULL && (id_equal(receipt->store_id, own->store_id) ||
                           (receipt->is_in_memory && strcmp(receipt->node_id, own->node_id) == 0));
}

void ledger_encode(struct encoder *out, const struct ledger *ledger, const struct receipt *own,
                   struct retired_stores retired) {
    encode_number(out, LEDGER_VERSION);
    encode_number(out, ledger->value.data != NULL);
    if (ledger->value.data != NULL)
        encode_slice(out, ledger->value);
    encode_line(out, &(struct receipt){{0, ledger->restoration}, ledger->serial, ledger->is_stale, ""});
    if (own != NULL)
        encode_line(out, own);

    size_t count = own != NULL;
    struct decoder receipts = decoder_of(ledger->receipts);
    for (struct receipt receipt; count < RECEIPT_LINES_MAX && ledger_next_receipt(&receipts, &receipt);) {
        if (is_replaced_by(&receipt, own) || is_retired(retired, receipt.store_id))
            continue;
        encode_line(out, &receipt);
        count++;
    }
}
