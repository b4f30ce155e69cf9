# Each library comes from the system where it is installed, and is fetched at a pinned version otherwise. None is looked
# for until a part uses it.
include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()
find_package(Threads REQUIRED)

# Each release's path on GitHub, and its hash.
set(release_cli11 CLIUtils/CLI11/archive/v2.1.2.tar.gz
    SHA256=26291377e892ba0e5b4972cdfd4a2ab3bf53af8dac1f4ea8fe0d1376b625c8cb)
set(release_flatbuffers google/flatbuffers/archive/refs/tags/v25.2.10.tar.gz
    SHA256=b9c2df49707c57a48fc0923d52b8c73beb72d675f9d44b2211e4569be40a7421)
set(release_fmt fmtlib/fmt/archive/9.1.0.tar.gz
    SHA256=5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2)
set(release_highway google/highway/archive/refs/tags/1.0.3.tar.gz
    SHA256=566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e)
set(release_httplib yhirose/cpp-httplib/archive/refs/tags/v0.11.4.tar.gz
    SHA3_256=b19ecc19dc73c239f5bf4ab4816cf630390533590745c552204f5d78e6a502bc)
set(release_json nlohmann/json/archive/v3.11.2.tar.gz
    SHA256=d69f9deb6a75e2580465c6c4c5111b89c4dc2fa94e3a85fcd2ffcd9a143d9273)
set(release_protozero mapbox/protozero/archive/v1.7.1.tar.gz
    SHA256=27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99)
set(release_stb nothings/stb/archive/f0569113c93ad095470c54bf34a17b36646bbbb5.tar.gz
    SHA256=4d05c96640ae3a8cbdafdad8d344b50ce610802f78aee80154acdb8e266282e0)
set(release_xxhash Cyan4973/xxHash/archive/v0.8.2.tar.gz
    SHA256=baee0c6afd4f03165de7a4e67988d16f0f2b257b51d0e3cb91909302a26a79c4)
set(release_yaml yaml/libyaml/archive/0.2.5.tar.gz
    SHA256=fa240dbf262be053f3898006d502d514936c818e422afdcf33921c63bed9bf2e)
set(release_zip nih-at/libzip/releases/download/v1.11.3/libzip-1.11.3.tar.xz
    SHA256=9509d878ba788271c8b5abca9cfde1720f075335686237b7e9a9e7210fe67c1b)

# Downloads a release and sets `source` to its folder. FETCHCONTENT_SOURCE_DIR_<NAME> names a copy instead.
function(ferrule_fetch name)
  list(POP_FRONT release_${name} path hash)
  message(STATUS "${name} is not installed, so ${path} is fetched")
  FetchContent_Declare(${name} URL https://github.com/${path} URL_HASH ${hash} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
  set(source ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# A library of headers only, which lie in FOLDER of its release.
function(ferrule_headers name header folder)
  find_path(FERRULE_${name}_INCLUDE ${header} PATH_SUFFIXES ${name})
  set(include ${FERRULE_${name}_INCLUDE})
  if(NOT include)
    ferrule_fetch(${name})
    set(include ${source}/${folder})
  endif()
  target_include_directories(dependency::${name} INTERFACE ${include})
endfunction()

# A library that is linked. If it is fetched it is built in, with the options that follow the name switched off. No
# package file is read, since libzip's on Debian also asks for its command-line tools.
function(ferrule_compiled name)
  find_library(FERRULE_${name}_LIBRARY ${name})
  find_path(FERRULE_${name}_INCLUDE ${name}.h)
  if(FERRULE_${name}_LIBRARY AND FERRULE_${name}_INCLUDE)
    target_link_libraries(dependency::${name} INTERFACE ${FERRULE_${name}_LIBRARY})
    target_include_directories(dependency::${name} INTERFACE ${FERRULE_${name}_INCLUDE})
    return()
  endif()
  ferrule_fetch(${name})
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)  # Plain variables then set its options, and leave an embedder's cache alone.
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)  # LibYAML's build file is older than CMake 4 accepts.
  foreach(option BUILD_SHARED_LIBS ${ARGN})
    set(${option} OFF)
  endforeach()
  add_subdirectory(${source} ${PROJECT_BINARY_DIR}/_deps/${name}-build EXCLUDE_FROM_ALL)
  target_link_libraries(dependency::${name} INTERFACE ${name})
