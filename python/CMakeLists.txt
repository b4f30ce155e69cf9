# The package is laid out in the build folder too, so that PYTHONPATH=build/dev/python finds it.
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.10 COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT SKBUILD AND NOT (Python_FOUND AND nanobind_ROOT))
  message(WARNING "The Python package is left out, since it needs a Python with nanobind and NumPy. Name one with "
                  "`cmake --preset dev -DPython_EXECUTABLE=VENV/bin/python`.")
  return()
endif()
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_ferrule NB_STATIC NB_DOMAIN ferrule NB_SUPPRESS_WARNINGS NOSTRIP ${bindings})
target_link_libraries(_ferrule PRIVATE ferrule_firmware ferrule_quantize ferrule_tasks Python::NumPy)
target_compile_options(_ferrule PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
ferrule_export_only(_ferrule ${CMAKE_CURRENT_SOURCE_DIR}/bindings/exports.map)

set(package ${CMAKE_CURRENT_BINARY_DIR}/ferrule)
set_target_properties(_ferrule PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ferrule ferrule/*)
list(REMOVE_ITEM sources __pycache__)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ferrule/${source} ${package}/${source} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS _ferrule DESTINATION ferrule COMPONENT wheel)
  install(TARGETS ${FERRULE_PROGRAMS} DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endif()
