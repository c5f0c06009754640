pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

set(jobs 3)

# Each folder is one Criterion program, test-FOLDER, and one ctest entry. support/ serves them all.
function(flowring_test_folder folder)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
    if(NOT sources)
        return()
    endif()
    add_executable(test-${folder} ${sources})
    target_link_libraries(test-${folder} PRIVATE test-support ${ARGN})
    # Most tests wait more than they work, so the presets also run three folders at once.
    add_test(NAME ${folder} COMMAND test-${folder} --jobs ${jobs})
    set_tests_properties(${folder} PROPERTIES TIMEOUT 600)
endfunction()

pkg_check_modules(TEST_JSON REQUIRED IMPORTED_TARGET jansson)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test-support STATIC ${support_sources})
target_include_directories(test-support PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(test-support PUBLIC BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_link_libraries(test-support PUBLIC PkgConfig::CRITERION PkgConfig::TEST_JSON Threads::Threads)

flowring_test_folder(internal flowring-objects)
flowring_test_folder(library flowring::flowring)
target_compile_definitions(test-library PRIVATE RELEASED_PROGRAM="${PROJECT_SOURCE_DIR}/build/released/bin/flowring")
flowring_test_folder(limits flowring-objects)
flowring_test_folder(damage flowring::flowring)
target_sources(test-damage PRIVATE library/child.c library/fixture.c library/proxy.c library/traffic.c)
flowring_test_folder(copies flowring::flowring)
target_sources(test-copies PRIVATE library/child.c library/fixture.c library/managing.c library/proxy.c
                                   library/registry.c library/traffic.c)
flowring_test_folder(channels flowring::flowring)
target_sources(test-channels PRIVATE copies/pairs.c library/child.c library/fixture.c library/managing.c
                                     library/proxy.c library/traffic.c)
flowring_test_folder(engines flowring::flowring)
target_sources(test-engines PRIVATE library/child.c library/fixture.c library/managing.c library/proxy.c
                                    library/registry.c library/traffic.c)
flowring_test_folder(lock flowring-objects)
target_sources(test-lock PRIVATE copies/plans.c library/child.c library/fixture.c library/proxy.c library/traffic.c)
foreach(name openat close renameat unlinkat posix_fallocate flock fstat fstatvfs statx io_await fsync io_read_all
             io_write_all io_write_all_synced checksum SSL_do_handshake traffic_seal traffic_open LZ4_compress_default
             LZ4_decompress_safe memcpy mempcpy memmove memset pthread_mutex_lock pthread_mutex_unlock)
    target_link_options(test-lock PRIVATE LINKER:--wrap=${name})
endforeach()
flowring_test_folder(program)
target_compile_definitions(test-program PRIVATE RELEASED_PROGRAM="${PROJECT_SOURCE_DIR}/build/released/bin/flowring")
flowring_test_folder(bench)
flowring_test_folder(flow)
target_compile_definitions(test-flow PRIVATE EXAMPLES="${PROJECT_SOURCE_DIR}/examples/flows")
foreach(folder sources node admin cluster)
    flowring_test_folder(${folder})
endforeach()
target_compile_definitions(test-sources PRIVATE RELEASED_PROGRAM="${PROJECT_SOURCE_DIR}/build/released/bin/flowring")

# It is preloaded into gzip and its like too, which have no sanitizer's runtime.
add_library(flaky-disk MODULE sources/flaky/flaky_disk.c)
target_compile_options(flaky-disk PRIVATE -fno-sanitize=all)
target_link_options(flaky-disk PRIVATE -fno-sanitize=all)
target_link_libraries(flaky-disk PRIVATE flowring-warnings)
target_compile_definitions(test-sources PRIVATE FLAKY_DISK_LIBRARY="$<TARGET_FILE:flaky-disk>")
add_dependencies(test-sources flaky-disk)

flowring_test_folder(accidents flowring::flowring)
target_sources(test-accidents PRIVATE admin/cluster.c admin/http.c flow/flow_support.c)
target_compile_definitions(test-accidents PRIVATE RELEASED_PROGRAM="${PROJECT_SOURCE_DIR}/build/released/bin/flowring")

set(jobs 6) # They mostly wait for nodes to drop out.
flowring_test_folder(takeover)
set(jobs 3)
target_sources(test-takeover PRIVATE accidents/scene.c admin/cluster.c admin/http.c flow/flow_support.c)
add_library(write-trap MODULE takeover/trap/write_trap.c)
target_compile_options(write-trap PRIVATE -fno-sanitize=all)
target_link_options(write-trap PRIVATE -fno-sanitize=all)
target_link_libraries(write-trap PRIVATE flowring-warnings)
target_compile_definitions(test-takeover PRIVATE WRITE_TRAP_LIBRARY="$<TARGET_FILE:write-trap>"
                                                 RELEASED_PROGRAM="${PROJECT_SOURCE_DIR}/build/released/bin/flowring")
add_dependencies(test-takeover write-trap)

pkg_check_modules(TEST_SENDER REQUIRED IMPORTED_TARGET libcurl libcrypto)
flowring_test_folder(packages flowring-processors PkgConfig::TEST_SENDER)
target_sources(test-packages PRIVATE admin/cluster.c admin/http.c flow/flow_support.c)
target_compile_definitions(test-packages PRIVATE RECORDED="${CMAKE_CURRENT_SOURCE_DIR}/packages/recorded")

# The rig stands in for a session.
flowring_test_folder(records flowring-processors)
include(records/rig.cmake)
target_link_options(test-records PRIVATE ${rig_options})

pkg_check_modules(TEST_SITE REQUIRED IMPORTED_TARGET libssl libcrypto)
flowring_test_folder(site_to_site flowring-processors PkgConfig::TEST_SITE)
target_compile_definitions(test-site_to_site PRIVATE RECORDINGS="${CMAKE_CURRENT_SOURCE_DIR}/site_to_site/recordings")

pkg_check_modules(TEST_HTTP REQUIRED IMPORTED_TARGET libcurl)
flowring_test_folder(page PkgConfig::TEST_HTTP)
target_sources(test-page PRIVATE admin/cluster.c admin/http.c)
target_compile_definitions(test-page PRIVATE LIVE_CLUSTER="${PROJECT_SOURCE_DIR}/scripts/live-cluster")

set(jobs 6) # Several wait for a table that is drawn once a second.
flowring_test_folder(monitoring flowring-commands)
target_sources(test-monitoring PRIVATE admin/cluster.c admin/http.c node/node_support.c)
target_compile_definitions(test-monitoring PRIVATE MANUAL="${PROJECT_SOURCE_DIR}/docs/guides/monitoring.md"
                                                   REFERENCE="${PROJECT_SOURCE_DIR}/docs/reference/metrics.md")
add_test(NAME reference COMMAND ${PROJECT_SOURCE_DIR}/scripts/write-reference --check $<TARGET_FILE:flowring-describe>)

set(jobs 8) # The sweeps of allocations are long, and mostly wait for retries.
flowring_test_folder(faults flowring::static)
target_sources(test-faults PRIVATE flow/flow_support.c)
foreach(name malloc calloc aligned_alloc realloc reallocarray strdup free mmap mremap munmap tsearch tdelete
             pthread_create pthread_join fdopendir getaddrinfo io_uring_queue_init_params)
    target_link_options(test-faults PRIVATE LINKER:--wrap=${name})
endforeach()

flowring_test_folder(sender flowring-processors)
target_sources(test-sender PRIVATE flow/flow_support.c)
target_compile_definitions(test-sender PRIVATE RECORDINGS="${CMAKE_CURRENT_SOURCE_DIR}/site_to_site/recordings")

include(bindings.cmake)
add_subdirectory(epoll)
add_subdirectory(release)
add_subdirectory(races)
add_subdirectory(sim)
add_subdirectory(model)
add_test(NAME planted-bugs-apply COMMAND ${PROJECT_SOURCE_DIR}/scripts/plant-bugs --check)
add_subdirectory(syslog-ng)

add_test(NAME manual-links COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/manual/check-links)

if(NOT FLOWRING_SANITIZE)
    add_test(NAME headers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/headers/compile-alone)
endif()
