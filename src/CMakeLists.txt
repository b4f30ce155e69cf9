ferrule_part(core FAST USES dependency::fmt Threads::Threads)

ferrule_part(ir USES ferrule_core)

ferrule_part(ops USES ferrule_ir)

ferrule_part(formats EXCEPT open USES ferrule_ops dependency::protozero)

ferrule_part(formats/onnx USES ferrule_formats)

# Each importer is a part of its own above this line, and open.cpp may use them all.
get_directory_property(importers BUILDSYSTEM_TARGETS)
list(FILTER importers INCLUDE REGEX "^ferrule_formats")
ferrule_part(formats/open USES ${importers})

ferrule_part(runtime FAST USES ferrule_formats_open)
set_property(SOURCE runtime/model.cpp PROPERTY COMPILE_DEFINITIONS FERRULE_VERSION="${PROJECT_VERSION}")
