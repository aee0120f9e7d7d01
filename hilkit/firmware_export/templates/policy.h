/* The policy "$name", written by hilkit $version. C99 and float32, with no library, heap or global state.
 *
 *     ${prefix}_state state;
 *     float observation[${PREFIX}_OBSERVATIONS], action[${PREFIX}_ACTIONS] = ${PREFIX}_HOVER_ACTION;
 *
 *     at boot:          refuse to fly unless ${prefix}_self_test() == 0
 *     at hand-over:     ${prefix}_init(&state), and set action to ${PREFIX}_HOVER_ACTION
 *     every period:     ${prefix}_observe(&estimate, &target, observation);
 *                       ${prefix}_step(&state, observation, action, action);
 *
 * The world frame is north-east-down and the body frame forward-right-down.
 */
#ifndef HILKIT_${PREFIX}_H
#define HILKIT_${PREFIX}_H

#ifdef __cplusplus
extern "C" {
#endif

#define ${PREFIX}_PERIOD $period /* s between steps */
#define ${PREFIX}_OBSERVATIONS 12
#define ${PREFIX}_ACTIONS 4
#define ${PREFIX}_STATES $states
#define ${PREFIX}_HOVER_ACTION {$hover_action} /* the last action of a flight's first step */

/* What the policy remembers between steps. C has no empty arrays, so there is room for at least one value. */
typedef struct {
    float values[$state_room];
} ${prefix}_state;

/* An autopilot's estimate. */
typedef struct {
    float position[3]; /* m, north-east-down */
    float velocity[3]; /* m/s, north-east-down */
    float attitude[4]; /* the unit quaternion from body to world in MAVLink's order: w, x, y, z */
    float rates[3];    /* rad/s about the body axes */
} ${prefix}_estimate;

/* Where to hover. */
typedef struct {
    float position[3]; /* m, north-east-down */
    float heading;     /* rad, clockwise from north */
} ${prefix}_target;

void ${prefix}_init(${prefix}_state *state);

/* Builds the observation, each part clipped to its limit as in the simulator:
 *     u, v, w      velocity in the body frame, m/s
 *     x, y, z      position minus target in the body frame, m
 *     p, q, r      body rates, rad/s
 *     qx, qy, qz   the attitude quaternion's vector part, relative to the target's heading
 */
void ${prefix}_observe(
    const ${prefix}_estimate *estimate, const ${prefix}_target *target, float observation[${PREFIX}_OBSERVATIONS]);

/* One control step. last_action is the command sent on the step before, and may be the same array as action.
 * The action is aileron, elevator, rudder and collective, each from -1 to 1. Positive values roll right, pitch
 * the nose DOWN, yaw right and lift.
 *
 * Returns 0. If an input or a result is NaN or infinite it returns 1 and changes neither state nor action:
 * give control back.
 */
int ${prefix}_step(
    ${prefix}_state *state, const float observation[${PREFIX}_OBSERVATIONS],
    const float last_action[${PREFIX}_ACTIONS], float action[${PREFIX}_ACTIONS]);

/* Steps through stored examples. Returns 0 if all match what the policy file gave, or else how many do not. */
int ${prefix}_self_test(void);

#ifdef __cplusplus
}
#endif

#endif
