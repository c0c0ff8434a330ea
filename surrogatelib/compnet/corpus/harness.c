/* Runs each function in a child of its own: harness INPUTS OUTPUTS ROWS MILLISECONDS
 *
 * INPUTS has 9 doubles a row. For each function, OUTPUTS gets a status and then a float a row.
 * The statuses are those of running.py. If a child cannot be confined, its function is not run, and
 * the harness exits with CANNOT_CONFINE. */
#define _GNU_SOURCE
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

enum { RAN, NOT_COMPILED, CRASHED, TOO_SLOW, NOT_REPEATABLE, NOT_CONFINED };
enum { CANNOT_CONFINE = 3 };
extern double (*const sl_functions[])(const double *);

#ifdef __linux__
/* From here on any system call but exit is fatal. Seccomp's strict mode would do as much, but it is
 * refused to a process that has a filter already, as all in a container have. Returns 0 if it worked. */
static int forbid_system_calls(void) {
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define EQUALS(value, then, otherwise) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, then, otherwise)
    struct sock_filter rules[] = {
#ifdef __x86_64__ /* whose processes can also make the calls of i386, which have other numbers */
        LOAD(arch), EQUALS(AUDIT_ARCH_X86_64, 0, 3),
#endif
        LOAD(nr), EQUALS(SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) ||
           prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter, 0L, 0L);
}
#else
static int forbid_system_calls(void) { return 0; }
#endif

/* Returns 0 if it worked. */
static int confine(long milliseconds) {
    struct rlimit none = {0, 0}, memory = {1 << 30, 1 << 30};
    struct itimerval cpu = {{0, 0}, {milliseconds / 1000, milliseconds % 1000 * 1000}};
    for (int descriptor = 0; descriptor < 8; descriptor++) close(descriptor);
    setrlimit(RLIMIT_CORE, &none);
    setrlimit(RLIMIT_FSIZE, &none);
    setrlimit(RLIMIT_NOFILE, &none);
    setrlimit(RLIMIT_NPROC, &none);
    setrlimit(RLIMIT_AS, &memory);
    setitimer(ITIMER_PROF, &cpu, NULL); /* CPU time, so that a busy machine drops no function */
    alarm(10 + milliseconds / 50);
    return forbid_system_calls();
}

/* The second pass goes backwards in the same process. That exposes rand() and static variables,
 * which would repeat themselves if only the process were run again. */
static void run(double (*function)(const double *), const double *inputs, float *out, long rows) {
    int status = RAN;
    for (long row = 0; row < rows; row++) out[1 + row] = function(inputs + 9 * row);
    for (long row = rows; row--;) {
        float again = function(inputs + 9 * row), first = out[1 + row];
        if (again != first && (again == again || first == first)) status = NOT_REPEATABLE;
    }
    out[0] = status;
}

int main(int count, char **arguments) {
    if (count != 5) return 2;
    long rows = atol(arguments[3]), bytes = (1 + rows) * sizeof(float);
    double *inputs = malloc(9 * rows * sizeof(double));
    FILE *from = fopen(arguments[1], "rb"), *to = fopen(arguments[2], "wb");
    float *out = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!inputs || !from || !to || out == MAP_FAILED) return 1;
    if (fread(inputs, 9 * sizeof(double), rows, from) != (size_t)rows) return 1;
    for (int at = 0, ending; sl_functions[at]; at++) {
        memset(out, 0, bytes);
        out[0] = NOT_CONFINED;
        pid_t child = fork();
        if (child == 0) {
            if (confine(atol(arguments[4]))) _exit(0);
            out[0] = CRASHED;
            run(sl_functions[at], inputs, out, rows);
            _exit(0);
        }
        if (child < 0 || waitpid(child, &ending, 0) < 0) return 1;
        if (out[0] == NOT_CONFINED) return CANNOT_CONFINE;
        if (WIFSIGNALED(ending))
            out[0] = WTERMSIG(ending) == SIGPROF || WTERMSIG(ending) == SIGALRM ? TOO_SLOW : CRASHED;
        if (fwrite(out, bytes, 1, to) != 1 || fflush(to)) return 1;
    }
    return 0;
}
