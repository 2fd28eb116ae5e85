// Built twice: as a libjvm.so that has none of HotSpot's exports, and as the program that calls it.
int JNI_CreateJavaVM(void *vm, void *env, void *arguments);

#ifdef LIBRARY
int JNI_CreateJavaVM(void *vm, void *env, void *arguments) { return 0; }
#else
int main(void) { return JNI_CreateJavaVM(0, 0, 0); }
#endif
