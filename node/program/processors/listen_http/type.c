#include "node/program/processors/listen_http/listen_http.h"

#define FIELD(name) offsetof(struct listen_http_config, name)

static const struct processor_key keys[] = {
    TO_KEY(FIELD(to)),
    {"path", KEY_PATH, FIELD(path), "contentListener", .example = "/events",
     .help = "Senders post to this path of the URL."},
    {"port", KEY_PORT, FIELD(port), .is_required = true, .example = "8081",
     .help = "The processor listens on this port of each node's `--input-host`, which is its `--host` by "
             "default. Nodes on one machine each need a host of their own, such as 127.0.0.2."},
    {"max-body-bytes", KEY_POSITIVE_SIZE, FIELD(body_bytes_max), "16 GB", .example = "1 GB",
     .help = "One request may hold at most this much, once it is decompressed."},
    {"split", KEY_CHOICE, FIELD(format.split), "files", .example = "lines", .choices = SPLIT_CHOICES,
     .help = "With `files` a body is one flowfile, with `lines` each line is, and with `csv` each record is. "
             "A body is a package if its Content-Type says so, and always with `flowfile-v3`."},
    RECORD_FORMAT_KEYS(FIELD(format)),
    {0},
};

static bool check(struct processor_spec *spec, struct objection *objection) {
    const struct listen_http_config *config = spec->config;
    const char *path = spec->place = config->path;

    if (strpbrk(path, "?#%") != NULL || strstr(path, "://") != NULL)
        return spec_forbid(spec, objection, "path",
                           "path is a URL's path alone, without ?, # or %; write it like path: /events");
    return record_format_check(spec, objection, &config->format);
}

const struct processor_type LISTEN_HTTP_TYPE = {
    .name = "listen-http",
    .summary = "It takes bodies and packages of flowfiles over HTTP, as NiFi's ListenHTTP does.",
    .run_on = RUN_ON_ALL,
    .keys = keys,
    .config_size = sizeof(struct listen_http_config),
    .check = check,
    .main = listen_http_main,
};
