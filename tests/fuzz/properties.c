/* A node's configuration: properties files, NiFi's state-management.xml and the servers of an ensemble. */
#include "node/program/cli/node/ensemble.h"
#include "node/program/nifi/nifi.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { OWN_PROPERTIES, NIFI_PROPERTIES, STATE_MANAGEMENT, ENSEMBLE, FORMAT_COUNT };

static const char *file_holding(struct conf *conf, struct flowring_slice bytes) {
    static int fd = -1;
    if (fd < 0)
        fd = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(ftruncate(fd, (off_t)bytes.size) == 0 &&
            pwrite(fd, bytes.data, bytes.size, 0) == (ssize_t)bytes.size);
    return conf_text(conf, "/proc/self/fd/%d", fd);
}

static void read_properties(struct conf *conf, struct flowring_slice bytes, const char *key_prefix) {
    struct conf_file file = {.conf = conf, .path = file_holding(conf, bytes)};
    const struct properties *all = &file.properties;

    if (properties_read(&file.properties, file.path, key_prefix, &conf->failure) && all->count > 0) {
        for (size_t index = 0; index < all->count; index++) {
            REQUIRE(index == 0 || all->items[index].line > all->items[index - 1].line);
            fuzz_touch(flowring_text(all->items[index].key));
            fuzz_touch(flowring_text(all->items[index].value));
        }
        REQUIRE(properties_find(all, all->items[0].key) != NULL);
        conf_file_get(&file, all->items[0].key);
    }
    properties_free(&file.properties);
}

static void read_ensemble(struct conf *conf, struct flowring_slice bytes) {
    static struct ensemble ensemble;
    char *list = fuzz_text(bytes);

    ensemble.count = 0;
    ensemble.own = NULL;
    conf_set(conf, "zookeeper-servers", list, "the input");
    conf_set(conf, "zookeeper-id", "1", "the input");
    if (ensemble_plan(&ensemble, conf, 1, true))
        REQUIRE(ensemble.own != NULL && ensemble.own->id == 1);
    free(list);
}

bool fuzz_try(struct flowring_slice input) {
    unsigned format = fuzz_choose(&input, FORMAT_COUNT);
    struct conf conf = {0};

    if (format == ENSEMBLE)
        read_ensemble(&conf, input);
    else if (format == STATE_MANAGEMENT)
        state_management_read(&conf, file_holding(&conf, input), "zk", "zookeeper");
    else
        read_properties(&conf, input, format == NIFI_PROPERTIES ? "nifi." : NULL);
    bool is_taken = !has_failed(&conf.failure);
    conf_free(&conf);
    return is_taken;
}

/* People write these, so there is no encoder. */
void fuzz_make_seeds(void) {
    fuzz_plant_choice(OWN_PROPERTIES, flowring_text("\xef\xbb\xbf# remark\r\nid = 'caf\xe9' // here\n"
                                                    "data-dir : a\\\n  b\\u00e9\\ud83d\\ude00\\t\n"));
    fuzz_plant_choice(
        NIFI_PROPERTIES,
        flowring_text("nifi.web.http.port=\"80\"\xc2\xa0# remark\n! more\nnifi.url=http://a/?b=c\n"));
    fuzz_plant_choice(
        STATE_MANAGEMENT,
        flowring_text("<a><cluster-provider><id>zk</id><class>a.ZooKeeperStateProvider</class>"
                      "<property name=\"Connect String\">zk1:2181</property>"
                      "<property name=\"Root Node\">/nifi</property>"
                      "<property name=\"Access Control\">Open</property></cluster-provider></a>"));
    fuzz_plant_choice(ENSEMBLE,
                      flowring_text("1=zk1:2888:3888;2181, zk2:2181, 3=zk3:2:3:observer;0.0.0.0:4"));
}
