#include "node/program/processors/type.h"

size_t spec_line(const struct processor_spec *spec, const char *key) {
    for (size_t index = 0; index < PROCESSOR_KEYS_MAX && spec->given[index].name != NULL; index++)
        if (strcmp(spec->given[index].name, key) == 0)
            return spec->given[index].line;
    return 0;
}

bool spec_refuse(const struct processor_spec *spec, struct objection *objection, const char *why) {
    objection->line = spec->line;
    return fail(&objection->why, "%s", why);
}

bool spec_forbid(const struct processor_spec *spec, struct objection *objection, const char *key,
                 const char *why) {
    objection->line = spec_line(spec, key);
    return objection->line == 0 || fail(&objection->why, "%s", why);
}
