"""Instructions per row of exported C on an emulated Cortex-M0, beside a plain int8 loop.

python benchmarks/cortex_m0.py

Needs arm-none-eabi-gcc, and `pip install unicorn`. The counts do not depend on the host.
"""

import statistics
import subprocess
import tempfile
from pathlib import Path

import unicorn
from hardware_cost import EIGHT_BITS
from unicorn import arm_const

import neurosim
from timing import print_row

FLASH, RAM, REGION_BYTES = 0x10000, 0x20000000, 0x10000
RETURN_ADDRESS = FLASH + REGION_BYTES - 4
ROW_STRIDE = 6  # every sixth row of `digits` runs
COMPILER = "arm-none-eabi-gcc -std=c99 -Os -mcpu=cortex-m0 -mthumb -ffreestanding -nostdlib"

EXPORT_CALLER = """
#include "network.c"
uint32_t classify(const network_sensor *sensor, network_state *state)
{
    network_run(state, sensor);
    return network_class(state);
}
"""

# No branch in its inner loops depends on a weight, so it reads arbitrary bytes as its parameters.
PLAIN_LOOP = """
#include <stdint.h>
typedef struct { int32_t b1[32], b2[10]; int8_t w1[32][64], w2[10][32]; } parameters;
uint32_t classify(const int8_t *x, const parameters *p)
{
    int8_t hidden[32];
    int32_t best_sum = INT32_MIN;
    uint32_t best = 0;
    for (int i = 0; i < 32; i++) {
        int32_t sum = p->b1[i];
        for (int j = 0; j < 64; j++) sum += p->w1[i][j] * x[j];
        sum >>= 5;
        hidden[i] = sum < 0 ? 0 : sum > 127 ? 127 : sum;
    }
    for (int i = 0; i < 10; i++) {
        int32_t sum = p->b2[i];
        for (int j = 0; j < 32; j++) sum += p->w2[i][j] * hidden[j];
        if (sum > best_sum) best_sum = sum, best = i;
    }
    return best;
}
"""


def compile_image(directory, source):
    """Returns the flash image, and the address of `classify`."""
    (directory / "caller.c").write_text(source)
    link = f"-Wl,--entry=classify,-Ttext={FLASH:#x} -o image.elf caller.c -lgcc"
    for command in (f"{COMPILER} {link}", "arm-none-eabi-objcopy -O binary image.elf image.bin"):
        subprocess.run(command.split(), cwd=directory, check=True)
    entry = int.from_bytes((directory / "image.elf").read_bytes()[24:28], "little")  # e_entry
    return (directory / "image.bin").read_bytes(), entry


def run_rows(image, entry, rows):
    """Returns the class of each row, and the instructions that each took."""
    core = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    core.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M0)
    core.mem_map(FLASH, REGION_BYTES)
    core.mem_map(RAM, REGION_BYTES)
    core.mem_write(FLASH, image)
    classes, counts, block_lengths = [], [], {}

    def count_block(_core, address, size, _data):
        if (address, size) not in block_lengths:
            offset, length = address - FLASH, 0
            while offset < address - FLASH + size:
                offset += 4 if image[offset + 1] >= 0xE8 else 2  # the prefix of 32-bit encodings
                length += 1
            block_lengths[address, size] = length
        counts[-1] += block_lengths[address, size]

    core.hook_add(unicorn.UC_HOOK_BLOCK, count_block, begin=FLASH, end=FLASH + len(image))
    for row in rows:
        counts.append(0)
        core.mem_write(RAM, row)
        core.reg_write(arm_const.UC_ARM_REG_R0, RAM)
        core.reg_write(arm_const.UC_ARM_REG_R1, RAM + 0x1000)
        core.reg_write(arm_const.UC_ARM_REG_SP, RAM + REGION_BYTES)
        core.reg_write(arm_const.UC_ARM_REG_LR, RETURN_ADDRESS | 1)
        core.emu_start(entry, RETURN_ADDRESS)
        classes.append(core.reg_read(arm_const.UC_ARM_REG_R0))
    return classes, counts


def read_vector_rows(path):
    lines = path.read_text().splitlines()[::ROW_STRIDE]
    return [bytes(int(word, 16) for word in line.split()) for line in lines]


def iterate_models():
    options = {"hidden": 32, "transfer": "relu", "epochs": 20}
    yield (
        "8 bits, trained on `fixed`",
        neurosim.train("digits", backend=EIGHT_BITS, **options).model,
    )
    model = neurosim.train("digits", backend=EIGHT_BITS, scale="robust", **options).model
    yield "The same, with signed inputs (`--scale robust`)", model
    model = neurosim.train("digits", **options).model
    for weight_bits, activation_bits in ((8, 8), (4, 8), (2, 8), ("ternary", 8), (1, 8), (1, 1)):
        bits = {"weight_bits": weight_bits, "activation_bits": activation_bits}
        title = f"`quantize`, weights {weight_bits}, activations {activation_bits}"
        yield title, neurosim.quantize(model, "digits", epochs=2, rate=0.01, **bits).model


def print_counts(title, counts, flash):
    """The last count is that of the row without zeros."""
    *data_counts, dense_count = counts
    figures = round(statistics.mean(data_counts)), max(data_counts), dense_count
    print_row(title, *(f"{figure:,}" for figure in figures), flash)


def main():
    print_row("64-32-10", "Mean instructions", "Maximum", "No pixel is 0", "Flash")
    print_row("---", *["---:"] * 4)
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        options = {"data": "digits", "sensor": "u5/0", "output": "class"}
        for title, model in iterate_models():
            neurosim.export(model, to="c", out=directory, **options)
            rows = [*read_vector_rows(directory / "sensor.hex"), bytes([8] * 64)]
            image, entry = compile_image(directory, EXPORT_CALLER)
            classes, counts = run_rows(image, entry, rows)
            if classes[:-1] != [row[0] for row in read_vector_rows(directory / "class.hex")]:
                raise SystemExit(f"{title}: the emulated classes differ from the simulator's")
            print_counts(title, counts, f"{len(image):,}")
        _, counts = run_rows(*compile_image(directory, PLAIN_LOOP), rows)
        print_counts("A plain int8 loop", counts, "")


if __name__ == "__main__":
    main()
