ferrule_part(core FAST USES dependency::fmt Threads::Threads)

ferrule_part(ir USES ferrule_core)

ferrule_part(ops USES ferrule_ir)

ferrule_part(formats USES ferrule_ops dependency::protozero)
