# Builds libTileDialect.so, which gives the ops their syntax and their traits. It does not depend on Python's version.
set(library_folder "${PROJECT_SOURCE_DIR}/tileir/dialect")

foreach(package mlir llvm)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import ${package}; print(${package}.__path__[0])"
                  OUTPUT_VARIABLE ${package} OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endforeach()
set(tblgen "${mlir}/bin/mlir-tblgen")
set(headers "${mlir}/include" "${llvm}/include")

if(NOT (EXISTS "${tblgen}" AND EXISTS "${mlir}/include/mlir/IR/OpBase.td" AND EXISTS "${llvm}/include/llvm/ADT"))
  if(EXISTS "${library_folder}/libTileDialect.so")
    message(STATUS "Using the libTileDialect.so that is in ${library_folder}")
    install(FILES "${library_folder}/libTileDialect.so" DESTINATION tileir/dialect)
  else()
    message(WARNING "MLIR's headers are missing, so tile ops will have only the generic form. See docs/dialect.md.")
  endif()
  return()
endif()

list(TRANSFORM headers PREPEND "-I" OUTPUT_VARIABLE include_flags)
function(generate file action)
  add_custom_command(OUTPUT ${file}
                     COMMAND "${tblgen}" -gen-${action} -dialect=tile -attrdefs-dialect=tile -typedefs-dialect=tile
                             ${include_flags} "-I${CMAKE_CURRENT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/TileOps.td"
                             -o ${file}
                     # For ops without properties, LLVM 22 writes one quote too many in a message.
                     COMMAND sed -i "s/\"'operandSegmentSizes' attribute for/'operandSegmentSizes' attribute for/" ${file}
                     DEPENDS TileBase.td TileOps.td VERBATIM)
  target_sources(TileDialect PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${file}")
endfunction()

add_library(TileDialect MODULE ops.cpp dialect.cpp semantics.cpp syntax.cpp)
generate(TileDialect.h.inc dialect-decls)
generate(TileDialect.cpp.inc dialect-defs)
generate(TileAttributes.h.inc attrdef-decls)
generate(TileAttributes.cpp.inc attrdef-defs)
generate(TileTypes.h.inc typedef-decls)
generate(TileTypes.cpp.inc typedef-defs)
generate(TileOps.h.inc op-decls)
generate(TileOps.cpp.inc op-defs)

target_compile_features(TileDialect PRIVATE cxx_std_17)
target_include_directories(TileDialect SYSTEM PRIVATE ${headers} "${CMAKE_CURRENT_BINARY_DIR}")
# LLVM's wheels have assertions, and neither RTTI nor exceptions. -O0 keeps the install short.
target_compile_options(TileDialect PRIVATE -Wall -UNDEBUG -fno-rtti -fno-exceptions -O0)
# The bindings have loaded both libraries by the time that this one is, so it needs no path to them.
target_link_libraries(TileDialect PRIVATE "${mlir}/_mlir_libs/libMLIRPythonCAPI.so" "${llvm}/lib/libLLVM.so")
target_link_options(TileDialect PRIVATE LINKER:--no-undefined LINKER:--strip-all)
set_target_properties(TileDialect PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON SKIP_BUILD_RPATH ON)
install_module(TileDialect tileir/dialect)
