# A user's project. tests/package/check copies it out of the checkout.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)
if(WITH_CXX)
  enable_language(CXX)
endif()

if(GPUVM_URL)
  include(FetchContent)
  FetchContent_Declare(gpuvm GIT_REPOSITORY ${GPUVM_URL} GIT_TAG ${GPUVM_TAG})
  FetchContent_MakeAvailable(gpuvm)
else()
  find_package(gpuvm 0.1 REQUIRED)
endif()
find_package(OpenCL REQUIRED)

add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE gpuvm::gpuvm OpenCL::OpenCL)

# gpuvm::gpuvm must not raise the standard that a user of gpuvm.h has chosen.
add_executable(c99 standard.c)
set_target_properties(c99 PROPERTIES C_STANDARD 99)
target_link_libraries(c99 PRIVATE gpuvm::gpuvm)

if(WITH_CXX)
  configure_file(standard.c standard.cpp COPYONLY)
  add_executable(cpp11 ${PROJECT_BINARY_DIR}/standard.cpp)
  set_target_properties(cpp11 PROPERTIES CXX_STANDARD 11)
  target_link_libraries(cpp11 PRIVATE gpuvm::gpuvm)

  add_executable(consumer-cpp consumer.cpp)
  target_link_libraries(consumer-cpp PRIVATE gpuvm::gpuvm OpenCL::OpenCL)
endif()
