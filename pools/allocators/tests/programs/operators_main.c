int use_operators(const char *form);

int main(int count, char **arguments) { return use_operators(arguments[count - 1]); }
