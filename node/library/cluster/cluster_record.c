/*
 * The file in a data directory that says which cluster it belongs to: where that meets, and the roster as
 * this node last heard it. It keeps the directory out of other clusters, and restores a roster that is lost.
 */
#include "node/library/cluster/cluster.h"

#include "transport/base/text.h"

#include <limits.h>
#include <stdio.h>

#define RECORD_NAME "membership"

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

enum flowring_status cluster_record_refuse(const struct cluster_record *record, uint64_t lineage,
                                           const struct meeting_place *place, const char *found,
                                           struct flowring_error *error) {
    char here[sizeof record->place];
    char belongs[sizeof record->place + 64] = "a cluster";
    describe_place(place, here, sizeof here);
    if (lineage != 0)
        (void)snprintf(belongs, sizeof belongs, "the cluster %s, which met in %s",
                       cluster_id_of(lineage).text,
                       record->is_at_home || record->place[0] == '\0' ? "this place" : record->place);
    return FAIL(
        error, FLOWRING_INVALID,
        "the data directory belongs to %s, but %s%s%.100s. Sources would read everything again, so give "
        "the zookeeper or cluster-dir that it had; to move it on purpose, set move-from to %s",
        belongs, found, here[0] != '\0' ? " in " : "", here, cluster_id_of(lineage).text);
}

static enum flowring_status parse(struct cluster_record *record, struct flowring_slice bytes,
                                  const struct meeting_place *place, const char *move_from,
                                  struct flowring_error *error) {
    char servers[PATH_MAX];
    char path[PATH_MAX];
    const struct meeting_place home = {servers, path};
    struct decoder decoder = decoder_of(bytes);
    decode_text(&decoder, servers, sizeof servers);
    decode_text(&decoder, path, sizeof path);
    if (!roster_decode_whole(&decoder, &record->roster, 1)) {
        roster_fini(&record->roster);
        return decoder.lacked_memory ? FAIL_NO_MEMORY(error) : FLOWRING_OK;
    }

    bool is_same_kind = place->path[0] != '\0' && (servers[0] == '\0') == (place->servers[0] == '\0');
    record->kind = RECORD_KEPT;
    record->is_at_home = is_same_kind && is_same_place(&home, place);
    record->may_move = names_cluster(move_from, record->roster.lineage);
    describe_place(&home, record->place, sizeof record->place);
    if (is_same_kind || record->may_move || place->path[0] == '\0')
        return FLOWRING_OK;
    return cluster_record_refuse(record, record->roster.lineage, place, "this node is told to meet", error);
}

/* A record that is damaged is as good as missing: the next roster replaces it. */
enum flowring_status cluster_record_read(struct cluster_record *record,
                                         const struct local_directory *directory,
                                         const struct meeting_place *place, const char *move_from,
                                         struct flowring_error *error) {
    struct encoder storage = {0};
    struct flowring_slice bytes;
    enum flowring_status status = local_file_read(directory, RECORD_NAME, &storage, &bytes, error);
    if (bytes.size > 0)
        status = parse(record, bytes, place, move_from, error);
    else if (bytes.data != NULL)
        record->kind = RECORD_ENDED;
    encoder_fini(&storage);
    return status == FLOWRING_DAMAGED ? FLOWRING_OK : status;
}

void cluster_record_infer(struct cluster_record *record, const char *move_from) {
    record->kind = RECORD_INFERRED;
    record->may_move = names_cluster(move_from, 0);
}

void cluster_record_encode(struct encoder *out, const struct meeting_place *place,
                           const struct roster *roster, uint64_t now_ns) {
    encode_slice(out, flowring_text(place->servers));
    encode_slice(out, flowring_text(place->path));
    roster_encode_whole(out, roster, now_ns);
}

enum flowring_status cluster_record_write(const struct local_directory *directory,
                                          const struct encoder *bytes, struct flowring_error *error) {
    return local_file_replace(directory, RECORD_NAME, bytes, true, error);
}
