# The package is put together in python/flowring of the build directory, where it can be imported as it is.
set(package ${PROJECT_BINARY_DIR}/python/flowring)

add_library(flowring-python MODULE native.c)
set_target_properties(flowring-python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} OUTPUT_NAME _native
                                                 PREFIX "" SUFFIX .abi3.so C_VISIBILITY_PRESET hidden)
target_link_libraries(flowring-python PRIVATE flowring-bridge Python3::Module)

file(GLOB modules CONFIGURE_DEPENDS flowring/*.py flowring/*.pyi flowring/py.typed)
foreach(module ${modules})
    cmake_path(GET module FILENAME name)
    configure_file(${module} ${package}/${name} COPYONLY)
endforeach()

if(FLOWRING_INSTALL)
    # The prefix is known only then. Under one that Python does not search, the place is Debian's.
    set(find_site [=[
import os, site, sys
prefix = os.path.abspath(sys.argv[1])
paths = (os.path.relpath(path, prefix) for path in site.getsitepackages())
print(next((path for path in paths if path.startswith("lib")), "lib/python3/dist-packages"))]=])
    install(CODE "execute_process(COMMAND [[${Python3_EXECUTABLE}]] -c [=[${find_site}]=] \"\${CMAKE_INSTALL_PREFIX}\"
                  OUTPUT_VARIABLE python_site OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)")
    install(TARGETS flowring-python DESTINATION "\${python_site}/flowring")
    install(FILES ${modules} DESTINATION "\${python_site}/flowring")
endif()
