include(core.cmake)

execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.get_include())"
    OUTPUT_VARIABLE numpy_headers OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY
)
uniqbench_add_module(_native NOSTRIP
    python/module.cpp python/arrays.cpp python/run.cpp python/storage.cpp python/strings.cpp python/threads.cpp
)
target_include_directories(_native SYSTEM PRIVATE ${numpy_headers})
target_link_libraries(_native PRIVATE uniqbench_core ${CMAKE_DL_LIBS})
