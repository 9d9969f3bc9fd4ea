# The library `uniqbench_core`: all of the CPU back end that needs no Python.
find_package(Threads REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS
    ${CMAKE_CURRENT_LIST_DIR}/core/*.cpp ${CMAKE_CURRENT_LIST_DIR}/runtime/*.cpp
    ${CMAKE_CURRENT_LIST_DIR}/strategies/*.cpp ${CMAKE_CURRENT_LIST_DIR}/operators/*.cpp
)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
# Unless loops are aligned, an edit anywhere can move a short one and change its speed by a fifth.
add_compile_options(-Wall -Wextra -fno-trapping-math -fno-math-errno -falign-loops=32)
add_library(uniqbench_core STATIC ${sources} ${CMAKE_CURRENT_LIST_DIR}/simd/dispatch.cpp)
target_include_directories(uniqbench_core INTERFACE ${CMAKE_CURRENT_LIST_DIR})
target_link_libraries(uniqbench_core PUBLIC Threads::Threads)

# Compiles the kernels for one instruction set. The remaining arguments are its flags.
function(uniqbench_add_kernels ISA)
    add_library(uniqbench_${ISA} OBJECT ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/simd/kernels.cpp)
    target_compile_definitions(uniqbench_${ISA} PRIVATE UNIQBENCH_ISA=${ISA})
    target_compile_options(uniqbench_${ISA} PRIVATE ${ARGN})
    target_sources(uniqbench_core PRIVATE $<TARGET_OBJECTS:uniqbench_${ISA}>)
endfunction()

uniqbench_add_kernels(portable)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" UNIQBENCH_X86)
if(UNIQBENCH_X86)
    set(avx2 -mavx2 -mbmi -mbmi2 -mf16c -mpopcnt)
    uniqbench_add_kernels(avx2 ${avx2})
    uniqbench_add_kernels(avx512 ${avx2} -mavx512f -mavx512vl -mavx512bw -mavx512dq
        $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized> # GCC 12 warns of its own headers
    )
    target_compile_definitions(uniqbench_core PRIVATE UNIQBENCH_X86)
endif()
