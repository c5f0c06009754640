/*
 * NiFi's FlowFile Stream v3. A package is records in a row, with no trailer and no checksum:
 *
 *     "NiFiFF3" | LENGTH attribute count | (LENGTH, name, LENGTH, value)... | 8-byte size | content
 *
 * Numbers are big-endian. A LENGTH is two bytes, or PACKAGE_LONG_LENGTH and then four.
 */
#pragma once

#define PACKAGE_MAGIC "NiFiFF3"
#define PACKAGE_MEDIA_TYPE "application/flowfile-v3"

enum { PACKAGE_MAGIC_SIZE = sizeof PACKAGE_MAGIC - 1, PACKAGE_LONG_LENGTH = 0xffff };
