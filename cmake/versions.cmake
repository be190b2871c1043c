# Run by the build. Writes OUTPUT.S and OUTPUT.map, which export each gpuvm_guard_NAME that OBJECTS define under
# the versions that NAME has in LIBC.
#
# A reference to NAME@VERSION is meant for libc, and binds to such an export. One without a version may be meant
# for a library's own `times` or `link`, and passes over it unless it is the default version.
cmake_minimum_required(VERSION 3.22)

# The guarded functions that the oldest supported libc, 2.34, lacks.
set(newer_2.35 epoll_pwait2)
set(newer_2.36 arc4random_buf fsconfig fsopen fspick mount_setattr move_mount open_tree pidfd_send_signal
               process_madvise)
set(newer_2.39 pidfd_spawn pidfd_spawnp)
set(newer_2.41 sched_getattr sched_setattr)
set(newer_2.43 mseal openat2)

# Gets each version of a name as versions_NAME, and its address as address_NAME_VERSION.
execute_process(COMMAND ${READELF} --dyn-syms --wide ${LIBC} OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9a-f]+ +[0-9]+ I?FUNC[^\n]* [0-9]+ [A-Za-z0-9_]+@@?GLIBC_[0-9.]+" entries "${table}")
foreach(entry IN LISTS entries)
  string(REGEX MATCH "^([0-9a-f]+) .* ([^ @]+)(@@?)GLIBC_(.*)" entry "${entry}")
  list(APPEND versions_${CMAKE_MATCH_2} ${CMAKE_MATCH_4})
  set(address_${CMAKE_MATCH_2}_${CMAKE_MATCH_4} ${CMAKE_MATCH_1})
  set(mark_${CMAKE_MATCH_2}_${CMAKE_MATCH_4} ${CMAKE_MATCH_3})
endforeach()
foreach(minor RANGE 35 99)
  foreach(name IN LISTS newer_2.${minor})
    set(versions_${name} 2.${minor})
    set(mark_${name}_2.${minor} @)  # so that nobody finds it where libc lacks it
  endforeach()
endforeach()

list(FILTER OBJECTS EXCLUDE REGEX "[.][gp]ch$")
execute_process(COMMAND ${NM} --defined-only --extern-only ${OBJECTS} OUTPUT_VARIABLE defined
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " gpuvm_guard_[A-Za-z0-9_.]+" guards "${defined}")
list(TRANSFORM guards REPLACE "^ gpuvm_guard_" "")
set(names ${guards})
list(FILTER names EXCLUDE REGEX "[.]")

set(code "  .text\n")
foreach(name IN LISTS names)
  if(NOT versions_${name})
    message(FATAL_ERROR "${LIBC} has no function ${name}: give its version in cmake/versions.cmake")
  endif()
  list(SORT versions_${name} COMPARE NATURAL ORDER DESCENDING)
  list(GET versions_${name} 0 newest)
  set(labels "")
  set(older "")
  foreach(version IN LISTS versions_${name})
    set(mark @)
    if(name MATCHES "${DEFAULTS}")
      set(mark ${mark_${name}_${version}})
    endif()
    set(label export.${name}.${version})
    set(export "  .globl ${label}\n  .type ${label}, @function\n  .size ${label}, 9\n")
    string(APPEND export "  .symver ${label}, ${name}${mark}GLIBC_${version}, remove\n${label}:\n")
    if("${address_${name}_${version}}" STREQUAL "${address_${name}_${newest}}")
      string(APPEND labels "${export}")
    elseif(${name}.${version} IN_LIST guards)
      string(APPEND older "${export}  endbr64\n  jmp gpuvm_guard_${name}.${version}\n")
    else()
      message(FATAL_ERROR "${name}@GLIBC_${version} needs a row in src/guard/tables/old_versions.cpp")
    endif()
    list(APPEND all_versions ${version})
  endforeach()
  string(APPEND code "  .p2align 4\n${labels}  endbr64\n  jmp gpuvm_guard_${name}\n${older}")
endforeach()
file(WRITE ${OUTPUT}.S "  .cfi_startproc\n${code}  .cfi_endproc\n  .section .note.GNU-stack, \"\", @progbits\n")

# The first version stays empty, since a reference without one would bind to it. The standard library's templates
# ask to be exported, whatever the default visibility.
list(REMOVE_DUPLICATES all_versions)
list(SORT all_versions COMPARE NATURAL)
list(TRANSFORM all_versions REPLACE ".+" "GLIBC_\\0 {}")
list(JOIN all_versions ";\n" nodes)
file(WRITE ${OUTPUT}.map "GPUVM_NONE { local: _Z*; };\n${nodes};\n")
