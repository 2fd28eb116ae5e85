int store(int bug);

int main(int count, char **arguments) { return store(count > 1); }
