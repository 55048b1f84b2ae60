# Builds the compiled dialect, and tileir.runtime._native: the launcher and the CPU model, which need no CUDA or MLIR.
cmake_minimum_required(VERSION 3.18...4.1)
project(tileir LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)
if(NOT nanobind_ROOT)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

add_custom_target(check-tileir COMMAND "${Python_EXECUTABLE}" -m pytest
                  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" USES_TERMINAL VERBATIM)

function(install_module target folder)
  install(TARGETS ${target} LIBRARY DESTINATION ${folder})
  if(NOT SKBUILD)
    # A plain CMake build makes the checkout importable. Renaming leaves running processes their old copy.
    set(in_place "${PROJECT_SOURCE_DIR}/${folder}/$<TARGET_FILE_NAME:${target}>")
    add_custom_command(TARGET ${target} POST_BUILD
                       COMMAND "${CMAKE_COMMAND}" -E copy "$<TARGET_FILE:${target}>" "${in_place}.new"
                       COMMAND "${CMAKE_COMMAND}" -E rename "${in_place}.new" "${in_place}" VERBATIM)
  endif()
  add_dependencies(check-tileir ${target})
endfunction()

add_subdirectory(tileir/dialect/native)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS tileir/runtime/native/*.cpp)
nanobind_add_module(_native NOMINSIZE ${sources})
target_compile_features(_native PRIVATE cxx_std_20)
target_compile_options(_native PRIVATE -Wall -Wextra -Wno-psabi -ffp-contract=fast)
target_link_libraries(_native PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Fibres return on other stacks than they were called on, which a shadow stack forbids.
  target_compile_options(_native PRIVATE -fcf-protection=none)
endif()
install_module(_native tileir/runtime)
