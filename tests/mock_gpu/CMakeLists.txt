add_library(mock_gpu SHARED driver.cpp dma.cpp pins.cpp platforms.cpp)
target_include_directories(mock_gpu PUBLIC .. PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(mock_gpu PRIVATE ${CMAKE_DL_LIBS})

gpuvm_add_suite(mock_gpu SOURCES paths.cpp hot_arrays.cpp driver_threads.cpp other_drivers.cpp
                LIBRARIES mock_gpu DEPENDS guard_plugin)
gpuvm_unity(mock_gpu_test)
