/* Reads of what was never set, and calls that break their function's contract. */
#include <sys/time.h>
#include <wchar.h>

#include "scenario.h"

enum { MANY = 50000 };

struct node {
    long value, flag;
    struct node *next;
};

KEEP static struct node *new_node(int is_whole) {
    struct node *node = malloc(sizeof *node); /* @alloc:followed @alloc:freed @alloc:decides @alloc:positive */
    node->value = 1;
    if (is_whole) node->flag = 0, node->next = NULL;
    return node;
}

static void follow(int rounds) {
    for (int i = 1; i <= rounds; i++) {
        struct node *node = new_node(!bug || i < rounds); /* @alloc:followed */
        if (node->next) sink = node->next->flag;          /* @access:followed */
        free(node);
    }
}

SCENARIO(followed) { follow(atoi(arguments[3])); }

SCENARIO(freed) {
    struct node *node = new_node(!bug);
    free(node->next); /* @access:freed */
    free(node);
}

SCENARIO(decides) {
    struct timeval now;
    gettimeofday(&now, NULL);
    struct node *other = new_node(1), *node = new_node(!bug);
    long price = node->flag ? 2 : 1; /* @access:decides */
    printf("at %ld, process %d: %ld\n", now.tv_usec, getpid(), price);
    free(node), free(other);
}

/* Junk is negative, and so acts as zero does here. */
SCENARIO(positive) {
    struct node *node = new_node(!bug);
    int is_wrong = node->flag > 0; /* @access:positive */
    free(node);
    if (is_wrong) exit(3);
}

/* Any constant fill makes the two equal. */
SCENARIO(compared) {
    volatile long *pair = bug ? malloc(16) : calloc(2, 8); /* @alloc:compared */
    puts(pair[0] < pair[1] ? "rising" : "not rising");     /* @access:compared */
    free((void *)pair);
}

/* So it does with the results of two calls. */
SCENARIO(varying) {
    volatile long *results[2];
    for (int i = 0; i < 2; i++) results[i] = bug ? malloc(8) : calloc(1, 8); /* @alloc:varying */
    puts(*results[0] == *results[1] ? "same" : "different");                 /* @access:varying */
    free((void *)results[0]), free((void *)results[1]);
}

SCENARIO(contents) {
    for (int i = 0; i < MANY; i++) {
        size_t count = i % 2 ? 4 : 100;
        volatile double *numbers = malloc(count * sizeof *numbers), *zeros = calloc(count, sizeof *zeros);
        CHECK(numbers[0] != numbers[0] && numbers[3] != numbers[3] && zeros[3] == 0);
        zeros = realloc((void *)zeros, (count + 1) * sizeof *zeros);
        CHECK(zeros[count] != zeros[count] && zeros[count - 1] == 0);
        free((void *)numbers), free((void *)zeros);
    }
}

SCENARIO(overlap) {
    char text[32] = "timetable";
    memcpy(text, text, 8);
    memcpy(text + 4 + 4 * !bug, text, 8); /* @access:overlap */
}

SCENARIO(string_overlap) {
    char *text = strdup("timetable, timetable");
    strcpy(text, text + (bug ? 2 : 11)); /* @access:string_overlap */
    free(text);
}

SCENARIO(empty) {
    volatile char *block = malloc(!bug);
    sink = block[0];
    block[0] = 1; /* @access:empty */
    free((void *)block);
}

SCENARIO(negative) { CHECK(!malloc(-24 - sink)); }

void free_sized(void *, size_t) __attribute__((weak));

SCENARIO(wrong_size) { free_sized(malloc(24), 24 - 8 * bug); /* @access:wrong_size */ }

/* Each call ends in time only because of the block's last byte, and has a limit beyond it. */
SCENARIO(search) {
    char *text = memcpy(malloc(12), bug ? "aaaaaaaaaaaa" : "aaaaaaaaaaa", 12);
    const char *name = arguments[3], *longer = "aaaaaaaaaaaaaaaaaaaa";
#define CALL(function, ...) (strcmp(name, #function) ? 0 : (sink = (long)function(__VA_ARGS__)))
    CALL(memcmp, text, longer, 14), CALL(bcmp, longer, text, 14), CALL(memchr, text, 0, 14), CALL(strnlen, text, 14);
    CALL(strcmp, longer, text), CALL(strncmp, text, longer, 14), CALL(strcasecmp, text, longer);
    CALL(strncasecmp, text, longer, 14), CALL(strspn, text, "a"), CALL(strcspn, text, "\xfb"), CALL(strchr, text, 0xfb);
    CALL(strpbrk, text, "\xfb"), CALL(strstr, text, "a\xfb"), CALL(strchrnul, text, 0xfb);
    free(text);
}

KEEP static void copy_name(const char *name) {
    char copy[8];
    for (volatile char *to = copy; (*to++ = *name++);) {}
}

SCENARIO(smashed) { copy_name(bug ? "a name that is far too long for it" : "short"); }
