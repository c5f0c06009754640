/* The types of processor. A new one is a row here, and a function that turns a step into its config. */
#include "node/program/base/files.h"
#include "node/program/flow/spec_reader.h"
#include "node/program/processors/directory/directory.h"
#include "node/program/processors/discard/discard.h"
#include "node/program/processors/exec/exec.h"
#include "node/program/processors/generate/generate.h"
#include "node/program/processors/listen_http/listen_http.h"
#include "node/program/processors/site_to_site/in/inlet.h"
#include "node/program/processors/site_to_site/out/sender.h"
#include "node/program/processors/tail/tail.h"

#include <unistd.h>

enum { SIZE_PRESET = 100 };

static enum flowring_state_scope scope_of(const struct step *step) {
    return step->run_on == RUN_ON_PRIMARY ? FLOWRING_CLUSTER_STATE : FLOWRING_LOCAL_STATE;
}

/* Refuses `key` if it was given. */
static bool forbid(const struct document *document, const struct step *step, enum step_key key,
                   const char *why) {
    return !step_has(step, key) || refuse(document, step->key_lines[key], "%s", why);
}

static void run_tail(struct processor *processor, const void *config) {
    const struct wiring *wiring = config;
    const struct step *step = wiring->step;

    tail_main(processor, &(struct tail_config){.to = wiring->to,
                                               .extractor = step->extractor,
                                               .path = step->path,
                                               .scope = scope_of(step),
                                               .rotated = step->rotated,
                                               .links = step->links});
}

static bool complete_directory(const struct document *document, struct step *step) {
    (void)document;
    if (!step_has(step, KEY_SPLIT))
        step->split = SPLIT_FILES;
    return step_has(step, KEY_SETTLE) ||
           flowring_parse_duration(DIRECTORY_SETTLE_PRESET, &step->settle_ns, NULL) == FLOWRING_OK;
}

static void run_directory(struct processor *processor, const void *config) {
    const struct wiring *wiring = config;
    const struct step *step = wiring->step;
    const struct directory_config directory = {
        .to = wiring->to,
        .extractor = step->extractor,
        .path = step->path,
        .scope = scope_of(step),
        .split = step->split,
        .settle_ns = step->settle_ns,
        .deletes = step->after == AFTER_DELETE,
        .links = step->links,
    };

    directory_main(processor, &directory);
}

static void run_generate(struct processor *processor, const void *config) {
    const struct wiring *wiring = config;
    const struct step *step = wiring->step;

    generate(processor, &(struct generate_config){.to = wiring->to,
                                                  .scope = scope_of(step),
                                                  .size = step_has(step, KEY_SIZE) ? step->size : SIZE_PRESET,
                                                  .rate = step->rate,
                                                  .count = step->count});
}

static void run_discard(struct processor *processor, const void *config) {
    discard(processor, &(struct discard_config){((const struct wiring *)config)->from});
}

static bool complete_write(const struct document *document, struct step *step) {
    const char *why = "with format: files every file is finished at once, so none rolls; remove this key";

    return step->format != WRITE_FILES ||
           (forbid(document, step, KEY_ROLL_BYTES, why) && forbid(document, step, KEY_ROLL_INTERVAL, why));
}

static void run_write(struct processor *processor, const void *config) {
    const struct wiring *wiring = config;
    const struct step *step = wiring->step;

    write_main(processor, &(struct write_plan){.from = wiring->from,
                                               .directory = step->directory,
                                               .format = step->format,
                                               .roll_bytes = step->roll_bytes,
                                               .roll_interval_ns = step->roll_interval_ns,
                                               .queue_name = step->from});
}

static bool complete_exec_source(const struct document *document, struct step *step) {
    if (step->to == NULL)
        return refuse(document, step->line,
                      "this exec processor has neither \"from\" nor \"to\"; name the queue that feeds it, or "
                      "the one for what it prints");
    if (!step_has(step, KEY_EVERY))
        return refuse(document, step->line,
                      "an exec processor without \"from\" is a source and needs \"every\"; add one, like "
                      "every: 5 min");
    if (step_has(step, KEY_RUN_ON) && step->run_on == RUN_ON_ALL)
        return forbid(document, step, KEY_RUN_ON,
                      "an exec processor without \"from\" runs only on the primary; remove run-on");
    step->run_on = RUN_ON_PRIMARY;
    return forbid(document, step, KEY_FEED, "without \"from\" there is nothing to feed; remove this key");
}

static bool complete_exec(const struct document *document, struct step *step) {
    if (step->split == SPLIT_PACKAGE)
        return forbid(document, step, KEY_SPLIT,
                      "only a directory processor reads packages; use lines or files");
    if (step->from == NULL)
        return complete_exec_source(document, step);
    if (!step_has(step, KEY_FEED))
        step->feed = step->split;
    if (step->to != NULL && strcmp(step->from, step->to) == 0)
        return forbid(document, step, KEY_TO,
                      "this would feed the command its own output; name another queue");
    return forbid(document, step, KEY_EVERY,
                  "with \"from\" the command runs whenever there are flowfiles; remove every, or from") &&
           (step->to != NULL || forbid(document, step, KEY_EXTRACT,
                                       "extract applies to what goes on; add \"to\", or remove this key"));
}

static bool print_output(void *context, int fd) {
    (void)context;
    return copy_all(fd, STDOUT_FILENO);
}

