#include "node/program/flow/types.h"

#include "node/program/processors/directory/directory.h"
#include "node/program/processors/discard/discard.h"
#include "node/program/processors/exec/exec.h"
#include "node/program/processors/generate/generate.h"
#include "node/program/processors/listen_http/listen_http.h"
#include "node/program/processors/route/route.h"
#include "node/program/processors/site_to_site/types.h"
#include "node/program/processors/tail/tail.h"
#include "node/program/processors/write/write.h"

const struct processor_type *const PROCESSOR_TYPES[PROCESSOR_TYPES_MAX] = {
    &TAIL_TYPE, &DIRECTORY_TYPE, &GENERATE_TYPE,    &DISCARD_TYPE,         &WRITE_TYPE,
    &EXEC_TYPE, &ROUTE_TYPE,     &LISTEN_HTTP_TYPE, &SITE_TO_SITE_IN_TYPE, &SITE_TO_SITE_OUT_TYPE,
};

#define FIELD(name) offsetof(struct processor_spec, name)

const struct processor_key COMMON_KEYS[] = {
    {"name", KEY_NAME, FIELD(name), .is_required = true, .example = "read-log",
     .help = "Each processor has a name of its own. A source's position belongs to its name, so a renamed "
             "source starts anew."},
    /* It is read before the others, since it decides which others there are. */
    {"type", KEY_CUSTOM, .is_required = true, .example = "tail",
     .help = "The type decides what the processor does, and which other keys it takes."},
    {"run-on", KEY_CHOICE, FIELD(run_on), .example = "all", .choices = CHOICES("all", "primary"),
     .help =
         "With `primary` the processor runs only on the primary, and a source keeps its position in "
         "cluster state. With `all` it runs on every node, and each keeps its own position in its journal."},
    {0},
};
