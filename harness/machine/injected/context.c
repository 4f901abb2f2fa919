#define _GNU_SOURCE
#include "context.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FRAMES = 32, NAME_BYTES = 256, MOST_RANGE_NAMES = 1024, DEEPEST_RANGE = 32 };

int tuning;
static int log_file = -1;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int by_text(const void *a, const void *b) { return strcmp(a, b); }

/* `room` counts down the texts that may still be added; beyond that they come back empty. */
static const char *interned_within(const char *text, long *room) {
    static void *texts;
    pthread_mutex_lock(&lock);
    char **found = tfind(text, &texts, by_text), *fresh;
    if (!found && (!room || (*room)-- > 0) && (!(fresh = strdup(text)) || !(found = tsearch(fresh, &texts, by_text)))) abort();
    const char *kept = found ? *found : "";
    pthread_mutex_unlock(&lock);
    return kept;
}

const char *interned(const char *text) { return interned_within(text, NULL); }

static char *on_one_line(char *text) {
    for (char *at = text; (at = strpbrk(at, "\t\r\n"));) *at = ' ';
    return text;
}

/* GoogleTest */

/* The start of testing::TestInfo: two strings of libstdc++. */
struct TestInfo {
    const char *suite, *rest_of_suite[3], *name;
};

static void *(*unit_test)(void);
static const struct TestInfo *(*test_info)(void *unit_test);

/* GoogleTest is usually linked statically, so its functions are only in the program's symbol table. */
static void *function_named(const char *name, const char *program) {
    const ElfW(Ehdr) *header = (const void *)program;
    const ElfW(Shdr) *sections = (const void *)(program + header->e_shoff);
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; ++table) {
        const ElfW(Sym) *symbol = (const void *)(program + table->sh_offset);
        for (size_t left = table->sh_type == SHT_SYMTAB ? table->sh_size / sizeof *symbol : 0; left--; ++symbol)
            if (symbol->st_shndx && !strcmp(program + sections[table->sh_link].sh_offset + symbol->st_name, name))
                return (void *)(_r_debug.r_map->l_addr + symbol->st_value);
    }
    return dlsym(RTLD_DEFAULT, name);
}

static void forget_googletest(void) { test_info = NULL; }

static void find_googletest(void) {
    int file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    size_t size = lseek(file, 0, SEEK_END);
    char *program = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (program == MAP_FAILED) return;
    /* The first shows that its strings have the layout above. */
    if (function_named("_ZNK7testing7Message9GetStringB5cxx11Ev", program) &&
        (unit_test = function_named("_ZN7testing8UnitTest11GetInstanceEv", program))) {
        /* Handlers run in reverse, so this one comes before the instance's destructor. */
        unit_test();
        atexit(forget_googletest);
        test_info = function_named("_ZNK7testing8UnitTest17current_test_infoEv", program);
    }
    munmap(program, size);
}

const char *current_test(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *of_pytest = getenv("PYTEST_CURRENT_TEST"), *phase = of_pytest ? strrchr(of_pytest, ' ') : NULL;
    char name[NAME_BYTES];
    pthread_once(&once, find_googletest);
    const struct TestInfo *test = test_info ? test_info(unit_test()) : NULL;
    if (test) snprintf(name, sizeof name, "%s.%s", test->suite, test->name);
    else if (phase) snprintf(name, sizeof name, "%.*s", (int)(phase - of_pytest), of_pytest);
    else return "";
    return interned(on_one_line(name));
}

/* NVTX. The numbers are those of nvtx3/nvtxDetail/nvtxTypes.h, which CUPTI's package lacks. */

enum { CALLBACK_TABLES = 1, CORE = 1, DOMAINS = 5, ASCII = 1, REGISTERED = 3 };
enum { PUSH_EVENT = 8, PUSH = 9, POP = 11, DOMAIN_PUSH = 4, DOMAIN_POP = 5, REGISTER_STRING = 10, CREATE_DOMAIN = 12 };

struct Event {
    char others[32];
    int32_t message_type;
    const char *message;
};

static __thread const char *ranges[DEEPEST_RANGE];
static __thread int range_count;

static int push(const char *text) {
    /* A program may number its ranges without end. */
    static long room = MOST_RANGE_NAMES;
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "range \"%.200s\"", text ? text : "");
    if (range_count < DEEPEST_RANGE) ranges[range_count] = text ? interned_within(on_one_line(name), &room) : "";
    return range_count++;
}

static int pop(void) { return range_count ? --range_count : -1; }

static int push_event(const struct Event *event) {
    return push(event && (event->message_type == ASCII || event->message_type == REGISTERED) ? event->message : NULL);
}

/* A library's ranges would hide the program's. Only their domains get a handle. */
static const void *create_domain(const char *name) {
    return name && (!strncmp(name, "cu", 2) || strstr(name, "CCL")) ? "" : NULL;
}

