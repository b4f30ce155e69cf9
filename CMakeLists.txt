cmake_minimum_required(VERSION 3.22)
project(ferrule VERSION 0.1.0 DESCRIPTION "A neural-network inference engine" LANGUAGES C CXX)

option(FERRULE_TESTS "Build the tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Only the kernels and the loops over elements are optimised for speed: see `ferrule_part`.
set(CMAKE_CXX_FLAGS_RELEASE "-Os -DNDEBUG")

include(cmake/dependencies.cmake)
include(cmake/parts.cmake)

add_subdirectory(src)
if(FERRULE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
