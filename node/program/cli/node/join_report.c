#include "node/program/cli/node/join_report.h"

#include "node/program/admin/api.h"
#include "node/program/base/clock.h"
#include "node/program/base/log.h"

#include <stdio.h>

/* Every start passes through reasons that clear by themselves. */
#define PATIENCE_NS (2 * SECOND_NS)

void standing_review(struct standing *standing, struct flowring_node *node,
                     const struct flowring_node_status *status) {
    char reason[sizeof standing->reason] = "";

    if (status->state == FLOWRING_CONNECTING || status->state == FLOWRING_DISCONNECTED) {
        struct flowring_member_status own;
        member_find(node, status->id, &own);
        snprintf(reason, sizeof reason, "%s", status->trouble[0] != '\0' ? status->trouble : own.note);
    }
    if (strcmp(reason, standing->reason) != 0) {
        *standing = (struct standing){.since_ns = monotonic_ns()};
        memcpy(standing->reason, reason, sizeof reason);
    }
    if (reason[0] == '\0' || standing->is_logged || monotonic_ns() - standing->since_ns < PATIENCE_NS)
        return;
    log_warning("this node is still %s: %s", flowring_node_state_name(status->state), reason);
    standing->is_logged = true;
}
