# gpuvm_precompile(TARGET [HEADERS...])
#
# Parses the usual standard headers, and HEADERS, once for all C++ files of a large target. Each file still
# includes what it needs: `make lint` parses them without this.
function(gpuvm_precompile target)
  foreach(header algorithm array atomic bit optional span string_view tuple utility ${ARGN})
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
endfunction()

# gpuvm_unity(TARGETS...)
#
# Compiles all files of each target as one, which pays where they instantiate the same large templates. Their
# file-local names must differ. `make lint` still reads each file alone, and checks it for shadowed names.
function(gpuvm_unity)
  if(NOT GPUVM_UNITY_BUILD)
    return()
  endif()
  foreach(target IN LISTS ARGN)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                                               DISABLE_PRECOMPILE_HEADERS ON)
    target_compile_options(${target} PRIVATE -Wno-shadow)
  endforeach()
endfunction()
