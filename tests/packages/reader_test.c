#include "tests/packages/sample.h"

#include <endian.h>

#define BYTES(literal) ((struct flowring_slice){literal, sizeof(literal) - 1})
#define NO_CONTENT "\0\0\0\0\0\0\0\0"

static const char *damage_in(struct flowring_slice package) {
    const char *damage;

    json_decref(unpack(package, SIZE_MAX, &damage));
    return damage != NULL ? damage : "none";
}

Test(reader, finds_what_nifi_packed_however_the_bytes_are_cut) {
    static const size_t piece_sizes[] = {1, 2, 3, 7, 100, SIZE_MAX};

    for (const char *const *name = RECORDINGS; *name != NULL; name++)
        for (size_t index = 0; index < sizeof piece_sizes / sizeof *piece_sizes; index++)
            expect_flowfiles(unpack(recording(*name), piece_sizes[index], NULL), recorded_flowfiles(*name));
}

Test(reader, lets_a_package_end_only_between_flowfiles) {
    for (const char *const *name = RECORDINGS; *name != NULL; name++) {
        struct flowring_slice package = recording(*name);
        json_t *expected = recorded_flowfiles(*name);
        size_t end_count = 0;
        for (size_t size = 0; size <= package.size; size++) {
            const char *damage;
            json_t *found = unpack((struct flowring_slice){package.data, size}, SIZE_MAX, &damage);
            end_count += damage == NULL;
            if (json_array_size(found) != end_count)
                cr_assert_fail("%s, cut at %zu", *name, size);
            json_decref(found);
        }
        cr_expect_eq(end_count, json_array_size(expected));
        json_decref(expected);
    }
}

Test(reader, takes_a_long_form_for_a_small_length_and_the_last_of_a_repeated_name) {
    json_t *found =
        unpack(BYTES("NiFiFF3\377\377\0\0\0\2\0\1k\0\1v\0\1k\377\377\0\0\0\1w" NO_CONTENT), 1, NULL);

    expect_flowfiles(json_incref(json_object_get(json_array_get(found, 0), "attributes")),
                     json_pack("{ss}", "k", "w"));
    json_decref(found);
}

Test(reader, refuses_by_the_head_alone) {
    expect_text(damage_in(BYTES("NiFiFF2")), "does not begin");
    expect_text(damage_in(BYTES("NiFiFF3\0\0" NO_CONTENT "\n")), "does not begin");
    expect_text(damage_in(BYTES("NiFiFF3\020\001")), "4,096");
    expect_text(damage_in(BYTES("NiFiFF3\0\1\377\377\377\377\377\377")), "1 MiB");
    expect_text(damage_in(BYTES("NiFiFF3\0\0\200\0\0\0\0\0\0\0")), "negative");
}

Test(reader, takes_attributes_up_to_the_limit_of_a_put) {
    static const char head[] = "NiFiFF3\0\1\0\1k\377\377";
    static char value[FLOWRING_ATTRIBUTE_BYTES_MAX];
    const uint32_t size_max = sizeof value - strlen("k") - 6;

    for (uint32_t size = size_max; size <= size_max + 1; size++) {
        struct encoder package = {0};
        encode_raw(&package, head, sizeof head - 1);
        encode_raw(&package, &(uint32_t){htobe32(size)}, sizeof size);
        encode_raw(&package, value, size);
        encode_raw(&package, NO_CONTENT, 8);
        expect_text(damage_in(encoder_slice(&package)), size == size_max ? "none" : "1 MiB");
        encoder_fini(&package);
    }
}
