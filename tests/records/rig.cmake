# The linker options for a program that has rig.c.
set(rig_options flowring_put flowring_put_begin flowring_put_write flowring_put_end flowring_put_flush
                flowring_set_common_attributes processor_report)
list(TRANSFORM rig_options PREPEND LINKER:--wrap=)
