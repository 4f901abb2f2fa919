/* Which of the modules that the driver has loaded a kernel is from. Called with the tracer's lock held. */
#pragma once
#include <cupti_activity.h>

void note_module(const CUpti_ModuleResourceData *loaded);
/* Follows a call of the driver that has succeeded. */
void note_module_call(const char *function, void *const *parameters);
/* A hash of the module; "" for a framework's kernel, and "?" if it is unknown. At a function's first launch, this logs
 * the kernel and saves the module under CUDA_EVIDENCE_MODULES. Unless `is_loaded`, it gives null instead. */
const char *module_of(void *function, const char *symbol, int is_loaded, int log);
