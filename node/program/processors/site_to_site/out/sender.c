/*
 * Pushes a queue to an input port of a NiFi site, and acknowledges what the site has confirmed.
 *
 *     discover -> ( take -> choose a peer -> deliver -> COMMIT, or roll back ) ...
 *
 * The peers are asked for a new list now and then. Once all of them are down the processor fails, and its
 * next start discovers the site anew.
 */

#include "node/program/base/clock.h"
#include "node/program/base/log.h"
#include "node/program/processors/site_to_site/out/peer_picker.h"
#include "node/program/processors/site_to_site/out/quarantine.h"
#include "node/program/processors/site_to_site/types.h"

#include <stdlib.h>

#define REFRESH_NS (60 * SECOND_NS)

struct site_sender_config {
    struct named_queue from;
    struct site_urls urls;
    const char *port_name; /* NULL if the port is named by its id. */
    struct site_id port_id;
    enum site_transport transport;
    bool compresses;
    uint64_t timeout_ns;
};

struct site_sender {
    struct processor *processor;
    const struct site_sender_config *config;
    const struct sender_transport *transport;
    struct site_client client;
    struct transfer transfer;
    struct quarantine quarantine;
    struct site site;
    struct peer_list list;
    struct peer_picker picker;
    uint64_t refresh_ns;
};

static bool is_ending(const struct site_sender *sender) {
    return processor_is_stopping(sender->processor) || has_failed(&sender->processor->failure);
}

/* ---- Peers -------------------------------------------------------------------------------------- */

/* Tells of the client's trouble, as the processor's failure if there is nobody else to turn to. */
static void blame(struct site_sender *sender, const struct site_endpoint *endpoint, bool is_the_last) {
    struct failure told = {""};

    fail(&told, "cannot send to %s:%u: %s", endpoint->host, endpoint->port, sender->client.trouble.message);
    sender->client.trouble.message[0] = '\0';
    if (is_ending(sender))
        return;
    if (is_the_last)
        sender->processor->failure = told;
    else
        log_warning("%s: %s", sender->processor->name, told.message);
}

/* A peer that is down may have been replaced, so the next list is due by the end of its pause. */
static void note(struct site_sender *sender, struct remote_peer *remote, enum delivery delivery) {
    if (remote->is_down && delivery != DELIVERY_FAILED)
        log_info("%s: %s:%u answers again", sender->processor->name, remote->endpoint.host,
                 remote->endpoint.port);
    remote_note(remote, delivery, monotonic_ns());
    if (remote->is_down) {
        blame(sender, &remote->endpoint, picker_is_all_down(&sender->picker));
        sender->refresh_ns = MIN(sender->refresh_ns, remote->ready_ns);
    }
}

static bool learn_peers(struct site_sender *sender, const struct site_endpoint *asked) {
    if (!sender->transport->list_peers(&sender->client, asked, &sender->list))
        return false;
    /* A list that came over TLS cannot turn TLS off. */
    for (size_t index = 0; index < sender->list.count; index++)
        sender->list.items[index].endpoint.is_secure |= asked->is_secure;
    picker_adopt(&sender->picker, &sender->list);
    sender->refresh_ns = monotonic_ns() + REFRESH_NS;
    return true;
}

static bool discover(struct site_sender *sender) {
    const struct site_sender_config *config = sender->config;

    for (size_t index = 0; index < config->urls.count && !is_ending(sender); index++) {
        const struct site_url *url = &config->urls.items[index];
        struct site_endpoint asked = url->endpoint;
        if (http_discover(&sender->client, url, config->transport, config->port_name, &sender->site)) {
            asked.port = sender->site.port;
            asked.is_secure |= sender->site.is_secure;
            if (learn_peers(sender, &asked))
                return true;
        }
        blame(sender, &asked, index + 1 == config->urls.count);
    }
    return false;
}

/* A peer that gives no list may still take flowfiles, so without an answer the old list stays. */
static void refresh(struct site_sender *sender) {
    struct peer_picker *picker = &sender->picker;

    sender->refresh_ns = monotonic_ns() + REFRESH_NS;
    for (size_t index = 0; index < picker->count && !is_ending(sender); index++) {
        struct site_endpoint asked = picker->remotes[index].endpoint;
        if (picker->remotes[index].is_down)
            continue;
        if (learn_peers(sender, &asked))
            return;
        blame(sender, &asked, false);
    }
}

/* ---- Flowfiles ---------------------------------------------------------------------------------- */

static void ship(struct site_sender *sender, struct remote_peer *remote) {
    struct processor *processor = sender->processor;
    const char *port_id =
        sender->config->port_name == NULL ? sender->config->port_id.text : sender->site.port_id.text;
    enum delivery delivery = sender->transport->deliver(&(struct delivery_attempt){
        &sender->client, &remote->endpoint, &remote->raw, port_id, &sender->transfer});

    if (delivery == DELIVERY_FAILED && sender->transfer.totals.flowfiles > 0 && !is_ending(sender) &&
        quarantine_note_failure(&sender->quarantine, sender->client.trouble.message)) {
        sender->client.trouble.message[0] = '\0';
        if (!sender->transfer.is_oversized)
            remote_note_refusal(remote, monotonic_ns());
        return;
    }
    if (delivery != DELIVERY_CONFIRMED && delivery != DELIVERY_CONFIRMED_BUT_FULL) {
        flowring_rollback(processor->session);
    } else if (quarantine_note_success(&sender->quarantine) &&
               processor_check(processor, processor->session,
                               processor_commit(processor, processor->session))) {
        totals_add(&processor->totals, sender->transfer.totals);
        processor_count(processor, sender->transfer.totals.flowfiles);
        processor_tell(processor, PROCESSOR_DELIVERED);
    }
    note(sender, remote, delivery);
}

