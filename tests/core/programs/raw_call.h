/* A system call that no library sees. */
static inline long raw_call(long number, long first) {
#ifdef __x86_64__
    __asm__ volatile("xor %%esi, %%esi; syscall" : "+a"(number) : "D"(first) : "rsi", "rcx", "r11", "memory");
#else
    __asm__ volatile("mov x8, %0; mov x0, %1; mov x1, 0; svc 0; mov %0, x0" : "+r"(number) : "r"(first) : "x0", "x1", "x8", "memory");
#endif
    return number;
}
