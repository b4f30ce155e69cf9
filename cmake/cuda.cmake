# The CUDA plug-in, libferrule_cuda.so. It needs only NVIDIA's headers, since it loads the libraries when it runs.
set(hints ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} /usr/local/cuda)
find_path(FERRULE_CUDA_INCLUDE cublasLt.h HINTS ${hints} PATH_SUFFIXES include)
find_path(FERRULE_CUDNN_INCLUDE cudnn.h HINTS ${hints} PATH_SUFFIXES include)
if(NOT FERRULE_CUDA_INCLUDE OR NOT FERRULE_CUDNN_INCLUDE)
  message(WARNING "The CUDA plug-in is left out, since it needs the headers of the CUDA toolkit and of cuDNN. Name "
                  "their folders with -DFERRULE_CUDA_INCLUDE= and -DFERRULE_CUDNN_INCLUDE=.")
  return()
endif()
add_library(dependency::cuda INTERFACE IMPORTED GLOBAL)
target_include_directories(dependency::cuda INTERFACE ${FERRULE_CUDA_INCLUDE} ${FERRULE_CUDNN_INCLUDE})

set(folder ${PROJECT_SOURCE_DIR}/src/backends/cuda)
ferrule_part(backends/cuda SHARED USES ferrule_backends_cuda_host ferrule_plan ferrule_rewrite dependency::cuda
                                       dependency::xxhash)
ferrule_export_only(ferrule_backends_cuda ${folder}/exports.map)
set_target_properties(ferrule_backends_cuda PROPERTIES OUTPUT_NAME ferrule_cuda)
set_property(SOURCE ${folder}/backend.cpp PROPERTY COMPILE_DEFINITIONS FERRULE_VERSION="${PROJECT_VERSION}")
set_property(SOURCE ${folder}/resources.cpp PROPERTY COMPILE_OPTIONS -O2 -ftree-vectorize -fno-trapping-math)

# What every generated kernel builds on, as a string literal.
set(literal "")
foreach(name machine numbers threads attention)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/kernels/${name}.cuh)
  file(READ ${folder}/kernels/${name}.cuh text)
  string(APPEND literal "R\"kernel(${text})kernel\"\n")
endforeach()
file(CONFIGURE OUTPUT embedded/cuda_kernels.inc CONTENT "@literal@" @ONLY)
target_include_directories(ferrule_backends_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)

# The engine looks for it beside itself.
foreach(place src python/ferrule)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${place})
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/libferrule_cuda.so ${PROJECT_BINARY_DIR}/${place}/libferrule_cuda.so SYMBOLIC)
endforeach()
install(TARGETS ferrule_backends_cuda)
if(SKBUILD)
  install(TARGETS ferrule_backends_cuda DESTINATION ferrule COMPONENT wheel)
  install(TARGETS ferrule_backends_cuda DESTINATION ${SKBUILD_DATA_DIR}/lib COMPONENT wheel)  # For the command.
endif()
