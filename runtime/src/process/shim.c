// Stands in for libcudart in a program that warpsim runs.
//
// A call goes to warpsim as its name and the words of its arguments, over a socket that only the two hold. warpsim
// answers with orders, such as to read the program's memory, the last of which is to return. `link.rs` is the other
// end. The file `tables.h` is written by warpsim, and lists the calls and the error codes.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tables.h"

typedef uint64_t word;

enum { WORDS = 12, NAME_BYTES = 88, MOST_TRIES = 20, POLL_MS = 250 };
enum { NOT_READY = 600, NOT_PERMITTED = 800, INITIALIZATION_ERROR = 3 };
enum { RETURN, READ, READ_TEXT, WRITE, PRINT, CALL, MAP, UNMAP, POLL, EXIT };

static int link_fd = -1, shared_fd = -1;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_ulong calls_begun, calls_made;
static _Thread_local int is_in_call;

static _Noreturn void fail(const char *why) {
    fprintf(stderr, "error: %s\n", why);
    _exit(2);
}

static void move(int is_sending, void *bytes, size_t count) {
    for (char *next = bytes; count > 0;) {
        ssize_t moved = is_sending ? send(link_fd, next, count, MSG_NOSIGNAL) : recv(link_fd, next, count, 0);
        if (moved > 0) {
            next += moved, count -= (size_t)moved;
        } else if (moved < 0 && errno == EFAULT) {
            // CUDA's own runtime would have crashed on this pointer.
            raise(SIGSEGV);
            fail("a CUDA call was given a bad pointer");
        } else if (moved == 0 || errno != EINTR) {
            fail("the program lost its link to warpsim");
        }
    }
}

static void send_word(word value) { move(1, &value, sizeof value); }

static void print(FILE *file, size_t count) {
    for (char piece[4096]; count > 0;) {
        size_t length = count < sizeof piece ? count : sizeof piece;
        move(0, piece, length);
        fwrite(piece, 1, length, file);
        count -= length;
    }
}

// Device addresses are kept unusable, so that a host that follows one crashes as it does beside a real card.
static void *reserve(word address, word bytes, int how) {
    return mmap((void *)address, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | how, -1, 0);
}

static word call(const char *name, const word *words);

// Lets the GPU go on while the program waits for it without a call: on a flag in mapped memory, or for a callback.
static void *poll_gpu(void *unused) {
    const struct timespec pause = {0, POLL_MS * 1000000L};
    for (const word none[WORDS] = {0};;) {
        unsigned long before = calls_made;
        nanosleep(&pause, NULL);
        while (calls_begun == before && call("idle", none) == NOT_READY) before++;
    }
    return unused;
}

static void start_polling(void) {
    sigset_t all, old;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    if (pthread_create(&thread, NULL, poll_gpu, NULL) == 0) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static word obey(void) {
    for (word order[5];;) {
        move(0, order, sizeof order);
        void *address = (void *)order[1];
        switch (order[0]) {
        case RETURN: return order[1];
        case READ: move(1, address, order[2]); break;
        case READ_TEXT: send_word(strlen(address)), move(1, address, strlen(address)); break;
        case WRITE: move(0, address, order[2]); break;
        case PRINT: print(order[1] ? stderr : stdout, order[2]); break;
        case CALL: ((void (*)(word, word, word))order[1])(order[2], order[3], order[4]), send_word(0); break;
        case MAP:
            if (mmap(address, order[2], PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, shared_fd, (off_t)order[3]) != address)
                fail("the program has no room to map pinned or managed memory");
            break;
        case UNMAP: reserve(order[1], order[2], MAP_FIXED); break;
        case POLL: start_polling(); break;
        default: fflush(stdout), fflush(stderr), _exit((int)order[1]);
        }
    }
}

static word call(const char *name, const word *words) {
    if (link_fd < 0) return INITIALIZATION_ERROR;
    if (is_in_call) return NOT_PERMITTED;
    struct { char name[NAME_BYTES]; word thread, words[WORDS]; } request = {{0}, (word)syscall(SYS_gettid), {0}};
    snprintf(request.name, sizeof request.name, "%s", name);
    memcpy(request.words, words, sizeof request.words);
    int old_errno = errno, old_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &old_state);
    is_in_call = 1, calls_begun++;
    pthread_mutex_lock(&lock);
    move(1, &request, sizeof request);
    word result = obey();
    calls_made++;
    pthread_mutex_unlock(&lock);
    is_in_call = 0;
    pthread_setcancelstate(old_state, NULL);
    errno = old_errno;
    return result;
}

// As with a real card, a forked child cannot use its parent's GPU.
static void leave_link(void) { close(link_fd), link_fd = -1; }

