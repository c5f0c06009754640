#include "node/program/cli/manage/job.h"

#include "node/program/base/secret_path.h"
#include "node/program/base/spelling.h"
#include "node/program/cli/node/plan.h"
#include "node/program/net/address.h"

#include <curl/curl.h>
#include <poll.h>
#include <signal.h>

#define FIELD(name) offsetof(struct command_job, name)

const struct flag JOB_FLAGS[] = {
    {"url", FLAG_TEXT, FIELD(url), "URL", "http://127.0.0.1:8080", .help = "The web port of any node."},
    {"secret-file", FLAG_TEXT, FIELD(secret_file), "FILE", .help = DEFAULT_SECRET_HELP},
    {"conf", FLAG_TEXT, FIELD(conf), "DIR",
     .help = "Take the URL, the secret and the trust store from a node's configuration. Flags win."},
    {"truststore", FLAG_TEXT, FIELD(authorities.path), "FILE",
     .help = "Trust these authorities for https, in PEM or PKCS12, and not the system's. The node's "
             "certificate and its name are always verified."},
    {"truststore-password-file", FLAG_TEXT, FIELD(authorities.password_path), "FILE",
     .help = "Its first line is the password of a PKCS12 --truststore."},
    {"clear-text", FLAG_SWITCH, FIELD(clear_text),
     .help = "Allow plain http to another machine, which shows the flow and the status to the network."},
    JOB_JSON_FLAG,
    {NULL},
};

/* Empty if the URL has no such part. */
static struct long_text part_of(CURLU *url, CURLUPart which) {
    char *part = NULL;
    struct long_text copy = text_format("%s", curl_url_get(url, which, &part, 0) == CURLUE_OK ? part : "");

    curl_free(part);
    return copy;
}

/* libcurl has already put numeric addresses into their usual form. */
static bool is_this_machine(const char *host) {
    return host_is_loopback(host) || strcmp(host, "0.0.0.0") == 0 || strcmp(host, "[::1]") == 0 ||
           strcmp(host, "[::]") == 0;
}

/* A path is kept, since a reverse proxy may serve a node under one. */
static bool parse_url(const char *text, struct node_url *target) {
    struct long_text whole = text_format("%s%s", strstr(text, "://") != NULL ? "" : "http://", text);
    CURLU *url = curl_url();
    char *user = NULL;
    bool is_parsed = url != NULL && strlen(whole.text) < PATH_MAX && strpbrk(text, "?#") == NULL &&
                     curl_url_set(url, CURLUPART_URL, whole.text, 0) == CURLUE_OK &&
                     curl_url_get(url, CURLUPART_USER, &user, 0) != CURLUE_OK;

    *target = (struct node_url){part_of(url, CURLUPART_URL),
                                strcmp(part_of(url, CURLUPART_SCHEME).text, "http") == 0,
                                is_this_machine(part_of(url, CURLUPART_HOST).text)};
    curl_free(user);
    curl_url_cleanup(url);
    char *slash = strrchr(target->base.text, '/');
    if (slash != NULL && slash[1] == '\0')
        *slash = '\0';
    return is_parsed && (target->is_plain || starts_with(target->base.text, "https:"));
}

/* Returns NULL after a complaint. */
static const struct verb *find_verb(const struct command_syntax *syntax, const struct verb *verbs,
                                    text_list words) {
    if (verbs->name == NULL || (words.count == 0 && *verbs->name == '\0'))
        return verbs;
    if (words.count == 0) {
        usage_error(syntax, "say what to do: flowring %s %s", syntax->name, syntax->operands);
        return NULL;
    }
    struct suggestion suggestion = {.typed = words.items[0]};
    for (const struct verb *verb = verbs + (*verbs->name == '\0'); verb->name != NULL; verb++) {
        if (strcmp(verb->name, suggestion.typed) == 0)
            return verb;
        suggestion_consider(&suggestion, verb->name);
    }
    if (suggestion.best != NULL)
        usage_error(syntax, "unknown action \"%s\"; did you mean \"%s\"?", suggestion.typed, suggestion.best);
    else
        usage_error(syntax, "unknown action \"%s\"; use flowring %s %s", suggestion.typed, syntax->name,
                    syntax->operands);
    return NULL;
}

/* Returns false after a complaint. */
static bool check_operands(const struct command_syntax *syntax, const struct verb *verb, text_list words) {
    const char *second = verb->second_operand;
    size_t word_count = second != NULL ? 3 : verb->operand != NULL ? 2 : 1;

    if (words.count > word_count && (second == NULL || !ends_with(second, "..."))) {
        usage_error(syntax, "unexpected argument \"%s\"", words.items[word_count]);
        return false;
    }
    for (size_t index = 1; index < word_count; index++) {
        const char *name = index == 1 ? verb->operand : second;
        if (index < words.count && words.items[index][0] != '\0')
            continue;
        usage_error(syntax, "the %.*s is missing: flowring %s %s %s%s%s", (int)strcspn(name, "."), name,
                    syntax->name, verb->name, verb->operand, second != NULL ? " " : "",
                    second != NULL ? second : "");
        return false;
    }
    return true;
}

