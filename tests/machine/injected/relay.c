/* A library that only passes a call on. Copied under a name such as libcublas.so.13, it puts that name on the stack. */
#include "relay.h"

void relay(void *argument) {
    const struct Step *step = argument;
    step->function(step->argument);
}
