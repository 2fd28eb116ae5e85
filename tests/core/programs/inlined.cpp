namespace tools {
inline volatile int *make(int value) { return new int(value); }
}

int main(int count, char **) {
    int *volatile made = const_cast<int *>(tools::make(count));
    made = nullptr;
}