endfunction()

# The server calls a protected member, whose parameters differ in later releases. Debian splits the header into a library.
function(ferrule_httplib)
  find_package(PkgConfig)
  if(PkgConfig_FOUND)
    pkg_check_modules(httplib QUIET IMPORTED_TARGET GLOBAL cpp-httplib>=0.11.4 cpp-httplib<0.15)
  endif()
  if(httplib_FOUND)
    target_link_libraries(dependency::httplib INTERFACE PkgConfig::httplib)
    return()
  endif()
  find_package(ZLIB REQUIRED)
  ferrule_fetch(httplib)
  target_include_directories(dependency::httplib INTERFACE ${source} ${ZLIB_INCLUDE_DIRS})
  target_compile_definitions(dependency::httplib INTERFACE CPPHTTPLIB_ZLIB_SUPPORT)
  target_link_libraries(dependency::httplib INTERFACE ${ZLIB_LIBRARIES})
endfunction()

# libjpeg-turbo refuses to be built within another project, and needs an assembler to be fast, so it is never fetched.
function(ferrule_jpeg)
  find_package(JPEG)
  if(NOT JPEG_FOUND)
    message(FATAL_ERROR "The command needs libjpeg-turbo: install libjpeg-dev (Debian, Ubuntu) or libjpeg-turbo-devel "
                        "(Fedora), or build only the library with -DFERRULE_COMMAND=OFF")
  endif()
  target_include_directories(dependency::jpeg INTERFACE ${JPEG_INCLUDE_DIRS})
  target_link_libraries(dependency::jpeg INTERFACE ${JPEG_LIBRARIES})
endfunction()

# ferrule_find(TARGET...) defines those of the targets that are named dependency::NAME and do not exist yet.
function(ferrule_find)
  foreach(target IN LISTS ARGN)
    if(TARGET ${target} OR NOT target MATCHES "^dependency::(.+)")
      continue()
    endif()
    set(name ${CMAKE_MATCH_1})
    add_library(${target} INTERFACE IMPORTED GLOBAL)
    if(name STREQUAL "cli11")
      ferrule_headers(cli11 CLI/App.hpp include)
    elseif(name STREQUAL "flatbuffers")
      ferrule_headers(flatbuffers flatbuffers/verifier.h include)
      # Parsing numbers in a fixed locale, which Ferrule never asks for, is the one part that is not in the headers.
      target_compile_definitions(${target} INTERFACE FLATBUFFERS_LOCALE_INDEPENDENT=0)
    elseif(name STREQUAL "fmt")
      ferrule_headers(fmt fmt/core.h include)
    elseif(name STREQUAL "highway")
      ferrule_headers(highway hwy/highway.h .)
    elseif(name STREQUAL "httplib")
      ferrule_httplib()
    elseif(name STREQUAL "jpeg")
      ferrule_jpeg()
    elseif(name STREQUAL "json")
      ferrule_headers(json nlohmann/json.hpp include)
    elseif(name STREQUAL "protozero")
      ferrule_headers(protozero protozero/pbf_reader.hpp include)
    elseif(name STREQUAL "stb")
      ferrule_headers(stb stb_image.h .)
    elseif(name STREQUAL "xxhash")
      ferrule_headers(xxhash xxhash.h .)
    elseif(name STREQUAL "yaml")
      ferrule_compiled(yaml BUILD_TESTING)
    elseif(name STREQUAL "zip")
      ferrule_compiled(zip BUILD_DOC BUILD_EXAMPLES BUILD_OSSFUZZ BUILD_REGRESS BUILD_TOOLS ENABLE_BZIP2 ENABLE_GNUTLS
                       ENABLE_LZMA ENABLE_MBEDTLS ENABLE_OPENSSL ENABLE_ZSTD LIBZIP_DO_INSTALL)
    else()
      message(FATAL_ERROR "cmake/dependencies.cmake does not know ${target}")
    endif()
  endforeach()
endfunction()
