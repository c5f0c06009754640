/* flowring queues, on flowfiles that are spread over the nodes. */
#include "tests/admin/cluster.h"
#include "tests/admin/http.h"

#include <stdlib.h>

static json_t *listing;

static void tear_down(void) {
    json_decref(listing);
    cluster_free();
}

TestSuite(queues, .init = home_isolate, .fini = tear_down);

/* The list lasts until the next. */
static json_t *list(struct member *member, const char *const *words) {
    json_decref(listing);
    listing = json_loads(command(member, 0, words).out, 0, NULL);
    return json_object_get(listing, "flowfiles");
}

static json_t *list_all(const char *queue) {
    return list(&a, ARGV("queues", "list", queue, "--limit", "10000", "--json"));
}

static const char *text_at(const json_t *flowfiles, size_t index, const char *name) {
    const char *text = json_string_value(json_object_get(json_array_get(flowfiles, index), name));

    cr_assert_not_null(text, "flowfile %zu has no %s", index, name);
    return scratch_text("%s", text);
}

static size_t count_queued(const char *queue) {
    const json_t *flowfiles = list_all(queue);
    size_t count = 0;

    for (size_t index = 0; index < json_array_size(flowfiles); index++) {
        if (strcmp(text_at(flowfiles, index, "stage"), "queued") != 0)
            return SIZE_MAX;
        count++;
    }
    return count;
}

/* A flowfile may arrive, and be acknowledged, between the answers of two nodes. */
static void await_arrivals(const char *queue, size_t count) {
    EVENTUALLY(count_queued(queue) == count && count_queued(queue) == count);
}

static void fill_two_nodes(void) {
    cluster_start(2, PATIENT);
    cluster_fill("strategy: round-robin}\n  other/q+1: {strategy: local");
    await_arrivals("events", LINE_COUNT);
}

Test(queues, are_listed_shown_and_dropped_from_through_any_node) {
    fill_two_nodes();
    const json_t *flowfiles = list(&b, ARGV("queues", "list", "events", "--json"));
    cr_expect_eq(json_array_size(flowfiles), 100);
    cr_expect(json_is_true(json_object_get(listing, "more")));

    flowfiles = list(&a, ARGV("queues", "list", "events", "--node", "b", "--limit", "2", "--json"));
    cr_assert_eq(json_array_size(flowfiles), 2);
    cr_expect_str_eq(text_at(flowfiles, 1, "node"), "b");
    const char *first = text_at(flowfiles, 0, "uuid"), *second = text_at(flowfiles, 1, "uuid");
    const char *content = command(&a, 0, ARGV("queues", "show", "events", first)).out;
    cr_expect(strlen(content) == 7 && strspn(content, "0123456789") == 7, "%s", content);
    cr_expect_str_eq(api(&a, scratch_text("GET /api/queues/events/flowfiles/%s", first), NULL).body, content);
    cr_expect_str_eq(api(&b, scratch_text("GET /api/queues/events/flowfiles/%s?limit=3", first), NULL).body,
                     "000");
    expect_text(command(&a, 0, ARGV("queues", "list", "events", "--node", "b")).out, first);

    expect_text(command(&a, 0, ARGV("queues", "drop", "events", first, first)).out,
                "dropped 1 flowfile from");
    const char *reply = command(&a, 1, ARGV("queues", "drop", "events", first, second, "--json")).out;
    expect_field(reply, "done", "1");
    expect_field(reply, "missing", "1");
    expect_text(command(&a, 1, ARGV("queues", "show", "events", first)).err, "no flowfile");
    cr_expect_eq(count_queued("events"), LINE_COUNT - 2);

    expect_field(command(&b, 0, ARGV("queues", "move", "events", "other/q+1", "--json")).out, "done", "898");
    cr_expect_eq(count_queued("events"), 0);
    expect_field(command(&b, 0, ARGV("queues", "purge", "other/q+1", "--json")).out, "done", "898");
    cr_expect_eq(count_queued("other/q+1"), 0);
    member_await_log(&b, "bulletin: an operator has purged 898 flowfiles from other/q+1");
}

Test(queues, a_change_names_the_node_that_it_could_not_reach_and_fails) {
    fill_two_nodes();
    size_t held_count =
        json_array_size(list(&a, ARGV("queues", "list", "events", "--node=b", "--limit=900", "--json")));
    EVENTUALLY(count_of("b", "queued") == (json_int_t)held_count);
    member_kill(&b);
    EVENTUALLY(json_is_false(json_object_get(member_row(&a, "b"), "in_touch")));

    cr_expect_eq(json_array_size(list_all("events")), LINE_COUNT - held_count);
    expect_text(command(&a, 0, ARGV("queues", "list", "events")).err, "warning: b was not reached");
    expect_text(command(&a, 0, ARGV("processors")).err, "warning: b was not reached");
    const char *message = command(&a, 1, ARGV("queues", "purge", "events")).out;
    expect_text(message,
                scratch_text("purged %zu flowfiles from events; b was not reached", LINE_COUNT - held_count));
    expect_text(message, scratch_text("it last held %zu flowfiles", held_count));
}

