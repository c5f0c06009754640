/* What the files behind mirror.h share. */
#pragma once

#include "transport/journal/internal.h"
#include "transport/journal/mirror.h"

/* mirror_directory.c */
int mirror_lock(struct mirror *mirror);
/* Removes every file but the one that says that it is partial, which it makes first. */
int mirror_empty(struct mirror *mirror);
