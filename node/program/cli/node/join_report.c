#include "node/program/cli/node/join_report.h"

#include "node/program/admin/api.h"
#include "node/program/base/clock.h"
#include "node/program/base/log.h"

#include <stdio.h>

/* Every start passes through reasons that clear by themselves. */
#define REPORT_DELAY_NS (2 * SECOND_NS)

void join_report_review(struct join_report *report, struct flowring_node *node,
                        const struct flowring_node_status *status) {
    char reason[sizeof report->reason] = "";

    if (status->state == FLOWRING_CONNECTING || status->state == FLOWRING_DISCONNECTED) {
        struct flowring_member_status own;
        member_find(node, status->id, &own);
        snprintf(reason, sizeof reason, "%s", status->trouble[0] != '\0' ? status->trouble : own.note);
    }
    if (strcmp(reason, report->reason) != 0) {
        *report = (struct join_report){.since_ns = monotonic_ns()};
        memcpy(report->reason, reason, sizeof reason);
    }
    if (reason[0] == '\0' || report->is_logged || monotonic_ns() - report->since_ns < REPORT_DELAY_NS)
        return;
    log_warning("this node is still %s: %s", flowring_node_state_name(status->state), reason);
    report->is_logged = true;
}
