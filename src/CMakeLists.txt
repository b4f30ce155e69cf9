ferrule_part(core FAST USES dependency::fmt Threads::Threads)
set_property(SOURCE core/fmt.cpp PROPERTY COMPILE_OPTIONS -Os)

ferrule_part(ir USES ferrule_core)

ferrule_part(ops USES ferrule_ir)
# The reference code that real models spend time in, since no back end has kernels for it or for its types.
set_property(SOURCE ops/binary.cpp ops/fourier.cpp ops/nonzero.cpp ops/ordering.cpp ops/suppression.cpp
             PROPERTY COMPILE_OPTIONS -O2)

ferrule_part(formats EXCEPT open USES ferrule_ops dependency::protozero)

ferrule_part(formats/onnx IF FERRULE_ONNX USES ferrule_formats)

ferrule_part(formats/paddle IF FERRULE_PADDLE USES ferrule_formats dependency::json)

ferrule_part(formats/tensorflow IF FERRULE_TENSORFLOW USES ferrule_formats)

ferrule_part(formats/caffe IF FERRULE_CAFFE USES ferrule_formats)

# The tasks read a TFLite file's metadata through this, with or without the importer.
if(FERRULE_TFLITE OR FERRULE_TASKS)
  ferrule_part(formats/tflite/flat_table USES ferrule_core dependency::flatbuffers)
endif()

ferrule_part(formats/tflite IF FERRULE_TFLITE EXCEPT flat_table USES ferrule_formats ferrule_formats_tensorflow
                                                                     ferrule_formats_tflite_flat_table)
ferrule_tell(formats/tflite/flex.cpp FERRULE_TENSORFLOW)

ferrule_part(formats/open USES ferrule_formats ferrule_formats_onnx ferrule_formats_paddle ferrule_formats_tensorflow
                               ferrule_formats_caffe ferrule_formats_tflite)
ferrule_tell(formats/open.cpp FERRULE_ONNX FERRULE_TFLITE FERRULE_CAFFE FERRULE_TENSORFLOW FERRULE_PADDLE)

ferrule_part(rewrite USES ferrule_ops)

ferrule_part(formats/onnx_writer USES ferrule_formats ferrule_rewrite)

ferrule_part(plan FAST USES ferrule_ops)

# Highway builds these once for each instruction set. On x86 the least is SSSE3, which every 64-bit processor in use has.
ferrule_part(backends/cpu/simd USES ferrule_plan dependency::highway)
target_compile_options(ferrule_backends_cpu_simd PRIVATE -O2 -ftree-vectorize -fno-math-errno -ffp-contract=fast
  # GCC would put multiplications between a tile's runs, to work out where pointers that it already has will end.
  $<$<CXX_COMPILER_ID:GNU>:-fno-tree-scev-cprop>
  # These are hundreds of small functions that throw nothing, whose tables for unwinding would be a sixth of their size.
  -fno-asynchronous-unwind-tables $<$<CXX_COMPILER_ID:GNU>:-fno-dwarf2-cfi-asm>
  # The loops alone need aligning.
  "$<$<CXX_COMPILER_ID:GNU>:-fno-align-functions;-fno-align-jumps>")
