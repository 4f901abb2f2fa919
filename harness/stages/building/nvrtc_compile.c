/* NVRTC as a command: nvrtc SOURCE OUTPUT OPTION...
 * It writes PTX for a compute_ architecture, and otherwise a cubin. --name-expression=NAME instantiates a template. */
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char NAME_OPTION[] = "--name-expression=";

static void require(int holds, const char *what) {
    if (holds) return;
    perror(what);
    exit(2);
}

static void check(nvrtcResult result) {
    if (result == NVRTC_SUCCESS) return;
    fprintf(stderr, "%s\n", nvrtcGetErrorString(result));
    exit(1);
}

static char *text_of(const char *path) {
    char *text = NULL;
    size_t size = 0;
    FILE *file = fopen(path, "rb");
    require(file != NULL, path);
    return getdelim(&text, &size, '\0', file) < 0 ? "" : text;
}

int main(int count, char **words) {
    nvrtcProgram program;
    const char **options = calloc(count, sizeof *options);
    int option_count = 0, is_ptx = 0;
    size_t size;
    check(nvrtcCreateProgram(&program, text_of(words[1]), words[1], 0, NULL, NULL));
    for (char **word = words + 3; *word; ++word) {
        is_ptx |= !strncmp(*word, "-arch=compute_", strlen("-arch=compute_"));
        if (strncmp(*word, NAME_OPTION, strlen(NAME_OPTION))) options[option_count++] = *word;
        else check(nvrtcAddNameExpression(program, *word + strlen(NAME_OPTION)));
    }
    nvrtcResult result = nvrtcCompileProgram(program, option_count, options);
    check(nvrtcGetProgramLogSize(program, &size));
    char *log = calloc(size + 1, 1);
    check(nvrtcGetProgramLog(program, log));
    fputs(log, stderr);
    check(result);

    check((is_ptx ? nvrtcGetPTXSize : nvrtcGetCUBINSize)(program, &size));
    char *code = malloc(size);
    check((is_ptx ? nvrtcGetPTX : nvrtcGetCUBIN)(program, code));
    FILE *output = fopen(words[2], "wb");
    /* PTX is text, and ends in a null. */
    require(output && fwrite(code, size - is_ptx, 1, output) && !fclose(output), words[2]);
}
