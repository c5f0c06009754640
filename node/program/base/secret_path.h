/* Where the secret is unless --secret-file says so. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* As help says it. */
#define DEFAULT_SECRET_HELP                                                                             \
    "The cluster's secret, of mode 600. Default: flowring/secret under $XDG_CONFIG_HOME or ~/.config; " \
    "with the package, /etc/flowring/secret for root and the service."

/* Returns false if there is no such place. */
bool default_secret_path(char path[PATH_MAX]);

/* What to add to a complaint about the secret in that place. */
const char *default_secret_hint(void);
