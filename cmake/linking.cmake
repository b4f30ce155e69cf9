# How programs and shared libraries are linked. What the toolchain lacks is left out, which costs only size.
include(CheckLinkerFlag)
include(CheckSymbolExists)

# LLD is quick, and folds identical functions. Debian keeps the name ld.lld for an old release, so a folder is given.
find_program(FERRULE_LLD NAMES ld.lld-19 ld.lld DOC "The LLD to link with, or OFF for the compiler's own linker")
if(FERRULE_LLD)
  file(REAL_PATH ${FERRULE_LLD} lld)
  cmake_path(GET lld PARENT_PATH lld_folder)
  check_linker_flag(CXX "-B${lld_folder};-fuse-ld=lld" FERRULE_LLD_WORKS)
  if(FERRULE_LLD_WORKS)
    add_link_options(-B${lld_folder} -fuse-ld=lld)
    set(fold_functions LINKER:--icf=all,-O2)
  endif()
endif()

# ferrule_export_only(TARGET SCRIPT) hides all of a shared library but what the linker script names, and drops the code
# that this leaves unused or repeated. Functions may then share an address, so no code compares pointers to them.
function(ferrule_export_only target script)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:--gc-sections ${fold_functions})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# ferrule_pack_relocations(TARGET) stores relocations as a bitmap, if the C library can load that (glibc 2.36).
function(ferrule_pack_relocations target)
  check_symbol_exists(DT_RELR elf.h FERRULE_LIBC_HAS_RELR)
  if(FERRULE_LIBC_HAS_RELR)
    target_link_options(${target} PRIVATE LINKER:-z,pack-relative-relocs)  # Older linkers warn and go on.
  endif()
endfunction()

# ferrule_program(TARGET NAME) links a program with no needless code or relocations, and puts it at the top of the
# build folder.
function(ferrule_program target name)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_options(${target} PRIVATE LINKER:--gc-sections ${fold_functions})
  ferrule_pack_relocations(${target})
endfunction()

# ferrule_embed_cxx_library(TARGET) spares a program the binding of that library's symbols, which takes as long as
# starting a process. Sanitizers and the CUDA plug-in need the shared one, as does any other C++ library.
function(ferrule_embed_cxx_library target)
  check_linker_flag(CXX -static-libstdc++ FERRULE_HAS_STATIC_LIBSTDCXX)
  if(FERRULE_HAS_STATIC_LIBSTDCXX AND NOT FERRULE_CUDA AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    target_link_options(${target} PRIVATE -static-libstdc++)
  endif()
endfunction()
