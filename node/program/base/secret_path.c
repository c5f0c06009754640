#include "node/program/base/secret_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PACKAGED_PROGRAM "/usr/bin/flowring"
#define PACKAGED_SECRET "/etc/flowring/secret"

/* Told by its place, so that a build elsewhere never touches the secret of this machine's service. */
static bool is_packaged(void) {
    char program[PATH_MAX];

    return realpath("/proc/self/exe", program) != NULL && strcmp(program, PACKAGED_PROGRAM) == 0;
}

static bool may_use_packaged_secret(void) {
    return geteuid() == 0 || access(PACKAGED_SECRET, R_OK) == 0;
}

bool default_secret_path(char path[PATH_MAX]) {
    const char *config = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");

    if (is_packaged() && may_use_packaged_secret())
        return snprintf(path, PATH_MAX, PACKAGED_SECRET) < PATH_MAX;
    /* The XDG specification says to pass over a path that is empty or relative. */
    if (config != NULL && config[0] == '/')
        return snprintf(path, PATH_MAX, "%s/flowring/secret", config) < PATH_MAX;
    return home != NULL && home[0] != '\0' &&
           snprintf(path, PATH_MAX, "%s/.config/flowring/secret", home) < PATH_MAX;
}

const char *default_secret_hint(void) {
    if (is_packaged() && !may_use_packaged_secret() && access(PACKAGED_SECRET, F_OK) == 0)
        return " (with sudo, this command uses the service's, " PACKAGED_SECRET ")";
    return " (--secret-file names another file)";
}
