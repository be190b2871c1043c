# Without the harness, which would bring OpenCL. The core has no type information for UBSan to check.
add_executable(engine_test engine.cpp scaling.cpp waits.cpp)
target_compile_options(engine_test PRIVATE -O1 -fno-sanitize=vptr)
target_include_directories(engine_test PRIVATE ..)
target_link_libraries(engine_test PRIVATE gpuvm_core GTest::gtest_main ${CMAKE_DL_LIBS})
add_dependencies(gpuvm_quick_tests engine_test)
gtest_discover_tests(engine_test TEST_PREFIX engine. DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 90)
