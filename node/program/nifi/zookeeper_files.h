/* The files of NiFi's embedded ZooKeeper: zookeeper.properties and myid. */
#pragma once

#include "node/program/nifi/conf.h"

/* Sets zookeeper-servers, zookeeper-id and zookeeper-dir, and keeps the rest for the server. */
void zookeeper_files_read(struct conf *conf, const char *properties_path, const char *nifi_home);