static int push_in(const void *domain, const struct Event *event) { return domain ? 0 : push_event(event); }
static int pop_in(const void *domain) { return domain ? 0 : pop(); }
static const char *register_string(const void *domain, const char *text) { return interned(text ? text : ""); }

EXPORT int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t)) {
    const struct {
        size_t size;
        int (*functions_of)(int module, void ****table, unsigned *count);
    } *tables = export_table(CALLBACK_TABLES);
    void ***core, ***domains;
    unsigned count;
    if (!tables || !tables->functions_of(CORE, &core, &count) || !tables->functions_of(DOMAINS, &domains, &count)) return 0;
    *core[PUSH_EVENT] = push_event, *core[PUSH] = push, *core[POP] = pop;
    *domains[DOMAIN_PUSH] = push_in, *domains[DOMAIN_POP] = pop_in;
    *domains[REGISTER_STRING] = register_string, *domains[CREATE_DOMAIN] = create_domain;
    return 1;
}

const char *current_scope(void) {
    const char *test = current_test();
    return *test || !range_count ? test : ranges[(range_count < DEEPEST_RANGE ? range_count : DEEPEST_RANGE) - 1];
}

/* Libraries */

/* A wheel's own copy has a hash after a hyphen. */
static int is_library(const char *file, const char *stem) {
    size_t length = strlen(stem);
    return !strncmp(file, stem, length) && (!strncmp(file + length, ".so", 3) || file[length] == '-');
}

const char *caller(void) {
    void *frames[FRAMES];
    Dl_info self, place;
    dladdr((void *)caller, &self);
    for (int i = 0, count = backtrace(frames, FRAMES); i < count; ++i) {
        if (!dladdr(frames[i], &place) || place.dli_fbase == self.dli_fbase) continue;
        const char *name = basename(place.dli_fname);
        if (!is_library(name, "libcupti") && !is_library(name, "libcudart") && !is_library(name, "libcuda"))
            return strpbrk(place.dli_fname, "\t\n") ? "" : place.dli_fname;
    }
    return "";
}

int is_frameworks(const char *symbol) {
    static const char *const files[] = {
        "/libtorch_cuda", "/libcublas", "/libcudnn", "/libcufft", "/libcurand", "/libcusolver", "/libcusparse",
        "/libcutensor", "/libnccl", "/libnpp", "/libnvjpeg", "/libnvinfer", "/torchvision/", "/torchaudio/", "/jax_plugins/",
        "/jaxlib/", "/libtensorflow", "/cupy/cuda/cub.", "/cupy/cuda/thrust.", "/cupy/random/", NULL};
    /* CuPy and torch.compile generate these, and launch them just as they do the user's. */
    static const char *const names[] = {"cupy_", "cupyx_", "triton_poi_", "triton_red_", "triton_per_", "triton_tem_",
                                        "triton_for_", NULL};
    const char *file = caller();
    for (const char *const *each = files; *each; ++each)
        if (strstr(file, *each)) return 1;
    for (const char *const *each = names; *each; ++each)
        if (!strncmp(symbol, *each, strlen(*each))) return 1;
    return 0;
}

/* Python */

EXPORT void cuda_evidence_set_tuning(int search) { tuning = search; }

EXPORT void cuda_evidence_note_framework(const char *name, const char *version) {
    dprintf(log_file, "framework\t%s\t%s\n", name, version);
}

static int run_hook(void *unused) {
    int (*run)(const char *, void *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleStringFlags");
    run("exec(__import__('pathlib').Path(__import__('os').environ['CUDA_EVIDENCE_PYTHON_HOOK']).read_bytes(),"
        " {'__name__': 'cuda_evidence_hook'})", NULL);
    return 0;
}

static void *run_hook_in_thread(void *unused) {
    int (*take_lock)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure"), state = take_lock();
    void (*release_lock)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    run_hook(NULL);
    release_lock(state);
    return NULL;
}

int is_python(void) {
    int (*is_initialized)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    return is_initialized && is_initialized();
}

/* This thread may not hold Python's lock, so the main thread runs the hook before its next instruction. If this is
 * another thread, the main one may be waiting for it, so a new one does. */
void follow_python(int log) {
    const char *hook = getenv("CUDA_EVIDENCE_PYTHON_HOOK");
    int (*add_pending_call)(int (*)(void *), void *) = dlsym(RTLD_DEFAULT, "Py_AddPendingCall");
    log_file = log;
    if (!hook || access(hook, R_OK) || !add_pending_call || !is_python()) return;
    pthread_t thread;
    if (syscall(SYS_gettid) != getpid() && !pthread_create(&thread, NULL, run_hook_in_thread, NULL)) pthread_detach(thread);
    else add_pending_call(run_hook, NULL);
}
