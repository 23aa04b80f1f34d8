/* A large network's maps span more small pages than a CPU can keep translated. */
#include <stdint.h>
#include <string.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

/* Zeroes fresh memory, after asking the system to back it with huge pages where it can. */
static void clear_fresh_memory(char *memory, size_t size) {
#ifdef MADV_HUGEPAGE
    const size_t huge_page = 2 << 20, lead = -(uintptr_t)memory % huge_page;
    if (size > lead + huge_page) madvise(memory + lead, size - lead, MADV_HUGEPAGE);
#endif
    memset(memory, 0, size);
}
