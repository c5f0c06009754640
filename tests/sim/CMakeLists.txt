# The library's own objects, less those that reach the kernel's I/O or ZooKeeper. world/ has their names.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(flowring-sim ${sources}
    "$<FILTER:$<TARGET_OBJECTS:flowring-objects>,EXCLUDE,/io/(uring|linux)\\.c|/zookeeper/>")
add_dependencies(flowring-sim flowring-objects)
target_include_directories(flowring-sim PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(flowring-sim PRIVATE PkgConfig::FLOWRING_NEEDS flowring-warnings)
set_source_files_properties(world/libc.c world/small_files.c story/copies.c
    PROPERTIES COMPILE_OPTIONS -Wno-missing-prototypes)

foreach(name
        pthread_create pthread_join pthread_setname_np pthread_mutex_lock pthread_mutex_unlock
        pthread_mutex_destroy sem_init sem_destroy sem_post sem_wait sem_clockwait clock_gettime getentropy
        open fstat close file_read_whole file_make_directory local_file_read local_file_replace
        agent_report node_open_stand_in node_replace_store store_doubt_flowfiles)
    target_link_options(flowring-sim PRIVATE LINKER:--wrap=${name})
endforeach()

if(FLOWRING_SANITIZE)
    add_test(NAME sim COMMAND flowring-sim --jobs 2 1 100)
else()
    add_test(NAME sim COMMAND flowring-sim --jobs 2 --report 1 2000)
    add_test(NAME sim-replay COMMAND flowring-sim --jobs 2 --twice 1 50)
endif()
