#include <jni.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define NATIVE(type, name, ...) JNIEXPORT type Java_app_Natives_##name(JNIEnv *env, jclass class, __VA_ARGS__)

int first_byte(const char *block) {
    return block[0]; // @access:peek @access:worker
}

NATIVE(jlong, make, jint size) {
    return (jlong)calloc(1, size); // @alloc:peek
}

NATIVE(jint, peek, jlong address) { return first_byte((char *)address); }

NATIVE(void, drop, jlong address) {
    free((void *)address); // @free:peek
}

static void *work(void *block) { return (void *)(long)first_byte(block); }

NATIVE(jint, peekOnWorker, jlong address) {
    pthread_t worker;
    void *result;
    pthread_create(&worker, NULL, work, (void *)address);
    pthread_join(worker, &result);
    return (long)result;
}

NATIVE(void, callBack, jobject action) {
    jmethodID run = (*env)->GetMethodID(env, (*env)->GetObjectClass(env, action), "run", "()V");
    (*env)->CallVoidMethod(env, action, run);
}

NATIVE(jlong, addressOf, jobject buffer) { return (jlong)(*env)->GetDirectBufferAddress(env, buffer); }

NATIVE(void, fill, jobject buffer, jint count) { memset((*env)->GetDirectBufferAddress(env, buffer), 1, count); }

NATIVE(jint, measure, jstring text, jboolean release) {
    const char *bytes = (*env)->GetStringUTFChars(env, text, NULL); // @alloc:string
    const jchar *chars = (*env)->GetStringChars(env, text, NULL);
    jint result = strlen(bytes) + chars[0];
    (*env)->ReleaseStringChars(env, text, chars);
    if (release) (*env)->ReleaseStringUTFChars(env, text, bytes);
    return result;
}

NATIVE(jint, readReleased, jintArray numbers) {
    jint *elements = (*env)->GetIntArrayElements(env, numbers, NULL); // @alloc:elements
    (*env)->ReleaseIntArrayElements(env, numbers, elements, 0); // @free:elements
    return elements[0]; // @access:elements
}

NATIVE(jint, negate, jintArray numbers, jint mode, jboolean then_throw) {
    jsize length = (*env)->GetArrayLength(env, numbers);
    jboolean is_copy = 2;
    jint *elements = (*env)->GetIntArrayElements(env, numbers, &is_copy);
    for (int i = 0; i < length; i++) elements[i] = -elements[i];
    if (then_throw) (*env)->ThrowNew(env, (*env)->FindClass(env, "java/lang/IllegalStateException"), "from C");
    (*env)->ReleaseIntArrayElements(env, numbers, elements, mode);
    if (mode == JNI_COMMIT) (*env)->ReleaseIntArrayElements(env, numbers, elements, JNI_ABORT);
    return is_copy;
}

NATIVE(jdouble, mix, jint a, jdouble b, jlong c, jfloat d, jint e, jint f, jint g, jdouble h, jint i) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i;
}

JNIEXPORT jlong JNICALL Java_app_Pinning_pin(JNIEnv *env, jclass class, jobject object) {
    return (jlong)(*env)->NewGlobalRef(env, object); // @alloc:pin
}
