#include "node/program/base/clock.h"
#include "node/program/base/format.h"
#include "node/program/cli/manage/client.h"
#include "node/program/cli/manage/job.h"
#include "node/program/cli/manage/screen.h"
#include "node/program/cli/manage/status_text.h"
#include "node/program/cli/manage/table.h"

#include <errno.h>
#include <stdlib.h>

enum { WATCH_PAUSE_MS = 1000, SCREEN_BYTES_MAX = 256 * 1024 };

struct status_watch {
    struct command_job *job;
    json_t *status; /* The last that came. */
    uint64_t heard_ns;
    struct failure silence; /* Why the latest request failed, or empty. */
};

static void ask_again(struct status_watch *watch) {
    struct command_job attempt = *watch->job;

    attempt.has_short_timeout = true;
    json_t *status = client_get_status(&attempt);
    watch->silence = attempt.failure;
    if (status == NULL)
        return;
    if (!attempt.json)
        status_add_rates(status, watch->status);
    json_decref(watch->status);
    watch->status = status;
    watch->heard_ns = realtime_ns();
}

static void print_frame(FILE *stream, const struct status_watch *watch, size_t width) {
    struct formatted time = format_time(watch->heard_ns);

    if (has_failed(&watch->silence))
        print_line(stream, "LOST CONTACT, so this is from %.19sZ: %s", time.text, watch->silence.message);
    else
        print_line(stream, "%.19sZ", time.text);
    status_print(stream, watch->status, width, true);
}

static bool redraw(struct status_watch *watch, struct screen_size size) {
    char *text = NULL;
    size_t text_size;
    FILE *frame = open_memstream(&text, &text_size);

    if (frame != NULL)
        print_frame(frame, watch, size.columns);
    bool is_whole = frame != NULL && fclose(frame) == 0 && text != NULL;
    if (is_whole)
        screen_draw(text, size);
    free(text);
    return is_whole || fail(&watch->job->failure, "out of memory");
}

/* A pipe gets only what is new, and hears once of each loss of contact. */
static bool append(struct status_watch *watch, bool was_silent) {
    if (has_failed(&watch->silence)) {
        if (!was_silent)
            complain("%s", watch->silence.message);
        return true;
    }
    if (was_silent)
        complain("%s answers again", watch->job->url);
    if (watch->job->json)
        return job_print_json(watch->job, json_incref(watch->status));
    print_frame(stdout, watch, SIZE_MAX);
    putchar('\n');
    return true;
}

/* A reader that has seen enough, such as head, is no failure. main() reports any other. */
static bool deliver(void) {
    if (fflush(stdout) == 0)
        return true;
    if (errno == EPIPE)
        clearerr(stdout);
    return false;
}

/* Once it has had an answer it outlasts the node's restarts, which are often what is being watched. */
static void keep_watch(struct status_watch *watch) {
    static char buffer[SCREEN_BYTES_MAX];
    struct screen_size size;

    /* A screen goes out in one write. Failing that, it only flickers. */
    (void)setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    for (bool was_silent = false; !interrupt_has_come();) {
        bool is_shown =
            !watch->job->json && screen_measure(&size) ? redraw(watch, size) : append(watch, was_silent);
        if (!is_shown || !deliver() || !interrupt_pause(WATCH_PAUSE_MS))
            break;
        was_silent = has_failed(&watch->silence);
        ask_again(watch);
    }
}

static bool show(struct command_job *job) {
    struct status_watch watch = {.job = job, .status = client_get_status(job), .heard_ns = realtime_ns()};

    if (watch.status == NULL)
        return false;
    if (job->watch) {
        if (interrupt_catch(&job->failure))
            keep_watch(&watch);
    } else if (job->json) {
        job_print_json(job, json_incref(watch.status));
    } else {
        status_print(stdout, watch.status, table_width(), false);
    }
    json_decref(watch.status);
    return !has_failed(&job->failure);
}

static const struct flag flags[] = {
    {"watch", FLAG_SWITCH, offsetof(struct command_job, watch),
     .help = "Keep it up to date, with rates, until Ctrl-C."},
    {NULL},
};

const struct command_syntax STATUS_SYNTAX = {
    .name = "status",
    .description = "Shows a cluster's nodes and queues, what each holds, which data has one copy, and the "
                   "latest bulletins.",
    .flags = flags,
    .shared_flags = JOB_FLAGS,
};

int status_main(int argc, char **argv) {
    return job_main(&STATUS_SYNTAX, &(struct verb){.run = show}, argc, argv);
}
