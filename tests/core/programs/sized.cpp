// Operators that are told the wrong size or alignment.
#include <cstring>
#include <new>

struct Base {
    int number = 0;
};
struct Derived : Base {
    char more[100];
};
struct alignas(64) Line {
    char bytes[64];
};

int main(int, char **arguments) {
    bool bug = !std::strcmp(arguments[2], "bug");
    delete[] new Line[3];
    if (!std::strcmp(arguments[1], "size")) {
        Derived *object = new Derived;
        bug ? delete static_cast<Base *>(object) : delete object;  // @access:size
    } else {
        Line *line = new Line;
        bug ? ::operator delete(line) : delete line;  // @access:alignment
    }
}
