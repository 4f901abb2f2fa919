/* Plays a CUDA program and its driver. Each argument is one step: a name from ACTIONS, then that action's words. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cupti_double.h"
#include "relay.h"

enum { MOST = 16 };

struct Line {
    char *words[MOST];
};

struct Block {
    const struct Line *first, *end;
    long times;
};

static __thread struct Call open_calls[MOST];
static __thread int depth;

static void play(const struct Line *line, const struct Line *end);

static long number(const char *word) { return strtol(word, NULL, 0); }

static char *or_null(char *word) { return word && strcmp(word, "null") ? word : NULL; }

static void *symbol_in(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_NOW), *symbol = handle ? dlsym(handle, name) : NULL;
    if (!symbol) fprintf(stderr, "%s\n", dlerror()), exit(2);
    return symbol;
}

/* inject: what the driver does as it starts. */
static void inject(char *const *words) {
    int (*initialize)(void) = symbol_in(getenv("CUDA_INJECTION64_PATH"), "InitializeInjection");
    if (initialize() != 1) exit(3);
}

/* enter FUNCTION ID [KERNEL]: a function whose name has "cuda" in it is the runtime's, and any other the driver's. */
static void enter(char *const *words) {
    struct Call *call = &open_calls[depth++];
    *call = (struct Call){
        .domain = strstr(words[0], "cuda") ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API,
        .id = number(words[1]),
        .data = {.callbackSite = CUPTI_API_ENTER, .functionName = words[0], .symbolName = or_null(words[2])},
    };
    double_announce(call);
}

/* leave STATUS [LIBRARY...]: ends the innermost call, which came through these copies of relay.c, innermost first. */
static void leave(char *const *words) {
    struct Call *call = &open_calls[--depth];
    struct Step steps[MOST] = {{double_announce, call}}, *step = steps;
    int status = number(words[0]);
    call->data.callbackSite = CUPTI_API_EXIT;
    call->data.functionReturnValue = or_null(words[0]) ? &status : NULL;
    for (; *++words; ++step) step[1] = (struct Step){symbol_in(*words, "relay"), step};
    step->function(step->argument);
}

/* kernel NAME GRID_X GRID_Y GRID_Z BLOCK_X BLOCK_Y BLOCK_Z START END DYNAMIC_SHARED_BYTES */
static void kernel(char *const *words) {
    double_record(&(union Record){
        .kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = or_null(words[0]),
                   .gridX = number(words[1]), .gridY = number(words[2]), .gridZ = number(words[3]),
                   .blockX = number(words[4]), .blockY = number(words[5]), .blockZ = number(words[6]),
                   .start = number(words[7]), .end = number(words[8]), .dynamicSharedMemory = number(words[9])}});
}

/* copy COPY_KIND BYTES SOURCE_KIND DESTINATION_KIND */
static void copy(char *const *words) {
    double_record(&(union Record){
        .copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .copyKind = number(words[0]), .bytes = number(words[1]),
                 .srcKind = number(words[2]), .dstKind = number(words[3])}});
}

/* peer-copy BYTES */
static void peer_copy(char *const *words) {
    double_record(&(union Record){
        .peer_copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY2, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
                      .bytes = number(words[0]), .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                      .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE}});
}

/* subscribe: the program asks for CUPTI itself. */
static void subscribe(char *const *words) {
    CUpti_SubscriberHandle handle;
    cuptiSubscribe(&handle, (CUpti_CallbackFunc)abort, NULL);
}

/* fork: a child that does nothing, and runs the exit handlers. */
static void fork_child(char *const *words) {
    if (!fork()) exit(0);
    wait(NULL);
}

/* heap: prints the bytes that are allocated. */
static void heap(char *const *words) { printf("%d\n", mallinfo().uordblks + mallinfo().hblkhd); }

static void overlaps(char *const *words) { printf("%d\n", double_overlaps()); }
static void exec(char *const *words) { execv(words[0], words); }
static void flush(char *const *words) { cuptiActivityFlushAll(0); }
static void drop(char *const *words) { double_drop(number(words[0])); }
static void discard(char *const *words) { double_discard(); }
static void refuse(char *const *words) { double_refuse(words[0]); }
static void exit_at_once(char *const *words) { _exit(0); }
static void be_killed(char *const *words) { raise(SIGKILL); }

static const struct {
    const char *name;
    void (*act)(char *const *words);
} ACTIONS[] = {
    {"inject", inject},
    {"enter", enter},
    {"leave", leave},
    {"kernel", kernel},
    {"copy", copy},
    {"peer-copy", peer_copy},
    {"subscribe", subscribe},
    {"fork", fork_child},
    {"exec", exec},
    {"heap", heap},
    {"overlaps", overlaps},
    {"flush", flush},
    {"drop", drop},
    {"discard", discard},
    {"refuse", refuse},
    {"_exit", exit_at_once},
    {"kill", be_killed},
    {NULL},
};

static void *repeat(void *argument) {
    const struct Block *block = argument;
    for (long i = 0; i < block->times; ++i) play(block->first, block->end);
    return NULL;
}

/* threads COUNT TIMES STEPS: each of COUNT threads plays the next STEPS steps TIMES times. Gives the last of them. */
static const struct Line *in_threads(const struct Line *line) {
    struct Block block = {line + 1, line + 1 + number(line->words[3]), number(line->words[2])};
    pthread_t threads[MOST];
    for (int i = 0; i < number(line->words[1]); ++i) pthread_create(&threads[i], NULL, repeat, &block);
    for (int i = 0; i < number(line->words[1]); ++i) pthread_join(threads[i], NULL);
    return block.end - 1;
}

static void play(const struct Line *line, const struct Line *end) {
    for (; line < end; ++line) {
        int at = 0;
        while (ACTIONS[at].name && strcmp(ACTIONS[at].name, line->words[0])) ++at;
        if (ACTIONS[at].name) ACTIONS[at].act(line->words + 1);
        else if (!strcmp(line->words[0], "threads")) line = in_threads(line);
        else fprintf(stderr, "there is no action %s\n", line->words[0]), exit(2);
    }
}

int main(int count, char **steps) {
    struct Line *lines = calloc(count, sizeof *lines);
    for (int i = 1; i < count; ++i)
        for (int at = 0; at < MOST - 1; ++at) lines[i].words[at] = strsep(&steps[i], " ");
    play(lines + 1, lines + count);
}
