# ferrule_part(FOLDER [IF option] [FAST] [PROGRAM|SHARED] [EXCEPT name] [USES target...]) builds the files of src/FOLDER
# as the target ferrule_FOLDER, with any slash made an underscore. A static part is built only for a target that uses it.
#
#   IF      If the option is off the target is empty, and its dependencies are not looked for.
#   FAST    Optimises for speed instead of size.
#   EXCEPT  Leaves out NAME.h and NAME.cpp, to be the part FOLDER/NAME.
#   USES    A part may include only the parts that it uses, directly or not, so folders depend one way.
function(ferrule_part folder)
  cmake_parse_arguments(PART "FAST;PROGRAM;SHARED" "IF;EXCEPT" "USES" ${ARGN})
  string(REPLACE / _ target ferrule_${folder})
  set(path ${PROJECT_SOURCE_DIR}/src/${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${path}/*.cpp ${path}.cpp)
  file(GLOB headers ${path}/*.h ${path}.h)
  list(REMOVE_ITEM sources ${path}/${PART_EXCEPT}.cpp)
  list(REMOVE_ITEM headers ${path}/${PART_EXCEPT}.h)
  ferrule_offer_headers(${target} "${headers}" ${PART_USES})
  if(PART_IF AND NOT ${PART_IF})
    add_library(${target} INTERFACE)
    return()
  endif()
  ferrule_check_includes(${target} ${sources} ${headers})

  set(scope PRIVATE)
  if(PART_PROGRAM)
    add_executable(${target} ${sources})
  elseif(PART_SHARED)
    add_library(${target} SHARED ${sources})
  else()
    add_library(${target} STATIC EXCLUDE_FROM_ALL ${sources})
    set(scope PUBLIC)
  endif()
  ferrule_find(${PART_USES})
  target_link_libraries(${target} ${scope} ${PART_USES})
  target_include_directories(${target} ${scope} ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers -ffunction-sections)
  if(PART_FAST)
    target_compile_options(${target} PRIVATE -O2)
  endif()
endfunction()

# Records the headers that a part and its users may include: its own, and those of the parts that it uses.
function(ferrule_offer_headers target headers)
  foreach(used IN LISTS ARGN)
    get_property(theirs GLOBAL PROPERTY ${used}_HEADERS)
    list(APPEND headers ${theirs})
  endforeach()
  list(REMOVE_DUPLICATES headers)
  set_property(GLOBAL PROPERTY ${target}_HEADERS ${headers})
endfunction()

# Fails if one of the files includes a header under src/ that was not offered to the part.
function(ferrule_check_includes target)
  get_property(offered GLOBAL PROPERTY ${target}_HEADERS)
  foreach(file IN LISTS ARGN)
    file(STRINGS ${file} lines REGEX "^#include \".*\\.h\"")
    foreach(line IN LISTS lines)
      string(REGEX REPLACE "^#include \"([^\"]+)\".*" ${PROJECT_SOURCE_DIR}/src/\\1 header "${line}")
      if(EXISTS ${header} AND NOT header IN_LIST offered)
        message(FATAL_ERROR "${file} has ${line}, but ${target} does not use that part")
      endif()
    endforeach()
  endforeach()
endfunction()

# ferrule_tell(SOURCE OPTION...) defines each option as 1 or 0 in that one file, so no other is compiled differently.
function(ferrule_tell source)
  foreach(option IN LISTS ARGN)
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS ${option}=$<BOOL:${${option}}>)
  endforeach()
endfunction()
