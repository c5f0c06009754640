# The tests of the bindings, in python/ and java/.
set(environment FLOWRING_PROGRAM=$<TARGET_FILE:flowring-program>)
if(FLOWRING_SANITIZE MATCHES address)
    # Neither language is built with it. Both keep memory to the end, and the JVM handles its own faults.
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE runtime
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND environment LD_PRELOAD=${runtime} PYTHONMALLOC=malloc
                            ASAN_OPTIONS=abort_on_error=1:detect_leaks=0:handle_segv=0)
endif()

if(FLOWRING_PYTHON)
    add_test(NAME python COMMAND ${CMAKE_COMMAND} -E env ${environment} PYTHONPATH=${PROJECT_BINARY_DIR}/python
             ${Python3_EXECUTABLE} -B -W error -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR}/python)
    set_tests_properties(python PROPERTIES TIMEOUT 600)
endif()

if(FLOWRING_JAVA)
    set(jars junit-jupiter-api junit-jupiter-engine junit-platform-console curator-recipes slf4j-nop)
    list(TRANSFORM jars REPLACE ".+" "/usr/share/java/\\0.jar")
    set(jar ${PROJECT_BINARY_DIR}/java/flowring.jar)
    string(JOIN : class_path ${jar} ${jars})
    set(classes ${CMAKE_CURRENT_BINARY_DIR}/java-classes)
    file(GLOB sources CONFIGURE_DEPENDS java/*.java ${PROJECT_SOURCE_DIR}/examples/java/*.java
                                        ${PROJECT_SOURCE_DIR}/bench/bindings/*.java)
    # Debian's jars name others that are optional, and are annotated with classes from those.
    add_custom_command(OUTPUT ${classes}.stamp DEPENDS flowring-java ${jar} ${sources} COMMAND_EXPAND_LISTS VERBATIM
        COMMAND ${CMAKE_COMMAND} -E rm -rf ${classes}
        COMMAND ${Java_JAVAC_EXECUTABLE} --release 17 -g -Xlint:all,-path,-classfile
                $<$<BOOL:${FLOWRING_WERROR}>:-Werror> -cp ${class_path} -d ${classes} ${sources}
        COMMAND ${CMAKE_COMMAND} -E touch ${classes}.stamp)
    add_custom_target(test-java ALL DEPENDS ${classes}.stamp)
    add_test(NAME java COMMAND ${CMAKE_COMMAND} -E env ${environment} ${Java_JAVA_EXECUTABLE} -Xmx256m -Xcheck:jni
             -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp ${classes}:${class_path}
             org.junit.platform.console.ConsoleLauncher --scan-classpath ${classes} --fail-if-no-tests
             --disable-banner --disable-ansi-colors)
    set_tests_properties(java PROPERTIES TIMEOUT 600 FAIL_REGULAR_EXPRESSION "WARNING in native method|WARNING: JNI")
endif()
