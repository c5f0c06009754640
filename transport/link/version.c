#include "transport/link/link.h"

struct version_range protocol_versions(void) {
    return (struct version_range){1, VERSION_OF_MIRRORS};
}
