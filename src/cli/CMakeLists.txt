# The report page, as one string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.html report/page.css report/page.js)
file(READ report/page.html page)
file(READ report/page.css style)
file(READ report/page.js script)
string(CONFIGURE "${page}" page @ONLY)
configure_file(report/page.h.in generated/page.h @ONLY)

# The tool mostly waits for other programs, so its compile time matters more than its speed.
add_compile_options("$<$<CONFIG:RelWithDebInfo>:-O1;-g1>")

# Everything but main(), so that tests can link it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(gpuvm_tool STATIC ${sources})
target_link_libraries(gpuvm_tool PUBLIC gpuvm_core nlohmann_json::nlohmann_json
                                 PRIVATE fmt::fmt-header-only ${CMAKE_DL_LIBS})
gpuvm_unity(gpuvm_tool)
target_include_directories(gpuvm_tool SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated
                                                     ${GPUVM_DW_INCLUDE_DIR} ${GPUVM_ELF_INCLUDE_DIR})
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(gpuvm_tool PUBLIC GPUVM_VERSION="${PROJECT_VERSION}"
                                      PRIVATE GPUVM_BIN_TO_LIB="${bin_to_lib}")

add_executable(gpuvm_cli main.cpp)
set_target_properties(gpuvm_cli PROPERTIES OUTPUT_NAME gpuvm)
target_link_libraries(gpuvm_cli PRIVATE gpuvm_tool CLI11::CLI11)
add_dependencies(gpuvm_cli gpuvm_preload)