target_compile_definitions(ferrule_backends_cpu_simd PRIVATE
  "HWY_DISABLED_TARGETS=((HWY_AVX3-1)|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(ferrule_backends_cpu_simd PRIVATE -mssse3)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Highway marks its NEON code so, and GCC inlines it only into code that is marked alike. No such instruction is used.
  target_compile_options(ferrule_backends_cpu_simd PRIVATE -march=armv8-a+crypto
    # GCC's early scheduling loads all of a tile's rows at once, which pushes its sums out of the registers.
    $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()

ferrule_part(backends/cpu FAST USES ferrule_backends_cpu_simd ferrule_rewrite dependency::xxhash)
# These only rewrite the graph, once.
file(GLOB rules CONFIGURE_DEPENDS backends/cpu/*_rules.cpp)
set_property(SOURCE ${rules} backends/cpu/chaining.cpp backends/cpu/fused.cpp backends/cpu/optimize.cpp
                    backends/cpu/backend.cpp backends/cpu/lookup.cpp backends/cpu/passes.cpp backends/cpu/shaping.cpp
                    backends/cpu/sequences.cpp PROPERTY COMPILE_OPTIONS -Os)

# What loads the CUDA plug-in. The plug-in itself is in cmake/cuda.cmake.
ferrule_part(backends/cuda/host USES ferrule_ops ${CMAKE_DL_LIBS})
target_compile_definitions(ferrule_backends_cuda_host PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")

ferrule_part(runtime EXCEPT convert USES ferrule_backends_cpu ferrule_backends_cuda_host ferrule_formats_open)
set_property(SOURCE runtime/model.cpp PROPERTY COMPILE_DEFINITIONS FERRULE_VERSION="${PROJECT_VERSION}")

ferrule_part(runtime/convert USES ferrule_runtime ferrule_formats_onnx_writer)

ferrule_part(backends/c USES ferrule_plan ferrule_rewrite)
include(backends/c/kernels/embed.cmake)
# These search for the least memory, and write out each weight.
set_property(SOURCE backends/c/memory.cpp backends/c/order.cpp backends/c/syntax.cpp backends/c/unit.cpp
             PROPERTY COMPILE_OPTIONS -O2)

ferrule_part(firmware USES ferrule_runtime ferrule_backends_c)

ferrule_part(verify USES ferrule_ir)

ferrule_part(formats/npy IF FERRULE_COMMAND USES ferrule_core dependency::zip)

ferrule_part(pictures IF FERRULE_COMMAND FAST USES ferrule_core dependency::jpeg dependency::stb)
set_property(SOURCE pictures/resample.cpp PROPERTY COMPILE_OPTIONS -ftree-vectorize -fno-math-errno)

ferrule_part(tasks IF FERRULE_TASKS USES ferrule_runtime ferrule_formats_npy ferrule_formats_tflite_flat_table
                                         ferrule_pictures dependency::yaml)
set_property(SOURCE tasks/segment.cpp tasks/text_boxes.cpp PROPERTY COMPILE_OPTIONS -O2)

ferrule_part(quantize IF FERRULE_COMMAND FAST USES ferrule_runtime_convert ferrule_formats_npy ferrule_pictures)
set_property(SOURCE quantize/samples.cpp PROPERTY COMPILE_OPTIONS -ftree-vectorize)

ferrule_part(serve IF FERRULE_SERVER USES ferrule_runtime dependency::httplib dependency::json)

ferrule_part(library SHARED USES ferrule_runtime)
ferrule_export_only(ferrule_library ${CMAKE_CURRENT_SOURCE_DIR}/library/exports.map)
ferrule_pack_relocations(ferrule_library)
set_target_properties(ferrule_library PROPERTIES OUTPUT_NAME ferrule EXPORT_NAME ferrule VERSION ${PROJECT_VERSION}
                                                 SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_include_directories(ferrule_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(ferrule_library INTERFACE cxx_std_20)
add_library(ferrule::ferrule ALIAS ferrule_library)

if(NOT FERRULE_COMMAND)
  return()
endif()
ferrule_part(cli/common USES ferrule_runtime dependency::cli11 dependency::json)

ferrule_part(cli PROGRAM USES ferrule_cli_common ferrule_firmware ferrule_quantize ferrule_tasks ferrule_verify)
ferrule_tell(cli/main.cpp FERRULE_TASKS FERRULE_SERVER)
if(NOT FERRULE_TASKS)
  set_property(SOURCE cli/predict.cpp PROPERTY HEADER_FILE_ONLY ON)
endif()
ferrule_program(ferrule_cli ferrule)
ferrule_embed_cxx_library(ferrule_cli)
set(FERRULE_PROGRAMS ferrule_cli PARENT_SCOPE)

if(FERRULE_SERVER)
  ferrule_part(cli/server PROGRAM USES ferrule_cli_common ferrule_serve)
  ferrule_program(ferrule_cli_server ferrule-serve)
  add_dependencies(ferrule_cli ferrule_cli_server)
  set(FERRULE_PROGRAMS ferrule_cli ferrule_cli_server PARENT_SCOPE)
endif()
