MEMORY
{
    FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 1024K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 128K
}

ENTRY(reset)

SECTIONS
{
    .text : {
        LONG(ORIGIN(RAM) + LENGTH(RAM)) /* the vector table begins with the stack pointer */
        KEEP(*(.vectors))
        *(.text* .rodata*)
        . = ALIGN(4);
    } > FLASH
    .data : {
        data_start = .;
        *(.data*)
        . = ALIGN(4);
        data_end = .;
    } > RAM AT > FLASH
    data_in_flash = LOADADDR(.data);
    .bss : {
        zeroed_start = .;
        *(.bss* COMMON)
        . = ALIGN(4);
        zeroed_end = .;
    } > RAM
    /DISCARD/ : { *(.ARM.exidx*) }
}
