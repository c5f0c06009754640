/* In place of the other files here, in a build without the client. */
#include "node/library/election/zookeeper.h"

enum flowring_status zookeeper_open(const struct zookeeper_config *config, struct election *election,
                                    struct flowring_error *error) {
    (void)config;
    (void)election;
    return FAIL(
        error, FLOWRING_INVALID,
        "zookeeper: this flowring was built without the client; build it with -DFLOWRING_ZOOKEEPER=ON");
}
