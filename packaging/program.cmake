# What is installed with the program.
install(TARGETS flowring-program)
install(PROGRAMS packaging/flowring-seccomp TYPE BIN)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY examples TYPE DOC USE_SOURCE_PERMISSIONS PATTERN CMakeLists.txt EXCLUDE PATTERN syslog-ng EXCLUDE
                                                       PATTERN __pycache__ EXCLUDE)

# The program describes itself, so this needs a build that can run here.
if(CMAKE_CROSSCOMPILING OR FLOWRING_SANITIZE)
    return()
endif()

function(fill_reference format name)
    set(template ${PROJECT_SOURCE_DIR}/packaging/${name}.in)
    set(fill ${PROJECT_SOURCE_DIR}/packaging/fill-reference)
    add_custom_command(OUTPUT ${name} DEPENDS flowring-program flowring-describe ${template} ${fill} VERBATIM
        COMMAND ${fill} $<TARGET_FILE:flowring-program> $<TARGET_FILE:flowring-describe> ${format} ${template} ${name})
endfunction()

fill_reference(man flowring.1)
fill_reference(bash flowring.bash)
add_custom_target(flowring-reference ALL DEPENDS flowring.1 flowring.bash)
install(FILES ${PROJECT_BINARY_DIR}/flowring.1 packaging/flowring-seccomp.1
        DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${PROJECT_BINARY_DIR}/flowring.bash RENAME flowring
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

if(PROJECT_IS_TOP_LEVEL)
    include(packaging/debian/package.cmake)
endif()
