# The two libraries. They enter foreign processes, so they use no C++ runtime and need only libc.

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
gpuvm_layer(gpuvm_linked src/device/opencl src/device/cuda src/guard src/guard/tables src/guard/uring
            src/hooks src/hooks/opencl src/hooks/cuda src/linked)
gpuvm_layer(gpuvm_linked_alone src/linked/alone)
gpuvm_layer(gpuvm_interposition preload preload/allocator preload/loader preload/opencl preload/cuda
            preload/rescue)

# A sanitizer calls dlsym, malloc and more of libc as it starts, before code that it has instrumented can run.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=(address|thread)")
  set(early preload/loader/bindings.cpp preload/loader/caller.cpp preload/loader/deep_binding.cpp
            preload/loader/lookups.cpp
            preload/loader/survey.cpp src/guard/heap.cpp src/guard/jumps.cpp src/guard/sandbox.cpp
            src/guard/symbols.cpp src/guard/tables/locks.cpp src/guard/tables/system.cpp
            src/memory/ranges_in_use.cpp src/memory/record_pool.cpp src/os/elf.cpp src/os/objects.cpp
            src/os/pages.cpp src/os/symbols.cpp src/os/thread.cpp src/linked/alone/dlsym.cpp
            preload/allocator/takeover.cpp
            preload/loader/peers.cpp src/guard/patchers.cpp)
  if(CMAKE_MATCH_1 STREQUAL thread)
    file(GLOB_RECURSE guards src/guard/*.cpp)
    list(APPEND early ${guards} src/signals/postpone.cpp src/memory/provenance.cpp src/memory/heap_blocks.cpp
                      src/memory/page_set.cpp src/memory/static_data.cpp src/signals/relay.cpp
                      src/signals/own_stack.cpp src/signals/forwarding.cpp src/signals/trapping.cpp
                      src/os/address_reuse.cpp)
    set_source_files_properties(src/os/address_reuse.cpp PROPERTIES COMPILE_DEFINITIONS GPUVM_THREAD_SANITIZER)
  endif()
  # -O1 calls even a small template, and the linker may keep the instrumented copy of another file.
  set_source_files_properties(${early} PROPERTIES COMPILE_OPTIONS "-fno-sanitize=address,thread;-O2"
                                                  SKIP_PRECOMPILE_HEADERS ON)
endif()

execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libc.so.6 OUTPUT_VARIABLE GPUVM_LIBC
                OUTPUT_STRIP_TRAILING_WHITESPACE)

# The guards whose names match `defaults` also take references that have no version.
function(gpuvm_library name defaults)
  set(exports ${PROJECT_BINARY_DIR}/${name}_exports)
  set(script ${PROJECT_SOURCE_DIR}/cmake/versions.cmake)
  add_custom_command(OUTPUT ${exports}.S ${exports}.map
                     DEPENDS ${script} gpuvm_linked $<TARGET_OBJECTS:gpuvm_linked>
                     COMMAND ${CMAKE_COMMAND} -DOUTPUT=${exports} -DLIBC=${GPUVM_LIBC} -DDEFAULTS=${defaults}
                             -DREADELF=${CMAKE_READELF} -DNM=${CMAKE_NM}
                             "-DOBJECTS=$<TARGET_OBJECTS:gpuvm_linked>" -P ${script} VERBATIM)
  add_library(${name} SHARED ${exports}.S)
  foreach(layer IN LISTS ARGN)
    target_sources(${name} PRIVATE $<TARGET_OBJECTS:${layer}>)
  endforeach()
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C LINK_DEPENDS ${exports}.map)
  # Symbols are bound at load, since a fault must not need the loader; threads and handlers forbid unloading.
  target_link_options(${name} PRIVATE -static-libgcc LINKER:--as-needed,-z,now,-z,nodelete,-z,defs,-z,noexecstack
                      LINKER:-Bsymbolic-functions,--version-script=${exports}.map)
  target_link_libraries(${name} PRIVATE pthread dl)
endfunction()

# It leaves the answers of dlsym alone, so look-ups by name have to find its guards.
gpuvm_library(gpuvm ".*" gpuvm_core gpuvm_linked gpuvm_linked_alone)
set_target_properties(gpuvm PROPERTIES SOVERSION 0)
if(NOT gpuvm_in_wheel)  # where each symbolic link becomes a copy
  set_target_properties(gpuvm PROPERTIES VERSION ${PROJECT_VERSION})
endif()
target_include_directories(gpuvm INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
add_library(gpuvm::gpuvm ALIAS gpuvm)

# No library has its own use for these names, and a call that went unseen before OpenCL is opened would matter
# afterwards. preload/loader/bindings.cpp sees to the others.
string(JOIN | defaults ^_ ^pthread_ ^sem_ "^sig(action|altstack|procmask)" "^m(map|unmap|remap|protect|advise|lock)"
       "^(make|set|swap)context" ^vfork ^dlclose ^aio_ ^setv?buf)
if(early)
  set(defaults ".*")  # instrumented code is linked to the sanitizer's wrappers, which have no versions
endif()
gpuvm_library(gpuvm_preload ${defaults} gpuvm_core gpuvm_linked gpuvm_interposition)
set_target_properties(gpuvm_preload PROPERTIES OUTPUT_NAME gpuvm-preload)
target_link_options(gpuvm_preload PRIVATE LINKER:--entry=gpuvm_rescue_start)