static void run_exec(struct processor *processor, const void *config) {
    const struct wiring *wiring = config;
    const struct step *step = wiring->step;
    const struct exec_config exec = {.from = wiring->from,
                                     .split = step->feed,
                                     .argv = step->command,
                                     .label = step->command[0],
                                     .spool_directory = wiring->data_dir,
                                     .timeout_ns = step->timeout_ns,
                                     .take_output = print_output,
                                     .to = wiring->to,
                                     .output_split = step->split,
                                     .extractor = step->extractor,
                                     .every_ns = step->every_ns};

    (step->from != NULL ? exec_sink : exec_source)(processor, &exec);
}

static bool complete_listen_http(const struct document *document, struct step *step) {
    if (!step_has(step, KEY_PATH))
        step->path = LISTEN_HTTP_PATH_PRESET;
    if (!step_has(step, KEY_MAX_BODY_BYTES))
        step->body_bytes_max = LISTEN_HTTP_BODY_BYTES_PRESET;
    return (strpbrk(step->path, "?#%") == NULL && strstr(step->path, "://") == NULL) ||
           forbid(document, step, KEY_PATH,
                  "path is a URL's path alone, without ?, # or %; write it like path: /events");
}

static void run_listen_http(struct processor *processor, const void *config) {
    const struct wiring *wiring = config;
    const struct step *step = wiring->step;

    listen_http_main(processor, &(struct listen_http_config){wiring->to, (uint16_t)step->port, step->path,
                                                             step->body_bytes_max});
}

static bool complete_inlet_port(const struct document *document, struct step *step) {
    if (step->run_on == RUN_ON_PRIMARY)
        return forbid(document, step, KEY_RUN_ON,
                      "senders spread over every node, so a port runs on all; remove run-on");
    step->input_port_id = uuid_of_name(step->name);
    return step->port_id == NULL || uuid_parse(step->port_id, &step->input_port_id) ||
           forbid(document, step, KEY_PORT_ID,
                  "senders take only a UUID for a port's id; write one, or remove port-id");
}

static void run_inlet_port(struct processor *processor, const void *config) {
    const struct wiring *wiring = config;
    const struct step *step = wiring->step;

    inlet_port_main(processor,
                    &(struct inlet_port_config){wiring->inlet, step->input_port_id, wiring->to, step->to});
}

static bool complete_site_sender(const struct document *document, struct step *step) {
    if (step->port_name == NULL && step->port_id == NULL)
        return refuse(document, step->line,
                      "this site-to-site-out processor names no input port; add port-name or port-id");
    if (!step_has(step, KEY_TIMEOUT))
        step->timeout_ns = SITE_TIMEOUT_NS_PRESET;
    return step->port_name == NULL ||
           forbid(document, step, KEY_PORT_ID, "port-name already names the port; remove one of the two");
}

static void run_site_sender(struct processor *processor, const void *config) {
    const struct wiring *wiring = config;
    const struct step *step = wiring->step;

    site_sender_main(processor, &(struct site_sender_config){.from = wiring->from,
                                                             .urls = step->urls,
                                                             .port_name = step->port_name,
                                                             .port_id = step->port_id,
                                                             .transport = step->transport,
                                                             .compresses = step->compress == COMPRESS_ZLIB,
                                                             .timeout_ns = step->timeout_ns});
}

const struct step_type STEP_TYPES[STEP_TYPES_MAX] = {
    {"tail", KEY_BIT(PATH) | KEY_BIT(TO), KEY_BIT(ROTATED) | KEY_BIT(LINKS) | KEY_BIT(EXTRACT),
     RUN_ON_PRIMARY, NULL, run_tail},
    {"directory", KEY_BIT(PATH) | KEY_BIT(TO),
     KEY_BIT(SPLIT) | KEY_BIT(SETTLE) | KEY_BIT(AFTER) | KEY_BIT(LINKS) | KEY_BIT(EXTRACT), RUN_ON_PRIMARY,
     complete_directory, run_directory},
    {"generate", KEY_BIT(TO), KEY_BIT(SIZE) | KEY_BIT(RATE) | KEY_BIT(COUNT), RUN_ON_ALL, NULL, run_generate},
    {"discard", KEY_BIT(FROM), 0, RUN_ON_ALL, NULL, run_discard},
    {"write", KEY_BIT(FROM) | KEY_BIT(DIRECTORY),
     KEY_BIT(FORMAT) | KEY_BIT(ROLL_BYTES) | KEY_BIT(ROLL_INTERVAL), RUN_ON_ALL, complete_write, run_write},
    {"exec", KEY_BIT(COMMAND),
     KEY_BIT(FROM) | KEY_BIT(TO) | KEY_BIT(SPLIT) | KEY_BIT(FEED) | KEY_BIT(EXTRACT) | KEY_BIT(EVERY) |
         KEY_BIT(TIMEOUT),
     RUN_ON_ALL, complete_exec, run_exec},
    {"listen-http", KEY_BIT(PORT) | KEY_BIT(TO), KEY_BIT(PATH) | KEY_BIT(MAX_BODY_BYTES), RUN_ON_ALL,
     complete_listen_http, run_listen_http},
    {"site-to-site-in", KEY_BIT(TO), KEY_BIT(PORT_ID), RUN_ON_ALL, complete_inlet_port, run_inlet_port},
    {"site-to-site-out", KEY_BIT(FROM) | KEY_BIT(URL),
     KEY_BIT(PORT_NAME) | KEY_BIT(PORT_ID) | KEY_BIT(TRANSPORT) | KEY_BIT(COMPRESS) | KEY_BIT(TIMEOUT),
     RUN_ON_ALL, complete_site_sender, run_site_sender},
};
