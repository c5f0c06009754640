#include "node/library/cluster/membership.h"

#include "transport/base/text.h"

#include <limits.h>
#include <stdio.h>

#define MEMBERSHIP_NAME "membership"

static void describe_place(const struct meeting_place *place, char *text, size_t size) {
    if (place->servers[0] != '\0')
        (void)snprintf(text, size, "ZooKeeper at %.90s, under %.40s", place->servers, place->path);
    else
        (void)snprintf(text, size, "%.150s", place->path);
}

static bool lists(const char *servers, struct flowring_slice server) {
    for (const char *at = servers; *at != '\0'; at += strcspn(at, ","), at += *at == ',')
        if (slice_equal((struct flowring_slice){at, strcspn(at, ",")}, server))
            return true;
    return false;
}

/* An ensemble's servers are replaced one at a time, so one in common makes it the same. */
static bool is_same_place(const struct meeting_place *a, const struct meeting_place *b) {
    bool shares_a_server = a->servers[0] == '\0';
    for (const char *at = a->servers; *at != '\0'; at += strcspn(at, ","), at += *at == ',')
        shares_a_server |= lists(b->servers, (struct flowring_slice){at, strcspn(at, ",")});
    return shares_a_server && strcmp(a->path, b->path) == 0;
}

static bool names_cluster(const char *move_from, uint64_t lineage) {
    return slice_is_word(slice_trim(flowring_text(move_from)), cluster_id_of(lineage).text);
}

enum flowring_status membership_refuse(const struct membership_file *membership, uint64_t lineage,
                                       const struct meeting_place *place, const char *found,
                                       struct flowring_error *error) {
    char here[sizeof membership->place];
    char belongs[sizeof membership->place + 64] = "a cluster";
    describe_place(place, here, sizeof here);
    if (lineage != 0)
        (void)snprintf(
            belongs, sizeof belongs, "the cluster %s, which met in %s", cluster_id_of(lineage).text,
            membership->is_at_home || membership->place[0] == '\0' ? "this place" : membership->place);
    return FAIL(
        error, FLOWRING_INVALID,
        "the data directory belongs to %s, but %s%s%.100s. Sources would read everything again, so give "
        "the zookeeper or cluster-dir that it had; to move it on purpose, set move-from to %s",
        belongs, found, here[0] != '\0' ? " in " : "", here, cluster_id_of(lineage).text);
}

static enum flowring_status parse(struct membership_file *membership, struct flowring_slice bytes,
                                  const struct meeting_place *place, const char *move_from,
                                  struct flowring_error *error) {
    char servers[PATH_MAX];
    char path[PATH_MAX];
    const struct meeting_place home = {servers, path};
    struct decoder decoder = decoder_of(bytes);
    decode_text(&decoder, servers, sizeof servers);
    decode_text(&decoder, path, sizeof path);
    if (!roster_decode_whole(&decoder, &membership->roster, 1)) {
        membership_fini(membership);
        return decoder.lacked_memory ? FAIL_NO_MEMORY(error) : FLOWRING_OK;
    }

    bool is_same_kind = place->path[0] != '\0' && (servers[0] == '\0') == (place->servers[0] == '\0');
    membership->kind = MEMBERSHIP_RECORDED;
    membership->is_at_home = is_same_kind && is_same_place(&home, place);
    membership->may_move = names_cluster(move_from, membership->roster.lineage);
    describe_place(&home, membership->place, sizeof membership->place);
    if (is_same_kind || membership->may_move || place->path[0] == '\0')
        return FLOWRING_OK;
    return membership_refuse(membership, membership->roster.lineage, place, "this node is told to meet",
                             error);
}

/* A record that is damaged is as good as missing: the next roster replaces it. */
enum flowring_status membership_read(struct membership_file *membership,
                                     const struct local_directory *directory,
                                     const struct meeting_place *place, const char *move_from,
                                     struct flowring_error *error) {
    struct encoder storage = {0};
    struct flowring_slice bytes;
    enum flowring_status status = local_file_read(directory, MEMBERSHIP_NAME, &storage, &bytes, error);
    if (bytes.size > 0)
        status = parse(membership, bytes, place, move_from, error);
    else if (bytes.data != NULL)
        membership->kind = MEMBERSHIP_ENDED;
    encoder_fini(&storage);
    return status == FLOWRING_DAMAGED ? FLOWRING_OK : status;
}

void membership_infer(struct membership_file *membership, const char *move_from) {
    membership->kind = MEMBERSHIP_INFERRED;
    membership->may_move = names_cluster(move_from, 0);
}

void membership_fini(struct membership_file *membership) {
    roster_fini(&membership->roster);
}

void membership_encode(struct encoder *out, const struct meeting_place *place, const struct roster *roster,
                       uint64_t now_ns) {
    encode_slice(out, flowring_text(place->servers));
    encode_slice(out, flowring_text(place->path));
    roster_encode_whole(out, roster, now_ns);
}

enum flowring_status membership_write(const struct local_directory *directory, const struct encoder *bytes,
                                      struct flowring_error *error) {
    return local_file_replace(directory, MEMBERSHIP_NAME, bytes, true, error);
}
