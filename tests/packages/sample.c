#include "tests/packages/sample.h"

#include "node/program/processors/package/reader.h"

#include <endian.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/param.h>

const char *const RECORDINGS[] = {"empty-content", "long-attribute", "non-ascii", "one", "several", NULL};

struct flowring_slice read_slice(const char *path) {
    struct flowring_slice bytes;

    bytes.data = file_read(path, &bytes.size);
    return bytes;
}

struct flowring_slice recording(const char *name) {
    return read_slice(scratch_text(RECORDED "/%s.flowfile", name));
}

json_t *recorded_flowfiles(const char *name) {
    json_t *whole = json_load_file(scratch_text(RECORDED "/%s.expect.json", name), JSON_ALLOW_NUL, NULL);
    json_t *flowfiles = json_incref(json_object_get(whole, "flowfiles"));

    json_decref(whole);
    cr_assert_gt(json_array_size(flowfiles), 0);
    return flowfiles;
}

static json_t *describe(const struct package_reader *reader, struct flowring_slice content) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hex[2 * sizeof digest + 1];
    json_t *attributes = json_object();

    for (size_t index = 0; index < reader->attribute_count; index++) {
        struct flowring_attribute attribute = reader->attributes[index];
        json_object_setn_new(attributes, attribute.name.data, attribute.name.size,
                             json_stringn(attribute.value.data, attribute.value.size));
    }
    cr_assert_eq(json_object_size(attributes), reader->attribute_count);
    SHA256(content.data, content.size, digest);
    for (size_t index = 0; index < sizeof digest; index++)
        snprintf(hex + 2 * index, 3, "%02x", digest[index]);
    return json_pack("{so sI ss}", "attributes", attributes, "content_length", (json_int_t)content.size,
                     "content_sha256", hex);
}

json_t *unpack(struct flowring_slice package, size_t piece_size, const char **damage) {
    static struct package_reader reader;
    const char *bytes = package.data;
    json_t *flowfiles = json_array();
    size_t content_size = 0;

    package_reader_init(&reader, 0);
    while (reader.offset < package.size && reader.damage == NULL) {
        struct flowring_slice rest = {bytes + reader.offset, MIN(piece_size, package.size - reader.offset)};
        if (!package_find_content(&reader, &rest))
            continue;
        size_t size = MIN(rest.size, reader.left_size);
        bool is_last = size == reader.left_size;
        package_pass_content(&reader, size);
        content_size += size;
        if (is_last) {
            struct flowring_slice content = {bytes + reader.offset - content_size, content_size};
            json_array_append_new(flowfiles, describe(&reader, content));
            content_size = 0;
        }
    }
    package_end(&reader);
    if (damage != NULL)
        *damage = reader.damage;
    else
        cr_assert_null(reader.damage, "%s", reader.damage);
    return flowfiles;
}

void append_record(struct encoder *package, unsigned number, size_t content_size) {
    static const char head[] = "NiFiFF3\0\3\0\10filename\0\1f\0\4path\0\2./\0\4uuid\0\10";
    uint64_t size = htobe64(content_size);
    char uuid[9];

    snprintf(uuid, sizeof uuid, "%08x", number);
    encode_raw(package, head, sizeof head - 1);
    encode_raw(package, uuid, strlen(uuid));
    encode_raw(package, &size, sizeof size);
    cr_assert(package->capacity - package->size >= content_size || encoder_grow(package, content_size));
    generator_fill(&(struct generator){.state = number}, package->data + package->size, content_size);
    package->size += content_size;
}

void run_script(const char *script) {
    struct process process;

    process_start(&process, ARGV("sh", "-ec", script), &(struct process_options){.directory = scratch_dir()});
    finish(&process, 0);
}

struct flowring_slice export_package(const struct member *member) {
    run_script(scratch_text("'%s' journal export --format flowfile-v3 '%s' >exported", FLOWRING_PROGRAM,
                            member->data_dir));
    return read_slice(scratch_path("exported"));
}

void expect_bytes(struct flowring_slice found, struct flowring_slice expected) {
    cr_assert_eq(found.size, expected.size, "%zu bytes, not %zu", found.size, expected.size);
    cr_assert(memcmp(found.data, expected.data, found.size) == 0);
}

void expect_flowfiles(json_t *found, json_t *expected) {
    cr_assert(json_equal(found, expected), "found %.900s", json_dumps(found, JSON_ENSURE_ASCII));
    json_decref(found);
    json_decref(expected);
}
