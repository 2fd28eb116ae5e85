/* A library that the tests' programs declare rightly and wrongly. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct { double east, north; } point;
typedef struct { int64_t taken_at; int32_t station; float depth; } sounding;
typedef struct { int32_t version; int32_t scale; double datum; } settings;
typedef struct { point low, high; } bounds;
typedef struct { int soundings; char name[28]; } chart;

double to_metres(double fathoms, int places) { return places ? fathoms * 1.8288 : (int)(fathoms * 1.8288); }

float halve(float value) { return value / 2; }

int tiles_across(int width, int tile, int margin) { return (width - 2 * margin) / tile; }

int tiles_down(int height, int tile, int unused) { return height / tile; }

int blocks_in(int64_t bytes) { return bytes / 4096; }

int64_t archive_size(int years) { return years * (int64_t)3 << 30; }

int find_station(int number) { return number > 0 ? number : -1; }

int64_t total_of(int a, int b, int c, int d, int e, int f, int64_t last) { return a + b + c + d + e + f + last; }

double deepest(const double *depths, size_t count) {
    double most = 0;
    while (count--)
        most = depths[count] > most ? depths[count] : most;
    return most;
}

void count_stations(size_t *count) { *count = 12; }

void fill_in(sounding *it) { *it = (sounding){1700000000, 7, 12.5f}; }

int scale_of(const settings *it) { return it->version > 1 ? it->scale * it->datum : it->scale; }

double product_of(point it) { return it.east * it.north; }

bounds bounds_around(double radius) { return (bounds){{-radius, -radius}, {radius, radius}}; }

/* No processor returns so much in registers. */
typedef struct { double depths[8]; } profile;
profile level_profile(double depth) { return (profile){{depth, depth}}; }

double sum_over(double (*depth_at)(double), int steps) {
    double sum = 0;
    while (steps--)
        sum += depth_at(steps);
    return sum;
}

void report_size(void (*report)(int64_t), int years) { report(archive_size(years)); }

chart *chart_new(void) { return calloc(1, sizeof(chart)); }

int chart_add(chart *it) {
    return ++it->soundings; /* @detected:handle */
}

void chart_free(chart *it) { free(it); }

const char *unit_name(void) { return "fathom"; }
