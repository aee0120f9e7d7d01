"""The flight loop with its clock, guard and on-board learner."""
