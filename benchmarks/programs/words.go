// Makes JSON documents in Go, and has C index the words of each.
package main

/*
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static int by_text(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

static int distinct_words(char *text) {
	char **words = malloc(strlen(text) * sizeof *words), *rest;
	int count = 0, distinct = 0;
	for (char *word = strtok_r(text, "\",: ", &rest); word; word = strtok_r(NULL, "\",: ", &rest))
		words[count++] = strdup(word);
	qsort(words, count, sizeof *words, by_text);
	for (int i = 0; i < count; i++)
		distinct += i == 0 || strcmp(words[i - 1], words[i]);
	while (count--)
		free(words[count]);
	free(words);
	return distinct;
}
*/
import "C"

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"unsafe"
)

func main() {
	total := 0
	for round := range 30_000 {
		record := map[string]any{}
		for field := range 12 {
			record[fmt.Sprint("field", field)] = fmt.Sprint("berth ", round*field%97)
		}
		document, _ := json.Marshal(record)
		text := C.CString(string(document))
		total += int(C.distinct_words(text)) + int(sha256.Sum256(document)[0])
		C.free(unsafe.Pointer(text))
		json.Unmarshal(document, &record)
	}
	fmt.Println(total)
}
