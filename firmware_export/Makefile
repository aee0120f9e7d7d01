# The reference firmware for an STM32F405. `make` builds it; `make fly` also flies it in QEMU.

POLICY ?= robust
WIND ?= 3,-2
DURATION ?= 60
SEED ?= 1
# More options for `hilkit sim`, such as --latency 100 or --json.
SIM_OPTIONS ?=
BUILD ?= build
PYTHON ?= $(firstword $(wildcard ../.venv/bin/python) python3)
# Recipes read these from the environment, where no character in a file's name is special.
export POLICY PYTHON

CROSS = arm-none-eabi-
CFLAGS = -std=c99 -Wall -Wextra -Werror -pedantic -Os -g -ffunction-sections -fdata-sections \
	-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 \
	-DMAVLINK_COMM_NUM_BUFFERS=1 -I$(BUILD) -isystem $(BUILD)/mavlink
LDFLAGS = -T stm32f405.ld -nostartfiles --specs=nano.specs -Wl,--gc-sections

.PHONY: firmware fly clean

# The policy is exported every time, since make cannot see that POLICY has changed.
firmware: $(BUILD)/mavlink/common/mavlink.h
	@"$$PYTHON" -m hilkit export --format c -o $(BUILD)/policy.c -- "$$POLICY" >&2
	@$(CROSS)gcc $(CFLAGS) $(LDFLAGS) main.c board.c $(BUILD)/policy.c -lm -o $(BUILD)/firmware.elf
	@$(CROSS)size $(BUILD)/firmware.elf >&2

$(BUILD)/mavlink/common/mavlink.h:
	@"$$PYTHON" -m pymavlink.tools.mavgen --lang C --wire-protocol 2.0 --no-validate --output $(BUILD)/mavlink \
		"$$("$$PYTHON" -c 'import pymavlink; print(pymavlink.__path__[0])')/dialects/v20/common.xml" >/dev/null

fly: firmware
	@sh fly.sh $(BUILD)/firmware.elf --wind $(WIND) --duration $(DURATION) --seed $(SEED) --speed max $(SIM_OPTIONS)

clean:
	rm -rf build
