#include "node/library/election/election.h"

void leader_encode(struct encoder *out, const struct leader *leader) {
    encode_number(out, leader->epoch);
    encode_name(out, leader->id);
    address_encode(out, &leader->address);
}

struct leader leader_decode(struct flowring_slice bytes) {
    struct decoder decoder = decoder_of(bytes);
    struct leader leader = {.epoch = decode_number(&decoder)};
    decode_name(&decoder, leader.id);
    leader.address = address_decode(&decoder);
    return decoder.failed ? (struct leader){.epoch = 0} : leader;
}
