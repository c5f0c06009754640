# The program's own objects, changed by later.c to stand for a later release.
add_library(later-changes OBJECT later.c)
target_link_libraries(later-changes PRIVATE flowring-objects flowring-warnings)

# Joined as the static library is, since the program uses some of the library's internal names.
set(objects $<TARGET_OBJECTS:later-changes>
            "$<FILTER:$<TARGET_OBJECTS:flowring-objects>,EXCLUDE,/link/version\\.c>")
add_custom_command(OUTPUT later.o
    COMMAND ${CMAKE_LINKER} -r -o later.o --wrap=frame_write --wrap=message_send "${objects}"
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden later.o
    DEPENDS later-changes flowring-objects ${objects}
    COMMAND_EXPAND_LISTS VERBATIM)

add_executable(flowring-later later.o $<TARGET_OBJECTS:flowring-program>)
set_target_properties(flowring-later PROPERTIES LINKER_LANGUAGE C)
target_link_libraries(flowring-later PRIVATE $<TARGET_PROPERTY:flowring-program,LINK_LIBRARIES>)
add_dependencies(flowring-later flowring-program)
add_dependencies(test-cluster flowring-later)

target_sources(test-cluster PRIVATE ../admin/cluster.c ../admin/http.c ../flow/flow_support.c)
foreach(test test-cluster test-takeover)
    target_sources(${test} PRIVATE fixture.c)
    target_compile_definitions(${test} PRIVATE RELEASE_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
endforeach()
