#include <jni.h>

int main(int count, char **arguments) {
    JavaVMOption options[] = {{arguments[1]}, {arguments[2]}};
    JavaVMInitArgs start = {JNI_VERSION_10, 2, options};
    JavaVM *vm;
    JNIEnv *env;
    if (JNI_CreateJavaVM(&vm, (void **)&env, &start)) return 1;
    jclass bugs = (*env)->FindClass(env, "app/Bugs");
    (*env)->CallStaticVoidMethod(env, bugs, (*env)->GetStaticMethodID(env, bugs, "handle", "()V")); // @access:peek
    return (*vm)->DestroyJavaVM(vm);
}
