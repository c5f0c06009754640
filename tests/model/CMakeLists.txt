# It runs none of the project's code, so a sanitizer would add nothing.
if(NOT FLOWRING_SANITIZE)
    add_test(NAME model COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-model)
    set_tests_properties(model PROPERTIES TIMEOUT 600)
endif()
