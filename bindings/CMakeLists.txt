# Each binding is one shared object with the library inside it, so it is installed by being copied.
if(NOT FLOWRING_PYTHON AND NOT FLOWRING_JAVA)
    return()
endif()

file(GLOB bridge_sources CONFIGURE_DEPENDS bridge/*.c)
set(base array codec error) # The library's own copies are local to it.
list(TRANSFORM base REPLACE ".+" "${PROJECT_SOURCE_DIR}/transport/base/\\0.c")
add_library(flowring-bridge STATIC ${bridge_sources} ${base})
set_target_properties(flowring-bridge PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(flowring-bridge PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(flowring-bridge PUBLIC flowring::static flowring-warnings)
target_link_options(flowring-bridge INTERFACE LINKER:--exclude-libs,ALL)

if(FLOWRING_PYTHON)
    add_subdirectory(python)
endif()
if(FLOWRING_JAVA)
    add_subdirectory(java)
endif()
