# Each library comes from the system where it is installed, and is fetched at a pinned version otherwise.
include(FetchContent)

# ferrule_headers(NAME HEADER REPOSITORY TAG FOLDER) defines the target dependency::NAME for a header-only library.
function(ferrule_headers name header repository tag folder)
  find_path(FERRULE_${name}_INCLUDE ${header} PATH_SUFFIXES ${name})
  set(include ${FERRULE_${name}_INCLUDE})
  if(NOT include)
    FetchContent_Declare(${name} URL https://github.com/${repository}/archive/${tag}.tar.gz SOURCE_SUBDIR none)
    FetchContent_MakeAvailable(${name})
    set(include ${${name}_SOURCE_DIR}/${folder})
  endif()
  add_library(dependency::${name} INTERFACE IMPORTED)
  target_include_directories(dependency::${name} INTERFACE ${include})
endfunction()

find_package(Threads REQUIRED)
ferrule_headers(flatbuffers flatbuffers/verifier.h google/flatbuffers v25.2.10 include)
# Parsing numbers in a fixed locale, which Ferrule never asks for, is the one part that is not in the headers.
target_compile_definitions(dependency::flatbuffers INTERFACE FLATBUFFERS_LOCALE_INDEPENDENT=0)
ferrule_headers(fmt fmt/core.h fmtlib/fmt 9.1.0 include)
ferrule_headers(protozero protozero/pbf_reader.hpp mapbox/protozero v1.7.1 include)
ferrule_headers(xxhash xxhash.h Cyan4973/xxHash v0.8.2 .)
ferrule_headers(highway hwy/highway.h google/highway 1.0.3 .)
ferrule_headers(stb stb_image.h nothings/stb f0569113c93ad095470c54bf34a17b36646bbbb5 .)
ferrule_headers(cli11 CLI/App.hpp CLIUtils/CLI11 v2.1.2 include)
ferrule_headers(json nlohmann/json.hpp nlohmann/json v3.11.2 include)

# ferrule_compiled(NAME URL [OPTION...]) does the same for a library that is linked, and switches the options off if it
# is fetched. It reads no package file, since libzip's on Debian also asks for its command-line tools.
function(ferrule_compiled name url)
  find_library(FERRULE_${name}_LIBRARY ${name})
  find_path(FERRULE_${name}_INCLUDE ${name}.h)
  add_library(dependency::${name} INTERFACE IMPORTED)
  if(FERRULE_${name}_LIBRARY AND FERRULE_${name}_INCLUDE)
    target_link_libraries(dependency::${name} INTERFACE ${FERRULE_${name}_LIBRARY})
    target_include_directories(dependency::${name} INTERFACE ${FERRULE_${name}_INCLUDE})
    return()
  endif()
  foreach(extra BUILD_SHARED_LIBS ${ARGN})
    option(${extra} "" OFF)
  endforeach()
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)  # LibYAML's build file is older than CMake 4 accepts.
  FetchContent_Declare(${name} URL ${url})
  FetchContent_MakeAvailable(${name})
  target_link_libraries(dependency::${name} INTERFACE ${name})
endfunction()

ferrule_compiled(zip https://github.com/nih-at/libzip/archive/refs/tags/v1.11.3.tar.gz
                 BUILD_TOOLS BUILD_REGRESS BUILD_OSSFUZZ BUILD_EXAMPLES BUILD_DOC LIBZIP_DO_INSTALL)
ferrule_compiled(yaml https://github.com/yaml/libyaml/archive/refs/tags/0.2.5.tar.gz BUILD_TESTING)

# The server calls a protected member, whose parameters differ in later releases. Debian splits the header into a library.
find_package(PkgConfig)
if(PkgConfig_FOUND)
  pkg_check_modules(httplib QUIET IMPORTED_TARGET cpp-httplib>=0.11.4 cpp-httplib<0.15)
endif()
add_library(dependency::httplib INTERFACE IMPORTED)
if(httplib_FOUND)
  target_link_libraries(dependency::httplib INTERFACE PkgConfig::httplib)
else()
  find_package(ZLIB REQUIRED)
  FetchContent_Declare(httplib URL https://github.com/yhirose/cpp-httplib/archive/v0.11.4.tar.gz SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(httplib)
  target_include_directories(dependency::httplib INTERFACE ${httplib_SOURCE_DIR})
  target_compile_definitions(dependency::httplib INTERFACE CPPHTTPLIB_ZLIB_SUPPORT)
  target_link_libraries(dependency::httplib INTERFACE ZLIB::ZLIB)
endif()
