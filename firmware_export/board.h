/* All that the firmware needs of a board. To port it, write these again. */
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>
#include <stdint.h>

/* Sleeps until a byte has arrived. */
uint8_t board_read(void);

void board_write(const uint8_t *bytes, size_t count);

#endif