static int run_verb(const struct command_syntax *syntax, const struct verb *verb, text_list words,
                    struct command_job *job) {
    if (!check_operands(syntax, verb, words))
        return EXIT_USAGE;
    if ((job->node != NULL || job->limit != 0) && !verb->lists)
        return usage_error(syntax, "--node and --limit are only for list QUEUE; leave them out");
    if (job->force && !verb->may_be_forced)
        return usage_error(syntax, "%s cannot be forced; leave --force out", verb->name);
    if (job->queue != NULL && !verb->exports)
        return usage_error(syntax, "%s covers every queue; leave --queue out", verb->name);
    if (job->url != NULL && !parse_url(job->url, &job->target))
        return usage_error(syntax, "--url must look like http://HOST:PORT, not \"%s\"", job->url);
    job->verb = verb->name;
    job->operand = verb->operand != NULL ? words.items[1] : NULL;
    if (verb->second_operand != NULL)
        job->more = (text_list){.items = words.items + 2, .count = words.count - 2};

    if (verb->run(job))
        return job->found_fault ? EXIT_FAILURE : EXIT_SUCCESS;
    complain("%s", job->failure.message);
    if (job->json)
        job_print_json(job, json_pack("{so}", "error", text_to_json(job->failure.message)));
    return EXIT_FAILURE;
}

bool job_aim_at(struct command_job *job, const struct node_plan *plan, bool keeps_url) {
    const struct node_options *options = &plan->options;
    const char *host = host_is_wildcard(options->web_host) ? "localhost" : options->web_host;

    if (!keeps_url) {
        job->planned_url = text_format("%s://%s", plan->serves_https ? "https" : "http",
                                       host_port_format(host, (unsigned)options->web_port).text);
        job->url = job->planned_url.text;
        job->clear_text |= options->web_tls == WEB_TLS_OFF;
    }
    if (job->secret_file == NULL)
        job->secret_file = settings_get(&plan->arguments.node, "secret-file");
    if (job->authorities.path == NULL && plan->serves_https)
        job->authorities = plan->truststore;
    return parse_url(job->url, &job->target);
}

/* Reads --conf as a node would. Returns false after a complaint. The URL is checked with the verb. */
static bool follow_conf(struct command_job *job, const struct arguments *arguments, struct node_plan *plan,
                        int *exit_status) {
    if (!plan_make(plan, 3, (char *[]){"node", "--conf", (char *)job->conf, NULL}, exit_status))
        return false;
    (void)job_aim_at(job, plan, settings_find(arguments->given.items, "url") != NULL);
    return true;
}

int job_main(const struct command_syntax *syntax, const struct verb *verbs, int argc, char **argv) {
    struct command_job job = {0};
    struct node_plan plan = {.syntax = &NODE_SYNTAX};
    struct arguments arguments;
    int exit_status;

    if (flags_parse(syntax, argc, argv, &job, &arguments, &exit_status) &&
        (job.conf == NULL || follow_conf(&job, &arguments, &plan, &exit_status))) {
        job.names_node = job.conf != NULL || settings_find(arguments.given.items, "url") != NULL;
        const struct verb *verb = find_verb(syntax, verbs, arguments.operands);
        exit_status = verb != NULL ? run_verb(syntax, verb, arguments.operands, &job) : EXIT_USAGE;
    }
    plan_free(&plan);
    flags_free(syntax, &job, &arguments);
    return exit_status;
}

/* main() reports whatever could not be written to standard output. */
bool job_print_json(struct command_job *job, json_t *value) {
    char *text = json_dumps(value, JSON_FOR_OUTPUT);

    json_decref(value);
    if (text == NULL)
        return fail(&job->failure, "out of memory");
    puts(text);
    free(text);
    return true;
}

bool job_print_outcome(struct command_job *job, json_t *reply) {
    if (job->json)
        return job_print_json(job, reply);
    print_line(stdout, "%s", text_field(reply, "message"));
    json_decref(reply);
    return true;
}

/* ---- Interrupts ---- */

static volatile sig_atomic_t has_come;

static void note_interrupt(int number) {
    (void)number;
    has_come = true;
}

bool interrupt_catch(struct failure *failure) {
    /* A second one ends the command in the usual way, even while it is stuck in a write. */
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};

    return (sigaction(SIGINT, &action, NULL) == 0 && sigaction(SIGTERM, &action, NULL) == 0) ||
           fail_errno(failure, "cannot catch Ctrl-C");
}

bool interrupt_has_come(void) {
    return has_come;
}

bool interrupt_pause(int milliseconds) {
    if (!has_come)
        (void)poll(NULL, 0, milliseconds); /* With no descriptors, only a signal can fail it. */
    return !has_come;
}
