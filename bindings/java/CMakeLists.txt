# The jar carries the shared object, so it is all that a class path needs.
file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
cmake_path(GET javac PARENT_PATH jdk_bin)
find_path(JNI_INCLUDE_DIR jni.h HINTS ${jdk_bin}/../include REQUIRED)

set(classes ${CMAKE_CURRENT_BINARY_DIR}/classes)
add_library(flowring-jni MODULE native.c)
set_target_properties(flowring-jni PROPERTIES C_VISIBILITY_PRESET hidden)
target_include_directories(flowring-jni SYSTEM PRIVATE ${JNI_INCLUDE_DIR} ${JNI_INCLUDE_DIR}/linux)
target_link_libraries(flowring-jni PRIVATE flowring-bridge)

set(jar ${PROJECT_BINARY_DIR}/java/flowring.jar)
set(javadoc_jar ${PROJECT_BINARY_DIR}/java/flowring-javadoc.jar)
set(werror $<$<BOOL:${FLOWRING_WERROR}>:-Werror>)
file(GLOB sources CONFIGURE_DEPENDS flowring/*.java)
file(CONFIGURE OUTPUT manifest CONTENT "Automatic-Module-Name: flowring\nImplementation-Version: ${PROJECT_VERSION}\n")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/java)

add_custom_command(OUTPUT ${jar} DEPENDS flowring-jni ${sources} COMMAND_EXPAND_LISTS VERBATIM
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${classes}
    COMMAND ${Java_JAVAC_EXECUTABLE} --release 17 -g -Xlint:all ${werror} -d ${classes} ${sources}
    COMMAND ${CMAKE_STRIP} --strip-debug -o ${classes}/flowring/libflowring-jni.so $<TARGET_FILE:flowring-jni>
    COMMAND ${Java_JAR_EXECUTABLE} --create --file ${jar} --manifest manifest -C ${classes} .)
# Its sentences name the parameters, so they need no tag each.
add_custom_command(OUTPUT ${javadoc_jar} DEPENDS ${sources} COMMAND_EXPAND_LISTS VERBATIM
    COMMAND ${CMAKE_COMMAND} -E rm -rf javadoc
    COMMAND ${Java_JAVADOC_EXECUTABLE} -quiet -notimestamp --no-platform-links -Xdoclint:all,-missing ${werror}
            -d javadoc ${sources}
    COMMAND ${Java_JAR_EXECUTABLE} --create --file ${javadoc_jar} -C javadoc .)
add_custom_target(flowring-java ALL DEPENDS ${jar} ${javadoc_jar})

if(FLOWRING_INSTALL)
    install(FILES ${jar} ${javadoc_jar} DESTINATION ${CMAKE_INSTALL_DATADIR}/java)
endif()