Test(queues, mistakes_are_refused_and_change_nothing) {
    cluster_start(1, PATIENT);
    command(&a, 0, ARGV("flow", "apply", flow_file(tail_flow(""))));
    file_write_text(scratch_path("in.log"), "line\n");
    await_arrivals("events", 1);

    expect_text(command(&a, 1, ARGV("queues", "purge", "evnets")).err, "did you mean \"events\"?");
    expect_text(command(&a, 1, ARGV("queues", "purge", "..")).err, "there is no queue \"..\"");
    expect_text(command(&a, 1, ARGV("queues", "move", "events", "absent")).err,
                "there is no queue \"absent\"");
    expect_text(command(&a, 1, ARGV("queues", "move", "events", "events")).err, "name another queue");
    expect_text(command(&a, 1, ARGV("queues", "list", "events", "--node", "zebra")).err,
                "no member \"zebra\"");
    expect_text(command(&a, 2, ARGV("queues", "purge", "events", "--node", "a")).err, "only for list");
    expect_text(command(&a, 2, ARGV("queues", "drop", "events")).err, "the UUID is missing");
    expect_text(command(&a, 1, ARGV("processors", "pause", "raed")).err, "did you mean \"read\"?");
    expect_error(api(&a, "POST /api/queues/events/purge?node=a", NULL), 400, "the only parameter");
    expect_error(api(&a, "POST /api/queues/events/purge", "{\"uuids\": [\"x\"]}"), 400, "only a drop");
    expect_error(api(&a, "POST /api/queues/events/drop", "{\"uuids\": []}"), 400, "a drop takes");
    expect_error(api(&a, "GET /api/queues/events/flowfiles?limit=10001", NULL), 400, "from 1 to 10000");
    expect_error(api(&a, "GET /api/queues/events/purge", NULL), 404, "no such path");
    expect_error(http_ask(&a, "GET /api/queues/events/flowfiles", "", NULL), 401, "token");
    cr_expect_eq(count_queued("events"), 1);
    expect_text(command(&a, 0, ARGV("queues")).out, "events  round-robin");
}

Test(queues, large_content_on_another_node_comes_byte_for_byte_and_its_name_stays_text) {
    static const char script[] =
        "\"$0\" queues show files $1 --url $2 --secret-file \"$3\" >shown && cmp shown in/*";
    enum { SIZE = 3 * 1024 * 1024 + 5 };
    char *bytes = malloc(SIZE);
    size_t size;

    cr_assert_not_null(bytes);
    generator_fill(&(struct generator){.state = 7}, bytes, SIZE);
    file_write(scratch_path("in/\x1b[2J\xe2\x80\xae\xff"), bytes,
               SIZE); /* NOLINT(misc-misleading-bidirectional) */
    free(bytes);
    cluster_start(2, PATIENT);
    command(
        &a, 0,
        ARGV("flow", "apply",
             flow_file(scratch_text("queues: {files: {strategy: local}}\nprocessors:\n"
                                    "- {name: read, type: directory, path: \"%s\", settle: 0s, to: files}\n",
                                    scratch_path("in")))));
    await_arrivals("files", 1);

    const json_t *flowfiles = list_all("files");
    struct member *other = strcmp(text_at(flowfiles, 0, "node"), "a") == 0 ? &b : &a;
    const char *uuid = text_at(flowfiles, 0, "uuid");
    struct process process;
    EVENTUALLY(json_is_true(json_object_get(member_row(other, other == &a ? "b" : "a"), "in_touch")) &&
               json_array_size(json_object_get(other->status, "queues")) == 1);
    expect_text(command(other, 0, ARGV("queues", "list", "files")).out,
                "filename=\\x1b[2J\\xe2\\x80\\xae\\xff");
    process_start(&process,
                  ARGV("sh", "-c", script, (FLOWRING_PROGRAM), uuid, other->url, member_secret_path()),
                  &(struct process_options){.directory = scratch_dir()});
    finish(&process, 0);
    const char *shown = file_read(scratch_path("shown"), &size);
    cr_assert_eq(size, SIZE);

    struct answer answer = api(other, scratch_text("GET /api/queues/files/flowfiles/%s", uuid), NULL);
    expect_text(answer.head, scratch_text("Content-Length: %d", SIZE));
    cr_expect_str_eq(answer.body, shown); /* As far as the first NUL. */
}
