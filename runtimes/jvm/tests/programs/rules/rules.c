#include <jni.h>
#include <pthread.h>

static jstring kept;

JNIEXPORT void Java_Rules_keep(JNIEnv *env, jclass self, jobject object, jboolean fixed) {
    kept = (*env)->NewStringUTF(env, "kept"); /* @alloc:kept */
    if (fixed) kept = (*env)->NewGlobalRef(env, kept);
}

JNIEXPORT jint Java_Rules_useKept(JNIEnv *env, jclass self) {
    (*env)->NewStringUTF(env, "another, in the same slot");
    return (*env)->GetStringLength(env, kept) + 1; /* @access:kept */
}

JNIEXPORT jint Java_Rules_deleted(JNIEnv *env, jclass self, jobject object, jboolean fixed) {
    jobject global = (*env)->NewGlobalRef(env, object);
    if (!fixed) (*env)->DeleteGlobalRef(env, global);
    jint length = (*env)->GetStringLength(env, global); /* @access:deleted */
    if (fixed) (*env)->DeleteGlobalRef(env, global);
    return length;
}

static JavaVM *vm;
static jclass rules;

static void *report(void *given) {
    JNIEnv *env = given;
    if (!given) (*vm)->AttachCurrentThread(vm, (void **)&env, NULL);
    jmethodID method = (*env)->GetStaticMethodID(env, rules, "report", "()V"); /* @access:thread */
    (*env)->CallStaticVoidMethod(env, rules, method);
    if (!given) (*vm)->DetachCurrentThread(vm);
    return NULL;
}

JNIEXPORT void Java_Rules_onThread(JNIEnv *env, jclass self, jboolean fixed) {
    pthread_t thread;
    (*env)->GetJavaVM(env, &vm);
    rules = (*env)->NewGlobalRef(env, self);
    pthread_create(&thread, NULL, report, fixed ? NULL : env);
    pthread_join(thread, NULL);
}

JNIEXPORT void Java_Rules_pending(JNIEnv *env, jclass self, jboolean fixed) {
    (*env)->CallStaticVoidMethod(env, self, (*env)->GetStaticMethodID(env, self, "refuse", "()V"));
    if (fixed && (*env)->ExceptionCheck(env)) (*env)->ExceptionClear(env);
    jmethodID method = (*env)->GetStaticMethodID(env, self, "report", "()V"); /* @access:pending */
    (*env)->CallStaticVoidMethod(env, self, method);
}

JNIEXPORT void Java_Rules_fill(JNIEnv *env, jclass self, jintArray array, jint count) {
    volatile jint *numbers = (*env)->GetPrimitiveArrayCritical(env, array, NULL); /* @alloc:critical */
    for (jint index = 0; index < count; index++) numbers[index] = index; /* @access:critical */
    (*env)->ReleasePrimitiveArrayCritical(env, array, (void *)numbers, 0);
}
