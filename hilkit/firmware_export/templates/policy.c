/* The policy "$name", written by hilkit $version. The header says how to use it. */
#include "$header"

#include <stdint.h>

/* Unrolling keeps a layer's sums in vector registers. It would only cost flash on a microcontroller. */
#if defined(__GNUC__) && (__GNUC__ >= 8) && (defined(__SSE2__) || defined(__ARM_NEON))
#define UNROLLED _Pragma("GCC unroll 8")
#else
#define UNROLLED
#endif

enum { U, V, W, X, Y, Z, P, Q, R, QX, QY, QZ };
enum { AILERON, ELEVATOR, RUDDER, COLLECTIVE };

/* NaN stays NaN in all of these. */
static inline float within(float x, float limit)
{
    x = x > limit ? limit : x;
    return x < -limit ? -limit : x;
}

$functions/* By the bits, since -ffast-math, which firmware is often built with, lets a compiler assume away NaN. */
static int all_finite(const float *numbers, int count)
{
    int finite = 1;
    for (int i = 0; i < count; i++) {
        const union { float number; uint32_t bits; } each = {numbers[i]};
        finite &= (each.bits & 0x7F800000u) != 0x7F800000u;
    }
    return finite;
}

${tables}void ${prefix}_init(${prefix}_state *state)
{
    for (int i = 0; i < $state_room; i++) state->values[i] = 0.0f;
}

int ${prefix}_step(
    ${prefix}_state *state, const float observation[${PREFIX}_OBSERVATIONS],
    const float last_action[${PREFIX}_ACTIONS], float action[${PREFIX}_ACTIONS])
{
$values    float result[${PREFIX}_ACTIONS + ${PREFIX}_STATES]; /* the action, then the next state */
    if (!all_finite(observation, ${PREFIX}_OBSERVATIONS) || !all_finite(last_action, ${PREFIX}_ACTIONS)) return 1;
$statements
    if (!all_finite(result, ${PREFIX}_ACTIONS + ${PREFIX}_STATES)) return 1;

    for (int i = 0; i < ${PREFIX}_ACTIONS; i++) action[i] = within(result[i], 1.0f);
    for (int i = 0; i < ${PREFIX}_STATES; i++) state->values[i] = result[${PREFIX}_ACTIONS + i];
    return 0;
}

/* Rotates a world vector into the body frame. */
static void to_body(const float attitude[4], const float world[3], float body[3])
{
    const float w = attitude[0], x = attitude[1], y = attitude[2], z = attitude[3];
    const float a = 2.0f * (world[1] * z - world[2] * y);
    const float b = 2.0f * (world[2] * x - world[0] * z);
    const float c = 2.0f * (world[0] * y - world[1] * x);
    body[0] = world[0] + w * a + b * z - c * y;
    body[1] = world[1] + w * b + c * x - a * z;
    body[2] = world[2] + w * c + a * y - b * x;
}

/* The sine and cosine of half a heading, up to a shared sign. A C library's own take about 4 kB of flash. */
static void half_angle(float heading, float *sine, float *cosine)
{
    const float turns = heading * 0.15915494f;
    const long whole = turns > -1e6f && turns < 1e6f ? (long)(turns + (turns < 0.0f ? -0.5f : 0.5f)) : 0;
    const float x = 0.25f * (heading - (float)whole * 6.2831853f), xx = x * x; /* within an eighth of a turn */
    const float s = x * (1.0f - xx / 6.0f * (1.0f - xx / 20.0f * (1.0f - xx / 42.0f * (1.0f - xx / 72.0f))));
    const float c = 1.0f - xx / 2.0f * (1.0f - xx / 12.0f * (1.0f - xx / 30.0f * (1.0f - xx / 56.0f)));
    *sine = 2.0f * s * c;
    *cosine = 1.0f - 2.0f * s * s;
}

static const float limits[${PREFIX}_OBSERVATIONS] = {
$limits
};

void ${prefix}_observe(
    const ${prefix}_estimate *estimate, const ${prefix}_target *target, float observation[${PREFIX}_OBSERVATIONS])
{
    const float *q = estimate->attitude;
    float offset[3], sine, cosine;
    for (int i = 0; i < 3; i++) {
        offset[i] = estimate->position[i] - target->position[i];
        observation[P + i] = estimate->rates[i];
    }
    to_body(q, estimate->velocity, &observation[U]);
    to_body(q, offset, &observation[X]);

    /* Turn the attitude back by the target's heading, and take the form whose scalar part is positive. */
    half_angle(target->heading, &sine, &cosine);
    const float sign = cosine * q[0] + sine * q[3] < 0.0f ? -1.0f : 1.0f;
    observation[QX] = sign * (cosine * q[1] + sine * q[2]);
    observation[QY] = sign * (cosine * q[2] - sine * q[1]);
    observation[QZ] = sign * (cosine * q[3] - sine * q[0]);

    /* Clipping would hide an infinite estimate from the step, which must refuse it. */
    if (!all_finite(observation, ${PREFIX}_OBSERVATIONS)) return;
    for (int i = 0; i < ${PREFIX}_OBSERVATIONS; i++) observation[i] = within(observation[i], limits[i]);
}

/* Each row: observation, last action, state; the expected action and next state; the tolerance. */
enum {
    LAST_ACTION = ${PREFIX}_OBSERVATIONS,
    FIRST_STATE = LAST_ACTION + ${PREFIX}_ACTIONS,
    GIVEN = FIRST_STATE + ${PREFIX}_STATES,
    EXPECTED = ${PREFIX}_ACTIONS + ${PREFIX}_STATES
};
static const float examples[][GIVEN + EXPECTED + 1] = {
$examples
};

int ${prefix}_self_test(void)
{
    int failures = 0;
    for (unsigned n = 0; n < sizeof examples / sizeof examples[0]; n++) {
        const float *example = examples[n], tolerance = example[GIVEN + EXPECTED];
        float action[${PREFIX}_ACTIONS];
        ${prefix}_state state;
        ${prefix}_init(&state);
        for (int i = 0; i < ${PREFIX}_STATES; i++) state.values[i] = example[FIRST_STATE + i];
        int failed = ${prefix}_step(&state, example, &example[LAST_ACTION], action);
        for (int i = 0; i < EXPECTED && !failed; i++) {
            const float result = i < ${PREFIX}_ACTIONS ? action[i] : state.values[i - ${PREFIX}_ACTIONS];
            failed = result > example[GIVEN + i] + tolerance || result < example[GIVEN + i] - tolerance;
        }
        failures += failed;
    }
    return failures;
}
