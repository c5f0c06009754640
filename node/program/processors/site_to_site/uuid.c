#include "node/program/processors/site_to_site/uuid.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <xxhash.h>

static struct uuid uuid_from(const uint8_t bytes[16]) {
    struct uuid uuid;
    char *at = uuid.text;

    for (size_t index = 0; index < 16; index++) {
        if (index == 4 || index == 6 || index == 8 || index == 10)
            *at++ = '-';
        at += snprintf(at, 3, "%02x", bytes[index]);
    }
    return uuid;
}

bool uuid_draw(struct uuid *uuid) {
    uint8_t bytes[16];

    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return false;
    *uuid = uuid_from(bytes);
    return true;
}

struct uuid uuid_of_name(const char *name) {
    XXH128_canonical_t digest;

    XXH128_canonicalFromHash(&digest, XXH3_128bits(name, strlen(name)));
    return uuid_from(digest.digest);
}

bool uuid_parse(const char *text, struct uuid *uuid) {
    static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

    for (size_t index = 0; index < sizeof shape; index++) {
        unsigned char letter = (unsigned char)text[index];
        if (shape[index] == 'x' ? !isxdigit(letter) : text[index] != shape[index])
            return false;
        uuid->text[index] = (char)tolower(letter);
    }
    return true;
}