static void send_all(struct site_sender *sender) {
    processor_tell(sender->processor, PROCESSOR_DELIVERED);
    while (!is_ending(sender)) {
        uint64_t now_ns = monotonic_ns();
        uint64_t ready_ns = picker_ready_ns(&sender->picker);
        uint64_t retry_ns = quarantine_prepare(&sender->quarantine, now_ns);
        if (now_ns >= sender->refresh_ns)
            refresh(sender);
        else if (now_ns < ready_ns)
            processor_wait(sender->processor, -1, timeout_until(MIN(ready_ns, sender->refresh_ns), now_ns));
        else if (transfer_begin(&sender->transfer, timeout_until(MIN(retry_ns, sender->refresh_ns), now_ns)))
            ship(sender, picker_choose(&sender->picker, monotonic_ns()));
    }
}

static void site_sender_main(struct processor *processor, const void *own_config) {
    const struct site_sender_config *config = own_config;
    struct site_sender *sender = calloc(1, sizeof *sender);

    if (sender == NULL || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        fail(&processor->failure, "out of memory");
        free(sender);
        return;
    }
    sender->processor = processor;
    sender->config = config;
    sender->transport = config->transport == SITE_RAW ? &RAW_TRANSPORT : &HTTP_TRANSPORT;
    sender->client = (struct site_client){.processor = processor, .timeout_ns = config->timeout_ns};
    sender->transfer = (struct transfer){.processor = processor,
                                         .queue = config->from.handle,
                                         .has_separators = config->transport == SITE_RAW,
                                         .encoder.compresses = config->compresses};
    sender->quarantine.transfer = &sender->transfer;
    if (site_client_init(&sender->client) && quarantine_load(&sender->quarantine) && discover(sender))
        send_all(sender);
    quarantine_fini(&sender->quarantine);
    sender->list.count = 0;
    picker_adopt(&sender->picker, &sender->list);
    transfer_fini(&sender->transfer);
    site_client_fini(&sender->client);
    curl_global_cleanup();
    free(sender);
}

/* ---- The type ----------------------------------------------------------------------------------- */

bool parse_port_id(const char *text, void *field, struct failure *cause) {
    return site_id_parse(text, field) ||
           fail(cause, "\"%.100s\" is not a port's id; write it like port-id: " PORT_ID_EXAMPLE, text);
}

static bool parse_urls(const char *text, void *field, struct failure *cause) {
    return site_urls_parse(text, field, cause);
}

#define FIELD(name) offsetof(struct site_sender_config, name)

static const struct processor_key keys[] = {
    FROM_KEY(FIELD(from)),
    {"timeout", KEY_PERIOD, FIELD(timeout_ns), "30s", .example = "5 min",
     .help = "This is the longest wait for a peer to connect, to take more bytes, or to answer."},
    {"url", KEY_CUSTOM, FIELD(urls), .is_required = true, .example = "https://nifi-1:8443/nifi",
     .parse = parse_urls,
     .help = "This is the site's web address, as a Remote Process Group takes it. Of several, with commas "
             "between, the first that answers is used."},
    {"port-name", KEY_TEXT, FIELD(port_name), .example = "ingest",
     .help = "This names the input port, which in NiFi must allow remote access. Give either this key or "
             "`port-id`."},
    {"port-id", KEY_CUSTOM, FIELD(port_id), .example = PORT_ID_EXAMPLE, .parse = parse_port_id,
     .help = "This names the input port by its id. Give either this key or `port-name`."},
    {"transport", KEY_CHOICE, FIELD(transport), "raw", .example = "http", .choices = CHOICES("raw", "http"),
     .help = "Flowfiles go over this transport of Site-to-Site."},
    {"compress", KEY_SWITCH, FIELD(compresses), "none", .example = "zlib", .choices = CHOICES("none", "zlib"),
     .help = "With `zlib`, which NiFi calls GZIP, flowfiles are compressed on their way."},
    {0},
};

static bool check(struct processor_spec *spec, struct objection *objection) {
    if (spec_line(spec, "port-name") != 0)
        return spec_forbid(spec, objection, "port-id",
                           "port-name already names the port; remove one of the two");
    return spec_line(spec, "port-id") != 0 ||
           spec_refuse(spec, objection,
                       "this site-to-site-out processor names no input port; add port-name or port-id");
}

const struct processor_type SITE_TO_SITE_OUT_TYPE = {
    .name = "site-to-site-out",
    .summary = "It pushes flowfiles to an input port of NiFi, at least once.",
    .run_on = RUN_ON_ALL,
    .keys = keys,
    .config_size = sizeof(struct site_sender_config),
    .check = check,
    .main = site_sender_main,
};
