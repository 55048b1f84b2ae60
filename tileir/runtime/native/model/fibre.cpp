#include "fibre.h"

#include <sys/mman.h>

#include <algorithm>

#include "../failure.h"

#ifdef __APPLE__
#define BEGIN_FUNCTION(name) ".text\n.p2align 4\n.globl _" name "\n.private_extern _" name "\n_" name ":\n"
#define END_FUNCTION ""
#else
#define BEGIN_FUNCTION(name) \
  ".pushsection .text\n.p2align 4\n.globl " name "\n.hidden " name "\n.type " name ", %function\n" name ":\n"
#define END_FUNCTION ".popsection\n"
#endif

// A switch is a call, so only the callee-saved registers need keeping. No kernel changes the floating-point mode.
#if defined(__x86_64__)
constexpr int kFrameWords = 8;  // six registers, the return address, and a null caller that aligns the stack
constexpr int kReturnWord = 6;
asm(BEGIN_FUNCTION("tileir_switch_fibre") R"(
    pushq %rbp
    pushq %rbx
    pushq %r12
    pushq %r13
    pushq %r14
    pushq %r15
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    popq %r15
    popq %r14
    popq %r13
    popq %r12
    popq %rbx
    popq %rbp
    ret
)" END_FUNCTION);
#elif defined(__aarch64__)
constexpr int kFrameWords = 20;
constexpr int kReturnWord = 11;  // x30
asm(BEGIN_FUNCTION("tileir_switch_fibre") R"(
    sub sp, sp, #160
    stp x19, x20, [sp, #0]
    stp x21, x22, [sp, #16]
    stp x23, x24, [sp, #32]
    stp x25, x26, [sp, #48]
    stp x27, x28, [sp, #64]
    stp x29, x30, [sp, #80]
    stp d8, d9, [sp, #96]
    stp d10, d11, [sp, #112]
    stp d12, d13, [sp, #128]
    stp d14, d15, [sp, #144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp x19, x20, [sp, #0]
    ldp x21, x22, [sp, #16]
    ldp x23, x24, [sp, #32]
    ldp x25, x26, [sp, #48]
    ldp x27, x28, [sp, #64]
    ldp x29, x30, [sp, #80]
    ldp d8, d9, [sp, #96]
    ldp d10, d11, [sp, #112]
    ldp d12, d13, [sp, #128]
    ldp d14, d15, [sp, #144]
    add sp, sp, #160
    ret
)" END_FUNCTION);
#else
#error "the CPU model needs x86-64 or AArch64"
#endif

namespace tileir::model {

void* make_fibre(char* stack_top, void (*body)()) {
  void** frame = reinterpret_cast<void**>(stack_top) - kFrameWords;
  std::fill_n(frame, kFrameWords, nullptr);
  frame[kReturnWord] = reinterpret_cast<void*>(body);
  return frame;
}

char* Reservation::reserve(size_t bytes) {
  if (bytes <= bytes_) return start_;
  release();
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED)
    refuse_launch("the CPU model cannot reserve %zu MiB of address space. Raise `ulimit -v`.", bytes >> 20);
#ifdef MADV_NOHUGEPAGE
  madvise(start, bytes, MADV_NOHUGEPAGE);  // a huge page would commit whole stacks
#endif
  bytes_ = bytes;
  return start_ = static_cast<char*>(start);
}

void Reservation::release() {
  if (start_) munmap(start_, bytes_);
  start_ = nullptr;
  bytes_ = 0;
}

}  // namespace tileir::model
