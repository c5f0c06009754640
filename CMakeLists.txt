cmake_minimum_required(VERSION 3.21)
file(STRINGS include/flowring/base.h version REGEX "^#define FLOWRING_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(flowring VERSION ${version} LANGUAGES C
        DESCRIPTION "Exactly-once load balancing of flowfiles across a cluster, over io_uring")

option(FLOWRING_PROGRAM "Build the flowring program and the examples" ${PROJECT_IS_TOP_LEVEL})
option(FLOWRING_INSTALL "Have cmake --install install flowring" ${PROJECT_IS_TOP_LEVEL})
option(FLOWRING_ZOOKEEPER "Build the ZooKeeper election provider" ON)
option(FLOWRING_PYTHON "Build the Python package, if there is Python 3.11 with its headers" ${PROJECT_IS_TOP_LEVEL})
option(FLOWRING_JAVA "Build the jar, if there is a JDK 17" ${PROJECT_IS_TOP_LEVEL})
option(FLOWRING_TESTS "Build the tests, which need Criterion" OFF)
option(FLOWRING_FUZZ "Build the fuzz targets, which need clang" OFF)
option(FLOWRING_COMPARE "Build the comparison with other transports, which needs ZeroMQ and NATS" OFF)
option(FLOWRING_WERROR "Make warnings errors" OFF)
set(FLOWRING_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
if(NOT CMAKE_C_FLAGS MATCHES "(^| )-O")
    add_compile_options($<$<CONFIG:>:-O2>) # For a parent project that has no build type.
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=) # Assertions name files from the root.

if(FLOWRING_SANITIZE)
    add_compile_options(-fsanitize=${FLOWRING_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${FLOWRING_SANITIZE})
endif()

add_library(flowring-warnings INTERFACE)
target_compile_options(flowring-warnings INTERFACE
    -Wall -Wextra -Wconversion -Wshadow -Wvla -Wformat=2
    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
    $<$<BOOL:${FLOWRING_WERROR}>:-Werror>)

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

include(CheckSymbolExists)

# For what pkg-config does not know: stops with the advice unless the header has the symbol.
function(flowring_require symbol header libraries advice)
    set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE -DTHREADED)
    set(CMAKE_REQUIRED_LIBRARIES ${libraries} Threads::Threads)
    check_symbol_exists(${symbol} ${header} FLOWRING_HAS_${symbol})
    if(NOT FLOWRING_HAS_${symbol})
        unset(FLOWRING_HAS_${symbol} CACHE) # So that it is looked for again after the upgrade.
        message(FATAL_ERROR "There is no ${symbol} in <${header}>. ${advice}")
    endif()
endfunction()

include(packaging/library.cmake)
include(bindings/languages.cmake)
add_subdirectory(bindings)

if(FLOWRING_PROGRAM)
    add_subdirectory(node/program)
    add_subdirectory(bench)
    add_subdirectory(examples)
endif()
if(FLOWRING_PROGRAM AND FLOWRING_INSTALL)
    include(packaging/program.cmake)
endif()
if(FLOWRING_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
if(FLOWRING_TESTS OR FLOWRING_FUZZ)
    add_subdirectory(tests/fuzz)
endif()
