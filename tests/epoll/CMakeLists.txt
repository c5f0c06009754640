# "without-uring test-FOLDER" runs any folder on epoll.
add_executable(without-uring without_uring.c ../support/seccomp.c)
target_include_directories(without-uring PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(without-uring PRIVATE flowring-warnings)

function(test_on_epoll folder)
    add_test(NAME ${folder}-on-epoll COMMAND without-uring $<TARGET_FILE:test-${folder}> --jobs 3 ${ARGN})
    set_tests_properties(${folder}-on-epoll PROPERTIES TIMEOUT 600 COST 1) # The longest, so they start first.
endfunction()

# What leans hardest on the back end. The sanitizers have only the tests that name epoll.
if(NOT FLOWRING_SANITIZE)
    test_on_epoll(library --filter "!(zookeeper*|oversize|forgetting|large_state)/*")
    foreach(folder limits damage channels bench copies)
        test_on_epoll(${folder})
    endforeach()
    test_on_epoll(program --filter "crash/*")
endif()
