/* An STM32F405 on its internal 16 MHz clock, with USART1 on PA9 and PA10 at 115200 baud. */
#include "board.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CPACR REGISTER(0xE000ED88)
#define NVIC_ISER1 REGISTER(0xE000E104)
#define RCC_AHB1ENR REGISTER(0x40023830)
#define RCC_APB2ENR REGISTER(0x40023844)
#define GPIOA_MODER REGISTER(0x40020000)
#define GPIOA_AFRH REGISTER(0x40020024)
#define USART1_SR REGISTER(0x40011000)
#define USART1_DR REGISTER(0x40011004)
#define USART1_BRR REGISTER(0x40011008)
#define USART1_CR1 REGISTER(0x4001100C)

enum { CLOCK_HZ = 16000000, BAUD = 115200, USART1_IRQ = 37, BUFFER_SIZE = 1024 };
enum { SR_OVERRUN = 1 << 3, SR_RECEIVED = 1 << 5, SR_MAY_SEND = 1 << 7 };
enum { CR1_RECEIVE = 1 << 2, CR1_SEND = 1 << 3, CR1_INTERRUPT_ON_RECEIVE = 1 << 5, CR1_ENABLE = 1 << 13 };

static volatile uint8_t buffer[BUFFER_SIZE];
static volatile uint32_t bytes_received, bytes_read;

static void on_usart1(void)
{
    while (USART1_SR & (SR_RECEIVED | SR_OVERRUN)) {
        const uint8_t byte = (uint8_t)USART1_DR;
        if (bytes_received - bytes_read < BUFFER_SIZE) buffer[bytes_received++ % BUFFER_SIZE] = byte;
    }
}

uint8_t board_read(void)
{
    while (bytes_read == bytes_received) {
        /* With interrupts masked, a byte cannot slip in between the test and the sleep, yet still ends it. */
        __asm__ volatile("cpsid i" ::: "memory");
        if (bytes_read == bytes_received) __asm__ volatile("wfi");
        __asm__ volatile("cpsie i; isb" ::: "memory");
    }
    const uint8_t byte = buffer[bytes_read % BUFFER_SIZE];
    bytes_read++;
    return byte;
}

void board_write(const uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        while (!(USART1_SR & SR_MAY_SEND)) continue;
        USART1_DR = bytes[i];
    }
}

static void start_usart1(void)
{
    RCC_AHB1ENR |= 1u << 0; /* the clocks of port A and USART1 */
    RCC_APB2ENR |= 1u << 4;
    (void)RCC_APB2ENR;                    /* a peripheral needs two cycles after its clock starts */
    GPIOA_AFRH |= 7u << 4 | 7u << 8;      /* alternate function 7 on PA9 and PA10 */
    GPIOA_MODER |= 2u << 18 | 2u << 20;
    USART1_BRR = (CLOCK_HZ + BAUD / 2) / BAUD;
    USART1_CR1 = CR1_ENABLE | CR1_SEND | CR1_RECEIVE | CR1_INTERRUPT_ON_RECEIVE;
    NVIC_ISER1 = 1u << (USART1_IRQ - 32);
}

/* A fault sends nothing more, so the vehicle's own time-out takes over. */
static void halt(void)
{
    for (;;) __asm__ volatile("wfi");
}

extern uint32_t data_in_flash[], data_start[], data_end[], zeroed_start[], zeroed_end[];
int main(void);

void reset(void)
{
    CPACR |= 0xFu << 20; /* the FPU, before any code can use it */
    __asm__ volatile("dsb; isb" ::: "memory");
    for (ptrdiff_t i = 0; i < data_end - data_start; i++) data_start[i] = data_in_flash[i];
    for (ptrdiff_t i = 0; i < zeroed_end - zeroed_start; i++) zeroed_start[i] = 0;
    start_usart1();
    main();
    halt();
}

/* From exception 1 on: reset, NMI, hard fault, and the one interrupt that is enabled. */
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    reset, halt, halt, [15 + USART1_IRQ] = on_usart1,
};
