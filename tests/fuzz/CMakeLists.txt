# The fuzzer, for scripts/fuzz.sh. Instrumented code is slow to compile, so the parts are optimised little and share one
# precompiled header.
set(cheap -O1 -fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth,indirect-calls)
add_library(fuzz_headers OBJECT ${PROJECT_SOURCE_DIR}/src/core/numbers.cpp)
target_include_directories(fuzz_headers PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_options(fuzz_headers PRIVATE ${cheap})
target_precompile_headers(fuzz_headers PRIVATE <algorithm> <cmath> <functional> <map> <memory> <mutex> <numeric> <optional>
                          <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector>)

get_directory_property(parts DIRECTORY ${PROJECT_SOURCE_DIR}/src BUILDSYSTEM_TARGETS)
list(FILTER parts EXCLUDE REGEX "_(cli.*|library|simd)$")
foreach(part IN LISTS parts)
  target_compile_options(${part} PRIVATE ${cheap})
  target_precompile_headers(${part} REUSE_FROM fuzz_headers)
  get_target_property(sources ${part} SOURCES)
  set_property(SOURCE ${sources} TARGET_DIRECTORY ${part} PROPERTY COMPILE_OPTIONS)
endforeach()
# The kernels are checked, but their branches say too little about an input to steer by.
target_compile_options(ferrule_backends_cpu_simd PRIVATE -O1 -fno-sanitize=undefined)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fuzzer ${sources})
target_link_libraries(fuzzer PRIVATE ferrule_serve ferrule_formats_npy ferrule_runtime_convert)
target_compile_options(fuzzer PRIVATE -O1)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
