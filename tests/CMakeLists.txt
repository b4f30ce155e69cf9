if(CMAKE_CROSSCOMPILING)
  # For scripts/test-arm.sh: the installed libraries are the host's, and the back end's tests need no RapidCheck.
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
  add_library(rapidcheck INTERFACE)
else()
  find_package(GTest REQUIRED)
  find_package(rapidcheck REQUIRED)
endif()

add_compile_options(-O0 -Wall -Wextra -Wno-missing-field-initializers)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC ferrule_ops GTest::gmock_main rapidcheck)

# ferrule_test(FOLDER part...) builds the files of tests/FOLDER as the program test_FOLDER.
function(ferrule_test folder)
  string(REPLACE / _ target test_${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE test_support ${ARGN})
  add_test(NAME ${folder} COMMAND ${target} --gtest_brief=1)
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
endfunction()

ferrule_test(core)

ferrule_test(ir)

ferrule_test(ops)

ferrule_test(rewrite ferrule_rewrite)

ferrule_test(plan ferrule_plan)

ferrule_test(formats ferrule_formats_open)
target_compile_definitions(test_formats PRIVATE FERRULE_DOCS="${PROJECT_SOURCE_DIR}/docs")

ferrule_test(backends/cpu ferrule_backends_cpu)
foreach(isa avx512 avx2-vnni avx2 baseline)
  add_test(NAME backends/cpu/${isa} COMMAND test_backends_cpu --gtest_brief=1)
  set_tests_properties(backends/cpu/${isa} PROPERTIES ENVIRONMENT FERRULE_ISA=${isa})
endforeach()

ferrule_test(backends/c ferrule_backends_c)
target_compile_definitions(test_backends_c PRIVATE FERRULE_C_COMPILER="${CMAKE_C_COMPILER}")

if(TARGET ferrule_backends_cuda)
  add_subdirectory(backends/cuda)
endif()

ferrule_test(runtime ferrule_runtime)

ferrule_test(formats/onnx_writer ferrule_runtime_convert)

ferrule_test(verify ferrule_verify)

add_test(NAME library COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/library/install_test.sh ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR}
                              "${CMAKE_CXX_FLAGS}")

# The size is stated for one toolchain.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\." AND FERRULE_LLD_WORKS
   AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT CMAKE_CXX_FLAGS)
  add_test(NAME library/size COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/library/size_test.sh ${CMAKE_STRIP}
                                     $<TARGET_FILE:ferrule_library>)
endif()

if(FERRULE_FUZZ)
  add_subdirectory(fuzz)
endif()
