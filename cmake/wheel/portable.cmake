# For `make wheel`: the tool brings everything but glibc. The two libraries need nothing else anyway.
target_sources(gpuvm_cli PRIVATE ${CMAKE_CURRENT_LIST_DIR}/old_glibc.c)
target_link_options(gpuvm_cli PRIVATE -static-libstdc++ -static-libgcc LINKER:--wrap=_dl_find_object,--wrap=arc4random)

# A RUNPATH serves only the tool's own dlopen. An RPATH would also force the bundled zlib on GPU drivers.
set_target_properties(gpuvm_cli PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR}/gpuvm)
target_link_options(gpuvm_cli PRIVATE LINKER:--enable-new-dtags)

find_library(GPUVM_DW_LIBRARY libdw.so.1 REQUIRED)
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND [[${CMAKE_CURRENT_LIST_DIR}/bundle]]
                [[${GPUVM_DW_LIBRARY}]] [[${CMAKE_INSTALL_FULL_LIBDIR}/gpuvm]] [[${SKBUILD_METADATA_DIR}/licenses]])")
