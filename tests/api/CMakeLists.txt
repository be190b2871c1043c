# The cases are a library, so that a program can reach gpuvm through them by dlopen alone, with no guards.
file(GLOB sources CONFIGURE_DEPENDS scene.cpp back_ends/*.cpp cases/*.cpp cases/*.c)
add_library(api_cases SHARED ${sources})
set_target_properties(api_cases PROPERTIES C_STANDARD 90 C_EXTENSIONS OFF)
gpuvm_precompile(api_cases functional thread vector)
# It needs a tail call.
set_source_files_properties(cases/collector.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
target_compile_options(api_cases PRIVATE $<$<COMPILE_LANGUAGE:C>:-pedantic-errors>)
target_link_libraries(api_cases PRIVATE gpuvm gpuvm_case gpuvm_rig)

add_executable(api_test_dlopen dlopen_main.cpp)
target_link_libraries(api_test_dlopen PRIVATE -Wl,--as-needed gpuvm_support)

gpuvm_add_suite(api SOURCES samples.cpp LIBRARIES -Wl,--no-as-needed api_cases gpuvm
                DEPENDS api_test_dlopen gpuvm_c_samples)
