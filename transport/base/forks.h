/*
 * A child of fork() gets every descriptor, and with them a node's locks, ports and links, which would then
 * outlast the node. So descriptors are marked as they are made, and a child closes those that are.
 */
#pragma once

#include "transport/base/basics.h"

/* One more in a child than in its parent. It changes only while a process has one thread. */
extern unsigned fork_depth __attribute__((visibility("hidden")));

/* Once is enough. Returns false without memory. */
bool forks_watch(void);

/* Marks a descriptor, and returns it. A negative one is passed on, with errno. */
int keep_from_children(int fd);

/* Like openat() and then that, for a file to be locked, with care that no fork came between the two. */
int open_privately(int directory, const char *name, int flags);
