/* On whose behalf the program calls CUDA: which test or NVTX range, which library, and whether an autotuner is at work. */
#pragma once

#define EXPORT __attribute__((visibility("default")))

/* Counts the searches of Triton's autotuner. It is 0 outside them. */
extern int tuning;

/* A copy that lasts, and is the same for equal texts. */
const char *interned(const char *text);
/* The running pytest or GoogleTest test, or "". These two give interned texts with no tab or newline. */
const char *current_test(void);
/* The test, or else this thread's innermost NVTX range. */
const char *current_scope(void);
/* The file of the code that called CUDA. */
const char *caller(void);
/* Whether a kernel that this thread is now launching came with PyTorch, CuPy, JAX or one of NVIDIA's libraries. */
int is_frameworks(const char *symbol);
/* Has a Python process run python_hook.py, which writes to `log`. */
void follow_python(int log);
int is_python(void);