__attribute__((constructor)) static void connect_to_warpsim(int count, char **arguments) {
    const char *link = getenv("WARPSIM_LINK");
    int library_fd, tries;
    if (count < 1 || !link || sscanf(link, "%d %d %d %d", &link_fd, &shared_fd, &library_fd, &tries) != 4)
        fail("this runtime works only under `warpsim exec`");
    if (reserve(FIRST_ADDRESS, ADDRESS_SPAN, 0) != (void *)FIRST_ADDRESS) {
        // The system put something else there by chance, and will lay out a fresh start differently.
        char again[64];
        snprintf(again, sizeof again, "%d %d %d %d", link_fd, shared_fd, library_fd, tries + 1);
        if (tries < MOST_TRIES && setenv("WARPSIM_LINK", again, 1) == 0) execv("/proc/self/exe", arguments);
        fail("cannot reserve the GPU's addresses in the program; is `ulimit -v` set?");
    }
    // The program's own children are none of ours.
    const char *others = strchr(getenv("LD_PRELOAD") ? getenv("LD_PRELOAD") : "", ':');
    if (others) setenv("LD_PRELOAD", others + 1, 1);
    else unsetenv("LD_PRELOAD");
    unsetenv("WARPSIM_LINK");
    fcntl(link_fd, F_SETFD, FD_CLOEXEC), fcntl(shared_fd, F_SETFD, FD_CLOEXEC), fcntl(library_fd, F_SETFD, FD_CLOEXEC);
    pthread_atfork(NULL, NULL, leave_link);
}

// Integers, pointers and structs of up to two words are passed alike on x86-64 and AArch64, so one signature serves.
// The words past a call's last argument are whatever was there, and are not looked at.
#define PLAIN(name)                                                                                                    \
    word name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l) {        \
        return call(#name, (word[WORDS]){a, b, c, d, e, f, g, h, i, j, k, l});                                         \
    }
PLAIN_CALLS(PLAIN)

// Larger structs are not, and are taken apart here.
typedef struct { word width, height, depth; } extent;
typedef struct { word address, pitch, width, height; } pitched;
typedef struct { int x, y, z, w, kind; } channels;

word cudaMalloc3D(word out, extent e) { return call(__func__, (word[WORDS]){out, e.width, e.height, e.depth}); }

word cudaMalloc3DArray(word out, word format, extent e, word flags) {
    return call(__func__, (word[WORDS]){out, format, e.width, e.height, e.depth, flags});
}

#define SET_3D(name)                                                                                                   \
    word name(pitched p, word value, extent e, word stream) {                                                          \
        return call(#name, (word[WORDS]){p.address, p.pitch, p.height, value, e.width, e.height, e.depth, stream});    \
    }
SET_3D(cudaMemset3D) SET_3D(cudaMemset3D_ptds) SET_3D(cudaMemset3DAsync) SET_3D(cudaMemset3DAsync_ptsz)

channels cudaCreateChannelDesc(int x, int y, int z, int w, int kind) { return (channels){x, y, z, w, kind}; }

// The driver's functions are not exported. warpsim is told where they are, and gives out the one that is asked for.
static PLAIN(cuTensorMapEncodeTiled)
static PLAIN(cuTensorMapReplaceAddress)

static word entry_point(const char *name, word symbol, word out, word status) {
    return call(name, (word[WORDS]){symbol, out, status, (word)cuTensorMapEncodeTiled, (word)cuTensorMapReplaceAddress});
}

#define ENTRY_POINTS(suffix)                                                                                           \
    word cudaGetDriverEntryPoint##suffix(word symbol, word out, word flags, word status) {                             \
        return (void)flags, entry_point(__func__, symbol, out, status);                                                \
    }                                                                                                                  \
    word cudaGetDriverEntryPointByVersion##suffix(word symbol, word out, word version, word flags, word status) {      \
        return (void)version, (void)flags, entry_point(__func__, symbol, out, status);                                 \
    }
ENTRY_POINTS() ENTRY_POINTS(_ptsz)

// `kernel<<<...>>>(...)` leaves its configuration here while the arguments, which may launch too, are worked out.
typedef struct { unsigned x, y, z; } dim3;
static _Thread_local struct configuration { dim3 grid, block; word shared_bytes, stream; } configurations[16];
static _Thread_local size_t depth;

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, word shared_bytes, word stream) {
    if (depth == sizeof configurations / sizeof *configurations) fail("launches are nested too deeply");
    configurations[depth++] = (struct configuration){grid, block, shared_bytes, stream};
    return 0;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, word *shared_bytes, word *stream) {
    if (depth == 0) fail("a kernel was called without <<<...>>>");
    struct configuration last = configurations[--depth];
    *grid = last.grid, *block = last.block, *shared_bytes = last.shared_bytes, *stream = last.stream;
    return 0;
}

#define NAME_OF(code, name, text) case code: return name;
#define TEXT_OF(code, name, text) case code: return text;

const char *cudaGetErrorName(int code) {
    switch (code) { ERRORS(NAME_OF) default: return "unrecognized error code"; }
}

const char *cudaGetErrorString(int code) {
    switch (code) { ERRORS(TEXT_OF) default: return "unrecognized error code"; }
}
