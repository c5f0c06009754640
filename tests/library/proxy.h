/* A TCP proxy on loopback that can hold, damage and cut what passes through it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Flowfiles travel from the dialer to the listener. Acks and credit come back. */
enum direction { INBOUND, RETURNING, DIRECTIONS };

struct proxy;

struct proxy *proxy_create(void);
void proxy_destroy(struct proxy *proxy);
uint16_t proxy_port(const struct proxy *proxy);

/* Says where new connections lead. With 0 they are hung up on. Its own port leads to 127.0.0.2. */
void proxy_lead_to(struct proxy *proxy, uint16_t port);

/* Lets so many more bytes pass, and then falls silent in that direction. */
void proxy_hold_after(struct proxy *proxy, enum direction direction, uint64_t bytes);
bool proxy_is_holding(struct proxy *proxy, enum direction direction);

/* Flips one bit, after so many more bytes. */
void proxy_damage_after(struct proxy *proxy, enum direction direction, uint64_t bytes);

/* Ends every connection, drops whatever was held and stops holding. */
void proxy_cut(struct proxy *proxy);

/* Looks for this text in all that passes from now on. */
void proxy_watch_for(struct proxy *proxy, const char *text);
bool proxy_has_seen_text(struct proxy *proxy);

uint64_t proxy_passed_bytes(struct proxy *proxy, enum direction direction);
unsigned proxy_connection_count(struct proxy *proxy);

/* A blocking socket that is connected to a loopback port, or -1. */
int loopback_connect(uint16_t port);
