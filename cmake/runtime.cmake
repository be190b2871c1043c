# The two libraries. They enter foreign processes, so they use no C++ runtime and need only libc.
find_path(GPUVM_OPENCL_INCLUDE_DIR CL/cl_icd.h REQUIRED)

# Compiles the C++ and assembler files of the given folders for use inside a foreign process.
function(gpuvm_layer name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE cpp)
  list(TRANSFORM ARGN APPEND /*.S OUTPUT_VARIABLE assembler)
  file(GLOB sources CONFIGURE_DEPENDS ${cpp} ${assembler})
  add_library(${name} OBJECT ${sources})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                           VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include
                                            ${PROJECT_SOURCE_DIR})
  target_include_directories(${name} SYSTEM PUBLIC ${GPUVM_OPENCL_INCLUDE_DIR})
  target_compile_definitions(${name} PUBLIC GPUVM_CHECKS=$<OR:$<BOOL:${GPUVM_CHECKS}>,$<CONFIG:Debug>>)
  target_compile_options(${name} PRIVATE -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS -ftls-model=initial-exec
                         $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions -fno-rtti -fno-threadsafe-statics>)
  gpuvm_precompile(${name})
endfunction()

# gpuvm_core defines no libc name and knows no device API, so the tool and the unit tests can link it too.
gpuvm_layer(gpuvm_core src/os src/stats src/signals src/device src/memory src/engine)
gpuvm_layer(gpuvm_linked src/device/opencl src/device/cuda src/guard src/guard/tables src/hooks src/hooks/opencl
            src/linked)
gpuvm_layer(gpuvm_interposition preload preload/loader preload/opencl)

# A sanitizer calls dlsym, malloc and more of libc as it starts, before code that it has instrumented can run.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=(address|thread)")
  set(early preload/loader/lookups.cpp preload/loader/unguarded_code.cpp src/memory/ranges_in_use.cpp
            src/os/elf.cpp src/os/pages.cpp src/os/symbols.cpp
            src/os/thread.cpp src/guard/heap.cpp src/guard/symbols.cpp src/guard/tables/system.cpp
            src/memory/record_pool.cpp src/guard/sandbox.cpp src/guard/tables/locks.cpp src/guard/jumps.cpp)
  if(CMAKE_MATCH_1 STREQUAL thread)
    file(GLOB_RECURSE guards src/guard/*.cpp)
    list(APPEND early ${guards} src/signals/postpone.cpp src/memory/provenance.cpp src/memory/heap_blocks.cpp
                      src/memory/page_set.cpp src/memory/static_data.cpp)
    set_source_files_properties(src/os/pages.cpp PROPERTIES COMPILE_DEFINITIONS GPUVM_THREAD_SANITIZER)
  endif()
  set_source_files_properties(${early} PROPERTIES COMPILE_OPTIONS -fno-sanitize=address,thread
                                                  SKIP_PRECOMPILE_HEADERS ON)
endif()

function(gpuvm_library name)
  add_library(${name} SHARED)
  foreach(layer IN LISTS ARGN)
    target_sources(${name} PRIVATE $<TARGET_OBJECTS:${layer}>)
  endforeach()
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C LINK_DEPENDS ${exports})
  # Symbols are bound at load, since a fault must not need the loader; threads and handlers forbid unloading.
  target_link_options(${name} PRIVATE -static-libgcc LINKER:--as-needed,-z,now,-z,nodelete,-z,defs,-z,noexecstack
                      LINKER:-Bsymbolic-functions,--version-script=${exports})
  target_link_libraries(${name} PRIVATE pthread dl)
endfunction()

gpuvm_library(gpuvm gpuvm_core gpuvm_linked)
set_target_properties(gpuvm PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(gpuvm INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
add_library(gpuvm::gpuvm ALIAS gpuvm)

gpuvm_library(gpuvm_preload gpuvm_core gpuvm_linked gpuvm_interposition)
set_target_properties(gpuvm_preload PROPERTIES OUTPUT_NAME gpuvm-preload)
