pkg_check_modules(FUZZED_NEEDS REQUIRED IMPORTED_TARGET jansson libcurl expat yaml-0.1 zlib libpcre2-8 libmicrohttpd
                  libzstd liblzma gnutls)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
link_libraries(PkgConfig::FLOWRING_NEEDS PkgConfig::FUZZED_NEEDS bz2 flowring-warnings)

# Other builds never compile the targets, but tell clang-tidy how to.
if(NOT FLOWRING_FUZZ)
    file(GLOB sources CONFIGURE_DEPENDS *.c)
    add_library(fuzz-sources OBJECT EXCLUDE_FROM_ALL ${sources})
    return()
endif()

# Only as much of the product as the targets reach.
set(patterns
    transport/*.c balancer/*.c node/library/cluster/*.c
    node/library/core/options.c node/library/core/quantity.c node/library/election/election.c node/library/source/ledger.c node/library/source/relay_queue.c
    node/library/errand/message.c node/library/election/local_files.c node/program/cli/node/ensemble.c node/program/base/spelling.c
    node/program/nifi/conf.c node/program/nifi/properties.c node/program/nifi/state_management.c)
foreach(name base/failure base/files base/format base/json base/record base/sockets net/address net/http admin/probe flow/document flow/flow
        flow/keys flow/lookalikes flow/review flow/spec flow/types flow/typos flow/wiring)
    list(APPEND patterns node/program/${name}.c)
endforeach()
foreach(name type */type discard/discard generate/generate route/route records/* reader/catalog* tail/migration directory/migration package/reader
        site_to_site/protocol site_to_site/packet_decode site_to_site/packet_encode
        site_to_site/in/raw_dialogue site_to_site/in/rest_api site_to_site/uuid site_to_site/out/site)
    list(APPEND patterns node/program/processors/${name}.c)
endforeach()
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB_RECURSE product_sources CONFIGURE_DEPENDS ${patterns})
add_library(fuzzed STATIC ${product_sources} dialogue.c fuzz.c ports.c specimen.c world.c)

# A target is a file that defines fuzz_try(), as scripts/fuzz knows too.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
    file(STRINGS ${source} is_target REGEX "^bool fuzz_try")
    if(is_target)
        cmake_path(GET source STEM name)
        add_executable(fuzz-${name} ${source})
        target_link_libraries(fuzz-${name} PRIVATE fuzzed -fsanitize=fuzzer)
        target_link_options(fuzz-${name} PRIVATE LINKER:--wrap=link_step)
    endif()
endforeach()

# The table of processor types points at code that reading a flow never calls.
target_link_options(fuzz-flow PRIVATE -no-pie LINKER:--unresolved-symbols=ignore-all)

# Likewise, loading a position reaches none of the reader, and the target stands in for the node.
target_link_options(fuzz-positions PRIVATE -no-pie LINKER:--unresolved-symbols=ignore-all)

# The target makes up its requests, and starts no server.
target_link_options(fuzz-rest PRIVATE LINKER:--wrap=http_header,--wrap=http_admit -no-pie LINKER:--unresolved-symbols=ignore-all)

include(../records/rig.cmake)
target_sources(fuzz-splitter PRIVATE ../records/rig.c)
target_link_options(fuzz-splitter PRIVATE ${rig_options} -no-pie LINKER:--unresolved-symbols=ignore-all)
