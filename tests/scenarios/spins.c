/* Known places to stall, for a build with no frame pointers: a library, a program and a shim. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define KEPT_APART __attribute__((noipa))

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Exported, and just before c_spin: the nearest symbol once the library is stripped. */
KEPT_APART void c_innocent(void)
{
}

/* It overwrites the frame pointer's register, as optimised code is free to. */
KEPT_APART static void c_spin(uint64_t end_ns)
{
	while (now_ns() < end_ns)
		for (int round = 0; round < 500; round++)
#ifdef __aarch64__
			__asm__ volatile("mov x29, xzr\n.rept 400\nnop\n.endr" ::: "x29");
#else
			__asm__ volatile("xor %%ebp, %%ebp\n.rept 400\nnop\n.endr" ::: "rbp");
#endif
}

KEPT_APART void c_work(uint64_t end_ns)
{
	c_spin(end_ns);
	/* This keeps the call from becoming a jump. */
	__asm__ volatile("");
}

/* Preloaded into a Wayland program, it has zlib sum 16 MB now and then, and prints when. */
int wl_display_dispatch(void *display)
{
	static unsigned calls;
	int (*dispatch)(void *) = dlsym(RTLD_NEXT, "wl_display_dispatch");
	unsigned long (*sum)(unsigned long, const void *, size_t) = dlsym(RTLD_DEFAULT, "adler32_z");
	int outcome = dispatch(display);

	if (++calls % 30 == 0) {
		static unsigned char block[1 << 20];
		uint64_t start_ns = now_ns();

		for (int round = 0; round < 16; round++)
			sum(1, block, sizeof(block));
		dprintf(STDOUT_FILENO, "%d %lu %lu\n", getpid(), start_ns, now_ns());
	}
	return outcome;
}

/* Reads when to stop, works until then, and answers with a byte. */
int main(void)
{
	uint64_t end_ns;

	while (read(STDIN_FILENO, &end_ns, sizeof(end_ns)) == sizeof(end_ns)) {
		c_work(end_ns);
		if (write(STDOUT_FILENO, "\n", 1) != 1)
			return 1;
	}
	return 0;
}
