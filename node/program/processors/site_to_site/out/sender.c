/*
 *     discover -> ( take -> choose a peer -> deliver -> COMMIT, or roll back ) ...
 *
 * The peers are asked for a new list now and then. Once all of them are down the processor fails, and its
 * next start discovers the site anew.
 */
#include "node/program/processors/site_to_site/out/sender.h"

#include "node/program/base/clock.h"
#include "node/program/base/log.h"
#include "node/program/processors/site_to_site/out/peer_picker.h"
#include "node/program/processors/site_to_site/out/quarantine.h"

#include <stdlib.h>

#define REFRESH_NS (60 * SECOND_NS)

struct sender {
    struct processor *processor;
    const struct site_sender_config *config;
    const struct carrier *carrier;
    struct dialer dialer;
    struct shipment shipment;
    struct sieve sieve;
    struct site site;
    struct peer_list list;
    struct rota rota;
    uint64_t refresh_ns;
};

static bool is_ending(const struct sender *sender) {
    return processor_is_stopping(sender->processor) || has_failed(&sender->processor->failure);
}

/* ---- Peers -------------------------------------------------------------------------------------- */

/* Tells of the dialer's trouble, as the processor's failure if there is nobody else to turn to. */
static void blame(struct sender *sender, const struct site_endpoint *endpoint, bool is_the_last) {
    struct failure told = {""};

    fail(&told, "cannot send to %s:%u: %s", endpoint->host, endpoint->port, sender->dialer.trouble.message);
    sender->dialer.trouble.message[0] = '\0';
    if (is_ending(sender))
        return;
    if (is_the_last)
        sender->processor->failure = told;
    else
        log_warning("%s: %s", sender->processor->name, told.message);
}

/* A peer that is down may have been replaced, so the next list is due by the end of its rest. */
static void note(struct sender *sender, struct remote *remote, enum delivery delivery) {
    if (remote->is_down && delivery != DELIVERY_FAILED)
        log_info("%s: %s:%u answers again", sender->processor->name, remote->endpoint.host,
                 remote->endpoint.port);
    remote_note(remote, delivery, monotonic_ns());
    if (remote->is_down) {
        blame(sender, &remote->endpoint, rota_is_all_down(&sender->rota));
        sender->refresh_ns = MIN(sender->refresh_ns, remote->ready_ns);
    }
}

static bool learn_peers(struct sender *sender, const struct site_endpoint *teller) {
    if (!sender->carrier->list_peers(&sender->dialer, teller, &sender->list))
        return false;
    /* No list can talk the sender out of TLS. */
    for (size_t index = 0; index < sender->list.count; index++)
        sender->list.items[index].endpoint.is_secure |= teller->is_secure;
    rota_adopt(&sender->rota, &sender->list);
    sender->refresh_ns = monotonic_ns() + REFRESH_NS;
    return true;
}

static bool discover(struct sender *sender) {
    const struct site_sender_config *config = sender->config;

    for (size_t index = 0; index < config->urls.count && !is_ending(sender); index++) {
        const struct site_url *url = &config->urls.items[index];
        struct site_endpoint teller = url->endpoint;
        if (http_discover(&sender->dialer, url, config->transport, config->port_name, &sender->site)) {
            teller.port = sender->site.port;
            teller.is_secure |= sender->site.is_secure;
            if (learn_peers(sender, &teller))
                return true;
        }
        blame(sender, &teller, index + 1 == config->urls.count);
    }
    return false;
}

/* A peer that gives no list may still take flowfiles, so without an answer the old list stays. */
static void refresh(struct sender *sender) {
    struct rota *rota = &sender->rota;

    sender->refresh_ns = monotonic_ns() + REFRESH_NS;
    for (size_t index = 0; index < rota->count && !is_ending(sender); index++) {
        struct site_endpoint teller = rota->remotes[index].endpoint;
        if (rota->remotes[index].is_down)
            continue;
        if (learn_peers(sender, &teller))
            return;
        blame(sender, &teller, false);
    }
}

/* ---- Flowfiles ---------------------------------------------------------------------------------- */

static void ship(struct sender *sender, struct remote *remote) {
    struct processor *processor = sender->processor;
    const char *port_id =
        sender->config->port_name == NULL ? sender->config->port_id.text : sender->site.port_id.text;
    enum delivery delivery = sender->carrier->deliver(
        &(struct trip){&sender->dialer, &remote->endpoint, &remote->line, port_id, &sender->shipment});

    if (delivery == DELIVERY_FAILED && sender->shipment.totals.flowfiles > 0 && !is_ending(sender) &&
        sieve_note_failure(&sender->sieve, sender->dialer.trouble.message)) {
        sender->dialer.trouble.message[0] = '\0';
        if (!sender->shipment.is_oversized)
            remote_note_refusal(remote, monotonic_ns());
        return;
    }
    if (delivery != DELIVERY_CONFIRMED && delivery != DELIVERY_CONFIRMED_BUT_FULL) {
        flowring_rollback(processor->session);
    } else if (sieve_note_success(&sender->sieve) &&
               processor_check(processor, processor->session,
                               processor_commit(processor, processor->session))) {
        totals_add(&processor->totals, sender->shipment.totals);
        processor_tell(processor, PROCESSOR_DELIVERED);
    }
    note(sender, remote, delivery);
}

static void send_all(struct sender *sender) {
    processor_tell(sender->processor, PROCESSOR_DELIVERED);
    while (!is_ending(sender)) {
        uint64_t now_ns = monotonic_ns();
        uint64_t ready_ns = rota_ready_ns(&sender->rota);
        uint64_t retry_ns = sieve_prepare(&sender->sieve, now_ns);
        if (now_ns >= sender->refresh_ns)
            refresh(sender);
        else if (now_ns < ready_ns)
            processor_wait(sender->processor, -1, timeout_until(MIN(ready_ns, sender->refresh_ns), now_ns));
        else if (shipment_begin(&sender->shipment, timeout_until(MIN(retry_ns, sender->refresh_ns), now_ns)))
            ship(sender, rota_choose(&sender->rota, monotonic_ns()));
    }
}

void site_sender_main(struct processor *processor, const void *own_config) {
    const struct site_sender_config *config = own_config;
    struct sender *sender = calloc(1, sizeof *sender);

    if (sender == NULL || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        fail(&processor->failure, "out of memory");
        free(sender);
        return;
    }
    sender->processor = processor;
    sender->config = config;
    sender->carrier = config->transport == SITE_RAW ? &RAW_CARRIER : &HTTP_CARRIER;
    sender->dialer = (struct dialer){.processor = processor, .timeout_ns = config->timeout_ns};
    sender->shipment = (struct shipment){.processor = processor,
                                         .queue = config->from.handle,
                                         .has_separators = config->transport == SITE_RAW,
                                         .encoder.compresses = config->compresses};
    sender->sieve.shipment = &sender->shipment;
    if (dialer_init(&sender->dialer) && sieve_load(&sender->sieve) && discover(sender))
        send_all(sender);
    sieve_fini(&sender->sieve);
    sender->list.count = 0;
    rota_adopt(&sender->rota, &sender->list);
    shipment_fini(&sender->shipment);
    dialer_fini(&sender->dialer);
    curl_global_cleanup();
    free(sender);
}
