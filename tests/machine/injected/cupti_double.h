/* What a driver would tell CUPTI. player.c calls these, and cupti_double.c passes them on to the injected library. */
#include <cupti_activity.h>

/* The newest layouts, since those are what a real CUPTI writes. */
#if CUDA_VERSION >= 13000
typedef CUpti_ActivityKernel10 KernelRecord;
#else
typedef CUpti_ActivityKernel9 KernelRecord;
#endif

union Record {
    CUpti_Activity any;
    KernelRecord kernel;
    CUpti_ActivityMemcpy6 copy;
    CUpti_ActivityMemcpyPtoP4 peer_copy;
};

struct Call {
    CUpti_CallbackDomain domain;
    CUpti_CallbackId id;
    CUpti_CallbackData data;
};

/* Tells the subscriber of one side of a `struct Call`, if it enabled that domain. */
void double_announce(void *call);
/* Buffers the record, if its kind is enabled. */
void double_record(const union Record *record);
/* Counts records that found no room. */
void double_drop(size_t count);
/* Loses the records that have not been handed over. */
void double_discard(void);
/* How often a buffer was read while another was. */
int double_overlaps(void);
/* Makes the CUPTI function of this name fail from now on. */
void double_refuse(const char *function);
