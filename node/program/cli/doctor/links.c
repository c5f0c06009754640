/* What links would run on here, and which of a running node's are refused. */
#include "node/program/cli/doctor/checks.h"
#include "node/program/cli/manage/client.h"
#include "node/program/cli/manage/status_text.h"

static void check_own_end(struct doctor *doctor) {
    struct setting_list settings = doctor->plan->arguments.node;
    struct flowring_error error;
    bool may_share = doctor_setting_is(doctor, "link", "auto") && !doctor_setting_is(doctor, "tls", "on");

    if (may_share)
        settings_set(&settings, "link", "shm");
    if (flowring_link_check(settings.items, &error) != FLOWRING_OK)
        report(doctor, may_share ? VERDICT_WARNING : VERDICT_FAILURE, "%s%s",
               may_share ? "links on this machine would fall back to TCP: " : "", error.message);
    else if (doctor_setting_is(doctor, "link", "rdma"))
        report(doctor, VERDICT_OK, "an RDMA device is active, and has registered the buffers");
    else if (doctor_setting_is(doctor, "link", "shm") || may_share)
        report(doctor, VERDICT_OK, "links on this machine can share memory");
}

/* Only the node hears its peers. If it cannot be asked, the check of its ports has said what there is. */
static void check_peers(struct doctor *doctor) {
    struct command_job job = {.has_short_timeout = true};
    json_t *status = job_aim_at(&job, doctor->plan, false) ? client_get_status(&job) : NULL;
    const json_t *links = json_object_get(status_member(status, text_field(status, "node")), "links");
    size_t refused_count = 0;

    for (size_t index = 0; index < json_array_size(links); index++) {
        const json_t *link = json_array_get(links, index);
        if (*text_field(link, "refusal") == '\0')
            continue;
        refused_count++;
        report(doctor, VERDICT_FAILURE, "the node cannot link to %s: %s", text_field(link, "peer"),
               text_field(link, "refusal"));
    }
    if (json_array_size(links) > 0 && refused_count == 0)
        report(doctor, VERDICT_OK, "the node's links are open");
    json_decref(status);
}

/* A node that runs has limits of its own, and has passed the check of its own end. */
void check_links(struct doctor *doctor) {
    if (doctor->node_runs)
        check_peers(doctor);
    else
        check_own_end(doctor);
}
