/* Functions that do next to nothing, so that a loop of calls measures the calls. */
typedef struct { double x, y; } point;

int add(int left, int right) { return left + right; }

double dot(const point *left, const point *right) { return left->x * right->x + left->y * right->y; }
