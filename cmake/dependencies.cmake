# Each library comes from the system where it is installed, and is fetched at a pinned version otherwise.
include(FetchContent)

# ferrule_headers(NAME HEADER REPOSITORY TAG FOLDER) defines the target dependency::NAME for a header-only library.
function(ferrule_headers name header repository tag folder)
  find_path(FERRULE_${name}_INCLUDE ${header})
  set(include ${FERRULE_${name}_INCLUDE})
  if(NOT include)
    FetchContent_Declare(${name} URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz SOURCE_SUBDIR none)
    FetchContent_MakeAvailable(${name})
    set(include ${${name}_SOURCE_DIR}/${folder})
  endif()
  add_library(dependency::${name} INTERFACE IMPORTED)
  target_include_directories(dependency::${name} INTERFACE ${include})
endfunction()

find_package(Threads REQUIRED)
ferrule_headers(fmt fmt/core.h fmtlib/fmt 9.1.0 include)
ferrule_headers(protozero protozero/pbf_reader.hpp mapbox/protozero v1.7.1 include)
