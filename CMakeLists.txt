# Builds the extension modules of `tuned`. pip runs this through scikit-build-core; `make native` runs it directly.
cmake_minimum_required(VERSION 3.26...4.1)
project(uniqbench LANGUAGES NONE)

# The leading space in each message keeps CMake from wrapping the line.
if(WIN32)
    message(FATAL_ERROR " uniqbench does not build on native Windows: install it in WSL, or on Linux or macOS.")
endif()

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
    message(FATAL_ERROR " uniqbench needs a C++17 compiler: install g++ or clang++, or name one in CXX.")
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON) # for clang-tidy
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()

# With relative paths to the sources, every copy of them shares one entry in the cache.
find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}/impls ${CCACHE})
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module Development.SABIModule)
if(NOT Python_Development.Module_FOUND)
    message(FATAL_ERROR " uniqbench needs Python's headers: install python3-dev or python3-devel.")
endif()
execute_process(
    COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
)
find_package(nanobind CONFIG REQUIRED)

# Adds the extension module NAME to the package in the calling folder: in the wheel, or else beside its sources.
function(uniqbench_add_module NAME)
    nanobind_add_module(${NAME} STABLE_ABI NOMINSIZE ${ARGN})
    if(SKBUILD_STATE STREQUAL "wheel")
        file(RELATIVE_PATH package ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
        install(TARGETS ${NAME} LIBRARY DESTINATION uniqbench/${package})
    else()
        set_target_properties(${NAME} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    endif()
endfunction()

foreach(backend cpu cuda)
    if(EXISTS ${PROJECT_SOURCE_DIR}/impls/tuned/${backend}/CMakeLists.txt)
        add_subdirectory(impls/tuned/${backend})
    endif()
endforeach()

# An editable install is a plain path to the checkout, so that another revision can be put before it.
if(SKBUILD_STATE STREQUAL "editable")
    file(WRITE ${PROJECT_BINARY_DIR}/uniqbench.pth "${PROJECT_SOURCE_DIR}\n")
    install(FILES ${PROJECT_BINARY_DIR}/uniqbench.pth DESTINATION .)
    add_custom_target(path_only) # for `make install`, which builds the extensions itself
endif()
