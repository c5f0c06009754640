#include "node/program/cli/node/renewal.h"

#include "node/program/base/clock.h"

#include <sys/stat.h>
#include <xxhash.h>

#define REVIEW_PAUSE_NS (400 * MILLISECOND_NS)

/* A certificate and its key are replaced one after the other, which is not worth a word. */
enum { FAULTS_PASSED_OVER = 3 };

/* Returns false if one is a pipe or the like, which cannot be read twice. Links are followed. */
static bool stamp_files(const struct node_plan *plan, uint64_t *stamp) {
    const char *paths[] = {plan->identity.store.path, plan->identity.store.password_path,
                           plan->identity.key_path, plan->truststore.path, plan->truststore.password_path};
    uint64_t facts[COUNT_OF(paths)][3] = {{0}};
    struct stat status;

    for (size_t index = 0; index < COUNT_OF(paths); index++) {
        if (paths[index] == NULL || stat(paths[index], &status) != 0)
            continue;
        if (!S_ISREG(status.st_mode) || strcmp(paths[index], "/dev/stdin") == 0)
            return false;
        facts[index][0] = status.st_ino;
        facts[index][1] = (uint64_t)status.st_size;
        facts[index][2] = timespec_ns(status.st_ctim);
    }
    *stamp = XXH3_64bits(facts, sizeof facts);
    return true;
}

/* Files are read only once they have stood still, since half a chain can be a valid one. */
void renewal_review(struct renewal *renewal, const struct node_plan *plan,
                    const struct network_config *network, struct flowring_node *node) {
    struct failure failure = {""};
    uint64_t stamp;

    if (network->certificates == NULL || monotonic_ns() < renewal->review_ns)
        return;
    renewal->review_ns = monotonic_ns() + REVIEW_PAUSE_NS;
    if (!stamp_files(plan, &stamp) || stamp == renewal->loaded_stamp)
        return;
    if (stamp != renewal->seen_stamp) {
        renewal->seen_stamp = stamp;
        renewal->fault_count = 0;
        return;
    }
    struct tls_edition *edition = plan_load_certificates(plan, &failure);
    if (edition == NULL) {
        if (renewal->fault_count++ == FAULTS_PASSED_OVER)
            flowring_bulletin_post(
                node, text_format("this node keeps the certificates that it had: %s", failure.message).text);
        return;
    }
    renewal->loaded_stamp = stamp;
    if (certificates_renew(network->certificates, edition))
        flowring_bulletin_post_as(node, FLOWRING_SEVERITY_INFO,
                                  "the certificates have changed, and new connections use them");
}
