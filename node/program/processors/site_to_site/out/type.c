#include "node/program/processors/site_to_site/out/sender.h"
#include "node/program/processors/site_to_site/types.h"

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
