#define _GNU_SOURCE
#include "modules.h"

#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "context.h"

struct Module {
    struct Module *older;
    /* Empty until it has been saved. */
    char hash[17];
    size_t size;
    char cubin[];
};

/* What is known of a module's, a function's or a kernel's handle. */
struct Handle {
    const void *handle, *parent;
    struct Module *module;
    /* For a function that has been launched: what `module_of` gave, and how many modules had been unloaded by then. */
    const char *answer;
    uint64_t unloads;
};

static struct Module *newest;
static __thread struct Module *just_loaded;
static uint64_t unloads;

static int by_handle(const void *a, const void *b) { return memcmp(a, b, sizeof(void *)); }

static struct Handle *entry_of(const void *handle) {
    static void *handles;
    struct Handle key = {handle}, **found = tfind(&key, &handles, by_handle), *fresh;
    if (found) return *found;
    if (!(fresh = malloc(sizeof key)) || !tsearch(memcpy(fresh, &key, sizeof key), &handles, by_handle)) abort();
    return fresh;
}

/* Whose it is shows only at a launch, and the driver's copy is gone by then. */
void note_module(const CUpti_ModuleResourceData *loaded) {
    struct Module *module = calloc(1, sizeof *module + loaded->cubinSize);
    if (!module) abort();
    memcpy(module->cubin, loaded->pCubin, module->size = loaded->cubinSize);
    module->older = newest;
    just_loaded = newest = module;
}

void note_module_call(const char *function, void *const *parameters) {
    if (strstr(function, "Unload")) {
        ++unloads;
    } else if (!strncmp(function, "cuModuleLoad", strlen("cuModuleLoad"))) {
        entry_of(*(void **)parameters[0])->module = just_loaded;
        just_loaded = NULL;
    } else if (strstr(function, "GetFunction") || strstr(function, "GetKernel")) {
        /* A handle may be given out again once its module is gone. */
        struct Handle *entry = entry_of(*(void **)parameters[0]);
        if (entry->parent != parameters[1] || entry->unloads != unloads)
            *entry = (struct Handle){entry->handle, parameters[1], entry_of(parameters[1])->module};
    }
}

static int defines(const struct Module *module, const char *symbol) {
    char *section;
    int length = asprintf(&section, ".text.%s", symbol);
    if (length < 0) abort();
    int is_there = module && memmem(module->cubin, module->size, section, length + 1);
    free(section);
    return is_there;
}

/* Several processes may write one file at once, but they write the same bytes. */
static int save(struct Module *module) {
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    char *path;
    for (size_t at = 0; at < module->size; ++at) hash = (hash ^ (unsigned char)module->cubin[at]) * 0x100000001b3;
    if (asprintf(&path, "%s/%016" PRIx64 ".cubin", getenv("CUDA_EVIDENCE_MODULES"), hash) < 0) abort();
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    int is_saved = file >= 0 && write(file, module->cubin, module->size) == (ssize_t)module->size;
    if (file >= 0) close(file);
    if (is_saved) sprintf(module->hash, "%016" PRIx64, hash);
    free(path);
    return is_saved;
}

const char *module_of(void *function, const char *symbol, int is_loaded, int log) {
    struct Handle *entry = entry_of(function);
    if (entry->answer || !is_loaded) return entry->answer;
    entry->unloads = unloads;
    if (is_frameworks(symbol)) return entry->answer = "";
    /* A library's module is loaded only when one of its kernels is first needed. */
    struct Module *module = defines(entry->module, symbol) ? entry->module : newest;
    while (module && !defines(module, symbol)) module = module->older;
    entry->answer = module && (*module->hash || save(module)) ? module->hash : "?";
    dprintf(log, "code\t%s\t%s\n", symbol, entry->answer);
    return entry->answer;
}
