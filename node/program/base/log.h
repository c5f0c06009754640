/*
 * The log of a node: standard error, one line for each event. Control characters are escaped, and lines that
 * repeat are held back and counted, so a caller need take care of neither. Any thread may log.
 */
#pragma once

#include "transport/base/basics.h"

/* In the order of LOG_LEVEL_NAMES. */
enum log_level { LEVEL_ERROR, LEVEL_WARNING, LEVEL_INFO, LEVEL_DEBUG };
#define LOG_LEVEL_NAMES "error|warning|info|debug"

/* Leaves out what matters less than `level`, which starts as LEVEL_INFO. Call it before any thread starts. */
void log_set_level(enum log_level level);

PRINTF_LIKE(2) void log_at(enum log_level level, const char *format, ...);

#define log_error(...) log_at(LEVEL_ERROR, __VA_ARGS__)     /* Data was lost, or the node cannot go on. */
#define log_warning(...) log_at(LEVEL_WARNING, __VA_ARGS__) /* A fault that it survives. */
#define log_info(...) log_at(LEVEL_INFO, __VA_ARGS__)       /* A change in the normal course of things. */
#define log_debug(...) log_at(LEVEL_DEBUG, __VA_ARGS__)

/* Says how many lines were held back: the first when that is due, so call it often, and the second now. */
void log_review(void);
void log_flush(void);
