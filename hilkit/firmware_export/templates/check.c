/* Runs the self-test, then answers each line of inputs and state with the action and the next state. */
#include <stdio.h>

#include "$header"

static int read_numbers(float *numbers, int count)
{
    for (int i = 0; i < count; i++) {
        if (scanf("%f", &numbers[i]) != 1) return 0;
    }
    return 1;
}

int main(void)
{
    ${prefix}_state state;
    float inputs[16], action[4];
    if (${prefix}_self_test() != 0) return fputs("its self-test failed\n", stderr), 1;
    while (read_numbers(inputs, 16) && read_numbers(state.values, ${PREFIX}_STATES)) {
        if (${prefix}_step(&state, inputs, &inputs[12], action) != 0) return fputs("a step failed\n", stderr), 1;
        for (int i = 0; i < 4 + ${PREFIX}_STATES; i++) printf("%.9g ", (double)(i < 4 ? action[i] : state.values[i - 4]));
        putchar('\n');
        fflush(stdout);
    }
    return 0;
}
