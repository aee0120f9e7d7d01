/* Hosts an exported policy: reads a helicopter's state over MAVLink, and answers with its controls.
 *
 * It commands only a vehicle that shows that it is hilkit's simulator, and it keeps time by that vehicle's
 * stamps, so that it also flies in lockstep.
 */
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include <common/mavlink.h>

#include "board.h"
#include "policy.h"

enum { SYSTEM = 1, COMPONENT = MAV_COMP_ID_ONBOARD_COMPUTER };
enum { PERIOD_MS = 100, LONGEST_GAP_MS = 500 };

typedef enum { WAITING, FLYING, RELEASED } phase;

typedef struct {
    bool sound;      /* the policy passed its self-test */
    uint8_t vehicle; /* the simulator's system id, or 0 until it has shown itself */
    phase phase;
    uint32_t position_stamp, step_stamp, due; /* ms on the vehicle's clock */
    policy_estimate estimate;
    policy_target target;
    policy_state state;
    float action[POLICY_ACTIONS];
} flight;

static void send(const mavlink_message_t *message)
{
    uint8_t bytes[MAVLINK_MAX_PACKET_LEN];
    board_write(bytes, mavlink_msg_to_send_buffer(bytes, message));
}

static void send_heartbeat(const flight *now)
{
    const bool failed = !now->sound || now->phase == RELEASED;
    const uint8_t status = failed ? MAV_STATE_CRITICAL : now->phase == FLYING ? MAV_STATE_ACTIVE : MAV_STATE_STANDBY;
    mavlink_message_t message;
    mavlink_msg_heartbeat_pack(
        SYSTEM, COMPONENT, &message, MAV_TYPE_ONBOARD_CONTROLLER, MAV_AUTOPILOT_INVALID, 0, 0, status);
    send(&message);
}

static void send_action(const flight *now)
{
    /* MAVLink's pitch is positive nose up, and its thrust runs from 0 to 1. */
    const float *action = now->action;
    const float controls[8] = {action[0], -action[1], action[2], (action[3] + 1.0f) / 2.0f};
    mavlink_message_t message;
    mavlink_msg_set_actuator_control_target_pack(
        SYSTEM, COMPONENT, &message, 1000ull * now->step_stamp, 0, now->vehicle, 0, controls);
    send(&message);
}

/* Holds the position and heading of this moment. */
static void take_over(flight *now, uint32_t stamp)
{
    const float *q = now->estimate.attitude, hover[POLICY_ACTIONS] = POLICY_HOVER_ACTION;
    memcpy(now->target.position, now->estimate.position, sizeof now->target.position);
    now->target.heading = atan2f(2.0f * (q[0] * q[3] + q[1] * q[2]), 1.0f - 2.0f * (q[2] * q[2] + q[3] * q[3]));
    memcpy(now->action, hover, sizeof hover);
    policy_init(&now->state);
    now->phase = FLYING;
    now->due = stamp;
}

static void on_state(flight *now, uint32_t stamp)
{
    if (now->phase == WAITING) take_over(now, stamp);
    const int32_t lateness = (int32_t)(stamp - now->due);
    if (lateness >= 0) {
        float observation[POLICY_OBSERVATIONS];
        policy_observe(&now->estimate, &now->target, observation);
        if (lateness > LONGEST_GAP_MS || policy_step(&now->state, observation, now->action, now->action) != 0) {
            now->phase = RELEASED;
            return;
        }
        now->step_stamp = stamp;
        now->due += (uint32_t)(lateness / PERIOD_MS + 1) * PERIOD_MS;
    }
    /* In lockstep a state comes again when its answer was lost. It must not step the policy twice. */
    if (stamp == now->step_stamp) send_action(now);
}

static void on_message(flight *now, const mavlink_message_t *message)
{
    if (message->msgid == MAVLINK_MSG_ID_NAMED_VALUE_INT && !now->vehicle) {
        mavlink_named_value_int_t marker;
        mavlink_msg_named_value_int_decode(message, &marker);
        if (strncmp(marker.name, "HILKIT", sizeof marker.name) == 0) now->vehicle = message->sysid;
    }
    if (!now->vehicle || message->sysid != now->vehicle) return;

    policy_estimate *estimate = &now->estimate;
    if (message->msgid == MAVLINK_MSG_ID_HEARTBEAT) {
        send_heartbeat(now);
    } else if (message->msgid == MAVLINK_MSG_ID_LOCAL_POSITION_NED) {
        mavlink_local_position_ned_t local;
        mavlink_msg_local_position_ned_decode(message, &local);
        memcpy(estimate->position, (float[]){local.x, local.y, local.z}, sizeof estimate->position);
        memcpy(estimate->velocity, (float[]){local.vx, local.vy, local.vz}, sizeof estimate->velocity);
        now->position_stamp = local.time_boot_ms;
    } else if (message->msgid == MAVLINK_MSG_ID_ATTITUDE_QUATERNION) {
        mavlink_attitude_quaternion_t body;
        mavlink_msg_attitude_quaternion_decode(message, &body);
        memcpy(estimate->attitude, (float[]){body.q1, body.q2, body.q3, body.q4}, sizeof estimate->attitude);
        memcpy(estimate->rates, (float[]){body.rollspeed, body.pitchspeed, body.yawspeed}, sizeof estimate->rates);
        const bool whole = body.time_boot_ms == now->position_stamp && body.time_boot_ms != 0;
        if (whole && now->sound && now->phase != RELEASED) on_state(now, body.time_boot_ms);
    }
}

int main(void)
{
    flight now = {.sound = policy_self_test() == 0, .phase = WAITING};
    for (;;) {
        mavlink_message_t message;
        mavlink_status_t status;
        if (mavlink_parse_char(MAVLINK_COMM_0, board_read(), &message, &status)) on_message(&now, &message);
    }
}
