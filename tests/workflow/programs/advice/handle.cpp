long *volatile last;

extern "C" void Java_Handle_open() { last = new long; }
