#include "node/program/cli/node/offload.h"

#include "node/program/admin/api.h"
#include "node/program/base/clock.h"
#include "node/program/base/log.h"

#include <errno.h>
#include <unistd.h>

#define PROGRESS_INTERVAL_NS SECOND_NS

bool offload_check_store(const char *data_dir, struct failure *failure) {
    if (access(text_format("%s/store", data_dir).text, F_OK) == 0)
        return true;
    if (errno != ENOENT && errno != ENOTDIR)
        return fail_errno(failure, "cannot read %s", data_dir);
    return fail(failure, "%s holds no store, so there is nothing to offload; give the dead node's --data-dir",
                data_dir);
}

static enum flowring_status ask_to_offload(void *context, struct flowring_error *outcome) {
    const struct offload *offload = context;
    return flowring_member_act(offload->node, offload->id, FLOWRING_ACTION_OFFLOAD, REQUEST_TIMEOUT_MS,
                               outcome);
}

void offload_init(struct offload *offload, struct flowring_node *node, const char *id) {
    *offload =
        (struct offload){.node = node, .id = id, .request = {.ask = ask_to_offload, .context = offload}};
}

static void report(struct offload *offload, const char *stage, const char *detail) {
    struct long_text progress = text_format("%s%s%s", stage, *detail != '\0' ? ": " : "", detail);

    if (strcmp(progress.text, offload->progress.text) == 0 || monotonic_ns() < offload->quiet_until_ns)
        return;
    log_info("%s", progress.text);
    offload->progress = progress;
    offload->quiet_until_ns = monotonic_ns() + PROGRESS_INTERVAL_NS;
}

static void report_what_is_left(struct offload *offload) {
    struct flowring_member_status own;

    member_find(offload->node, offload->id, &own);
    struct long_text stage =
        text_format("offloading, with %s flowfiles (%s) to go", format_count(own.held_count).text,
                    format_bytes(own.held_bytes).text);
    report(offload, stage.text, own.note);
}

bool offload_review(struct offload *offload, const struct flowring_node_status *status,
                    const struct engine *engine) {
    if (request_collect(&offload->request))
        snprintf(offload->refusal, sizeof offload->refusal, "%s",
                 offload->request.status != FLOWRING_OK ? offload->request.outcome.message : "");

    if (status->state == FLOWRING_OFFLOADED && engine_has_finished(engine))
        return true;
    if (status->state == FLOWRING_OFFLOADED) {
        report(offload, "waiting for the flow's sinks to finish their files", "");
    } else if (status->state == FLOWRING_OFFLOADING) {
        report_what_is_left(offload);
    } else if (status->state == FLOWRING_CONNECTING) {
        report(offload, "waiting for the coordinator", status->trouble);
    } else if (!engine_has_recovered(engine)) {
        report(offload, "waiting for the flow's sinks to recover", "");
    } else {
        request_make(&offload->request);
        if (offload->refusal[0] != '\0')
            report(offload, "waiting to offload", offload->refusal);
    }
    return false;
}
